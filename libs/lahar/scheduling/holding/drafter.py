"""What a gang's hold should cover just now. Asking changes nothing."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from lahar.api.holds import Hold
from lahar.api.resources import PODS, Amounts, total_of
from lahar.scheduling.held_room import Held, hold_for
from lahar.scheduling.holding.planner import CLEAR, Outlook, Planner
from lahar.scheduling.policy import Policy
from lahar.scheduling.quota import Excess
from lahar.scheduling.records import Gang, Pod, Queue, Seats
from lahar.scheduling.selection import Selection, charge_of, request_of
from lahar.scheduling.state import ClusterState
from lahar.scheduling.trial import Trials


class Draft(NamedTuple):
    hold: Hold
    in_the_way: Collection[Pod] = ()
    excess: int = 0  # Over its queue's limit, even once those have ended.


class Drafter:
    def __init__(
        self, state: ClusterState, policy: Policy, planner: Planner, trials: Trials
    ) -> None:
        self._state = state
        self._policy = policy
        self._planner = planner
        self._trials = trials

    def draft(self, gang: Gang, held: Held | None, *, may_move: bool = True) -> Draft | None:
        """None if the gang could not start however much work ended. `held` must be lifted."""
        state, queue = self._state, gang.queue
        assert queue
        selection = self._trials.selection_for(gang)
        asked, most = request_of(selection or {}), state.tree.most_ever(queue)
        if not selection or any(amount > most.get(name, amount) for name, amount in asked.items()):
            return None
        since, drained = held.hold.since if held else state.now, self._drained_room(gang)
        on_quota = self._outlook_on_quota(gang, asked)
        found = self._best_seats(gang, selection, held, on_quota.in_the_way, may_move=may_move)
        if not found:
            hold = Hold(gang.hold_key, gang.uid, queue.name, since, asked, drained)
            return Draft(hold) if drained else None

        seats, outlook = found
        asked = charge_of(seats)
        given_back = total_of(p.shape.request for p in outlook.in_the_way if p.gang.queue is queue)
        quota = {name: n for name in asked if (n := asked[name] - given_back.get(name, 0)) > 0}
        excess = self._trials.quota_excess(gang, quota)
        if excess and self._needs_no_nodes_yet(gang, held, found, excess):
            seats, outlook, quota = [], CLEAR, asked
            excess = self._trials.quota_excess(gang, quota)
        needs_turn = bool(excess and excess.may_be_waived)
        over = excess.amount if excess and not needs_turn else 0

        hold = self._hold_on(gang, seats, since)
        hold.room.update(drained | hold.room)
        is_timed = outlook.is_clearable and not outlook.untimed and not over
        hold = replace(
            hold,
            quota=quota,
            held_from=self._held_from(hold, held, outlook),
            not_before=max(outlook.last_end, on_quota.last_end),
            is_timed=is_timed and not self._follows_one_without_nodes(hold),
            turn=self._policy.holding.horizon if needs_turn else 0.0,
        )
        return Draft(hold, outlook.in_the_way, over)

    def _outlook_on_quota(self, gang: Gang, asked: Amounts) -> Outlook:
        excess = self._trials.quota_excess(gang, asked)
        if not (excess and excess.limit.of):
            return CLEAR
        return self._planner.outlook_in(excess.limit.of, excess.resource, excess.amount)

    def _best_seats(
        self,
        gang: Gang,
        selection: Selection,
        held: Held | None,
        bound_to_end: Collection[Pod],
        *,
        may_move: bool,
    ) -> tuple[Seats, Outlook] | None:
        holds, planner = self._state.holds, self._planner
        stubborn = gang.tenure.stubborn if gang.tenure else ()
        later = [e for e in holds.beside(held) if held.hold.order < e.hold.order] if held else []

        def judged(seats: Seats) -> tuple[Seats, Outlook]:
            with holds.lifted(later):
                return seats, planner.outlook(seats, stubborn)

        seats = self._trials.held_seats(gang, held, selection) if held else None
        present = judged(seats) if seats else None
        if present and present[1].is_clearable and not may_move:
            return present
        kept = [*(held.rows.tolist() if held else ()), *(pod.row for pod in bound_to_end)]
        fresh = planner.seats_for(gang, selection, stubborn, kept, bound_to_end)
        if not fresh and any(each.is_charged for each in holds.by_key.values()):
            # Then it lines up behind the other holds, or a stream of them could keep it out.
            with holds.lifted(list(holds.by_key.values())):
                fresh = planner.seats_for(gang, selection, stubborn, kept, bound_to_end)
        if not fresh:
            return None
        best = judged(fresh)
        return present if present and present[1].cost <= best[1].cost else best

    def _needs_no_nodes_yet(
        self, gang: Gang, held: Held | None, found: tuple[Seats, Outlook], excess: Excess
    ) -> bool:
        """Whether its queue must drain first, and the nodes would only stand idle meanwhile."""
        seats, outlook = found
        assert gang.queue
        if excess.may_be_waived:
            return False
        if not outlook.in_the_way and not (held and held.hold.seats):
            return True
        # Nodes take long to clear for several pods, so those begin while the queue is at its share.
        asked = charge_of(seats)
        return excess.limit.soft and (len(seats) == 1 or self._is_above_share(gang.queue, asked))

    def _is_above_share(self, queue: Queue, asked: Amounts) -> bool:
        return any(
            queue.used(name) and max(queue.used(name), asked[name]) > share
            for limit in self._policy.limits(queue)
            if limit.soft
            for name, share in limit.amounts.items()
            if name in asked
        )

    def _hold_on(self, gang: Gang, seats: Seats, since: float) -> Hold:
        nodes = self._state.nodes
        hold = hold_for(gang, seats, nodes, since)
        if any(self._policy.concerns(pod) for pod, _, _ in seats):
            # The ledger knows only amounts, so to keep out a pod that clashes it keeps out all.
            for row in {row for _, row, _ in seats}:
                hold.room[nodes.names[row]][PODS] = int(nodes.allocatable(PODS)[row])
        return hold

    def _held_from(self, hold: Hold, held: Held | None, outlook: Outlook) -> dict[str, float]:
        """From when a pod that comes to each node has only borrowed the room, by its estimate."""
        state, before = self._state, held.hold.held_from if held else {}
        held_from = {node: before.get(node, state.now) for node in hold.room}
        lent_until = held.hold.not_before if held else 0.0
        for pod in outlook.in_the_way:
            node, estimate = state.nodes.names[pod.row], pod.gang.estimate
            if pod.started is None or estimate is None or pod.started < held_from[node]:
                continue
            # Then it came in the same instant as the hold, or by a right of its own.
            if node not in before or pod.started + estimate > lent_until:
                held_from[node] = math.nextafter(pod.started, math.inf)
        return held_from

    def _follows_one_without_nodes(self, hold: Hold) -> bool:
        """That one may yet take these."""
        others = (each.hold for each in self._state.holds.waiting.values())
        return any(not each.seats and each.order < hold.order for each in others)

    def _drained_room(self, gang: Gang) -> dict[str, Amounts]:
        """A broken gang's lost seats cost nothing to hold, on nodes that nobody may use for now."""
        lost = gang.lost_room.items() if gang.broken_since is not None else ()
        specs = ((node, self._state.nodes.spec_of(node), amounts) for node, amounts in lost)
        return {node: dict(n) for node, spec, n in specs if spec and (spec.cordoned or spec.taints)}
