"""Rows of bits, held as the positions of their ones, and sums over them.

Anything that is a sum over a row's bits is its value on the all-zero row plus a correction for
each one. Sparse rows therefore cost what they hold, however wide they are.
"""

from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_noisy._jit import kernel

# Tables with fewer columns are summed one column at a time: their rows are too short to vectorise.
_NARROW = 6
# From this density and this many entries of a table on, a dense matrix product is quicker, as long
# as the rows have few enough bits to write them out.
_DENSE, _LARGE_TABLE, _MAX_DENSE_BITS = 0.3, 2**16, 2**21
# Below this density, a sparse matrix is quicker to handle than an array.
_SPARSE = 1 / 32
# Odd numbers that mix two sums into one hash.
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)


class BitRows(NamedTuple):
    """Row ``r`` has its ones at ``ones[start[r]:stop[r]]``, in rising order."""

    start: np.ndarray
    stop: np.ndarray
    ones: np.ndarray
    n_bits: int

    @classmethod
    def from_matrix(cls, bits: Any) -> Self:
        """Read a dense 0/1 matrix, or a CSR one with sorted indices and no stored zeros."""
        if sparse.issparse(bits):
            bounds, ones = bits.indptr.astype(np.int64), bits.indices.astype(np.uint32)
        else:
            array = np.require(bits, np.uint8, ["C", "W"])
            bounds = np.zeros(len(array) + 1, np.int64)
            ones = np.empty(np.count_nonzero(array) + 1, np.uint32)  # One spare, to write past.
            _find_ones(array, bounds, ones)
        return cls(bounds[:-1], bounds[1:], ones, bits.shape[1])

    @property
    def n_rows(self) -> int:
        return len(self.start)

    @property
    def n_ones(self) -> int:
        return int((self.stop - self.start).sum())

    @property
    def is_sparse(self) -> bool:
        """Whether a sparse matrix of these rows is quicker to work with than an array."""
        return self.n_ones < _SPARSE * self.n_rows * self.n_bits

    def take(self, which: np.ndarray | slice) -> "BitRows":
        """Select rows without copying their bits."""
        return BitRows(self.start[which], self.stop[which], self.ones, self.n_bits)

    def keep(self, bits: np.ndarray) -> "BitRows":
        """Select bits, given in rising order."""
        places = np.full(self.n_bits, -1)
        places[bits] = np.arange(len(bits))
        bounds, ones = _renumber(self, places)
        return BitRows(bounds[:-1], bounds[1:], ones, len(bits))

    def dense(self) -> np.ndarray:
        """Write out the bits as a uint8 matrix."""
        bits = np.zeros((self.n_rows, self.n_bits), np.uint8)
        _write_ones(self, bits)
        return bits

    def tocsr(self) -> sparse.csr_array:
        """Write out the bits as a sparse matrix."""
        counts = self.stop - self.start
        bounds = np.concatenate([[0], np.cumsum(counts)])
        ones = self.ones[np.repeat(self.start - bounds[:-1], counts) + np.arange(bounds[-1])]
        data = np.ones(len(ones), np.uint8)
        return sparse.csr_array((data, ones, bounds), shape=(self.n_rows, self.n_bits))

    def flipped(self, which: np.ndarray, masks: sparse.csr_array) -> Any:
        """The rows ``which``, given in rising order, after the flips in each one's mask.

        The result is an array, or a sparse matrix if the rows hold few ones.
        """
        if self.is_sparse:
            return self.take(which).tocsr() != masks
        bits = self.take(slice(which[0], which[-1] + 1)).dense()[which - which[0]]
        bits[masks.nonzero()] ^= 1
        return bits

    def distinct(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Merge duplicates that have the same label: the rows to keep, and each row's number."""
        # Two different rows get the same hash with a chance of about 2**-64.
        sums = self.dot(_random_keys(self.n_bits)).astype(np.uint64)
        hashes = sums @ _MIXERS + labels.astype(float).view(np.uint64)
        _, first, numbers = np.unique(hashes, return_index=True, return_inverse=True)
        return first, numbers

    def dot(self, table: np.ndarray) -> np.ndarray:
        """``bits @ table``."""
        if self._is_better_dense(table.shape[1]):
            return self.dense().astype(float) @ table
        return _sum_over_ones(self, np.ascontiguousarray(table))

    def transposed_dot(self, values: np.ndarray) -> np.ndarray:
        """``bits.T @ values``."""
        if self._is_better_dense(values.shape[1]):
            return self.dense().astype(float).T @ values
        return _gather_at_ones(self, np.ascontiguousarray(values))

    def _is_better_dense(self, n_columns: int) -> bool:
        n_entries = self.n_rows * self.n_bits
        is_large = self.n_bits * n_columns >= _LARGE_TABLE and n_entries <= _MAX_DENSE_BITS
        return is_large and self.n_ones >= _DENSE * n_entries

    def sum_by_state(self, terms: np.ndarray) -> np.ndarray:
        """Add up ``terms[state of bit, bit, ...]`` over the bits of each row."""
        corrections = np.ascontiguousarray(terms[1] - terms[0]).reshape(self.n_bits, -1)
        sums = _sum_over_ones(self, corrections).reshape(self.n_rows, *terms.shape[2:])
        sums += terms[0].sum(axis=0)
        return sums

    def gather_by_state(self, values: np.ndarray) -> np.ndarray:
        """Add up ``values[row, ...]`` over the rows that hold each ``[state, bit]``."""
        flat = np.ascontiguousarray(values).reshape(self.n_rows, -1)
        at_one = _gather_at_ones(self, flat)
        sums = np.stack([flat.sum(axis=0) - at_one, at_one])
        return sums.reshape(2, self.n_bits, *values.shape[1:])


@lru_cache(2)
def _random_keys(n_bits: int) -> np.ndarray:
    """Two whole numbers for each bit, whose sums a float holds exactly."""
    return np.random.default_rng(0).integers(2**52 // n_bits, size=(n_bits, 2)).astype(float)


@kernel
def _find_ones(bits: np.ndarray, bounds: np.ndarray, ones: np.ndarray) -> None:
    count = np.uint64(0)
    for row in range(len(bits)):
        for bit in range(bits.shape[1]):
            ones[count] = bit  # Always written, kept only for a one: no branch to mispredict.
            count += np.uint64(bits[row, bit])
        bounds[row + 1] = count


@kernel
def _renumber(rows: BitRows, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bounds = np.zeros(len(rows.start) + 1, np.int64)
    ones = np.empty((rows.stop - rows.start).sum() + 1, np.uint32)
    count = 0
    for row in range(len(rows.start)):
        for bit in rows.ones[rows.start[row] : rows.stop[row]]:
            ones[count] = places[bit]
            count += places[bit] >= 0
        bounds[row + 1] = count
    return bounds, ones[:count].copy()


@kernel
def _write_ones(rows: BitRows, bits: np.ndarray) -> None:
    for row in range(len(bits)):
        for bit in rows.ones[rows.start[row] : rows.stop[row]]:
            bits[row, bit] = 1


@kernel(fastmath=True)
def _sum_over_ones(rows: BitRows, table: np.ndarray) -> np.ndarray:
    """``bits @ table``."""
    sums = np.zeros((len(rows.start), table.shape[1]))
    for row in range(len(sums)):
        ones = rows.ones[rows.start[row] : rows.stop[row]]
        if table.shape[1] < _NARROW:
            for k in range(table.shape[1]):
                total = sums[row, k]
                for at in range(len(ones)):
                    total += table[ones[at], k]
                sums[row, k] = total
            continue
        whole = len(ones) // 4 * 4
        for at in range(0, whole, 4):  # Four at a time, to store the running sums less often.
            a, b, c, d = ones[at], ones[at + 1], ones[at + 2], ones[at + 3]
            for k in range(table.shape[1]):
                sums[row, k] += (table[a, k] + table[b, k]) + (table[c, k] + table[d, k])
        for bit in ones[whole:]:
            for k in range(table.shape[1]):
                sums[row, k] += table[bit, k]
    return sums


@kernel(fastmath=True)
def _gather_at_ones(rows: BitRows, values: np.ndarray) -> np.ndarray:
    """``bits.T @ values``."""
    sums = np.zeros((rows.n_bits, values.shape[1]))
    for row in range(len(values)):
        ones = rows.ones[rows.start[row] : rows.stop[row]]
        if values.shape[1] < _NARROW:
            for k, value in enumerate(values[row]):
                for bit in ones:
                    sums[bit, k] += value
            continue
        for bit in ones:
            for k in range(values.shape[1]):
                sums[bit, k] += values[row, k]
    return sums
