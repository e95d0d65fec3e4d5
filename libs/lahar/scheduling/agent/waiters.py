"""The stored pods that wait: whose turn is coming, who sleeps or backs off, and what to tell."""

import math
from collections.abc import Hashable, Iterator
from itertools import islice

from lahar.api.changes import Change, Create, Delete, SetStatus, Write
from lahar.api.events import WARNING, folded_event, owned
from lahar.api.kinds import POD
from lahar.api.names import AGENT_SCHEDULER
from lahar.api.objects import condition_of, version_of
from lahar.api.pods import POD_SCHEDULED, condition_reason, status_with_wait
from lahar.api.work_queue import WorkQueue
from lahar.scheduling.agent.tickets import TicketQueue, Waiter, place_by_of, rank_of
from lahar.scheduling.policy import Policy
from lahar.scheduling.preconditions import stall
from lahar.scheduling.ranking import Rankings
from lahar.scheduling.records import Gang, Standing
from lahar.scheduling.state import ClusterState, Openings
from lahar.scheduling.waiting_room import WaitingRoom
from lahar.scheduling.waits import Reason, Wait

_UNPLACED = (Standing.WAITING, Standing.BARRED)
_FIRST_BIND_PAUSE, _LONGEST_BIND_PAUSE = 1.0, 10.0
_REPORTS_AT_ONCE = 64


