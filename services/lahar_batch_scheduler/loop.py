"""The scheduler's loop: read, decide, commit. Reports go out beside it, and never hold it up."""

import asyncio
import time
from collections.abc import Callable

from prometheus_client import Counter, Histogram

from lahar.api.changes import Change, Write
from lahar.api.plans import Conflict
from lahar.cluster.port import Cluster
from lahar.runtime.driver import catch_up, write
from lahar.runtime.host import until_first_ends
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import FencedError
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.snapshot import Snapshot
from lahar_batch_scheduler.binder_client import BinderClient

_PAUSE_AFTER_REFUSAL = 2.0
_CYCLE_SECONDS = Histogram("lahar_cycle_duration_seconds", "How long the engine took for a cycle")
_COMMIT_SECONDS = Histogram("lahar_commit_duration_seconds", "How long the binder took to answer")
_PROPOSED = Counter("lahar_pods_proposed", "Pods in plans sent to the binder")


class SchedulingLoop:
    """One engine under one config and one fencing token."""

    def __init__(
        self, scheduler: Scheduler, fence: Fence, snapshot: Snapshot, binder: BinderClient
    ) -> None:
        self.scheduler = scheduler
        self.feed = Feed(snapshot, scheduler.kinds)
        self._fence = fence
        self._binder = binder
        # False from a round's first change to its last verdict, while a report could be wrong.
        self._is_settled = False
        self._round_ended = asyncio.Event()

    async def run(self, cluster: Cluster, news: Cluster) -> None:
        """Controllers wait for what goes to `cluster`. What goes to `news` may take its time."""
        await until_first_ends(
            self._decide(),
            self._report(self.scheduler.report_enqueued, cluster),
            self._report(self.scheduler.report_news, news),
        )

    async def _decide(self) -> None:
        # One task does it all in turn, so the engine never sees a change while a plan is in doubt.
        committed = 0
        while True:
            await catch_up(self.feed, self._observe, committed, self.scheduler.next_cycle_due())
            self._is_settled = False
            committed = await self._schedule()
            self._is_settled = True
            self._round_ended.set()

    def _observe(self, change: Change) -> None:
        self._is_settled = False
        self.scheduler.observe(change)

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

    async def _report(self, take: Callable[[float], list[Write]], cluster: Cluster) -> None:
        written = 0
        refused: list[Write] = []
        while True:
            is_free = self._is_settled and self.feed.revision >= written
            if not is_free or not (writes := take(time.time())):
                self._round_ended.clear()
                await self._round_ended.wait()
                continue
            written = await write(cluster, writes, lambda each, *_: refused.append(each))
            if refused:
                await asyncio.sleep(_PAUSE_AFTER_REFUSAL)
            while refused:
                self.scheduler.report_again(refused.pop())
