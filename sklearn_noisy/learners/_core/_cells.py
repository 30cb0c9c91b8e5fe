"""Packed columns combined by XOR, and rows grouped by the values that they have in them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import first_equal_rows, pack_columns, transpose, unpack_columns

BitSet = frozenset[int]
Packed = NDArray[np.uint64]
Reals = NDArray[np.float64]

_MAX_KEY_BITS = 16  # With more bits, it is cheaper to transpose the table than to build keys.
_MAX_EXACT_BITS = 53  # A float holds whole numbers of so many bits.
_KEYS_PER_ROW = 8  # With more possible keys than this, sorting is cheaper than counting.


class Cells(NamedTuple):
    """Groups of rows that agree in some values. None is empty."""

    of_row: NDArray[np.intp]
    n_cells: int

    @classmethod
    def of(cls, keys: NDArray) -> Self:
        """Group rows by their keys, which are bytes or whole numbers from 0, in ascending order."""
        if keys.dtype.kind == "V" or keys.max() > _KEYS_PER_ROW * len(keys):
            distinct, of_row = np.unique(keys, return_inverse=True)
            return cls(of_row, len(distinct))
        keys = keys.astype(np.intp, copy=False)
        ranks = np.cumsum(np.bincount(keys) > 0) - 1
        return cls(ranks.take(keys), int(ranks[-1]) + 1)

    def split(self, codes: NDArray[np.intp]) -> Self:
        """Part the cells further by a code for each row, which is a whole number from 0."""
        return self.of(self.of_row * (codes.max() + 1) + codes)

    def representatives(self) -> NDArray[np.intp]:
        """Return one row of each cell."""
        rows = np.empty(self.n_cells, np.intp)
        rows[self.of_row] = np.arange(len(self.of_row))
        return rows

    def add_up(self, counts: Reals) -> Reals:
        """Sum the rows of a matrix within each cell."""
        sums = [np.bincount(self.of_row, column, self.n_cells) for column in counts.T]
        return np.array(sums, float).T

    def patterns(self, packed: Packed) -> NDArray[np.uint8]:
        """Return each cell's values of packed columns that are constant within cells."""
        return unpack_rows(packed, self.representatives())


def unpack_rows(packed: Packed, rows: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Return some rows of packed columns, in the shape (n_rows, n_columns)."""
    octets = packed.view(np.uint8).take(rows >> 3, axis=1)
    return np.right_shift(octets, (rows & 7).astype(np.uint8)).T & np.uint8(1)


def group_rows(packed: Packed, n_rows: int, in_order: bool = False) -> Cells:
    """Group rows by their values in some packed columns.

    With `in_order`, or with few columns, the cells' order does not depend on that of the rows.
    """
    if len(packed) <= _MAX_KEY_BITS:
        keys = np.zeros(n_rows, np.uint16)
        for values in unpack_columns(packed, n_rows).T:
            keys += keys
            keys += values
        return Cells.of(keys)
    rows = transpose(packed.view(np.int64), np.arange(len(packed)), n_rows)
    if not in_order:
        return Cells.of(first_equal_rows(rows) + 1)
    return Cells.of(rows.view(f"V{rows[0].nbytes}" if rows.shape[1] > 1 else np.uint64)[:, 0])


def group_values(values: NDArray[np.uint8]) -> Cells:
    """Group the rows of a small array of bits."""
    if values.shape[1] > _MAX_EXACT_BITS:
        return group_rows(pack_columns(values), len(values))
    return Cells.of((values @ 2.0 ** np.arange(values.shape[1])).astype(np.intp))


def surely_distinct(packed: Packed, n_rows: int) -> bool:
    """Tell whether 64 of the columns already tell all rows apart, which is quick to see."""
    picks = np.linspace(0, len(packed) - 1, min(len(packed), 64)).astype(np.intp)
    keys = np.sort(transpose(packed.view(np.int64), picks, n_rows)[:, 0])
    return bool((keys[1:] != keys[:-1]).all())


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
