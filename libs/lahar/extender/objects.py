"""The cluster in the forms that Volcano's extenders read: TaskInfo, NodeInfo, JobInfo and so on."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum

import numpy as np

from lahar.api import names
from lahar.api.changes import Change
from lahar.api.kinds import NODE, POD, POD_GROUP, QUEUE
from lahar.api.objects import Json, annotations_of, labels_of, split_key
from lahar.api.resources import CPU, MEMORY, PODS, amounts_of, node_allocatable, total_of
from lahar.scheduling.arrays import Rows
from lahar.scheduling.plugins.tdm import REVOCABLE_ZONE
from lahar.scheduling.records import NO_ROW, Gang, Pod, Queue, Standing
from lahar.scheduling.state import ClusterState

_HIERARCHY, _HIERARCHY_WEIGHTS = "volcano.sh/hierarchy", "volcano.sh/hierarchy-weights"
_READY = {"Phase": 1, "Reason": ""}


class TaskStatus(IntEnum):
    PENDING = 1
    ALLOCATED = 2
    BINDING = 8
    BOUND = 16
    RUNNING = 32
    RELEASING = 64
    SUCCEEDED = 128
    FAILED = 256


_STATUSES = {
    Standing.WAITING: TaskStatus.PENDING,
    Standing.BARRED: TaskStatus.PENDING,
    Standing.LEAVING: TaskStatus.RELEASING,
    Standing.SUCCEEDED: TaskStatus.SUCCEEDED,
    Standing.FAILED: TaskStatus.FAILED,
}


class Objects:
    """The engine keeps only records, so this keeps the whole objects. They decode when sent."""

    kinds = frozenset({POD, NODE, POD_GROUP, QUEUE})

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], Change] = {}

    def observe(self, change: Change) -> None:
        if change.deleted:
            self._latest.pop((change.kind, change.key), None)
        else:
            self._latest[change.kind, change.key] = change

    def get(self, kind: str, key: str) -> Json:
        change = self._latest.get((kind, key))
        return change.object if change else {}

    def task(self, pod: Pod, state: ClusterState, status: TaskStatus | None = None) -> Json:
        obj, request = self.get(POD, pod.key), resource(pod.shape.request)
        row = pod.gang.tried.get(pod, pod.row)
        return {
            "UID": pod.uid,
            "Job": pod.gang.key,
            "Name": split_key(pod.key)[1],
            "Namespace": pod.namespace,
            "TaskRole": pod.role,
            "Resreq": request,
            "InitResreq": request,
            "NodeName": "" if row == NO_ROW else state.nodes.names[row],
            "Status": status or _status_of(pod),
            "Priority": pod.priority,
            "Preemptable": pod.is_preemptable,
            "BestEffort": pod.shape.asks_for_nothing,
            "RevocableZone": annotations_of(obj).get(REVOCABLE_ZONE, ""),
            "Pod": obj,
        }

    def nodes(self, rows: Rows, state: ClusterState, asking: Gang | None = None) -> Iterator[Json]:
        """With the pods that the trial of the `asking` gang has put on them so far."""
        residents: dict[int, list[Pod]] = defaultdict(list)
        for pod in (*state.pods_on(rows), *state.leaving):
            residents[pod.row].append(pod)
        for pod, row in asking.tried.items() if asking else ():
            residents[row].append(pod)
        return (self._node(row, residents[row], state) for row in rows.tolist())

    def job(self, gang: Gang, state: ClusterState, starting: Collection[Pod] = ()) -> Json:
        pods, allocated = list(_real(gang.pods.values())), set(starting)
        tasks = {
            pod.uid: self.task(pod, state, TaskStatus.ALLOCATED if pod in allocated else None)
            for pod in pods
        }
        by_status: dict[str, Json] = defaultdict(dict)
        for uid, task in tasks.items():
            by_status[str(task["Status"].value)][uid] = task
        namespace, name = split_key(gang.key)
        by_role = gang.group.role_minimums if gang.group else {}
        taken = total_of([gang.allocated, *(pod.shape.request for pod in starting)])
        return {
            "UID": gang.key,
            "Name": name,
            "Namespace": namespace,
            "Queue": gang.queue.name if gang.queue else "",
            "Priority": gang.priority,
            "MinAvailable": gang.group.min_member if gang.group else 1,
            "TaskMinAvailable": by_role,
            "TaskMinAvailableTotal": sum(by_role.values()),
            "Tasks": tasks,
            "TaskStatusIndex": by_status,
            "Allocated": resource(taken),
            "TotalRequest": resource(total_of(pod.shape.request for pod in pods)),
            "CreationTimestamp": gang.created,
            "Preemptable": gang.is_preemptable,
            "PodGroup": _flattened(self.get(POD_GROUP, gang.key) if gang.group else _group(gang)),
        }

    def queue(self, queue: Queue) -> Json:
        obj = self.get(QUEUE, queue.name)
        return {
            "UID": queue.name,
            "Name": queue.name,
            "Weight": queue.weight,
            "Hierarchy": annotations_of(obj).get(_HIERARCHY, ""),
            "Weights": annotations_of(obj).get(_HIERARCHY_WEIGHTS, ""),
            "Queue": _flattened(obj),
        }

    def session(self, state: ClusterState) -> Json:
        lone = (pod.gang for pod in state.pods.values() if pod.gang.is_lone and pod.gang.key)
        gangs = [*(gang for gang in state.gangs.values() if gang.group), *lone]
        jobs = {gang.key: self.job(gang, state) for gang in gangs if gang.queue}
        nodes = {n["Name"]: n for n in self.nodes(np.flatnonzero(state.nodes.exists), state)}
        return {
            "Jobs": jobs,
            "Nodes": nodes,
            "NodeList": list(nodes),
            "Queues": {name: self.queue(q) for name, q in state.queues.items() if q.version},
            "NamespaceInfo": {j["Namespace"]: {"Name": j["Namespace"]} for j in jobs.values()},
            "RevocableNodes": {name: n for name, n in nodes.items() if n["RevocableZone"]},
        }

    def _node(self, row: int, pods: list[Pod], state: ClusterState) -> Json:
        columns = state.nodes
        obj = self.get(NODE, columns.names[row])
        allocatable = node_allocatable(obj)
        # From the columns, which also have the pods of the trial that is under way.
        used = {name: int(columns.used(name)[row]) for name in allocatable}
        leaving = (pod.shape.request for pod in pods if pod.standing is Standing.LEAVING)
        return {
            "Name": columns.names[row],
            "Node": obj,
            "State": _READY,
            "Allocatable": resource(allocatable),
            "Capacity": resource(amounts_of(obj.get("status", {}).get("capacity")) or allocatable),
            "Used": resource(used),
            "Idle": resource({name: max(n - used[name], 0) for name, n in allocatable.items()}),
            "Releasing": resource(total_of(leaving)),
            "Pipelined": resource({}),
            "Tasks": {pod.key: self.task(pod, state) for pod in pods},
            "RevocableZone": labels_of(obj).get(REVOCABLE_ZONE, ""),
        }


def resource(amounts: Mapping[str, int]) -> Json:
    """Volcano counts pods whole, and every other scalar resource in thousandths."""
    scalars = {
        name: float(amount if name == PODS else amount * 1000)
        for name, amount in amounts.items()
        if name not in (CPU, MEMORY)
    }
    return {
        "MilliCPU": float(amounts.get(CPU, 0)),
        "Memory": float(amounts.get(MEMORY, 0)),
        "ScalarResources": scalars,
        "MaxTaskNum": min(amounts.get(PODS, 0), 2**31),
    }


def _status_of(pod: Pod) -> TaskStatus:
    if pod in pod.gang.tried:
        return TaskStatus.ALLOCATED
    if pod.standing is not Standing.PLACED:
        return _STATUSES[pod.standing]
    if pod.is_binding:
        return TaskStatus.BINDING
    return TaskStatus.RUNNING if pod.running else TaskStatus.BOUND


def _real(pods: Iterable[Pod]) -> Iterator[Pod]:
    """Without the ghosts, which only keep room."""
    return (pod for pod in pods if pod.key != pod.uid)


def _group(lone: Gang) -> Json:
    """Volcano gives every pod a PodGroup, so its extenders count on one."""
    namespace, name = split_key(lone.key)
    spec = {"minMember": 1, "queue": lone.queue.name if lone.queue else names.DEFAULT_QUEUE}
    return {"metadata": {"name": name, "namespace": namespace}, "spec": spec}


def _flattened(obj: Json) -> Json:
    """Go types that embed their metadata with no JSON tag look for its fields at the top."""
    return {**obj.get("metadata", {}), **obj}
