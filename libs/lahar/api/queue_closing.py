"""Who closed a queue: its owner, or a queue above it. Admission and the controller both ask."""

from collections.abc import Mapping

from lahar.api.names import ROOT_QUEUE
from lahar.api.objects import Json, annotations_of
from lahar.api.queues import QueueState, parent_of
from lahar.api.transitions import annotated

# "true" on a queue that opens again when those above it have. Volcano leaves "false" behind.
CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"
SHUT_STATES = (QueueState.CLOSING, QueueState.CLOSED)


def state_of(queue: Json) -> str:
    """Empty until the controller has given it one."""
    return queue.get("status", {}).get("state") or ""


def follows_parent(queue: Json) -> bool:
    return annotations_of(queue).get(CLOSED_BY_PARENT) == "true"


def closed_ancestor(name: str, queues: Mapping[str, Json]) -> str | None:
    """The nearest queue above it that is closed in its own right."""
    seen = {name, ROOT_QUEUE}
    while (name := parent_of(queues[name])) in queues and name not in seen:
        if state_of(queues[name]) in SHUT_STATES and not follows_parent(queues[name]):
            return name
        seen.add(name)
    return None


def with_mark(manifest: Json, stored: Json) -> Json:
    """An edit keeps the mark, but a queue that is told to close no longer follows its parent."""
    mark = annotations_of(stored).get(CLOSED_BY_PARENT)
    if not mark or CLOSED_BY_PARENT in annotations_of(manifest):
        return manifest
    is_told_to_close = state_of(manifest) == QueueState.CLOSED
    return annotated(manifest, {CLOSED_BY_PARENT: "false" if is_told_to_close else mark})
