"""The writes that carry out an eviction."""

from lahar.api.changes import Delete, SetStatus, Write
from lahar.api.kinds import POD
from lahar.api.objects import Json, condition_of, version_of, with_condition
from lahar.api.plans import Eviction
from lahar.api.pods import is_terminating
from lahar.api.times import format_timestamp

DISRUPTION_TARGET = "DisruptionTarget"
EVICT = "Evict"


def eviction_of(status: Json) -> Json | None:
    """The condition of a pod that is being evicted. Kubernetes turns a stale one False."""
    condition = condition_of(status, DISRUPTION_TARGET)
    return condition if condition and condition.get("status") != "False" else None


def eviction_cause(pod: Json) -> str | None:
    """None for a pod that is not being evicted."""
    condition = eviction_of(pod.get("status", {}))
    return str(condition.get("message", "")) if condition else None


def next_eviction_write(eviction: Eviction, pod: Json | None, now: float) -> Write | None:
    """First the cause goes on the pod, and then the pod is deleted. None once that is done."""
    if not pod or pod["metadata"]["uid"] != eviction.uid or is_terminating(pod):
        return None
    if eviction_cause(pod) is not None:
        return Delete(POD, eviction.pod, eviction.uid)
    status = pod.get("status", {})
    why = {"reason": EVICT, "message": eviction.cause, "lastTransitionTime": format_timestamp(now)}
    if condition_of(status, "Ready"):
        status = with_condition(status, {"type": "Ready", "status": "False", **why})
    status = with_condition(status, {"type": DISRUPTION_TARGET, "status": "True", **why})
    return SetStatus(POD, eviction.pod, status, version_of(pod))
