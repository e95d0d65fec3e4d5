"""Every node's pool and the room on its cards, kept up with the nodes."""

from collections.abc import Sequence

import numpy as np

from lahar.api.devices.cards import Ask, Deck
from lahar.scheduling.arrays import Floats, Rows
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.fragmentation.cells import CELLS, Stock, bite_of, room_on
from lahar.scheduling.plugins.fragmentation.forecast import (
    BLANK,
    FEATURES,
    SLOTS,
    Forecast,
    PoolForecast,
    forecasts,
)
from lahar.scheduling.plugins.fragmentation.mix import MOST_KINDS, Mix, Whole
from lahar.scheduling.plugins.fragmentation.pools import (
    Trait,
    dividers_among,
    open_to,
    pools_of,
    stocks_of,
)
from lahar.scheduling.shapes import Constraints


class Survey:
    """The forecast changes only when the nodes' version has moved, which drops all kept scores."""

    def __init__(self, mix: Mix, resources: Sequence[str]) -> None:
        self.is_outdated = True  # Whether the mix has moved on.
        self.forecast = Forecast([BLANK])
        self.pools: Rows = np.zeros(0, np.intp)
        self.slots: Rows = np.zeros((0, 1), np.intp)  # Of a node's shared cards, fullest first.
        self.outlooks: Floats = np.zeros((FEATURES, 0))  # Summed over those.
        self.whole: dict[str, Floats] = {}  # By resource: 1 for each node that is judged by it.
        self._mix = mix
        self._resources = resources
        self._stocks: list[Stock] = []  # By pool.
        self._dividers: list[Constraints] = []
        self._learned: dict[Trait, PoolForecast] = {}
        self._bites: dict[Ask | Whole | None, Rows] = {}
        self._version = self._mark = -1

    def catch_up(self, nodes: NodeColumns) -> None:
        touched, self._mark = nodes.touched_since(self._mark)
        if self._version != nodes.version:
            self._version, touched = nodes.version, None
            self._sort(nodes)
        if touched is None:
            self._measure_all(nodes)
        elif nodes.cards.inventories:
            for row in set(touched.tolist()):
                deck, first = (
                    nodes.cards.deck(nodes.cards.codes.item(row)),
                    SLOTS * self.pools.item(row),
                )
                self.slots[row] = [first + room for room in _rooms_in(deck, self.slots.shape[1])]
                self.outlooks[:, row] = self.outlook_of(self.slots[row])

    def outlook_of(self, slots: Rows) -> Floats:
        """The last axis is that of a node's cards."""
        total: Floats = np.add.reduce(self.forecast.outlooks.take(slots, 1), axis=-1)
        return total

    def bites(self, wish: Ask | Whole | None, nodes: NodeColumns) -> Rows:
        """By pool: the cards, and the cells of each."""
        if wish not in self._bites:
            if len(self._bites) > 2 * MOST_KINDS:
                self._bites.clear()
            of_stock = {stock: bite_of(wish, stock, nodes.cards) for stock in set(self._stocks)}
            by_pool = [of_stock[stock] for stock in self._stocks]
            self._bites[wish] = np.array(by_pool, np.intp).reshape(-1, 2)
        return self._bites[wish]

    def _sort(self, nodes: NodeColumns) -> None:
        stocks, places = stocks_of(nodes, self._resources)
        judged = {name: places == place for place, name in enumerate(self._resources, 1)}
        self.whole = {name: rows.astype(np.float64) for name, rows in judged.items() if rows.any()}
        traits = self._divide(nodes, stocks, places)
        if self.is_outdated or any(each not in self._learned for each in traits):
            traits = self._learn(nodes, stocks, places)
        self.forecast = Forecast([self._learned[each] for each in traits] or [BLANK])

    def _divide(self, nodes: NodeColumns, stocks: Sequence[Stock], places: Rows) -> list[Trait]:
        openings = [open_to(each, nodes) & (places > 0) for each in self._dividers]
        traits, self.pools = pools_of(stocks, places, openings)
        self._stocks, self._bites = [stock for stock, _ in traits], {}
        return traits

    def _learn(self, nodes: NodeColumns, stocks: Sequence[Stock], places: Rows) -> list[Trait]:
        self.is_outdated, kinds = False, self._mix.tallies
        all_constraints = dict.fromkeys(kind.constraints for kind in kinds)
        openings = {constraints: open_to(constraints, nodes) for constraints in all_constraints}
        self._dividers = dividers_among(openings, places)
        traits = self._divide(nodes, stocks, places)
        self._learned = dict.fromkeys(traits, BLANK)
        if kinds and traits:
            sizes = np.bincount(self.pools)
            reach = {key: np.bincount(self.pools, mask) / sizes for key, mask in openings.items()}
            made = forecasts(
                list(kinds.values()),
                np.stack([self.bites(kind.wish, nodes) for kind in kinds], axis=1),
                np.stack([reach[kind.constraints] for kind in kinds], axis=1),
                np.bincount(self.pools, self._idle_cards(nodes)).astype(np.float64),
            )
            self._learned = dict(zip(traits, made, strict=True))
        return traits

    def _idle_cards(self, nodes: NodeColumns) -> Floats:
        idle = (self._all_rooms(nodes) == CELLS).sum(axis=1).astype(np.float64)
        for resource, is_judged in self.whole.items():
            idle += is_judged * nodes.free(resource)
        return np.asarray(idle)

    def _measure_all(self, nodes: NodeColumns) -> None:
        self.slots = self._all_rooms(nodes) + SLOTS * self.pools[:, None]
        self.outlooks = self.outlook_of(self.slots)

    def _all_rooms(self, nodes: NodeColumns) -> Rows:
        codes, places = np.unique(nodes.cards.codes, return_inverse=True)
        decks = list(map(nodes.cards.deck, codes.tolist()))
        width = max([1, *map(len, decks)])
        rooms = np.array([_rooms_in(deck, width) for deck in decks], np.intp)
        return rooms.reshape(-1, width)[places]


def _rooms_in(deck: Deck, width: int) -> list[int]:
    return [0] * (width - len(deck)) + sorted([room_on(card, load) for card, load in deck])
