"""The order in which victims are offered: spare pods, lowest priority, least work lost."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.eviction.victims import Victims
from lahar.scheduling.records import Pod
from lahar.scheduling.slots import Runs, Slots
from lahar.scheduling.state import ClusterState

# A pod that has just started has lost this many seconds, so that the smaller of two such goes.
_LEAST_LOSS = 1.0


class Offer(NamedTuple):
    """If some of the pods go, the node has room for that many `slots`."""

    row: int
    slots: int
    pods: list[Pod]


class Prices:
    """It only orders the candidates. `Victims` decides whether one may go."""

    def __init__(
        self, state: ClusterState, victims: Victims, candidates: Mask, turns: Rows
    ) -> None:
        self._state = state
        self._tenants = state.tenants()
        self._victims = victims
        self._candidates = candidates
        self._turns = turns

    def in_order(self, among: Mask | bool, *, spares_only: bool) -> Iterator[Pod]:
        slots, is_spare = self._left(among, spares_only)
        levels, losses = self._levels(slots, is_spare), self._losses(slots, is_spare)
        order = slots[np.lexsort((-self._tenants.index[slots], losses, levels))]
        return (self._tenants.pods[slot] for slot in order.tolist())

    def offers(self, wanted: Slots, *, spares_only: bool) -> Iterator[Offer]:
        """The cheapest first: by their victims' highest level, and then the loss for each slot."""
        tenants = self._tenants
        slots, is_spare = self._left(wanted.short_of(tenants), spares_only)
        if not len(slots):
            return
        levels, losses = self._levels(slots, is_spare), self._losses(slots, is_spare)
        # One key for three is several times as quick to sort by.
        key = tenants.row[slots] * (levels.max() + 1) + levels + losses / (2 * losses.max())
        order = np.lexsort((self._ties(slots), key))
        runs = Runs(tenants, slots[order])
        gangs, is_spare = tenants.gang[runs.order], is_spare[order]
        levels, losses = levels[order], losses[order]
        # A whole gang is paid for once on each node, and its loss is shared by the nodes it frees.
        is_new = runs.is_first | (gangs != np.roll(gangs, 1))
        spans = np.clip(np.bincount(gangs, is_new)[gangs], 1, wanted.missing)
        losses = np.where(is_spare, losses, is_new * losses / spans)

        at, counts, _ = runs.steps(wanted)
        each_slot = runs.summed(losses)[at] / (counts - wanted.counts[runs.rows[at]])
        ties = self._ties(runs.order[at])
        # Rounded, so that the sums' errors break no tie.
        for index in np.lexsort((ties, each_slot.astype(np.float32), levels[at])).tolist():
            position = at.item(index)
            yield Offer(runs.rows.item(position), int(counts.item(index)), runs.run_at(position))

    def _left(self, among: Mask | bool, spares_only: bool) -> tuple[Rows, Mask]:
        """The slots of the candidates that have not been taken, and whether each is a spare pod."""
        tenants = self._tenants
        units = self._victims.units.values()
        taken = np.array([tenants.slot_of[pod] for each in units for pod in each.pods], np.intp)
        surplus = tenants.surplus - np.bincount(tenants.gang[taken], minlength=len(tenants.row))
        is_spare = surplus[tenants.gang] > 0
        left = self._candidates & among & (is_spare if spares_only else True)
        left[taken] = False
        slots = np.flatnonzero(left)
        return slots, is_spare[slots]

    def _levels(self, slots: Rows, is_spare: Mask) -> Rows:
        tenants = self._tenants
        turns = self._turns[tenants.sort[slots]] + ~is_spare * len(self._turns)
        levels = _ranks(turns * 2**33 + tenants.priority[slots])
        if not is_spare.any():
            return levels
        return _ranks(levels * 2**33 + tenants.task_priority[slots] * is_spare)

    def _ties(self, slots: Rows) -> Rows:
        """Gang by gang, so that few are hit; and in one, from its last pod."""
        return self._tenants.gang[slots] * 2**32 - self._tenants.index[slots]

    def _losses(self, slots: Rows, is_spare: Mask) -> Floats:
        """Size times age: a spare pod's own, and else its whole gang's."""
        tenants, state = self._tenants, self._state
        ages = np.maximum(state.now - tenants.started[slots], 0) + _LEAST_LOSS
        own = np.maximum(tenants.shares(slots, state.nodes.total), 1e-12) * ages
        gangs = tenants.gang[slots]
        # Members that are no candidates here are taken to be like those that are.
        sizes = np.bincount(tenants.gang[tenants.row >= 0])[gangs]
        mean = np.bincount(gangs, own)[gangs] / np.bincount(gangs)[gangs]
        return np.where(is_spare, own, mean * sizes)


def _ranks(values: Rows) -> Rows:
    ranks: Rows = np.searchsorted(np.unique(values), values)
    return ranks
