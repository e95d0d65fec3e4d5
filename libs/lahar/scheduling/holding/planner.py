"""Choosing the nodes to hold: those that should be clear soonest."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lahar.api.devices.cards import Share, Shares
from lahar.scheduling.absences import Absences
from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.held_room import room_of
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Gang, Pod, Queue, Seats
from lahar.scheduling.selection import Selection
from lahar.scheduling.shapes import Shape
from lahar.scheduling.slots import Runs, Slots
from lahar.scheduling.state import ClusterState
from lahar.scheduling.transaction import Transaction
from lahar.scheduling.trial import Trials


class Outlook(NamedTuple):
    """What stands between a gang and some seats."""

    in_the_way: list[Pod]
    stubborn: int  # How many of them have outlasted an earlier hold.
    untimed: int  # How many have no estimate.
    last_end: float  # Of the others. An estimate that has been overrun stays as it was.
    is_clearable: bool  # Their ending would be enough.

    @property
    def cost(self) -> tuple[float, ...]:
        """It never rises for seats that are left alone, so a hold cannot move for ever."""
        return not self.is_clearable, self.stubborn, self.untimed, self.last_end


CLEAR = Outlook([], 0, 0, 0.0, is_clearable=True)


class Planner:
    """Lift the holds that are not to count before asking it anything."""

    def __init__(self, state: ClusterState, placer: Placer, trials: Trials) -> None:
        self._state = state
        self._placer = placer
        self._trials = trials

    def seats_for(
        self,
        gang: Gang,
        selection: Selection,
        stubborn: Collection[Pod],
        kept: Sequence[int],
        bound_to_end: Collection[Pod] = (),
    ) -> Seats | None:
        """Of nodes that are as good, those in `kept` are chosen.

        The room of the pods that must end before it can start anyway is as good as free.
        """
        state, trials = self._state, self._trials
        with Absences(state) as absences:
            absences.take(bound_to_end)
            is_present = ~self._marked(bound_to_end)
            seats = self._by_resources(selection, is_present, self._marked(stubborn), kept)
            if seats and trials.is_plain(selection):
                return seats
            tenants = state.tenants()
            passing = is_present & ~tenants.is_permanent & (tenants.row >= 0)
            for slot in tenants.slots_of(gang.pods.values()):
                passing[slot] = False
            if seats:
                on_seats = passing & tenants.on(self._mask_of([row for _, row, _ in seats]))
                absences.take(tenants.pods_at(np.flatnonzero(on_seats)))
                if trials.may_sit(selection, seats):
                    return seats
                passing &= ~on_seats
            elif trials.is_plain(selection) and len(selection) == 1:
                return None
            absences.take(tenants.pods_at(np.flatnonzero(passing)))
            return trials.seats_for(gang, selection)

    def outlook(self, seats: Seats, stubborn: Collection[Pod]) -> Outlook:
        state, tenants, room = self._state, self._state.tenants(), room_of(seats)
        rows, is_stubborn = list(room), self._marked(stubborn)
        runs = self._in_order_of_ending(tenants.on(self._mask_of(rows)), is_stubborn)
        is_in_the_way, is_clearable = np.zeros(len(runs.order), bool), True
        for name in {name for amounts in room.values() for name in amounts}:
            wanted = np.zeros(state.nodes.size)
            wanted[rows] = [amounts.get(name, 0) for amounts in room.values()]
            short = (wanted + state.nodes.used(name) - state.nodes.allocatable(name)) * (wanted > 0)
            for pod in state.leaving:
                short[pod.row] -= pod.shape.request.get(name, 0)
            own = tenants.request(name)[runs.order]
            is_in_the_way |= (own > 0) & (runs.freed(name) - own < short[runs.rows])
            is_clearable &= bool((short <= np.bincount(runs.rows, own, len(short))).all())
        for row, shares in _shares_by_row(seats).items():
            positions, is_enough = self._on_its_cards(row, shares, runs)
            is_in_the_way[positions] = True
            is_clearable &= is_enough
        slots = runs.order[is_in_the_way]
        return self._outlook_past(slots, int(is_stubborn[slots].sum()), is_clearable)

    def _on_its_cards(self, row: int, shares: Shares, runs: Runs) -> tuple[list[int], bool]:
        """Which of the pods must end for the shares to be honoured, and whether that is enough."""
        cards, tenants = self._state.nodes.cards, self._state.tenants()
        gone = [share for pod in self._state.leaving if pod.row == row for share in pod.shares]
        wanted, positions = {(share.family, share.card) for share in shares}, []
        for position in np.flatnonzero(runs.rows == row).tolist():
            theirs = tenants.pods[runs.order.item(position)].shares
            contested = cards.overbooked_at(row, gone, shares)
            if contested & wanted and any((each.family, each.card) in contested for each in theirs):
                gone += theirs
                positions.append(position)
        return positions, cards.honours(row, shares, gone)

    def outlook_in(self, top: Queue, resource: str, amount: int) -> Outlook:
        """The pods of a subtree that should be the first to give back that much."""
        tenants = self._state.tenants()
        slots = np.flatnonzero(tenants.in_tree_of(top) & (tenants.request(resource) > 0))
        slots = slots[np.lexsort((tenants.started[slots], tenants.ends[slots]))]
        own = tenants.request(resource)[slots]
        return self._outlook_past(slots[own.cumsum() - own < amount], 0, own.sum() >= amount)

    def _outlook_past(self, slots: Rows, stubborn: int, is_clearable: bool) -> Outlook:
        tenants = self._state.tenants()
        is_timed = tenants.ends[slots] < np.inf
        return Outlook(
            tenants.pods_at(slots),
            stubborn,
            int((~is_timed).sum()),
            float(tenants.ends[slots[is_timed]].max(initial=0.0)),
            is_clearable,
        )

    def _by_resources(
        self, selection: Selection, is_present: Mask, is_stubborn: Mask, kept: Sequence[int]
    ) -> Seats | None:
        state = self._state
        is_new = ~self._mask_of(kept)
        with Transaction(state, selection) as transaction:
            for batch in self._trials.largest_first(selection):
                pods, eligible = selection[batch], self._placer.eligible_for(batch.shape)
                slots = Slots.for_pods(pods, eligible, state.nodes, state.neighbours)
                rows = self._soonest(slots, is_present, is_stubborn, is_new)
                if len(rows) < len(pods):
                    return None
                for pod, row in zip(pods, rows, strict=False):
                    shares = self._soonest_shares(pod.shape, row, is_present, is_stubborn)
                    transaction.place(pod, row, shares)
            return transaction.end(keep=False)

    def _soonest_shares(
        self, shape: Shape, row: int, is_present: Mask, is_stubborn: Mask
    ) -> Shares:
        if not shape.ask:
            return ()
        cards, tenants = self._state.nodes.cards, self._state.tenants()
        there = is_present & tenants.has_cards & (tenants.row == row)
        gone: list[Share] = []
        for pod in tenants.pods_at(self._in_order_of_ending(there, is_stubborn).order):
            if shares := cards.deal(shape.ask, row, gone):
                return shares
            gone += pod.shares
        return cards.deal(shape.ask, row, gone)

    def _soonest(
        self, slots: Slots, is_present: Mask, is_stubborn: Mask, is_new: Mask
    ) -> list[int]:
        """One row for each pod. The free room that fits most tightly goes first."""
        free = np.flatnonzero(slots.counts)
        free = free[np.lexsort((slots.counts[free], is_new[free]))]
        rows = _repeated(free, slots.counts[free], slots.wanted)
        if slots.missing <= 0:
            return rows
        tenants = self._state.tenants()
        runs = self._in_order_of_ending(slots.short_of(tenants) & is_present, is_stubborn)
        at, _, gains = runs.steps(slots)
        ends = tenants.ends[runs.order]
        keys = (is_new[runs.rows], ends, runs.summed(ends == np.inf), is_stubborn[runs.order])
        best = np.lexsort([key[at] for key in keys])
        return rows + _repeated(runs.rows[at[best]], gains[best], slots.missing)

    def _in_order_of_ending(self, among: Mask, is_stubborn: Mask) -> Runs:
        tenants = self._state.tenants()
        slots = np.flatnonzero(among & ~tenants.is_permanent)
        order = np.lexsort((tenants.ends[slots], 2 * tenants.row[slots] + is_stubborn[slots]))
        return Runs(tenants, slots[order])

    def _marked(self, pods: Collection[Pod]) -> Mask:
        tenants = self._state.tenants()
        marked = np.zeros(len(tenants.row), bool)
        marked[tenants.slots_of(pods)] = True
        return marked

    def _mask_of(self, rows: Sequence[int]) -> Mask:
        mask = np.zeros(self._state.nodes.size, bool)
        mask[rows] = True
        return mask


def _shares_by_row(seats: Seats) -> dict[int, Shares]:
    by_row: dict[int, Shares] = {}
    for _, row, shares in seats:
        if shares:
            by_row[row] = by_row.get(row, ()) + shares
    return by_row


def _repeated(rows: Rows, times: Floats, most: int) -> list[int]:
    repeated: list[int] = np.repeat(rows[:most], times[:most].astype(np.intp))[:most].tolist()
    return repeated
