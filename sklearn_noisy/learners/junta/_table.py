"""A junta's table: one axis for each column, and smoothed class probabilities."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    BitSet,
    EncodedTable,
    Packed,
    Reals,
    as_mask,
    group_rows,
    log_likelihoods,
)
from sklearn_noisy.learners.junta._likelihoods import (
    STRENGTHS,
    dirichlet_log_likelihoods,
    log_marginal_likelihood,
)


class Axis(NamedTuple):
    """The levels into which some bits part one column."""

    column: int
    bits: NDArray[np.intp]
    patterns: NDArray[np.uint8]  # (n_levels, n_bits)
    has_missing: bool  # whether the last of more than two levels is that of missing cells

    @classmethod
    def of(cls, X: EncodedTable, column: int, chosen: BitSet) -> Self:
        """Make the levels that occur: no bit set first, then by value, and missing cells last."""
        missing = int(X.missing_bits[column])
        own = {bit for bit in chosen if X.column_of[bit] == column} - {missing}
        bits = np.array(sorted(own | {missing} if missing >= 0 else own))
        if len(bits) == 1:
            return cls(column, bits, np.array([[0], [1]], np.uint8), False)
        cells = group_rows(X.packed[bits], X.n_rows)
        patterns, highest = cells.patterns(X.packed[bits]), np.full(cells.n_cells, -1)
        np.maximum.at(highest, cells.of_row, X.splits(column).codes)  # Missing cells stay at -1.
        ranks = np.select([highest < 0, patterns.any(axis=1)], [X.n_rows, highest], -1)
        seen = np.flatnonzero(np.bincount(cells.of_row, X.sample_weight))
        return cls(column, bits, patterns[seen[np.argsort(ranks[seen])]], missing >= 0)

    def without_missing(self) -> Self:
        """Drop the level of missing cells."""
        return self._replace(patterns=self.patterns[:-1], has_missing=False)

    def describe(self, encoder: BitEncoder, pattern: NDArray) -> str:
        """Word the cells that give a pattern, in which -1 stands for either value."""
        own = np.flatnonzero(encoder.bit_columns_ == self.column)
        values = np.full(len(own), -1)
        values[np.searchsorted(own, self.bits)] = pattern
        return encoder.describe(self.column, values)


def locate(axes: list[Axis], packed: Packed, n_rows: int) -> NDArray[np.int32]:
    """Return each row's flat position in the table, given the packed bits of the axes in order."""
    cell = np.zeros(n_rows, np.int32)
    for axis in axes:
        own, packed = packed[: len(axis.bits)], packed[len(axis.bits) :]
        cell *= len(axis.patterns)
        for level, pattern in enumerate(axis.patterns[1:], 1):
            holds = as_mask(np.bitwise_and.reduce(np.where(pattern[:, None], own, ~own)), n_rows)
            cell += holds if level == 1 else holds * np.int32(level)
    return cell


def smooth(counts: Reals, axes: list[Axis], parity: BitSet) -> Reals:
    """Shrink each cell's class frequencies as far as makes the labels likeliest.

    They shrink towards those of all rows or, if some bits act as one `parity`, towards those of
    the cells that agree in it and in all other columns.
    """
    flat = counts.reshape(-1, counts.shape[-1])
    centres = flat.sum(axis=0) / flat.sum()
    if not axes:
        return centres
    if parity:
        group = _parity_groups(axes, parity)
        pooled = np.zeros((group.max() + 1, flat.shape[1]))
        np.add.at(pooled, group, flat)
        centres = _shrink(pooled, centres)[group]
    return _shrink(flat, centres).reshape(counts.shape)


def _shrink(counts: Reals, centres: Reals) -> Reals:
    strength = STRENGTHS[dirichlet_log_likelihoods(counts, centres).argmax()]
    return (counts + strength * centres) / (counts.sum(axis=1, keepdims=True) + strength)


def _parity_groups(axes: list[Axis], parity: BitSet) -> NDArray[np.intp]:
    """Number the cells by the columns outside a parity, and by its value: 0, 1 or unknown."""
    rest, odd, unknown = np.zeros((), np.intp), np.zeros((), np.intp), np.zeros((), bool)
    for axis in axes:
        inside, levels = np.isin(axis.bits, list(parity)), np.arange(len(axis.patterns))
        is_unknown = (levels == levels[-1]) & axis.has_missing & inside.any()
        n_groups = 1 if inside.any() else len(levels)
        rest = np.add.outer(rest * n_groups, levels % n_groups)
        odd = np.add.outer(odd, axis.patterns[:, inside].sum(axis=1, dtype=np.intp))
        unknown = np.logical_or.outer(unknown, is_unknown)
    return (3 * rest + np.where(unknown, 2, odd % 2)).ravel()


def average_over_missing(table: Reals, counts: Reals, axes: list[Axis], alpha: float) -> list[int]:
    """Give missing cells the average of the other levels, unless the labels show that they differ.

    Return the places of the axes that were changed.
    """
    averaged = []
    for place in (place for place, axis in enumerate(axes) if axis.has_missing):
        chances, seen = np.moveaxis(table, place, 0), np.moveaxis(counts, place, 0)
        sizes = seen[:-1].sum(axis=-1, keepdims=True)
        # One more row, shared out as the levels are overall, gives empty cells an average too.
        sizes += sizes.sum(axis=tuple(range(1, sizes.ndim)), keepdims=True) / sizes.sum()
        average = (sizes * chances[:-1]).sum(axis=0) / sizes.sum(axis=0)
        missing, centres = (each.reshape(-1, table.shape[-1]) for each in (seen[-1], average))
        gain = log_marginal_likelihood(missing, centres) - special.xlogy(missing, centres).sum()
        if gain < -math.log(alpha):
            chances[-1] = average
            averaged.append(place)
    return averaged


def importances(counts: Reals) -> Reals:
    """Return what the table would lose, in log likelihood, without each axis. They add up to 1."""
    without = [log_likelihoods(counts.sum(axis=axis)).sum() for axis in range(counts.ndim - 1)]
    losses = np.maximum(log_likelihoods(counts).sum() - np.array(without), np.finfo(float).eps)
    return losses / losses.sum()
