"""The nodes' shared cards: who has what of each, and what more each node could serve."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lahar.api.devices.cards import (
    IDLE,
    UNKNOWN_CARD,
    Ask,
    Deck,
    Hand,
    Inventory,
    Share,
    Shares,
    deck_of,
    overbooked,
    with_hand,
)
from lahar.api.devices.families import charge_for
from lahar.api.resources import Amounts
from lahar.scheduling.arrays import Floats, Rows, padded

if TYPE_CHECKING:
    from lahar.scheduling.extension_points import CardDealer

NO_CARDS = Inventory()
_MOST_ANSWERS, _SPARE_CODES = 512, 4096
_ABOVE_ANY_SCORE = 1e6


class CardColumns:
    """Nodes whose cards are in the same state have the same code, and are judged once."""

    def __init__(self) -> None:
        self.dealer: CardDealer | None = None
        self.is_frugal = False  # Whether the hand with the least memory is the best.
        self.inventories: dict[int, Inventory] = {}
        self._shares: dict[int, Counter[Share]] = {}  # Those that are only held, too.
        self._held: dict[int, Counter[Share]] = {}
        self._codes: Rows = np.zeros(0, np.intp)
        self._idle_codes: Rows = np.zeros(0, np.intp)
        self._stale: set[int] = set()
        self._doubted: set[int] = set()  # Rows that may have come to hold an unknown card.
        self._decks: list[Deck] = [()]
        self._code_of: dict[Deck, int] = {(): 0}
        self._answers: dict[Hashable, Floats] = {}  # Each has one item a code; NaN if unknown.
        self._least: dict[Ask, Amounts] = {}

    @property
    def codes(self) -> Rows:
        """One for each row, and 0 for no cards. They are renumbered only by `forget`."""
        while self._stale:
            row = self._stale.pop()
            self._codes[row] = self._code_for(self.deck_at(row))
        return self._codes

    @property
    def is_cluttered(self) -> bool:
        return len(self._decks) > _SPARE_CODES + 8 * len(self.inventories)

    def deck(self, code: int) -> Deck:
        return self._decks[code]

    def deck_at(self, row: int, without: Iterable[Share] = (), plus: Shares = ()) -> Deck:
        shares = self._shares.get(row, Counter())
        left = shares - Counter(without) if without else shares
        return deck_of(self.inventories.get(row, NO_CARDS), [*left.elements(), *plus])

    def hands(self, ask: Ask, code: int) -> Sequence[Hand]:
        return list(self._hands(ask, self._decks[code]))

    def best_hand(self, ask: Ask, deck: Deck) -> Hand | None:
        return next(iter(self._hands(ask, deck)), None)

    def deal(self, ask: Ask | None, row: int, without: Iterable[Share] = ()) -> Shares:
        """The best hand on a node that has one."""
        return self.dealt(row, (ask and self.best_hand(ask, self.deck_at(row, without))) or ())

    def dealt(self, row: int, hand: Hand) -> Shares:
        """With the names of the node's cards."""
        ids = self.inventories.get(row, NO_CARDS).ids
        return tuple([share.on(ids[place]) for place, share in hand])

    def honours(self, row: int, shares: Shares, without: Iterable[Share] = ()) -> bool:
        """Whether the node could give just these shares too."""
        without = list(without)
        ids, deck = self.inventories.get(row, NO_CARDS).ids, self.deck_at(row, without)
        named = zip(ids, deck, strict=True)
        sound = {(card.family, name) for name, (card, _) in named if card.is_healthy}
        wanted = {(share.family, share.card) for share in shares}
        return wanted <= sound and wanted.isdisjoint(self.overbooked_at(row, without, shares))

    def overbooked_at(
        self, row: int, without: Iterable[Share] = (), plus: Shares = ()
    ) -> set[tuple[str, str]]:
        """By family and id."""
        ids, cards, _ = self.inventories.get(row, NO_CARDS)
        places = overbooked(self.deck_at(row, without, plus))
        return {(cards[place].family, ids[place]) for place in places}

    def serves_but_for_holds(self, ask: Ask, row: int) -> bool:
        held = self._held.get(row, Counter()).elements()
        return self.best_hand(ask, self.deck_at(row, held)) is not None

    def scores(self, ask: Ask, rows: Rows | slice) -> Floats:
        """Minus infinity where no hand serves the ask."""

        def score(deck: Deck) -> float:
            hand = self.best_hand(ask, deck)
            assert self.dealer
            if hand and self.is_frugal:
                return -_ABOVE_ANY_SCORE * _memory_of(hand)
            return -math.inf if hand is None else self.dealer.score_hand(deck, hand)

        return self._by_code((ask, "frugal") if self.is_frugal else ask, self.codes[rows], score)

    def least_charge(self, ask: Ask) -> Amounts:
        """What a percentage, a template or a whole card comes to on the smallest cards."""
        if ask not in self._least:
            if len(self._least) >= _MOST_ANSWERS:
                self._least.clear()
            decks = [self._decks[code] for code in np.unique(self._idle_codes).tolist()]
            hands = (hand for deck in decks for hand in self._all_hands(ask, deck))
            least = min(hands, key=_memory_of, default=())
            self._least[ask] = charge_for(tuple([share for _, share in least]))
        return self._least[ask]

    def would_serve(self, ask: Ask, deck: Deck, place: int) -> bool:
        """Whether that card is one of those that the ask needs, if others like it can be found."""
        return bool(self.best_hand(ask, (deck[place],) * len(deck)))

    def counts(
        self, ask: Ask, most: int, rows: Rows | slice = slice(None), *, if_empty: bool = False
    ) -> Floats:
        """How many such pods the cards of each node would serve, up to `most`."""
        codes = (self._idle_codes if if_empty else self.codes)[rows]
        question = ask, most, self.is_frugal
        return self._by_code(question, codes, lambda deck: self.count_in(ask, deck, most))

    def count_in(self, ask: Ask, deck: Deck, most: int) -> int:
        for count in range(most):
            if not (hand := self.best_hand(ask, deck)):
                return count if hand is None else most
            deck = with_hand(deck, hand)
        return most

    def charge(self, row: int, shares: Shares, times: int, *, is_held: bool = False) -> None:
        for book in (self._shares, self._held) if is_held else (self._shares,):
            counts = book.setdefault(row, Counter())
            for share in shares:
                counts[share] += times
                if not counts[share]:
                    del counts[share]
                elif share.card == UNKNOWN_CARD:
                    self._doubted.add(row)
            if not counts:
                del book[row]
        self._stale.add(row)

    def stock(self, row: int, inventory: Inventory) -> bool:
        """Returns whether that is news."""
        if inventory == self.inventories.get(row, NO_CARDS):
            return False
        self.inventories[row] = inventory
        self._least.clear()
        if inventory == NO_CARDS:
            del self.inventories[row]
        self._idle_codes[row] = self._code_for(tuple([(card, IDLE) for card in inventory.cards]))
        self._stale.add(row)
        self._doubted.add(row)
        return True

    def take_doubts(self) -> set[int]:
        """Of the rows that changed, those where a share of an unknown card keeps cards idle."""
        rows, self._doubted = self._doubted & self.inventories.keys(), set()
        return {
            row
            for row in rows
            for share in self._shares.get(row, ())
            if share.card == UNKNOWN_CARD
            and any(card.family == share.family for card in self.inventories[row].cards)
        }

    def forget(self) -> None:
        """Drop all answers, and the decks that no node has now."""
        inventories, self.inventories = self.inventories, {}
        self._decks, self._code_of, self._answers = [()], {(): 0}, {}
        for row, inventory in inventories.items():
            self.stock(row, inventory)

    def grow(self, rows: int) -> None:
        self._codes, self._idle_codes = padded(self._codes, rows), padded(self._idle_codes, rows)

    def _hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        hands = self._all_hands(ask, deck)
        return sorted(hands, key=_memory_of)[:1] if self.is_frugal else hands

    def _all_hands(self, ask: Ask, deck: Deck) -> Iterable[Hand]:
        assert self.dealer
        return self.dealer.hands(ask, deck)

    def _code_for(self, deck: Deck) -> int:
        code = self._code_of.setdefault(deck, len(self._decks))
        if code == len(self._decks):
            self._decks.append(deck)
        return code

    def _by_code(self, question: Hashable, codes: Rows, answer: Callable[[Deck], float]) -> Floats:
        known = self._answers.pop(question, np.zeros(0))
        if len(known) < len(self._decks):
            known = np.append(known, np.full(len(self._decks) * 5 // 4 - len(known), np.nan))
        self._answers[question] = known
        if len(self._answers) > _MOST_ANSWERS:
            del self._answers[next(iter(self._answers))]
        for code in set(codes[np.isnan(known[codes])].tolist()):
            known[code] = answer(self._decks[code])
        return known[codes]


def _memory_of(hand: Hand) -> int:
    return sum(share.memory for _, share in hand)
