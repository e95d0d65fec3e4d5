"""A HyperJob's status, added up from its parts."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

from lahar.api.hyperjobs import COMPLETED, FAILED, RUNNING, Wait
from lahar.api.jobs import STOPPED_PHASES, JobPhase
from lahar.api.objects import Json, dated_condition, with_condition
from lahar.federation.blueprint import Blueprint, Part

_LIVE = ("pending", "running", "terminating", "unknown")
_COUNTERS = (*_LIVE, "succeeded", "failed")


class Report(NamedTuple):
    """What is known of one part's Job."""

    state: Json
    counts: Mapping[str, int]

    @classmethod
    def of(cls, job: Json) -> Self:
        status = job.get("status") or {}
        state = {key: value for key, value in (status.get("state") or {}).items() if value}
        counts = {name: status[name] for name in _COUNTERS if status.get(name)}
        return cls({"phase": JobPhase.PENDING.value} | state, counts)

    @property
    def phase(self) -> str:
        return str(self.state.get("phase", JobPhase.PENDING))

    @property
    def has_ended(self) -> bool:
        return self.phase in STOPPED_PHASES

    @property
    def has_failed(self) -> bool:
        return self.has_ended and self.phase != JobPhase.COMPLETED

    def out_of_sight(self) -> Self:
        ended = {name: n for name, n in self.counts.items() if name not in _LIVE}
        unknown = sum(self.counts.values()) - sum(ended.values())
        return self._replace(counts=ended | ({"unknown": unknown} if unknown else {}))

    def at_rest(self) -> Self:
        return self._replace(counts={k: n for k, n in self.counts.items() if k not in _LIVE})


IN_TURN = Wait("InTurn", "its turn is coming", "wait a moment")
LEAVING = Wait("Restarting", "its earlier jobs are being deleted", "wait a moment")
UNMADE = Report.of({})
STOPPED = {
    "phase": JobPhase.TERMINATED.value,
    "reason": "HyperJobFailed",
    "message": "too many of the HyperJob's other jobs have failed",
}


def has_failed(blueprint: Blueprint, reports: Mapping[Part, Report]) -> bool:
    """Then the rest cannot make up its minimum, and would only keep their room."""
    failed = [part for part, each in reports.items() if each.has_failed]
    return not blueprint.can_do_without(failed) or 0 < len(failed) == len(reports)


def status_of(
    hyperjob: Json,
    blueprint: Blueprint,
    reports: Mapping[Part, Report],
    wait: Wait | None,
    now: float,
) -> Json:
    """`wait` is why some part is not placed, or not in sight."""
    stored, groups = hyperjob.get("status", {}), []
    for name in blueprint.groups:
        own = {
            blueprint.name_of(part): each for part, each in reports.items() if part.group == name
        }
        counts = sum((Counter(each.counts) for each in own.values()), Counter[str]())
        states = {job: each.state for job, each in own.items()}
        groups.append({"name": name, **({"jobStates": states} if states else {}), **counts})
    generation = hyperjob["metadata"]["generation"]
    conditions = [
        condition(stored, kind, is_true, why, now) | {"observedGeneration": generation}
        for kind, is_true, why in _conditions(blueprint, reports, wait)
    ]
    return {
        "conditions": conditions,
        "observedGeneration": generation,
        "replicatedJobsStatus": groups,
        "splitCount": len(reports),
    }


def invalid_status(hyperjob: Json, problem: str, now: float) -> Json:
    """Its spec cannot be read, so its parts are left as they are."""
    stored, wait = hyperjob.get("status", {}), Wait("Invalid", problem, "correct it")
    return with_condition(stored, condition(stored, RUNNING, False, wait, now))


def condition(stored: Json, kind: str, is_true: bool, why: Wait, now: float) -> Json:
    return dated_condition(stored, kind, is_true, why.reason, why.text, now)


def _conditions(
    blueprint: Blueprint, reports: Mapping[Part, Report], wait: Wait | None
) -> list[tuple[str, bool, Wait]]:
    every = list(reports.values())
    completed = sum(each.phase == JobPhase.COMPLETED for each in every)
    tally = f"{completed} of its {len(every)} jobs completed"
    if has_failed(blueprint, reports):
        causes = (e for e in reports.items() if e[1].has_failed and e[1].state != STOPPED)
        part, first = next(causes, next(iter(reports.items())))
        why = Wait("SomeChildVCJobsUnsuccessful", f"{tally}; {_about(blueprint, part, first)}")
        return [(RUNNING, False, why), (FAILED, True, why)]
    if every and all(each.has_ended for each in every):
        reason = "AllChildVCJobsCompleted" if completed == len(every) else "MinAvailableCompleted"
        return [(RUNNING, False, Wait(reason, tally)), (COMPLETED, True, Wait(reason, tally))]

    behind = {
        part: each
        for part, each in reports.items()
        if each.phase not in (JobPhase.RUNNING, JobPhase.COMPLETING, JobPhase.COMPLETED)
        or (wait and each.counts.get("unknown"))
    }
    if len(behind) < len(every) and blueprint.can_do_without(behind):
        message = f"{len(every) - len(behind)} of its {len(every)} jobs run or have completed"
        rest = f"; {'the rest wait: ' * bool(behind)}{wait.message}" if wait else ""
        return [(RUNNING, True, Wait(RUNNING, message + rest, wait.remedy if wait else ""))]
    if not wait:
        part, first = next(each for each in behind.items() if not each[1].has_ended)
        remedy = f"see `lahar explain job/{blueprint.name_of(part)}` in its cluster"
        wait = Wait("Starting", _about(blueprint, part, first), remedy)
    return [(RUNNING, False, wait)]


def _about(blueprint: Blueprint, part: Part, report: Report) -> str:
    cause = report.state.get("message")
    return f"the job {blueprint.name_of(part)} is {report.phase}" + f": {cause}" * bool(cause)
