"""The scheduler's loop: read, decide, commit. Reports go out beside it, and never hold it up."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, TypeVar

import structlog
from prometheus_client import Counter, Gauge, Histogram

from lahar.api.changes import Change, Write
from lahar.api.plans import Conflict
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.driver import catch_up
from lahar.runtime.host import Host, until_first_ends
from lahar.runtime.reporting import write_reports
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.roster import Roster

T = TypeVar("T")

# A queue's total changes with every pod, also with every agent pod.
_QUEUE_REPORTS_EVERY = 0.5
_CYCLE_SECONDS = Histogram("lahar_cycle_duration_seconds", "How long the engine took for a cycle")
_COMMIT_SECONDS = Histogram("lahar_commit_duration_seconds", "How long the binder took to answer")
_PROPOSED = Counter("lahar_pods_proposed", "Pods in plans sent to the binder")
_REPLICAS = Gauge("lahar_replicas", "The live replicas, as this one sees it")

log = structlog.get_logger()


class SchedulingLoop:
    """One engine under one config. It follows the whole cluster, and decides for its part."""

    def __init__(
        self, scheduler: Scheduler, host: Host[Any], roster: Roster, binder: BinderClient
    ) -> None:
        self.scheduler = scheduler
        self.feed = Feed(host.snapshot, scheduler.kinds, lone_starts=False)
        self.is_loaded = False
        self._host = host
        self._roster = roster
        self._term = roster.term
        self._binder = binder
        # False from a round's first change to its last verdict, while a report could be wrong.
        self._is_settled = False
        self._round_ended = asyncio.Event()
        roster.on_new_term = self.feed.interrupt

    async def run(self) -> None:
        scheduler = self.scheduler
        # It takes no work from the others until it could do it.
        await catch_up(self.feed, scheduler.observe, 0, None)
        self.is_loaded = True
        await self._roster.renew()
        await until_first_ends(
            self._roster.keep(),
            self._decide(),
            self._report(scheduler.report_enqueued, gives_way=False),
            self._report(scheduler.report_news),
            self._report(scheduler.report_queues, pause=_QUEUE_REPORTS_EVERY),
        )

    async def ask(self, question: Callable[[Scheduler], T]) -> T:
        """The one way for others to use the engine."""
        return question(self.scheduler)

    async def _decide(self) -> None:
        # One task does it all in turn, so the engine never sees a change while a plan is in doubt.
        committed = 0
        while True:
            await catch_up(self.feed, self._observe, committed, self.scheduler.next_cycle_due())
            self._is_settled = False
            while self._term is not self._roster.term:
                await self._enter_term()
            committed = await self._schedule()
            self._is_settled = True
            self._round_ended.set()

    async def _enter_term(self) -> None:
        """Nothing of an earlier term can be committed now, so first see all that was."""
        term = self._roster.term
        present = await until_available(self._host.snapshot.revision)
        await catch_up(self.feed, self._observe, present, 0.0)
        self._term = term
        self.scheduler.share_with(term.replicas)
        _REPLICAS.set(len(term.replicas.members))
        log.info("scheduling", token=term.fence.token, replicas=len(term.replicas.members))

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
            fence, seen = self._term.fence, self.feed.revision
            verdicts, revision = await self._binder.commit(fence, seen, plans)
        self.scheduler.settle(verdicts, time.time())
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            await self._roster.renew()
        return revision

    def _report_again(self, write: Write) -> None:
        self.scheduler.report_again(write)
        self._round_ended.set()

    async def _report(
        self, take: Callable[[float], list[Write]], *, gives_way: bool = True, pause: float = 0.0
    ) -> None:
        written = 0
        while True:
            is_current = self._term is self._roster.term and self.feed.revision >= written
            if not (self._is_settled and is_current and (writes := take(time.time()))):
                self._round_ended.clear()
                await self._round_ended.wait()
                continue
            cluster = self._host.cluster(self._term.fence, gives_way=gives_way)
            written = await write_reports(cluster, writes, self._roster, self._report_again)
            await asyncio.sleep(pause)
