"""Watch: the change log, as one client may see it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from lahar.store.feed import list_consistently
from lahar.store.records import ADDED, DELETED, Record
from lahar.store.snapshot import LONGEST_WAIT, Snapshot
from lahar.v1 import gateway_pb2 as pb
from lahar_gateway.cursors import cursor_at, revision_of
from lahar_gateway.listing import as_json
from lahar_gateway.scope import Scope

_BOOKMARK_SECONDS = 1.0
_RECORDS_PER_TURN = 512

_Response = pb.WatchResponse
# By whether the client had the object before a change, and whether it has it after.
_TYPES = {
    (False, True): _Response.TYPE_ADDED,
    (True, True): _Response.TYPE_MODIFIED,
    (True, False): _Response.TYPE_DELETED,
}


async def watch(request: pb.WatchRequest, snapshot: Snapshot) -> AsyncIterator[_Response]:
    scope = Scope.of(request, request.name)
    view = _View(scope)
    position = await revision_of(snapshot, request.cursor) if request.cursor else None
    if position is None or scope.selector.requirements:
        listed, revision = await list_consistently(snapshot, [scope.kind], scope.prefix)
        async for record in _in_turns(listed.pop(scope.kind).values()):
            if position is not None:
                view.recall(record, position)
            elif response := view.see(record):
                yield response
        if position is None:
            position = revision
            yield _bookmark(snapshot, position)
        else:
            view.known_from = revision

    told, told_at = position, time.monotonic()
    while True:
        wait = LONGEST_WAIT if told == position else _BOOKMARK_SECONDS
        for entry in await snapshot.read_log(position, [scope.kind], wait):
            for record in entry.records:
                # A cursor may lie inside an entry, whose earlier changes the client has had.
                if record.version > position and (response := view.see(record)):
                    told, told_at = record.version, time.monotonic()
                    response.cursor = cursor_at(snapshot, told)
                    yield response
            position = entry.revision
        # Other objects' changes push the log on, and would leave a quiet watch's cursor behind.
        if told < position and time.monotonic() - told_at >= _BOOKMARK_SECONDS:
            told, told_at = position, time.monotonic()
            yield _bookmark(snapshot, position)


class _View:
    """Which objects the client has, so that one whose labels change can come and go.

    The log has no earlier labels. For an object that changed while a resuming client was away,
    before `known_from`, its first change is therefore taken not to have touched them.
    """

    def __init__(self, scope: Scope) -> None:
        self.known_from = 0
        self._scope = scope
        self._held: set[str] = set()
        self._caught_up: set[str] = set()

    def recall(self, record: Record, position: int) -> None:
        """Learn from an object's present state what a client at `position` has."""
        if record.version <= position and self._scope.selects(record.decode()):
            self._held.add(record.key)

    def see(self, record: Record) -> _Response | None:
        if not self._scope.covers(record.key):
            return None
        obj = record.decode()
        selected = self._scope.selects(obj)
        had, has = selected and record.event != ADDED, selected and record.event != DELETED
        if self._scope.selector.requirements:
            if record.version > self.known_from or record.key in self._caught_up:
                had = record.key in self._held
            else:
                self._caught_up.add(record.key)
            (self._held.add if has else self._held.discard)(record.key)
        return _Response(type=_TYPES[had, has], json=as_json(obj)) if had or has else None


def _bookmark(snapshot: Snapshot, revision: int) -> _Response:
    return _Response(type=_Response.TYPE_BOOKMARK, cursor=cursor_at(snapshot, revision))


async def _in_turns(records: Iterable[Record]) -> AsyncIterator[Record]:
    """Let other calls run, even while a selector rejects record after record."""
    for count, record in enumerate(records, start=1):
        yield record
        if count % _RECORDS_PER_TURN == 0:
            await asyncio.sleep(0)
