"""The types of a node column."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
T = TypeVar("T", bound=np.generic)

MAX_SCORE = 100.0


def padded(array: NDArray[T], size: int) -> NDArray[T]:
    return np.concatenate([array, np.zeros(size - len(array), array.dtype)])


def roomier(size: int) -> int:
    """The next size for a full array. Spare rows cost time in every pass, so there are few."""
    return size + max(8, size // 8)
