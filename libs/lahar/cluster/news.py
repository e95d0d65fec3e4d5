"""Writes that nobody waits for."""

from collections.abc import Sequence

from lahar.api.changes import Refusal, Write
from lahar.cluster.port import Cluster, Receipt
from lahar.store.bursts import Bursts
from lahar.store.connection import Store

_NEWS_PER_TURN = 64


class GivingWay:
    """A port for statuses and events, which holds them back while Bindings are being sent."""

    def __init__(self, cluster: Cluster, store: Store) -> None:
        self._cluster = cluster
        self._bursts = Bursts(store)

    async def write(self, writes: Sequence[Write]) -> Receipt:
        outcomes, uids, revision = [], [], 0
        refusals: dict[int, Refusal] = {}
        for start in range(0, len(writes), _NEWS_PER_TURN):
            await self._bursts.until_lull()
            part = await self._cluster.write(writes[start : start + _NEWS_PER_TURN])
            outcomes += part.outcomes
            uids += part.uids
            revision = part.revision
            refusals |= {start + index: refusal for index, refusal in part.refusals.items()}
        return Receipt(outcomes, uids, revision, refusals)
