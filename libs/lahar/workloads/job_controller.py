"""Keeps track of jobs and of what they own, and reconciles those that have changed."""

from lahar.api import names
from lahar.api.changes import WRITES_PER_STEP, Change, Write
from lahar.api.jobs import pod_group_name
from lahar.api.kinds import CONFIG_MAP, JOB, POD, POD_GROUP, PRIORITY_CLASS
from lahar.api.objects import Json, controller_of, labels_of, make_key, version_of
from lahar.api.pods import is_terminating, phase_of
from lahar.api.work_queue import WorkQueue
from lahar.workloads.job_lifecycle import TERMINATING
from lahar.workloads.job_plugins import hosts_map_name
from lahar.workloads.job_reconcile import (
    ChildView,
    JobView,
    PodView,
    Surroundings,
    creates_pods,
    expiry_of,
    reconcile,
    view_of,
)

_HOSTS_MAP_SUFFIX = hosts_map_name("")


class JobController:
    kinds = frozenset({JOB, POD, POD_GROUP, CONFIG_MAP, PRIORITY_CLASS})

    def __init__(self) -> None:
        self._jobs: dict[str, JobView] = {}
        self._key_by_uid: dict[str, str] = {}
        self._pods: dict[str, PodView] = {}
        self._pods_by_owner: dict[str, dict[str, PodView]] = {}
        self._groups: dict[str, ChildView] = {}
        self._hosts_maps: dict[str, ChildView] = {}
        self._priorities = dict(names.SYSTEM_PRIORITIES)
        # The names of others' pods that each job wants, and the jobs that want each name.
        self._claims: dict[str, list[str]] = {}
        self._claimants: dict[str, dict[str, None]] = {}
        # The jobs that have just asked for pods. One that lost a race for the names gets none of
        # its own to wake it, so the next pod to appear does.
        self._creators: dict[str, None] = {}
        self._work: WorkQueue[str] = WorkQueue()

    def observe(self, change: Change) -> None:
        kind = change.kind
        if kind == POD:
            self._on_pod(change)
        elif kind == JOB:
            self._on_job(change)
        elif kind == POD_GROUP:
            self._on_child(self._groups, change, "spec")
        elif kind == CONFIG_MAP and change.key.endswith(_HOSTS_MAP_SUFFIX):
            self._on_child(self._hosts_maps, change, "data")
            self._work.add(change.key.removesuffix(_HOSTS_MAP_SUFFIX))
        elif kind == PRIORITY_CLASS:
            self._on_priority_class(change)

    def step(self, now: float) -> list[Write]:
        writes: list[Write] = []
        while len(writes) < WRITES_PER_STEP and (key := self._work.pop(now)):
            if view := self._jobs.get(key):
                due, wanted_names = reconcile(view, self._surroundings(view.job), now)
                writes += due
                self._claim(key, wanted_names)
                if creates_pods(due):
                    self._creators[key] = None
                if (expiry := expiry_of(view.job)) is not None and expiry > now:
                    self._work.add_at(key, expiry)
        return writes

    def next_due(self) -> float | None:
        return self._work.next_due()

    def _surroundings(self, job: Json) -> Surroundings:
        metadata = job["metadata"]
        namespace = metadata["namespace"]
        return Surroundings(
            own_pods=self._pods_by_owner.get(metadata["uid"], {}),
            all_pods=self._pods,
            group=self._groups.get(make_key(namespace, pod_group_name(job))),
            hosts_map=self._hosts_maps.get(make_key(namespace, hosts_map_name(metadata["name"]))),
        )

    def _claim(self, job_key: str, pod_keys: list[str]) -> None:
        for pod_key in self._claims.pop(job_key, ()):
            del self._claimants[pod_key][job_key]
            if not self._claimants[pod_key]:
                del self._claimants[pod_key]
        if pod_keys:
            self._claims[job_key] = pod_keys
        for pod_key in pod_keys:
            self._claimants.setdefault(pod_key, {})[job_key] = None

    def _on_priority_class(self, change: Change) -> None:
        self._priorities.pop(change.key, None)
        if not change.deleted:
            self._priorities[change.key] = change.object.get("value", 0)
        for key, view in self._jobs.items():
            specs = (task["template"]["spec"] for task in view.job["spec"]["tasks"])
            if any(spec.get("priorityClassName") == change.key for spec in specs):
                self._jobs[key] = view_of(view.job, self._priorities)
                self._work.add(key)

    def _on_job(self, change: Change) -> None:
        if (update := change.update) and (view := self._jobs.get(change.key)):
            metadata = view.job["metadata"] | {"resourceVersion": update.version}
            view.job = view.job | {"metadata": metadata, "status": update.status}
            self._work.add(change.key)
            return
        job, old = change.object, self._jobs.pop(change.key, None)
        if old:
            del self._key_by_uid[old.job["metadata"]["uid"]]
        if change.deleted:
            self._work.cancel_timer(change.key)
            self._claim(change.key, [])
            return
        if old and _identity(old.job) == _identity(job):
            old.job = job
            self._jobs[change.key] = old
        else:
            self._jobs[change.key] = view_of(job, self._priorities)
        self._key_by_uid[job["metadata"]["uid"]] = change.key
        self._work.add(change.key)

    def _on_pod(self, change: Change) -> None:
        key, old = change.key, self._pods.get(change.key)
        if old and change.update:
            if old.phase in (change.update.pod_phase, TERMINATING):
                return
            new: PodView | None = PodView(old.uid, old.owner_uid, old.task, change.update.pod_phase)
        else:
            new = None if change.deleted else _pod_view(change.object)
        if new == old:
            return
        if old:
            del self._pods[key], self._pods_by_owner[old.owner_uid][key]
            if not self._pods_by_owner[old.owner_uid]:
                del self._pods_by_owner[old.owner_uid]
            self._wake_owner(old.owner_uid)
        if new:
            self._pods[key] = self._pods_by_owner.setdefault(new.owner_uid, {})[key] = new
            self._wake_owner(new.owner_uid)
        for job_key in (*self._claimants.get(key, ()), *self._creators):
            self._work.add(job_key)
        self._creators.clear()

    def _on_child(self, children: dict[str, ChildView], change: Change, content: str) -> None:
        old = children.pop(change.key, None)
        if old and (update := change.update):
            is_enqueued = _is_enqueued(update.status)
            children[change.key] = old._replace(version=update.version, is_enqueued=is_enqueued)
        elif not change.deleted:
            obj = change.object
            is_enqueued = _is_enqueued(obj.get("status", {}))
            uid = obj["metadata"]["uid"]
            children[change.key] = ChildView(
                change.key, uid, version_of(obj), _owner_uid(obj), obj.get(content), is_enqueued
            )
        new = children.get(change.key)
        if (child := new or old) and not (old and new and self._is_mere_status(old, new)):
            self._wake_owner(child.owner_uid)

    def _is_mere_status(self, old: ChildView, new: ChildView) -> bool:
        """Whether a PodGroup that is as its job wants it has only had its counts updated."""
        view = self._jobs.get(self._key_by_uid.get(new.owner_uid, ""))
        is_same = old._replace(version=new.version) == new
        return is_same and view is not None and new.content == view.group_spec

    def _wake_owner(self, uid: str) -> None:
        if key := self._key_by_uid.get(uid):
            self._work.add(key)


def _identity(job: Json) -> tuple[str, int]:
    return job["metadata"]["uid"], job["metadata"]["generation"]


def _is_enqueued(group_status: Json) -> bool:
    return bool(group_status.get("phase", "Pending") != "Pending")


def _owner_uid(obj: Json) -> str:
    owner = controller_of(obj)
    return owner["uid"] if owner else ""


def _pod_view(pod: Json) -> PodView:
    phase = TERMINATING if is_terminating(pod) else phase_of(pod)
    task = labels_of(pod).get(names.TASK_SPEC, "")
    return PodView(pod["metadata"]["uid"], _owner_uid(pod), task, phase)
