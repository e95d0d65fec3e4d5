"""The global queues: who is served next, and what each queue may have in all clusters together."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lahar.api.changes import Change
from lahar.api.hyperjobs import Wait
from lahar.api.kinds import PRIORITY_CLASS, QUEUE
from lahar.api.names import DEFAULT_QUEUE, SLA_WAITING_TIMES, SYSTEM_PRIORITIES
from lahar.api.objects import Json, annotations_of, key_of
from lahar.api.queue_tree import Terms, ancestors_of, terms_of
from lahar.api.queues import is_open
from lahar.api.resources import Amounts, add, format_amount, total_of
from lahar.api.times import parse_duration, parse_timestamp

QUEUE_LIMIT = "QueueLimit"

# As a cluster's own holds: after five minutes, for an hour, and again after a quarter of that.
_PATIENCE, _HORIZON, _REST = 300.0, 3600.0, 900.0


class Ticket(NamedTuple):
    key: str
    queue: str
    priority_class: str
    created: str
    patience: float = _PATIENCE

    def holds_at(self, now: float) -> bool:
        """Whether it has waited so long that those behind it may not pass."""
        overdue = now - parse_timestamp(self.created) - self.patience
        return overdue >= 0 and overdue % (_HORIZON + _REST) < _HORIZON


def ticket_for(obj: Json, queue: str, priority_class: str) -> Ticket:
    ticket = Ticket(key_of(obj), queue, priority_class, obj["metadata"]["creationTimestamp"])
    for key in filter(annotations_of(obj).__contains__, SLA_WAITING_TIMES):
        with suppress(ValueError):
            return ticket._replace(patience=parse_duration(annotations_of(obj)[key]))
    return ticket


class Line:
    """Queues go by priority, and equals take turns. In a queue it is by priority, then age."""

    kinds = frozenset({QUEUE, PRIORITY_CLASS})

    def __init__(self) -> None:
        self.is_stirred = False  # Whether someone who was refused might now be served.
        self._queues: dict[str, Json] = {}
        self._terms: dict[str, Terms] = {}
        self._priorities = dict(SYSTEM_PRIORITIES)
        self._default_class = ""
        self._waiting: dict[str, dict[str, Ticket]] = defaultdict(dict)  # By queue.
        self._queue_of: dict[str, str] = {}
        self._unsorted: set[str] = set()
        self._served: dict[str, int] = {}
        self._servings = itertools.count(1)
        self._charges: dict[Hashable, tuple[str, Amounts]] = {}
        self._own_use: dict[str, Amounts] = {}
        self._below: dict[str, list[str]] | None = None  # Each queue, with its descendants.

    def __len__(self) -> int:
        return len(self._queue_of)

    def observe(self, change: Change) -> None:
        key = change.key
        if change.kind == PRIORITY_CLASS:
            self._priorities.pop(key, None)
            self._default_class = "" if self._default_class == key else self._default_class
            if not change.deleted:
                self._priorities[key] = change.object.get("value", 0)
                self._default_class = (
                    key if change.object.get("globalDefault") else self._default_class
                )
            self._unsorted.update(self._waiting)
        elif change.deleted:
            self._queues.pop(key, None)
            self._terms.pop(key, None)
            self._served.pop(key, None)
        else:
            self._queues[key], self._terms[key] = change.object, terms_of(change.object)
        self._below, self.is_stirred = None, True

    def join(self, ticket: Ticket) -> None:
        if self._waiting.get(ticket.queue, {}).get(ticket.key) != ticket:
            self.leave(ticket.key)
            waiting = self._waiting[ticket.queue]
            if waiting and self._rank(ticket) < self._rank(next(reversed(waiting.values()))):
                self._unsorted.add(ticket.queue)
            waiting[ticket.key], self._queue_of[ticket.key] = ticket, ticket.queue
            self.is_stirred = True

    def leave(self, key: str) -> None:
        if (queue := self._queue_of.pop(key, None)) is not None:
            del self._waiting[queue][key]
            if not self._waiting[queue]:
                del self._waiting[queue]
            self.is_stirred = True

    def in_order(self) -> Iterator[Ticket]:
        """Nobody may join or leave meanwhile. Call `served` for each that is."""
        for queue in self._unsorted & self._waiting.keys():
            tickets = sorted(self._waiting[queue].values(), key=self._rank)
            self._waiting[queue] = {each.key: each for each in tickets}
        self._unsorted.clear()
        rests = {queue: iter(tickets.values()) for queue, tickets in self._waiting.items()}
        turns = sorted(map(self._turn_of, rests))
        while turns:
            if ticket := next(rests[queue := turns[0][-1]], None):
                yield ticket
                heapq.heapreplace(turns, self._turn_of(queue))
            else:
                heapq.heappop(turns)

    def served(self, ticket: Ticket) -> None:
        self._served[ticket.queue] = next(self._servings)

    def charge(self, holder: Hashable, queue: str, amounts: Amounts) -> None:
        """In place of the holder's last charge."""
        before = self._charges.pop(holder, None)
        if before:
            add(use := self._own_use.setdefault(before[0], {}), before[1], -1)
            if not use:
                del self._own_use[before[0]]
        if amounts:
            self._charges[holder] = queue, amounts
            add(self._own_use.setdefault(queue, {}), amounts)
        self.is_stirred |= bool(before and before != (queue, amounts))

    def in_use(self) -> Amounts:
        return total_of(self._own_use.values())

    def bar_to(self, ticket: Ticket) -> Wait | None:
        name, priority_class = ticket.queue, ticket.priority_class
        if name not in self._queues and name != DEFAULT_QUEUE:
            return Wait("QueueNotFound", f"the global queue {name} does not exist", "create it")
        if not is_open(self._queues.get(name, {})):
            return Wait("QueueClosed", f"the global queue {name} is not open", "open it")
        if priority_class and priority_class not in self._priorities:
            message = f"the PriorityClass {priority_class} does not exist"
            return Wait("PriorityClassNotFound", message, "create it")
        return None

    def excess(self, queue: str, asked: Amounts) -> tuple[str, Wait] | None:
        """The queue whose capability would be passed, and the wait. An endless one comes first."""
        found = None
        for name in self.line_of(queue):
            capability = self._terms[name].capability
            for resource in sorted(capability.keys() & asked.keys()):
                allowed, amount = capability[resource], asked[resource]
                uses = (self._own_use.get(each, {}) for each in self._subtree_of(name))
                used = sum(use.get(resource, 0) for use in uses)
                limit, wanted, taken = (format_amount(resource, n) for n in (allowed, amount, used))
                message = f"it needs {resource} {wanted}; the global queue {name} allows {limit}"
                if amount > allowed:
                    return name, Wait("ExceedsCapability", message, f"raise that to {wanted}")
                if not found and used + amount > allowed:
                    short = format_amount(resource, used + amount - allowed)
                    remedy = (
                        f"the queue's other work frees {resource} {short}, or its capability grows"
                    )
                    found = name, Wait(QUEUE_LIMIT, f"{message}, with {taken} in use", remedy)
        return found

    def line_of(self, queue: str) -> list[str]:
        return [queue, *(ancestors_of(queue, self._terms) or ())] if queue in self._terms else []

    def _subtree_of(self, queue: str) -> list[str]:
        if self._below is None:
            self._below = defaultdict(list)
            for name in self._terms:
                for above in self.line_of(name):
                    self._below[above].append(name)
        return self._below[queue]

    def _rank(self, ticket: Ticket) -> tuple[int, str]:
        return -self._priorities.get(
            ticket.priority_class or self._default_class, 0
        ), ticket.created

    def _turn_of(self, queue: str) -> tuple[int, int, str]:
        priority = self._queues.get(queue, {}).get("spec", {}).get("priority", 0)
        return -priority, self._served.get(queue, 0), queue


def behind(holder: Ticket, what: str) -> Wait:
    """It names nobody, since the holder may be another tenant's."""
    message = f"{what} is kept for work in the queue {holder.queue}, which has waited longer"
    return Wait("RoomHeld", message, "that starts, or has waited an hour in vain")
