"""A worker's loop: decide and commit a round, while requests gather for the next."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

import grpc
import structlog
from prometheus_client import Counter

from lahar.api.changes import Write
from lahar.api.plans import Conflict, Verdict
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.host import Host
from lahar.runtime.reporting import write_reports
from lahar.runtime.tasks import until_first_ends
from lahar.scheduling.agent.rounds import Round
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.agent.tickets import Request
from lahar.store.roster import Roster
from lahar_agent_scheduler.view import View

_PROPOSALS = Counter(
    "lahar_agent_proposals", "Pods proposed: first-choice, fallback, or the conflict", ["outcome"]
)
_FIRST_CHOICES = _PROPOSALS.labels("first-choice")

log = structlog.get_logger()


class Worker:
    def __init__(
        self,
        engine: AgentScheduler,
        view: View,
        host: Host[Any],
        roster: Roster,
        channel: grpc.aio.Channel,
    ) -> None:
        self.on_answers: Callable[[Sequence[Request]], None] = lambda requests: None
        self._engine = engine
        self._view = view
        self._host = host
        self._roster = roster
        self._term = roster.term
        self._channel = channel
        self._idle: list[asyncio.Event] = []  # Of the tasks that could run a round.
        self._is_waking = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due: float | None = None
        self._has_reports = asyncio.Event()
        self._has_new_term = asyncio.Event()
        view.on_change, roster.on_new_term = self._stir, self._has_new_term.set

    async def load(self) -> None:
        await self._view.read()
        await self._roster.renew()

    async def run(self) -> None:
        # In a burst, one round is chosen while the ledger has the other.
        first, second = (self._run_rounds(BinderClient(self._channel)) for _ in range(2))
        work = (self._roster.keep(), self._keep_term(), self._view.follow(), self._report())
        await until_first_ends(first, second, *work)

    def submit(self, request: Request) -> None:
        self._engine.submit(request)
        self._stir()

    def _stir(self) -> None:
        """Wake whoever has work now. A request would pay for each task that woke for nothing."""
        if self._term is not self._roster.term:
            return
        if self._engine.has_reports:
            self._has_reports.set()
        if not self._idle or (due := self._engine.next_due()) is None:
            return
        if (left := due - time.time()) <= 0:
            if not self._is_waking:
                self._is_waking = True
                self._idle.pop().set()
        elif due != self._timer_due:
            if self._timer:
                self._timer.cancel()
            self._timer_due = due
            self._timer = asyncio.get_running_loop().call_later(left, self._on_timer)

    def _on_timer(self) -> None:
        self._timer_due = None
        self._stir()

    async def _keep_term(self) -> None:
        while True:
            await self._has_new_term.wait()
            self._has_new_term.clear()
            # Nothing of an earlier term can be committed now, so first see all that was.
            term = self._roster.term
            await self._view.reach_the_present()
            self._term = term
            self._engine.share_with(term.replicas)
            log.info("scheduling", token=term.fence.token, workers=len(term.replicas.members))
            self._stir()

    async def _run_rounds(self, binder: BinderClient) -> None:
        engine, turn = self._engine, asyncio.Event()
        while True:
            turn.clear()
            self._idle.append(turn)
            self._stir()
            if turn.is_set():
                await asyncio.sleep(0)  # The answers to the last round go out first.
            await turn.wait()
            self._is_waking = False
            due, now = engine.next_due(), time.time()
            if due is None or due > now:
                continue
            proposal = engine.schedule(now)
            self.on_answers(proposal.turned_away)
            if proposal.proposed:
                self._stir()
                await self._commit(proposal, binder)

    async def _commit(self, proposal: Round, binder: BinderClient) -> None:
        fence, seen = self._term.fence, self._view.revision
        if proposal.plans:
            verdicts, revision = await binder.commit(fence, seen, proposal.plans)
        else:
            verdicts, revision = await binder.create(fence, seen, proposal.new_pods)
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            await self._roster.renew()
        self.on_answers(self._engine.settle(proposal, verdicts, revision, time.time()))
        _count(proposal, verdicts)

    async def _report(self) -> None:
        def again(write: Write) -> None:
            self._engine.report_again(write)
            self._stir()

        while True:
            if self._term is self._roster.term and (writes := self._engine.report(time.time())):
                cluster = self._host.cluster(self._term.fence)
                await self._view.reach(await write_reports(cluster, writes, self._roster, again))
            else:
                self._has_reports.clear()
                await self._has_reports.wait()


def _count(proposal: Round, verdicts: Sequence[Verdict]) -> None:
    as_proposed = len(verdicts)
    for (_, placement), verdict in zip(proposal.proposed, verdicts, strict=True):
        if verdict.node != placement.node:
            as_proposed -= 1
            _PROPOSALS.labels(verdict.conflict or "fallback").inc()
    _FIRST_CHOICES.inc(as_proposed)
