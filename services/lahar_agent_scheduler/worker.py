"""A worker's loop: decide and commit a round, while requests gather for the next."""

import asyncio
import time
from collections import Counter as Tally
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import structlog
from prometheus_client import Counter

from lahar.api.plans import Conflict, Verdict
from lahar.runtime.binder_client import BinderClient
from lahar.runtime.host import Host, until_first_ends
from lahar.runtime.reporting import write_reports
from lahar.scheduling.agent.rounds import Round
from lahar.scheduling.agent.scheduler import AgentScheduler
from lahar.scheduling.agent.tickets import Request
from lahar.store.errors import until_available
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
        binder: BinderClient,
    ) -> None:
        self.on_answers: Callable[[Sequence[Request]], None] = lambda requests: None
        self._engine = engine
        self._view = view
        self._host = host
        self._roster = roster
        self._term = roster.term
        self._binder = binder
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
        while True:
            self._stirred.clear()
            if self._term is not self._roster.term:
                await self._enter_term()
            due, now = self._engine.next_due(), time.time()
            if due is not None and due <= now:
                await self._run_round(now)
                continue
            self._round_ended.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(due and due - now):
                    await self._stirred.wait()

    async def _enter_term(self) -> None:
        """Nothing of an earlier term can be committed now, so first see all that was."""
        term = self._roster.term
        await self._view.reach_the_present()
        self._term = term
        self._engine.share_with(term.replicas)
        log.info("scheduling", token=term.fence.token, workers=len(term.replicas.members))

    async def _run_round(self, now: float) -> None:
        proposal = self._engine.schedule(now)
        self._round_ended.set()
        self.on_answers(proposal.turned_away)
        if not proposal.proposed:
            await asyncio.sleep(0)
            return
        verdicts, revision = await self._commit(proposal)
        self.on_answers(self._engine.settle(proposal, verdicts, revision, time.time()))
        _count(proposal, verdicts)
        if any(verdict.conflict is Conflict.FENCED for verdict in verdicts):
            await self._roster.renew()

    async def _commit(self, proposal: Round) -> tuple[list[Verdict], int]:
        fence, seen = self._term.fence, self._view.revision
        if proposal.plans:
            return await self._binder.commit(fence, seen, proposal.plans)

        async def create() -> tuple[list[Verdict], int]:
            # With no node, the ledger only says whether an earlier attempt made the pod.
            now = time.time()
            for request, placement in proposal.proposed:
                if now >= request.place_by:
                    placement.node, placement.fallback_nodes = "", ()
            return await self._binder.create(fence, seen, proposal.new_pods)

        return await until_available(create)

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
