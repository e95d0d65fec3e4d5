"""Drives a pure reconciler against the live cluster."""

import asyncio
import time
from collections.abc import Callable, Sequence

import structlog
from prometheus_client import Counter

from lahar.api.changes import Change, MindsRefusals, Reconciler, Write, address_of
from lahar.cluster.port import Cluster, Receipt
from lahar.store.errors import until_available
from lahar.store.feed import Feed
from lahar.store.snapshot import LONGEST_WAIT

# A reader that is far behind must still renew its lease.
_CHANGES_PER_TURN = 256
_WRITES = Counter("lahar_writes", "Writes to the cluster", ["outcome"])

log = structlog.get_logger()


async def drive(reconciler: Reconciler, feed: Feed, cluster: Cluster) -> None:
    written = 0
    refused = reconciler.refused if isinstance(reconciler, MindsRefusals) else None
    while True:
        await catch_up(feed, reconciler.observe, written, reconciler.next_due())
        written = await write(cluster, reconciler.step(time.time()), refused)


async def catch_up(
    feed: Feed, observe: Callable[[Change], None], revision: int, due: float | None
) -> None:
    """Observe all up to `revision`; if that is seen already, wait for a change or until `due`."""
    wait = LONGEST_WAIT if due is None else due - time.time()
    while True:
        changes = await feed.read(LONGEST_WAIT if feed.revision < revision else wait)
        for count, change in enumerate(changes, start=1):
            observe(change)
            if not count % _CHANGES_PER_TURN:
                await asyncio.sleep(0)
        if feed.revision >= revision:
            return


async def write(
    cluster: Cluster,
    writes: Sequence[Write],
    refused: Callable[[Write, str, float], None] | None = None,
) -> int:
    """Make the writes, however long the cluster is away. Returns the revision to catch up to."""
    if not writes:
        return 0
    receipt = await until_available(lambda: cluster.write(writes))
    for outcome in set(receipt.outcomes):
        _WRITES.labels(outcome).inc(receipt.outcomes.count(outcome))
    log_refusals(writes, receipt)
    if refused:
        for index, refusal in receipt.refusals.items():
            refused(writes[index], refusal.message, time.time())
    return receipt.revision


def log_refusals(writes: Sequence[Write], receipt: Receipt) -> None:
    if receipt.refusals:
        index, first = next(iter(receipt.refusals.items()))
        what = " ".join(address_of(writes[index]))
        log.warning(
            "writes were refused", count=len(receipt.refusals), first=what, cause=first.message
        )
