"""The search for the ways in which a node's cards can serve a pod."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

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


@dataclass(slots=True)
class Search:
    """For one pod on one node."""

    wants: Sequence[Want]
    cut: Cutter
    policy: CardPolicy
    keeps_containers_apart: bool = False
    _steps: int = 0

    def hands(self, deck: Deck, places: Sequence[int], container: int = 0) -> Iterator[Hand]:
        """`places` are those of the cards that the pod may use, in the order that settles ties."""
        hands = self._for_container(deck, places, container)
        if container + 1 == len(self.wants):
            yield from hands
            return
        for hand in hands:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                return
            taken = dict(hand) if self.keeps_containers_apart else {}
            left = [place for place in places if place not in taken]
            for rest in self.hands(with_hand(deck, hand), left, container + 1):
                yield hand + rest

    def _for_container(self, deck: Deck, places: Sequence[int], container: int) -> Iterator[Hand]:
        want = self.wants[container]
        alike: dict[tuple[Card, Load], list[int]] = {}
        for place in places:
            alike.setdefault(deck[place], []).append(place)
        states = list(alike)
        if self.policy is CardPolicy.BINPACK:
            states.sort(key=lambda state: -fill_of(*state))
        elif self.policy is CardPolicy.SPREAD:
            states.sort(key=lambda state: (state[1].users, fill_of(*state)))
        if want.cards == 1:
            return (
                ((alike[state][0], share),)
                for state in states
                for share in self.cut(want, container, *state)
            )
        groups = [
            tuple([(place, shares[0]) for place in alike[state]])
            for state in states
            if (shares := self.cut(want, container, *state))
        ]
        if len(groups) > 1 and all(card.network for card, _ in states):
            return _by_network(deck, groups, want.cards)
        if len(groups) > 1 and len(self.wants) == 1:
            return self._thrifty(deck, groups)
        return _choices(groups, want.cards)

    def _thrifty(self, deck: Deck, groups: list[Hand]) -> Iterator[Hand]:
        """Only hands that leave room for all the like pods that the node could take.

        Three cards with room for two shares each serve three pods of two cards, but only two if the
        second pod is packed onto the cards of the first.
        """
        count = self.wants[0].cards
        room: dict[int, int] = {}
        for group in groups:
            room |= dict.fromkeys(dict(group), self._room_on(*deck[group[0][0]]))
        pods = sum(room.values()) // count
        while sum(min(each, pods) for each in room.values()) < pods * count:
            pods -= 1

        def is_thrifty(hand: Hand) -> bool:
            taken = dict(hand)
            left = sum(min(each - (place in taken), pods - 1) for place, each in room.items())
            return left >= (pods - 1) * count

        if hands := list(filter(is_thrifty, islice(_choices(groups, count), MOST_HANDS))):
            return iter(hands)
        return islice(_choices(sorted(groups, key=lambda group: -room[group[0][0]]), count), 1)

    def _room_on(self, card: Card, load: Load) -> int:
        count = 0
        while count < MOST_HANDS and (shares := self.cut(self.wants[0], 0, card, load)):
            load, count = load.plus(shares[0]), count + 1
        return count


def fill_of(card: Card, load: Load) -> float:
    if load.is_exclusive:
        return 1.0
    return load.memory / card.memory if card.memory else load.cores / (card.cores or 1)


def _by_network(deck: Deck, groups: list[Hand], count: int) -> Iterator[Hand]:
    """Within one network, the smallest that will do. Else over as few as can be."""
    networks: dict[str, list[Hand]] = {}
    for group in groups:
        networks.setdefault(deck[group[0][0]][0].network, []).append(group)
    by_size = sorted(networks.values(), key=_size)
    if _size(by_size[-1]) >= count:
        return (hand for network in by_size for hand in _choices(network, count))
    return islice(_choices([group for each in reversed(by_size) for group in each], count), 1)


def _size(groups: Sequence[Hand]) -> int:
    return sum(map(len, groups))


def _choices(groups: Sequence[Hand], count: int) -> Iterator[Hand]:
    """The ways to take that many from groups of like cards, with most from the first groups."""
    if not count:
        yield ()
    elif groups:
        first, *others = groups
        least = max(count - _size(others), 0)
        for taken in range(min(len(first), count), least - 1, -1):
            yield from (first[:taken] + rest for rest in _choices(others, count - taken))
