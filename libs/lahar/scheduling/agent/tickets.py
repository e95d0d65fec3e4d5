"""The pods that the agent scheduler has yet to place, and the order in which it takes them."""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from lahar.api.names import PLACE_BY, SCHEDULING_PRIORITY
from lahar.api.objects import Json, annotations_of
from lahar.api.selectors import is_integer
from lahar.api.times import parse_timestamp
from lahar.scheduling.records import Pod
from lahar.scheduling.waits import Wait

Rank = tuple[int, int]  # Lowest first.
Order = tuple[bool, Rank, int]


@dataclass(frozen=True, slots=True, eq=False)
class Template:
    """An admitted pod, but for its name. Like requests share one."""

    text: bytes
    pod: Pod
    queue: str
    rank: Rank


@dataclass(slots=True, eq=False)
class Ticket:
    key: str
    uid: str
    rank: Rank
    place_by: float
    arrival: int = 0
    conflicts: int = 0  # In a row. After one, it goes before all others.
    pod: Pod | None = None  # Its record in the scheduler's state, while it has one.
    is_in_flight: bool = False  # From its proposal until the view has caught up with the verdict.

    @property
    def order(self) -> Order:
        return not self.conflicts, self.rank, self.arrival


@dataclass(slots=True, eq=False, kw_only=True)
class Request(Ticket):
    """For a pod that is created only if it is placed at once. Its answer is a node, or else a wait
    if the pod would have to wait, or else neither: its name is taken, or its luck or time is out.
    """

    template: Template
    node: str = ""
    wait: Wait | None = None
    is_seen: bool = False  # In the change log.


@dataclass(slots=True, eq=False)
class Waiter(Ticket):
    """For a pod that is stored, and has no node."""

    version: str = ""
    status: Json = field(default_factory=dict)
    wait: Wait | None = None
    pause: Wait | None = None
    paused_until: float = 0.0
    refused_binds: int = 0
    tellings: int = 0


T = TypeVar("T", bound=Ticket)


class TicketQueue(Generic[T]):
    """Holds each ticket at most once."""

    def __init__(self) -> None:
        self._heap: list[tuple[Order, T]] = []
        self._orders: dict[T, Order] = {}  # A heap entry counts only if it has this order.

    def __len__(self) -> int:
        return len(self._orders)

    def add(self, ticket: T) -> None:
        if ticket not in self._orders:
            order = self._orders[ticket] = ticket.order
            heapq.heappush(self._heap, (order, ticket))

    def discard(self, ticket: T) -> bool:
        """Returns whether it was there."""
        if self._orders.pop(ticket, None) is None:
            return False
        if len(self._heap) > 2 * len(self._orders) + 64:
            self._heap[:] = sorted((order, each) for each, order in self._orders.items())
        return True

    def first(self) -> Order | None:
        heap = self._heap
        while heap and self._orders.get(heap[0][1]) is not heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def take(self, rival: Order | None) -> Iterator[T]:
        """In order, for as long as they rank no lower than the rival."""
        while (order := self.first()) and not (rival and rival[1] < order[1] and order[0]):
            _, ticket = heapq.heappop(self._heap)
            del self._orders[ticket]
            yield ticket


def rank_of(obj: Json, priority: int) -> Rank:
    """As in Volcano, the annotation counts before the pod's priority."""
    text = annotations_of(obj).get(SCHEDULING_PRIORITY, "")
    return -int(text) if is_integer(text) else 0, -priority


def place_by_of(obj: Json) -> float:
    with suppress(KeyError, ValueError):
        return parse_timestamp(annotations_of(obj)[PLACE_BY])
    return math.inf
