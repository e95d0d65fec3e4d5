"""Which goes first, of the lines of many queues that wait for the same."""

import heapq
import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from lahar.scheduling.policy import Policy, SortKey
from lahar.scheduling.records import Gang, Queue


class Headed(Protocol):
    def first(self) -> tuple[SortKey, Gang]: ...


L = TypeVar("L", bound=Headed)


class Moves:
    """When each queue's key last moved. An order reads this only when it is asked."""

    def __init__(self) -> None:
        self.count = 0
        self._last: dict[Queue, int] = {}  # The latest at the end.

    def note(self, queues: Iterable[Queue]) -> None:
        self.count += 1
        for queue in queues:
            self._last.pop(queue, None)
            self._last[queue] = self.count

    def forget(self, queues: Iterable[Queue]) -> None:
        """No order misses a queue that is gone: it has no line, and its ancestors moved with it."""
        for queue in queues:
            self._last.pop(queue, None)

    def since(self, count: int) -> Iterable[Queue]:
        return itertools.takewhile(lambda queue: self._last[queue] > count, reversed(self._last))


@dataclass(slots=True, eq=False)
class _Member(Generic[L]):
    """A line, or else a group of queues, which takes its turns as one."""

    name: Hashable
    group: "_Member[L] | None"
    line: L | None = None
    ticket: int = 0  # An entry in its group's heap counts only while it bears this.
    size: int = 0
    heap: list[tuple[SortKey, int, "_Member[L]"]] = field(default_factory=list)


class LineOrder(Generic[L]):
    """A heap for each group of queues, so that a queue's move costs one entry at each level.

    A key that may have fallen is made empty. So only the first of each heap need be checked.
    """

    def __init__(self, policy: Policy, moves: Moves, lines: Iterable[L]) -> None:
        self._policy = policy
        self._moves = moves
        self._tickets = itertools.count(1)
        self._plant(lines)

    def add(self, line: L) -> None:
        """Call this also when a line has got a new first gang."""
        if line not in self._lines:
            _, gang = line.first()
            assert gang.queue
            member = self._lines[line] = _Member(gang.queue, self._group_of(gang.queue), line)
            self._by_queue.setdefault(gang.queue, {})[member] = None
            _enrol(member)
        self._reconsider(self._lines[line])

    def remove(self, line: L) -> None:
        member = self._lines.pop(line)
        del self._by_queue[member.name][member]
        if not self._by_queue[member.name]:
            del self._by_queue[member.name]
        while group := member.group:
            member.ticket = 0
            group.size -= 1
            if group.size or group is self._top:
                break
            member = self._groups.pop(group.name)

    def best(self) -> L:
        self._catch_up()
        return self._best_in(self._top, 0)[0]

    def _plant(self, lines: Iterable[L]) -> None:
        self._seen = self._moves.count
        self._top: _Member[L] = _Member(None, None)
        self._groups: dict[Hashable, _Member[L]] = {}
        self._lines: dict[L, _Member[L]] = {}
        self._by_queue: dict[Hashable, dict[_Member[L], None]] = {}
        for line in lines:
            self.add(line)

    def _group_of(self, queue: Queue) -> _Member[L]:
        group = self._top
        for branch in self._policy.branches_of(queue):
            if branch not in self._groups:
                self._groups[branch] = _Member(branch, group)
                _enrol(self._groups[branch])
            group = self._groups[branch]
        return group

    def _catch_up(self) -> None:
        if not all(map(self._follow, self._moves.since(self._seen))):
            self._plant(list(self._lines))
        self._seen = self._moves.count

    def _follow(self, queue: Queue) -> bool:
        """Returns whether the queue's lines are still in the right group."""
        for branch in self._policy.branches_under(queue):
            self._reconsider(self._groups.get(branch, self._top))
        group = self._top
        for branch in self._policy.branches_of(queue):
            if not (inner := self._groups.get(branch)):
                self._reconsider(group)
                return queue not in self._by_queue
            if inner.group is not group:
                return False
            group = inner
        for member in self._by_queue.get(queue, ()):
            if member.group is not group:
                return False
            self._enter(member, group)
        self._reconsider(group)
        return True

    def _reconsider(self, member: _Member[L]) -> None:
        while group := member.group:
            self._enter(member, group)
            member = group

    def _enter(self, member: _Member[L], group: _Member[L]) -> None:
        heap, member.ticket = group.heap, next(self._tickets)
        heapq.heappush(heap, ((), member.ticket, member))
        if len(heap) > 2 * group.size:
            heap[:] = sorted(each for each in heap if each[2].ticket == each[1])

    def _best_in(self, group: _Member[L], depth: int) -> tuple[L, SortKey, SortKey]:
        """The line, with its queue's turn and its first gang's order."""
        while True:
            key, ticket, member = group.heap[0]
            if member.ticket != ticket:
                heapq.heappop(group.heap)
                continue
            if line := member.line:
                order, gang = line.first()
                turn = self._policy.turn_of(gang)
            else:
                line, turn, order = self._best_in(member, depth + 1)
            # The keys of the groups above are left out: they are the same for all in this one.
            present = (turn[depth:], order)
            if present != key:
                heapq.heapreplace(group.heap, (present, ticket, member))
            if group.heap[0][1] == ticket:
                return line, turn, order


def _enrol(member: _Member[L]) -> None:
    assert member.group
    member.group.size += 1
