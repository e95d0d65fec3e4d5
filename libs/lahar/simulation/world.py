"""The scheduler, the controllers and simulated nodes, wired together under a virtual clock."""

import time
from collections.abc import Callable, Iterable, Sequence

from lahar.api.changes import Change, Write
from lahar.api.plans import Verdict
from lahar.api.work_queue import earliest
from lahar.scheduling.config import SchedulerConfig
from lahar.scheduling.scheduler import Scheduler
from lahar.simulation.kubelet import SimulatedKubelet
from lahar.simulation.memory import MemoryCluster
from lahar.workloads.controllers import Together, standalone_controllers

# Is shown each atomic step of the history.
Witness = Callable[[list[Change]], None]


class World:
    """Deciding takes no virtual time. Only `engine_seconds` depends on the real clock."""

    def __init__(self, config: SchedulerConfig, witnesses: Sequence[Witness] = ()) -> None:
        self.now = 0.0
        self.cluster = MemoryCluster()
        self.scheduler = Scheduler(config)
        self.placements = 0
        self.engine_seconds = 0.0
        self._others = Together([standalone_controllers(), SimulatedKubelet()])
        self._witnesses = witnesses

    def write(self, writes: Iterable[Write]) -> None:
        self._publish(self.cluster.write(writes, self.now))

    def settle(self) -> None:
        """Do all that is due now. The scheduler goes last, so it sees whatever arrives together."""
        while True:
            if self._is_due(self._others.next_due()):
                self.write(self._others.step(self.now))
            elif self._is_due(self.scheduler.next_due()):
                self._schedule()
            else:
                return

    def next_due(self) -> float | None:
        return earliest(self._others.next_due(), self.scheduler.next_due())

    def run_until(self, when: float) -> None:
        """Do all that is due before `when`, and stop the clock there."""
        while (due := self.next_due()) is not None and max(due, self.now) < when:
            self.now = max(due, self.now)
            self.settle()
        self.now = when

    def _is_due(self, due: float | None) -> bool:
        return due is not None and due <= self.now

    def _schedule(self) -> None:
        started = time.perf_counter()
        plans = self.scheduler.schedule(self.now)
        self.scheduler.settle([Verdict()] * len(plans), self.now)
        self.engine_seconds += time.perf_counter() - started
        for plan in plans:
            self.placements += len(plan.placements)
            self._publish(list(self.cluster.commit(plan, self.now)))
        self.write(self.scheduler.report(self.now))

    def _publish(self, changes: list[Change]) -> None:
        for witness in self._witnesses:
            witness(changes)
        for change in changes:
            self._others.observe(change)
            if change.kind in self.scheduler.kinds:
                self.scheduler.observe(change)
