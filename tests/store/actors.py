"""Those who race each other in one store. Each `act` is one short move, at a virtual time."""

import itertools
import json
import math

from lahar.api.changes import Create, Delete, Replace, SetStatus
from lahar.api.devices.families import ask_of, inventory_of
from lahar.api.names import GROUP_NAME, HOSTNAME, QUEUE_NAME
from lahar.api.objects import annotations_of, key_of, labels_of, version_of
from lahar.api.plans import Placement, Plan
from lahar.api.pods import ENDED_PHASES, is_terminating, node_of, phase_of
from lahar.cluster.standalone import StandaloneCluster
from lahar.runtime.driver import catch_up, write
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.agent.tickets import Request
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.scheduler import Scheduler
from lahar.store.feed import Feed
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot
from lahar_binder.intents import Intents
from tests.store.granting import grant, share
from tests.support.devices import REGISTER, annotated, deviceshare, vgpu, vgpu_node
from tests.support.objects import agent_pod, host_port, node, pod, pod_group, queue, required, term
from tests.support.scenario import default_but, plugin

NODES = [f"n{index}" for index in range(8)]
QUEUES = ["default", "team"]
CAPS = ["3", "6", "12", "24"]
ZONE = "zone"
APPS = ["web", "web", "db"]
DEALER = deviceshare("VGPU")
AGENT_PLUGINS = [*map(plugin, ["predicates", "nodeorder", "binpack"]), DEALER]


class Actor:
    """Has a connection and a view of its own."""

    def __init__(self, store, random, kinds=("Node", "Queue", "PodGroup", "Pod")):
        self.random = random
        self.cluster = StandaloneCluster(store)
        self.feed = Feed(Snapshot(store), kinds)
        self.objects = {kind: {} for kind in kinds}
        self.written = 0

    def observe(self, change):
        if change.deleted:
            del self.objects[change.kind][change.key]
        else:
            self.objects[change.kind][change.key] = change.object

    async def look(self):
        await catch_up(self.feed, self.observe, self.written, due=0)


class Proposer(Actor):
    """Plans in one move and commits in the next, by when its view is stale."""

    def __init__(self, store, random, fence, pods_per_script, **options):
        super().__init__(store, random, **options)
        self.answers = []
        self._fence = fence
        self._ledger = Ledger(store, pods_per_script)
        self._intents = Intents(self._ledger, Snapshot(store), self.cluster)
        self._plans = []

    async def act(self, now):
        if not self._plans:
            await self.look()
            self._plans = self.plan(now)
            return
        plans, self._plans = self._plans, []
        verdicts, revision = await self._ledger.commit(self._fence, self.feed.revision, plans)
        self.answers += zip(plans, verdicts, strict=True)
        self.written = max(revision, await self._intents.evict(), await self.hear(verdicts, now))

    async def hear(self, verdicts, now):
        return 0


class Engine(Proposer):
    def __init__(self, store, random, fence, pods_per_script):
        self._scheduler = Scheduler(default_but(DEALER), plan_prefix=fence.lease)
        self.observe = self._scheduler.observe
        super().__init__(store, random, fence, pods_per_script, kinds=self._scheduler.kinds)

    def plan(self, now):
        return self._scheduler.schedule(now)

    async def hear(self, verdicts, now):
        self._scheduler.settle(verdicts, now)
        return await write(self.cluster, self._scheduler.report(now))


class AgentWorker(Actor):
    """Takes requests, and vies with its like for every stored agent pod. Commits as a Proposer."""

    def __init__(self, store, random, fence, pods_per_script):
        config = json.dumps({"actions": "allocate", "tiers": [{"plugins": AGENT_PLUGINS}]})
        self._engine = AgentScheduler(load_agent_config(config.encode()), plan_prefix=fence.lease)
        super().__init__(store, random, self._engine.kinds)
        self.observe = self._engine.observe
        self.answers = []
        self._fence = fence
        self._ledger = Ledger(store)
        self._names = (f"{fence.lease}-{number}" for number in itertools.count())
        self._round = None

    async def act(self, now):
        proposal, self._round = self._round, None
        if proposal and proposal.proposed:
            await self._commit(proposal, now)
            return
        await self.look()
        self._engine.caught_up(self.feed.revision)
        template = self._engine.template_of(agent_pod("", **traits_by_chance(self.random)))
        for name in itertools.islice(self._names, self.random.randint(0, 2)):
            self._engine.submit(
                Request(f"default/{name}", name, template.rank, math.inf, template=template)
            )
        self._round = self._engine.schedule(now)

    async def _commit(self, proposal, now):
        propose = self._ledger.commit if proposal.plans else self._ledger.create
        work = proposal.plans or proposal.new_pods
        verdicts, self.written = await propose(self._fence, self.feed.revision, work)
        for (_, placement), verdict in zip(proposal.proposed, verdicts, strict=True):
            self.answers.append((Plan("", "", placements=[placement]), verdict))
        self._engine.settle(proposal, verdicts, self.written, now)


