"""Enumeration for rows that all change class at the same sum of weights, as those of one model do.

Which outcomes cross is then the same for every row, so one sweep over the two halves of the bits
serves many rows at once. The chance of a half's pattern is the product of those of its quarters.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, chunks, exact
from sklearn_noisy.loss._enumeration import chance_trees, contract, enumeration_cost, pattern_sums
from sklearn_noisy.loss._rows import BitRows

# Rows of one sweep: enough to fill vector loops, few enough for their tables to stay in the cache.
_N_LANES = 256


class SharedThreshold(NamedTuple):
    """P(the score changes sign), as a loss."""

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
        rates = [np.ascontiguousarray(query.rates[:, quarter]) for quarter in self.quarters]
        for is_rising in (True, False):
            side = np.flatnonzero(self.is_negative == is_rising)
            for part in (side[each] for each in chunks(len(side), _N_LANES)):
                patterns = [each[part] for each in self.patterns]
                row_weights = query.row_weights[part]
                trees = list(map(chance_trees, patterns, rates))
                tables = [np.ascontiguousarray(each[:, each.shape[1] // 2 :].T) for each in trees]
                for half in (1, 0) if query.gradient else (0,):
                    own, other = slice(2 * half, 2 * half + 2), slice(2 - 2 * half, 4 - 2 * half)
                    path = self.orders[half], self.orders[1 - half], self.n_below[half], is_rising
                    given = _sweep(*tables[own], *tables[other], *path)
                    for q, table in enumerate(given, own.start):
                        losses = table.T.copy()
                        slopes = contract(losses, trees[q], patterns[q], rates[q], row_weights)
                        gradient[:, self.quarters[q]] += slopes
                samples[part] = losses[:, 0]
                query.progress(row_weights.sum())
        return exact(samples, gradient, query)


@kernel(fastmath=True)
def _sweep(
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
