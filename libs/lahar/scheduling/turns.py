"""The order in which an action takes gangs: the best queue, and in it the best gang."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from lahar.scheduling.policy import Policy, SortKey
from lahar.scheduling.records import Gang, Queue

# Whether its best gang is sound, its key among its neighbours, and a name that breaks ties.
_Entry = tuple[bool, SortKey, str, "Queue | _Branch"]


@dataclass(slots=True)
class _Branch:
    """A group of queues, which takes its turns as one."""

    group: Hashable
    entries: list[_Entry]  # A heap.


class Turns:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._heaps: dict[Queue, list[tuple[SortKey, int, Gang]]] = {}
        # A heap entry counts only while it bears its gang's ticket.
        self._tickets: dict[Gang, int] = {}
        self._numbers = itertools.count()
        self._newcomers: list[Queue] = []  # Since the queues were last put in order.
        self._is_taking = False

    def __len__(self) -> int:
        return len(self._tickets)

    def add(self, gang: Gang) -> None:
        assert gang.queue
        ticket = self._tickets[gang] = next(self._numbers)
        if (heap := self._heaps.get(gang.queue)) is None:
            heap = self._heaps[gang.queue] = []
            if self._is_taking:
                self._newcomers.append(gang.queue)
        heapq.heappush(heap, (self._policy.gang_key(gang), ticket, gang))
        if len(heap) > 2 * len(self._tickets) + 64:
            heap[:] = sorted(each for each in heap if self._tickets.get(each[2]) == each[1])

    def first_in(self, queue: Queue) -> Gang | None:
        return self._heaps[queue][0][2] if self._has_turn(queue) else None

    def discard(self, gang: Gang) -> None:
        self._tickets.pop(gang, None)

    def take(self) -> Iterator[Gang]:
        """The queues are ordered again after each gang. One may stop, and take more later."""
        self._is_taking = True
        try:
            yield from self._take()
        finally:
            self._is_taking, self._newcomers = False, []

    def _take(self) -> Iterator[Gang]:
        present = dict.fromkeys(self._heaps)
        top = self._grown((self._policy.branches_of(queue), queue) for queue in present)
        present = {queue: None for queue in present if queue in self._heaps}
        while top:
            path: list[tuple[list[_Entry], Queue | _Branch]] = []
            entries = top
            while isinstance(member := heapq.heappop(entries)[-1], _Branch):
                path.append((entries, member))
                entries = member.entries
            if self._has_turn(member):
                _, _, gang = heapq.heappop(self._heaps[member])
                del self._tickets[gang]
                yield gang
            path.append((entries, member))
            for siblings, each in reversed(path):
                if entry := self._entry_for(each):
                    heapq.heappush(siblings, entry)
            if member not in self._heaps:
                del present[member]
            while self._newcomers:
                if (queue := self._newcomers.pop()) not in present and self._has_turn(queue):
                    present[queue] = None
                    self._graft(top, self._policy.branches_of(queue), queue)

    def _graft(self, entries: list[_Entry], branches: Sequence[Hashable], queue: Queue) -> None:
        member: Queue | _Branch = queue
        if branches:
            member = _Branch(branches[0], [])
            for index, (*_, other) in enumerate(entries):
                if isinstance(other, _Branch) and other.group == branches[0]:
                    member = other
                    del entries[index]
                    heapq.heapify(entries)
                    break
            self._graft(member.entries, branches[1:], queue)
        if entry := self._entry_for(member):
            heapq.heappush(entries, entry)

    def _grown(self, queues: Iterable[tuple[Sequence[Hashable], Queue]]) -> list[_Entry]:
        members: list[Queue | _Branch] = []
        groups: dict[Hashable, list[tuple[Sequence[Hashable], Queue]]] = defaultdict(list)
        for branches, queue in queues:
            if branches:
                groups[branches[0]].append((branches[1:], queue))
            else:
                members.append(queue)
        members += (_Branch(group, self._grown(inner)) for group, inner in groups.items())
        return sorted(filter(None, map(self._entry_for, members)))

    def _entry_for(self, member: Queue | _Branch) -> _Entry | None:
        if isinstance(member, _Branch):
            if not member.entries:
                return None
            is_sound, _, name, _ = member.entries[0]
            return is_sound, self._policy.branch_key(member.group), name, member
        if not self._has_turn(member):
            return None
        is_sound = self._heaps[member][0][2].broken_since is None
        return is_sound, self._policy.queue_key(member), member.name, member

    def _has_turn(self, queue: Queue) -> bool:
        heap = self._heaps.get(queue)
        while heap and self._tickets.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        if not heap:
            self._heaps.pop(queue, None)
        return bool(heap)
