"""Exact losses on few bits, by enumerating the patterns of each half of the bits.

The loss of a row is the sum over left patterns a and right patterns b of ``P(a) P(b) loss(a, b)``.
The model supplies the inner sum, and this module does the rest.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, exact_estimate
from sklearn_noisy.loss._rows import BitRows

# Patterns, over all rows, that are handled at once. So many stay in the cache.
CHUNK_PATTERNS = 2**14

# From a half (0 or 1), some rows and the other half's `chance_trees`, to each row's expected loss
# given each pattern of that half.
Conditional = Callable[[int, slice, np.ndarray], np.ndarray]


def pattern_sums(weights: np.ndarray) -> np.ndarray:
    """The sum of the weights that each pattern selects; bit i of the index selects weight i."""
    return _all_patterns(len(weights)) @ weights


@cache
def _all_patterns(n_bits: int) -> np.ndarray:
    return (np.arange(2**n_bits)[:, None] >> np.arange(n_bits) & 1).astype(float)


class Halves:
    """Rows, cut down to the bits that matter and split in two."""

    def __init__(self, rows: BitRows, bits: np.ndarray) -> None:
        self.bits = np.array_split(bits, 2)
        self.patterns = [rows.keep(each).dense() @ 2 ** np.arange(len(each)) for each in self.bits]

    def evaluate(
        self, conditional: Conditional, query: Query, chunk_patterns: int = CHUNK_PATTERNS
    ) -> Estimate:
        rates = [np.ascontiguousarray(query.rates[:, half]) for half in self.bits]
        samples, gradient = np.empty(len(query.row_weights)), np.zeros_like(query.rates)
        for part in chunks(len(samples), chunk_patterns >> len(self.bits[0])):
            trees = [chance_trees(self.patterns[side][part], rates[side]) for side in (0, 1)]
            for side in (0, 1) if query.gradient else (0,):
                losses = conditional(side, part, trees[1 - side])
                gradient[:, self.bits[side]] += average_out(
                    losses,
                    trees[side],
                    self.patterns[side][part],
                    rates[side],
                    query.row_weights[part],
                )
                if side == 0:
                    samples[part] = losses[:, 0]
            query.progress(query.row_weights[part].sum())
        return exact_estimate(samples, gradient, query)


@kernel(fastmath=True)
def chance_trees(patterns: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """``trees[row, 2**i + a]`` is the chance that the row's first i bits are read as ``a``."""
    trees = np.empty((len(patterns), 2 << rates.shape[1]))
    for row, pattern in enumerate(patterns):
        trees[row, 1] = 1.0
        for bit in range(rates.shape[1]):
            zero, one = _read_as(pattern >> bit & 1, rates, bit)
            size = np.uint64(1 << bit)
            for a in range(size):
                trees[row, size + size + a] = zero * trees[row, size + a]
                trees[row, size + size + size + a] = one * trees[row, size + a]
    return trees


@kernel(inline="always")
def _read_as(state: int, rates: np.ndarray, bit: int) -> tuple[float, float]:
    rate = rates[state, bit]
    return (rate, 1 - rate) if state else (1 - rate, rate)


@kernel(fastmath=True)
def average_out(
    losses: np.ndarray,
    trees: np.ndarray,
    patterns: np.ndarray,
    rates: np.ndarray,
    row_weights: np.ndarray,
) -> np.ndarray:
    """Average the losses of all patterns into ``losses[:, 0]``, and return the gradient."""
    gradient = np.zeros_like(rates)
    for row, pattern in enumerate(patterns):
        for bit in range(rates.shape[1] - 1, -1, -1):
            state = pattern >> bit & 1
            zero, one = _read_as(state, rates, bit)
            size, slope = np.uint64(1 << bit), 0.0
            for a in range(size):
                slope += trees[row, size + a] * (losses[row, size + a] - losses[row, a])
                losses[row, a] = zero * losses[row, a] + one * losses[row, size + a]
            gradient[state, bit] += row_weights[row] * (-slope if state else slope)
    return gradient
