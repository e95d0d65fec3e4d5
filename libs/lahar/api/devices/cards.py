"""Cards that pods share, in terms that are the same for every device plugin."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from lahar.api.errors import LaharError

# In a share: the pod has cards of that family, and nobody knows which.
UNKNOWN_CARD = "*"


class Card(NamedTuple):
    """It has no name, so that nodes in the same state need be judged only once."""

    family: str  # Which device plugin hands it out.
    memory: int
    cores: int
    slots: int  # How many shares it takes at once.
    cpus: int = 0
    model: str = ""
    mode: str = ""
    network: str = ""
    is_healthy: bool = True
    follows_node: bool = False  # All such cards of a node must be cut to one layout.


class Inventory(NamedTuple):
    """A node's cards. A family whose register has a fault has none."""

    ids: tuple[str, ...] = ()
    cards: tuple[Card, ...] = ()
    faults: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Share:
    """What one container has of one card."""

    family: str
    card: str  # Its id on the node. Empty in a Hand.
    container: int  # Which of those that ask for cards.
    memory: int
    cores: int = 0
    cpus: int = 0
    layout: str = ""  # How the card must be cut. Shares that name different ones clash.
    piece: str = ""  # A fixed part of the card, which only one share can have.
    template: str = ""
    is_exclusive: bool = False

    def on(self, card: str) -> "Share":
        return replace(self, card=card)


class Load(NamedTuple):
    """The sum of a card's shares. With held room counted in, it may be more than the card bears."""

    users: int = 0
    memory: int = 0
    cores: int = 0
    cpus: int = 0
    layouts: frozenset[str] = frozenset()
    pieces: tuple[str, ...] = ()
    is_exclusive: bool = False

    def plus(self, share: Share) -> "Load":
        return Load(
            self.users + 1,
            self.memory + share.memory,
            self.cores + share.cores,
            self.cpus + share.cpus,
            self.layouts | {share.layout} if share.layout else self.layouts,
            tuple(sorted((*self.pieces, share.piece))) if share.piece else self.pieces,
            self.is_exclusive or share.is_exclusive,
        )


IDLE = Load()
Shares = tuple[Share, ...]
Deck = tuple[tuple[Card, Load], ...]  # A node's cards, in the order of its Inventory.
# One way to serve a pod: each share, with its card's place in the deck. An empty hand serves it
# as a plain extended resource.
Hand = tuple[tuple[int, Share], ...]


@dataclass(frozen=True, slots=True)
class Grant:
    """The cards that a placement gives its pod, and what tells the device plugin so."""

    shares: Shares
    annotations: Mapping[str, str] = field(default_factory=dict)


class Ask(Protocol):
    """What a pod wants of cards. It is equal for pods that want the same."""

    @property
    def family(self) -> str: ...

    def __hash__(self) -> int: ...

    def annotations(self, shares: Shares, node: str, now: float) -> dict[str, str]: ...


class BadAskError(LaharError):
    """A pod asks for cards in a way that no device plugin could serve."""


def deck_of(inventory: Inventory, shares: Iterable[Share]) -> Deck:
    """Shares of cards that the node no longer has are left out.

    Beside a share of an unknown card, no card of that family is fit to take more.
    """
    loads: dict[tuple[str, str], Load] = {}
    for share in shares:
        loads[share.family, share.card] = loads.get((share.family, share.card), IDLE).plus(share)
    cards: Sequence[Card] = inventory.cards
    if doubted := [family for family, card in loads if card == UNKNOWN_CARD]:
        cards = [c._replace(is_healthy=False) if c.family in doubted else c for c in cards]
    named = zip(inventory.ids, cards, strict=True)
    return tuple([(card, loads.get((card.family, name), IDLE)) for name, card in named])


def with_hand(deck: Deck, hand: Hand) -> Deck:
    places = list(deck)
    for place, share in hand:
        card, load = places[place]
        places[place] = card, load.plus(share)
    return tuple(places)


def bears(card: Card, load: Load) -> bool:
    return (
        load.users <= (1 if load.is_exclusive else card.slots)
        and load.memory <= card.memory
        and load.cores <= card.cores
        and load.cpus <= card.cpus
        and len(load.layouts) <= 1
        and len(set(load.pieces)) == len(load.pieces)
    )


def overbooked(deck: Deck) -> Sequence[int]:
    """The places of the cards whose shares cannot all be honoured."""
    cut = [load.layouts for card, load in deck if card.follows_node]
    is_mixed = len(frozenset().union(*cut)) > 1
    return [
        place
        for place, (card, load) in enumerate(deck)
        if not bears(card, load) or (is_mixed and card.follows_node and load.layouts)
    ]
