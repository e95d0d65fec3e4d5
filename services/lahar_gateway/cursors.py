"""Positions in the change log, as clients hold them."""

import re

import grpc

from lahar.api.errors import LaharError, shorten
from lahar.runtime.guard import RpcError
from lahar.store.snapshot import Snapshot

_CURSOR = re.compile(r"([^:]+):([0-9]{1,18})")


def cursor_at(snapshot: Snapshot, revision: int) -> str:
    return f"{snapshot.epoch}:{revision}"


def read_cursor(cursor: str) -> tuple[str, int]:
    """Its epoch and its revision."""
    if not (match := _CURSOR.fullmatch(cursor)):
        raise LaharError(f"{shorten(cursor)!r} is not a cursor that List or Watch gave")
    return match[1], int(match[2])


async def revision_of(snapshot: Snapshot, cursor: str) -> int:
    epoch, revision = read_cursor(cursor)
    # Revisions start again in a new store, so one from another epoch would skip changes.
    if epoch != snapshot.epoch or revision > await snapshot.revision():
        message = "that cursor is from a store that was since wiped or replaced; list again"
        raise RpcError(grpc.StatusCode.OUT_OF_RANGE, message)
    return revision
