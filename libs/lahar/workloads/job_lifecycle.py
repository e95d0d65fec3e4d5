"""A job's phases, and the status that reports them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from lahar.api.jobs import FINAL_PHASES, STOPPED_PHASES, JobPhase
from lahar.api.objects import Json
from lahar.api.pods import ENDED_PHASES, PodPhase
from lahar.api.times import format_duration, format_timestamp, parse_timestamp

TERMINATING = "Terminating"
_MOST_CONDITIONS = 16
_LIVE_COUNTERS = ("pending", "running", "terminating")
_COUNTERS = (*_LIVE_COUNTERS, "succeeded", "failed", "unknown")
# What Volcano has recorded of a job that Lahar adopts, and needs again if it takes the job back.
_INHERITED = ("version", "retryCount", "controlledResources")


@dataclass(slots=True)
class Progress:
    """A job's spec, and its pods counted by task and phase."""

    spec: Json
    by_task: Counter[tuple[str, str]]

    def count(self, *phases: str) -> int:
        return sum([count for (_, phase), count in self.by_task.items() if phase in phases])

    def has_started(self) -> bool:
        started = self.count(PodPhase.RUNNING, PodPhase.SUCCEEDED, PodPhase.FAILED)
        return bool(started >= self.spec["minAvailable"])

    def has_stalled(self) -> bool:
        return not self.has_started()

    def has_stopped(self) -> bool:
        return not self.count(PodPhase.PENDING, PodPhase.RUNNING, TERMINATING)

    def has_min_success(self) -> bool:
        return 0 < int(self.spec.get("minSuccess", 0)) <= self.count(PodPhase.SUCCEEDED)

    def has_ended(self) -> bool:
        replicas: int = sum([task["replicas"] for task in self.spec["tasks"]])
        return 0 < replicas == self.count(PodPhase.SUCCEEDED, PodPhase.FAILED)

    def has_ended_well(self) -> bool:
        return self.has_ended() and not self.shortfall()

    def shortfall(self) -> str:
        """Which minimum of succeeded pods is missed, in words."""
        spec, succeeded = self.spec, self.count(PodPhase.SUCCEEDED)
        if succeeded < (needed := spec.get("minSuccess") or spec["minAvailable"]):
            return f"{succeeded} of its pods succeeded, and it needs {needed}"
        if spec["minAvailable"] >= sum(task["minAvailable"] for task in spec["tasks"]):
            for task in spec["tasks"]:
                name, needed = task["name"], task["minAvailable"]
                if (succeeded := self.by_task[name, PodPhase.SUCCEEDED]) < needed:
                    return f"{succeeded} of the task {name}'s pods succeeded, and it needs {needed}"
        return ""


class Move(NamedTuple):
    when: Callable[[Progress], bool]
    to: JobPhase


# From each phase, the first move that applies is made. No move leaves a phase that is not here.
MOVES: dict[str, tuple[Move, ...]] = {
    JobPhase.PENDING: (Move(Progress.has_started, JobPhase.RUNNING),),
    JobPhase.RUNNING: (
        Move(Progress.has_min_success, JobPhase.COMPLETED),
        Move(Progress.has_ended_well, JobPhase.COMPLETED),
        Move(Progress.has_ended, JobPhase.FAILED),
        Move(Progress.has_stalled, JobPhase.PENDING),
    ),
    JobPhase.ABORTING: (Move(Progress.has_stopped, JobPhase.ABORTED),),
    JobPhase.COMPLETING: (Move(Progress.has_stopped, JobPhase.COMPLETED),),
    JobPhase.TERMINATING: (Move(Progress.has_stopped, JobPhase.TERMINATED),),
}


def next_status(job: Json, progress: Progress, note: Json, now: float) -> Json:
    """`note` has the `reason` and `message` of a job that the controller cannot start."""
    stored = job.get("status", {})
    conditions = list(stored.get("conditions", ()))
    state = stored.get("state", {})
    phase, since = state.get("phase"), state.get("lastTransitionTime")
    if phase in STOPPED_PHASES:
        return _after_the_end(stored, progress)

    for entered in _phases_entered(phase, progress):
        phase, since = entered.value, format_timestamp(now)
        conditions.append({"status": phase, "lastTransitionTime": since})
    if phase == JobPhase.FAILED:
        note = {"reason": "PodsFailed", "message": progress.shortfall()}
    status = {
        "state": {"phase": phase, "lastTransitionTime": since, **note},
        "minAvailable": job["spec"]["minAvailable"],
        "conditions": conditions[-_MOST_CONDITIONS:],
        "taskStatusCount": _task_counts(progress.by_task),
        **_counts(progress, _COUNTERS),
        **{field: stored[field] for field in _INHERITED if field in stored},
    }
    if phase in FINAL_PHASES:
        created = parse_timestamp(job["metadata"]["creationTimestamp"])
        status["runningDuration"] = format_duration(now - created)
    return status


def _after_the_end(stored: Json, progress: Progress) -> Json:
    """What the job achieved stays on record when its pods are deleted. The rest is kept current."""
    by_task = {key: count for key, count in progress.by_task.items() if key[1] not in ENDED_PHASES}
    for task, counts in stored.get("taskStatusCount", {}).items():
        by_phase = counts.get("phase", {})
        by_task |= {(task, each): n for each, n in by_phase.items() if each in ENDED_PHASES}
    kept = {key: value for key, value in stored.items() if key not in _LIVE_COUNTERS}
    return kept | _counts(progress, _LIVE_COUNTERS) | {"taskStatusCount": _task_counts(by_task)}


def _task_counts(by_task: Mapping[tuple[str, str], int]) -> Json:
    counts: Json = {}
    for (task, phase), count in by_task.items():
        if phase != TERMINATING:
            counts.setdefault(task, {"phase": {}})["phase"][phase] = count
    return counts


def _counts(progress: Progress, counters: Iterable[str]) -> dict[str, int]:
    return {name: count for name in counters if (count := progress.count(name.capitalize()))}


def _phases_entered(phase: str | None, progress: Progress) -> list[JobPhase]:
    entered = [] if phase else [JobPhase.PENDING]
    while True:
        moves = MOVES.get(entered[-1] if entered else phase or "", ())
        move = next((move for move in moves if move.when(progress)), None)
        if not move:
            return entered
        entered.append(move.to)
