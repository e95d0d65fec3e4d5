"""A store as the ledger's tests use it. Objects go by name, and pods are in `default`."""

import uuid
from collections import Counter

import orjson

from lahar.api.changes import Create, Delete, Outcome, Replace, SetStatus
from lahar.api.devices.families import held_request, shares_of
from lahar.api.holds import Hold, read_hold
from lahar.api.kinds import HOLD, KINDS
from lahar.api.names import GROUP_NAME, ROOT_QUEUE
from lahar.api.objects import annotations_of, key_of, version_of
from lahar.api.plans import Eviction, NewPods, Placement, Plan, Verdict
from lahar.api.pods import ENDED_PHASES, host_ports, node_of, phase_of, queue_of
from lahar.api.queues import parent_of
from lahar.api.resources import total_of
from lahar.cluster.standalone import StandaloneCluster
from lahar.store.feed import list_consistently
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot

_READERS = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1),
    b"stream": ("XRANGE", "-", "+"),
}
# Bounded in length, or in time, and so allowed to outlive what they are about.
_MEMORIES = ("marks:", "plan:")


def new_pods(template, queue="default", **nodes):
    """Pods like the template, for `Site.admit`. `nodes` is as for `Site.plan`."""
    placements = [_placement(f"default/{n}", uuid.uuid4().hex, where) for n, where in nodes.items()]
    return NewPods(queue, orjson.dumps(template), placements)


def cpus(count):
    return {"cpu": 1000 * count}


def hold(name, queue="default", **nodes):
    """A waiting hold on so many CPUs of each node, and on their sum in the queue."""
    room = {node: cpus(count) for node, count in nodes.items()}
    return Hold(f"default/{name}", f"uid-{name}", queue, 1.0, total_of(room.values()), room)


def holding(taken, **fields):
    """The plan that takes a hold."""
    return Plan(uuid.uuid4().hex, taken.queue, holder=taken.key, hold=taken, **fields)


def ending(name):
    return Plan(uuid.uuid4().hex, "", holder=f"default/{name}")


def _placement(key, uid, where):
    first, *fallbacks = [where] if isinstance(where, str) else where
    return Placement(key, uid, first, fallbacks)


