"""Fetching the stored objects that admission asks for. Concurrent submits share their reads."""

from collections import defaultdict
from collections.abc import Iterable

from lahar.api.admission import Draft, Objects
from lahar.api.kinds import JOB, QUEUE
from lahar.api.objects import Json
from lahar.store.batching import Batcher
from lahar.store.snapshot import Snapshot

_KEYS_PER_READ = 256

_ByKey = dict[str, Json]


class Lookup:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._queues = Batcher(self._read_queues)
        self._decoded_queues: dict[int, Json] = {}

    async def job(self, key: str) -> Json | None:
        return await self._snapshot.get(JOB, key)

    async def referenced_by(self, draft: Draft) -> Objects:
        return await self.fetch(draft.references())

    async def fetch(self, references: Iterable[tuple[str, str | None]]) -> Objects:
        """The objects of these kinds and keys that exist. Any reference to queues brings all."""
        wanted: dict[str, set[str | None]] = defaultdict(set)
        for kind, key in references:
            wanted[kind].add(key)
        found = {QUEUE: await self._queues.ask(None)} if wanted.pop(QUEUE, None) else {}
        for kind, keys in wanted.items():
            named = list(filter(None, keys))
            found[kind] = await (self._read_all(kind) if None in keys else self._read(kind, named))
        return found

    async def _read_all(self, kind: str) -> _ByKey:
        return {
            each.key: each.decode() async for page in self._snapshot.scan(kind) for each in page
        }

    async def _read(self, kind: str, keys: list[str]) -> _ByKey:
        found: _ByKey = {}
        for start in range(0, len(keys), _KEYS_PER_READ):
            found |= await self._snapshot.get_many(kind, keys[start : start + _KEYS_PER_READ])
        return found

    async def _read_queues(self, askers: list[None]) -> list[_ByKey]:
        records = [record async for page in self._snapshot.scan(QUEUE) for record in page]
        known = self._decoded_queues
        self._decoded_queues = {
            each.version: known.get(each.version) or each.decode() for each in records
        }
        queues = {record.key: self._decoded_queues[record.version] for record in records}
        return [queues] * len(askers)
