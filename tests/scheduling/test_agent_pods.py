"""Pods with `schedulerName: agent-scheduler`, beside the batch scheduler in virtual time."""

import json

import pytest

from lahar.api.errors import InvalidError
from lahar.api.manifests import Manifest
from lahar.api.objects import condition_of
from lahar.api.times import format_timestamp
from lahar.scheduling.agent.chooser import Chooser
from lahar.scheduling.config import load_agent_config, load_config
from lahar.simulation.simulate import simulate
from tests.support.objects import (
    agent_pod,
    host_port,
    manifest,
    node,
    pod_group,
    queue,
    required,
    term,
)
from tests.support.scenario import Scenario, bare_gang, gang

IN_TEAM = {"scheduling.volcano.sh/queue-name": "team"}


def priority_class(name, value):
    return manifest("PriorityClass", name, value=value)


@pytest.fixture
def attempts(monkeypatch):
    """The pods that a node has been looked for."""
    tried, is_plain = [], Chooser.is_plain
    monkeypatch.setattr(
        Chooser, "is_plain", lambda self, pod: (tried.append(pod.key), is_plain(self, pod))[1]
    )
    return tried


def test_it_obeys_the_same_rules_as_a_batch_pod():
    taint = {"key": "gpu", "effect": "NoSchedule"}
    cluster = Scenario(
        node("a", taints=[taint], labels={"disk": "ssd"}),
        node("b"),
        node("c", labels={"disk": "ssd"}),
        agent_pod("picky", nodeSelector={"disk": "ssd"}, labels={"app": "x"}),
    )
    cluster.apply(agent_pod("shy", affinity=required("podAntiAffinity", term(app="x"))))
    cluster.apply(*(agent_pod(f"port-{n}", container=host_port(80)) for n in range(3)))

    assert (cluster.nodes_of("picky"), cluster.nodes_of("shy")) == (["c"], ["b"])
    assert sorted(cluster.nodes_of("port-0") + cluster.nodes_of("port-1")) == ["b", "c"]
    assert cluster.why("port-2").rejected_nodes["host port in use"] == 2


def test_the_annotation_counts_first_then_the_priority_and_then_the_age():
    cluster = Scenario(node("a", cpu=1), priority_class("high", 9), agent_pod("occupant"))
    cluster.apply(agent_pod("old"))
    cluster.apply(agent_pod("young"))
    cluster.apply(agent_pod("high", priorityClassName="high", memory="1Gi"))
    cluster.apply(agent_pod("marked", annotations={"volcano.sh/scheduling-priority": "1"}))

    order = ["occupant"]
    for _ in range(4):
        cluster.delete("Pod", order[-1])
        order += cluster.placed()
    assert order == ["occupant", "marked", "high", "old", "young"]


def test_both_schedulers_share_a_queues_capability():
    cluster = Scenario(node("a"), queue("team", capability={"cpu": "3"}), gang("job", 2, "team"))
    cluster.apply(*(agent_pod(name, annotations=IN_TEAM) for name in ("first", "second")))
    assert cluster.placed() == {"job": 2, "first": 1}
    assert "its capability is 3 (3 in use, 1 asked for)" in cluster.why("second").message
    assert cluster.get("Queue", "team")["status"]["allocated"]["cpu"] == "3"

    cluster.delete("Job", "job")
    cluster.apply(gang("later", 2, "team"))
    assert cluster.placed() == {"first": 1, "second": 1}
    assert cluster.why("later").reason == "QueueLimit"


@pytest.mark.parametrize(
    ("before", "reason"), [([], "QueueNotFound"), ([queue("team", "Closed")], "QueueClosed")]
)
def test_it_waits_for_its_queue(before, reason):
    cluster = Scenario(node("a"), *before, agent_pod("p", annotations=IN_TEAM))
    assert cluster.why("p").reason == reason
    cluster.apply(queue("team"))
    assert cluster.placed() == {"p": 1}


def test_a_pod_sleeps_through_changes_that_cannot_help_it(attempts):
    cluster = Scenario(node("gpus", gpus=1), node("cpus"), agent_pod("holder", gpus=1))
    cluster.apply(*(agent_pod(f"waiting-{n}", gpus=1) for n in range(20)))
    attempts.clear()

    cluster.apply(gang("unrelated", 8, nodeSelector={"kubernetes.io/hostname": "cpus"}))
    cluster.delete("Job", "unrelated")
    cluster.apply(node("more-cpus"))
    cluster.advance(3600)
    assert attempts == []

    cluster.delete("Pod", "holder")
    assert cluster.placed() == {"waiting-0": 1}
    assert attempts == ["default/waiting-0", "default/waiting-1"]


def test_a_line_goes_on_when_the_pod_that_it_has_sent_is_deleted():
    cluster = Scenario(node("a", cpu=1), *(agent_pod(name) for name in ("holder", "p", "q")))
    cluster.world.write([cluster.deletion("Pod", "holder", force=True)])
    cluster.world.agents._open_round(0)
    cluster.delete("Pod", "p")
    assert cluster.placed() == {"q": 1}


