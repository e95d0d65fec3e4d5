"""The search for the ways in which a node's cards can serve a pod."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum

from lahar.api.devices.asks import Want
from lahar.api.devices.cards import Card, Deck, Hand, Load, Share, with_hand

# The shares that a card could give a container, best first. The number is the container's.
Cutter = Callable[[Want, int, Card, Load], Sequence[Share]]

MOST_HANDS = 32
# Fitting many unlike containers is bin packing, so the search gives up at some point.
_MOST_STEPS = 2000


class CardPolicy(StrEnum):
    NONE = ""
    BINPACK = "binpack"
    SPREAD = "spread"


class Search:
    """For one pod on one node. `places` are those of the cards that it may use, in tie order."""

    def __init__(
        self, wants: Sequence[Want], places: Sequence[int], cut: Cutter, policy: CardPolicy
    ) -> None:
        self._wants = wants
        self._places = places
        self._cut = cut
        self._policy = policy
        self._steps = 0

    def hands(self, deck: Deck, container: int = 0) -> Iterator[Hand]:
        is_last = container + 1 == len(self._wants)
        for hand in self._for_container(deck, container):
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return
            if is_last:
                yield hand
            else:
                yield from (
                    hand + rest for rest in self.hands(with_hand(deck, hand), container + 1)
                )

    def _for_container(self, deck: Deck, container: int) -> Iterator[Hand]:
        want = self._wants[container]
        alike: dict[tuple[Card, Load], list[int]] = {}
        for place in self._places:
            alike.setdefault(deck[place], []).append(place)
        states = self._in_order(list(alike))
        if want.cards == 1:
            for state in states:
                for share in self._cut(want, container, *state):
                    yield ((alike[state][0], share),)
            return
        groups = [
            tuple([(place, shares[0]) for place in alike[state]])
            for state in states
            if (shares := self._cut(want, container, *state))
        ]
        yield from _choices(groups, want.cards)

    def _in_order(self, states: list[tuple[Card, Load]]) -> list[tuple[Card, Load]]:
        if self._policy is CardPolicy.BINPACK:
            states.sort(key=lambda state: -fill_of(*state))
        elif self._policy is CardPolicy.SPREAD:
            states.sort(key=lambda state: (state[1].users, fill_of(*state)))
        return states


def fill_of(card: Card, load: Load) -> float:
    if load.is_exclusive:
        return 1.0
    return load.memory / card.memory if card.memory else load.cores / (card.cores or 1)


def _choices(groups: Sequence[Hand], count: int) -> Iterator[Hand]:
    """The ways to take that many from groups of like cards, with most from the first groups."""
    if not count:
        yield ()
    elif groups:
        first, *others = groups
        least = max(count - sum(map(len, others)), 0)
        for taken in range(min(len(first), count), least - 1, -1):
            yield from (first[:taken] + rest for rest in _choices(others, count - taken))
