"""Plain facts about a HyperJob. Each of its *parts* is one Job in one cluster."""

from enum import StrEnum
from typing import NamedTuple

from lahar.api.objects import Json, condition_of
from lahar.api.splits import Split, resized

HYPERJOB_NAME = "volcano.sh/hyperjob-name"
REPLICATED_JOB_NAME = "volcano.sh/replicatedjob-name"
# Labels, so that two hubs, or two names for one member, leave each other's parts alone.
HUB, MEMBER = "lahar/hub", "lahar/member"

# The types of its conditions; and then of a Cluster's.
RUNNING, COMPLETED, FAILED = "Running", "Completed", "Failed"
READY = "Ready"

_REMEDY = ". Remedy: "


class Stage(StrEnum):
    """How far one part has got."""

    WAITING = "Waiting"
    BOOKING = "Booking"
    STARTING = "Starting"
    PLACED = "Placed"
    ENDED = "Ended"


class Wait(NamedTuple):
    reason: str
    message: str
    remedy: str = ""

    @property
    def text(self) -> str:
        return self.message + (_REMEDY + self.remedy if self.remedy else "")


def part_name(hyperjob: str, replicated_job: str, index: int) -> str:
    return f"{hyperjob}-{replicated_job}-{index}"


def part_spec(hyperjob: Json, replicated: Json, split: Split | None, pods: int) -> Json:
    """`pods` are those of the task that is split."""
    spec: Json = replicated["templateSpec"]
    if plugins := hyperjob["spec"].get("plugins"):
        spec = spec | {"plugins": plugins | spec.get("plugins", {})}
    return resized(spec, split.task, pods) if split else spec


def phase_of_hyperjob(hyperjob: Json) -> str:
    status = hyperjob.get("status", {})
    conditions = (condition_of(status, kind) or {} for kind in (COMPLETED, FAILED, RUNNING))
    return next((e["type"] for e in conditions if e.get("status") == "True"), "Pending")


def wait_in(condition: Json) -> Wait:
    message, _, remedy = condition.get("message", "").partition(_REMEDY)
    return Wait(condition.get("reason", ""), message, remedy)
