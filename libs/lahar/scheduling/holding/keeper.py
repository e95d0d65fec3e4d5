"""A hold's life: it is taken, follows the nodes that clear soonest, and is used or lapses."""

from dataclasses import replace

import numpy as np

from lahar.api.holds import Hold
from lahar.api.resources import PODS, Amounts, add
from lahar.api.work_queue import earliest
from lahar.scheduling.allowance import Allowance
from lahar.scheduling.config import ALLOCATE
from lahar.scheduling.cycle import Cycle
from lahar.scheduling.held_room import Held, hold_for
from lahar.scheduling.holding.planner import Outlook, Planner
from lahar.scheduling.holding.tenure import Tenure
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Queue
from lahar.scheduling.selection import Selection, request_of
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Seats

# When a gang for which no nodes would ever clear is looked at again.
_AFTER_NO_PROSPECT = 300.0
_NO_ROWS = np.zeros(0, np.intp)


class Keeper:
    def __init__(self, state: ClusterState, policy: Policy, planner: Planner) -> None:
        self._state = state
        self._policy = policy
        self._planner = planner
        self._for_taking, self._for_moving = Allowance(), Allowance()
        self._next_due: float | None = None
        self._is_held_up = False  # Whether applicants wait for the allowance.

    def next_due(self) -> float | None:
        return earliest(self._next_due, self._for_taking.renewed_at if self._is_held_up else None)

    def review(self, cycle: Cycle) -> None:
        """Call this before any gang is placed."""
        state, due = self._state, []
        own = [held for held in state.holds.by_key.values() if self._is_own(held)]
        for held in sorted(own, key=self._last_look):
            if (gang := state.holder_of(held.hold)) and self._is_wanted(held.hold, gang):
                due.append(self._look_after(cycle, gang, held))
            else:
                cycle.end_hold(held.hold.key)
        self._next_due = earliest(*due)
        cycle.agenda.applicants.admit_due(cycle.now)
        self.grant(cycle)

    def grant(self, cycle: Cycle) -> None:
        """Call this after each turn, so that the next gang finds the room held already."""
        applicants = cycle.agenda.applicants
        self._is_held_up = False
        while (
            applicants.unreviewed and len(self._state.holds.waiting) < self._policy.holding.in_all
        ):
            if not self._for_taking.is_left(cycle.now):
                self._is_held_up = True
                return
            firsts = [
                gang for queue in applicants.unreviewed if (gang := self._next_in(cycle, queue))
            ]
            applicants.unreviewed = {gang.queue: None for gang in firsts if gang.queue}
            if firsts:
                self._take(cycle, min(firsts, key=lambda gang: (gang.created, gang.arrival)))

    def _is_own(self, held: Held) -> bool:
        gang = self._state.holder_of(held.hold)
        return self._state.owns(gang) if gang else self._state.replicas.owns(held.hold.queue)

    def _is_wanted(self, hold: Hold, gang: Gang) -> bool:
        """A gang that cannot run holds nothing."""
        policy = self._policy
        if not gang.batches or (gang.wait and gang.wait.stalled):
            return False
        if not gang.queue or gang.queue.name != hold.queue:
            return False
        if hold.is_claim:
            return policy.evicts and (policy.is_below_minimum(gang) or policy.evicts_for_surplus)
        return policy.holding.is_on and policy.is_below_minimum(gang)

    def _last_look(self, held: Held) -> float:
        gang = self._state.holder_of(held.hold)
        return gang.tenure.looked_at if gang and gang.tenure else 0.0

    def _look_after(self, cycle: Cycle, gang: Gang, held: Held) -> float | None:
        """Returns when to look again."""
        state, now = self._state, cycle.now
        tenure = gang.tenure = gang.tenure or Tenure()
        if tenure.since != held.hold.since:
            tenure.begin(held.hold.since, now)
        if held.hold.is_claim:
            tenure.note_way([pod for pod in map(state.pods.get, held.hold.victims) if pod], now)
        elif tenure.changes_seen != cycle.agenda.changes:
            if not self._for_moving.is_left(now) and now < self._lapses_at(tenure):
                return self._for_moving.renewed_at
            self._for_moving.spend_on_search(state, now)
            if not self._steer(cycle, gang, held):
                cycle.end_hold(held.hold.key)
                return None
        if now >= self._lapses_at(tenure):
            gang.rests_until = now + tenure.lapse(self._policy.holding.horizon)
            cycle.end_hold(held.hold.key)
            return None
        return self._lapses_at(tenure)

    def _lapses_at(self, tenure: Tenure) -> float:
        return tenure.lapses_at(self._policy.holding.horizon)

    def _next_in(self, cycle: Cycle, queue: Queue) -> Gang | None:
        """The queue's first applicant, if it is to have a hold now."""
        policy = self._policy
        gang = cycle.agenda.applicants.overdue.first_in(queue)
        if not gang or (not gang.enqueued and queue.urged and queue.urged.is_on_its_way):
            return None
        # One that is about to be tried may be refused too, and comes first.
        ahead = cycle.agenda.turns[ALLOCATE].first_in(queue)
        if ahead and policy.gang_key(ahead) < policy.gang_key(gang):
            return None
        holders = self._holders_in(queue)
        has_place = len(holders) < policy.holding.per_queue
        return gang if has_place or _rank(gang) > _rank(holders[0]) else None

    def _holders_in(self, queue: Queue) -> list[Gang]:
        """The lowest first."""
        state = self._state
        holds = (held.hold for held in state.holds.waiting.values() if held.queue is queue)
        return sorted(filter(None, map(state.holder_of, holds)), key=_rank)

    def _take(self, cycle: Cycle, gang: Gang) -> None:
        assert gang.queue
        applicants, now = cycle.agenda.applicants, cycle.now
        if not gang.enqueued:
            applicants.discard(gang)
            cycle.urge(gang)
            return
        self._for_taking.spend_on_search(self._state, now)
        holders = self._holders_in(gang.queue)
        ousted = holders[: max(len(holders) + 1 - self._policy.holding.per_queue, 0)]
        with self._state.holds.lifted(list(filter(None, map(self._state.holds.of, ousted)))):
            hold = self._planned(cycle, gang, None)
        if not hold:
            applicants.postpone(gang, now + _AFTER_NO_PROSPECT)
            return
        for each in ousted:
            cycle.end_hold(each.hold_key)
        cycle.hold(gang, hold)
        cycle.agenda.sort(gang, now)
        self._next_due = earliest(self._next_due, now + self._policy.holding.horizon)

    def _steer(self, cycle: Cycle, gang: Gang, held: Held) -> bool:
        """Returns whether there is still anything to hold."""
        holds = self._state.holds
        with holds.lifted([held]):
            hold = self._planned(cycle, gang, held)
        if hold and hold != held.hold:
            cycle.hold(gang, hold)
        return hold is not None

    def _planned(self, cycle: Cycle, gang: Gang, held: Held | None) -> Hold | None:
        """The hold that the gang should have now. Its present one must be lifted."""
        state, now = self._state, cycle.now
        assert gang.queue
        tenure = gang.tenure = gang.tenure or Tenure()
        since = held.hold.since if held else now
        if not held:
            tenure.begin(since, now)
        tenure.changes_seen, tenure.looked_at = cycle.agenda.changes, now
        selection = cycle.trials.selection_for(gang)
        asked = request_of(selection or {})
        most = state.tree.most_ever(gang.queue)
        if not selection or any(amount > most.get(name, amount) for name, amount in asked.items()):
            return None
        tenure.note_excess(cycle.trials.quota_excess(gang, asked), now)
        found = self._best_seats(cycle, gang, selection, held)
        if not found:
            return None
        if self._is_above_share(gang.queue, asked):
            tenure.note_way([], now)
            return Hold(gang.hold_key, gang.uid, gang.queue.name, since, asked)

        seats, outlook = found
        tenure.note_way(outlook.in_the_way, now)
        hold = hold_for(gang, seats, state.nodes, since)
        if any(self._policy.concerns(pod) for pod, _ in seats):
            # Amounts cannot keep out a pod whose port or affinity clashes, so none may come.
            for row in {row for _, row in seats}:
                hold.room[state.nodes.names[row]][PODS] = int(state.nodes.allocatable(PODS)[row])
        before = held.hold.held_from if held else {}
        return replace(
            hold,
            held_from={node: before.get(node, now) for node in hold.room},
            not_before=outlook.last_end,
            is_timed=outlook.is_clearable and not outlook.untimed and not tenure.excess,
        )

    def _best_seats(
        self, cycle: Cycle, gang: Gang, selection: Selection, held: Held | None
    ) -> tuple[Seats, Outlook] | None:
        holds, planner = self._state.holds, self._planner
        stubborn = gang.tenure.stubborn if gang.tenure else ()
        kept = held.rows if held else _NO_ROWS
        others = [each for each in holds.waiting.values() if each is not held and each.is_charged]
        later = [each for each in others if held and held.hold.order < each.hold.order]
        present = cycle.trials.held_seats(gang, held, selection) if held else None
        fresh = planner.seats_for(gang, selection, stubborn, kept)
        if not fresh and (others or len(holds.waiting) < len(holds.by_key)):
            # Then it lines up behind the other holds, or a stream of them could keep it out.
            with holds.lifted([each for each in holds.by_key.values() if each.is_charged]):
                fresh = planner.seats_for(gang, selection, stubborn, kept)
        if not fresh:
            return None
        with holds.lifted(later):
            choices = [
                (seats, planner.outlook(_room_of(seats), stubborn))
                for seats in (present, fresh if fresh != present else None)
                if seats
            ]
        return min(choices, key=lambda choice: choice[1].cost)

    def _is_above_share(self, queue: Queue, asked: Amounts) -> bool:
        """Then its own queue must drain first, and nodes held meanwhile would be others' share."""
        return any(
            queue.used(name) and max(queue.used(name), asked[name]) > share
            for limit in self._policy.limits(queue)
            if limit.soft
            for name, share in limit.amounts.items()
            if name in asked
        )


def _rank(gang: Gang) -> tuple[bool, int]:
    return gang.broken_since is not None, gang.priority


def _room_of(seats: Seats) -> dict[int, Amounts]:
    room: dict[int, Amounts] = {}
    for pod, row in seats:
        add(room.setdefault(row, {}), pod.shape.request)
    return room
