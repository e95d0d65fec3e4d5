"""When to ask again about a refused gang. No change tells that an extender has changed its mind."""

from collections import OrderedDict

from lahar.api.work_queue import WorkQueue
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0
_MEMORY = 2 * _LONGEST_PAUSE


class Retries:
    """Each pause is twice the last.

    Once only old refusals are left it asks for no cycle, or a simulation would never end. A live
    scheduler runs one every few seconds in any case, and the gangs that are due go in that.
    """

    def __init__(self) -> None:
        self._refused: dict[Gang, None] = {}
        self._timers: WorkQueue[Gang] = WorkQueue()
        self._last: OrderedDict[Gang, tuple[float, float]] = OrderedDict()  # The time and pause.
        self._insists_until = 0.0

    def note_refusal(self, gang: Gang, state: ClusterState) -> None:
        # Explain asks too, also about gangs that are for another replica to try.
        if state.owns(gang) and self._timers.timer_of(gang) is None:
            self._refused[gang] = None
            state.openings.amounts_moved = True  # So that a tick follows, to set its timer.

    def tick(self, state: ClusterState, now: float) -> float | None:
        for gang in self._refused:
            if last := self._last.pop(gang, None):
                pause = min(2 * last[1], _LONGEST_PAUSE)
            else:
                pause, self._insists_until = _FIRST_PAUSE, now + _MEMORY + _LONGEST_PAUSE
            self._last[gang] = now, pause
            self._timers.add_at(gang, now + pause)
        self._refused.clear()
        while self._last and next(iter(self._last.values()))[0] + _MEMORY < now:
            self._last.popitem(last=False)
        while due := self._timers.pop(now):
            if due.uid:
                state.unsorted_gangs[due] = None
                state.openings.amounts_moved = True  # Only that has victims sought again.
        return self._timers.next_due() if now < self._insists_until else None
