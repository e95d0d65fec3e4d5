"""A worker's loop: decide and commit a round, while requests gather for the next."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Callable, Sequence
from typing import Any

import grpc
import structlog
from prometheus_client import Counter

from lahar.api.plans import Conflict, Verdict
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.host import Host, until_first_ends
from lahar.runtime.reporting import write_reports
from lahar.scheduling.agent.rounds import Round
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.agent.tickets import Request
from lahar.store.leases import Fence
from lahar.store.roster import Roster
from lahar_agent_scheduler.view import View

_PROPOSALS = Counter(
    "lahar_agent_proposals", "Pods proposed: first-choice, fallback, or the conflict", ["outcome"]
)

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
        # In a burst, one round is chosen while the ledger has the other.
        self._idle_binders = [BinderClient(channel), BinderClient(channel)]
        self._stirred = asyncio.Event()
        self._round_ended = asyncio.Event()
        view.on_change = roster.on_new_term = self._stirred.set

    async def load(self) -> None:
        await self._view.read()
        await self._roster.renew()

    async def run(self) -> None:
        await until_first_ends(
            self._roster.keep(), self._view.follow(), self._decide(), self._report()
        )

    def submit(self, request: Request) -> None:
        self._engine.submit(request)
        self._stirred.set()

    async def _decide(self) -> None:
        engine = self._engine
        async with asyncio.TaskGroup() as rounds:
            while True:
                self._stirred.clear()
                if self._term is not self._roster.term:
                    await self._enter_term()
                due, now = engine.next_due() if self._idle_binders else None, time.time()
                if due is None or due > now:
                    self._round_ended.set()
                    await self._until_stirred(due and due - now)
                    continue
                proposal = engine.schedule(now)
                self._round_ended.set()
                self.on_answers(proposal.turned_away)
                if proposal.proposed:
                    binder, seen = self._idle_binders.pop(), self._view.revision
                    rounds.create_task(self._commit(proposal, binder, self._term.fence, seen))
                else:
                    await asyncio.sleep(0)

    async def _until_stirred(self, seconds: float | None) -> None:
        timer = seconds and asyncio.get_running_loop().call_later(seconds, self._stirred.set)
        await self._stirred.wait()
        if timer:
            timer.cancel()

    async def _enter_term(self) -> None:
        """Nothing of an earlier term can be committed now, so first see all that was."""
        term = self._roster.term
        await self._view.reach_the_present()
        self._term = term
        self._engine.share_with(term.replicas)
        log.info("scheduling", token=term.fence.token, workers=len(term.replicas.members))

    async def _commit(self, proposal: Round, binder: BinderClient, fence: Fence, seen: int) -> None:
        if proposal.plans:
            verdicts, revision = await binder.commit(fence, seen, proposal.plans)
        else:
            verdicts, revision = await binder.create(fence, seen, proposal.new_pods)
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            await self._roster.renew()
        self.on_answers(self._engine.settle(proposal, verdicts, revision, time.time()))
        self._idle_binders.append(binder)
        self._stirred.set()
        _count(proposal, verdicts)

    async def _report(self) -> None:
        while True:
            if self._term is self._roster.term and (writes := self._engine.report(time.time())):
                cluster, again = self._host.cluster(self._term.fence), self._engine.report_again
                await self._view.reach(await write_reports(cluster, writes, self._roster, again))
            else:
                self._round_ended.clear()
                await self._round_ended.wait()


def _count(proposal: Round, verdicts: Sequence[Verdict]) -> None:
    outcomes = Tally(
        verdict.conflict or ("first-choice" if verdict.node == placement.node else "fallback")
        for (_, placement), verdict in zip(proposal.proposed, verdicts, strict=True)
    )
    for outcome, count in outcomes.items():
        _PROPOSALS.labels(outcome).inc(count)
