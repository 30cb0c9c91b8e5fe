"""Exact losses of a linear score on few bits, in time 2**(n_bits / 2) a row.

The sums of weights of each half of the bits are sorted. As one half's sum rises, more and more
patterns of the other half cross the margin, so one sweep over each covers all outcomes.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, exact_estimate
from sklearn_noisy.loss._halves import Halves, average_out, chance_trees, pattern_sums
from sklearn_noisy.loss._rows import BitRows

# Beyond this, inverting the characteristic function is quicker.
MAX_ENUMERATED_BITS = 26
# Rows of one sweep: enough to fill vector loops, few enough for their tables to stay in the cache.
_ROWS_A_SWEEP = 256
# With so many points of a guide for each sum, few sums share one.
_POINTS_A_PARTNER = 8


def enumeration_cost(n_bits: int, n_rows: int) -> float:
    return 5e4 + 10.0 * n_rows * 2 ** ((n_bits + 1) // 2)


class EnumeratedLinear:
    """P(shift > margin) of a linear score with signed ``margins``, or without them E|shift|.

    A positive margin is crossed upwards, a negative one downwards. Only ``bits`` can flip.
    """

    def __init__(
        self,
        weights: np.ndarray,
        rows: BitRows,
        bits: np.ndarray,
        margins: np.ndarray | None = None,
    ) -> None:
        self._halves, self._margins = Halves(rows, bits), margins
        self._sums = [pattern_sums(weights[half]) for half in self._halves.bits]
        self._orders = [np.argsort(sums).astype(np.uint32) for sums in self._sums]
        self.cost = enumeration_cost(len(bits), rows.n_rows)

    def __call__(self, query: Query) -> Estimate:
        return self._halves.evaluate(self._conditional, query)

    def _conditional(self, side: int, part: slice, trees: np.ndarray) -> np.ndarray:
        own, other = (
            (self._sums[s], self._orders[s], self._halves.patterns[s][part])
            for s in (side, 1 - side)
        )
        if self._margins is None:
            return _sweep_absolute(own, other, trees)
        return _sweep_crossing(own, other, trees, self._margins[part])


class SharedThreshold(NamedTuple):
    """P(the score changes sign), for rows that all change class at the same sum of weights.

    That is so for the rows of one model. Which outcomes cross is then the same for all of them, so
    one sweep serves many rows at once, several times faster than `EnumeratedLinear`. The chance of
    a half's pattern is the product of those of its two quarters.
    """

    quarters: list[slice]
    patterns: list[np.ndarray]
    """Each row's stored pattern in each quarter."""
    orders: list[np.ndarray]
    """Each half's patterns by rising sum."""
    n_below: list[np.ndarray]
    """For each of those, how many patterns of the other half leave the score negative."""
    is_negative: np.ndarray

    @classmethod
    def find(cls, weights: np.ndarray, rows: BitRows, scores: np.ndarray) -> Self | None:
        """None if some outcome lies between the rows' thresholds."""
        ends = (len(weights) * np.arange(5) // 4).tolist()
        bits = rows.dense().astype(float)
        thresholds = bits @ weights - scores
        sums = pattern_sums(weights[: ends[2]]), pattern_sums(weights[ends[2] :])
        orders = [each.argsort() for each in sums]
        left, right = sums[0][orders[0]], sums[1][orders[1]]
        n_below = right.searchsorted(thresholds.min() - left)
        if np.any(n_below != right.searchsorted(thresholds.max() - left, "right")):
            return None
        from_right = len(left) - np.bincount(n_below, minlength=len(right) + 1).cumsum()[:-1]
        quarters = list(map(slice, ends, ends[1:]))
        patterns = [(bits[:, q] @ 2.0 ** np.arange(q.stop - q.start)).astype(int) for q in quarters]
        return cls(quarters, patterns, orders, [n_below, from_right], scores < 0)

    @property
    def cost(self) -> float:
        return enumeration_cost(self.quarters[-1].stop, len(self.is_negative))

    def __call__(self, query: Query) -> Estimate:
        samples, gradient = np.empty(len(self.is_negative)), np.zeros_like(query.rates)
        for is_rising in (True, False):
            side = np.flatnonzero(self.is_negative == is_rising)
            for part in chunks(len(side), _ROWS_A_SWEEP):
                samples[side[part]] = self._sweep(side[part], is_rising, query, gradient)
        return exact_estimate(samples, gradient, query)

    def _sweep(
        self, which: np.ndarray, is_rising: bool, query: Query, gradient: np.ndarray
    ) -> np.ndarray:
        """The losses of rows that all cross in one direction. Adds to the gradient."""
        rates = [np.ascontiguousarray(query.rates[:, quarter]) for quarter in self.quarters]
        patterns, row_weights = [each[which] for each in self.patterns], query.row_weights[which]
        trees = list(map(chance_trees, patterns, rates))
        chances = [np.ascontiguousarray(each[:, each.shape[1] // 2 :].T) for each in trees]
        halves = chances[:2], chances[2:]
        for half in (1, 0) if query.gradient else (0,):
            orders = self.orders[half], self.orders[1 - half], self.n_below[half]
            given = _sweep_together(*halves[half], *halves[1 - half], *orders, is_rising)
            for q, table in enumerate(given, 2 * half):
                losses = table.T.copy()
                slopes = average_out(losses, trees[q], patterns[q], rates[q], row_weights)
                gradient[:, self.quarters[q]] += slopes
        query.progress(row_weights.sum())
        return losses[:, 0]  # Every quarter averages out to the same.


@kernel
def _sweep_crossing(own: tuple, other: tuple, trees: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """Each row's chance to cross its margin, given each pattern of the half ``own``."""
    sums, order, patterns = own
    other_sums, other_order, other_patterns = other
    size = len(other_sums)
    losses = np.empty((len(trees), len(sums)))
    for row, margin in enumerate(margins):
        sign = 1 if margin > 0 else -1
        chances, partners = trees[row, size:], other_order[::-sign]
        threshold = margin + sums[patterns[row]] + other_sums[other_patterns[row]]
        taken, crossed = 0, 0.0
        for a in order[::sign]:  # As this half adds more, more partners get across.
            while taken < size and sign * (sums[a] + other_sums[partners[taken]] - threshold) > 0:
                crossed += chances[partners[taken]]
                taken += 1
            losses[row, a] = crossed
    return losses


@kernel
def _sweep_absolute(own: tuple, other: tuple, trees: np.ndarray) -> np.ndarray:
    """Each row's expected absolute shift, given each pattern of the half ``own``."""
    sums, order, patterns = own
    other_sums, other_order, other_patterns = other
    size, falling = len(other_sums), other_order[::-1]
    partners = np.append(other_sums[falling], -np.inf)
    # A merge would guess wrong at every other step. So for evenly spaced points from the highest
    # partner down, `guide` counts the partners above, and the search for a rank starts there.
    n_points = _POINTS_A_PARTNER * size
    spacing = max((partners[0] - partners[size - 1]) / n_points, 1e-300)
    guide = np.zeros(n_points + 2, np.uint32)
    for partner in partners[:size]:
        guide[min(int((partners[0] - partner) / spacing), n_points) + 1] += 1
    for point in range(n_points + 1):
        guide[point + 1] += guide[point]

    losses = np.empty((len(trees), len(sums)))
    masses, moments = np.zeros(size + 1), np.zeros(size + 1)
    for row in range(len(trees)):
        origin, other_origin = sums[patterns[row]], other_sums[other_patterns[row]]
        chances, mass, moment = trees[row, size:], 0.0, 0.0
        for taken in range(size):
            mass += chances[falling[taken]]
            moment += chances[falling[taken]] * (partners[taken] - other_origin)
            masses[taken + 1], moments[taken + 1] = mass, moment
        last = np.uint64(0)
        for a in order:
            shift = sums[a] - origin
            cut = other_origin - shift  # Partners above this make the whole shift positive.
            place = min(max((partners[0] - cut) / spacing, 0.0), n_points + 1.0)
            rank = np.uint64(guide[np.uint64(place)])
            rank += np.uint64(partners[rank] > cut)
            if partners[rank] > cut:
                rank = max(rank, last)
                while partners[rank] > cut:
                    rank += np.uint64(1)
                last = rank
            # |u| is twice the positive part of u, less u.
            positive = moments[rank] + masses[rank] * shift
            losses[row, a] = max(2 * positive - (moment + mass * shift), 0.0)
    return losses


@kernel(fastmath=True)
def _sweep_together(
    low: np.ndarray,
    high: np.ndarray,
    other_low: np.ndarray,
    other_high: np.ndarray,
    order: np.ndarray,
    other_order: np.ndarray,
    n_below: np.ndarray,
    is_rising: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The chance to cross, given each pattern of each of a half's quarters, by [pattern, row]."""
    given_low, given_high = np.zeros_like(low), np.zeros_like(high)
    crossed, taken, size = np.zeros(low.shape[1]), 0, len(other_order)
    bits, other_bits = int(np.log2(len(low))), int(np.log2(len(other_low)))
    for step in range(len(order)):  # As this half pushes harder, more partners get across.
        rank = step if is_rising else len(order) - 1 - step
        while taken < (size - n_below[rank] if is_rising else n_below[rank]):
            partner = other_order[size - 1 - taken if is_rising else taken]
            a, b = np.uint64(partner & (len(other_low) - 1)), np.uint64(partner >> other_bits)
            for row in range(len(crossed)):
                crossed[row] += other_low[a, row] * other_high[b, row]
            taken += 1
        a, b = np.uint64(order[rank] & (len(low) - 1)), np.uint64(order[rank] >> bits)
        for row in range(len(crossed)):
            given_low[a, row] += high[b, row] * crossed[row]
            given_high[b, row] += low[a, row] * crossed[row]
    return given_low, given_high
