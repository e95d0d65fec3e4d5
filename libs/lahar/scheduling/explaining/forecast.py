"""When the estimates say that a gang will have started."""

import math
from dataclasses import replace

from lahar.scheduling.explaining.inquiry import Engine, Inquiry, inquire
from lahar.scheduling.explaining.limits import breaches_of
from lahar.scheduling.explaining.way import Way, end_of, find_way
from lahar.scheduling.held_room import Held

_MOST_HOLDERS_FOLLOWED = 6


class Forecast:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._ends: dict[Held, float] = {}

    def start_of(self, inquiry: Inquiry, known: Way | None = None) -> float:
        """Infinity if the estimates do not tell: one is missing, or has been overrun."""
        state, now = self._engine.state, self._engine.state.now
        # A hold that it would leave in time if it started now may be closed to it by then.
        passes = state.holds.open_to(inquiry.gang, math.inf)
        # An earlier holder that has yet to choose its nodes may choose the same.
        if any(not held.hold.seats and held not in passes for held in state.holds.by_key.values()):
            return math.inf
        if known and passes == inquiry.passes:
            way = known
        else:
            inquiry = replace(inquiry, passes=passes)
            way = find_way(inquiry, breaches_of(inquiry))
        ends = [end_of(pod) for pod in (*way.on_nodes, *way.in_quota)]
        if not way.is_whole or not (ends or way.behind) or min(ends, default=now) < now:
            return math.inf
        latest = max(ends, default=now)
        for held in way.behind:
            latest = max(latest, self._end_of_holder(held)) if latest < math.inf else latest
        return latest

    def _end_of_holder(self, held: Held) -> float:
        if held not in self._ends:
            self._ends[held] = math.inf
            gang = self._engine.state.holder_of(held.hold)
            is_timed = gang and gang.queue and not held.hold.is_claim
            if gang and is_timed and gang.estimate and len(self._ends) <= _MOST_HOLDERS_FOLLOWED:
                self._ends[held] = self.start_of(inquire(self._engine, gang)) + gang.estimate
        return self._ends[held]
