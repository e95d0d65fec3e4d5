"""The writes that carry out an eviction."""

from lahar.api.changes import Delete, SetStatus, Write
from lahar.api.kinds import POD
from lahar.api.objects import Json, version_of
from lahar.api.plans import Eviction
from lahar.api.pods import is_terminating
from lahar.api.times import format_timestamp

DISRUPTION_TARGET = "DisruptionTarget"


def eviction_cause(pod: Json) -> str | None:
    """None for a pod that is not being evicted."""
    for condition in pod.get("status", {}).get("conditions", ()):
        if condition["type"] == DISRUPTION_TARGET:
            return str(condition.get("message", ""))
    return None


def next_eviction_write(eviction: Eviction, pod: Json | None, now: float) -> Write | None:
    """First the cause goes on the pod, and then the pod is deleted. None once that is done."""
    if not pod or pod["metadata"]["uid"] != eviction.uid or is_terminating(pod):
        return None
    if eviction_cause(pod) is not None:
        return Delete(POD, eviction.pod, eviction.uid)
    status = pod.get("status", {})
    conditions = status.get("conditions", [])
    cause = {
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": "Evict",
        "message": eviction.cause,
        "lastTransitionTime": format_timestamp(now),
    }
    return SetStatus(
        POD, eviction.pod, status | {"conditions": [*conditions, cause]}, version_of(pod)
    )
