"""The mean and the variance of each cell of the training rows after flips of their bits.

The rates may be negative, to undo flips that the rows have already suffered. The "variance"
p (1 - p) of such a flip is negative too: it takes out the variance that those flips have added.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import to_dense
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import BitRows

# The cells of a temporary array, so that it stays in the cache.
_CHUNK_CELLS = 2**18
# But a matrix product of fewer rows is slow.
_MIN_CHUNK_ROWS = 512


class AffineColumns(NamedTuple):
    """Columns that are their `origin` plus the `bit_values` of their ones."""

    origin: np.ndarray
    bit_values: np.ndarray
    levels: Levels

    def add_up(self, by_bit: np.ndarray, power: int = 1) -> np.ndarray:
        """Sum ``by_bit[bit, ...] * bit_values[bit] ** power`` over the bits of each column."""
        widths = self.levels.widths
        return np.add.reduceat((by_bit.T * self.bit_values**power).T, widths.cumsum() - widths)

    def mean(self, bit_means: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """The mean row after flips, given how often each bit is 1 before them."""
        return self.origin + self.add_up(rates[0] + bit_means * (1 - rates.sum(axis=0)))

    def on_bits(self, coefs: np.ndarray, intercept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the offsets with which the bits give ``columns @ coefs + intercept``."""
        weights = self.bit_values[:, None] * coefs[self.levels.bit_columns]
        return weights, self.origin @ coefs + intercept


class OffsetTable(NamedTuple):
    """The table ``matrix + offset``, in two parts so that a sparse matrix stays sparse."""

    matrix: Any
    offset: np.ndarray

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        """``table @ coefs``."""
        return self.matrix @ coefs + self.offset @ coefs

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """``table.T @ weights``."""
        return self.matrix.T @ weights + np.multiply.outer(self.offset, weights.sum(axis=0))

    def square_sums(self, weights: np.ndarray) -> np.ndarray:
        """``(table**2).T @ weights``."""
        squares = sum((part**2).T @ weights[rows] for rows, part in _in_parts(self.matrix))
        rest = self.sums(weights) + self.matrix.T @ weights
        return squares + (self.offset * rest.T).T

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """``table.T @ diag(weights) @ table``, for weights that add up to 1."""
        roots = np.sqrt(weights)[:, None]
        scaled = (part * roots[rows] for rows, part in _in_parts(self.matrix))
        cross = np.outer(self.matrix.T @ weights + self.offset / 2, self.offset)
        return sum((to_dense(part.T @ part) for part in scaled), cross + cross.T)


class Moments(NamedTuple):
    """For each training row and column, the mean and the variance of the value after flips."""

    bits: Any
    rows: BitRows
    columns: AffineColumns
    rates: np.ndarray

    def mean_sums(self, weights: np.ndarray) -> np.ndarray:
        """``means.T @ weights``."""
        ones = self._bit_sums(np.stack([self.rates[0], 1 - self.rates[1]]), weights)
        origins = np.multiply.outer(self.columns.origin, weights.sum(axis=0))
        return origins + self.columns.add_up(ones)

    def variance_sums(self, weights: np.ndarray) -> np.ndarray:
        """``variances.T @ weights``."""
        return self.columns.add_up(self._bit_sums(self.rates * (1 - self.rates), weights), power=2)

    def centred_means(self, centre: np.ndarray) -> OffsetTable:
        """``means - centre``. A dense table takes in the offset, which loses less to rounding."""
        columns = self.columns
        gains = columns.levels.spread((1 - self.rates.sum(axis=0)) * columns.bit_values)
        offset = columns.origin + columns.add_up(self.rates[0]) - centre
        if sparse.issparse(self.bits):
            return OffsetTable(self.bits @ gains, offset)
        table = np.empty((len(self.bits), len(centre)))
        for rows, part in _in_parts(self.bits):
            np.add(part @ gains, offset, out=table[rows])
        return OffsetTable(table, np.zeros_like(centre))

    def _bit_sums(self, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Add up ``terms[state of bit, bit] * weights[row, ...]`` over the rows."""
        return np.einsum("sb,sb...->b...", terms, self.rows.gather_by_state(weights))


def _in_parts(matrix: Any) -> Iterator[tuple[slice, Any]]:
    """Some rows of a dense matrix at a time, or a sparse one whole."""
    n_rows, n_columns = matrix.shape
    size = n_rows if sparse.issparse(matrix) else max(_CHUNK_CELLS // n_columns, _MIN_CHUNK_ROWS)
    return ((rows, matrix[rows]) for rows in chunks(n_rows, size))
