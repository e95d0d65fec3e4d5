"""Where gangs that were refused sleep, at no cost, until something that could help them changes."""

import heapq
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lahar.api.affinity import PodMatcher
from lahar.scheduling.line_order import LineOrder, Moves
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.policy import Policy, SortKey
from lahar.scheduling.ranking import Rankings
from lahar.scheduling.records import Gang, Queue
from lahar.scheduling.shapes import Constraints
from lahar.scheduling.state import Openings
from lahar.scheduling.waitlist import Waitlist
from lahar.scheduling.waits import (
    ForAmounts,
    ForAttachment,
    ForNeighbours,
    ForNode,
    ForRoom,
    ForVolume,
    Gauge,
    StorageTrigger,
    Trigger,
    Wait,
)


@dataclass(slots=True, eq=False)
class Line:
    """Gangs that ask for exactly the same. When one is refused, so would all the others be."""

    key: Hashable
    watch: "Watch"
    gangs: dict[Gang, SortKey] = field(default_factory=dict)
    heap: list[tuple[SortKey, Gang]] = field(default_factory=list)  # Has gangs that left, too.

    def first(self) -> tuple[SortKey, Gang]:
        while self.gangs.get(self.heap[0][1]) != self.heap[0][0]:
            heapq.heappop(self.heap)
        return self.heap[0]


@dataclass(slots=True, eq=False)
class Watch:
    """What a line waits for. Lines of different queues that lack the same room share one.

    A watch that wakes sends its gangs to be tried one at a time, until one is refused.
    """

    key: Hashable | None  # If it is shared.
    wait: Wait | None = None  # None while it is awake.
    lines: dict[Line, None] = field(default_factory=dict)
    listings: list[tuple[dict[Any, Waitlist["Watch"]], Hashable, int]] = field(default_factory=list)
    order: LineOrder[Line] | None = None  # Made when it first has lines to choose from.


