"""On Kubernetes: evicting each victim on its own, since a webhook may refuse one, or hang."""

import asyncio

import structlog

from lahar.api.plans import Eviction
from lahar.cluster.port import Cluster
from lahar.runtime.tasks import until_first_ends
from lahar.store.errors import UnavailableError
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot
from lahar_binder.intents import EVICTIONS, ROUNDS, Intents

_TRIES_IN_A_LANE = 32
_PATIENCE_BY_LANE = (2.0, 8.0, None)
_SLOW = "the API server is slow to answer"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0

log = structlog.get_logger()


class KubernetesIntents(Intents):
    """`evict` only sets evictions going, so that no scheduler waits for the API server.

    Invariant: a victim has one short try in the lane of the new ones, and then a longer limit in
    the next. Only if it outlasts that too does it join those that have all the time they need.
    So a deletion that hangs holds up neither a new one for long, nor one that was slow once.
    """

    def __init__(self, ledger: Ledger, snapshot: Snapshot, cluster: Cluster) -> None:
        super().__init__(ledger, snapshot, cluster)
        self._under_way: set[str] = set()  # By UID. It bounds the queue.
        self._new: asyncio.Queue[Eviction] = asyncio.Queue()
        self._lanes = [asyncio.Semaphore(_TRIES_IN_A_LANE) for _ in _PATIENCE_BY_LANE]

    async def run(self) -> None:
        await until_first_ends(super().run(), self._pursue_all())

    async def _carry_out(self, evictions: list[Eviction]) -> int:
        for eviction, _ in await self._next_writes(evictions):
            if eviction.uid not in self._under_way:
                self._under_way.add(eviction.uid)
                self._new.put_nowait(eviction)
        return 0

    async def _pursue_all(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._pursue(await self._new.get()))

    async def _pursue(self, eviction: Eviction) -> None:
        lane, pause, told = 0, _FIRST_PAUSE, None
        while obstacle := await self._try(eviction, lane):
            if obstacle != told:
                log.warning("an eviction is tried again", pod=eviction.pod, cause=obstacle)
            await asyncio.sleep(pause)
            pause, told = min(2 * pause, _LONGEST_PAUSE), obstacle
            if lane == 0 or obstacle == _SLOW:
                lane = min(lane + 1, len(self._lanes) - 1)
        self._under_way.remove(eviction.uid)

    async def _try(self, eviction: Eviction, lane: int) -> str | None:
        """Returns what stood in the way, if anything did."""
        try:
            async with self._lanes[lane], asyncio.timeout(_PATIENCE_BY_LANE[lane]):
                refusal = await self._write_until_done(eviction)
        except (TimeoutError, UnavailableError) as error:
            EVICTIONS.labels("unanswered").inc()
            return str(error) or _SLOW
        if refusal:
            EVICTIONS.labels("refused").inc()
        return refusal

    async def _write_until_done(self, eviction: Eviction) -> str | None:
        for _ in range(ROUNDS):
            if not (due := await self._next_writes([eviction])):
                return None
            if refusals := (await self._write([write for _, write in due])).refusals:
                return refusals[0].message or "it was refused"
        return "the pod keeps changing"
