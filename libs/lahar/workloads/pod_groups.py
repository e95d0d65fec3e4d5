"""Automatic PodGroups, for the pods of Kubernetes' own controllers and for plain pods."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lahar.api import kinds, names
from lahar.api.changes import WRITES_PER_STEP, Annotate, Change, Create, Delete, Replace, Write
from lahar.api.errors import shorten
from lahar.api.events import warning_event
from lahar.api.group_terms import has_terms_of, is_for_pod_group, topology_in, with_terms_of
from lahar.api.kinds import ALL_KINDS, NAMESPACE, POD, POD_GROUP
from lahar.api.objects import (
    Json,
    annotations_of,
    controller_of,
    make_key,
    owner_reference,
    split_key,
    version_of,
)
from lahar.api.pods import ENDED_PHASES, group_key_of, is_terminating, node_of, phase_of
from lahar.api.resources import Amounts, add, pod_request, quantities_of
from lahar.api.selectors import is_integer
from lahar.api.work_queue import WorkQueue
from lahar.workloads.retries import Retries

_PREFIX = "podgroup-"
_AUTOMATIC_NAME = re.compile(f"{_PREFIX}[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}")
_OWNER_KINDS = (kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.BATCH_JOB)
_OWNER_TYPES = {(ALL_KINDS[kind].api_version, ALL_KINDS[kind].api_name) for kind in _OWNER_KINDS}
_KEPT_CURRENT = ("minMember", "minResources", "priorityClassName", "queue")
_LARGEST_NUMBER = 2**31 - 1


class _Member(NamedTuple):
    uid: str
    version: str
    group: str
    is_annotated: bool
    is_live: bool
    has_node: bool
    owner: Json  # The pod itself, if nothing controls it.
    annotations: Mapping[str, str]
    request: Amounts
    priority_class: str


class _Group(NamedTuple):
    uid: str
    version: str
    spec: Json
    metadata: Json
    is_outdated: bool = False  # Its Replace may lose to a status write, and is then due again.


class PodGroupController:
    """The pods of one owner share the group `podgroup-OWNER_UID`, which goes with its last pod."""

    kinds = frozenset({NAMESPACE, POD, POD_GROUP, *_OWNER_KINDS})

    def __init__(self) -> None:
        self._pods: dict[str, _Member] = {}
        self._members: dict[str, dict[str, _Member]] = {}
        self._groups: dict[str, _Group] = {}
        self._owners: dict[str, Mapping[str, str]] = {}  # Their annotations, by UID.
        self._namespace_queues: dict[str, str] = {}
        self._work: WorkQueue[str] = WorkQueue()
        self._retries: Retries[str] = Retries(self._work)
        self._events: list[Write] = []

    def observe(self, change: Change) -> None:
        if change.kind == POD:
            self._on_pod(change)
        elif change.kind == POD_GROUP:
            self._on_group(change)
        elif change.kind == NAMESPACE:
            self._namespace_queues.pop(change.key, None)
            if not change.deleted and (
                queue := annotations_of(change.object).get(names.POD_QUEUE_NAME)
            ):
                self._namespace_queues[change.key] = queue
        else:
            uid = change.object["metadata"]["uid"]
            self._owners.pop(uid, None)
            if not change.deleted:
                self._owners[uid] = annotations_of(change.object)
            if (group := _group_key(split_key(change.key)[0], uid)) in self._members:
                self._work.add(group)

    def step(self, now: float) -> list[Write]:
        writes, self._events = self._events, []
        self._retries.begin_step()
        while len(writes) < WRITES_PER_STEP and (key := self._work.pop(now)):
            if not self._retries.holds_back(key, now):
                writes += self._retries.note(key, list(self._reconcile(key, now)), now)
        return writes

    def next_due(self) -> float | None:
        return 0.0 if self._events else self._work.next_due()

    def refused(self, write: Write, message: str, now: float) -> None:
        if (key := self._retries.refused(write, message, now)) and key in self._members:
            self._warn(key, message, now)

    def _warn(self, key: str, cause: str, now: float) -> None:
        pod_key, pod = next(reversed(self._members[key].items()))
        message = f"cannot give it a PodGroup: {cause}"
        self._events.append(
            Create(warning_event(POD, pod_key, pod.uid, "FailedCreate", message, now))
        )

    def _reconcile(self, key: str, now: float) -> Iterator[Write]:
        members, group = self._members.get(key, {}), self._groups.get(key)
        if not members:
            if group:
                yield Delete(POD_GROUP, key, group.uid)
            return
        # The newest speaks for all: a StatefulSet's or a DaemonSet's template may have changed.
        pod = next((each for each in reversed(members.values()) if each.is_live), None)
        if not pod:
            return
        owner = pod.owner
        is_mirrored_kind = (owner["apiVersion"], owner["kind"]) in _OWNER_TYPES
        if is_mirrored_kind and owner["uid"] not in self._owners:
            return  # It may state a minimum, and its watch may be behind that of pods.

        given = {**self._owners.get(owner["uid"], {}), **pod.annotations}
        try:
            wanted = self._wanted(key, pod, given)
        except ValueError as error:
            # A guess would start part of a gang, or spread it over the whole network.
            self._warn(key, str(error), now)
            return
        if not group:
            yield Create(wanted)
            return
        # Moving placed pods could take their new queue past its capability.
        if any(each.has_node for each in members.values()):
            wanted["spec"]["queue"] = group.spec.get("queue", names.DEFAULT_QUEUE)
        if changed := _changes_to(group, wanted):
            self._groups[key] = group._replace(is_outdated=True)
            yield Replace(wanted | changed, group.version)
            return
        for pod_key, member in members.items():
            if member.is_live and not member.is_annotated:
                yield Annotate(POD, pod_key, {names.GROUP_NAME: split_key(key)[1]}, member.version)

    def _wanted(self, key: str, pod: _Member, given: dict[str, str]) -> Json:
        """Raises ValueError for an annotation that cannot be read."""
        namespace, name = split_key(key)
        if not _is_count(minimum := given.get(names.GROUP_MIN_MEMBER, "1")):
            raise ValueError(f"{names.GROUP_MIN_MEMBER} is {shorten(minimum)!r}, not a count")
        min_member = min(int(minimum), _LARGEST_NUMBER) or 1
        min_resources: Amounts = {}
        add(min_resources, pod.request, min_member)
        default_queue = self._namespace_queues.get(namespace, names.DEFAULT_QUEUE)
        queue = given.get(names.POD_QUEUE_NAME) or given.get(names.QUEUE_NAME) or default_queue
        spec: Json = {
            "queue": default_queue if queue == names.DEFAULT_QUEUE else queue,
            "minMember": min_member,
            "minResources": quantities_of(min_resources),
        }
        if pod.priority_class:
            spec["priorityClassName"] = pod.priority_class
        if topology := topology_in(given):
            spec["networkTopology"] = topology
        metadata = {"namespace": namespace, "name": name, "ownerReferences": [pod.owner]}
        return {
            "apiVersion": ALL_KINDS[POD_GROUP].api_version,
            "kind": POD_GROUP,
            "metadata": metadata | {"annotations": given},
            "spec": spec,
        }

    def _on_group(self, change: Change) -> None:
        key = change.key
        if not _AUTOMATIC_NAME.fullmatch(split_key(key)[1]):
            return
        if change.update:
            if group := self._groups.get(key):
                self._groups[key] = group._replace(version=change.update.version)
                if group.is_outdated:
                    self._work.add(key)
            return
        self._groups.pop(key, None)
        obj = change.object
        if not change.deleted:
            metadata = obj["metadata"]
            self._groups[key] = _Group(
                metadata["uid"], version_of(obj), obj.get("spec", {}), metadata
            )
        self._work.add(key)

    def _on_pod(self, change: Change) -> None:
        key, old = change.key, self._pods.get(change.key)
        if not change.update:
            new = None if change.deleted else _read_member(change.object)
        elif old:
            is_live = old.is_live and change.update.pod_phase not in ENDED_PHASES
            has_node = bool(change.update.node)
            new = old._replace(version=change.update.version, is_live=is_live, has_node=has_node)
        else:
            return
        if old and (not new or new.group != old.group):
            del self._pods[key], self._members[old.group][key]
            if not self._members[old.group]:
                del self._members[old.group]
                self._work.add(old.group)
        if new:
            self._pods[key] = self._members.setdefault(new.group, {})[key] = new
            if not old or not new.is_annotated or new.annotations != old.annotations:
                self._work.add(new.group)


def _changes_to(group: _Group, wanted: Json) -> Json | None:
    given, stored = annotations_of(wanted), group.metadata.get("annotations", {})
    has_spec = all(group.spec.get(field) == wanted["spec"].get(field) for field in _KEPT_CURRENT)
    if has_spec and has_terms_of(given, stored):
        return None
    others = {field: value for field, value in group.spec.items() if field not in _KEPT_CURRENT}
    # One that came from no annotation is a webhook's, and stays.
    if names.TOPOLOGY_MODE in stored or names.TOPOLOGY_TIER in stored:
        others.pop("networkTopology", None)
    metadata = group.metadata | {"annotations": with_terms_of(given, stored)}
    return {"metadata": metadata, "spec": others | wanted["spec"]}


def _group_key(namespace: str, owner_uid: str) -> str:
    return make_key(namespace, f"{_PREFIX}{owner_uid}")


def _read_member(pod: Json) -> _Member | None:
    """None for another scheduler's pod, and for one whose PodGroup is someone else's work."""
    metadata, spec, named = pod["metadata"], pod["spec"], group_key_of(pod)
    if spec.get("schedulerName") not in names.SCHEDULER_NAMES:
        return None
    by = controller_of(pod) or metadata | {"apiVersion": "v1", "kind": POD}
    group = _group_key(metadata["namespace"], by["uid"])
    # An orphaned pod keeps the group of the owner that it had.
    if named and named != group:
        if not _AUTOMATIC_NAME.fullmatch(annotations_of(pod)[names.GROUP_NAME]):
            return None
        group = named
    return _Member(
        uid=metadata["uid"],
        version=version_of(pod),
        group=group,
        is_annotated=bool(named),
        is_live=not is_terminating(pod) and phase_of(pod) not in ENDED_PHASES,
        has_node=bool(node_of(pod)),
        owner=owner_reference(by["apiVersion"], by["kind"], by["name"], by["uid"]),
        annotations={k: v for k, v in annotations_of(pod).items() if is_for_pod_group(k)},
        request=pod_request(spec),
        priority_class=spec.get("priorityClassName", ""),
    )


def _is_count(text: str) -> bool:
    return is_integer(text) and int(text) >= 0
