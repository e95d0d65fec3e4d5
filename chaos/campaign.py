"""A campaign is acts of faults under load. After each act the cluster must come to rest whole."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import orjson

from chaos import work
from chaos.faults import Round
from chaos.judge import Verdict, judge, partial_gangs
from chaos.rig import Rig
from chaos.users import Receipts, Users
from lahar.api.jobs import job_phase
from lahar.api.kinds import JOB, MODEL_SERVING, POD, POD_GROUP
from lahar.api.objects import Json, key_of
from lahar.api.pods import ENDED_PHASES, phase_of
from tests.support import objects
from tests.support.kube_history import markers

ROUNDS_PER_ACT = 15
# Kubernetes takes a minute to remove a pod from a node that has gone.
PATIENCE = 180.0
# The gangs' `release-after` of 5 s, the pods' grace, and much time for two busy cores.
PARTIAL_FOR_AT_MOST = 30.0


@dataclass(frozen=True)
class Recovery:
    """Seconds from the end of a round's last fault."""

    faults: Round
    is_on_pods_way: bool  # Whether any of the faults is.
    to_work: float  # Until a new gang runs in each queue, and an agent pod has its node.
    to_ready: float  # And every service is ready, too.
    to_whole: float  # And each gang that was partial then has been healed or released.


@dataclass
class Outcome:
    violations: list[str] = field(default_factory=list)
    recoveries: list[Recovery] = field(default_factory=list)
    receipts: Receipts = field(default_factory=Receipts)
    verdict: Verdict = field(default_factory=lambda: Verdict([], 0, 0))


class _StuckError(Exception):
    pass


class Campaign:
    def __init__(self, rig: Rig, seed: int, tell: Callable[[str], None]) -> None:
        self._rig = rig
        self._seed = seed
        self._tell = tell
        self._outcome = Outcome()

    async def run(self, rounds: Sequence[Round]) -> Outcome:
        """It ends early if the cluster does not recover. What happened until then is judged."""
        async with self._rig.running() as client:
            self._users = Users(client, work.jobs(self._seed), work.agent_pods(self._seed))
            self._outcome.receipts = self._users.receipts
            for obj in work.cluster():
                await self._rig.create(obj)
            try:
                async with _within_patience("the first job did not start"):
                    await self._probe("first")
                for act, start in enumerate(range(0, len(rounds), ROUNDS_PER_ACT)):
                    await self._act(act, rounds[start : start + ROUNDS_PER_ACT])
            except* _StuckError as errors:
                self._outcome.violations += map(str, errors.exceptions)
            await self._judge()
        return self._outcome

    async def _act(self, act: int, rounds: Iterable[Round]) -> None:
        residents, enough = work.residents(self._seed, act), asyncio.Event()
        async with _within_patience("the act's first jobs were not taken"):
            await asyncio.gather(*map(self._users.submit, residents))
        async with asyncio.TaskGroup() as group:
            load = group.create_task(self._users.ask_until(enough))
            for faults in rounds:
                await self._round(faults)
            enough.set()
            await self._until_none(self._partial_gangs, "was left partial")
            await self._find_jobs()
            await self._rig.remove(residents)
            async with _within_patience(lambda: f"never ended: {', '.join(self._users.awaited)}"):
                await asyncio.shield(load)
        await self._until_none(self._unfinished, "was left over")
        for filler in work.fillers(act):
            async with _within_patience(f"room has leaked: {key_of(filler)} does not start"):
                await self._users.run(filler)
        await self._clear()

    async def _round(self, faults: Round) -> None:
        began = time.strftime("%H:%M:%S", time.gmtime())
        what = ", ".join(map(str, faults))
        await asyncio.gather(*map(self._rig.inflict, faults))
        healed_at, number = time.monotonic(), len(self._outcome.recoveries) + 1
        async with _within_patience(f"no recovery from round {number}, at {began}: {what}"):
            await self._probe(f"probe-{number}")
            to_work = time.monotonic() - healed_at
            self._rig.doubt_readiness()
            while self._rig.unready:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        to_ready = time.monotonic() - healed_at
        await self._outwait_partial_gangs(f"round {number}, at {began}: {what}")
        is_on_pods_way = any(fault.target not in self._rig.periphery for fault in faults)
        self._outcome.recoveries.append(
            Recovery(faults, is_on_pods_way, to_work, to_ready, time.monotonic() - healed_at)
        )
        self._tell(f"{number:4} {began} {what}; new work ran after {to_work:.1f} s")

    async def _probe(self, name: str) -> None:
        jobs, pod = work.probes(name)

        async def place() -> None:
            while not await self._users.place(pod):
                pod["metadata"]["name"] += "x"

        await asyncio.gather(*(self._users.run(job, until=_has_started) for job in jobs), place())

    async def _outwait_partial_gangs(self, after: str) -> None:
        """Those that are partial now. The load goes on making others, for a moment each."""
        partial = set(await self._partial_gangs())
        deadline = time.monotonic() + PARTIAL_FOR_AT_MOST
        while partial and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            partial.intersection_update(await self._partial_gangs())
        self._outcome.violations += (
            f"{each}, {PARTIAL_FOR_AT_MOST:g} s after the recovery from {after}" for each in partial
        )

    async def _partial_gangs(self) -> Sequence[str]:
        return partial_gangs([*await self._rig.list(POD_GROUP), *await self._rig.list(POD)])

    async def _unfinished(self) -> Sequence[str]:
        pods, jobs = await self._rig.list(POD), await self._rig.list(JOB)
        return [
            *(f"pod {key_of(each)}" for each in pods if phase_of(each) not in ENDED_PHASES),
            *(f"job {key_of(each)}" for each in jobs if job_phase(each) != "Completed"),
        ]

    async def _until_none(self, look: Callable[[], Awaitable[Sequence[str]]], fault: str) -> None:
        found: Sequence[str] = ()
        async with _within_patience(lambda: f"{fault}: {'; '.join(found[:10])}"):
            while found := await look():  # noqa: ASYNC110
                await asyncio.sleep(0.5)

    async def _find_jobs(self) -> None:
        """Call this before any is deleted."""
        jobs = await self._rig.list(JOB)
        self._outcome.receipts.found.update(job["metadata"]["name"] for job in jobs)

    async def _clear(self) -> None:
        """So that every act costs the same."""
        await self._find_jobs()
        for kind in (JOB, MODEL_SERVING, POD):
            await self._rig.remove(await self._rig.list(kind))

    async def _judge(self) -> None:
        rig, outcome = self._rig, self._outcome
        async with asyncio.timeout(5 * PATIENCE):
            await self._find_jobs()
            events = await rig.history([*markers("the-end"), objects.job("the-end")])
        (rig.folder / "history.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
        (rig.folder / "receipts.json").write_bytes(orjson.dumps(outcome.receipts, default=sorted))
        outcome.verdict = judge(events, outcome.receipts, binds_one_by_one=rig.binds_one_by_one)
        outcome.violations += outcome.verdict.violations
        for name, process in rig.processes.items():
            outcome.violations += (f"{name} ended by itself: {words}" for words in process.crashes)
            if "Traceback" in process.log.read_text():
                outcome.violations.append(f"{name} logged a traceback in {process.log}")


def _has_started(job: Json) -> bool:
    return job_phase(job) in ("Running", "Completing", "Completed")


@asynccontextmanager
async def _within_patience(otherwise: str | Callable[[], str]) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(PATIENCE):
            yield
    except TimeoutError:
        what = otherwise() if callable(otherwise) else otherwise
        raise _StuckError(f"after {PATIENCE:g} s, {what}") from None
