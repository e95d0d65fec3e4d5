"""Stale engines, agent workers and a gambler race in real Redis. The change log is the judge."""

import asyncio
from contextlib import AsyncExitStack
from random import Random

import pytest

from lahar.api.affinity import affinity_terms
from lahar.api.objects import labels_of
from lahar.api.plans import Conflict
from lahar.api.pods import ENDED_PHASES, node_of, phase_of
from lahar.promises import KINDS_CHECKED, PromiseChecker
from lahar.store.connection import Store
from lahar.store.leases import Lease
from lahar.store.ledger import PODS_PER_SCRIPT
from tests.store.actors import ZONE, AgentWorker, Engine, Gambler, Operator, Users, zone_of

ROUNDS = range(250, 2000)  # Timing decides which conflicts come up, so a tame race runs longer.
SECONDS_A_ROUND = 150  # So that some broken gangs are released.


class Judge:
    """The promises, and what the checker leaves out: cordons and anti-affinity."""

    def __init__(self):
        self.checker = PromiseChecker(live=True)
        self.bindings = {}  # By UID.
        self.deleted_unbound = set()
        self.shy_pods_bound = 0
        self._nodes, self._live = {}, {}

    async def read(self, snapshot):
        revision = 0
        while entries := await snapshot.read_log(revision, KINDS_CHECKED, wait=0):
            for entry in entries:
                changes, revision = [each.as_change() for each in entry.records], entry.revision
                self.checker.observe(changes, judge_all=True)  # Also pods that are created placed.
                for change in changes:
                    self._observe(change)

    def _observe(self, change):
        obj, uid = change.object, change.object["metadata"]["uid"]
        if change.kind == "Node":
            self._nodes[change.key] = obj
            if change.deleted:
                # Its pods are in no zone now, and the controllers would remove them.
                self._live = {u: p for u, p in self._live.items() if node_of(p) != change.key}
        elif change.kind == "Pod" and not node_of(obj):
            self.deleted_unbound.update([uid] if change.deleted else [])
        elif change.deleted or phase_of(obj) in ENDED_PHASES:
            self._live.pop(uid, None)
        elif change.kind == "Pod" and uid not in self.bindings:
            self._judge_binding(obj)
            self.bindings[uid], self._live[uid] = node_of(obj), obj

    def _judge_binding(self, pod):
        assert not self._nodes[node_of(pod)]["spec"]["unschedulable"]
        self.shy_pods_bound += "affinity" in pod["spec"]
        for other in self._live.values():
            assert not avoids(pod, other) and not avoids(other, pod), (pod, other)


def avoids(pod, other):
    for term in affinity_terms(pod):
        domain_of = zone_of if term.topology_key == ZONE else str
        is_near = domain_of(node_of(pod)) == domain_of(node_of(other))
        if is_near and term.pods.matches(labels_of(other), "default", {}):
            return True
    return False


async def race(connect, seed, pods_per_script):
    """Returns the plans of the engines, the workers and the gambler, each with its verdict."""
    random = Random(seed)

    async def proposer(kind, name):
        store = await connect()
        fence = await Lease(store, name, name).acquire()
        return kind(store, Random(random.random()), fence, pods_per_script)

    engines = [await proposer(Engine, f"engine-{index}") for index in range(3)]
    workers = [await proposer(AgentWorker, f"worker-{index}") for index in range(2)]
    gambler = await proposer(Gambler, "gambler")
    users, operator = [kind(await connect(), Random(random.random())) for kind in (Users, Operator)]
    # The log shows a staged pod when it is bound, which is after its plan has passed its limits.
    is_staged = pods_per_script < PODS_PER_SCRIPT
    racers = [*engines, *workers, gambler, users, *([] if is_staged else [operator])]
    for rounds in range(1, ROUNDS.stop):
        now = rounds * SECONDS_A_ROUND
        if is_staged:
            await operator.act(now)
        await asyncio.gather(*(each.act(now) for each in random.sample(racers, len(racers) - 2)))
        if rounds in ROUNDS[::50]:
            answers = [answers_to(side) for side in (engines, workers, [gambler])]
            if is_wild(*answers):
                return answers
    pytest.fail("the race has become too tame to prove much")


def answers_to(proposers):
    return [answer for each in proposers for answer in each.answers]


def is_wild(by_engines, by_workers, by_gambler):
    met = {verdict.conflict for _, verdict in by_engines + by_workers + by_gambler}
    return (
        len(met - {None}) >= 10
        and Conflict.CARD_FULL in met
        and {None, Conflict.POD_PLACED} <= {verdict.conflict for _, verdict in by_engines}
        and sum(not verdict.conflict for _, verdict in by_workers) > 20
    )


@pytest.fixture
async def connect(redis_url, key_prefix):
    async with AsyncExitStack() as stack:

        async def connect():
            store = await Store.open(redis_url, key_prefix)
            stack.push_async_callback(store.close)
            return store

        yield connect


@pytest.mark.parametrize("pods_per_script", [PODS_PER_SCRIPT, 2], ids=["at-once", "in-stages"])
@pytest.mark.parametrize("seed", range(3))
async def test_racing_proposers_break_no_promise(site, connect, seed, pods_per_script):
    by_engines, by_workers, by_gambler = await race(connect, seed, pods_per_script)
    answers = by_engines + by_workers + by_gambler
    judge = Judge()
    await judge.read(site.snapshot)

    violations = judge.checker.violations
    if pods_per_script < PODS_PER_SCRIPT:
        # A staged gang takes several entries. That it is whole is seen from the bindings, below.
        violations = [each for each in violations if not each.startswith("gang ")]
    assert violations == []
    await site.assert_balanced()

    granted = [
        (placement.uid, verdict.node or placement.node)
        for plan, verdict in answers
        for placement in plan.placements
        if not verdict.conflict and placement.uid not in judge.deleted_unbound
    ]
    assert sorted(granted) == sorted(judge.bindings.items())

    assert len(granted) > 50 and judge.shy_pods_bound
    assert Conflict.CHECK_FAILED not in {verdict.conflict for _, verdict in answers}
