"""The sharding controller on a cluster in memory, in virtual time."""

import itertools
from collections import Counter

from lahar.api.changes import Change, Create, Delete, Replace, SetStatus, address_of
from lahar.api.holds import Hold, hold_object
from lahar.api.kinds import HOLD
from lahar.api.objects import key_of, version_of
from lahar.simulation.memory import MemoryCluster
from lahar.workloads.sharding.config import DEFAULT_CONFIGS, read_rules
from lahar.workloads.sharding.controller import ShardingController
from lahar.workloads.sharding.shards import read_shard, warnings_on
from tests.support import objects

BATCH, AGENT = "volcano", "agent-scheduler"
WARM = {"node.volcano.sh/warmup": "true"}


def node(name, cpu=100, **fields):
    """A hundred CPUs, so that a load reads as a percentage."""
    return objects.node(name, cpu=cpu, **fields)


def shard(name, *nodes):
    return objects.manifest("NodeShard", name, spec={"nodesDesired": list(nodes)})


def configs(batch="0:0.6:false:0:100", agent="0.7:1:true:0:100"):
    return [f"{BATCH}:volcano:{batch}", f"{AGENT}:agent:{agent}"]


class World:
    def __init__(self, *given, loads=None, **options):
        self.cluster = MemoryCluster()
        self.now = 1000.0
        self.writes = []
        self.holds = {}
        self.controller = None
        self.apply(*(node(each) if isinstance(each, str) else each for each in given))
        self.load(**(loads or {}))
        self.start(**options)

    def start(self, configs=DEFAULT_CONFIGS, policies=(), settle=True, **options):
        """A new controller, which knows only what is stored."""
        self.controller = ShardingController(
            read_rules(configs, policies), 60, self._note, **options
        )
        stored = self.cluster.objects
        for kind in sorted(self.controller.kinds - {HOLD}):
            self.write(*(Replace(obj, version_of(obj)) for obj in stored[kind].values()))
        for name, nodes in self.holds.items():
            self.hold(name, *nodes)
        if settle:
            self.run(0)

    def write(self, *writes):
        for change in self.cluster.write(writes, self.now):
            if self.controller and change.kind in self.controller.kinds:
                self.controller.observe(change)

    def apply(self, *given):
        for obj in given:
            stored = self.cluster.objects[obj["kind"]].get(key_of(obj))
            self.write(Replace(obj, version_of(stored)) if stored else Create(obj))

    def delete(self, kind, key):
        uid = self.cluster.objects[kind][key]["metadata"]["uid"]
        self.write(Delete(kind, key, uid, force=True))

    def hold(self, name, *nodes):
        """On no nodes, it ends."""
        self.holds[name] = nodes
        hold = Hold(f"default/{name}", name, "default", 0, {}, {node: {"cpu": 1} for node in nodes})
        self.controller.observe(Change(HOLD, hold.key, hold_object(hold), deleted=not nodes))

    def set_status(self, kind, key, **status):
        self.write(SetStatus(kind, key, status, version_of(self.cluster.objects[kind][key])))

    def load(self, **cpus):
        self.apply(*(objects.pod(name, cpu=cpu, nodeName=name) for name, cpu in cpus.items()))

    def sync(self, **cpus):
        self.load(**cpus)
        self.run(60)

    def run(self, seconds):
        end = self.now + seconds
        for steps in itertools.count():
            assert steps < 200, "the controller does not come to rest"
            if (due := self.controller.next_due()) > end:
                break
            self.now = max(self.now, due)
            self.perform(self.controller.step(self.now))
        self.now = end

    def perform(self, writes):
        """Checks after each write that it made no second shard desire a node."""
        for write in writes:
            before = self._desired_twice()
            self.writes.append(write)
            self.write(write)
            assert self._desired_twice() <= before

    @property
    def shards(self):
        stored = self.cluster.objects["NodeShard"]
        return {name: " ".join(obj["spec"]["nodesDesired"]) for name, obj in stored.items()}

    def warnings(self, name):
        return warnings_on(self.cluster.objects["NodeShard"][name])

    def events(self):
        about = self.cluster.objects["Event"].values()
        return {(each["involvedObject"]["name"], each["reason"]) for each in about}

    def shard_writes(self):
        """How many there have been since the last call."""
        writes, self.writes = self.writes, []
        return sum(address_of(write)[0] == "NodeShard" for write in writes)

    def _note(self, summary):
        self.summary = summary

    def _desired_twice(self):
        shards = map(read_shard, self.cluster.objects["NodeShard"].values())
        counts = Counter(name for each in shards for name in each.desired)
        return {name for name, count in counts.items() if count > 1}