class Site:
    def __init__(self, store, fence):
        self.store = store
        self.fence = fence
        self.snapshot = Snapshot(store)
        self.cluster = StandaloneCluster(store)
        self.ledger = Ledger(store)

    async def get(self, kind, name):
        return await self.snapshot.get(kind, KINDS[kind].key("", name))

    async def all(self, kind):
        listed, _ = await list_consistently(self.snapshot, [kind])
        return [record.decode() for record in listed[kind].values()]

    async def create(self, *objects):
        await self._write(*map(Create, objects))

    async def replace(self, obj):
        current = await self.snapshot.get(obj["kind"], key_of(obj))
        await self._write(Replace(obj, version_of(current)))

    async def delete(self, kind, name, force=True):
        obj = await self.get(kind, name)
        await self._write(Delete(kind, key_of(obj), obj["metadata"]["uid"], force=force))

    async def end(self, name, phase="Succeeded"):
        obj = await self.get("Pod", name)
        await self._write(SetStatus("Pod", key_of(obj), {"phase": phase}, version_of(obj)))

    async def _write(self, *writes):
        assert set((await self.cluster.write(writes)).outcomes) == {Outcome.DONE}

    async def view(self):
        return await self.snapshot.revision()

    async def plan(self, queue="default", group=None, evict=(), cause="to make room", **nodes):
        """`nodes` is by pod: its node, or a list of its node and its fallbacks."""
        plan = Plan(uuid.uuid4().hex, queue, placements=[], evictions=[])
        if group:
            metadata = (await self.get("PodGroup", group))["metadata"]
            plan.group = f"default/{group}"
            plan.group_uid, plan.group_generation = metadata["uid"], metadata["generation"]
        for name, where in nodes.items():
            plan.placements.append(_placement(*await self._identify(name), where))
        for name in evict:
            plan.evictions.append(Eviction(*await self._identify(name), cause))
        return plan

    async def _identify(self, name):
        pod = await self.get("Pod", name)
        return key_of(pod), pod["metadata"]["uid"]

    async def propose(self, *plans, view=None):
        view = await self.view() if view is None else view
        verdicts, _ = await self.ledger.commit(self.fence, view, plans)
        return verdicts

    async def admit(self, *pods, view=None):
        """Create and place `new_pods`. Returns a verdict for each."""
        view = await self.view() if view is None else view
        verdicts, _ = await self.ledger.create(self.fence, view, pods)
        return verdicts

    async def commit(self, plan, view=None):
        (verdict,) = await self.propose(plan, view=view)
        assert verdict.conflict is None, verdict
        return verdict

    async def place(self, **plan):
        return await self.commit(await self.plan(**plan))

    async def assert_refused(self, plan, conflict, subject="", view=None):
        """The plan gets this verdict, and no byte of the store changes."""
        before = await self.contents()
        assert await self.propose(plan, view=view) == [Verdict(conflict, subject)]
        assert await self.contents() == before

    async def bound(self):
        """The node of each pod that has one."""
        return {p["metadata"]["name"]: node_of(p) for p in await self.all("Pod") if node_of(p)}

    async def holds(self):
        return {key_of(each): read_hold(each) for each in await self.all(HOLD)}

    async def evictions(self):
        return {e.pod: e.cause async for some in self.ledger.evictions() for e in some}

    async def contents(self, prefix=""):
        start = self.store.key(prefix)
        contents = {}
        for key in await self.store.call("KEYS", start + "*"):
            kind = await self.store.call("TYPE", key)
            command, *arguments = _READERS[kind]
            value = await self.store.call(command, key, *arguments)
            if kind == b"hash":
                value = {f.decode(): v for f, v in zip(value[::2], value[1::2], strict=True)}
            contents[key.decode().removeprefix(start)] = value
        return contents

    async def ledger_keys(self):
        return {key for key in await self.contents("ledger:") if not key.startswith(_MEMORIES)}

    async def assert_balanced(self):
        """The ledger's sums are what the objects say, and no stage is left."""
        queues = {key_of(g): g["spec"]["queue"] for g in await self.all("PodGroup")}
        parents = {key_of(each): parent_of(each) for each in await self.all("Queue")}
        expected, holders, holds = Counter(), set(), await self.holds()
        carded = set()

        def count_in_line(queue, kind, amounts):
            expected.update({(f"queue:{queue}", f"{kind}:{r}"): n for r, n in amounts.items()})
            if parents.get(queue, ROOT_QUEUE) != ROOT_QUEUE:
                count_in_line(parents[queue], kind, amounts)

        for each in holds.values():
            count_in_line(each.queue, "kept", each.quota)
        for pod in await self.all("Pod"):
            if not node_of(pod) or phase_of(pod) in ENDED_PHASES:
                continue
            holders.add(key_of(pod))
            node = f"node:{node_of(pod)}"
            group = f"default/{annotations_of(pod).get(GROUP_NAME)}"
            for resource, amount in held_request(pod).items():
                expected[node, f"used:{resource}"] += amount
            count_in_line(queues.get(group, queue_of(pod)), "used", held_request(pod))
            carded.update([node] if shares_of(pod) else [])
            for port, address in host_ports(pod["spec"]):
                expected.update([(node, f"held:{port}"), (node, f"held:{port}@{address}")])

        ledger = await self.contents("ledger:")
        assert dict(expected) == {
            (key, field): int(value)
            for key, fields in ledger.items()
            if key.startswith(("node:", "queue:"))
            for field, value in fields.items()
            if field.startswith(("used:", "held:", "kept:"))
        }
        assert set(ledger.get("charges", ())) == holders
        assert set(ledger.get("holds", ())) == set(ledger.get("held-nodes", ())) == set(holds)
        held = {key for key in ledger if key.startswith("node:") and "holds" in ledger[key]}
        assert held == {f"node:{name}" for each in holds.values() for name in each.room}
        assert carded == {
            key for key in ledger if key.startswith("node:") and "cards" in ledger[key]
        }
        held = {key for key in ledger if key.startswith("node:") and "card-holds" in ledger[key]}
        assert held == {f"node:{each.seats[pod]}" for each in holds.values() for pod in each.shares}
        assert not [key for key in ledger if key.startswith("stage")]
