"""Packed columns combined by XOR, and rows grouped by the values that they have in them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import transpose, unpack_columns

BitSet = frozenset[int]
Packed = NDArray[np.uint64]
Reals = NDArray[np.float64]

_MAX_COUNTED_BITS = 16  # With more bits, sorting the rows is cheaper than counting all patterns.


class Cells(NamedTuple):
    """Groups of rows with equal bits. None is empty, and their order depends only on the bits."""

    of_row: NDArray[np.intp]
    n_cells: int

    def representatives(self) -> NDArray[np.intp]:
        """Return one row of each cell."""
        rows = np.empty(self.n_cells, np.intp)
        rows[self.of_row] = np.arange(len(self.of_row))
        return rows

    def patterns(self, packed: Packed) -> NDArray[np.uint8]:
        """Return each cell's values of packed columns that are constant within cells."""
        rows = self.representatives()
        return (packed.view(np.uint8)[:, rows >> 3].T >> (rows & 7)[:, None] & 1).astype(np.uint8)


def group_rows(packed: Packed, n_rows: int) -> Cells:
    """Group rows by their values in some packed columns."""
    if len(packed) <= _MAX_COUNTED_BITS:
        codes = np.zeros(n_rows, np.uint16)
        for values in unpack_columns(packed, n_rows).T:
            codes += codes
            codes += values
        ranks = np.cumsum(np.bincount(codes) > 0) - 1
        return Cells(ranks.take(codes), int(ranks[-1]) + 1)
    rows = transpose(packed.view(np.int64), np.arange(len(packed)), n_rows)
    keys = rows.view(f"V{rows[0].nbytes}") if rows.shape[1] > 1 else rows
    distinct, of_row = np.unique(keys[:, 0], return_inverse=True)
    return Cells(of_row, len(distinct))


def xor_columns(packed: Packed, parities: Sequence[Collection[int]]) -> Packed:
    """Return one packed column for each parity."""
    values = np.empty((len(parities), packed.shape[1]), np.uint64)
    for value, bits in zip(values, parities, strict=True):
        np.bitwise_xor.reduce(packed[list(bits)], out=value)
    return values


def as_mask(column: Packed, n_rows: int) -> NDArray[np.bool_]:
    """Unpack one column."""
    return unpack_columns(column[None], n_rows)[:, 0].view(bool)


def parity_values(packed: Packed, n_rows: int) -> NDArray[np.uint8]:
    """Return the XOR of packed columns on each row."""
    return as_mask(np.bitwise_xor.reduce(packed), n_rows).view(np.uint8)
