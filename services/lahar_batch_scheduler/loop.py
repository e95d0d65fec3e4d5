"""The scheduler's loop: read, decide, commit, report."""

import time
import uuid

from prometheus_client import Counter, Histogram

from lahar.api.plans import Conflict
from lahar.cluster.port import Cluster
from lahar.runtime.driver import catch_up, write
from lahar.scheduling.config import SchedulerConfig
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import FencedError
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.snapshot import Snapshot
from lahar_batch_scheduler.binder_client import BinderClient

_CYCLE_SECONDS = Histogram("lahar_cycle_duration_seconds", "How long the engine took for a cycle")
_COMMIT_SECONDS = Histogram("lahar_commit_duration_seconds", "How long the binder took to answer")
_PROPOSED = Counter("lahar_pods_proposed", "Pods in plans sent to the binder")


class SchedulingLoop:
    """One engine under one config and one fencing token."""

    def __init__(
        self,
        config: SchedulerConfig,
        fence: Fence,
        snapshot: Snapshot,
        cluster: Cluster,
        binder: BinderClient,
    ) -> None:
        self.scheduler = Scheduler(config, plan_prefix=uuid.uuid4().hex[:16])
        self.feed = Feed(snapshot, self.scheduler.kinds)
        self._fence = fence
        self._cluster = cluster
        self._binder = binder

    async def run(self) -> None:
        # One task does it all in turn, so the engine never sees a change while a plan is in doubt.
        scheduler, written = self.scheduler, 0
        while True:
            await catch_up(self.feed, scheduler.observe, written, scheduler.next_due())
            committed = await self._schedule()
            written = max(committed, await write(self._cluster, scheduler.report(time.time())))

    async def _schedule(self) -> int:
        with _CYCLE_SECONDS.time():
            plans = self.scheduler.schedule(time.time())
        if not plans:
            return 0
        _PROPOSED.inc(sum(len(plan.placements) for plan in plans))
        with _COMMIT_SECONDS.time():
            verdicts, revision = await self._binder.commit(self._fence, self.feed.revision, plans)
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            raise FencedError("the binder refused this scheduler's fencing token")
        self.scheduler.settle(verdicts, time.time())
        return revision
