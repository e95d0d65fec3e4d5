"""The order of a node's victims when it is a card that must be cleared."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from lahar.api.devices.cards import UNKNOWN_CARD, Share
from lahar.scheduling.arrays import Floats, Rows
from lahar.scheduling.cards import NO_CARDS
from lahar.scheduling.records import Pod
from lahar.scheduling.slots import Slots


def by_cards(wanted: Slots, pods: Sequence[Pod], levels: Rows, losses: Floats) -> list[int]:
    """The positions of pods that are sorted by node and price, with each node's sorted anew.

    First come those that must leave the cheapest card, then the next cheapest. The cheapest pods of
    a whole node may be on different cards, and then their leaving frees nothing of use.
    """

    def price(positions: list[int]) -> tuple[int, float]:
        return levels[positions].max(), losses[positions].sum()

    order: list[int] = []
    for row, run in groupby(range(len(pods)), lambda position: pods[position].row):
        on_node = {position: pods[position] for position in run}
        clearings = sorted(_clearings(wanted, row, on_node), key=price)
        order += dict.fromkeys([*(each for needed in clearings for each in needed), *on_node])
    return order


def _clearings(wanted: Slots, row: int, pods: dict[int, Pod]) -> Iterator[list[int]]:
    """For each card that could serve the ask, but does not: the pods whose leaving would do."""
    cards, ask = wanted.nodes.cards, wanted.ask
    assert ask
    if not wanted.lacks_cards(row, int(wanted.counts.item(row)) + 1):
        return
    ids, deck = cards.inventories.get(row, NO_CARDS).ids, cards.deck_at(row)
    for place, (card, _) in enumerate(deck):
        if card.family != ask.family or cards.would_serve(ask, deck, place):
            continue
        needed: list[int] = []
        gone: list[Share] = []
        for position, pod in pods.items():
            if any(share.card in (ids[place], UNKNOWN_CARD) for share in pod.shares):
                needed.append(position)
                gone += pod.shares
                if cards.would_serve(ask, cards.deck_at(row, gone), place):
                    yield needed
                    break
