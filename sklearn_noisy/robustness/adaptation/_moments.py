"""The mean and the variance of each cell of the training rows after flips of their bits.

The rates may be negative, to undo flips that the rows have already suffered. The "variance"
p (1 - p) of such a flip is negative too: it takes out the variance that those flips have added.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_noisy._tables import to_dense


class AffineColumns(NamedTuple):
    """The table ``origin + bits @ matrix``, in which each bit belongs to one column."""

    origin: np.ndarray
    matrix: sparse.csr_array

    def add_up(self, by_bit: np.ndarray) -> np.ndarray:
        """``by_bit @ matrix``, without the cost of transposing a sparse matrix."""
        return np.bincount(self.matrix.indices, by_bit * self.matrix.data)

    def mean(self, bit_means: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """The mean row after flips, given how often each bit is 1 before them."""
        return self.origin + self.add_up(rates[0] + bit_means * (1 - rates.sum(axis=0)))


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
        squares = OffsetTable(self.matrix**2, self.offset**2).sums(weights)
        return squares + 2 * (self.offset * (self.matrix.T @ weights).T).T

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """``table.T @ diag(weights) @ table``, for weights that add up to 1."""
        inner = self.matrix.T @ (sparse.diags_array(weights) @ self.matrix)
        cross = np.outer(self.matrix.T @ weights + self.offset / 2, self.offset)
        return to_dense(inner) + cross + cross.T

    def centred(self, centre: np.ndarray) -> "OffsetTable":
        """``table - centre``. A dense matrix takes in the offset, which loses less to rounding."""
        if sparse.issparse(self.matrix):
            return OffsetTable(self.matrix, self.offset - centre)
        return OffsetTable(self.matrix + (self.offset - centre), np.zeros_like(centre))


class Moments(NamedTuple):
    """For each training row and column, the mean and the variance of the value after flips."""

    means: OffsetTable
    variances: OffsetTable

    @classmethod
    def from_bits(cls, bits: Any, columns: AffineColumns, rates: np.ndarray) -> Self:
        def add_up(terms: np.ndarray, matrix: sparse.csr_array, origin: Any) -> OffsetTable:
            """Sum ``terms[state of bit, bit] * matrix[bit]`` over the bits of each row."""
            gains = sparse.diags_array(terms[1] - terms[0]) @ matrix
            return OffsetTable(bits @ gains, origin + terms[0] @ matrix)

        read_as_one = np.stack([rates[0], 1 - rates[1]])
        return cls(
            add_up(read_as_one, columns.matrix, columns.origin),
            add_up(rates * (1 - rates), columns.matrix**2, 0),
        )
