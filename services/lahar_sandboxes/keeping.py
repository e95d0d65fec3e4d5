"""Drives the keeper against the cluster and the session book, while this process leads."""

import asyncio
import time
from collections.abc import Sequence

from prometheus_client import Gauge

from lahar.api.sessions import Order
from lahar.api.work_queue import earliest
from lahar.cluster.port import Cluster
from lahar.runtime.driver import catch_up, write
from lahar.runtime.tasks import until_first_ends
from lahar.sandboxes.keeper import Keeper, Knock
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.leases import Fence
from lahar.store.sessions import SessionBook
from lahar.store.snapshot import Snapshot
from lahar_sandboxes.doors import Doors

_BETWEEN_SWEEPS = 0.5
_REST = 0.005  # Someone waits for the pods that this follows.
_STATES = ("warm", "starting", "inUse")
_SANDBOXES = Gauge("lahar_sandboxes", "Sandboxes, at the manager that leads", ["state"])


class Keeping:
    def __init__(
        self, keeper: Keeper, snapshot: Snapshot, book: SessionBook, doors: Doors, fence: Fence
    ) -> None:
        self._keeper = keeper
        self._feed = Feed(snapshot, keeper.kinds, rest=_REST)
        self._book = book
        self._doors = doors
        self._fence = fence
        self._knocking: dict[str, asyncio.Task[None]] = {}
        self._read_by = 0.0
        self._has_missed_news = True

    async def run(self, cluster: Cluster) -> None:
        try:
            await until_first_ends(self._steer(cluster), self._listen())
        finally:
            for task in self._knocking.values():
                task.cancel()
            _SANDBOXES.clear()

    async def _steer(self, cluster: Cluster) -> None:
        keeper, written, has_restored = self._keeper, 0, False
        while True:
            await catch_up(
                self._feed, keeper.observe, written, earliest(keeper.next_due(), self._read_by)
            )
            if time.time() >= self._read_by:
                await until_available(lambda: self._exchange(()))
            step = keeper.step(time.time())
            self._knock()
            if step.orders:
                await until_available(lambda: self._exchange(step.orders))  # noqa: B023
            if not has_restored:  # The first step has seen every pod.
                await until_available(self._book.note_restored)
                has_restored = True
            written = await write(cluster, step.writes, keeper.refused)
            for state in _STATES:
                counts = (pool.reported.get(state, 0) for pool in keeper.pools.values())
                _SANDBOXES.labels(state).set(sum(counts))

    async def _exchange(self, orders: Sequence[Order]) -> None:
        # News is told once, so an answer that never arrives means asking for all of it.
        whole, self._has_missed_news = self._has_missed_news, True
        self._read_by = time.time() + _BETWEEN_SWEEPS
        self._keeper.hear(await self._book.keep(self._fence, orders, whole=whole))
        self._has_missed_news = False

    async def _listen(self) -> None:
        while True:
            await until_available(self._book.until_news)
            self._read_by = 0.0
            self._feed.interrupt()

    def _knock(self) -> None:
        wanted = self._keeper.knocks
        for uid in self._knocking.keys() - wanted.keys():
            self._knocking.pop(uid).cancel()
        for uid in wanted.keys() - self._knocking.keys():
            self._knocking[uid] = asyncio.create_task(self._until_open(wanted[uid]))

    async def _until_open(self, knock: Knock) -> None:
        await self._doors.until_open(*knock)
        self._keeper.opened(knock.place.uid)
        self._feed.interrupt()
