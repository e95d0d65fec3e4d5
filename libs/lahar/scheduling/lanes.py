"""Steering replicas apart, which would else all pack the same node at once."""

import numpy as np

from lahar.scheduling.arrays import Floats
from lahar.scheduling.shapes import Shape
from lahar.scheduling.state import ClusterState

# More than the scores for usage add up to.
_PENALTY = 1e6
_PARTS = 4
_AFTER_A_RIVAL = 1.0
# A burst may have reached the others too. This is time enough to see their first pods.
_AT_A_BURST, _SMALLEST_BURST = 1.0, 8


class Lane:
    """Each node is in one replica's lane. While others place pods too, each fills its own first.

    A replica that works alone takes the best node of all, and none is ever kept from any node.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._own: tuple[int, int] | None = None  # Which lane, and of how many.
        self._until = 0.0
        self._burst_at = -np.inf

    def update(self, now: float, waiting: int) -> None:
        """Call this before a round in which there are that many pods or gangs to place."""
        state = self._state
        if state.rivals_placed:
            state.rivals_placed, self._until = False, now + _AFTER_A_RIVAL
        if not waiting:
            return
        if waiting >= _SMALLEST_BURST:
            if now > self._burst_at + _AFTER_A_RIVAL:
                self._until = max(self._until, now + _AT_A_BURST)
            self._burst_at = now
        own, members = state.replicas.own, state.replicas.members
        is_steered = now < self._until and len(members) > 1 and own in members
        lane = (members.index(own), len(members)) if is_steered else None
        if lane != self._own:
            self._own = lane
            state.nodes.outdate()

    def steer(self, shape: Shape, preferences: Floats) -> Floats:
        """A lane outweighs usage, but none of the pod's own wishes."""
        if not self._own or shape.terms or shape.spreads:
            return preferences
        index, count = self._own
        rest, lanes = np.divmod(self._state.nodes.digests, count)
        # A part of each lane is its owner's last resort, and the first of one whose own is full.
        is_last = rest % _PARTS == 0
        steps = np.where(lanes == index, is_last, 3 - is_last)
        is_most_wished = preferences == preferences.max(initial=-np.inf)
        steered: Floats = preferences - _PENALTY * np.where(is_most_wished, steps, 3)
        return steered
