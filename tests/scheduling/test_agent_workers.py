"""One worker's rounds with requests, while verdicts and changes come in any order."""

import math
from zlib import crc32

import pytest

from lahar.api import transitions
from lahar.api.changes import Change
from lahar.api.objects import key_of
from lahar.api.plans import Conflict, Verdict
from lahar.api.replicas import Replicas
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.agent.tickets import Request
from lahar.scheduling.config import load_agent_config
from tests.support.objects import agent_pod, host_port, node, queue, required, term

PACKING = b"actions: allocate\ntiers: [{plugins: [{name: predicates}, {name: binpack}]}]"
PREFERRING = b"actions: allocate\ntiers: [{plugins: [{name: nodeorder}, {name: binpack}]}]"
FULL = Verdict(Conflict.NODE_FULL, "a")


class Worker:
    def __init__(self, *objects, config=PACKING):
        self.engine = AgentScheduler(load_agent_config(config))
        self.show(queue("default"), *objects)
        self.engine.caught_up(0)

    def show(self, *objects, deleted=False):
        for obj in objects:
            stored = transitions.created(obj, f"uid-{obj['metadata']['name']}", 0)
            stored["metadata"]["resourceVersion"] = "1"
            self.engine.observe(Change(obj["kind"], key_of(obj), stored, deleted))

    def request(self, *names, place_by=math.inf, **fields):
        template = self.engine.template_of(agent_pod("", **fields))
        requests = [
            Request(f"default/{name}", f"uid-{name}", template.rank, place_by, template=template)
            for name in names
        ]
        for request in requests:
            self.engine.submit(request)
        return requests

    def propose(self, now=0):
        """By pod: its node and its fallbacks."""
        self.round = self.engine.schedule(now)
        placements = (placement for _, placement in self.round.proposed)
        return {p.pod.partition("/")[2]: [p.node, *p.fallback_nodes] for p in placements}

    def settle(self, *verdicts, revision=1, now=0):
        accepted = [Verdict(node=placement.node) for _, placement in self.round.proposed]
        return self.engine.settle(self.round, verdicts or accepted, revision, now)

    def cpus_used(self):
        nodes = self.engine.state.nodes
        used = zip(nodes.names, nodes.used("cpu").tolist(), strict=True)
        return {name: amount / 1000 for name, amount in used if amount}


def test_a_pod_has_the_next_best_nodes_to_fall_back_on():
    worker = Worker(node("a", cpu=8), node("b", cpu=2), node("c", cpu=4), node("d", cpu=16))
    worker.request("p")
    assert worker.propose() == {"p": ["b", "c", "a"]}


def test_a_pod_with_rules_about_its_neighbours_has_none():
    worker = Worker(node("a"), node("b"))
    worker.request(
        "p", "q", "r", labels={"a": "b"}, affinity=required("podAntiAffinity", term(a="b"))
    )
    assert worker.propose() == {"p": ["a"], "q": ["b"]}
    (refused,) = worker.round.turned_away
    assert "anti-affinity" in refused.wait.message and "default/r" not in worker.engine.state.pods


def test_requests_stop_at_the_capability_with_the_reason():
    worker = Worker(node("a", cpu=64), queue("default", capability={"cpu": "20"}))
    worker.request(*(f"p{n}" for n in range(22)))
    assert len(worker.propose()) == 20
    assert [each.wait.reason for each in worker.round.turned_away] == ["QueueLimit"] * 2


def test_the_room_moves_with_a_pod_that_fell_back():
    worker = Worker(node("a"), node("b"))
    worker.request("p")
    worker.propose()
    (answered,) = worker.settle(Verdict(node="b"))
    assert (answered.node, worker.cpus_used()) == ("b", {"b": 1})


def test_after_a_conflict_it_goes_first_but_only_with_a_view_that_shows_the_cause():
    worker = Worker(node("a", cpu=1), node("b", cpu=2))
    worker.request("loser")
    worker.propose()
    assert worker.settle(FULL, revision=5) == []
    assert (worker.propose(), worker.cpus_used()) == ({}, {})

    worker.request("grand", cpu=2, annotations={"volcano.sh/scheduling-priority": "1000"})
    worker.show(agent_pod("winner", nodeName="a"))
    worker.engine.caught_up(5)
    assert worker.propose() == {"loser": ["b"]}


