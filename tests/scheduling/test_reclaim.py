"""Who may reclaim from whom under the capacity plugin, and what a claim does to the room."""

import pytest

from lahar.api.evictions import eviction_cause
from lahar.api.plans import Conflict, Verdict
from lahar.scheduling.scheduler import Scheduler
from lahar.scheduling.shards import Sharding, ShardingMode
from tests.support.objects import (
    job,
    manifest,
    node,
    node_shard,
    pod,
    pod_group,
    quantities,
    queue,
    task,
)
from tests.support.scenario import EVICTING, Scenario, default_but, elastic, gang, plugin

TREE = default_but(
    plugin("capacity", enableHierarchy=True), without=["proportion"], actions=EVICTING
)
HIGH = manifest("PriorityClass", "high", value=9)
QUICK = {"terminationGracePeriodSeconds": 0}


def team(name, parent="root", guarantee=None, **spec):
    deserved = quantities(spec.pop("cpu", None), gpus=spec.pop("gpus", None))
    guaranteed = {"guarantee": {"resource": quantities(guarantee)}} if guarantee else {}
    return queue(name, parent=parent, deserved=deserved, **guaranteed, **spec)


def borrower(name, size, **fields):
    return elastic(name, size, name, **QUICK, **fields)


def evicted(cluster):
    gone = (each.object for each in cluster.history if each.kind == "Pod" and each.deleted)
    return [each["metadata"]["name"] for each in gone if eviction_cause(each)]


def urgent(name, size=1, in_queue="default", **fields):
    return job(name, task(replicas=size, **fields), queue=in_queue, priorityClassName="high")


@pytest.mark.parametrize(("asked", "placed"), [(4, {"a": 4, "b": 4}), (5, {"a": 8})])
def test_a_queue_reclaims_up_to_what_it_deserves_and_no_more(asked, placed):
    cluster = Scenario(node("n"), team("a", cpu=2), team("b", cpu=4), borrower("a", 8), config=TREE)
    cluster.apply(gang("b", asked, "b"))
    assert cluster.placed() == placed


@pytest.mark.parametrize("closed", ["a", "org"])
def test_nothing_is_reclaimed_from_a_branch_that_is_not_reclaimable(closed):
    queues = [
        team(name, up, reclaimable=name != closed) for name, up in (("org", "root"), ("a", "org"))
    ]
    cluster = Scenario(node("n"), *queues, team("b", cpu=4), borrower("a", 8), config=TREE)
    cluster.apply(gang("b", 1, "b"))
    assert cluster.placed() == {"a": 8}


def test_a_gang_goes_whole_below_its_queues_share_but_never_below_its_guarantee():
    def placed(guarantee):
        queues = team("a", cpu=4, guarantee=guarantee), team("b", cpu=4)
        cluster = Scenario(node("n"), *queues, gang("a", 8, "a", **QUICK), config=TREE)
        cluster.apply(gang("b", 1, "b"))
        return cluster.placed()

    assert (placed(None), placed(1)) == ({"b": 1}, {"a": 8})


@pytest.mark.parametrize(("gpus", "starts"), [(0, True), (None, False)])
def test_a_queue_that_deserves_zero_gpus_has_borrowed_them_and_one_that_names_none_has_not(
    gpus, starts
):
    queues = team("a", cpu=8, gpus=gpus), team("b", gpus=2)
    cluster = Scenario(node("n", gpus=2), *queues, borrower("a", 2, gpus=1), config=TREE)
    cluster.apply(gang("b", 1, "b", gpus=1))
    assert ("b" in cluster.placed()) == starts


def test_the_nearest_relative_gives_back_first():
    queues = (
        team("org", cpu=4),
        team("near", "org", cpu=1),
        team("b", "org", cpu=1),
        team("far", cpu=1),
    )
    cluster = Scenario(node("n"), *queues, borrower("near", 3), config=TREE)
    cluster.advance(60)
    cluster.apply(borrower("far", 5))
    cluster.apply(gang("b", 1, "b"))
    assert evicted(cluster) == ["near-w-2"]


