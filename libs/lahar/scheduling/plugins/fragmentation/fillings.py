"""How the rest of one card is likely to be filled, for each amount of room on it.

A filling is a sequence of shares that fits the room. Its weight is the product of its shares'
weights, times exp(-_SHARPNESS * what it leaves empty). The shares' weights are fitted so that the
fillings of an idle card use the sizes in the proportions in which they arrive: a share that fills
gaps well, but is rare, is then not counted on for every gap.

Sums over all sequences are products of power series in the room, cut off at one card.
"""

from typing import NamedTuple

import numpy as np

from lahar.scheduling.arrays import Floats, Rows
from lahar.scheduling.plugins.fragmentation.cells import CELLS

ROOMS = np.arange(CELLS + 1)

_SHARPNESS = 60.0
_DOUBT = 0.05  # How far the fitted proportions may stray from those seen, for tamer weights.
_LEFT_EMPTY = np.exp(-_SHARPNESS * ROOMS / CELLS)
_MOST_STEPS, _LONGEST_STEP, _CLOSE_ENOUGH = 40, 8.0, 1e-5


class _Series(NamedTuple):
    """By room: the fillings' weights, summed once for each way to mark 0, 1 or 2 places in them."""

    plain: Floats
    once: Floats
    twice: Floats


class Fillings:
    def __init__(self, counts: Floats) -> None:
        """`counts` has, for each size in cells, how many such shares have come."""
        sizes = np.flatnonzero(counts)
        with np.errstate(over="ignore", invalid="ignore"):  # A step that overflows is not taken.
            self.weights = _fitted(sizes, counts[sizes] / counts.sum())
        self._series = _series_of(self.weights)

    def waste(self) -> Floats:
        """By room: how much more of it ends up empty than of as much of an idle card, in cards."""
        waste = -np.log(self._series.plain) / _SHARPNESS
        return np.asarray(waste - waste[CELLS] * ROOMS / CELLS)

    def need(self, means: Floats, mean_squares: Floats) -> tuple[Floats, Floats]:
        """By room: the mean and variance of a filling's sum of something, given those by size."""
        plain, once, twice = self._series
        firsts = self.weights * means
        mean = _times(firsts, once) / plain
        pairs = 2 * _times(_times(firsts, firsts), twice)
        square = (_times(self.weights * mean_squares, once) + pairs) / plain
        return mean, np.maximum(square - mean**2, 0)


def _fitted(sizes: Rows, shares: Floats) -> Floats:
    """Newton's method on a convex function of the tilts, whose mean over `shares` stays 0."""

    def weights_at(tilts: Floats) -> Floats:
        return np.bincount(sizes, shares * np.exp(tilts), CELLS + 1).astype(np.float64)

    def judged(tilts: Floats) -> tuple[float, _Series]:
        series = _series_of(weights_at(tilts))
        return np.log(series.plain[CELLS]) + _DOUBT / 2 * (shares @ tilts**2), series

    tilts = np.zeros(len(sizes))
    value, series = judged(tilts)
    for _ in range(_MOST_STEPS):
        uses, covariance = _uses(sizes, weights_at(tilts)[sizes], series)
        slope = uses + _DOUBT * shares * tilts
        curvature = covariance + _DOUBT * np.diag(shares)
        downhill, aside = np.linalg.solve(curvature, np.stack([-slope, shares], axis=1)).T
        step = downhill - aside * (shares @ downhill) / (shares @ aside)
        if not -(slope @ step) > _CLOSE_ENOUGH:
            break
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        while not (tried := judged(tilts + step))[0] <= value:
            step /= 2
        tilts, (value, series) = tilts + step, tried
    return weights_at(tilts)


def _uses(sizes: Rows, weights: Floats, series: _Series) -> tuple[Floats, Floats]:
    """How often each size is in the filling of an idle card: the means, and their covariance."""
    total = series.plain[CELLS]
    uses = weights * series.once[CELLS - sizes] / total
    left = CELLS - sizes[:, None] - sizes
    pairs = 2 * np.outer(weights, weights) * np.where(left < 0, 0, series.twice[left]) / total
    return uses, np.diag(uses) + pairs - np.outer(uses, uses)


def _series_of(weights: Floats) -> _Series:
    # 1 / (1 - w) = (1 + w)(1 + w^2)(1 + w^4)... Nothing is subtracted, so tiny terms stay exact.
    sequences, power = (ROOMS == 0).astype(np.float64), weights
    for _ in range(CELLS.bit_length()):
        sequences, power = sequences + _times(sequences, power), _times(power, power)
    plain = _times(sequences, _LEFT_EMPTY)
    once = _times(sequences, plain)
    return _Series(plain, once, _times(sequences, once))


def _times(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.convolve(left, right)[: CELLS + 1], np.float64)
