"""Finishing the stages and evictions that have been committed, by this binder or one that died."""

import asyncio
import time
from collections.abc import Sequence

from prometheus_client import Counter, Gauge

from lahar.api.changes import Delete, Outcome, Write
from lahar.api.evictions import next_eviction_write
from lahar.api.kinds import POD
from lahar.api.plans import Eviction
from lahar.api.pods import ENDED_PHASES, phase_of
from lahar.cluster.port import Cluster, Receipt
from lahar.store.errors import until_available
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot

_SWEEP_INTERVAL = 5.0
# An eviction takes two writes. A victim that keeps changing under them is tried again later.
ROUNDS = 4

EVICTIONS = Counter("lahar_evictions", "Attempts to delete a victim, by outcome", ["outcome"])
_DELETED = EVICTIONS.labels("deleted")
_OPEN = Gauge("lahar_evictions_open", "Victims that still hold their room")
_HOLDS = Gauge("lahar_holds", "Holds in the ledger")


class Intents:
    """It evicts in batches, which suits a store that refuses nothing and answers at once."""

    def __init__(self, ledger: Ledger, snapshot: Snapshot, cluster: Cluster) -> None:
        self._ledger = ledger
        self._snapshot = snapshot
        self._cluster = cluster

    async def evict(self, pods: Sequence[str] | None = None) -> int:
        """Carry out the committed evictions of these pods, or of all.

        Returns a revision that includes the writes that it has waited for.
        """
        revision = 0
        async for evictions in self._ledger.evictions(pods):
            revision = max(revision, await self._carry_out(evictions))
        return revision

    async def run(self) -> None:
        while True:
            await until_available(self._sweep)
            await asyncio.sleep(_SWEEP_INTERVAL)

    async def _sweep(self) -> None:
        await self._ledger.settle_stages()
        await self._ledger.lapse_reservations()
        await self.evict()
        _OPEN.set(await self._ledger.count("evictions"))
        _HOLDS.set(await self._ledger.count("holds"))

    async def _carry_out(self, evictions: list[Eviction]) -> int:
        revision = 0
        for _ in range(ROUNDS):
            if not (due := await self._next_writes(evictions)):
                break
            evictions = [eviction for eviction, _ in due]
            revision = (await self._write([write for _, write in due])).revision
        return revision

    async def _next_writes(self, evictions: list[Eviction]) -> list[tuple[Eviction, Write]]:
        pods = await self._snapshot.get_many(POD, [each.pod for each in evictions])
        # One that has ended meanwhile holds no room, and its result must stay.
        live = {key: pod for key, pod in pods.items() if phase_of(pod) not in ENDED_PHASES}
        return [
            (each, write)
            for each in evictions
            if (write := next_eviction_write(each, live.get(each.pod), time.time()))
        ]

    async def _write(self, writes: list[Write]) -> Receipt:
        receipt = await self._cluster.write(writes)
        outcomes = zip(writes, receipt.outcomes, strict=True)
        _DELETED.inc(sum(isinstance(w, Delete) and o is Outcome.DONE for w, o in outcomes))
        return receipt
