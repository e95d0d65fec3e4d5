"""The tree of hierarchical drf. A change in one queue costs only the path from it to the top.

For the order of turns, a branch counts each child that could still grow as if it had no more than
the neediest of them. Else a child full of one resource would starve its sibling of another.
What the neediest asks for most counts in full, or one that is stuck would hide its siblings' use.
"""

import heapq
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.api.resources import PODS, Amounts, add

# Shares are whole numbers of this, so that sums which are kept for weeks do not drift.
_WHOLE = 2**50


class Supply(NamedTuple):
    total: Amounts
    exhausted: Set[str]

    def shares_of(self, amounts: Mapping[str, int]) -> Amounts:
        """Nobody can get more of an exhausted resource, so it tells nothing about turns."""
        return {
            name: amount * _WHOLE // self.total[name]
            for name, amount in amounts.items()
            if name in self.total and name not in self.exhausted
        }

    def dominant_share(self, amounts: Mapping[str, int]) -> float:
        total = self.total
        return max([n / total[name] for name, n in amounts.items() if name in total], default=0)


class _Stand(NamedTuple):
    """What a node tells its parent."""

    taken: Amounts  # Allocated and claimed, as it really is.
    shares: Amounts  # As it counts for turns.
    level: float = 0  # The largest of those over its weight.
    wanted: str | None = None  # What it would grow in most, if it could grow.
    # How many of its queues wait for anything, and how many only for what is exhausted.
    waiting: int = 0
    saturated: int = 0


@dataclass(slots=True, eq=False)
class ShareNode:
    weight: float
    parent: "ShareNode | None" = None
    number: int = 0  # Among its siblings.
    stand: _Stand = field(default_factory=lambda: _Stand({}, {}))
    # Of its children: the shares that count as they are, and the others at the level `_WHOLE`.
    _fixed: Amounts = field(default_factory=dict)
    _scaled: Amounts = field(default_factory=dict)
    _growing: list[tuple[float, int]] = field(default_factory=list)  # A heap of levels and numbers.
    _children: list["ShareNode"] = field(default_factory=list)

    def child(self, weight: float) -> "ShareNode":
        self._children.append(ShareNode(weight, self, len(self._children)))
        return self._children[-1]

    def path(self) -> list["ShareNode"]:
        """From below the top down to itself."""
        return [*self.parent.path(), self] if self.parent else []

    def key(self) -> tuple[float, ...]:
        stand = self.stand
        return 0 < stand.waiting == stand.saturated, round(stand.level / _WHOLE, 12)

    def restate(self, taken: Amounts, demand: Amounts, supply: Supply) -> None:
        """For a queue's own node."""
        lacking = [name in supply.exhausted for name in demand if name != PODS]
        asked = supply.shares_of(demand) if supply.exhausted.isdisjoint(demand) else {}
        node, stand = (
            self,
            _Stand(
                taken,
                supply.shares_of(taken),
                wanted=max(sorted(asked), key=asked.__getitem__, default=None),
                waiting=bool(demand),
                saturated=bool(lacking) and all(lacking),
            ),
        )
        while parent := node.parent:
            level = max(stand.shares.values(), default=0) / node.weight
            old, node.stand = node.stand, stand._replace(level=level)
            # The top has no sibling to be compared with.
            if parent.parent:
                stand = parent._stand_after(node, old, supply)
            node = parent

    def _stand_after(self, child: "ShareNode", old: _Stand, supply: Supply) -> _Stand:
        new, own, taken = child.stand, self.stand, dict(self.stand.taken)
        for stand, times in ((old, -1), (new, 1)):
            add(taken, stand.taken, times)
            if stand.wanted and stand.level:
                unit = {name: int(n * _WHOLE / stand.level) for name, n in stand.shares.items()}
                add(self._scaled, unit, times)
            else:
                add(self._fixed, stand.shares, times)
        if new.wanted:
            heapq.heappush(self._growing, (new.level, child.number))
        shares, wanted = dict(self._fixed), None
        if neediest := self._neediest():
            add(
                shares, {name: int(n * neediest.level / _WHOLE) for name, n in self._scaled.items()}
            )
            wanted = neediest.wanted
            shares |= supply.shares_of({name: n for name, n in taken.items() if name == wanted})
        return _Stand(
            taken,
            shares,
            wanted=wanted,
            waiting=own.waiting + new.waiting - old.waiting,
            saturated=own.saturated + new.saturated - old.saturated,
        )

    def _neediest(self) -> _Stand | None:
        heap = self._growing
        if len(heap) > 2 * len(self._children):
            heap[:] = sorted(set(filter(self._is_current, heap)))
        while heap and not self._is_current(heap[0]):
            heapq.heappop(heap)
        return self._children[heap[0][1]].stand if heap else None

    def _is_current(self, entry: tuple[float, int]) -> bool:
        stand = self._children[entry[1]].stand
        return bool(stand.wanted) and stand.level == entry[0]
