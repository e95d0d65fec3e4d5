"""Broken sub-groups: whose deadline it is, and what is held for them meanwhile."""

import pytest

from lahar.api.changes import Create
from lahar.api.holds import read_hold
from lahar.api.plans import Conflict, Verdict
from lahar.scheduling import choices
from tests.scheduling.topology.network import (
    by_label,
    hard,
    in_partitions,
    lose,
    members,
    network,
    racks_of,
    squatter,
    training,
)
from tests.support.hypernodes import leaf
from tests.support.objects import job, node, pod, pod_group
from tests.support.scenario import Scenario


def in_racks(count, least):
    return job("llm", in_partitions("w", count, 4, hard(1), least=least))


def refuse_a_cycle(cluster):
    world = cluster.world
    plans = world.scheduler.schedule(world.now)
    world.scheduler.settle([Verdict(Conflict.NODE_CHANGED)] * len(plans), world.now)
    return plans


@pytest.mark.parametrize("restarts", [False, True])
def test_a_gang_that_falls_short_has_its_full_time_though_a_spare_partition_broke_earlier(restarts):
    cluster = Scenario(*network(1, 3), in_racks(3, least=2))
    lose(cluster, "llm-w-0")
    cluster.advance(290)
    lose(cluster, "llm-w-4")
    if restarts:
        cluster.restart_scheduler()
    cluster.advance(290)
    assert racks_of(cluster, "llm") == {"r01": 3, "r02": 4} | ({"r00": 3} if restarts else {})
    cluster.advance(20)
    assert cluster.placed() == {}


def test_a_minimum_that_grows_while_a_partition_is_broken_releases_only_that_one():
    cluster = Scenario(*network(1, 3), in_racks(3, least=1))
    lose(cluster, "llm-w-0")
    cluster.advance(100)
    cluster.apply(in_racks(5, least=4))
    cluster.advance(210)
    assert racks_of(cluster, "llm") == {"r01": 4, "r02": 4}
    cluster.advance(1000)
    assert racks_of(cluster, "llm") == {"r01": 4, "r02": 4}


def test_a_refused_plan_for_a_larger_minimum_does_not_break_the_gang():
    cluster = Scenario(*network(1, 2), in_racks(1, least=1))
    cluster.apply(node("n010", gpus=8, unschedulable=True), in_racks(2, least=2))
    cluster.world.write(cluster.admit(node("n010", gpus=8)))
    assert refuse_a_cycle(cluster)
    cluster.apply(node("n010", gpus=8, unschedulable=True))
    cluster.advance(1000)
    assert racks_of(cluster, "llm") == {"r00": 4}


@pytest.mark.parametrize(
    ("work", "left"), [(in_racks(2, least=1), {"r01": 4}), (training("llm", 8), {})]
)
def test_a_release_that_is_refused_is_proposed_again(work, left):
    cluster = Scenario(*network(1, 2), work)
    lose(cluster, "llm-w-0")
    cluster.world.run_until(300)
    assert any(plan.evictions for plan in refuse_a_cycle(cluster))
    cluster.advance(1)
    assert racks_of(cluster, "llm") == left


def test_a_partition_that_broke_while_no_scheduler_ran_is_released_too():
    cluster = Scenario(*network(1, 2), in_racks(2, least=1))
    cluster.apply(node("n000", gpus=8, unschedulable=True))
    cluster.world.scheduler.next_due = lambda: None
    cluster.delete("Pod", "llm-w-0")
    cluster.restart_scheduler()
    cluster.advance(301)
    assert racks_of(cluster, "llm") == {"r01": 4}


def test_a_restart_finds_a_broken_sub_group_with_no_replacement_beside_one_that_waits():
    cluster = Scenario(node("n", 2), pod_group("g", 1, subGroupPolicy=by_label(2)))
    cluster.apply(*members("a", 2), *members("b", 2))
    cluster.delete("Pod", "a-1")
    cluster.restart_scheduler()
    assert cluster.why("g").message.startswith("its sub-group team/a needs 1 pod")
    cluster.advance(340)
    assert [each["metadata"]["name"] for each in cluster.pods()] == ["b-0", "b-1"]
    assert cluster.placed() == {"g": 2}


def test_a_sub_group_that_was_scaled_down_long_ago_has_its_full_time_to_grow_again():
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "g", "uid": "u"}
    group = pod_group("g", 1, subGroupPolicy=by_label(2))
    group["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    cluster = Scenario(node("n"))
    cluster.write(Create(group))
    cluster.apply(*members("a", 2))
    cluster.delete("Pod", "a-1")
    cluster.advance(1000)
    cluster.apply(*members("a", 1, start=1, cpu=8))
    cluster.advance(200)
    assert cluster.placed() == {"g": 1}


def test_room_for_a_replacement_is_not_held_under_the_gangs_own_pods():
    small = [squatter("n003", 1, f"small{index}") for index in range(2)]
    cluster = Scenario(*network(1, 1), *small, training("llm", 3, hard(1)))
    lose(cluster, "llm-w-0")
    cluster.advance(10)
    (hold,) = map(read_hold, cluster.world.cluster.objects["Hold"].values())
    assert hold.seats == {"default/llm-w-0": "n003"}
    cluster.apply(pod("late", gpus=1))
    assert "late" not in cluster.placed()


def test_sub_groups_start_however_many_others_have_a_spare_pod_that_is_stuck(monkeypatch):
    monkeypatch.setattr(choices, "_MOST_STUCK_PARTS", 3)
    names = [f"n{index}" for index in range(6)]
    group = pod_group("g", 1, subGroupPolicy=by_label(1, networkTopology=hard(1)))
    pods = [pod(f"p-{n}", "g", labels={"team": str(n // 2)}) for n in range(2 * len(names))]
    cluster = Scenario(*(node(name, 1) for name in names), *(leaf(name, name) for name in names))
    cluster.apply(group, *pods)
    assert cluster.placed() == {"g": 6}