def test_a_wait_is_told_once_for_each_reason():
    cluster = Scenario(node("a", cpu=1), agent_pod("holder"), agent_pod("p"))
    cluster.apply(node("b", cpu="500m"))
    told = condition_of(cluster.get("Pod", "p")["status"], "PodScheduled")
    assert (told["status"], told["reason"]) == ("False", "Unschedulable")
    assert "the cluster's 1 node can take 0 now" in told["message"]
    assert cluster.events() == [("Pod", "p", "FailedScheduling")]
    assert "the cluster's 2 nodes can take 0 now" in cluster.why("p").message


def test_a_pod_that_waits_for_quota_does_not_call_for_nodes():
    pods = (agent_pod(name, annotations=IN_TEAM) for name in "pq")
    cluster = Scenario(node("a"), queue("team", capability={"cpu": "1"}), *pods)
    assert condition_of(cluster.get("Pod", "q")["status"], "PodScheduled")["reason"] == "QueueLimit"


def test_a_pod_is_withdrawn_at_its_deadline_and_a_placed_one_is_not():
    by = {"lahar/place-by": format_timestamp(10)}
    cluster = Scenario(node("a", cpu=1), *(agent_pod(name, annotations=by) for name in "pq"))
    cluster.advance(9)
    assert cluster.names("Pod") == ["p", "q"]
    cluster.advance(2)
    assert cluster.names("Pod") == ["p"]


def test_a_gated_pod_goes_when_its_gate_does():
    cluster = Scenario(node("a"), agent_pod("p", schedulingGates=[{"name": "wait"}]))
    assert cluster.why("p").reason == "SchedulingGated"
    cluster.apply(agent_pod("p"))
    assert cluster.placed() == {"p": 1}


def test_neither_scheduler_takes_a_gang_of_agent_pods_and_both_say_why():
    cluster = Scenario(node("a"), pod_group("g", 1), agent_pod("member", group="g"))
    assert cluster.placed() == {}
    for wait in (cluster.why("g"), cluster.world.agents.explain("default/member", 0)):
        assert "places no pod that has a PodGroup" in wait.message


def test_a_lost_members_room_is_left_for_its_replacement():
    members = bare_gang("g", 2)
    cluster = Scenario(node("a", cpu=2), *members)
    cluster.apply(agent_pod("eager"))
    cluster.delete("Pod", "g-1")
    assert cluster.placed() == {"g": 1}
    cluster.advance(6)
    assert cluster.placed() == {"g": 1, "eager": 1}


def test_nothing_is_kept_of_what_is_gone():
    cluster = Scenario(node("a", cpu=3), queue("team"), gang("job", 2, "team"))
    cluster.apply(*(agent_pod(name, annotations=IN_TEAM) for name in "pq"))
    for kind, name in (("Pod", "q"), ("Pod", "p"), ("Job", "job"), ("Queue", "team")):
        cluster.delete(kind, name)
    cluster.advance(10)
    for state in (cluster.world.agents.state, cluster.world.scheduler.state):
        assert (state.pods, state.gangs, set(state.queues)) == ({}, {}, {"root", "default"})
        assert not state.nodes.total_used


def test_a_simulation_places_agent_pods_and_says_why_they_wait():
    objects = [node("a", cpu=1), agent_pod("p"), agent_pod("q")]
    result = simulate([Manifest(each, "test") for each in objects], load_config()).result
    assert [(each["name"], each["node"]) for each in result["pods"]] == [("p", "a"), ("q", None)]
    assert [(each["job"], each["reason"]) for each in result["waiting"]] == [
        ("q", "NotEnoughResources")
    ]


def agent_config(actions="allocate", plugins=("predicates",), **arguments):
    document = {
        "actions": actions,
        "tiers": [{"plugins": [{"name": name} for name in plugins]}],
        "configurations": [{"name": "allocate", "arguments": arguments}],
    }
    return load_agent_config(json.dumps(document).encode(), "agent.conf")


def test_the_config_says_how_many_candidates_there_are():
    assert (agent_config().candidates, agent_config(candidateNodeCount=5).candidates) == (3, 5)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"actions": "enqueue, allocate"}, "actions: the agent scheduler's one action is allocate"),
        ({"plugins": ["gang"]}, "the plugin gang chooses no nodes"),
        ({"candidateNodeCount": 0}, "candidateNodeCount: must be a whole number from 1 to 16"),
        ({"candidateNodeCont": 2}, "the nearest valid one is 'candidateNodeCount'"),
    ],
)
def test_a_config_with_what_only_the_batch_scheduler_does_is_refused(fields, cause):
    with pytest.raises(InvalidError, match=cause):
        agent_config(**fields)
