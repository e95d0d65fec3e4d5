"""Plain facts about a pod."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from lahar.api.names import DEFAULT_QUEUE, GROUP_NAME, POD_QUEUE_NAME, PREEMPTABLE, QUEUE_NAME
from lahar.api.objects import (
    Json,
    annotations_of,
    condition_of,
    labels_of,
    make_key,
    with_condition,
)
from lahar.api.resources import is_sidecar
from lahar.api.times import format_timestamp

DEFAULT_GRACE_SECONDS = 30
ANY_ADDRESS = "0.0.0.0"
POD_SCHEDULED = "PodScheduled"
UNSCHEDULABLE, SCHEDULER_ERROR = "Unschedulable", "SchedulerError"
# Autoscalers add nodes for pods that are Unschedulable, so no other wait may be called that.
_CONDITION_REASONS = {
    "NotEnoughResources": UNSCHEDULABLE,
    "DoesNotFitCluster": UNSCHEDULABLE,
    "RoomHeld": UNSCHEDULABLE,
    "BindRefused": SCHEDULER_ERROR,
    "CommitRefused": SCHEDULER_ERROR,
}


class PodPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


ENDED_PHASES = frozenset({PodPhase.SUCCEEDED, PodPhase.FAILED})


class HostPort(NamedTuple):
    port: str  # "TCP/8080"
    address: str

    def clashes_with(self, other: "HostPort") -> bool:
        addresses = {self.address, other.address}
        return self.port == other.port and (len(addresses) == 1 or ANY_ADDRESS in addresses)


def phase_of(pod: Json) -> str:
    return pod.get("status", {}).get("phase") or PodPhase.PENDING


def node_of(pod: Json) -> str:
    return pod["spec"].get("nodeName") or ""


def is_terminating(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod: Json) -> bool:
    is_told = (condition_of(pod.get("status", {}), "Ready") or {}).get("status") == "True"
    return is_told and phase_of(pod) == PodPhase.RUNNING and not is_terminating(pod)


def group_key_of(pod: Json) -> str:
    """The key of the PodGroup that the pod names; empty if it names none."""
    name = annotations_of(pod).get(GROUP_NAME)
    return make_key(pod["metadata"]["namespace"], name) if name else ""


def queue_of(pod: Json) -> str:
    """The queue that the pod itself names. Its PodGroup, if it has one, decides instead."""
    annotations = annotations_of(pod)
    return annotations.get(QUEUE_NAME) or annotations.get(POD_QUEUE_NAME) or DEFAULT_QUEUE


def is_preemptable(obj: Json) -> bool:
    """Of a pod or a PodGroup. As in Volcano, a value that Go would not read as true is a no."""
    return is_preemptable_by(annotations_of(obj), labels_of(obj))


def is_preemptable_by(annotations: Json, labels: Json) -> bool:
    given = annotations.get(PREEMPTABLE) or labels.get(PREEMPTABLE)
    return given in (None, "1", "t", "T", "true", "TRUE", "True")


def fence_condition(token: str) -> Json:
    """It only moves a waiting pod's version, so that a Binding on its way cannot land.

    An annotation would do too, but a pod may have no room for another.
    """
    return {"type": "lahar/fence", "status": "True", "message": token}


def unscheduled_condition(reason: str, message: str, now: float) -> Json:
    return {
        "type": POD_SCHEDULED,
        "status": "False",
        "reason": reason,
        "message": message,
        "lastTransitionTime": format_timestamp(now),
    }


def condition_reason(wait_reason: str) -> str:
    return _CONDITION_REASONS.get(wait_reason, str(wait_reason))


def status_with_wait(status: Json, wait_reason: str, message: str, now: float) -> Json | None:
    """A waiting pod's status with why it waits; None if it says that already."""
    reason, old = condition_reason(wait_reason), condition_of(status, POD_SCHEDULED) or {}
    if (old.get("reason"), old.get("message")) == (reason, message):
        return None
    condition = unscheduled_condition(reason, message, now)
    if old.get("status") == "False" and old.get("lastTransitionTime"):
        condition["lastTransitionTime"] = old["lastTransitionTime"]
    return with_condition(status, condition)


def host_ports(spec: Json) -> Iterator[HostPort]:
    for container in (*spec["containers"], *filter(is_sidecar, spec.get("initContainers", ()))):
        for port in container.get("ports", ()):
            on_host = port.get("hostPort") or (spec.get("hostNetwork") and port["containerPort"])
            if on_host:
                protocol = port.get("protocol", "TCP")
                yield HostPort(f"{protocol}/{on_host}", port.get("hostIP") or ANY_ADDRESS)
