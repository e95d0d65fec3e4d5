"""Dividing one resource between queues by weight."""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

import numpy as np

from lahar.scheduling.arrays import Floats, padded
from lahar.scheduling.records import Queue


class Share(NamedTuple):
    owed: int
    allowed: int  # The same, or one of the devices that rounding down leaves over on top.
    is_contested: bool  # The queue could use more than it is owed.


class Stakes:
    """The queues' stakes, as columns. A spare slot's ceiling is zero."""

    def __init__(self, *, is_in_devices: bool) -> None:
        self._is_in_devices = is_in_devices
        self._slot_of: dict[Queue, int] = {}
        self._queues: dict[int, Queue] = {}
        self._spare_slots: list[int] = []
        self._weights, self._floors, self._ceilings = np.zeros((3, 0))
        self._lots: Floats = np.zeros(0)  # They break ties alike in every replica.
        self._told: Floats = np.zeros(0)

    def __bool__(self) -> bool:
        return bool(self._slot_of)

    def set(self, queue: Queue, floor: int, ceiling: int) -> None:
        if queue not in self._slot_of:
            if not self._spare_slots:
                self._grow()
            self._slot_of[queue] = slot = self._spare_slots.pop()
            self._queues[slot], self._lots[slot] = queue, crc32(queue.name.encode())
        slot = self._slot_of[queue]
        self._weights[slot], self._floors[slot], self._ceilings[slot] = queue.weight, floor, ceiling
        self._told[slot] = -1

    def remove(self, queue: Queue) -> None:
        slot = self._slot_of.pop(queue)
        del self._queues[slot]
        self._floors[slot] = self._ceilings[slot] = self._told[slot] = 0
        self._spare_slots.append(slot)

    def divide(self, total: int | None) -> Iterator[tuple[Queue, Share]]:
        """The shares that have moved. With no total, every queue has all that it wants."""
        owed = allowed = self._ceilings
        if total is not None and owed.sum() > total:
            exact = self._exact_shares(total)
            owed = allowed = np.floor(exact)
            if self._is_in_devices and (left_over := int(total - owed.sum())) > 0:
                nearest = np.lexsort((self._lots, np.round(owed - exact, 6)))[:left_over]
                allowed = owed.copy()
                allowed[nearest] = np.ceil(exact[nearest])
        telling = owed + allowed
        moved, self._told = np.flatnonzero(telling != self._told), telling
        for slot in moved.tolist():
            least, most = owed.item(slot), allowed.item(slot)
            yield (
                self._queues[slot],
                Share(int(least), int(most), least < self._ceilings.item(slot)),
            )

    def _exact_shares(self, total: int) -> Floats:
        """In proportion to the weights, but for those that a floor or a ceiling holds.

        Think of a rising level, of which each stake gets its weight's multiple.
        """
        weights, floors, ceilings = self._weights, self._floors, self._ceilings
        # At each of these levels a stake starts to rise with it, or stops.
        levels = np.concatenate([floors / weights, ceilings / weights])
        order = levels.argsort(kind="stable")
        fixed = floors.sum() + np.concatenate([-floors, ceilings])[order].cumsum()
        rising = np.concatenate([weights, -weights])[order].cumsum()
        below = np.flatnonzero((fixed + rising * levels[order] < total) & (rising > 0))
        if not len(below):
            return floors
        shares: Floats = (total - fixed[below[-1]]) * weights / rising[below[-1]]
        return np.minimum(np.maximum(shares, floors), ceilings)

    def _grow(self) -> None:
        old, size = len(self._weights), 2 * len(self._weights) + 1
        self._weights = np.maximum(padded(self._weights, size), 1)
        self._floors, self._ceilings = padded(self._floors, size), padded(self._ceilings, size)
        self._lots, self._told = padded(self._lots, size), padded(self._told, size)
        self._spare_slots = list(range(old, size))
