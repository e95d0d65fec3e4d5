"""What has been decided for each part. It is kept in the HyperJob's status, under `dispatch`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.api.hyperjobs import Stage
from lahar.api.objects import Json
from lahar.api.times import format_timestamp, parse_timestamp
from lahar.federation.blueprint import Blueprint, Part
from lahar.federation.status import UNMADE, Report

# The parts in these stages are one *round*. They all go on to be placed, or all back to waiting.
IN_A_ROUND = (Stage.BOOKING, Stage.STARTING)
LIVE = (*IN_A_ROUND, Stage.PLACED)


@dataclass(frozen=True, slots=True)
class Record:
    part: Part
    stage: Stage = Stage.WAITING
    cluster: str = ""
    attempt: int = 0  # Which Job in that cluster is this part's. With 0, none is.
    since: int = 0  # When it was booked, or when it ended.
    report: Report = field(default=UNMADE, compare=False)


class Dispatch(NamedTuple):
    attempts: int = 0
    records: tuple[Record, ...] = ()  # For all of its parts, in order; or for none.


def read_dispatch(hyperjob: Json, blueprint: Blueprint) -> Dispatch:
    """Without the parts of an earlier spec, or those that someone else has garbled."""
    status = hyperjob.get("status", {})
    stored = status.get("dispatch", {})
    # A later release may work out another revision for the same spec.
    is_same_spec = status.get("observedGeneration") == hyperjob["metadata"]["generation"]
    is_known = all(each["replicatedJob"] in blueprint.groups for each in stored.get("parts", ()))
    if not (is_known and (is_same_spec or stored.get("revision") == blueprint.revision)):
        return Dispatch(stored.get("attempts", 0))
    groups = status.get("replicatedJobsStatus", ())
    states = {job: state for each in groups for job, state in each.get("jobStates", {}).items()}

    def record_of(entry: Json) -> Record:
        part = Part(entry["replicatedJob"], entry["number"], entry.get("pods", 0))
        return Record(
            part,
            Stage(entry["stage"]),
            entry.get("cluster", ""),
            entry.get("attempt", 0),
            int(parse_timestamp(entry["since"])) if "since" in entry else 0,
            Report(states.get(blueprint.name_of(part), UNMADE.state), entry.get("counts", {})),
        )

    return Dispatch(stored.get("attempts", 0), tuple(map(record_of, stored.get("parts", ()))))


def dispatch_field(dispatch: Dispatch, blueprint: Blueprint) -> Json:
    entries = {"parts": list(map(_entry_of, dispatch.records))} if dispatch.records else {}
    return {"revision": blueprint.revision, "attempts": dispatch.attempts, **entries}


def _entry_of(record: Record) -> Json:
    details = {
        "pods": record.part.pods,
        "cluster": record.cluster,
        "attempt": record.attempt,
        "since": record.since and format_timestamp(record.since),
        "counts": dict(record.report.counts),
    }
    entry = {"replicatedJob": record.part.group, "number": record.part.number}
    return entry | {"stage": record.stage.value} | {k: v for k, v in details.items() if v}


def in_stage(records: Sequence[Record], *stages: Stage) -> list[Record]:
    return [record for record in records if record.stage in stages]