def test_a_view_that_misled_a_whole_round_is_not_used_for_the_next():
    worker = Worker(node("a"), node("b"))
    worker.request(*(f"p{n}" for n in range(8)))
    worker.propose()
    worker.settle(*[FULL] * 8, revision=5)
    worker.request("next")
    assert worker.engine.next_due() is None
    worker.engine.caught_up(5)
    assert worker.engine.next_due() == 0


def test_a_request_that_keeps_losing_is_given_up_for_the_ordinary_way():
    worker = Worker(node("a"))
    (request,) = worker.request("p")
    rounds = 0
    while worker.propose() and not worker.settle(FULL, revision=0):
        rounds += 1
    assert (rounds, request.node, request.wait, worker.engine.next_due()) == (4, "", None, 0)
    assert worker.propose() == worker.cpus_used() == {}


def test_a_stored_pod_that_keeps_losing_backs_off():
    worker = Worker(node("a"), agent_pod("p"))
    while worker.propose():
        worker.settle(FULL, revision=0)
    assert worker.engine.explain("default/p", 0).reason == "CommitRefused"
    assert 0 < (due := worker.engine.next_due()) <= 1
    assert worker.propose(due) == {"p": ["a"]}


def test_an_older_change_does_not_undo_a_placement():
    worker = Worker(node("a"), agent_pod("p"))
    worker.propose()
    worker.show(agent_pod("p", annotations={"touched": "meanwhile"}))
    worker.settle(revision=9)
    worker.engine.caught_up(8)
    assert (worker.propose(), worker.cpus_used()) == ({}, {"a": 1})

    worker.show(agent_pod("p", nodeName="a"))
    worker.engine.caught_up(9)
    assert (worker.propose(), worker.cpus_used()) == ({}, {"a": 1})


def test_when_its_name_is_taken_the_other_pod_counts_instead():
    worker = Worker(node("a"), node("b"))
    worker.request("p")
    worker.propose()
    worker.show(agent_pod("p", cpu=2, nodeName="b"))
    (answered,) = worker.settle(Verdict(Conflict.POD_EXISTS, "default/p"))
    assert (answered.node, worker.cpus_used()) == ("", {"b": 2})


@pytest.mark.parametrize(("is_seen", "used"), [(True, {"a": 1}), (False, {})])
def test_a_pod_that_the_log_never_shows_has_come_and_gone(is_seen, used):
    worker = Worker(node("a"))
    worker.request("p")
    worker.propose()
    worker.settle()
    assert not worker.engine.recognises("default/p", "another-uid")
    assert not is_seen or worker.engine.recognises("default/p", "uid-p")
    worker.engine.caught_up(1)
    assert worker.cpus_used() == used


def test_the_log_of_an_earlier_pod_of_its_name_does_not_bury_it():
    worker, earlier = Worker(node("a"), node("b")), agent_pod("p", nodeName="b")
    worker.request("p")
    worker.propose()
    worker.settle()
    worker.show(earlier)
    worker.show(earlier, deleted=True)
    assert not worker.engine.recognises("default/p", "uid-p")
    worker.show(agent_pod("p", nodeName="a"))
    worker.engine.caught_up(1)
    assert worker.cpus_used() == {"a": 1}


def test_a_pod_that_took_a_whole_trial_waits_for_no_binding():
    worker = Worker(node("a"))
    worker.request("p", container=host_port(80))
    worker.propose()
    worker.settle()
    assert worker.engine.explain("default/p", 0) is None


def test_repeats_late_ones_and_withdrawn_ones_are_not_proposed():
    worker = Worker(node("a"), agent_pod("stored", nodeName="a"))
    worker.request("p", "p", "stored")
    worker.request("late", place_by=5)
    assert worker.engine.withdraw(*worker.request("withdrawn"))
    assert list(worker.propose(now=5)) == ["p"]
    assert len(worker.round.turned_away) == 3


def test_a_stored_pod_of_higher_priority_gets_freed_room_before_a_request():
    holder, urgent = agent_pod("holder", nodeName="a"), agent_pod("urgent", priority=9)
    worker = Worker(node("a", cpu=1), holder, urgent)
    assert worker.propose() == {}
    worker.request("newcomer")
    worker.show(holder, deleted=True)
    assert list(worker.propose()) == ["urgent"]


