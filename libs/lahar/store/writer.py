"""Writing the snapshot. Services write through the Cluster port, which builds on this."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import orjson

from lahar.api.changes import Outcome
from lahar.api.kinds import NODE, POD, QUEUE
from lahar.api.objects import Json, key_of
from lahar.api.pods import ENDED_PHASES
from lahar.store.accounts import ledger_entry
from lahar.store.connection import Store
from lahar.store.errors import FencedError
from lahar.store.leases import Fence
from lahar.store.records import record_fields
from lahar.store.snapshot import Snapshot

# The ledger reads these kinds' status together with their spec, so they are always put whole.
ACCOUNTED_WHOLE = frozenset({NODE, QUEUE})

_OPS_PER_SCRIPT = 256
_BYTES_PER_SCRIPT = 2**20


def put(obj: Json, if_version: str | None) -> Json:
    """Store a whole object. With no version, it must be new."""
    op = {"action": "put", "kind": obj["kind"], "key": key_of(obj), **record_fields(obj)}
    if entry := ledger_entry(obj):
        op["entry"] = entry
    op.update({"is_new": True} if if_version is None else {"if_version": if_version})
    return op


def put_status(kind: str, key: str, status: Json, if_version: str) -> Json:
    return {
        "action": "status",
        "kind": kind,
        "key": key,
        "status": orjson.dumps(status).decode(),
        "if_version": if_version,
        "releases": kind == POD and status.get("phase") in ENDED_PHASES,
    }


def remove(kind: str, key: str, **precondition: str) -> Json:
    """The precondition is `if_uid` or `if_version`."""
    return {"action": "remove", "kind": kind, "key": key, **precondition}


async def perform(
    store: Store, ops: Sequence[Json], fence: Fence | None
) -> tuple[list[Outcome], int]:
    """Run the operations in order. Returns their outcomes, and a revision that includes them."""
    proof = asdict(fence) if fence else {}
    outcomes: list[Outcome] = []
    revision = 0
    for chunk in _chunks(ops):
        reply = await store.run_script("write", {"ops": chunk, **proof})
        if reply is None:
            await Snapshot(store).revision()  # Raises if it is the epoch that has ended.
            raise FencedError("the lease has passed to another process")
        revision = reply[0]
        outcomes += map(Outcome, reply[1].decode().split())
    return outcomes, revision


def _chunks(ops: Sequence[Json]) -> Iterator[list[Json]]:
    chunk: list[Json] = []
    size = 0
    for op in ops:
        chunk.append(op)
        size += len(op.get("body", ""))
        if len(chunk) == _OPS_PER_SCRIPT or size >= _BYTES_PER_SCRIPT:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
