"""The mix of pods that ask for cards, as it has been of late."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

from lahar.api.devices.cards import Ask
from lahar.api.resources import CPU, MEMORY, Amounts
from lahar.scheduling.shapes import Constraints

# What a pod needs beside its cards, so that a node which runs out of it strands them.
COMPANIONS = (CPU, MEMORY)
MOST_KINDS = 512

# Each revision has every node scored again for every shape.
_GROWTH, _LONGEST_GAP = 0.5, 1500


class Whole(NamedTuple):
    """Cards that are counted as an extended resource."""

    resource: str
    cards: int


class Kind(NamedTuple):
    constraints: Constraints
    wish: Ask | Whole


@dataclass(slots=True)
class Tally:
    pods: float
    sums: list[float]  # One item for each of COMPANIONS.
    squares: list[float]


class Mix:
    """Time plays no part in it: a pod's weight halves with every `half_life` pods after it."""

    def __init__(self, half_life: int) -> None:
        self.tallies: dict[Kind, Tally] = {}
        self._half_life = half_life
        self._seen = self._fresh = 0

    def add(self, kind: Kind, request: Amounts) -> bool:
        """Returns whether so much has come in that what was made of the mix is out of date."""
        if not (tally := self.tallies.get(kind)):
            tally = self.tallies[kind] = Tally(0, [0] * len(COMPANIONS), [0] * len(COMPANIONS))
        tally.pods += 1
        for index, name in enumerate(COMPANIONS):
            amount = float(request.get(name, 0))
            tally.sums[index] += amount
            tally.squares[index] += amount * amount
        self._fresh += 1
        if self._fresh < min(_GROWTH * min(self._seen, self._half_life), _LONGEST_GAP):
            return False
        self._fade()
        return True

    def _fade(self) -> None:
        kept = 0.5 ** (self._fresh / self._half_life)
        self._seen, self._fresh = self._seen + self._fresh, 0
        for tally in self.tallies.values():
            tally.pods *= kept
            tally.sums = [kept * each for each in tally.sums]
            tally.squares = [kept * each for each in tally.squares]
        commonest = heapq.nlargest(MOST_KINDS, self.tallies.items(), key=lambda each: each[1].pods)
        self.tallies = {kind: tally for kind, tally in commonest if tally.pods > 0.01}
