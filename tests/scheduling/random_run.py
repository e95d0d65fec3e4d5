"""A scenario over random work: with replicas, shards, refused plans and restarts if asked."""

import os
import random
from typing import NamedTuple

from lahar.api.plans import Conflict, Verdict
from lahar.promises import PromiseChecker
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.config import load_agent_config
from lahar.scheduling.shards import Sharding, ShardingMode
from lahar.simulation.world import World
from lahar.workloads.controllers import Together
from lahar.workloads.sharding.config import read_rules
from lahar.workloads.sharding.controller import ShardingController
from tests.scheduling.random_work import RandomWork
from tests.scheduling.referee import Referee
from tests.scheduling.replica_set import ReplicaSet
from tests.support.scenario import Scenario

BATCH_SHARD, AGENT_SHARD = "volcano", "agent-scheduler"
_SHARDS = [f"{BATCH_SHARD}:volcano:0.0:0.6:false:1:9", f"{AGENT_SHARD}:agent:0.7:1.0:true:1:1"]
_SYNC_PERIOD = 900
_MOST_CYCLES_AT_ONCE = 200


class Setup(NamedTuple):
    name: str
    replicas: int = 1
    shards: str = "none"
    mishaps: float = 0.0  # The odds, for each cycle, of a refusal and of a restart.


SETUPS = [
    Setup("alone"),
    Setup("mishaps", mishaps=0.1),
    Setup("soft-shards", 3, "soft"),
    Setup("hard-shards", 3, "hard"),
    Setup("everything", 3, "hard", 0.05),
]


def seeds(usual):
    """For a longer run, PROPERTY_SEEDS is a count such as 200, or a range such as 200:400."""
    return range(*map(int, os.environ.get("PROPERTY_SEEDS", str(usual)).split(":")))


class RandomRun(Scenario):
    def __init__(self, seed, setup, *, evicts=True):
        self.work = RandomWork(seed)
        self.config = self.work.config(evicts)
        self.checker = PromiseChecker()
        self.world = RefereedWorld(self, setup, random.Random(seed))
        self.referee = self.world.referee
        self.apply(*self.work.setting())

    def let_arrive(self, count, *, may_be_endless):
        for _ in range(count):
            self.apply(self.work.arrival(may_be_endless=may_be_endless))
            self.advance(self.work.chance.choice([0, 1, 10, 60]))

    def schedulers(self):
        return list(self.world.scheduler.replicas.values())


class RefereedWorld(World):
    def __init__(self, run, setup, chance):
        super().__init__(run.config, [run.checker.observe])
        mode = ShardingMode(setup.shards)
        self.referee = Referee(self.cluster.objects, run.work.sharing, mode is ShardingMode.HARD)
        names = [f"r{index}" for index in range(setup.replicas)]
        self.scheduler = ReplicaSet(names, Sharding(mode, BATCH_SHARD), run.config)
        if mode is not ShardingMode.NONE:
            self.agents = AgentScheduler(load_agent_config(), sharding=Sharding(mode, AGENT_SHARD))
            sharder = ShardingController(read_rules(_SHARDS), _SYNC_PERIOD, lambda summary: None)
            self._others = Together([self._others, sharder])
        self._run, self._chance, self._odds = run, chance, setup.mishaps
        self._cycles = (0.0, 0)  # How many there have been at one moment.

    def _schedule(self):
        """The binder may refuse a cycle's last plans. A replica may die before or after that."""
        moment, count = self._cycles
        self._cycles = self.now, count + 1 if moment == self.now else 0
        assert count < _MOST_CYCLES_AT_ONCE, "the scheduler never comes to rest"
        plans = self.scheduler.schedule(self.now)
        accepted = (
            self._chance.randrange(len(plans)) if plans and self._is_unlucky() else len(plans)
        )
        refused = len(plans) - accepted
        self.scheduler.settle(
            [Verdict()] * accepted + [Verdict(Conflict.NODE_FULL)] * refused, self.now
        )
        self._commit(plans[:accepted])
        self.referee.tally["refusals"] += refused
        if plans and self._is_unlucky():
            self._run.show_everything_to(self.scheduler.restart(self.scheduler.last_to_run))
            self.referee.tally["restarts"] += 1
        else:
            self.write(self.scheduler.report(self.now))

    def _commit(self, plans):
        for plan in plans:
            self.referee.judge(plan, self.now)
            super()._commit([plan])

    def _is_unlucky(self):
        return self._chance.random() < self._odds
