"""An object as Redis holds it: a head that scripts work with, and its status and body as JSON."""

from typing import NamedTuple

import orjson

from lahar.api.changes import Change, Intent, Update
from lahar.api.kinds import POD
from lahar.api.names import AGENT_SCHEDULER, GROUP_NAME
from lahar.api.objects import Json, annotations_of
from lahar.api.pods import PodPhase

# The log's other event is "M", for any other modification.
ADDED, UPDATED, DELETED = "A", "U", "D"
NEW_POD_STATUS = orjson.dumps({"phase": PodPhase.PENDING})
_RUNNING = orjson.dumps({"phase": PodPhase.RUNNING})[1:-1]
_IN_A_GROUP = GROUP_NAME.encode()
_ABANDONED = "abandoned"
_FOR_AGENT_SCHEDULER = orjson.dumps({"schedulerName": AGENT_SCHEDULER})[1:-1]


class Record(NamedTuple):
    """One version of one object, not yet decoded. From `version_text` on it is the stored head."""

    status: bytes
    body: bytes
    kind: str
    key: str
    event: str
    version_text: str
    uid: str
    generation: str
    node: str  # Where the ledger has placed a pod. Its body may not say so.
    source: str  # In a mirror, the API server's resourceVersion.
    intent: str  # Until the pod is bound: how many were committed with it, or that it is given up.
    granted: str = ""  # The annotations of a pod's grant as JSON, until its body has them.

    @property
    def version(self) -> int:
        return int(self.version_text)

    @property
    def bound_node(self) -> str:
        return "" if self.intent else self.node

    @property
    def may_be_agent_pod(self) -> bool:
        """Told without decoding. It is never wrong in saying no."""
        return _FOR_AGENT_SCHEDULER in self.body

    @property
    def is_running(self) -> bool:
        """Of a pod, told without decoding. Inside a string, JSON would escape the quotes."""
        return _RUNNING in self.status

    @property
    def is_lone_start(self) -> bool:
        """Whether it only says that a pod with no owner or PodGroup runs. It may miss some.

        In a mirror, that could also be the first news of the pod's node.
        """
        is_start = (
            self.event == UPDATED and self.kind == POD and not self.source and self.is_running
        )
        return is_start and b'"ownerReferences"' not in self.body and _IN_A_GROUP not in self.body

    def decode(self) -> Json:
        obj: Json = orjson.loads(self.body)
        obj["metadata"]["resourceVersion"] = self.source or self.version_text
        if self.bound_node:
            obj["spec"]["nodeName"] = self.node
        if self.granted:
            obj["metadata"]["annotations"] = annotations_of(obj) | orjson.loads(self.granted)
        if self.status:
            obj["status"] = orjson.loads(self.status)
        return obj

    def as_change(self) -> Change:
        intent = self.as_intent() if self.intent else None
        if self.event != UPDATED:
            return Change(self.kind, self.key, self.decode(), self.event == DELETED, None, intent)
        status = orjson.loads(self.status) if self.status else {}
        update = Update(self.uid, self.source or self.version_text, self.bound_node, status)
        return Change(self.kind, self.key, self.decode, False, update, intent)

    def as_intent(self) -> Intent:
        is_abandoned = self.intent == _ABANDONED
        together = 0 if is_abandoned else int(self.intent)
        return Intent(self.node, self.uid, self.source, together, is_abandoned)
