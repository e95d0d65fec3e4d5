"""Many waiters' wants as columns, so that one pass finds those that are met."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, padded

T = TypeVar("T")


class Waitlist(Generic[T]):
    def __init__(self) -> None:
        self._waiters: dict[int, T] = {}
        self._spare_slots: list[int] = []
        self._wanted: dict[str, Floats] = {}
        self._missing: Floats = np.zeros(0)  # How many times over; 0 in a spare slot.

    def __bool__(self) -> bool:
        return bool(self._waiters)

    def waiters(self) -> list[T]:
        return list(self._waiters.values())

    def add(self, waiter: T, wanted: Mapping[str, int], times: int = 1) -> int:
        if not self._spare_slots:
            old, size = len(self._missing), 2 * len(self._missing) + 1
            self._missing = padded(self._missing, size)
            self._wanted = {name: padded(column, size) for name, column in self._wanted.items()}
            self._spare_slots = list(range(old, size))
        slot = self._spare_slots.pop()
        if not wanted.keys() <= self._wanted.keys():
            # Anyone can make up a resource, so each new one clears out those that nobody wants.
            waits = self._missing > 0
            self._wanted = {name: each for name, each in self._wanted.items() if each[waits].any()}
            for resource in wanted:
                self._wanted.setdefault(resource, np.zeros(len(waits)))
        for resource, column in self._wanted.items():
            column[slot] = wanted.get(resource, 0)
        self._waiters[slot], self._missing[slot] = waiter, times
        return slot

    def remove(self, slot: int) -> None:
        del self._waiters[slot]
        self._missing[slot] = 0
        self._spare_slots.append(slot)

    def covered_by(self, available: Mapping[str, float]) -> list[T]:
        """Those who want no more than that. A resource that is left out is unlimited."""
        return [self._waiters[slot] for slot in np.flatnonzero(self._fitting(available)).tolist()]

    def credit(self, room: Callable[[str], Floats]) -> list[T]:
        """Count the room on some nodes toward every want. Returns those that may be met by now.

        It errs toward waking: it pools the nodes, and does not know when the room is taken again.
        """
        rooms = {resource: room(resource) for resource in self._wanted}
        slots = np.flatnonzero(self._fitting({name: each.max() for name, each in rooms.items()}))
        if not len(slots):
            return []
        gained = np.full(len(slots), np.inf)
        for resource, column in self._wanted.items():
            wanted = column[slots]
            copies = rooms[resource].sum() // np.maximum(wanted, 1)
            np.minimum(gained, copies, out=gained, where=wanted > 0)
        met = gained >= self._missing[slots]
        self._missing[slots[~met]] -= gained[~met]
        return [self._waiters[slot] for slot in slots[met].tolist()]

    def _fitting(self, available: Mapping[str, float]) -> Mask:
        fitting = self._missing > 0
        for resource, column in self._wanted.items():
            if resource in available:
                fitting &= column <= max(float(available[resource]), 0)
        return fitting
