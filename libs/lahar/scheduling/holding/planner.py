"""Choosing the nodes to hold: those that should be clear soonest."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from lahar.api.devices.cards import Shares
from lahar.scheduling.absences import Absences
from lahar.scheduling.arrays import Mask, Rows
from lahar.scheduling.held_room import room_of
from lahar.scheduling.holding.soonest import Marks, SoonestSite, in_order_of_ending
from lahar.scheduling.placer import Placer
from lahar.scheduling.records import Gang, Pod, Queue, Seats
from lahar.scheduling.selection import Selection, is_confined
from lahar.scheduling.slots import Runs
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.arranger import Arranger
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
            is_present = ~self._marked(bound_to_end) & ~self._awaiting_it(gang)
            marks = Marks(is_present, self._marked(stubborn), ~self._mask_of(kept))
            seats = self._by_resources(selection, marks)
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
        there = tenants.on(self._mask_of(rows))
        if seats:
            there &= ~self._awaiting_it(seats[0][0].gang)
        runs = in_order_of_ending(tenants, there, is_stubborn)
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

    def _by_resources(self, selection: Selection, marks: Marks) -> Seats | None:
        state, trials = self._state, self._trials
        with Transaction(state, selection) as transaction:
            site = SoonestSite(self._placer, transaction, state, marks)
            if is_confined(selection):
                is_seated = Arranger(trials.brief_for(selection), state, site).run()
            else:
                order = trials.largest_first(selection)
                is_seated = all(site.fill(selection[batch], None) for batch in order)
            return transaction.end(keep=False) if is_seated else None

    def _awaiting_it(self, gang: Gang) -> Mask:
        """A broken gang's members do not end before their replacements have started."""
        return self._marked(() if gang.broken_since is None else gang.pods.values())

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
