"""A node column whose values come from a small set, such as one label."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from lahar.scheduling.arrays import Floats, Mask, Rows, padded

V = TypeVar("V", bound=Hashable)


class Categories(Generic[V]):
    """Each row has a code for its value, and code 0 stands for none. Codes are used again."""

    def __init__(self, rows: int) -> None:
        self.codes: Rows = np.zeros(rows, np.intp)
        self._values: list[V | None] = [None]
        self._users = [0]
        self._code_of: dict[V, int] = {}
        self._spare_codes: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._code_of)

    @property
    def code_count(self) -> int:
        return len(self._values)

    def grow(self, rows: int) -> None:
        self.codes = padded(self.codes, rows)

    def set(self, row: int, value: V | None) -> None:
        old = int(self.codes[row])
        self._users[old] -= 1
        if (stale := self._values[old]) is not None and not self._users[old]:
            del self._code_of[stale]
            self._values[old] = None
            self._spare_codes.append(old)
        code = 0 if value is None else self._code_of.get(value) or self._add(value)
        self._users[code] += 1
        self.codes[row] = code

    def holding(self, values: Iterable[V]) -> Mask:
        wanted = np.zeros(self.code_count, bool)
        wanted[[self._code_of[value] for value in values if value in self._code_of]] = True
        return wanted[self.codes]

    def measured(self, measure: Callable[[V], float]) -> Floats:
        """A number for each row, worked out once for each distinct value; 0 for none."""
        by_code = [0.0 if value is None else measure(value) for value in self._values]
        return np.array(by_code, np.float64)[self.codes]

    def totals(self, per_row: Floats) -> Floats:
        """For each row, the sum over all rows of the same value; 0 for none."""
        sums = np.bincount(self.codes, per_row, self.code_count).astype(np.float64, copy=False)
        sums[0] = 0
        return sums[self.codes]

    def _add(self, value: V) -> int:
        if not self._spare_codes:
            self._spare_codes.append(len(self._values))
            self._values.append(None)
            self._users.append(0)
        code = self._code_of[value] = self._spare_codes.pop()
        self._values[code] = value
        return code
