"""Writing the snapshot. Services write through the Cluster port, which builds on this."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

import orjson

from lahar.api.changes import Outcome
from lahar.api.kinds import NODE, NODE_SHARD, POD, QUEUE
from lahar.api.objects import Json, key_of
from lahar.api.pods import ENDED_PHASES, node_of
from lahar.store.accounts import ledger_entry
from lahar.store.connection import Store
from lahar.store.errors import FencedError
from lahar.store.leases import Fence
from lahar.store.snapshot import Snapshot

# The ledger reads these kinds' status together with their spec, so they are always put whole.
ACCOUNTED_WHOLE = frozenset({NODE, NODE_SHARD, QUEUE})

_OPS_PER_SCRIPT = 256
_BYTES_PER_SCRIPT = 2**20
_OUTCOMES = {outcome.encode(): outcome for outcome in Outcome}


class Operation(NamedTuple):
    """The JSON goes to the script beside the fields, which spares it escaping and copying."""

    fields: Json
    status: bytes = b""
    body: bytes = b""


def put(obj: Json, if_version: str | None) -> Operation:
    """Store a whole object. With no version, it must be new."""
    kind, metadata, body = obj["kind"], obj["metadata"], dict(obj)
    fields = {
        "action": "put",
        "kind": kind,
        "key": key_of(obj),
        "uid": metadata["uid"],
        "generation": metadata.get("generation", 0),
        "node": node_of(obj) if kind == POD else "",
        **({"is_new": True} if if_version is None else {"if_version": if_version}),
    }
    if entry := ledger_entry(obj):
        fields["entry"] = entry
    status = orjson.dumps(body.pop("status")) if "status" in body else b""
    return Operation(fields, status, orjson.dumps(body))


def put_status(kind: str, key: str, status: Json, if_version: str) -> Operation:
    releases = kind == POD and status.get("phase") in ENDED_PHASES
    fields = {"kind": kind, "key": key, "if_version": if_version, "releases": releases}
    return Operation({"action": "status", **fields}, orjson.dumps(status))


def remove(kind: str, key: str, **precondition: str) -> Operation:
    """The precondition is `if_uid` or `if_version`."""
    return Operation({"action": "remove", "kind": kind, "key": key, **precondition})


async def perform(
    store: Store, ops: Sequence[Operation], fence: Fence | None
) -> tuple[list[Outcome], int]:
    """Run the operations in order. Returns their outcomes, and a revision that includes them."""
    proof = asdict(fence) if fence else {}
    outcomes: list[Outcome] = []
    revision = 0
    for chunk in chunks(store, ops):
        request = {"ops": [op.fields for op in chunk], **proof}
        reply = await store.run_script("write", request, *[text for op in chunk for text in op[1:]])
        if reply is None:
            await Snapshot(store).revision()  # Raises if it is the epoch that has ended.
            raise FencedError("the lease has passed to another process")
        revision = reply[0]
        outcomes += [_OUTCOMES[word] for word in reply[1].split()]
    return outcomes, revision


def chunks(store: Store, ops: Sequence[Operation]) -> Iterator[list[Operation]]:
    most = store.items_per_script(_OPS_PER_SCRIPT)
    chunk: list[Operation] = []
    size = 0
    for op in ops:
        chunk.append(op)
        size += len(op.status) + len(op.body)
        if len(chunk) == most or size >= _BYTES_PER_SCRIPT:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
