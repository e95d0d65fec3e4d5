"""On Kubernetes: evicting each victim on its own, since a webhook may refuse one, or hang."""

import asyncio

import structlog

from lahar.api.plans import Eviction
from lahar.cluster.port import Cluster
from lahar.runtime.host import until_first_ends
from lahar.store.errors import UnavailableError
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot
from lahar_binder.intents import EVICTIONS, ROUNDS, Intents

_FIRST_TRIES_AT_ONCE, _RETRIES_AT_ONCE = 32, 32
_FIRST_PATIENCE = 2.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0

log = structlog.get_logger()


class KubernetesIntents(Intents):
    """`evict` only sets evictions going, so that no scheduler waits for the API server.

    Invariant: a victim has one short try among the new ones. After that it has all the time it
    needs, but only among those that have failed too, so it holds up no new eviction.
    """

    def __init__(self, ledger: Ledger, snapshot: Snapshot, cluster: Cluster) -> None:
        super().__init__(ledger, snapshot, cluster)
        self._under_way: set[str] = set()  # By UID. It bounds the queue.
        self._new: asyncio.Queue[Eviction] = asyncio.Queue()
        self._first_tries = asyncio.Semaphore(_FIRST_TRIES_AT_ONCE)
        self._retries = asyncio.Semaphore(_RETRIES_AT_ONCE)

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
        async with self._first_tries:
            obstacle = await self._try(eviction, _FIRST_PATIENCE)
        pause, told = _FIRST_PAUSE, None
        while obstacle:
            if obstacle != told:
                log.warning("an eviction is tried again", pod=eviction.pod, cause=obstacle)
            await asyncio.sleep(pause)
            pause, told = min(2 * pause, _LONGEST_PAUSE), obstacle
            async with self._retries:
                obstacle = await self._try(eviction, None)
        self._under_way.remove(eviction.uid)

    async def _try(self, eviction: Eviction, patience: float | None) -> str | None:
        """Returns what stood in the way, if anything did."""
        try:
            async with asyncio.timeout(patience):
                refusal = await self._write_until_done(eviction)
        except (TimeoutError, UnavailableError) as error:
            EVICTIONS.labels("unanswered").inc()
            return str(error) or "the API server is slow to answer"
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