def test_a_branch_within_its_share_gives_nothing_though_one_of_its_queues_is_above_its_own():
    queues = team("org", cpu=8), team("a", "org", cpu=1), team("b", cpu=4)
    cluster = Scenario(node("n"), *queues, borrower("a", 8), config=TREE)
    cluster.apply(gang("b", 1, "b"))
    assert evicted(cluster) == []


def test_a_sibling_gives_back_a_parents_capability_though_nodes_are_free():
    org = team("org", cpu=4, capability={"cpu": "4"})
    queues = org, team("a", "org", cpu=2), team("b", "org", cpu=2)
    cluster = Scenario(node("n", 64), *queues, borrower("a", 4), config=TREE)
    cluster.apply(gang("b", 2, "b"))
    assert cluster.placed() == {"a": 2, "b": 2}


def test_queues_that_are_each_above_in_another_resource_do_not_evict_each_other_for_ever():
    queues = team("a", cpu=1, gpus=4), team("b", cpu=8, gpus=1)
    cluster = Scenario(
        node("n", 8, gpus=2), *queues, gang("b", 1, "b", gpus=2, **QUICK), config=TREE
    )
    cluster.apply(gang("a", 1, "a", cpu=2, gpus=2, **QUICK))
    cluster.advance(86_400)
    assert (cluster.placed(), evicted(cluster)) == ({"a": 1}, ["b-w-0"])


def test_a_gang_may_need_both_its_queues_lower_work_and_a_borrowers():
    queues = team("a", cpu=0), team("b", cpu=8)
    work = gang("lent", 4, "a", **QUICK), gang("own", 4, "b", **QUICK)
    cluster = Scenario(node("n"), HIGH, *queues, *work, config=TREE)
    cluster.apply(urgent("claim", 8, "b"))
    assert cluster.placed() == {"claim": 8}


def test_a_claimant_does_not_evict_for_a_holder_as_well():
    protected = job("protected", task(cpu=6), priorityClassName="high")
    cluster = Scenario(node("n"), HIGH, protected, elastic("low", 2, **QUICK), config=TREE)
    cluster.apply(urgent("holder", cpu=8))
    cluster.advance(600)
    cluster.apply(urgent("claim"))
    assert (evicted(cluster), "claim" in cluster.placed()) == (["low-w-1"], True)


def test_a_claim_that_the_binder_refuses_leaves_its_victims_as_they_were():
    cluster = Scenario(node("n", 2), HIGH, gang("low", 2), config=TREE)
    world = cluster.world
    scheduler = world.scheduler
    world.scheduler = Scheduler(default_but())
    cluster.show_everything_to(world.scheduler)
    cluster.apply(urgent("claim"))
    cluster.show_everything_to(scheduler)
    (plan,) = scheduler.schedule(world.now)
    scheduler.settle([Verdict(Conflict.EVICTIONS_UNSEEN)], world.now)
    assert len(plan.evictions) == 2
    assert not any([scheduler.state.holds, scheduler.state.leaving, scheduler.state.doomed])
    (again,) = scheduler.schedule(world.now)
    assert again.evictions == plan.evictions


def test_batch_preempts_its_own_pods_on_a_node_that_has_left_its_hard_shard():
    cluster = Scenario(node("kept", 1), node("left", 2), HIGH, gang("low", cpu=2, **QUICK))
    sharding = Sharding(ShardingMode.HARD, "batch")
    cluster.world.scheduler = Scheduler(default_but(actions=EVICTING), sharding=sharding)
    cluster.show_everything_to(cluster.world.scheduler)
    cluster.apply(node_shard("batch", "kept"))
    cluster.apply(urgent("claim", cpu=2))
    assert cluster.nodes_of("claim") == ["left"]