class Waiters:
    """Every worker knows them all, and tries those that fall to it."""

    def __init__(
        self, state: ClusterState, policy: Policy, rankings: Rankings, arrivals: Iterator[int]
    ) -> None:
        self.by_key: dict[str, Waiter] = {}  # Also those whose Binding is on its way.
        self.ready: TicketQueue[Waiter] = TicketQueue()
        self.unreported: dict[Waiter, None] = {}
        self._state = state
        self._arrivals = arrivals
        self._room = WaitingRoom(state.nodes, rankings, policy)
        self._timers: WorkQueue[Waiter] = WorkQueue()

    def next_due(self) -> float | None:
        state = self._state
        is_woken = (state.openings or state.volumes.fired) and self._room
        return 0.0 if self.ready or is_woken else self._timers.next_due()

    def follow(self, change: Change) -> None:
        """Call this once the state has taken in a change to a pod."""
        pod, waiter = self._state.pods.get(change.key), self.by_key.get(change.key)
        if pod and pod.standing not in _UNPLACED and not pod.is_binding:
            pod = None
        if waiter:
            self._withdraw(waiter)
            if next_in_line := self.next_after(waiter):
                self.sort_soon(next_in_line)
        if waiter and waiter.pod is not pod:
            del self.by_key[change.key]
            self.unreported.pop(waiter, None)
            waiter = None
        if not pod or (obj := change.object)["spec"].get("schedulerName") != AGENT_SCHEDULER:
            return
        rank = rank_of(obj, pod.gang.priority)
        if not waiter:
            waiter = Waiter(pod.key, pod.uid, rank, math.inf, next(self._arrivals), pod=pod)
            self.by_key[pod.key] = waiter
        waiter.rank, waiter.place_by = rank, place_by_of(obj)
        waiter.version, waiter.status = version_of(obj), obj.get("status", {})
        self.sort_soon(waiter)

    def sort_soon(self, waiter: Waiter) -> None:
        self._timers.add(waiter)

    def of(self, gang: Gang) -> Waiter | None:
        waiter = self.by_key.get(gang.key)
        return waiter if waiter and waiter.pod and waiter.pod.gang is gang else None

    def open_round(self, now: float) -> None:
        """Act on all that has changed since the last round."""
        state, room = self._state, self._room
        while state.refused_binds:
            self._back_off(*state.refused_binds.popitem(), now)
        while due := self._timers.pop(now):
            self.sort(due, now)
        if state.openings:
            openings, state.openings = state.openings, Openings()
            if room:
                helped = room.helped_by_nodes(openings) + room.helped_by_storage(openings)
                for gang in room.wake(helped + room.helped_by_gauges()):
                    self.sort(self.by_key[gang.key], now)

    def sort(self, waiter: Waiter, now: float) -> None:
        """Decide afresh what is to be done for a pod."""
        next_in_line: Waiter | None = waiter
        while next_in_line and not self._sort(next_in_line, now):
            next_in_line = self.next_after(next_in_line)

    def next_after(self, waiter: Waiter) -> Waiter | None:
        """Once a pod that its line sent has had its turn: the next, if the line is still awake."""
        gang = self._room.next_after(waiter.pod.gang) if waiter.pod else None
        return self.by_key[gang.key] if gang else None

    def known_wait(self, line: Hashable) -> Wait | None:
        return self._room.known_wait(line)

    def refuse(self, waiter: Waiter, line: Hashable, wait: Wait) -> None:
        """Put the pod to sleep, in line with those that ask for the same."""
        assert waiter.pod
        waiter.conflicts = 0
        if wait.triggers:
            self._room.join(waiter.pod.gang, waiter.order, line, wait)
        self._settle(waiter, wait)

    def report(self, now: float) -> list[Write]:
        """A bounded batch of deletions, conditions and events. Empty only if there is no more."""
        writes: list[Write] = []
        while self.unreported and not writes:
            for waiter in list(islice(self.unreported, _REPORTS_AT_ONCE)):
                del self.unreported[waiter]
                if self._is_to_place(waiter):
                    writes += _news_of(waiter, now)
        return writes

    def _is_to_place(self, waiter: Waiter) -> bool:
        is_current = self.by_key.get(waiter.key) is waiter and not waiter.is_in_flight
        is_unplaced = is_current and waiter.pod is not None and waiter.pod.standing in _UNPLACED
        return is_unplaced and self._state.replicas.owns(waiter.key)

    def _sort(self, waiter: Waiter, now: float) -> bool:
        """Returns whether the pod now has a turn coming."""
        self._withdraw(waiter)
        if not self._is_to_place(waiter) or not (pod := waiter.pod):
            return False
        if now >= waiter.place_by:
            self.unreported[waiter] = None
            return False
        pause = waiter.pause if now < waiter.paused_until else None
        if (due := min(waiter.place_by, waiter.paused_until if pause else math.inf)) < math.inf:
            self._timers.add_at(waiter, due)
        if wait := pod.bar or pause:
            self._settle(waiter, wait)
            return False
        self.ready.add(waiter)
        return True

    def _withdraw(self, waiter: Waiter) -> None:
        assert waiter.pod
        self.ready.discard(waiter)
        self._room.leave(waiter.pod.gang)
        self._timers.cancel_timer(waiter)

    def _settle(self, waiter: Waiter, wait: Wait) -> None:
        waiter.wait = wait
        self.unreported[waiter] = None

    def _back_off(self, gang: Gang, cause: str, now: float) -> None:
        if waiter := self.of(gang):
            pause = min(_FIRST_BIND_PAUSE * 2 ** min(waiter.refused_binds, 10), _LONGEST_BIND_PAUSE)
            remedy = "remove that cause; it is tried again, at least every 10 s"
            waiter.pause, waiter.paused_until = (
                stall(Reason.BIND_REFUSED, cause, remedy),
                now + pause,
            )
            waiter.refused_binds += 1
            self.sort_soon(waiter)


def _news_of(waiter: Waiter, now: float) -> Iterator[Write]:
    """Amounts change all the time, so a condition is written only for a new reason."""
    if now >= waiter.place_by:
        yield Delete(POD, waiter.key, waiter.uid)
        return
    wait, told = waiter.wait, condition_of(waiter.status, POD_SCHEDULED) or {}
    # The API server itself says so of a gated pod, and lets nobody say otherwise.
    if (
        not wait
        or wait.reason == Reason.GATED
        or told.get("reason") == condition_reason(wait.reason)
    ):
        return
    if status := status_with_wait(waiter.status, wait.reason, wait.message, now):
        waiter.tellings += 1
        about = (POD, waiter.key, waiter.uid)
        yield SetStatus(POD, waiter.key, status, waiter.version)
        event = folded_event(about, WARNING, "FailedScheduling", wait.message, now, waiter.tellings)
        yield Create(owned(event))
