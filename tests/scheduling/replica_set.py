"""Batch replicas that take turns on one cluster in memory, each seeing every change."""

from lahar.api.replicas import Replicas
from lahar.api.work_queue import earliest
from lahar.scheduling.config import load_config
from lahar.scheduling.scheduler import Scheduler
from lahar.scheduling.shards import NO_SHARDING
from tests.support.scenario import Scenario


class ReplicaSet:
    """It stands in for the one scheduler of a `Scenario`."""

    def __init__(self, names, sharding=NO_SHARDING, config=None):
        self._config, self._sharding = config or load_config(), sharding
        self.replicas = {name: self._start(name) for name in names}
        self.kinds = self.replicas[names[0]].kinds
        self.proposers = {}  # By pod.
        self.reporters = {}  # By the key of what was written.
        self.paused = set()
        self._share()

    def kill(self, name):
        del self.replicas[name]
        self._share()

    def restart(self, name):
        """Returns the new replica, which has yet to be shown anything."""
        self.replicas[name] = self._start(name)
        self._share()
        return self.replicas[name]

    def owner_of(self, key):
        return Replicas("", tuple(self.replicas)).owner_of(key)

    def observe(self, change):
        for replica in self.replicas.values():
            replica.observe(change)

    def next_due(self):
        return earliest(*(replica.next_due() for _, replica in self._awake()))

    def schedule(self, now):
        due = ((name, each) for name, each in self._awake() if each.next_due() is not None)
        self.last_to_run, self._current = min(due, key=lambda pair: pair[1].next_due())
        plans = self._current.schedule(now)
        self.proposers |= {p.pod: self.last_to_run for plan in plans for p in plan.placements}
        return plans

    def settle(self, verdicts, now):
        self._current.settle(verdicts, now)

    def report(self, now):
        writes = self._current.report(now)
        for write in (each for each in writes if hasattr(each, "key")):
            self.reporters.setdefault(write.key, set()).add(self.last_to_run)
        return writes

    def _start(self, name):
        return Scheduler(self._config, name, sharding=self._sharding)

    def _awake(self):
        return [(name, each) for name, each in self.replicas.items() if name not in self.paused]

    def _share(self):
        for name, replica in self.replicas.items():
            replica.share_with(Replicas(name, tuple(self.replicas)))


def replicated(*objects, names=("r0", "r1", "r2"), **options):
    cluster, replicas = Scenario(config=options.get("config")), ReplicaSet(names, **options)
    cluster.world.scheduler = replicas
    cluster.show_everything_to(replicas)
    cluster.apply(*objects)
    return cluster, replicas
