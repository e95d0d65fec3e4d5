"""Nodes in pools: those of one pool have like cards, and are open to the same pods."""

from collections.abc import Mapping, Sequence

import numpy as np

from lahar.api.devices.cards import Card
from lahar.scheduling.arrays import Mask, Rows
from lahar.scheduling.nodes import NodeColumns
from lahar.scheduling.plugins.fragmentation.cells import Stock
from lahar.scheduling.shapes import Constraints

_MOST_POOLS = 24

Trait = tuple[Stock, tuple[bool, ...]]  # A node's cards, and whether each divider lets pods on it.


def stocks_of(nodes: NodeColumns, resources: Sequence[str]) -> tuple[list[Stock], Rows]:
    """The stocks, and each row's place among them. The first stands for a node with no cards."""
    counts: dict[Card | str, int] = dict.fromkeys(("", *resources), 0)
    places = np.zeros(nodes.size, np.intp)
    for place in range(len(resources), 0, -1):
        places[nodes.allocatable(resources[place - 1]) > 0] = place
    rows_with: dict[tuple[Card, int], list[int]] = {}
    for row, (_, cards, _) in nodes.cards.inventories.items():
        if cards:
            rows_with.setdefault((cards[0], len(cards)), []).append(row)
    for (first, count), rows in rows_with.items():
        card = first._replace(is_healthy=True, network="")
        counts[card] = max(counts.get(card, 0), count)
        places[rows] = list(counts).index(card)
    return [Stock(*each) for each in counts.items()], places


def open_to(constraints: Constraints, nodes: NodeColumns) -> Mask:
    barred = nodes.untolerated(constraints, "NoSchedule", "NoExecute") > 0
    return nodes.selected_by(constraints) & ~barred


def dividers_among(commonest_first: Mapping[Constraints, Mask], stocks: Rows) -> list[Constraints]:
    """Those that tell nodes with cards apart, for as long as the pools stay few."""
    dividers = []
    has_cards = stocks > 0
    found, pools = np.unique(stocks[has_cards], return_inverse=True)
    for constraints, is_open in commonest_first.items():
        halves = 2 * pools + is_open[has_cards]
        if len(found) < np.count_nonzero(np.bincount(halves)) <= _MOST_POOLS:
            dividers.append(constraints)
            found, pools = np.unique(halves, return_inverse=True)
    return dividers


def pools_of(
    stocks: Sequence[Stock], places: Rows, openings: Sequence[Mask]
) -> tuple[list[Trait], Rows]:
    """Each pool's trait, and each row's pool."""
    keys = places
    for is_open in openings:
        keys = 2 * keys + is_open
    _, firsts, pools = np.unique(keys, return_index=True, return_inverse=True)
    traits = [
        (stocks[places[row]], tuple([bool(is_open[row]) for is_open in openings])) for row in firsts
    ]
    return traits, pools
