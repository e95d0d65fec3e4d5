"""What Kubernetes' own controllers would delete: orphans, stranded pods, and old ended ones."""

from collections import OrderedDict
from typing import NamedTuple

from lahar.api.changes import WRITES_PER_STEP, Change, Delete, Write
from lahar.api.kinds import KINDS, NODE, POD
from lahar.api.names import AGENT_SCHEDULER
from lahar.api.objects import Json
from lahar.api.pods import ENDED_PHASES, group_key_of, node_of, phase_of
from lahar.api.work_queue import WorkQueue

# A pod may name a node that has yet to be registered.
_UNKNOWN_NODE_GRACE = 40.0
# As kube-controller-manager's --terminated-pod-gc-threshold.
ENDED_PODS_KEPT = 12_500
_OWNER_KINDS = {(kind.api_version, kind.name) for kind in KINDS.values()}


class _Entry(NamedTuple):
    kind: str
    key: str
    owners: tuple[str, ...]


class OrphanCollector:
    """Deletes an object once all of its owners are gone."""

    kinds = frozenset(KINDS)

    def __init__(self) -> None:
        self._live: dict[str, _Entry] = {}  # By UID.
        self._dependents: dict[str, dict[str, None]] = {}
        self._work: WorkQueue[str] = WorkQueue()

    def observe(self, change: Change) -> None:
        if change.update:
            return
        metadata = change.object["metadata"]
        uid, owners = metadata["uid"], () if change.deleted else _owners_in(metadata)
        old = self._live.get(uid)
        if old and old.owners == owners and not change.deleted:
            return
        for owner in old.owners if old else ():
            self._dependents[owner].pop(uid, None)
            if not self._dependents[owner]:
                del self._dependents[owner]
        if change.deleted:
            self._live.pop(uid, None)
            # PodGroups before pods, or the scheduler would see a gang lose its members.
            dependents = self._dependents.get(uid, ())
            for dependent in sorted(dependents, key=lambda each: self._live[each].kind == POD):
                self._work.add(dependent)
            return
        self._live[uid] = _Entry(change.kind, change.key, owners)
        for owner in owners:
            self._dependents.setdefault(owner, {})[uid] = None
            if owner not in self._live:
                self._work.add(uid)

    def step(self, now: float) -> list[Write]:
        writes: list[Write] = []
        while len(writes) < WRITES_PER_STEP and (uid := self._work.pop(now)):
            entry = self._live.get(uid)
            if entry and entry.owners and not any(owner in self._live for owner in entry.owners):
                writes.append(Delete(entry.kind, entry.key, uid))
        return writes

    def next_due(self) -> float | None:
        return self._work.next_due()


def _owners_in(metadata: Json) -> tuple[str, ...]:
    """Empty if any owner is of a kind that Lahar does not store, and so cannot know to be gone."""
    references = metadata.get("ownerReferences", ())
    owners = [
        each["uid"] for each in references if (each["apiVersion"], each["kind"]) in _OWNER_KINDS
    ]
    return tuple(dict.fromkeys(owners)) if len(owners) == len(references) else ()


class StrandedPodCollector:
    """Removes the pods of a node that is gone, since nothing else will."""

    kinds = frozenset({NODE, POD})

    def __init__(self) -> None:
        self._nodes: set[str] = set()
        self._node_of: dict[str, str] = {}
        self._uids_on: dict[str, dict[str, str]] = {}  # By node, then by the pod's key.
        self._unknown: dict[str, None] = {}
        self._work: WorkQueue[str] = WorkQueue()

    def observe(self, change: Change) -> None:
        key = change.key
        if change.kind == NODE:
            (self._nodes.discard if change.deleted else self._nodes.add)(key)
            self._unknown.pop(key, None)
            if change.deleted:
                self._work.add(key)
        elif change.deleted:
            if node := self._node_of.pop(key, None):
                del self._uids_on[node][key]
                if not self._uids_on[node]:
                    del self._uids_on[node]
        elif update := change.update:
            self._note(key, update.uid, update.node)
        else:
            self._note(key, change.object["metadata"]["uid"], node_of(change.object))

    def _note(self, key: str, uid: str, node: str) -> None:
        if node and key not in self._node_of:
            self._node_of[key] = node
            self._uids_on.setdefault(node, {})[key] = uid
            if node not in self._nodes:
                self._unknown[node] = None

    def step(self, now: float) -> list[Write]:
        for name in self._unknown:
            self._work.add_at(name, now + _UNKNOWN_NODE_GRACE)
        self._unknown.clear()
        writes: list[Write] = []
        while len(writes) < WRITES_PER_STEP and (node := self._work.pop(now)):
            stranded = {} if node in self._nodes else self._uids_on.get(node, {})
            writes += [Delete(POD, key, uid, force=True) for key, uid in stranded.items()]
        return writes

    def next_due(self) -> float | None:
        return 0.0 if self._unknown else self._work.next_due()


class EndedPodCollector:
    """Of the agent pods that have ended and that nothing owns, keeps those that ended last.

    A listing shows pods in the order of their last changes, so that order outlives a restart.
    """

    kinds = frozenset({POD})

    def __init__(self, kept: int) -> None:
        self._kept = kept
        # They go many at a time, or each pod that ends would cost a write of its own.
        self._most = kept + kept // 100
        self._unended: set[str] = set()
        self._ended: OrderedDict[str, str] = OrderedDict()  # The UID of each.

    def observe(self, change: Change) -> None:
        key = change.key
        if update := change.update:
            if key in self._unended or key in self._ended:
                self._note(key, update.uid, update.pod_phase)
        elif not change.deleted and _is_lone_agent_pod(pod := change.object):
            self._note(key, pod["metadata"]["uid"], phase_of(pod))
        else:
            self._unended.discard(key)
            self._ended.pop(key, None)

    def _note(self, key: str, uid: str, phase: str) -> None:
        if phase in ENDED_PHASES:
            self._unended.discard(key)
            self._ended[key] = uid
        else:
            self._unended.add(key)
            self._ended.pop(key, None)

    def step(self, now: float) -> list[Write]:
        if len(self._ended) <= self._most:
            return []
        count = min(len(self._ended) - self._kept, WRITES_PER_STEP)
        return [Delete(POD, *self._ended.popitem(last=False), force=True) for _ in range(count)]

    def next_due(self) -> float | None:
        return 0.0 if len(self._ended) > self._most else None


def _is_lone_agent_pod(pod: Json) -> bool:
    if pod["spec"].get("schedulerName") != AGENT_SCHEDULER:
        return False
    return not pod["metadata"].get("ownerReferences") and not group_key_of(pod)
