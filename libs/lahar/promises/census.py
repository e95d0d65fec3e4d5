"""Who is where, and what each node and queue has and allows, as of the last change."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from lahar.api import names
from lahar.api.changes import Change
from lahar.api.devices.cards import (
    UNKNOWN_CARD,
    Card,
    Inventory,
    Load,
    Share,
    Shares,
    deck_of,
    overbooked,
)
from lahar.api.devices.families import (
    charge_for,
    held_request,
    inventory_of,
    shares_of,
    wants_cards,
)
from lahar.api.holds import hold_key
from lahar.api.kinds import NODE, POD_GROUP, QUEUE
from lahar.api.objects import Json, annotations_of, key_of, labels_of, make_key
from lahar.api.pods import (
    ENDED_PHASES,
    HostPort,
    host_ports,
    is_preemptable,
    is_terminating,
    node_of,
    phase_of,
    queue_of,
)
from lahar.api.queue_tree import Terms, ancestors_of, terms_of
from lahar.api.resources import Amounts, add, node_allocatable, pod_request

Place = tuple[str, str]  # A node or a queue: its kind and its name.

_AMOUNTS = ("memory", "cores", "cpus")  # Of a card.


@dataclass(slots=True)
class Pod:
    key: str
    uid: str
    node: str
    group: str
    queue: str  # Empty for another scheduler's.
    role: str
    request: Amounts
    shares: Shares
    labels: Mapping[str, str]
    ports: tuple[HostPort, ...]
    holds_room: bool
    is_member: bool
    is_protected: bool
    has_estimate: bool

    @property
    def hold_key(self) -> str:
        return hold_key(self.group or self.key, is_lone_pod=not self.group)

    def clashes_with(self, other: "Pod") -> bool:
        return other.key != self.key and any(
            mine.clashes_with(its) for mine in self.ports for its in other.ports
        )


class Group(NamedTuple):
    queue: str
    minimum: int
    role_minimums: dict[str, int]
    is_protected: bool
    has_estimate: bool


class Census:
    """A queue's use includes its descendants'. A protection counts only if it was always there."""

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.groups: dict[str, Group] = {}
        self.queues: dict[str, Terms] = {}
        self.used: dict[Place, Amounts] = defaultdict(dict)
        self.with_ports: dict[str, dict[str, Pod]] = defaultdict(dict)  # By node.
        self.with_shares: dict[str, dict[str, Pod]] = defaultdict(dict)  # By node.
        self.in_group: dict[str, dict[str, Pod]] = defaultdict(dict)
        self.terminating: dict[str, Pod] = {}  # Those that still hold room.
        self._limits: dict[Place, Amounts] = {}
        self._inventories: dict[str, Inventory] = {}
        self._lines: dict[str, list[Place]] = {}
        self._is_tree_stale = False

    def line_of(self, queue: str) -> list[Place]:
        """It and its ancestors. A cycle has no top, so each of its queues stands alone."""
        if queue not in self._lines:
            above = (ancestors_of(queue, self.queues) if queue in self.queues else None) or []
            is_in_cycle = above and self.queues[above[-1]].parent in (queue, *above)
            self._lines[queue] = [
                (QUEUE, each) for each in (queue, *(() if is_in_cycle else above))
            ]
        return self._lines[queue]

    def places_of(self, pod: Pod) -> list[Place]:
        return [(NODE, pod.node), *self.line_of(pod.queue)]

    def is_limited(self, place: Place) -> bool:
        return place[0] == NODE or bool(self._limits.get(place))

    def excesses(self, place: Place, resources: Iterable[str], more: Amounts) -> Iterator[str]:
        """Each limit that the place would be over, with that much more in use."""
        used, limits = self.used[place], self._limits.get(place, {})
        if_unset = 0 if place[0] == NODE else None
        for resource in resources:
            total = used.get(resource, 0) + more.get(resource, 0)
            if (limit := limits.get(resource, if_unset)) is not None and total > limit:
                yield f"{resource} {total} of {limit}"

    def shares_on(self, node: str, but: Container[str] = ()) -> list[Share]:
        pods = self.with_shares[node].values()
        return [share for pod in pods if pod.key not in but for share in pod.shares]

    def card_excesses(self, node: str, asked: Shares, others: Iterable[Share]) -> Iterator[str]:
        """Each of the asked cards that would not bear all of these shares."""
        inventory = self._inventories.get(node, Inventory())
        deck = deck_of(inventory, [*asked, *others])
        named = [(card.family, name) for name, (card, _) in zip(inventory.ids, deck, strict=True)]
        over = {named[place]: deck[place] for place in overbooked(deck)}
        for family, name in dict.fromkeys((share.family, share.card) for share in asked):
            if (family, name) in over:
                yield f"the card {name} overbooked ({_describe(*over[family, name])})"
            elif (family, name) not in named and name != UNKNOWN_CARD:
                yield f"no card {name}"

    def shortfalls(self, key: str, members: Iterable[Pod]) -> Iterator[str]:
        if (group := self.groups.get(key)) is None:
            return
        roles = [pod.role for pod in members]
        if len(roles) < group.minimum:
            yield f"gang {key} has {len(roles)} of its minimum of {group.minimum}"
        elif sum(group.role_minimums.values()) <= group.minimum:
            for role, needed in group.role_minimums.items():
                if roles.count(role) < needed:
                    yield f"gang {key} has {roles.count(role)} of its {needed} {role} pods"

    def members_of(self, group: str) -> list[Pod]:
        return [pod for pod in self.in_group.get(group, {}).values() if pod.is_member]

    def on_pod(self, change: Change) -> tuple[Pod | None, Pod | None]:
        """The same pod before and after."""
        old = self.pods.pop(change.key, None)
        if old:
            self._count(old, -1)
            if old.uid != change.object["metadata"]["uid"]:
                old = None
        if change.deleted:
            return old, None
        new = self.pods[change.key] = self._read(change.object, old)
        self._count(new, 1)
        return old, new

    def on_other(self, change: Change) -> None:
        if change.kind == POD_GROUP:
            self._on_group(change)
        elif change.kind == QUEUE:
            self._on_queue(change)
        elif change.deleted:
            self._limits.pop((NODE, change.key), None)
            self._inventories.pop(change.key, None)
        else:
            self._inventories[change.key] = inventory_of(change.object)
            self._limits[NODE, change.key] = node_allocatable(change.object)

    def end_step(self) -> None:
        """Call this before reading any queue's sums."""
        if not self._is_tree_stale:
            return
        self._is_tree_stale = False
        self._lines.clear()
        for place in [each for each in self.used if each[0] == QUEUE]:
            del self.used[place]
        for pod in self.pods.values():
            for place in self.line_of(pod.queue) if pod.holds_room else ():
                add(self.used[place], pod.request)

    def _on_queue(self, change: Change) -> None:
        old = self.queues.pop(change.key, None)
        self._limits.pop((QUEUE, change.key), None)
        if not change.deleted:
            self.queues[change.key] = terms_of(change.object)
            self._limits[QUEUE, change.key] = self.queues[change.key].capability
        new = self.queues.get(change.key)
        self._is_tree_stale |= (old and old.parent) != (new and new.parent)

    def _on_group(self, change: Change) -> None:
        old = self.groups.pop(change.key, None)
        if change.deleted:
            return
        obj, spec = change.object, change.object.get("spec", {})
        group = self.groups[change.key] = Group(
            queue=spec.get("queue", names.DEFAULT_QUEUE),
            minimum=spec.get("minMember", 0),
            role_minimums=spec.get("minTaskMember", {}),
            is_protected=(not old or old.is_protected) and not is_preemptable(obj),
            has_estimate=names.RUNNING_ESTIMATE in annotations_of(obj),
        )
        pods = self.in_group.get(change.key, {}).values()
        for pod in [each for each in pods if each.queue != group.queue]:
            self._count(pod, -1)
            self.pods[pod.key] = replace(pod, queue=group.queue)
            self._count(self.pods[pod.key], 1)

    def _read(self, pod: Json, old: Pod | None) -> Pod:
        metadata, annotations = pod["metadata"], annotations_of(pod)
        name = annotations.get(names.GROUP_NAME)
        group = make_key(metadata["namespace"], name) if name else ""
        queue = queue_of(pod)
        if old and old.node and old.group == group:
            queue = old.queue
        elif group in self.groups:
            queue = self.groups[group].queue
        is_ours = group or pod["spec"].get("schedulerName") in names.ALL_SCHEDULER_NAMES
        has_ended, node = phase_of(pod) in ENDED_PHASES, node_of(pod)
        request = old.request if old else pod_request(pod["spec"])
        shares: Shares = ()
        if node and wants_cards(request):
            request, shares = held_request(pod), shares_of(pod)
        return Pod(
            key=key_of(pod),
            uid=metadata["uid"],
            node=node,
            group=group,
            queue=queue if is_ours else "",
            role=annotations.get(names.TASK_SPEC, ""),
            request=request,
            shares=shares,
            labels=labels_of(pod),
            ports=tuple(host_ports(pod["spec"])),
            holds_room=bool(node) and not has_ended,
            is_member=has_ended or (bool(node) and not is_terminating(pod)),
            is_protected=(not old or old.is_protected) and not is_preemptable(pod),
            has_estimate=names.RUNNING_ESTIMATE in annotations,
        )

    def _count(self, pod: Pod, times: int) -> None:
        indexes = [self.in_group[pod.group]] if pod.group else []
        if pod.holds_room:
            for place in self.places_of(pod):
                add(self.used[place], pod.request, times)
            indexes += [self.with_ports[pod.node]] if pod.ports else []
            indexes += [self.with_shares[pod.node]] if pod.shares else []
            indexes += [] if pod.is_member else [self.terminating]
        for index in indexes:
            if times > 0:
                index[pod.key] = pod
            else:
                del index[pod.key]


def summed_at(place: Place, request: Amounts, shares: Shares) -> Amounts:
    """On a node, shares are judged by card: its sums may include a card that has gone."""
    dealt = charge_for(shares) if shares else {}
    if place[0] != NODE:
        return request | dealt
    return {name: amount for name, amount in request.items() if name not in dealt}


def _describe(card: Card, load: Load) -> str:
    parts = [f"{load.users} of {1 if load.is_exclusive else card.slots} shares"]
    parts += (f"{n} {getattr(load, n)} of {getattr(card, n)}" for n in _AMOUNTS if getattr(load, n))
    parts += (f"layout {name}" for name in sorted(load.layouts))
    return ", ".join([*parts, *(f"piece {name}" for name in load.pieces)])
