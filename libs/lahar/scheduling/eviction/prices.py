"""The order in which victims are offered: spare pods, lowest priority, least work lost."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows
from lahar.scheduling.eviction.card_order import by_cards
from lahar.scheduling.eviction.victims import Victims
from lahar.scheduling.records import Pod
from lahar.scheduling.slots import Runs, Slots
from lahar.scheduling.state import ClusterState
from lahar.scheduling.topology.prospects import Steps

# A pod that has just started has lost this many seconds, so that the smaller of two such goes.
_LEAST_LOSS = 1.0
# Two keys sort as one if the first is multiplied by this, which no 32-bit difference reaches.
_ABOVE_ANY = 2**33


class Pricing(Enum):
    """Which pods count as spare. A search tries each in turn, for the room that it still lacks."""

    ONLY_SPARES = auto()
    # On each node, as many of a gang's pods as it can spare. The others cost the whole gang.
    SOME_SPARES = auto()
    NO_SPARES = auto()


class Offer(NamedTuple):
    """If some of the pods go, the node has room for that many `slots`."""

    row: int
    slots: int
    pods: list[tuple[Pod, bool]]  # Each with whether it is offered only as a spare pod.


class _Ladder(NamedTuple):
    runs: Runs
    is_spare: Mask  # For each pod in the runs.
    at: Rows  # Where each step is in the runs.
    steps: Steps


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
        pricing = Pricing.ONLY_SPARES if spares_only else Pricing.NO_SPARES
        slots, is_spare = self._left(among, pricing)
        levels, losses = self._levels(slots, is_spare), self._losses(slots, is_spare)
        order = slots[np.lexsort((-self._tenants.index[slots], losses, levels))]
        return (self._tenants.pods[slot] for slot in order.tolist())

    def offers(self, wanted: Slots, pricing: Pricing) -> Iterator[Offer]:
        """The cheapest first: by their victims' highest level, and then the loss for each slot."""
        if not (ladder := self._ladder(wanted, pricing)):
            return
        runs, is_spare = ladder.runs, ladder.is_spare
        for position, count in zip(ladder.at.tolist(), ladder.steps.counts.tolist(), strict=True):
            run = runs.run_at(position)
            pods = zip(self._tenants.pods_at(runs.order[run]), is_spare[run].tolist(), strict=True)
            yield Offer(runs.rows.item(position), int(count), list(pods))

    def steps(self, wanted: Slots) -> Steps | None:
        """The offers as columns, to compare domains by."""
        ladder = self._ladder(wanted, Pricing.SOME_SPARES)
        return ladder.steps if ladder else None

    def _ladder(self, wanted: Slots, pricing: Pricing) -> _Ladder | None:
        tenants = self._tenants
        slots, is_spare = self._left(wanted.short_of(tenants), pricing)
        if not len(slots):
            return None
        levels, losses = self._levels(slots, is_spare), self._losses(slots, is_spare)
        rates = losses / self._uses(slots, is_spare, wanted)
        # By node, level and rate: one key for three is several times as quick to sort by.
        key = tenants.row[slots] * (levels.max() + 1) + levels + rates / (2 * rates.max())
        order = np.lexsort((self._ties(slots), key))
        if wanted.ask:
            order = order[
                by_cards(wanted, tenants.pods_at(slots[order]), levels[order], losses[order])
            ]
        runs = Runs(tenants, slots[order])
        gangs, is_spare = tenants.gang[runs.order], is_spare[order]
        levels, losses = levels[order], losses[order]
        if wanted.ask:  # Each then stands for the highest level so far on its node.
            floors = runs.is_first.cumsum() * (levels.max() + 1)
            levels = np.maximum.accumulate(levels + floors) - floors
        # A whole gang is paid for once on each node, and its loss is shared by the nodes it frees.
        is_new = runs.is_first | (gangs != np.roll(gangs, 1)) | np.roll(is_spare, 1)
        spans = np.clip(np.bincount(gangs, is_new & ~is_spare)[gangs], 1, wanted.missing)
        losses = np.where(is_spare, losses, is_new * losses / spans)

        at, counts, gains = runs.steps(wanted)
        rows = runs.rows[at]
        each_slot = runs.summed(losses)[at] / (counts - wanted.counts[rows])
        # Rounded, so that the sums' errors break no tie.
        best = np.lexsort((self._ties(runs.order[at]), each_slot.astype(np.float32), levels[at]))
        columns = (
            counts,
            gains,
            levels[at].astype(float),
            runs.by_step(losses, at),
            np.zeros(len(at)),
        )
        return _Ladder(runs, is_spare, at[best], Steps(rows[best], *(c[best] for c in columns)))

    def _left(self, among: Mask | bool, pricing: Pricing) -> tuple[Rows, Mask]:
        """The slots of the candidates that have not been taken, and whether each is a spare pod."""
        tenants = self._tenants
        units = self._victims.units.values()
        taken = np.array([tenants.slot_of[pod] for each in units for pod in each.pods], np.intp)
        surplus = tenants.surplus - np.bincount(tenants.gang[taken], minlength=len(tenants.row))
        left = self._candidates & among
        left[taken] = False
        slots = np.flatnonzero(left)
        may_spare = surplus[tenants.gang[slots]]
        is_spare = (may_spare > 0) & (pricing is not Pricing.NO_SPARES)
        if pricing is Pricing.ONLY_SPARES:
            return slots[is_spare], is_spare[is_spare]
        if is_spare.any():
            is_spare &= self._places_on_nodes(slots) < may_spare
        return slots, is_spare

    def _places_on_nodes(self, slots: Rows) -> Rows:
        """For each pod, how many of its gang on its node would be spared before it."""
        tenants = self._tenants
        groups = tenants.row[slots] * _ABOVE_ANY + tenants.gang[slots]
        order = np.lexsort((-tenants.index[slots], tenants.task_priority[slots], groups))
        places = np.empty(len(slots), np.intp)
        places[order] = np.arange(len(slots)) - np.searchsorted(groups[order], groups[order])
        return places

    def _uses(self, slots: Rows, is_spare: Mask, wanted: Slots) -> Floats:
        """How much of what is lacking each pod's going would free, from just above 0 to 1."""
        tenants, gangs = self._tenants, self._tenants.gang[slots]
        uses = np.full(len(slots), 1e-9)
        for name, amount in wanted.request.items():
            rows = tenants.row[slots]
            is_lacking = wanted.nodes.free(name)[rows] < amount * (wanted.counts[rows] + 1)
            freed = tenants.request(name)[slots] * is_lacking
            np.maximum(uses, freed / (amount * wanted.missing), out=uses)
        return np.minimum(np.where(is_spare, uses, np.bincount(gangs, uses)[gangs]), 1)

    def _levels(self, slots: Rows, is_spare: Mask) -> Rows:
        tenants = self._tenants
        turns = self._turns[tenants.sort[slots]] + ~is_spare * len(self._turns)
        levels = _ranks(turns * _ABOVE_ANY + tenants.priority[slots])
        if not is_spare.any():
            return levels
        return _ranks(levels * _ABOVE_ANY + tenants.task_priority[slots] * is_spare)

    def _ties(self, slots: Rows) -> Rows:
        """Gang by gang, so that few are hit; and in one, from its last pod."""
        return self._tenants.gang[slots] * _ABOVE_ANY - self._tenants.index[slots]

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