def test_freed_room_goes_to_the_queue_furthest_below_its_share_among_many_that_wait_alike():
    names = [f"q{index}" for index in range(4)]
    config = default_but(plugin("capacity"), without=["proportion"], hold={"enable": False})
    cluster = Scenario(node("n"), *(team(name, cpu=2) for name in names), config=config)
    cluster.apply(*(gang(f"{name}-{n}", 1, name) for name in names for n in range(4)))
    for name in reversed(names):
        cluster.delete("Job", f"{name}-0")
        assert f"{name}-2" in cluster.placed()


def ranked(name, priority, **fields):
    rank = manifest("PriorityClass", f"p{priority}", value=priority)
    return rank, job(name, task(**QUICK, **fields), priorityClassName=f"p{priority}")


def test_a_gang_with_too_few_spare_pods_is_not_taken_whole_before_work_of_lower_priority():
    work = *ranked("elastic", 5, replicas=4, minimum=3), *ranked("low", 1, cpu=2)
    cluster = Scenario(node("n", 6), HIGH, *work, config=TREE)
    cluster.apply(urgent("claim", cpu=2))
    assert evicted(cluster) == ["low-w-0"]


@pytest.mark.parametrize(("cpu", "victims"), [(4, ["young-w-0"]), (1, ["old0-w-0"])])
def test_the_least_work_is_lost_for_the_room_that_is_needed(cpu, victims):
    cluster = Scenario(node("n"), HIGH, config=TREE)
    for number in reversed(range(4)):
        cluster.apply(gang(f"old{number}", **QUICK))
        cluster.advance(1)
    cluster.advance(700)
    cluster.apply(gang("young", cpu=4, **QUICK))
    cluster.advance(300)
    cluster.apply(urgent("claim", cpu=cpu))
    assert evicted(cluster) == victims


def test_a_hold_that_has_lapsed_takes_away_no_right_to_preempt():
    equal = urgent("equal", cpu=2, run_for="3901s")
    cluster = Scenario(node("n", 4), HIGH, equal, gang("low", cpu=2, **QUICK), config=TREE)
    cluster.apply(urgent("claim", cpu=4))
    cluster.advance(3901)
    assert cluster.placed() == {"claim": 1}


def test_a_gang_reclaims_from_a_sibling_and_a_cousin_together():
    queues = team("p", cpu=4), team("p1", "p", cpu=2), team("p2", "p", cpu=2), team("r", cpu=4)
    cluster = Scenario(node("n"), *queues, borrower("p1", 3), borrower("r", 5), config=TREE)
    cluster.apply(gang("p2", 2, "p2"))
    assert cluster.placed() == {"p1": 2, "p2": 2, "r": 4}


def test_pods_beyond_a_minimum_reclaim_what_their_queue_deserves():
    cluster = Scenario(node("n"), team("a", cpu=3), team("b", cpu=5), borrower("a", 8), config=TREE)
    cluster.apply(borrower("b", 8))
    assert cluster.placed() == {"a": 3, "b": 5}


@pytest.mark.parametrize(("guarantee", "placed"), [(None, {"a": 7, "b": 1}), (2, {"b": 2})])
def test_pods_beyond_a_minimum_take_a_whole_gang_only_for_a_guarantee(guarantee, placed):
    cluster = Scenario(node("n"), team("a", cpu=1), gang("a", 7, "a", **QUICK), config=TREE)
    cluster.apply(team("b", cpu=7, guarantee=guarantee), borrower("b", 2))
    assert cluster.placed() == placed


def test_the_room_kept_for_a_deleted_pod_is_no_part_of_a_guarantee():
    queues = team("a", cpu=1, guarantee=1), team("b", cpu=7)
    pods = (pod(f"g-{index}", "g", cpu=2) for index in range(4))
    cluster = Scenario(node("n"), *queues, pod_group("g", 4, "a"), *pods, config=TREE)
    cluster.delete("Pod", "g-0")
    cluster.apply(gang("b", 1, "b", cpu=4))
    assert cluster.placed() == {"g": 3}
