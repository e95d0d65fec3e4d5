"""The volumes, or the pools, that claims may choose from, indexed by the nodes that they reach."""

from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from lahar.api.node_terms import Reach, reaches
from lahar.api.selectors import Selector
from lahar.api.volumes import Pool, Volume, Want

T = TypeVar("T", Volume, Pool)
_Anchor = tuple[str, str] | None


class Offers(Generic[T]):
    def __init__(self) -> None:
        self.by_key: dict[str, T] = {}
        # Told of each offer that comes (1) or goes (-1).
        self.listener: Callable[[T, int], None] = lambda offer, times: None
        # By a node label of which every node in reach has one; under None if there is no such.
        self._by_anchor: dict[_Anchor, dict[str, T]] = {}

    def set(self, key: str, offer: T | None) -> None:
        if old := self.by_key.pop(key, None):
            for anchor in _anchors(old.reach):
                del self._by_anchor[anchor][key]
                if not self._by_anchor[anchor]:
                    del self._by_anchor[anchor]
            self.listener(old, -1)
        if offer:
            self.by_key[key] = offer
            for anchor in _anchors(offer.reach):
                self._by_anchor.setdefault(anchor, {})[key] = offer
            self.listener(offer, 1)

    def suiting(self, want: Want) -> Iterator[T]:
        return (offer for offer in self.by_key.values() if offer.suits(want))

    def suiting_at(self, want: Want, node_labels: Mapping[str, str]) -> Iterator[T]:
        """An offer may come more than once."""
        for anchor in (None, *node_labels.items()):
            for offer in self._by_anchor.get(anchor, {}).values():
                if offer.suits(want) and reaches(offer.reach, node_labels):
                    yield offer


def _anchors(reach: Reach) -> set[_Anchor]:
    return {anchor for term in reach for anchor in Selector(term).anchors() or [None]}
