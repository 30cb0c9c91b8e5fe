"""Exact losses on few bits, by enumerating each half of the bits.

The loss of a row is the sum over left patterns a and right patterns b of
``P(a) P(b) loss(a, b)``. For a linear score, sorted partial sums collapse the double sum into one
sweep over each half. For a truth table it is summed as it stands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import CHANGE, LOSSES, Estimate, Query, chunks, exact
from sklearn_noisy.loss._rows import BitRows

MAX_TABLE_BITS = 20
MAX_LINEAR_BITS = 26
_MAX_SHARED_TABLES = 16

# (side, rows, chances of the other side's patterns) -> expected loss given each pattern of `side`
Conditional = Callable[[int, slice, np.ndarray], np.ndarray]


def pattern_sums(weights: np.ndarray) -> np.ndarray:
    """The sum of the weights that each pattern selects; bit i of the index selects weight i."""
    return _all_patterns(len(weights)) @ weights


@cache
def _all_patterns(n_bits: int) -> np.ndarray:
    return (np.arange(2**n_bits)[:, None] >> np.arange(n_bits) & 1).astype(float)


def enumeration_cost(n_bits: int, n_rows: int) -> float:
    return 5e4 + 10.0 * n_rows * 2 ** ((n_bits + 1) // 2)


class _Halves:
    """Rows, cut down to the bits that matter and split in two."""

    def __init__(self, rows: BitRows, bits: np.ndarray) -> None:
        self.bits = np.array_split(bits, 2)
        self.patterns = [rows.keep(each).dense() @ 2 ** np.arange(len(each)) for each in self.bits]

    def evaluate(
        self, conditional: Conditional, query: Query, chunk_cells: int = 2**14
    ) -> Estimate:
        rates = [np.ascontiguousarray(query.rates[:, half]) for half in self.bits]
        samples, gradient = np.empty(len(query.row_weights)), np.zeros_like(query.rates)
        for part in chunks(len(samples), chunk_cells >> len(self.bits[0])):
            trees = [chance_trees(self.patterns[side][part], rates[side]) for side in (0, 1)]
            for side in (0, 1) if query.gradient else (0,):
                losses = conditional(side, part, trees[1 - side])
                gradient[:, self.bits[side]] += contract(
                    losses,
                    trees[side],
                    self.patterns[side][part],
                    rates[side],
                    query.row_weights[part],
                )
                if side == 0:
                    samples[part] = losses[:, 0]
            query.progress(query.row_weights[part].sum())
        return exact(samples, gradient, query)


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
        self._halves, self._margins = _Halves(rows, bits), margins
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


@dataclass
class TruthTable:
    """Any function of few bits: bit i of an index into ``outputs`` is bit i of the row."""

    outputs: np.ndarray
    rows: BitRows
    references: np.ndarray
    loss: str

    @property
    def cost(self) -> float:
        return 5e4 + 0.2 * self.rows.n_rows * len(self.outputs)

    def __call__(self, query: Query) -> Estimate:
        # Matrix products want many rows at once; the sweep wants them in the cache.
        return self._halves.evaluate(self._conditional, query, 2**18 if self._misses else 2**14)

    @cached_property
    def _halves(self) -> _Halves:
        return _Halves(self.rows, np.arange(self.rows.n_bits))

    @cached_property
    def _table(self) -> np.ndarray:
        """Indexed by the right half's pattern, then by the left half's."""
        return self.outputs.reshape(-1, 1 << len(self._halves.bits[0]))

    @cached_property
    def _lines(self) -> list[np.ndarray]:
        return [np.array(each, dtype=float, order="C") for each in (self._table.T, self._table)]

    @cached_property
    def _misses(self) -> dict[float, np.ndarray]:
        """For each of a few classes, where the table differs from it. Otherwise empty."""
        classes = np.unique(self.references)
        if self.loss != CHANGE or len(classes) > _MAX_SHARED_TABLES:
            return {}
        return {label: (self._table != label).astype(float) for label in classes}

    def _conditional(self, side: int, part: slice, trees: np.ndarray) -> np.ndarray:
        references = self.references[part].astype(float)
        if not self._misses:
            return _sweep_table(self._lines[side], references, trees, LOSSES.index(self.loss))
        chances = trees[:, trees.shape[1] // 2 :]
        losses = np.empty((len(trees), self._table.shape[1 - side]))
        for label, misses in self._misses.items():
            members = references == label
            losses[members] = chances[members] @ (misses.T if side else misses)
        return losses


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
def contract(
    losses: np.ndarray,
    trees: np.ndarray,
    patterns: np.ndarray,
    rates: np.ndarray,
    row_weights: np.ndarray,
) -> np.ndarray:
    """Average out one bit after another, into ``losses[:, 0]``, and return the gradient."""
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


@kernel
def _sweep_crossing(own: tuple, other: tuple, trees: np.ndarray, margins: np.ndarray) -> np.ndarray:
    sums, order, patterns = own
    other_sums, other_order, other_patterns = other
    size = len(other_sums)
    losses = np.empty((len(trees), len(sums)))
    for row, margin in enumerate(margins):
        sign = 1 if margin > 0 else -1
        chances, partners = trees[row, size:], other_order[::-sign]
        level = margin + sums[patterns[row]] + other_sums[other_patterns[row]]
        taken, crossed = 0, 0.0
        for a in order[::sign]:  # As this half adds more, more partners get across.
            while taken < size and sign * (sums[a] + other_sums[partners[taken]] - level) > 0:
                crossed += chances[partners[taken]]
                taken += 1
            losses[row, a] = crossed
    return losses


@kernel
def _sweep_absolute(own: tuple, other: tuple, trees: np.ndarray) -> np.ndarray:
    sums, order, patterns = own
    other_sums, other_order, other_patterns = other
    size = len(other_sums)
    losses = np.zeros((len(trees), len(sums)))
    for row in range(len(trees)):
        origin, other_origin = sums[patterns[row]], other_sums[other_patterns[row]]
        for sign in (1, -1):  # The positive part of the shift, then the negative part.
            chances, partners = trees[row, size:], other_order[::-sign]
            taken, mass, moment = 0, 0.0, 0.0
            for a in order[::sign]:
                shift = sign * (sums[a] - origin)
                while taken < size:
                    partner_shift = sign * (other_sums[partners[taken]] - other_origin)
                    if shift + partner_shift <= 0:
                        break
                    mass += chances[partners[taken]]
                    moment += chances[partners[taken]] * partner_shift
                    taken += 1
                losses[row, a] += max(moment + mass * shift, 0.0)
    return losses


@kernel(fastmath=True)
def _sweep_table(
    table: np.ndarray, references: np.ndarray, trees: np.ndarray, power: int
) -> np.ndarray:
    losses = np.empty((len(trees), len(table)))
    size = np.uint64(table.shape[1])
    for a in range(len(table)):
        for row, reference in enumerate(references):
            total = 0.0
            for b in range(size):
                gap = abs(table[a, b] - reference)
                loss = min(gap, 1.0) if power == 0 else gap if power == 1 else gap * gap
                total += trees[row, size + b] * loss
            losses[row, a] = total
    return losses
