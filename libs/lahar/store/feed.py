"""List, then follow: how every service reads."""

from collections.abc import Collection, Iterator

import structlog

from lahar.api.changes import Change
from lahar.api.kinds import KINDS
from lahar.store.errors import CursorExpiredError, until_available
from lahar.store.records import DELETED, Record
from lahar.store.snapshot import Snapshot

log = structlog.get_logger()


class Feed:
    """The changes that bring a reader from nothing to the store's present, and keep it there.

    After each `read`, the reader has seen exactly the state at `revision`. One that falls off the
    trimmed log is given the difference from a new listing, so it need not know.
    """

    def __init__(self, snapshot: Snapshot, kinds: Collection[str]) -> None:
        self.revision = -1
        self._snapshot = snapshot
        self._kinds = [kind for kind in KINDS if kind in kinds]
        # A reference to the last record would keep its body; this is all that a deletion needs.
        self._known: dict[str, dict[str, bytes]] = {kind: {} for kind in self._kinds}

    async def read(self, wait: float) -> Iterator[Change]:
        """The next changes, waiting up to `wait` seconds for one. They decode as they are taken."""
        records = await until_available(lambda: self._read(wait))
        return map(Record.as_change, records)

    async def _read(self, wait: float) -> list[Record]:
        while True:
            try:
                return await (self._list() if self.revision < 0 else self._follow(wait))
            except CursorExpiredError:
                log.warning("fell behind the change log, and lists again")
                self.revision = -1

    async def _follow(self, wait: float) -> list[Record]:
        records = []
        for entry in await self._snapshot.read_log(self.revision, self._kinds, wait):
            records += entry.records
            self.revision = entry.revision
        for kind, key, event, data in records:
            if event == DELETED:
                self._known[kind].pop(key, None)
            else:
                self._known[kind][key] = _identity(data)
        return records

    async def _list(self) -> list[Record]:
        listed, revision = await list_consistently(self._snapshot, self._kinds)
        gone, changed = [], []
        for kind, records in listed.items():
            before = self._known[kind]
            now = self._known[kind] = {key: _identity(each.data) for key, each in records.items()}
            gone += [
                _tombstone(kind, key, identity)
                for key, identity in before.items()
                if key not in now or _uid(now[key]) != _uid(identity)
            ]
            differing = (record for key, record in records.items() if now[key] != before.get(key))
            changed += sorted(differing, key=lambda record: record.version)
        self.revision = revision
        return gone + changed


async def list_consistently(
    snapshot: Snapshot, kinds: Collection[str], prefix: str = ""
) -> tuple[dict[str, dict[str, Record]], int]:
    """Every object, by kind and key, as it was at one revision; and that revision.

    Pages are read while writes go on, so the log of that time is played over them.
    """
    revision = await snapshot.revision()
    listed: dict[str, dict[str, Record]] = {kind: {} for kind in kinds}
    for kind, records in listed.items():
        after: str | None = ""
        while after is not None:
            page = await snapshot.page(kind, prefix, after)
            records.update((record.key, record) for record in page.records)
            after = page.resume_after

    end = await snapshot.revision()
    while revision < end:
        for entry in await snapshot.read_log(revision, kinds, wait=1):
            revision = entry.revision
            for record in entry.records:
                if record.event == DELETED:
                    listed[record.kind].pop(record.key, None)
                elif record.key.startswith(prefix):
                    listed[record.kind][record.key] = record
    return listed, revision


def _identity(data: bytes) -> bytes:
    """A record's version and UID."""
    return data[: data.index(b"\t", data.index(b"\t") + 1)]


def _uid(identity: bytes) -> bytes:
    return identity.partition(b"\t")[2]


def _tombstone(kind: str, key: str, identity: bytes) -> Record:
    body = b'{"metadata":{"uid":"%s"}}' % _uid(identity)
    return Record(kind, key, DELETED, identity + b"\t0\t\t\t" + body)
