"""Finishing what has been committed, by this binder or by one that died."""

import asyncio
import time

from lahar.api.evictions import next_eviction_write
from lahar.api.kinds import POD
from lahar.cluster.port import Cluster
from lahar.store.errors import until_available
from lahar.store.ledger import Ledger
from lahar.store.snapshot import Snapshot

_SWEEP_INTERVAL = 5.0


class Intents:
    def __init__(self, ledger: Ledger, snapshot: Snapshot, cluster: Cluster) -> None:
        self._ledger = ledger
        self._snapshot = snapshot
        self._cluster = cluster

    async def evict(self) -> int:
        """Carry out every committed eviction. Returns a revision that includes them."""
        revision = 0
        while evictions := await self._ledger.evictions():
            pods = await self._snapshot.get_many(POD, [each.pod for each in evictions])
            due = (next_eviction_write(e, pods.get(e.pod), time.time()) for e in evictions)
            if not (writes := [write for write in due if write]):
                break
            revision = (await self._cluster.write(writes)).revision
        return revision

    async def sweep_for_ever(self) -> None:
        while True:
            await until_available(self._ledger.settle_stages)
            await until_available(self.evict)
            await asyncio.sleep(_SWEEP_INTERVAL)
