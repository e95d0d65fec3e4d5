"""Drives a pure reconciler against the live cluster."""

import time
from collections.abc import Callable, Sequence

from prometheus_client import Counter

from lahar.api.changes import Change, Reconciler, Write
from lahar.cluster.port import Cluster
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.snapshot import LONGEST_WAIT

_WRITES = Counter("lahar_writes", "Writes to the cluster", ["outcome"])


async def drive(reconciler: Reconciler, feed: Feed, cluster: Cluster) -> None:
    written = 0
    while True:
        await catch_up(feed, reconciler.observe, written, reconciler.next_due())
        written = await write(cluster, reconciler.step(time.time()))


async def catch_up(
    feed: Feed, observe: Callable[[Change], None], revision: int, due: float | None
) -> None:
    """Observe all up to `revision`; if that is seen already, wait for a change or until `due`."""
    wait = LONGEST_WAIT if due is None else due - time.time()
    while True:
        for change in await feed.read(LONGEST_WAIT if feed.revision < revision else wait):
            observe(change)
        if feed.revision >= revision:
            return


async def write(cluster: Cluster, writes: Sequence[Write]) -> int:
    """Make the writes, however long the cluster is away. Returns the revision to catch up to."""
    if not writes:
        return 0
    receipt = await until_available(lambda: cluster.write(writes))
    for outcome in set(receipt.outcomes):
        _WRITES.labels(outcome).inc(receipt.outcomes.count(outcome))
    return receipt.revision
