"""Eviction and held room, for gangs that keep to a domain."""

from lahar.api.objects import make_key
from tests.scheduling.topology.network import (
    by_label,
    hard,
    in_partitions,
    members,
    network,
    racks_by_partition,
    racks_of,
    squatter,
    training,
)
from tests.support.hypernodes import leaf
from tests.support.objects import job, manifest, node, pod, pod_group, queue, task
from tests.support.scenario import EVICTING, Scenario, default_but

PRIORITIES = [manifest("PriorityClass", name, value=n) for name, n in (("mid", 5), ("high", 9))]
HIGH = {"priorityClassName": "high"}
NODES = [f"n{rack}{n}" for rack in ("00", "01", "10", "11") for n in range(4)]


def evicting(*objects):
    return Scenario(*network(), *PRIORITIES, *objects, config=default_but(actions=EVICTING))


def evicted(cluster):
    return sorted(name for _, name, reason in cluster.events() if reason == "Evict")


def held_nodes(cluster):
    (hold,) = cluster.world.cluster.objects["Hold"].values()
    return sorted(hold["spec"]["room"])


def test_preemption_clears_the_rack_that_costs_least():
    taken = ["n000", "n001", "n010", "n011", "n012", "n100", "n110", "n111"]
    cluster = evicting(*map(squatter, taken))
    cluster.apply(training("llm", 4, hard(1), spec=HIGH))
    cluster.advance(40)
    assert (racks_of(cluster, "llm"), evicted(cluster)) == ({"r10": 4}, ["on-n100"])


def test_a_lower_priority_outweighs_a_smaller_number():
    mid = {"priorityClassName": "mid"}
    cluster = evicting(*(squatter(name, spec=mid) for name in ("n000", "n010", "n100")))
    cluster.apply(squatter("n110"), squatter("n111"))
    cluster.apply(training("llm", 4, hard(1), spec=HIGH))
    cluster.advance(40)
    assert evicted(cluster) == ["on-n110", "on-n111"]


def test_nothing_is_evicted_when_every_rack_has_a_pod_that_must_stay():
    cluster = evicting(*(squatter(name, spec=HIGH if name[3] == "0" else None) for name in NODES))
    cluster.apply(training("llm", 4, hard(1), spec=HIGH))
    cluster.advance(40)
    assert evicted(cluster) == [] and "llm" not in cluster.placed()


def test_a_rack_whose_victims_turn_out_to_be_protected_is_left_whole():
    budget = manifest("PodDisruptionBudget", "b", spec={"selector": {"matchLabels": {"a": "b"}}})
    budget["status"] = {"disruptionsAllowed": 1}
    budget["spec"]["maxUnavailable"] = 1
    guarded = [squatter(name, labels={"a": "b"}) for name in ("n000", "n001")]
    others = [squatter(name) for name in NODES[4:] if name != "n113"]
    config = default_but({"name": "pdb"}, actions=EVICTING)
    cluster = Scenario(*network(), *PRIORITIES, budget, *guarded, *others, config=config)
    cluster.apply(training("llm", 4, hard(1), spec=HIGH))
    cluster.advance(40)
    assert evicted(cluster) == ["on-n110", "on-n111", "on-n112"]


def test_each_partition_gets_a_rack_cleared_inside_one_spine():
    cluster = evicting(
        *map(squatter, ["n000", "n001", "n002", "n003", "n100", "n101", "n110", "n111"])
    )
    cluster.apply(job("llm", in_partitions("w", 2, 3, hard(1)), networkTopology=hard(2), **HIGH))
    cluster.advance(40)
    assert racks_of(cluster, "llm") == {"r10": 3, "r11": 3}
    assert len(evicted(cluster)) == 2


def test_reclaim_takes_its_share_back_in_one_rack():
    cluster = evicting(queue("a"), queue("b"), training("hog", 16, minimum=1, spec={"queue": "a"}))
    cluster.apply(training("llm", 4, hard(1), spec={"queue": "b"}))
    cluster.advance(40)
    assert list(racks_of(cluster, "llm").values()) == [4]
    assert cluster.placed()["hog"] == 12


def test_a_spare_partition_is_evicted_whole_and_the_job_runs_on():
    cluster = evicting(job("hog", in_partitions("w", 4, 4, hard(1), least=2)))
    cluster.apply(training("urgent", 1, spec=HIGH))
    cluster.advance(40)
    assert cluster.placed() == {"hog": 12, "urgent": 1}
    assert [len(racks) for racks in racks_by_partition(cluster, "hog").values()] == [4, 4, 4]


def test_a_job_at_its_fewest_partitions_is_evicted_only_whole():
    cluster = evicting(job("hog", in_partitions("w", 4, 4, hard(1), least=3)))
    cluster.apply(training("urgent", 5, spec=HIGH))
    cluster.advance(40)
    assert cluster.placed() == {"urgent": 5}


