"""A hold's life: it is taken, follows the nodes that clear soonest, and is used or lapses."""

import math
from dataclasses import replace

import numpy as np

from lahar.api.holds import Hold
from lahar.api.resources import PODS, Amounts, total_of
from lahar.api.work_queue import earliest
from lahar.scheduling.allowance import Allowance
from lahar.scheduling.config import ALLOCATE
from lahar.scheduling.cycle import Cycle
from lahar.scheduling.held_room import Held, hold_for, room_of
from lahar.scheduling.holding.applicants import awaits_its_nodes
from lahar.scheduling.holding.planner import Outlook, Planner
from lahar.scheduling.holding.tenure import Tenure
from lahar.scheduling.policy import Policy
from lahar.scheduling.records import Gang, Queue
from lahar.scheduling.selection import Selection, request_of
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Seats

# When a gang for which no nodes would ever clear is looked at again.
_AFTER_NO_PROSPECT = 300.0
_LOOK_AROUND_EVERY = 60.0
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
        state, due, outdated = self._state, [], []
        for held in list(state.holds.by_key.values()):
            gang = state.holder_of(held.hold)
            if not (state.owns(gang) if gang else state.replicas.owns(held.hold.queue)):
                continue
            if not gang or not self._is_wanted(held.hold, gang):
                cycle.end_hold(held.hold.key)
            elif self._is_outdated(cycle, gang, held, tenure := _tenure_of(gang, held, cycle.now)):
                outdated.append((tenure.looked_at, held.hold.key, gang, held, tenure))
            else:
                due.append(self._lapses_at(tenure))
        # The allowance may not reach to all, so the longest neglected go first.
        looked_after = [self._look_after(cycle, *each[2:]) for each in sorted(outdated)]
        self._next_due = earliest(*due, *looked_after)
        cycle.agenda.applicants.admit_due(cycle.now)
        self.grant(cycle)

    def grant(self, cycle: Cycle) -> None:
        """Call this after each turn, so that the next gang finds the room held already."""
        applicants, holds = cycle.agenda.applicants, self._state.holds
        self._is_held_up = False
        while applicants.unreviewed and len(holds.waiting) < self._policy.holding.in_all:
            if not self._for_taking.is_left(cycle.now):
                self._is_held_up = True
                return
            if gang := self._next_in(cycle, applicants.take_queue()):
                self._take(cycle, gang)

    def _is_wanted(self, hold: Hold, gang: Gang) -> bool:
        """A gang that cannot run holds nothing."""
        policy = self._policy
        if not gang.batches or (gang.wait and gang.wait.stalled and not awaits_its_nodes(gang)):
            return False
        if not gang.queue or gang.queue.name != hold.queue:
            return False
        if hold.is_claim:
            return policy.evicts and (policy.is_below_minimum(gang) or policy.evicts_for_surplus)
        return policy.holding.is_on and policy.is_below_minimum(gang)

    def _look_after(self, cycle: Cycle, gang: Gang, held: Held, tenure: Tenure) -> float | None:
        """Returns when to look again."""
        state, now = self._state, cycle.now
        if not held.hold.is_claim:
            if not self._for_moving.is_left(now) and now < self._lapses_at(tenure):
                return self._for_moving.renewed_at
            self._for_moving.spend_on_search(state, now)
            if not self._steer(cycle, gang, held, may_move=tenure.should_move):
                cycle.end_hold(held.hold.key)
                return None
        if now >= self._lapses_at(tenure):
            gang.rests_until = now + tenure.lapse(self._policy.holding.horizon)
            cycle.end_hold(held.hold.key)
            return None
        return self._lapses_at(tenure)

    def _is_outdated(self, cycle: Cycle, gang: Gang, held: Held, tenure: Tenure) -> bool:
        """Notes on the tenure, too, whether better nodes are worth looking for."""
        if held.hold.is_claim:
            victims = map(self._state.pods.get, held.hold.victims)
            tenure.note_way([pod for pod in victims if pod and not pod.is_gone], cycle.now)
            return cycle.now >= self._lapses_at(tenure)
        if openings := cycle.openings:
            tenure.should_move |= (
                tenure.nodes_seen != self._state.nodes.version
                or cycle.now >= tenure.moved_at + _LOOK_AROUND_EVERY
                or self._has_freed_a_seat(gang, held, openings.freed_rows)
            )
            is_for_quota = tenure.excess or not held.hold.seats
            tenure.is_outdated |= tenure.should_move or tenure.has_gained()
            tenure.is_outdated |= bool(is_for_quota and held.queue in openings.queues)
        return tenure.is_outdated or cycle.now >= self._lapses_at(tenure)

    def _has_freed_a_seat(self, gang: Gang, held: Held, freed: set[int]) -> bool:
        """On a node that it does not hold. With one seat to find, it would simply start there."""
        if len(held.hold.seats) < 2 or not (rows := freed - self._state.holds.on_row.keys()):
            return False
        nodes, elsewhere = self._state.nodes, np.fromiter(rows, np.intp)
        return any(
            np.all([nodes.free(name, elsewhere) >= n for name, n in shape.request.items()], 0).any()
            for _, shape in gang.batches
        )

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

    def _steer(self, cycle: Cycle, gang: Gang, held: Held, *, may_move: bool) -> bool:
        """Returns whether there is still anything to hold."""
        holds = self._state.holds
        with holds.lifted([held]):
            hold = self._planned(cycle, gang, held, may_move=may_move)
        if hold and hold != held.hold:
            cycle.hold(gang, hold)
        return hold is not None

    def _planned(
        self, cycle: Cycle, gang: Gang, held: Held | None, *, may_move: bool = True
    ) -> Hold | None:
        """The hold that the gang should have now. Its present one must be lifted."""
        state, now, queue = self._state, cycle.now, gang.queue
        assert queue
        tenure = gang.tenure = gang.tenure or Tenure()
        since = held.hold.since if held else now
        if not held:
            tenure.begin(since, now)
        tenure.note_look(state.nodes.version, now, may_move=may_move)
        selection = cycle.trials.selection_for(gang)
        asked, most = request_of(selection or {}), state.tree.most_ever(queue)
        if not selection or any(amount > most.get(name, amount) for name, amount in asked.items()):
            return None
        drained = self._drained_room(gang)
        if not (found := self._best_seats(cycle, gang, selection, held, may_move=may_move)):
            return (
                Hold(gang.hold_key, gang.uid, queue.name, since, asked, drained)
                if drained
                else None
            )
        seats, outlook = found
        given_back = total_of(p.shape.request for p in outlook.in_the_way if p.gang.queue is queue)
        quota = {name: n for name in asked if (n := asked[name] - given_back.get(name, 0)) > 0}
        excess = cycle.trials.quota_excess(gang, quota)
        is_over = excess and excess.limit.soft and not excess.may_be_waived
        # Nodes take long to clear for several pods, so those begin while the queue is at its share.
        if is_over and (len(seats) == 1 or self._is_above_share(queue, asked)):
            seats, outlook, quota = [], outlook._replace(in_the_way=[], last_end=0.0), asked
            excess = cycle.trials.quota_excess(gang, quota)
        tenure.note_way(outlook.in_the_way, now)
        needs_turn = bool(excess and excess.may_be_waived)
        tenure.note_excess(excess.amount if excess and not needs_turn else 0, now)

        hold = hold_for(gang, seats, state.nodes, since)
        if any(self._policy.concerns(pod) for pod, _ in seats):
            # Amounts cannot keep out a pod whose port or affinity clashes, so none may come.
            for row in {row for _, row in seats}:
                hold.room[state.nodes.names[row]][PODS] = int(state.nodes.allocatable(PODS)[row])
        hold.room.update(drained | hold.room)
        # A pod that was placed in this same instant has borrowed nothing.
        just_placed = (state.nodes.names[p.row] for p in outlook.in_the_way if p.started == now)
        before = dict.fromkeys(just_placed, math.nextafter(now, math.inf))
        before |= held.hold.held_from if held else {}
        # An earlier holder that has no nodes yet may take these.
        rivals = (each.hold for each in state.holds.waiting.values() if each is not held)
        is_sure = not any(not each.seats and each.order < hold.order for each in rivals)
        return replace(
            hold,
            quota=quota,
            held_from={node: before.get(node, now) for node in hold.room},
            not_before=outlook.last_end,
            is_timed=is_sure and outlook.is_clearable and not outlook.untimed and not tenure.excess,
            turn=self._policy.holding.horizon if needs_turn else 0.0,
        )

    def _best_seats(
        self, cycle: Cycle, gang: Gang, selection: Selection, held: Held | None, *, may_move: bool
    ) -> tuple[Seats, Outlook] | None:
        holds, planner = self._state.holds, self._planner
        stubborn = gang.tenure.stubborn if gang.tenure else ()
        later = (
            [each for each in holds.beside(held) if held.hold.order < each.hold.order]
            if held
            else []
        )

        def judged(seats: Seats) -> tuple[Seats, Outlook]:
            with holds.lifted(later):
                return seats, planner.outlook(room_of(seats), stubborn)

        seats = cycle.trials.held_seats(gang, held, selection) if held else None
        present = judged(seats) if seats else None
        if present and present[1].is_clearable and not may_move:
            return present
        kept = held.rows if held else _NO_ROWS
        fresh = planner.seats_for(gang, selection, stubborn, kept)
        if not fresh and any(each.is_charged for each in holds.by_key.values()):
            # Then it lines up behind the other holds, or a stream of them could keep it out.
            with holds.lifted(list(holds.by_key.values())):
                fresh = planner.seats_for(gang, selection, stubborn, kept)
        if not fresh:
            return None
        best = judged(fresh)
        return present if present and present[1].cost <= best[1].cost else best

    def _drained_room(self, gang: Gang) -> dict[str, Amounts]:
        """A broken gang's lost seats cost nothing to hold, on nodes that nobody may use for now."""
        lost = gang.lost_room.items() if gang.broken_since is not None else ()
        specs = ((node, self._state.nodes.spec_of(node), amounts) for node, amounts in lost)
        return {node: dict(n) for node, spec, n in specs if spec and (spec.cordoned or spec.taints)}

    def _is_above_share(self, queue: Queue, asked: Amounts) -> bool:
        """Then its own queue must drain first, and nodes held meanwhile would be others' share."""
        return any(
            queue.used(name) and max(queue.used(name), asked[name]) > share
            for limit in self._policy.limits(queue)
            if limit.soft
            for name, share in limit.amounts.items()
            if name in asked
        )


def _tenure_of(gang: Gang, held: Held, now: float) -> Tenure:
    """After a restart, or a hand-over between replicas, its horizon begins anew."""
    tenure = gang.tenure = gang.tenure or Tenure()
    if tenure.since != held.hold.since:
        tenure.begin(held.hold.since, now)
    return tenure


def _rank(gang: Gang) -> tuple[bool, int]:
    return gang.broken_since is not None, gang.priority
