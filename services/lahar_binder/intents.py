"""Finishing the stages and evictions that have been committed, by this binder or one that died."""

import asyncio
import time
from contextlib import suppress

from lahar.api.changes import Write
from lahar.api.evictions import next_eviction_write
from lahar.api.kinds import POD
from lahar.api.plans import Eviction
from lahar.api.pods import ENDED_PHASES, phase_of
from lahar.cluster.port import Cluster
from lahar.runtime.driver import log_refusals
from lahar.store.errors import until_available
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot

_SWEEP_INTERVAL = 5.0
# An eviction takes two writes. A victim that resists longer is left to the next sweep.
_ROUNDS = 4


class Intents:
    def __init__(self, ledger: Ledger, snapshot: Snapshot, cluster: Cluster) -> None:
        self._ledger = ledger
        self._snapshot = snapshot
        self._cluster = cluster
        self._is_due = asyncio.Event()

    async def evict(self) -> int:
        """Carry out every committed eviction. Returns a revision that includes them."""
        revision = 0
        async for evictions in self._ledger.evictions():
            for _ in range(_ROUNDS):
                if writes := await self._next_writes(evictions):
                    receipt = await self._cluster.write(writes)
                    log_refusals(writes, receipt)
                    revision = receipt.revision
                else:
                    break
        return revision

    def sweep_soon(self) -> None:
        self._is_due.set()

    async def sweep_for_ever(self) -> None:
        while True:
            self._is_due.clear()
            await until_available(self._ledger.settle_stages)
            await until_available(self._ledger.lapse_reservations)
            await until_available(self.evict)
            with suppress(TimeoutError):
                async with asyncio.timeout(_SWEEP_INTERVAL):
                    await self._is_due.wait()

    async def _next_writes(self, evictions: list[Eviction]) -> list[Write]:
        pods = await self._snapshot.get_many(POD, [each.pod for each in evictions])
        # One that has ended meanwhile holds no room, and its result must stay.
        live = {key: pod for key, pod in pods.items() if phase_of(pod) not in ENDED_PHASES}
        due = (next_eviction_write(each, live.get(each.pod), time.time()) for each in evictions)
        return [write for write in due if write]
