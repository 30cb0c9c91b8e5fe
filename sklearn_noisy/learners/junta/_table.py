"""A junta's table: one axis for each column, and smoothed class probabilities."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import BitSet, EncodedTable, Reals
from sklearn_noisy.learners.junta._evidence import STRENGTHS, log_likelihoods


class Axis(NamedTuple):
    """The levels into which some bits part one column."""

    column: int
    bits: NDArray[np.intp]
    patterns: NDArray[np.uint8]  # (n_levels, n_bits)

    def levels_of(self, values: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Return each row's level, given its values of the bits."""
        if len(self.bits) == 1:
            return values[:, 0]
        lookup = np.zeros(1 << len(self.bits), np.uint8)
        lookup[_codes(self.patterns)] = np.arange(len(self.patterns))
        return lookup.take(_codes(values))

    def describe(self, encoder: BitEncoder, pattern: NDArray) -> str:
        """Word the cells that give a pattern, in which -1 stands for either value."""
        own = np.flatnonzero(encoder.bit_columns_ == self.column)
        values = np.full(len(own), -1)
        values[np.searchsorted(own, self.bits)] = pattern
        return encoder.describe(self.column, values)


def _codes(values: NDArray[np.uint8]) -> NDArray[np.uint16]:
    places = np.arange(values.shape[1], dtype=np.uint16)
    return (values << places).sum(axis=1, dtype=np.uint16)


def make_axes(X: EncodedTable, bits: BitSet) -> list[Axis]:
    """Give each column the levels seen in training, and all zeros, which unseen text gives."""
    axes = []
    for column in np.unique(X.column_of[list(bits)]).tolist():
        all_bits = X.bits_of([column])
        chosen = np.isin(all_bits, list(bits))
        codes = _codes(unpack_columns(X.packed[all_bits], X.n_rows))
        seen = np.union1d(0, np.flatnonzero(np.bincount(codes, X.counts)))
        values = (seen[:, None] >> np.arange(len(all_bits)) & 1).astype(np.uint8)
        # Leaving out bits that add nothing to earlier ones sorts numbers upwards, and missing last.
        n_parts = [len(np.unique(seen % (1 << width))) for width in range(len(all_bits) + 1)]
        patterns = values[np.lexsort(values.T[np.diff(n_parts) > 0])][:, chosen]
        firsts = np.unique(_codes(patterns), return_index=True)[1]
        axes.append(Axis(column, all_bits[chosen], patterns[np.sort(firsts)]))
    return axes


def locate(axes: list[Axis], packed: NDArray[np.uint64], n_rows: int) -> NDArray[np.int32]:
    """Return each row's flat position in the table, given the packed bits of the axes in order."""
    cell, start = np.zeros(n_rows, np.int32), 0
    for axis in axes:
        cell *= len(axis.patterns)
        cell += axis.levels_of(unpack_columns(packed[start : start + len(axis.bits)], n_rows))
        start += len(axis.bits)
    return cell


def smooth(counts: Reals, axes: list[Axis], is_xor: bool) -> Reals:
    """Shrink each cell's class shares as far as makes the labels likeliest.

    They shrink towards the shares of all rows or, in a table that is best read as the XOR of its
    bits, towards those of the rows with the same XOR.
    """
    flat = counts.reshape(-1, counts.shape[-1])
    centres = flat.sum(axis=0) / flat.sum()
    if not axes:
        return centres
    if is_xor:
        odd = np.zeros((), np.intp)
        for axis in axes:
            odd = np.bitwise_xor.outer(odd, np.bitwise_xor.reduce(axis.patterns, axis=1))
        halves = np.stack([counts[odd == value].sum(axis=0) for value in (0, 1)]) + centres
        centres = (halves / halves.sum(axis=1, keepdims=True))[odd.ravel()]
    strength = STRENGTHS[log_likelihoods(flat, centres).argmax()]
    table = (flat + strength * centres) / (flat.sum(axis=1, keepdims=True) + strength)
    return table.reshape(counts.shape)


def information_shares(counts: Reals) -> Reals:
    """Return what the table would lose, in log likelihood, without each axis. They add up to 1."""

    def entropy(counts: Reals) -> float:
        return float(special.entr(counts).sum() - special.entr(counts.sum(axis=-1)).sum())

    losses = np.array([entropy(counts.sum(axis=axis)) for axis in range(counts.ndim - 1)])
    losses = np.maximum(losses - entropy(counts), np.finfo(float).eps)
    return losses / losses.sum()
