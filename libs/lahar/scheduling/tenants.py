"""The pods that are placed, as NumPy columns: those that might be evicted, or waited for."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows, padded
from lahar.scheduling.records import NO_ROW, Gang, Pod, Queue, Standing, index_of, is_within
from lahar.scheduling.shapes import Shape

K = TypeVar("K", bound=Hashable)


class Sort(NamedTuple):
    """Pods of which the rules between queues all say the same."""

    queue: Queue | None
    resources: tuple[str, ...]


class Codes(Generic[K]):
    """Small numbers for the keys that are in use."""

    def __init__(self) -> None:
        self.of: dict[K, int] = {}
        self._keys: list[K | None] = []
        self._users: list[int] = []
        self._spare: list[int] = []

    def __len__(self) -> int:
        return len(self._keys)

    def take(self, key: K) -> int:
        if (code := self.of.get(key)) is None:
            if not self._spare:
                self._spare.append(len(self._keys))
                self._keys.append(None)
                self._users.append(0)
            code = self.of[key] = self._spare.pop()
            self._keys[code] = key
        self._users[code] += 1
        return code

    def give_back(self, code: int) -> None:
        self._users[code] -= 1
        if not self._users[code] and (key := self._keys[code]) is not None:
            del self.of[key]
            self._keys[code] = None
            self._spare.append(code)


class Tenants:
    """Each column has one item a slot. A spare slot's row is NO_ROW."""

    def __init__(self) -> None:
        self.pods: dict[int, Pod] = {}
        self.slot_of: dict[Pod, int] = {}
        self.sorts: Codes[Sort] = Codes()
        self.gangs: Codes[Gang | Pod] = Codes()  # A lone pod stands for its own gang.
        self.row: Rows = np.zeros(0, np.intp)
        self.sort: Rows = np.zeros(0, np.intp)
        self.gang: Rows = np.zeros(0, np.intp)
        self.priority: Rows = np.zeros(0, np.intp)
        self.task_priority: Rows = np.zeros(0, np.intp)
        self.index: Rows = np.zeros(0, np.intp)
        self.started: Floats = np.zeros(0)
        self.ends: Floats = np.zeros(0)  # Infinity with no estimate.
        self.is_preemptable: Mask = np.zeros(0, bool)
        self.is_permanent: Mask = np.zeros(0, bool)
        self.has_cards: Mask = np.zeros(0, bool)
        self.surplus: Rows = np.zeros(0, np.intp)  # By gang: its members beyond its minimum.
        self._requests: dict[str, Floats] = {}
        self._spare_slots: list[int] = []

    def __len__(self) -> int:
        return len(self.slot_of)

    def request(self, resource: str) -> Floats:
        if resource not in self._requests:
            asked = {name for sort in self.sorts.of for name in sort.resources}
            self._requests = {name: each for name, each in self._requests.items() if name in asked}
            self._requests[resource] = np.zeros(len(self.row))
        return self._requests[resource]

    def on(self, nodes: Mask) -> Mask:
        """The pods on some nodes."""
        on_nodes: Mask = np.append(nodes, False)[self.row]  # NO_ROW is the last item.
        return on_nodes

    def in_tree_of(self, top: Queue | None) -> Mask:
        """The pods of a queue and of its descendants."""
        is_inside = np.zeros(len(self.sorts) + 1, bool)
        for (queue, _), code in self.sorts.of.items():
            is_inside[code] = is_within(queue, top)
        inside: Mask = is_inside[self.sort] & (self.row != NO_ROW)
        return inside

    def pods_at(self, slots: Rows) -> list[Pod]:
        return [self.pods[slot] for slot in slots.tolist()]

    def slots_of(self, pods: Iterable[Pod]) -> list[int]:
        """Of those that have one."""
        return [self.slot_of[pod] for pod in pods if pod in self.slot_of]

    def shares(self, slots: Rows, total: Mapping[str, int]) -> Floats:
        """Each pod's largest share of any of the cluster's resources."""
        shares = np.zeros(len(slots))
        for name, column in self._requests.items():
            np.maximum(shares, column[slots] / total.get(name, np.inf), out=shares)
        return shares

    def refresh(self, moved: Iterable[Pod], live: Mapping[str, Pod], now: float) -> None:
        placed = []
        gangs: dict[Gang, None] = {}
        for pod in moved:
            gangs[pod.gang] = None
            if pod in self.slot_of:
                self._vacate(pod)
            if pod.standing is Standing.PLACED and live.get(pod.key) is pod:
                placed.append(pod)
        if placed:
            self._fill(placed, now)
        for gang in gangs:
            if (code := self.gangs.of.get(gang)) is not None:
                self.surplus[code] = gang.members - (gang.group.min_member if gang.group else 0)

    def _vacate(self, pod: Pod) -> None:
        slot = self.slot_of.pop(pod)
        del self.pods[slot]
        self.row[slot] = NO_ROW
        self.sorts.give_back(self.sort.item(slot))
        self.gangs.give_back(self.gang.item(slot))
        self._spare_slots.append(slot)

    def _fill(self, pods: list[Pod], now: float) -> None:
        while len(self._spare_slots) < len(pods):
            self._grow()
        by_shape: dict[Shape, list[int]] = defaultdict(list)
        facts = []
        for pod in pods:
            slot = self.slot_of[pod] = self._spare_slots.pop()
            self.pods[slot], gang = pod, pod.gang
            by_shape[pod.shape].append(slot)
            self.has_cards[slot] = bool(pod.shares)
            started = pod.started = now if pod.started is None else pod.started
            facts.append(
                (
                    slot,
                    pod.row,
                    self.sorts.take(Sort(gang.queue, tuple(pod.shape.request))),
                    self.gangs.take(pod if gang.is_lone else gang),
                    rank_of(pod),
                    pod.priority,
                    min(index_of(pod), 2**31),
                    started,
                    np.inf if gang.estimate is None else started + gang.estimate,
                    pod.is_preemptable and gang.is_preemptable,
                    pod.is_permanent,
                )
            )
        listed, *values = zip(*facts, strict=True)
        slots = np.array(listed)
        for column, each in zip(self._columns(), values, strict=True):
            column[slots] = each
        self.surplus[self.gang[slots]] = 0
        for amounts in self._requests.values():
            amounts[slots] = 0
        for shape, like in by_shape.items():
            for name, amount in shape.request.items():
                self.request(name)[like] = amount

    def _columns(self) -> tuple[Rows | Floats | Mask, ...]:
        ranks = (self.priority, self.task_priority, self.index)
        on_time = (self.started, self.ends, self.is_preemptable, self.is_permanent)
        return (self.row, self.sort, self.gang, *ranks, *on_time)

    def _grow(self) -> None:
        old = len(self.row)
        size = old + max(old // 2, 64)
        self.row, self.sort = padded(self.row, size), padded(self.sort, size)
        self.gang, self.priority = padded(self.gang, size), padded(self.priority, size)
        self.task_priority, self.index = padded(self.task_priority, size), padded(self.index, size)
        self.started, self.ends = padded(self.started, size), padded(self.ends, size)
        self.is_preemptable = padded(self.is_preemptable, size)
        self.has_cards = padded(self.has_cards, size)
        self.is_permanent, self.surplus = (
            padded(self.is_permanent, size),
            padded(self.surplus, size),
        )
        self._requests = {name: padded(column, size) for name, column in self._requests.items()}
        self.row[old:] = NO_ROW
        self._spare_slots[:0] = reversed(range(old, size))


def rank_of(pod: Pod) -> int:
    """Its priority as a victim. Lone pods may share a gang, but not its priority."""
    return pod.gang.priority if pod.gang.key else pod.priority
