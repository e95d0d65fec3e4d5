"""Cards and shares on one scale: hundredths of a card, by memory or cores, whichever is tighter."""

from typing import NamedTuple

from lahar.api.devices.cards import IDLE, Ask, Card, Load, with_hand
from lahar.scheduling.cards import CardColumns
from lahar.scheduling.plugins.fragmentation.mix import Whole

CELLS = 100


class Stock(NamedTuple):
    """What a node has to offer: a shared card, or whole ones under a resource's name."""

    card: Card | str
    most: int  # How many of the shared card any node has.


class Bite(NamedTuple):
    """What a pod takes: that many cells of each of that many cards."""

    cards: int = 0
    cells: int = 0


def room_on(card: Card, load: Load) -> int:
    """It is rounded down as a bite is, so a share that fits the card fits the room."""
    if not card.is_healthy or load.is_exclusive or load.users >= card.slots:
        return 0
    if not load.users:
        return CELLS
    by_memory = CELLS * (card.memory - load.memory) // card.memory if card.memory else CELLS
    by_cores = CELLS * (card.cores - load.cores) // card.cores if card.cores else CELLS
    return max(min(by_memory, by_cores, CELLS - 1), 0)


def bite_of(wish: Ask | Whole | None, stock: Stock, cards: CardColumns) -> Bite:
    """Nothing, if such cards do not serve it."""
    card = stock.card
    if isinstance(wish, Whole):
        return Bite(wish.cards, CELLS) if wish.resource == card else Bite()
    if wish is None or isinstance(card, str):
        return Bite()
    deck = ((card, IDLE),) * stock.most
    if not (hand := cards.best_hand(wish, deck)):
        return Bite()
    taken = [_cells_in(card, load) for _, load in with_hand(deck, hand) if load.users]
    return Bite(len(taken), sum(taken) // len(taken))


def _cells_in(card: Card, load: Load) -> int:
    if load.is_exclusive or load.users >= card.slots:
        return CELLS
    amounts = (load.memory, card.memory), (load.cores, card.cores)
    return min(max([1, *[CELLS * used // had for used, had in amounts if had]]), CELLS)
