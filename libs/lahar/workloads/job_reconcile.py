"""The writes that bring one job's objects in line with it. Once they match, there are none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import filterfalse
from operator import attrgetter
from typing import NamedTuple

from lahar.api.changes import Create, Delete, Replace, SetStatus, Write
from lahar.api.jobs import FINAL_PHASES, job_phase, pod_name
from lahar.api.kinds import CONFIG_MAP, JOB, POD, POD_GROUP
from lahar.api.objects import Json, key_of, make_key, version_of
from lahar.api.pods import ENDED_PHASES
from lahar.api.times import parse_timestamp
from lahar.api.unsupported import NOT_SUPPORTED, cannot_honour, unsupported_in_job
from lahar.workloads import job_children
from lahar.workloads.job_lifecycle import TERMINATING, Progress, next_status
from lahar.workloads.job_plugins import hosts_map_data, hosts_map_name

WantedPods = dict[str, tuple[Json, int]]  # Each one's task and index, by its key.

_MOST_PODS_AT_ONCE = 2048
_task_and_phase = attrgetter("task", "phase")


class PodView(NamedTuple):
    uid: str
    owner_uid: str
    task: str
    phase: str  # Or TERMINATING.


class ChildView(NamedTuple):
    """A PodGroup or a ConfigMap."""

    key: str
    uid: str
    version: str
    owner_uid: str
    content: object  # The spec or the data.
    is_enqueued: bool = False


@dataclass(slots=True)
class JobView:
    """A job with what follows from its spec alone, which is worked out once."""

    job: Json
    group_spec: Json
    hosts: dict[str, str] | None
    unsupported: list[str]
    wanted_pods: WantedPods | None = None  # Kept only while it has pods.


@dataclass(frozen=True, slots=True)
class Surroundings:
    own_pods: Mapping[str, PodView]  # By key.
    all_pods: Mapping[str, PodView]
    group: ChildView | None
    hosts_map: ChildView | None


def view_of(job: Json, priorities: Mapping[str, int]) -> JobView:
    group_spec = job_children.pod_group_spec(job, priorities)
    return JobView(job, group_spec, hosts_map_data(job), list(unsupported_in_job(job["spec"])))


def expiry_of(job: Json) -> float | None:
    ttl = job["spec"].get("ttlSecondsAfterFinished")
    if ttl is None or job_phase(job) not in FINAL_PHASES:
        return None
    return parse_timestamp(job["status"]["state"]["lastTransitionTime"]) + float(ttl)


def reconcile(view: JobView, around: Surroundings, now: float) -> tuple[list[Write], list[str]]:
    """The writes, and the keys of others' pods whose names the job is waiting for."""
    job = view.job
    key, uid = key_of(job), job["metadata"]["uid"]
    if (expiry := expiry_of(job)) is not None and now >= expiry:
        return [Delete(JOB, key, uid)], []

    # A job of 100,000 pods comes here for every batch of their changes, so the loops run in C.
    own, wanted = around.own_pods, view.wanted_pods or _wanted_pods(job)
    view.wanted_pods = wanted if own else None
    surplus = {pod_key: own[pod_key] for pod_key in filterfalse(wanted.__contains__, own)}
    lacking = list(filterfalse(own.__contains__, wanted))
    counts = Counter(map(_task_and_phase, own.values()))
    for pod in surplus.values():
        counts[pod.task, pod.phase] -= 1
        counts[pod.task, TERMINATING] += 1
    missing = list(filterfalse(around.all_pods.__contains__, lacking))
    taken = list(filter(around.all_pods.__contains__, lacking))
    obstacle = _obstacle(view, around)
    note = obstacle or (_name_in_use(f"pod {taken[0]}") if taken else {})
    status = next_status(job, Progress(job["spec"], +counts), note, now)
    # A taken name keeps a job from starting, but one that has started still needs its other pods.
    is_held = obstacle or (taken and not around.group)

    writes: list[Write] = []
    if job_phase(job) in FINAL_PHASES:
        # Only once the final phase is stored: the pods that this ends must not change it.
        writes += _tear_down(around, uid)
    elif status["state"]["phase"] not in FINAL_PHASES and not is_held:
        writes += _keep_up(view, around)
        writes += [
            Delete(POD, pod_key, pod.uid)
            for pod_key, pod in surplus.items()
            if pod.phase != TERMINATING
        ]
        if around.group and around.group.is_enqueued:
            pods = (job_children.pod(job, *wanted[each]) for each in missing[:_MOST_PODS_AT_ONCE])
            writes += map(Create, pods)
    # New pods bring the job back here at once, with newer counts.
    if status != job.get("status") and not creates_pods(writes):
        writes.append(SetStatus(JOB, key, status, version_of(job)))
    return writes, taken


def creates_pods(writes: list[Write]) -> bool:
    """Of one job's writes, in which new pods come last."""
    return any(isinstance(each, Create) and each.object["kind"] == POD for each in writes[-1:])


def _wanted_pods(job: Json) -> WantedPods:
    namespace, name = job["metadata"]["namespace"], job["metadata"]["name"]
    return {
        make_key(namespace, pod_name(name, task["name"], index)): (task, index)
        for task in job["spec"]["tasks"]
        for index in range(task["replicas"])
    }


def _obstacle(view: JobView, around: Surroundings) -> Json:
    if view.unsupported:
        return {"reason": NOT_SUPPORTED, "message": cannot_honour(view.unsupported)}
    hosts_map = around.hosts_map
    if view.hosts and hosts_map and hosts_map.owner_uid != view.job["metadata"]["uid"]:
        return _name_in_use(f"ConfigMap {hosts_map.key}")
    return {}


def _name_in_use(other: str) -> Json:
    message = (
        f"the {other} is not this job's, and must go before the job can make its own; "
        "if it is a deleted job's, it goes by itself once it has stopped"
    )
    return {"reason": "NameInUse", "message": message}


def _keep_up(view: JobView, around: Surroundings) -> Iterator[Write]:
    """Before any pod, so that the scheduler never sees new pods under an old minimum."""
    job, group, hosts_map = view.job, around.group, around.hosts_map
    if not group or group.content != view.group_spec:
        obj = job_children.pod_group(job, view.group_spec)
        yield Replace(obj, group.version) if group else Create(obj)
    if view.hosts and (not hosts_map or hosts_map.content != view.hosts):
        name = hosts_map_name(job["metadata"]["name"])
        obj = job_children.child(job, CONFIG_MAP, name) | {"data": view.hosts}
        yield Replace(obj, hosts_map.version) if hosts_map else Create(obj)


def _tear_down(around: Surroundings, job_uid: str) -> Iterator[Write]:
    """Ended pods stay, for their logs."""
    for kind, child in ((POD_GROUP, around.group), (CONFIG_MAP, around.hosts_map)):
        if child and child.owner_uid == job_uid:
            yield Delete(kind, child.key, child.uid)
    for key, pod in around.own_pods.items():
        if pod.phase != TERMINATING and pod.phase not in ENDED_PHASES:
            yield Delete(POD, key, pod.uid)