def test_a_burst_goes_on_while_a_round_is_in_doubt_but_no_pod_counts_on_that_round():
    worker = Worker(node("a", cpu=999, pods=999))
    worker.request("first", labels={"app": "db"})
    worker.propose()
    worker.request("lone")
    assert worker.engine.next_due() is None
    worker.request(*(f"p{n}" for n in range(100)))
    assert worker.engine.next_due() == 0
    worker.request("follower", affinity=required("podAffinity", term(app="db")))
    assert worker.engine.next_due() is None

    worker.settle(Verdict(Conflict.POD_EXISTS))
    assert len(worker.propose()) == 101
    assert [each.key for each in worker.round.turned_away] == ["default/follower"]


def crew(count, *objects, **options):
    names = tuple(f"worker-{n}" for n in range(count))
    workers = [Worker(*objects, **options) for _ in names]
    for worker, name in zip(workers, names, strict=True):
        worker.engine.share_with(Replicas(name, names))
    return workers


def test_every_stored_pod_falls_to_one_worker_and_a_dead_workers_pods_move():
    pods = [agent_pod(f"p{n}") for n in range(30)]
    workers = crew(3, node("a", cpu=99), *pods)
    shares = [set(worker.propose()) for worker in workers]
    assert sum(map(len, shares)) == len(set().union(*shares)) == 30 and all(shares)

    workers[0].settle()
    workers[0].engine.share_with(Replicas("worker-0", ("worker-0",)))
    assert set(workers[0].propose()) == shares[1] | shares[2]


def test_in_a_burst_workers_pack_different_nodes():
    workers = crew(4, *(node(f"n{n}") for n in range(40)))
    chosen = []
    for worker in workers:
        worker.request(*(f"p{n}" for n in range(16)))
        chosen += {nodes[0] for nodes in worker.propose().values()}
    assert len(chosen) == len(set(chosen)) == 8


def test_a_worker_steers_while_others_place_and_else_takes_the_best_node():
    nodes = [node(f"n{n}") for n in range(40)]
    choices = {0: set(), 60: set()}
    for worker in crew(4, *nodes, agent_pod("rivals", cpu=6, nodeName="n0")):
        for now, chosen in choices.items():
            worker.request(f"at-{now}", cpu=2 - bool(now))
            chosen.add(worker.propose(now)[f"at-{now}"][0])
            worker.settle(Verdict(Conflict.POD_EXISTS))
    assert len(choices[0]) == 4 and choices[60] == {"n0"}


def test_a_worker_whose_lane_is_full_takes_the_nodes_that_their_owner_takes_last():
    in_first_lane = [name for n in range(200) if crc32((name := f"n{n}").encode()) % 2 == 0]
    chosen = []
    for worker, count in zip(crew(2, *map(node, in_first_lane)), (60, 15), strict=True):
        worker.request(*(f"p{n}" for n in range(count)), cpu=8)
        chosen += [nodes[0] for nodes in worker.propose().values()]
    assert len(set(chosen)) == len(chosen) == 75


def test_a_lane_never_keeps_a_pod_from_a_node_that_it_needs_or_prefers():
    nodes = [node(f"n{n}", cpu=1) for n in range(12)]
    wish = {
        "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n7"]}]
    }
    preferred = [{"weight": 1, "preference": wish}]
    affinity = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    for worker in crew(4, *nodes, config=PREFERRING):
        worker.request("wishful", affinity=affinity)
        worker.request(*(f"p{n}" for n in range(11)))
        placed = worker.propose()
        assert placed["wishful"][0] == "n7" and len({each[0] for each in placed.values()}) == 12


def test_a_created_pod_conforms_unless_something_that_chose_its_node_differs():
    engine = Worker().engine
    template = engine.template_of(agent_pod("", labels={"a": "b"}))

    def conforms(labels=(("a", "b"),), **fields):
        created = agent_pod("p", labels=dict(labels), nodeName="n", **fields)
        return engine.conforms(transitions.created(created, "uid", 0), template)

    assert conforms(volumes=[{"name": "token-x7k2q", "projected": {}}])
    assert conforms(labels={"a": "b", "topology.kubernetes.io/zone": "east"})
    assert not conforms(cpu=2)
    assert not conforms(labels={"a": "c"})
    assert not conforms(nodeSelector={"pool": "safe"})
    assert not conforms(annotations={"volcano.sh/queue-name": "other"})
