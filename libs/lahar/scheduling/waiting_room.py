"""Where gangs that were refused sleep, at no cost, until something that could help them changes."""

import heapq
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lahar.api.affinity import PodMatcher
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.policy import SortKey
from lahar.scheduling.ranking import Rankings
from lahar.scheduling.records import Gang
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
    """Gangs that ask for exactly the same. When one is refused, so would all the others be.

    A line that wakes sends its gangs to be tried one at a time, until one is refused.
    """

    key: Hashable
    wait: Wait | None = None  # None while it is awake.
    gangs: dict[Gang, SortKey] = field(default_factory=dict)
    heap: list[tuple[SortKey, Gang]] = field(default_factory=list)  # Has gangs that left, too.
    listings: list[tuple[dict[Any, Waitlist["Line"]], Hashable, int]] = field(default_factory=list)


class WaitingRoom:
    def __init__(self, nodes: NodeColumns, rankings: Rankings) -> None:
        self._nodes = nodes
        self._rankings = rankings
        self._lines: dict[Hashable, Line] = {}
        self._line_of: dict[Gang, Line] = {}
        self._sent_by: dict[Gang, Line] = {}
        self._for_room: dict[Constraints, Waitlist[Line]] = {}
        self._for_nodes: dict[None, Waitlist[Line]] = {}
        self._for_neighbours: dict[PodMatcher, Waitlist[Line]] = {}
        self._for_storage: dict[StorageTrigger, Waitlist[Line]] = {}
        self._for_amounts: dict[Gauge, Waitlist[Line]] = {}
        self._readings: dict[Gauge, Mapping[str, float]] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def firsts(self) -> Iterator[tuple[Hashable, Gang]]:
        """The first gang of each line that is asleep, with the line's key."""
        return ((key, gang) for key in self._lines if (gang := self.first_in(key)))

    def first_in(self, key: Hashable) -> Gang | None:
        line = self._lines.get(key)
        if not (line and line.wait):
            return None
        while line.gangs.get(line.heap[0][1]) != line.heap[0][0]:
            heapq.heappop(line.heap)
        return line.heap[0][1]

    def sleepers(self) -> Iterable[Gang]:
        return self._line_of

    def known_wait(self, key: Hashable) -> Wait | None:
        """Why a gang that asks for this would be refused, if nothing has changed since one was."""
        line = self._lines.get(key)
        return line.wait if line else None

    def join(self, gang: Gang, order: SortKey, key: Hashable, wait: Wait) -> None:
        line = self._lines.get(key)
        if line is None:
            line = self._lines[key] = Line(key)
        if line.wait is None:
            line.wait = wait
            for trigger in wait.triggers:
                self._list(line, trigger)
        self._line_of[gang], line.gangs[gang] = line, order
        heapq.heappush(line.heap, (order, gang))

    def leave(self, gang: Gang) -> None:
        if line := self._line_of.pop(gang, None):
            del line.gangs[gang]
            if not line.gangs:
                self._unlist(line)
                del self._lines[line.key]
            elif len(line.heap) > 2 * len(line.gangs):
                line.heap = sorted((order, each) for each, order in line.gangs.items())

    def has_next_after(self, gang: Gang) -> bool:
        line = self._sent_by.get(gang)
        return bool(line and line.gangs and line.wait is None)

    def next_after(self, gang: Gang) -> Gang | None:
        """Once a gang that its line sent has had its turn: the next, if the line is still awake."""
        has_next, line = self.has_next_after(gang), self._sent_by.pop(gang, None)
        return self._send(line) if line and has_next else None

    def wake(self, lines: list[Line]) -> Iterator[Gang]:
        for line in lines:
            if line.wait:
                self._unlist(line)
                yield self._send(line)

    def helped_by_nodes(self, openings: Openings) -> list[Line]:
        nodes = self._nodes
        lines = []
        for matcher in list(self._for_neighbours) if openings.changed_rows else openings.stirred:
            if waitlist := self._for_neighbours.get(matcher):
                lines += waitlist.waiters()
        if openings.changed_rows and (waitlist := self._for_nodes.get(None)):
            changed = np.fromiter(openings.changed_rows, np.intp)
            lines += waitlist.credit(lambda resource: nodes.allocatable(resource)[changed])
        if openings.nodes_altered:
            # Less capacity helps nobody, but may leave a gang stalled, and so owed no share.
            lines += (line for each in self._for_room.values() for line in each.waiters())
        elif self._for_room and (freed := openings.freed_rows | openings.changed_rows):
            rows = np.fromiter(freed, np.intp)
            for constraints, waitlist in self._for_room.items():
                usable = rows[self._rankings.eligibility(constraints).mask[rows]]
                if len(usable):
                    lines += waitlist.credit(partial(nodes.vacant, rows=usable))
        return lines

    def helped_by_storage(self, openings: Openings) -> list[Line]:
        fired = (each for trigger, each in self._for_storage.items() if trigger in openings.storage)
        return [line for waitlist in fired for line in waitlist.waiters()]

    def helped_by_gauges(self) -> list[Line]:
        lines = []
        for gauge, waitlist in self._for_amounts.items():
            reading = gauge.read(*gauge.arguments)
            if reading != self._readings.get(gauge):
                self._readings[gauge] = reading
                lines += waitlist.covered_by(reading)
        return lines

    def _send(self, line: Line) -> Gang:
        while True:
            order, gang = heapq.heappop(line.heap)
            if line.gangs.get(gang) == order:
                self.leave(gang)
                self._sent_by[gang] = line
                return gang

    def _list(self, line: Line, trigger: Trigger) -> None:
        def add(lists: dict[Any, Waitlist[Line]], key: Hashable, *want: Any) -> None:
            if key not in lists:
                lists[key] = Waitlist()
            line.listings.append((lists, key, lists[key].add(line, *want)))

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
                add(self._for_amounts, gauge, wanted)
                self._readings.pop(gauge, None)

    def _unlist(self, line: Line) -> None:
        line.wait = None
        while line.listings:
            lists, key, slot = line.listings.pop()
            lists[key].remove(slot)
            if not lists[key]:
                del lists[key]
                if isinstance(key, Gauge):
                    self._readings.pop(key, None)