def timed(on, seconds):
    obj = squatter(on, run_for=f"{seconds}s")
    obj["metadata"]["annotations"] = {"lahar/running-estimate": f"{seconds}s"}
    return obj


def test_room_is_held_in_the_rack_that_clears_soonest_and_not_on_scattered_nodes():
    ends = {"00": 3000, "01": 1000, "10": 2000, "11": 4000}
    cluster = Scenario(*network(), *(timed(f"n{rack}0", end) for rack, end in ends.items()))
    cluster.apply(training("llm", 4, hard(1)))
    cluster.advance(301)
    assert held_nodes(cluster) == NODES[4:8]

    cluster.apply(training("filler", 12, minimum=1))
    assert "r01" not in racks_of(cluster, "filler")
    cluster.advance(700)
    assert racks_of(cluster, "llm") == {"r01": 4}


def test_a_hold_follows_its_rack_when_that_is_redrawn():
    cluster = Scenario(*network(spines=1), timed("n000", 1000), timed("n010", 2000))
    cluster.apply(training("llm", 4, hard(1)))
    cluster.advance(301)
    assert held_nodes(cluster) == NODES[:4]
    cluster.apply(leaf("r00", *NODES[:2]))
    assert held_nodes(cluster) == NODES[4:8]
    cluster.advance(1700)
    assert racks_of(cluster, "llm") == {"r01": 4}


def test_a_job_that_only_held_room_keeps_out_is_told_so():
    cluster = Scenario(*network(spines=1), timed("n000", 1000), *map(squatter, NODES[4:6]))
    cluster.apply(training("llm", 4, hard(1)))
    cluster.advance(301)
    cluster.apply(squatter("n012", gpus=4), training("later", 4, hard(1), gpus=4))
    assert cluster.why("later").reason == "RoomHeld"


def test_explain_names_the_work_in_the_way_in_one_rack():
    cluster = Scenario(*network(spines=1), timed("n000", 1000), timed("n010", 2000))
    cluster.apply(training("llm", 4, hard(1)))
    scheduler, name = cluster.world.scheduler, cluster.group("llm")["metadata"]["name"]
    why = scheduler.explain_in_full(
        scheduler.state.gangs[make_key("default", name)], cluster.world.now
    )
    assert [each.name for each in why.in_the_way] == ["on-n000"]
    assert why.starts_by == cluster.world.now + 1000


def test_a_partition_passes_no_hold_on_a_guarantee_that_covers_only_one_of_its_pods():
    owner = queue("owner", guarantee={"resource": {"cpu": "1"}})
    pods = pod("old", cpu=2), pod("large", cpu=7)
    cluster = Scenario(node("a", 8), owner, *pods, config=default_but(without=["proportion"]))
    cluster.advance(3000)
    cluster.apply(pod_group("g", 1, "owner", subGroupPolicy=by_label(4)), *members("a", 4))
    assert cluster.placed() == {"old": 1}


def test_a_claim_is_kept_though_a_greedy_packing_of_empty_nodes_would_fail():
    nodes = [node("a", 3, gpus=2), node("b", 4, gpus=2)]
    victims = [pod("on-a", cpu=3, nodeName="a"), pod("on-b", cpu=4, nodeName="b")]
    cluster = Scenario(*nodes, *PRIORITIES, *victims, config=default_but(actions=EVICTING))
    cluster.apply(job("llm", task("ps", cpu=3, gpus=2), task("w", 2, cpu=2), **HIGH))
    # Two cycles by hand, since giving the claim up and making it again would go on for ever.
    world = cluster.world
    world.write([cluster.deletion("Pod", "on-b", force=True)])
    assert world.scheduler.schedule(world.now) == world.scheduler.schedule(world.now) == []
    assert cluster.why("llm").reason == "AwaitingEvictions"
    cluster.advance(40)
    assert cluster.placed() == {"llm": 3}


def test_a_broken_partition_heals_on_room_that_is_held_for_another():
    cluster = Scenario(*network(spines=1, racks=1, nodes=5))
    cluster.apply(job("llm", in_partitions("w", 2, 2, hard(1), least=1)), training("next", 5))
    cluster.advance(301)
    assert len(held_nodes(cluster)) == 5
    cluster.delete("Pod", "llm-w-3")
    assert cluster.placed() == {"llm": 4}


def test_a_healed_gang_does_not_grow_into_room_that_is_held_for_another():
    cluster = Scenario(*network(spines=1, racks=1, nodes=4), timed("n000", 400))
    cluster.apply(training("first", 4), training("elastic", 4, minimum=3))
    cluster.advance(401)
    assert cluster.placed() == {"elastic": 3}
    cluster.delete("Pod", "elastic-w-0")
    assert cluster.placed() == {"elastic": 3}
