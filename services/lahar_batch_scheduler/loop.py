"""The scheduler's loop: read, decide, commit. Reports go out beside it, and never hold it up."""

import asyncio
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import structlog
from prometheus_client import Counter, Gauge, Histogram

from lahar.api.changes import Change, Write
from lahar.api.plans import Conflict, Plan
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.driver import catch_up
from lahar.runtime.host import Host
from lahar.runtime.reporting import write_reports
from lahar.runtime.tasks import until_first_ends
from lahar.scheduling.config import SchedulerConfig
from lahar.scheduling.scheduler import Scheduler
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.roster import Roster
from lahar_batch_scheduler.engine import Engine, InlineEngine, ThreadedEngine
from lahar_batch_scheduler.historian import Historian
from lahar_batch_scheduler.metrics import BOARD, CYCLE_MILLISECONDS

T = TypeVar("T")
_Take = Callable[[Scheduler, float], list[Write]]

# A queue's total changes with every pod, also with every agent pod.
_QUEUE_REPORTS_EVERY = 0.5
# Without the nodes' load, a backlog would land on busy nodes. But a slow answer must not stop all.
_WAIT_FOR_LOAD = 2.0
_CYCLE_SECONDS = Histogram("lahar_cycle_duration_seconds", "How long the engine took for a cycle")
_COMMIT_SECONDS = Histogram("lahar_commit_duration_seconds", "How long the binder took to answer")
_PROPOSED = Counter("lahar_pods_proposed", "Pods in plans sent to the binder")
_REPLICAS = Gauge("lahar_replicas", "The live replicas, as this one sees it")

log = structlog.get_logger()


class SchedulingLoop:
    """One engine under one config. It follows the whole cluster, and decides for its part."""

    def __init__(
        self,
        scheduler: Scheduler,
        config: SchedulerConfig,
        host: Host[Any],
        roster: Roster,
        binder: BinderClient,
    ) -> None:
        self.feed = Feed(host.snapshot, scheduler.kinds, lone_starts=False)
        self.is_loaded = asyncio.Event()
        self.is_briefed = asyncio.Event()  # The first attempt to fetch the nodes' load is over.
        if not config.metrics:
            self.is_briefed.set()
        self._engine: Engine = (
            ThreadedEngine(scheduler) if config.makes_requests else InlineEngine(scheduler)
        )
        self._historian = Historian(self._engine, config, host.store)
        self._host = host
        self._roster = roster
        self._term = roster.term
        self._binder = binder
        self._offered: dict[tuple[str, str], Change] = {}
        self._refused: list[Write] = []
        # False from a round's first change to its last verdict, while a report could be wrong.
        self._is_settled = False
        self._news = asyncio.Event()
        roster.on_new_term = self.feed.interrupt

    async def run(self) -> None:
        with closing(self._engine):
            # It takes no work from the others until it could do it.
            await self._catch_up(0, None)
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_FOR_LOAD):
                    await self.is_briefed.wait()
            self.is_loaded.set()
            await self._roster.renew()
            await until_first_ends(
                self._roster.keep(),
                self._decide(),
                self._historian.run(),
                self._report(Scheduler.report_enqueued, gives_way=False),
                self._report(Scheduler.report_news),
                self._report(Scheduler.report_queues, pause=_QUEUE_REPORTS_EVERY),
            )

    async def ask(self, question: Callable[[Scheduler], T]) -> T:
        """The one way for others to use the engine."""
        return await self._engine.run(question)

    def offer(self, change: Change) -> None:
        """Show the engine something that is not in the store, before its next cycle."""
        self._offered[change.kind, change.key] = change
        self.feed.interrupt()

    async def _decide(self) -> None:
        # One task does it all in turn, so the engine never sees a change while a plan is in doubt.
        # A round comes at least once in the feed's longest wait, which the extender counts on.
        committed = 0
        while True:
            await self._catch_up(committed, await self.ask(Scheduler.next_cycle_due))
            while self._term is not self._roster.term:
                await self._enter_term()
            committed = await self._schedule()
            self._is_settled = True
            self._wake_reporters()

    async def _catch_up(self, revision: int, due: float | None) -> None:
        await catch_up(self.feed, self._observe, revision, due)
        self._is_settled = False
        while self._offered:
            self._engine.show(self._offered.popitem()[1])
        await self._engine.digest()

    async def _enter_term(self) -> None:
        """Nothing of an earlier term can be committed now, so first see all that was."""
        term = self._roster.term
        await self._catch_up(await until_available(self._host.snapshot.revision), 0.0)
        self._term = term
        await self.ask(lambda scheduler: scheduler.share_with(term.replicas))
        BOARD.clear()  # Its queues may be another's now.
        _REPLICAS.set(len(term.replicas.members))
        log.info("scheduling", token=term.fence.token, replicas=len(term.replicas.members))

    def _observe(self, change: Change) -> None:
        self._is_settled = False
        self._engine.show(change)

    async def _schedule(self) -> int:
        started = time.perf_counter()
        with _CYCLE_SECONDS.time():
            plans = await self.ask(_run_cycle)
        CYCLE_MILLISECONDS.observe((time.perf_counter() - started) * 1000)
        if not plans:
            return 0
        _PROPOSED.inc(sum(len(plan.placements) for plan in plans))
        with _COMMIT_SECONDS.time():
            fence, seen = self._term.fence, self.feed.revision
            verdicts, revision = await self._binder.commit(fence, seen, plans)
        waits = await self.ask(lambda scheduler: scheduler.settle(verdicts, time.time()))
        self._historian.note_round(time.perf_counter() - started, waits)
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            await self._roster.renew()
        return revision

    def _wake_reporters(self) -> None:
        # A new event each time, so that one who is asking the engine just now misses nothing.
        news, self._news = self._news, asyncio.Event()
        news.set()

    def _report_again(self, write: Write) -> None:
        self._refused.append(write)
        self._wake_reporters()

    async def _report(self, take: _Take, *, gives_way: bool = True, pause: float = 0.0) -> None:
        written = 0
        while True:
            news, term = self._news, self._term
            is_current = term is self._roster.term and self.feed.revision >= written
            if not (self._is_settled and is_current and (writes := await self._take(take))):
                await news.wait()
                continue
            cluster = self._host.cluster(term.fence, gives_way=gives_way)
            written = await write_reports(cluster, writes, self._roster, self._report_again)
            await asyncio.sleep(pause)

    async def _take(self, take: _Take) -> list[Write]:
        refused, self._refused = self._refused, []

        def take_all(scheduler: Scheduler) -> list[Write]:
            for write in refused:
                scheduler.report_again(write)
            return take(scheduler, time.time())

        return await self.ask(take_all)


def _run_cycle(scheduler: Scheduler) -> list[Plan]:
    return scheduler.schedule(time.time())