class Gambler(Proposer):
    """Heeds no sum, card, port or queue. It keeps to whole gangs, and off pods with labels."""

    def plan(self, now):
        nodes = self.objects["Node"]
        nodes = [name for name in nodes if not nodes[name]["spec"].get("unschedulable")] or ["gone"]
        plans = []
        for key, group in self.objects["PodGroup"].items():
            metadata, spec = group["metadata"], group["spec"]
            pods = [p for p in self.objects["Pod"].values() if _group_of(p) == metadata["name"]]
            pods = [each for each in pods if not node_of(each) and not labels_of(each)]
            if len(pods) >= spec["minMember"] and self.random.random() < 0.5:
                plan = Plan(f"gamble-{now}-{key}", spec["queue"], key, metadata["uid"], 1)
                plan.placements = [self._gamble(each, nodes) for each in pods]
                plan.cards = {name: inventory_of(n) for name, n in self.objects["Node"].items()}
                plans.append(plan)
        return plans

    def _gamble(self, pod, nodes):
        first, *fallbacks = self.random.choices(nodes, k=3)
        placement = Placement(key_of(pod), pod["metadata"]["uid"], first, fallbacks)
        if ask := ask_of(pod):
            placement.grant = grant(first, share(f"{first}-0", ask.wants[0].memory or 400))
        return placement


class Users(Actor):
    """Submit and delete work, and play the nodes that run it."""

    def __init__(self, store, random):
        super().__init__(store, random)
        self._names = (f"g{number}" for number in itertools.count())

    async def act(self, now):
        await self.look()
        groups = list(self.objects["PodGroup"].values())
        writes = [each for pod in self.objects["Pod"].values() for each in self._fate_of(pod)]
        writes += self._submit() if len(groups) < 12 else [_delete(self.random.choice(groups))]
        if self.random.random() < 0.2:
            writes.append(Create(agent_pod(next(self._names), **traits_by_chance(self.random))))
        self.written = await write(self.cluster, writes)

    def _fate_of(self, pod):
        luck = self.random.random()
        # An agent pod has no PodGroup, and a short life.
        group = _group_of(pod)
        is_over = f"default/{group}" not in self.objects["PodGroup"] if group else luck > 0.6
        if is_over or is_terminating(pod):
            yield _delete(pod, force=True)
        elif luck < 0.02:
            yield _delete(pod)
        elif luck < 0.25 and node_of(pod) and phase_of(pod) not in ENDED_PHASES:
            yield SetStatus("Pod", key_of(pod), {"phase": "Succeeded"}, version_of(pod))

    def _submit(self):
        choice, name, size = self.random.choice, next(self._names), self.random.randint(1, 6)
        traits = traits_by_chance(self.random)
        group = pod_group(name, self.random.randint(1, size), choice(QUEUES))
        traits["annotations"] = {QUEUE_NAME: group["spec"]["queue"]}
        pods = [pod(f"{name}-{i}", name, cpu=choice([1, 2]), **traits) for i in range(size)]
        return map(Create, [group, *pods])


class Operator(Actor):
    """Resizes, cordons, removes and restores nodes; limits, closes and opens queues."""

    def __init__(self, store, random):
        super().__init__(store, random, kinds=("Node", "Queue"))

    async def act(self, now):
        await self.look()
        chance, choice = self.random.random, self.random.choice
        nodes = [self._node(name) for name in NODES]
        queues = [
            queue(name, "Closed" if chance() < 0.1 else "Open", capability={"cpu": choice(CAPS)})
            for name in QUEUES
        ]
        writes = []
        for obj in nodes + queues:
            if not (current := self.objects[obj["kind"]].get(key_of(obj))):
                writes.append(Create(obj))
            elif chance() < 0.01:
                writes.append(_delete(current))
            elif chance() < 0.1:
                writes.append(Replace(obj, version_of(current)))
        self.written = await write(self.cluster, writes)

    def _node(self, name):
        cpu, cordoned = self.random.randint(2, 6), self.random.random() < 0.2
        labels, cards = (
            {ZONE: zone_of(name)},
            vgpu_node(name, self.random.choice([700, 1000]), 1000),
        )
        plain = node(name, cpu, gpus=2, pods=4, labels=labels, unschedulable=cordoned)
        return annotated(plain, {REGISTER: annotations_of(cards)[REGISTER]})


def traits_by_chance(random):
    choice = random.choice
    shy = required("podAntiAffinity", term(choice([HOSTNAME, ZONE]), app=choice(APPS)))
    return choice(
        [
            {},
            {"gpus": 1},
            vgpu(600),
            vgpu(percent=40),
            {"container": host_port(80, choice([None, "10.0.0.1", "10.0.0.2"]))},
            {"labels": {"app": choice(APPS)}},
            {"labels": {"app": choice(APPS)}},
            {"labels": {"app": "other"}, "affinity": shy},
            {"labels": {"app": choice(APPS)}, "affinity": shy},
        ]
    )


def zone_of(node_name):
    return f"z{NODES.index(node_name) % 2}"


def _group_of(pod):
    return annotations_of(pod).get(GROUP_NAME)


def _delete(obj, force=False):
    return Delete(obj["kind"], key_of(obj), obj["metadata"]["uid"], force=force)
