"""An object as Redis holds it: a head that scripts work with, and its status and body as JSON."""

from typing import NamedTuple

import orjson

from lahar.api.changes import Change, Update
from lahar.api.objects import Json

# The log's other event is "M", for any other modification.
ADDED, UPDATED, DELETED = "A", "U", "D"


class Record(NamedTuple):
    """One version of one object, not yet decoded. The last six fields are as they are stored."""

    kind: str
    key: str
    event: str
    version_text: str
    uid: str
    generation: str
    node: str  # Where the ledger has placed a pod. Its body may not say so.
    status: bytes
    body: bytes

    @property
    def version(self) -> int:
        return int(self.version_text)

    def decode(self) -> Json:
        obj: Json = orjson.loads(self.body)
        obj["metadata"]["resourceVersion"] = self.version_text
        if self.node:
            obj["spec"]["nodeName"] = self.node
        if self.status:
            obj["status"] = orjson.loads(self.status)
        return obj

    def as_change(self) -> Change:
        if self.event != UPDATED:
            return Change(self.kind, self.key, self.decode(), self.event == DELETED)
        status = orjson.loads(self.status) if self.status else {}
        update = Update(self.uid, self.version_text, self.node, status)
        return Change(self.kind, self.key, self.decode, update=update)
