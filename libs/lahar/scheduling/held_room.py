"""The holds in force. Held room counts as used, so nothing is placed there unless it is lifted."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from lahar.api.holds import Hold
from lahar.api.resources import Amounts, add, total_of
from lahar.scheduling.arrays import Floats, Rows
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.queue_tree import QueueTree
from lahar.scheduling.records import Gang, Pod, Queue


@dataclass(slots=True, eq=False)
class Held:
    hold: Hold
    queue: Queue
    rows: Rows
    amounts: dict[str, Floats]  # By resource: one item for each of `rows`.
    is_charged: bool = False  # As opposed to lifted.


def hold_for(
    gang: Gang, seats: Sequence[tuple[Pod, int]], nodes: NodeColumns, since: float
) -> Hold:
    assert gang.queue
    room: dict[str, Amounts] = {}
    for pod, row in seats:
        add(room.setdefault(nodes.names[row], {}), pod.shape.request)
    where = {pod.key: nodes.names[row] for pod, row in seats}
    return Hold(
        gang.hold_key, gang.uid, gang.queue.name, since, total_of(room.values()), room, where
    )


class HeldRoom:
    def __init__(self, nodes: NodeColumns, tree: QueueTree) -> None:
        self.by_key: dict[str, Held] = {}
        self.waiting: dict[str, Held] = {}  # Those that are no claims.
        self.on_row: dict[int, dict[Held, None]] = {}
        self._nodes = nodes
        self._tree = tree

    def __bool__(self) -> bool:
        return bool(self.by_key)

    def of(self, gang: Gang) -> Held | None:
        held = self.by_key.get(gang.hold_key) if self.by_key else None
        return held if held and held.hold.uid == gang.uid else None

    def open_to(self, gang: Gang, now: float) -> list[Held]:
        """Its own hold, those that are later, and those that it would leave in time."""
        if not self.by_key:
            return []
        own = self.of(gang)
        ends = now + gang.estimate if gang.estimate is not None else np.inf
        later = self._later_rivals(own) if own and not own.hold.is_claim else ()
        others = [
            held
            for held in self.waiting.values()
            if ends <= held.hold.not_before or gang.broken_since is not None or held in later
        ]
        return [own, *(held for held in others if held is not own)] if own else others

    def beside(self, held: Held) -> list[Held]:
        """It, and all that share a node with it."""
        sharing = (other for row in held.rows.tolist() for other in self.on_row[row])
        return list(dict.fromkeys([held, *sharing]))

    @contextmanager
    def lifted(self, holds: Sequence[Held]) -> Iterator[None]:
        holds = [held for held in holds if held.is_charged]
        self._charge(holds, -1)
        try:
            yield
        finally:
            self._charge(holds, 1)

    def add(self, hold: Hold, queue: Queue) -> Held:
        rows = np.array([self._nodes.row_for(name) for name in hold.room], np.intp)
        amounts = {
            name: np.array([each.get(name, 0) for each in hold.room.values()], np.float64)
            for name in dict.fromkeys(name for each in hold.room.values() for name in each)
        }
        held = self.by_key[hold.key] = Held(hold, queue, rows, amounts)
        if not hold.is_claim:
            self.waiting[hold.key] = held
        for row in rows.tolist():
            self.on_row.setdefault(row, {})[held] = None
        self._charge([held], 1)
        return held

    def remove(self, held: Held) -> None:
        del self.by_key[held.hold.key]
        self.waiting.pop(held.hold.key, None)
        self._charge([held], -1)
        for row in held.rows.tolist():
            del self.on_row[row][held]
            if not self.on_row[row]:
                del self.on_row[row]
            self._nodes.recycle(row)

    def _later_rivals(self, own: Held) -> set[Held]:
        """The later holds that want any of the same nodes or quota."""
        rivals = set(self.beside(own))
        top, shares_all = _top_of(own.queue), self._tree.has_guarantees
        rivals.update(e for e in self.waiting.values() if shares_all or _top_of(e.queue) is top)
        return {each for each in rivals if own.hold.order < each.hold.order}

    def _charge(self, holds: Iterable[Held], times: int) -> None:
        for held in holds:
            held.is_charged = times > 0
            self._nodes.hold(held.rows, held.amounts, times)
            self._tree.hold(held.queue, held.hold.quota, times)


def _top_of(queue: Queue) -> Queue:
    return queue.ancestors[-1] if queue.ancestors else queue
