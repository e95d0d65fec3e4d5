"""What the agent scheduler keeps of gangs, which it never places."""

from collections.abc import Iterator

from lahar.api.work_queue import WorkQueue
from lahar.scheduling import healing
from lahar.scheduling.records import Gang
from lahar.scheduling.state import ClusterState


class Gangs:
    """Forgets those that are gone, and leaves a broken one its lost room for a moment."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._timers: WorkQueue[Gang] = WorkQueue()

    def next_due(self) -> float | None:
        return self._timers.next_due()

    def tidy(self, now: float) -> Iterator[Gang]:
        """Deal with the gangs that have changed, and give those that are lone pods."""
        state = self._state
        state.unreported_gangs.clear()
        state.unreported_queues.clear()
        changed, state.unsorted_gangs = state.unsorted_gangs, {}
        while gang := self._timers.pop(now):
            changed[gang] = None
        for gang in changed:
            if not gang.is_lone:
                self._watch_over(gang, now)
            if not gang.group and not gang.pods:
                state.forget(gang)
            elif gang.is_lone:
                yield gang

    def _watch_over(self, gang: Gang, now: float) -> None:
        healing.update_health(gang, now)
        if gang.ghosts and (until := healing.ghosts_stay_until(gang, now)):
            self._timers.add_at(gang, until)
        else:
            healing.lay_ghosts(gang, self._state)