class WaitingRoom:
    def __init__(self, nodes: NodeColumns, rankings: Rankings, policy: Policy) -> None:
        self._nodes = nodes
        self._rankings = rankings
        self._policy = policy
        self._moves = Moves()
        self._lines: dict[Hashable, Line] = {}
        self._shared: dict[Hashable, Watch] = {}
        self._line_of: dict[Gang, Line] = {}
        self._sent_by: dict[Gang, Watch] = {}
        self._for_room: dict[Constraints, Waitlist[Watch]] = {}
        self._for_nodes: dict[None, Waitlist[Watch]] = {}
        self._for_neighbours: dict[PodMatcher, Waitlist[Watch]] = {}
        self._for_storage: dict[StorageTrigger, Waitlist[Watch]] = {}
        self._for_amounts: dict[Hashable, dict[Gauge, Waitlist[Watch]]] = {}  # By scope.
        self._readings: dict[Gauge, Mapping[str, float]] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def firsts(self) -> Iterator[tuple[Hashable, Gang]]:
        """The first gang of each line that is asleep, with the line's key."""
        return ((key, gang) for key in self._lines if (gang := self.first_in(key)))

    def first_in(self, key: Hashable) -> Gang | None:
        line = self._lines.get(key)
        return line.first()[1] if line and line.watch.wait else None

    def sleepers(self) -> Iterable[Gang]:
        return self._line_of

    def known_wait(self, key: Hashable) -> Wait | None:
        """Why a gang that asks for this would be refused, if nothing has changed since one was."""
        line = self._lines.get(key)
        return line.watch.wait if line else None

    def join(
        self, gang: Gang, order: SortKey, key: Hashable, wait: Wait, shared: Hashable | None = None
    ) -> None:
        """`shared` is equal for all lines that would be given the same wait."""
        line = self._lines.get(key)
        is_new_to_watch = line is None or line.watch.wait is None
        if line is None or is_new_to_watch:
            if line:
                self._detach(line)
            watch = self._watch_for(wait, shared)
            line = self._lines[key] = line or Line(key, watch)
            line.watch, watch.lines[line] = watch, None
        self._line_of[gang], line.gangs[gang] = line, order
        heapq.heappush(line.heap, (order, gang))
        if line.watch.order and (is_new_to_watch or line.first()[1] is gang):
            line.watch.order.add(line)

    def reorder(self, moved: Iterable[Queue], gone: Iterable[Queue]) -> None:
        """Call this before any watch wakes, with the queues whose amounts have moved."""
        self._moves.note(moved)
        self._moves.forget(gone)

    def leave(self, gang: Gang) -> None:
        if line := self._line_of.pop(gang, None):
            del line.gangs[gang]
            if not line.gangs:
                self._detach(line)
                del self._lines[line.key]
            elif len(line.heap) > 2 * len(line.gangs):
                line.heap = sorted((order, each) for each, order in line.gangs.items())

    def has_next_after(self, gang: Gang) -> bool:
        watch = self._sent_by.get(gang)
        return bool(watch and watch.lines and watch.wait is None)

    def next_after(self, gang: Gang) -> Gang | None:
        """Once a gang that was sent has had its turn: the next, if its watch is still awake."""
        has_next, watch = self.has_next_after(gang), self._sent_by.pop(gang, None)
        return self._send(watch) if watch and has_next else None

    def wake(self, watches: list[Watch]) -> Iterator[Gang]:
        for watch in watches:
            if watch.wait:
                self._unlist(watch)
                yield self._send(watch)

    def helped_by_nodes(self, openings: Openings) -> list[Watch]:
        nodes = self._nodes
        watches = []
        for matcher in list(self._for_neighbours) if openings.changed_rows else openings.stirred:
            if waitlist := self._for_neighbours.get(matcher):
                watches += waitlist.waiters()
        if openings.changed_rows and (waitlist := self._for_nodes.get(None)):
            changed = np.fromiter(openings.changed_rows, np.intp)
            watches += waitlist.credit(lambda resource: nodes.allocatable(resource)[changed])
        if openings.nodes_altered:
            # Less capacity helps nobody, but may leave a gang stalled, and so owed no share.
            watches += (watch for each in self._for_room.values() for watch in each.waiters())
        elif self._for_room and (freed := openings.freed_rows | openings.changed_rows):
            rows = np.fromiter(freed, np.intp)
            for constraints, waitlist in self._for_room.items():
                usable = rows[self._rankings.eligibility(constraints).mask[rows]]
                if len(usable):
                    watches += waitlist.credit(partial(nodes.vacant, rows=usable))
        return watches

    def helped_by_storage(self, openings: Openings) -> list[Watch]:
        fired = (each for trigger, each in self._for_storage.items() if trigger in openings.storage)
        return [watch for waitlist in fired for watch in waitlist.waiters()]

    def helped_by_gauges(self, scopes: Iterable[Hashable] | None = None) -> list[Watch]:
        """`scopes` are the queues whose amounts or limits have moved, if that is known."""
        watches = []
        for scope in self._for_amounts if scopes is None else (None, *scopes):
            for gauge, waitlist in self._for_amounts.get(scope, {}).items():
                reading = gauge.read(*gauge.arguments)
                if reading != self._readings.get(gauge):
                    self._readings[gauge] = reading
                    watches += waitlist.covered_by(reading)
        return watches

    def _watch_for(self, wait: Wait, shared: Hashable | None) -> Watch:
        watch = Watch(None) if shared is None else self._shared.setdefault(shared, Watch(shared))
        if watch.wait is None:
            watch.wait = wait
            for trigger in wait.triggers:
                self._list(watch, trigger)
        return watch

    def _detach(self, line: Line) -> None:
        watch = line.watch
        del watch.lines[line]
        if watch.order:
            watch.order.remove(line)
        if not watch.lines:
            self._unlist(watch)
            self._shared.pop(watch.key, None)

    def _send(self, watch: Watch) -> Gang:
        line = self._best_in(watch) if len(watch.lines) > 1 else next(iter(watch.lines))
        _, gang = line.first()
        self.leave(gang)
        self._sent_by[gang] = watch
        return gang

    def _best_in(self, watch: Watch) -> Line:
        watch.order = watch.order or LineOrder(self._policy, self._moves, watch.lines)
        return watch.order.best()

    def _list(self, watch: Watch, trigger: Trigger) -> None:
        def add(lists: dict[Any, Waitlist[Watch]], key: Hashable, *want: Any) -> None:
            if key not in lists:
                lists[key] = Waitlist()
            watch.listings.append((lists, key, lists[key].add(watch, *want)))

        match trigger:
            case ForRoom(constraints, request, missing):
                add(self._for_room, constraints, request, missing)
            case ForNode(request):
                add(self._for_nodes, None, request)
            case ForNeighbours(pods):
                add(self._for_neighbours, pods, {})
            case ForVolume() | ForAttachment():
                add(self._for_storage, trigger, {})
            case ForAmounts(gauge, wanted):
                add(self._for_amounts.setdefault(gauge.scope, {}), gauge, wanted)
                self._readings.pop(gauge, None)

    def _unlist(self, watch: Watch) -> None:
        watch.wait = None
        while watch.listings:
            lists, key, slot = watch.listings.pop()
            lists[key].remove(slot)
            if not lists[key]:
                del lists[key]
                if isinstance(key, Gauge):
                    self._readings.pop(key, None)
                    if not lists:
                        del self._for_amounts[key.scope]
