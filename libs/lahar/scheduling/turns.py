"""The order in which an action takes gangs: the best queue, and in it the best gang."""

import heapq
import itertools
from collections.abc import Iterator

from lahar.scheduling.policy import Policy, SortKey
from lahar.scheduling.records import Gang, Queue


class Turns:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._heaps: dict[Queue, list[tuple[SortKey, int, Gang]]] = {}
        # A heap entry counts only while it bears its gang's ticket.
        self._tickets: dict[Gang, int] = {}
        self._numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._tickets)

    def add(self, gang: Gang) -> None:
        assert gang.queue
        ticket = self._tickets[gang] = next(self._numbers)
        heap = self._heaps.setdefault(gang.queue, [])
        heapq.heappush(heap, (self._policy.gang_key(gang), ticket, gang))

    def discard(self, gang: Gang) -> None:
        self._tickets.pop(gang, None)

    def take(self) -> Iterator[Gang]:
        """The queues are ordered again after each gang. One may stop, and take more later."""
        queues = sorted(filter(None, map(self._entry_for, list(self._heaps))))
        while queues:
            *_, queue = heapq.heappop(queues)
            _, _, gang = heapq.heappop(self._heaps[queue])
            del self._tickets[gang]
            yield gang
            if entry := self._entry_for(queue):
                heapq.heappush(queues, entry)

    def _entry_for(self, queue: Queue) -> tuple[bool, SortKey, Queue] | None:
        heap = self._heaps[queue]
        while heap and self._tickets.get(heap[0][2]) != heap[0][1]:
            heapq.heappop(heap)
        if not heap:
            del self._heaps[queue]
            return None
        is_sound = heap[0][2].broken_since is None
        return is_sound, self._policy.queue_key(queue) if len(self._heaps) > 1 else (), queue
