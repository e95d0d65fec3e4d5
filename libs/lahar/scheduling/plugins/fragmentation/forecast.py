"""What a node's free cards are expected to lose, were the node filled from the mix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lahar.scheduling.arrays import Floats, Rows
from lahar.scheduling.plugins.fragmentation.cells import CELLS
from lahar.scheduling.plugins.fragmentation.fillings import ROOMS, Fillings
from lahar.scheduling.plugins.fragmentation.mix import COMPANIONS, Tally

# A card's outlook is these numbers, and a node's is their sum over its cards. All are in cards:
# a need of CPU is the number of cards that so much CPU goes with, on average.
WASTE, ROOM, IDLE_CARDS = range(3)
NEEDS = slice(3, 3 + len(COMPANIONS))
VARIANCES = slice(NEEDS.stop, NEEDS.stop + len(COMPANIONS))
FEATURES = VARIANCES.stop
SLOTS = CELLS + 1
MOST_IDLE = 64  # More idle cards than this count as that many.

# A shortfall is not all lost, as lean pods can still be sent there. A large one mostly is.
_SHORTFALL, _DEEP_SHORTFALL, _CAUTION = 0.3, 0.3, 0.5
_ODD_CARDS = 0.04  # For an idle card that pods of several cards cannot use, as others still can.
_SCARCITY = 0.03  # For a card of a pool that is in full demand by pods with no other choice.
_BALANCING_ROUNDS, _LEAST_APPEAL = 30, 1e-3


class PoolForecast(NamedTuple):
    outlooks: Floats  # By room.
    cards_per_unit: Floats  # For each of COMPANIONS.
    odd_cards: Floats  # By the number of idle cards on the node.


BLANK = PoolForecast(
    np.zeros((SLOTS, FEATURES)), np.zeros(len(COMPANIONS)), np.zeros(MOST_IDLE + 1)
)


class Forecast:
    """Those of all pools. Outlooks have one row a feature, and one column a card or a node."""

    def __init__(self, pools: Sequence[PoolForecast]) -> None:
        # By slot, which is a card's room plus SLOTS times its pool.
        self.outlooks = np.concatenate([each.outlooks for each in pools]).T.copy()
        self._cards_per_unit = np.stack([each.cards_per_unit for each in pools], axis=1)
        self._odd_cards = np.stack([each.odd_cards for each in pools])

    def loss(self, pools: Rows, outlooks: Floats, free: Floats) -> Floats:
        """In cards, for some nodes. `free` has a row for each of COMPANIONS."""
        lack = outlooks[NEEDS] - free * self._cards_per_unit.take(pools, 1)
        # Scarf's bound on the mean shortfall. Sums that should be 0 can be a hair below it.
        short = (lack + np.sqrt(lack * lack + _CAUTION * np.abs(outlooks[VARIANCES]))) / 2
        stranded = short * (_SHORTFALL + _DEEP_SHORTFALL * short / (outlooks[ROOM] + 0.1))
        idle = np.minimum(outlooks[IDLE_CARDS], MOST_IDLE).astype(np.intp)
        loss: Floats = outlooks[WASTE] + np.add.reduce(stranded) + self._odd_cards[pools, idle]
        return loss


def forecasts(
    tallies: Sequence[Tally], bites: Rows, reach: Floats, idle: Floats
) -> list[PoolForecast]:
    """`bites` and `reach`, the share of the nodes that are open to it, are by pool and then kind.

    `idle` has each pool's idle cards.
    """
    cards, cells = bites.transpose(2, 0, 1)
    pods = np.array([tally.pods for tally in tallies])
    means = np.array([tally.sums for tally in tallies]) / pods[:, None]
    squares = np.array([tally.squares for tally in tallies]) / pods[:, None]
    split, appeal = _balanced(reach * (cards > 0), pods * cards * cells, idle + 0.5)
    solved: dict[bytes, Fillings] = {}
    return [
        _of_pool(
            _Arrivals(pods * split[pool], cards[pool], cells[pool], means, squares),
            appeal[pool],
            solved,
        )
        for pool in range(len(idle))
    ]


class _Arrivals(NamedTuple):
    """What one pool can expect, by kind."""

    pods: Floats
    cards: Rows
    cells: Rows
    means: Floats
    squares: Floats


def _balanced(reach: Floats, demand: Floats, supply: Floats) -> tuple[Floats, Floats]:
    """How each kind would be split among the pools for all to fill at one pace, if they can.

    Also each pool's appeal to a pod that has the choice, which is 1 for the least wanted.
    """
    appeal = np.ones(len(supply))
    for _ in range(_BALANCING_ROUNDS):
        split = reach * (supply * appeal)[:, None]
        split /= np.maximum(split.sum(axis=0), 1e-300)
        pace = (split * demand).sum(axis=1) / supply
        if not (is_used := pace > 0).any():
            break
        appeal[is_used] /= pace[is_used]
        appeal[is_used] = np.maximum(appeal[is_used] / appeal[is_used].max(), _LEAST_APPEAL)
    return split, appeal


def _of_pool(arrivals: _Arrivals, appeal: float, solved: dict[bytes, Fillings]) -> PoolForecast:
    comes = arrivals.pods > 0
    if not comes.any():
        # No pod so far could use these cards, so one that can should take them first.
        outlooks = BLANK.outlooks.copy()
        outlooks[:, WASTE] = _SCARCITY * ROOMS / CELLS
        return BLANK._replace(outlooks=outlooks)
    pods, cards, cells = arrivals.pods[comes], arrivals.cards[comes], arrivals.cells[comes]
    means, squares = arrivals.means[comes], arrivals.squares[comes]

    def by_size(amounts: Floats) -> Floats:
        return np.bincount(cells, amounts, SLOTS).astype(np.float64)

    shares = by_size(pods * cards)
    proportions = (shares / shares.sum()).round(6)
    if (key := proportions.tobytes()) not in solved:
        solved[key] = Fillings(proportions)
    fillings, demand = solved[key], pods * cards * cells / CELLS

    outlooks = np.zeros((SLOTS, FEATURES))
    outlooks[:, ROOM], outlooks[CELLS, IDLE_CARDS] = ROOMS / CELLS, 1
    outlooks[:, WASTE] = fillings.waste() - _SCARCITY * (1 - appeal) * ROOMS / CELLS
    asked = pods @ means
    cards_per_unit = np.divide(demand.sum(), asked, out=np.zeros(len(asked)), where=asked > 0)
    for index, scale in enumerate(cards_per_unit):
        mean = by_size(pods * means[:, index] * scale) / np.maximum(shares, 1e-300)
        square = by_size(pods * squares[:, index] * scale**2 / cards) / np.maximum(shares, 1e-300)
        need, variance = fillings.need(mean, square)
        outlooks[:, NEEDS.start + index], outlooks[:, VARIANCES.start + index] = need, variance
    odd = np.arange(MOST_IDLE + 1)[:, None] % cards * (cells == CELLS)
    return PoolForecast(outlooks, cards_per_unit, _ODD_CARDS * odd @ demand / demand.sum())
