"""proportion: queues share the cluster by weight, between their guarantee and their capability."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from lahar.api.resources import Amounts, add
from lahar.scheduling.arguments import Arguments
from lahar.scheduling.arrays import Floats, padded
from lahar.scheduling.extension_points import Bid
from lahar.scheduling.records import Limit, Queue
from lahar.scheduling.state import ClusterState


class Proportion:
    """A cycle costs time only for the queues that have changed, or whose share has."""

    def __init__(self, arguments: Arguments) -> None:
        self._stakes: dict[str, Stakes] = defaultdict(Stakes)  # By resource.
        self._allocated: dict[Queue, Amounts] = {}  # As last seen.
        self._in_queues: Amounts = {}
        self._deserved: dict[Queue, Amounts] = {}
        self._contested: dict[Queue, Amounts] = {}  # Where it deserves less than it could use.

    def open_cycle(self, state: ClusterState) -> None:
        for queue in state.openings.queues:
            self._restate(queue)
        total, used = state.nodes.total_with_overhang(), state.nodes.total_used
        for name, stakes in self._stakes.items():
            # What other schedulers' pods use is nobody's to share.
            available = total.get(name, 0) - used.get(name, 0) + self._in_queues.get(name, 0)
            for queue, share, is_contested in stakes.divide(available if name in total else None):
                state.openings.queues[queue] = None
                self._deserved[queue][name] = share
                if is_contested:
                    self._contested[queue][name] = share
                else:
                    self._contested[queue].pop(name, None)

    def queue_key(self, queue: Queue) -> tuple[float, ...]:
        deserved = self._deserved.get(queue, {})
        shares = [held / (deserved.get(name) or held) for name, held in queue.allocated.items()]
        return -queue.priority, max(shares, default=0)

    def limits(self, queue: Queue) -> Iterator[Limit]:
        if contested := self._contested.get(queue):
            yield Limit("fair share", contested, soft=True)

    def entitles(self, bid: Bid) -> bool:
        return bid.queue in self._contested and all(
            _taken(bid.queue, name) + bid.asked[name] <= share
            for name, share in self._contested[bid.queue].items()
            if name in bid.asked
        )

    def has_borrowed(self, queue: Queue, request: Amounts, bid: Bid) -> bool:
        return any(
            _taken(queue, name) > share
            for name, share in self._contested.get(queue, {}).items()
            if name in request and name in bid.asked
        )

    def _restate(self, queue: Queue) -> None:
        add(self._in_queues, self._allocated.pop(queue, {}), -1)
        add(self._in_queues, queue.allocated)
        # A parent's guarantee is kept by the tree, and includes its children's.
        guarantee = {} if queue.is_parent else queue.guarantee
        named = queue.allocated.keys() | queue.demand.keys() | guarantee.keys()
        deserved = self._deserved.setdefault(queue, {})
        contested = self._contested.setdefault(queue, {})
        for name in deserved.keys() - named:
            self._stakes[name].remove(queue)
            del deserved[name]
            contested.pop(name, None)
        for name in sorted(named):
            floor = guarantee.get(name, 0)
            wanted = queue.allocated.get(name, 0) + queue.demand.get(name, 0)
            ceiling = max(floor, min(wanted, queue.capability.get(name, wanted)))
            self._stakes[name].set(queue, floor, ceiling)
            deserved.setdefault(name, 0)
        if named:
            self._allocated[queue] = dict(queue.allocated)
        else:
            del self._deserved[queue], self._contested[queue]


def _taken(queue: Queue, resource: str) -> int:
    return queue.allocated.get(resource, 0) + queue.own_held.get(resource, 0)


class Stakes:
    """The queues' stakes in one resource, as columns. A spare slot's ceiling is zero."""

    def __init__(self) -> None:
        self._slot_of: dict[Queue, int] = {}
        self._queues: dict[int, Queue] = {}
        self._spare_slots: list[int] = []
        self._weights, self._floors, self._ceilings, self._shares = np.zeros((4, 0))

    def set(self, queue: Queue, floor: int, ceiling: int) -> None:
        if queue not in self._slot_of:
            if not self._spare_slots:
                self._grow()
            self._slot_of[queue] = slot = self._spare_slots.pop()
            self._queues[slot] = queue
        slot = self._slot_of[queue]
        self._weights[slot], self._floors[slot], self._ceilings[slot] = queue.weight, floor, ceiling
        self._shares[slot] = -1

    def remove(self, queue: Queue) -> None:
        slot = self._slot_of.pop(queue)
        del self._queues[slot]
        self._floors[slot] = self._ceilings[slot] = self._shares[slot] = 0
        self._spare_slots.append(slot)

    def divide(self, total: int | None) -> Iterator[tuple[Queue, int, bool]]:
        """The shares that have moved, each with whether it is below the queue's ceiling."""
        shares = self._ceilings.copy()
        if total is not None and shares.sum() > total:
            shares = _divided(total, self._weights, self._floors, self._ceilings)
        moved, self._shares = np.flatnonzero(shares != self._shares), shares
        for slot in moved.tolist():
            share = shares.item(slot)
            yield self._queues[slot], int(share), share < self._ceilings.item(slot)

    def _grow(self) -> None:
        old, size = len(self._weights), 2 * len(self._weights) + 1
        self._weights = np.maximum(padded(self._weights, size), 1)
        self._floors, self._ceilings = padded(self._floors, size), padded(self._ceilings, size)
        self._shares = padded(self._shares, size)
        self._spare_slots = list(range(old, size))


def _divided(total: int, weights: Floats, floors: Floats, ceilings: Floats) -> Floats:
    """Shares in proportion to the weights, but for those that a floor or a ceiling holds.

    Think of a rising level, of which each stake gets its weight's multiple.
    """
    # At each of these levels a stake starts to rise with it, or stops.
    levels = np.concatenate([floors / weights, ceilings / weights])
    order = levels.argsort(kind="stable")
    fixed = floors.sum() + np.concatenate([-floors, ceilings])[order].cumsum()
    rising = np.concatenate([weights, -weights])[order].cumsum()
    below = np.flatnonzero((fixed + rising * levels[order] < total) & (rising > 0))
    if not len(below):
        return floors.copy()
    last = below[-1]
    return np.clip((total - fixed[last]) * weights // rising[last], floors, ceilings)
