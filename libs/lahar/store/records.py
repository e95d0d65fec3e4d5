"""An object as Redis holds it: a few fields that scripts use, then its status and body as JSON."""

from typing import NamedTuple

import orjson

from lahar.api.changes import Change
from lahar.api.kinds import POD
from lahar.api.objects import Json
from lahar.api.pods import node_of

ADDED, MODIFIED, DELETED = b"A", b"M", b"D"


class Record(NamedTuple):
    """One version of one object, not yet decoded."""

    kind: str
    key: str
    event: bytes
    data: bytes

    @property
    def version(self) -> int:
        return int(self.data[: self.data.index(b"\t")])

    def decode(self) -> Json:
        version, _uid, _generation, node, status, body = self.data.split(b"\t")
        obj: Json = orjson.loads(body)
        obj["metadata"]["resourceVersion"] = version.decode()
        if node:
            obj["spec"]["nodeName"] = node.decode()
        if status:
            obj["status"] = orjson.loads(status)
        return obj

    def as_change(self) -> Change:
        return Change(self.kind, self.key, self.decode(), self.event == DELETED)


def record_fields(obj: Json) -> Json:
    """The parts from which a script builds the record."""
    body = dict(obj)
    status = body.pop("status", None)
    metadata = obj["metadata"]
    return {
        "uid": metadata["uid"],
        "generation": metadata.get("generation", 0),
        "node": node_of(obj) if obj["kind"] == POD else "",
        "status": "" if status is None else orjson.dumps(status).decode(),
        "body": orjson.dumps(body).decode(),
    }
