"""Lahar's safety promises as code, over the objects alone: it trusts neither engine nor ledger."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from lahar.api import names
from lahar.api.changes import Change
from lahar.api.evictions import eviction_cause
from lahar.api.kinds import NODE, POD, POD_GROUP, QUEUE
from lahar.api.objects import Json, annotations_of, key_of, make_key
from lahar.api.pods import (
    ENDED_PHASES,
    HostPort,
    host_ports,
    is_terminating,
    node_of,
    phase_of,
    queue_of,
)
from lahar.api.queues import capability_of
from lahar.api.resources import Amounts, add, node_allocatable, pod_request

KINDS_CHECKED = frozenset({NODE, QUEUE, POD_GROUP, POD})


@dataclass(frozen=True, slots=True)
class _Pod:
    key: str
    uid: str
    node: str
    group: str
    queue: str
    role: str
    request: Amounts
    ports: tuple[HostPort, ...]
    holds_room: bool
    is_member: bool


class PromiseChecker:
    """Give it a history, one atomic step at a time. It gathers `violations`, in words.

    A limit is judged when a pod is bound, since a node may shrink or a quota be cut afterwards.
    A `live` scheduler may add to a gang before it hears of a member's loss. That gang is broken,
    not partly committed, so with `live` a gang is judged only until it has once been whole.
    On Kubernetes pods are bound `one_by_one`, and only `partial_gangs` can judge the gangs.
    """

    def __init__(self, *, live: bool = False, one_by_one: bool = False) -> None:
        self.violations: list[str] = []
        self.bindings = 0
        self._limits: dict[tuple[str, str], Amounts] = {}
        self._used: dict[tuple[str, str], Amounts] = defaultdict(dict)
        self._live = live
        self._one_by_one = one_by_one
        self._groups: dict[str, Json] = {}
        self._once_whole: set[str] = set()
        self._pods: dict[str, _Pod] = {}
        self._with_ports: dict[str, dict[str, _Pod]] = defaultdict(dict)  # By node.
        self._in_group: dict[str, dict[str, _Pod]] = defaultdict(dict)

    def observe(self, step: Iterable[Change], *, judge_all: bool = False) -> None:
        """A pod that is created on a node was not bound by Lahar, unless `judge_all` says so."""
        bound = []
        for change in step:
            if change.kind == POD:
                old, new = self._on_pod(change)
                if new and new.holds_room and (not old.node if old else judge_all):
                    bound.append(new)
            elif change.kind in KINDS_CHECKED:
                self._on_other(change)
        self.bindings += len(bound)
        for pod in bound:
            self.violations += self._overbookings(pod)
        if not self._one_by_one:
            for group in dict.fromkeys(pod.group for pod in bound):
                self._judge_gang(group)

    def partial_gangs(self) -> list[str]:
        """The gangs that hold room below their minimum, as none may for long."""
        holding = (key for key, pods in self._in_group.items() if _holds_members(pods.values()))
        return [shortfall for key in holding for shortfall in self._shortfalls(key)]

    def _judge_gang(self, group: str) -> None:
        if group not in self._groups or group in self._once_whole:
            return
        if not _holds_members(self._in_group[group].values()):
            return
        shortfalls = list(self._shortfalls(group))
        self.violations += shortfalls
        if self._live and not shortfalls:
            self._once_whole.add(group)

    def _on_other(self, change: Change) -> None:
        if change.deleted:
            self._limits.pop((change.kind, change.key), None)
            if change.kind == POD_GROUP:
                self._groups.pop(change.key, None)
                self._once_whole.discard(change.key)
        elif change.kind == POD_GROUP:
            spec = self._groups[change.key] = change.object.get("spec", {})
            self._move_gang(change.key, spec.get("queue", names.DEFAULT_QUEUE))
        else:
            limits_of = node_allocatable if change.kind == NODE else capability_of
            self._limits[change.kind, change.key] = limits_of(change.object)

    def _move_gang(self, group: str, queue: str) -> None:
        for pod in [each for each in self._in_group.get(group, {}).values() if each.queue != queue]:
            self._count(pod, -1)
            self._pods[pod.key] = replace(pod, queue=queue)
            self._count(self._pods[pod.key], 1)

    def _on_pod(self, change: Change) -> tuple[_Pod | None, _Pod | None]:
        """The same pod before and after."""
        old = self._pods.pop(change.key, None)
        if old:
            self._count(old, -1)
            if old.uid != change.object["metadata"]["uid"]:
                old = None
        if change.deleted:
            return old, None
        new = self._pods[change.key] = self._read(change.object, old)
        self._count(new, 1)
        if old and old.node and new.node != old.node:
            self.violations.append(f"pod {new.key} was on {old.node}, and is now on {new.node!r}")
        if eviction_cause(change.object) == "":
            self.violations.append(f"pod {new.key} is evicted with no cause on record")
        return old, new

    def _read(self, pod: Json, old: _Pod | None) -> _Pod:
        metadata, annotations = pod["metadata"], annotations_of(pod)
        name = annotations.get(names.GROUP_NAME)
        group = make_key(metadata["namespace"], name) if name else ""
        queue = queue_of(pod)
        if old and old.node and old.group == group:
            queue = old.queue
        elif group in self._groups:
            queue = self._groups[group].get("queue", names.DEFAULT_QUEUE)
        is_ours = group or pod["spec"].get("schedulerName") in names.ALL_SCHEDULER_NAMES
        has_ended, node = phase_of(pod) in ENDED_PHASES, node_of(pod)
        return _Pod(
            key=key_of(pod),
            uid=metadata["uid"],
            node=node,
            group=group,
            queue=queue if is_ours else "",
            role=annotations.get(names.TASK_SPEC, ""),
            request=old.request if old else pod_request(pod["spec"]),
            ports=tuple(host_ports(pod["spec"])),
            holds_room=bool(node) and not has_ended,
            is_member=has_ended or (bool(node) and not is_terminating(pod)),
        )

    def _count(self, pod: _Pod, times: int) -> None:
        indexes = [self._in_group[pod.group]] if pod.group else []
        if pod.holds_room:
            add(self._used[NODE, pod.node], pod.request, times)
            add(self._used[QUEUE, pod.queue], pod.request, times)
            indexes += [self._with_ports[pod.node]] if pod.ports else []
        for index in indexes:
            if times > 0:
                index[pod.key] = pod
            else:
                del index[pod.key]

    def _overbookings(self, pod: _Pod) -> Iterator[str]:
        for resource in pod.request:
            for place, if_unset in (((NODE, pod.node), 0), ((QUEUE, pod.queue), None)):
                used = self._used[place].get(resource, 0)
                limit = self._limits.get(place, {}).get(resource, if_unset)
                if limit is not None and used > limit:
                    yield f"{' '.join(place)} has {resource} {used} of {limit}, with {pod.key}"
        for other in self._with_ports[pod.node].values() if pod.ports else ():
            clash = any(mine.clashes_with(its) for mine in pod.ports for its in other.ports)
            if clash and other.key != pod.key:
                yield f"pods {pod.key} and {other.key} share a host port on {pod.node}"

    def _shortfalls(self, group: str) -> Iterator[str]:
        if (spec := self._groups.get(group)) is None:
            return
        roles = [pod.role for pod in self._in_group[group].values() if pod.is_member]
        minimum, by_role = spec.get("minMember", 0), spec.get("minTaskMember", {})
        if len(roles) < minimum:
            yield f"gang {group} has {len(roles)} of its minimum of {minimum}"
        elif sum(by_role.values()) <= minimum:
            for role, needed in by_role.items():
                if roles.count(role) < needed:
                    yield f"gang {group} has {roles.count(role)} of its {needed} {role} pods"


def _holds_members(pods: Iterable[_Pod]) -> bool:
    return any(pod.holds_room and pod.is_member for pod in pods)


def check_snapshot(objects: Iterable[Json]) -> list[str]:
    """What is overbooked, and which gangs are partial, in a cluster as it stands."""
    checker = PromiseChecker()
    ordered = sorted(objects, key=lambda obj: obj["kind"] == POD)
    checker.observe((Change(obj["kind"], key_of(obj), obj) for obj in ordered), judge_all=True)
    return checker.violations
