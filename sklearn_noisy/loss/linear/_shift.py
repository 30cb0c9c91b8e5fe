"""The shift that flips cause in a linear score: its tilts, its bounds and its single flips.

A *tilt* reweights every outcome by ``exp(theta * shift)``. Bits stay independent under it, and a
large shift, however rare it was, becomes typical.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._rows import BitRows


class Tilt(NamedTuple):
    """The flips, reweighted by ``exp(theta * shift)``. Arrays are indexed by [state, bit]."""

    theta: float
    stay: np.ndarray
    flip: np.ndarray
    log_scale: np.ndarray
    """Log of what each bit's two chances were divided by, to add up to 1 again."""


@dataclass
class Shift:
    """The sum over bits of push times Bernoulli(rate), for any row."""

    weights: np.ndarray
    rates: np.ndarray

    @cached_property
    def pushes(self) -> np.ndarray:
        """What a flip adds to the score, by [state, bit]."""
        return np.stack([self.weights, -self.weights])

    @cached_property
    def log_stay(self) -> np.ndarray:
        return np.log1p(-self.rates)

    @cached_property
    def log_odds(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.rates) - self.log_stay

    @cached_property
    def thetas(self) -> np.ndarray:
        """A grid of tilts, from one that is hardly felt to one that forces the median push."""
        rates, sizes = self.rates.max(axis=0), np.abs(self.weights)
        lowest = 0.5 / (np.sqrt(rates @ sizes**2) + sizes.max())
        highest = 30 / np.quantile(sizes[sizes > 0], 0.5, method="lower")
        return lowest * np.sqrt(2) ** np.arange(min(2 * np.log2(highest / lowest) + 1, 128))

    def tilt(self, theta: float, log_boost: float = 0.0) -> Tilt:
        """Reweight by ``exp(theta * shift)``, and by ``exp(log_boost)`` for each flip."""
        log_odds = self.log_odds + log_boost + theta * self.pushes
        growth = softplus(log_odds)
        return Tilt(theta, np.exp(-growth), np.exp(log_odds - growth), self.log_stay + growth)

    def log_bounds(self, rows: BitRows, margins: np.ndarray) -> np.ndarray:
        """Chernoff bounds on log P(shift > margin), for each row and each tilt of the grid."""
        growth = softplus(self.log_odds[..., None] + self.pushes[..., None] * self.thetas)
        # Large terms that cancel within a row leave rounding behind, which must not lower a bound.
        bounds = rows.sum_by_state(self.log_stay[..., None] + growth)
        bounds -= margins[:, None] * self.thetas
        bounds += 1e-14 * growth.sum(axis=(0, 1))
        return bounds

    def single_flips(self, rows: BitRows, margins: np.ndarray, odds: np.ndarray) -> np.ndarray:
        """The sum of ``odds`` over the bits of each row that cross its margin by flipping alone."""
        return _sum_beyond(rows, margins, self.weights, self._order, odds)

    def single_flip_slopes(
        self, rows: BitRows, margins: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """The gradient of ``values @ single_flips`` in ``odds``."""
        return _gather_beyond(rows, margins, self.weights, self._order, values)

    @cached_property
    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """The bits by falling weight, and their negated weights, which rise."""
        order = np.argsort(-self.weights)
        return order, -self.weights[order]


def tilt_ranges(log_bounds: np.ndarray, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weakest and strongest tilt whose log bound is within ``slack`` of the best."""
    close = log_bounds <= log_bounds.min(axis=1, keepdims=True) + slack
    return close.argmax(axis=1), close.shape[1] - 1 - close[:, ::-1].argmax(axis=1)


def fewest_tilts(log_bounds: np.ndarray, slack: float) -> np.ndarray:
    """A tilt within each row's range, such that as many rows as possible share one."""
    weakest, strongest = tilt_ranges(log_bounds, slack)
    tilts = np.full(len(weakest), -1)
    while (is_left := tilts < 0).any():
        tilt = strongest[is_left].min()
        tilts[is_left & (weakest <= tilt)] = tilt
    return tilts


def softplus(values: np.ndarray) -> np.ndarray:
    """``log(1 + exp(values))``, several times faster than the scalar loop of ``np.logaddexp``."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.minimum(np.abs(values), 700)))


@kernel(fastmath=True)
def _sum_beyond(
    rows: BitRows, margins: np.ndarray, weights: np.ndarray, order: tuple, odds: np.ndarray
) -> np.ndarray:
    """Start from a row of zeros, whose crossing bits come first in the order, and correct it."""
    bits, negated = order
    totals = np.zeros(len(bits) + 1)
    for rank, bit in enumerate(bits):
        totals[rank + 1] = totals[rank] + odds[0, bit]
    sums, largest = np.zeros(len(margins)), max(-negated[0], negated[-1])
    for row, margin in enumerate(margins):
        if margin >= largest:
            continue
        count = np.searchsorted(negated, -margin)
        zeros, ones = totals[count], 0.0
        for bit in rows.ones[rows.start[row] : rows.stop[row]]:
            count -= weights[bit] > margin
            zeros -= odds[0, bit] * (weights[bit] > margin)
            ones += odds[1, bit] * (-weights[bit] > margin)
        sums[row] = ones + (max(zeros, 0.0) if count else 0.0)
    return sums


@kernel
def _gather_beyond(
    rows: BitRows, margins: np.ndarray, weights: np.ndarray, order: tuple, values: np.ndarray
) -> np.ndarray:
    """The transpose of `_sum_beyond`."""
    bits, negated = order
    sums, by_count = np.zeros((2, len(bits))), np.zeros(len(bits) + 1)
    for row, margin in enumerate(margins):
        by_count[np.searchsorted(negated, -margin)] += values[row]
        for bit in rows.ones[rows.start[row] : rows.stop[row]]:
            sums[0, bit] -= values[row] * (weights[bit] > margin)
            sums[1, bit] += values[row] * (-weights[bit] > margin)
    total = 0.0
    for rank in range(len(bits) - 1, -1, -1):
        total += by_count[rank + 1]
        sums[0, bits[rank]] += total
    return sums
