"""Faults that users have reported of other schedulers, and that no other test would show."""

import pytest

from lahar.api.changes import Create
from lahar.api.evictions import eviction_cause
from tests.support.objects import agent_pod, manifest, node, pod, pod_group, queue
from tests.support.scenario import EVICTING, Scenario, bare_gang, default_but, gang

HIGH = manifest("PriorityClass", "high", value=9)
GRACE = 30


def evicting(*objects):
    return Scenario(HIGH, *objects, config=default_but(actions=EVICTING))


def urgent(work):
    return work | {"spec": work["spec"] | {"priorityClassName": "high"}}


def victims(cluster):
    gone = (each.object for each in cluster.history if each.kind == "Pod" and each.deleted)
    return sorted(each["metadata"]["name"] for each in gone if eviction_cause(each))


@pytest.mark.parametrize("config", [None, default_but(actions=EVICTING)], ids=["plain", "evicting"])
@pytest.mark.parametrize("make", [pod, agent_pod])
def test_a_drained_member_goes_before_a_pod_of_either_scheduler(config, make):
    cluster = Scenario(node("a", 1), node("b", 1), gang("train", 2), config=config)
    cluster.apply(node("b", 1, unschedulable=True))
    cluster.delete("Pod", "train-w-1")
    cluster.apply(make("unrelated"))
    cluster.advance(60)
    cluster.apply(node("b", 1, unschedulable=False))
    assert cluster.placed() == {"train": 2}


def test_pods_that_come_before_their_groups_new_minimum_do_not_bind():
    """Another operator's writes, which reach the scheduler in the wrong order but together."""
    cluster = Scenario(node("a", 7), *bare_gang("train", 4))
    newcomers = [Create(pod(f"train-{index}", "train")) for index in range(4, 8)]
    cluster.write(*newcomers, *cluster.admit(pod_group("train", 8)))
    assert (cluster.placed(), len(cluster.pods())) == ({"train": 4}, 8)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_victim_that_is_submitted_again_and_again_never_gets_the_room_back(restarts):
    """Half of the room is free for a whole grace period."""
    quick = pod("quick", terminationGracePeriodSeconds=0)
    cluster = evicting(node("a", 2), quick, pod("slow"))
    cluster.apply(urgent(gang("claim", 2)))
    for attempt in range(GRACE):
        cluster.apply(pod(f"again-{attempt}"), agent_pod(f"agent-{attempt}"))
        if restarts:
            cluster.restart_scheduler()
        assert cluster.placed() == {}
        cluster.advance(1)
    cluster.advance(3600)
    assert (cluster.placed(), victims(cluster)) == ({"claim": 2}, ["quick", "slow"])


def test_an_evicted_group_with_no_pods_left_is_charged_nothing():
    cluster = evicting(node("a", 8), queue("q", capability={"cpu": "4"}))
    members = (pod(f"low-{index}", "low") for index in range(4))
    cluster.apply(pod_group("low", 4, "q", minResources={"cpu": "4"}), *members)
    cluster.apply(urgent(gang("claim", 1, "q")))
    cluster.advance(GRACE)
    assert cluster.pods("low") == [] and cluster.group("low")
    assert cluster.get("Queue", "q")["status"]["allocated"] == {"cpu": "1", "pods": "1"}

    cluster.advance(3600)  # Nor is anything held for it, however long it waits.
    cluster.apply(gang("next", 3, "q"))
    assert cluster.placed() == {"claim": 1, "next": 3}
