"""Columns of a few levels each, packed by bit."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import (
    count_ones,
    count_words,
    pack_columns,
    pack_mask,
    pick_rows,
    unpack_columns,
)
from sklearn_noisy._chunks import chunks

MISSING = -1
N_GENOTYPES = 3
_BATCH_ENTRIES = 1 << 21  # Only so many are unpacked at a time, however large the table is.


def column_batches(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut a table's columns into runs that are small enough to unpack."""
    return chunks(n_columns, _BATCH_ENTRIES // n_rows)


class PackedLevels(NamedTuple):
    """A table of the levels 0, 1, 2 and so on, or `MISSING`. A genotype takes two bits.

    ``planes[b]`` holds binary digit b of each entry's level plus one, as `pack_columns` lays bits
    out. So a missing entry is all zeros, like the padding.
    """

    planes: NDArray[np.uint64]
    n_rows: int

    @classmethod
    def empty(cls, n_rows: int, n_columns: int, n_levels: int) -> Self:
        """Return a table in which every entry is missing."""
        shape = n_levels.bit_length(), n_columns, count_words(n_rows)
        return cls(np.zeros(shape, np.uint64), n_rows)

    @property
    def n_columns(self) -> int:
        return self.planes.shape[1]

    def batches(self) -> Iterator[slice]:
        """Cut the columns into runs that are small enough to unpack."""
        return column_batches(self.n_rows, self.n_columns)

    def read(self, columns: slice | NDArray | list[int]) -> NDArray[np.int8]:
        """Unpack some columns, in the shape (n_columns, n_rows)."""
        *lower, codes = (unpack_columns(plane[columns], self.n_rows).T for plane in self.planes)
        for digit in reversed(lower):
            codes += codes
            codes += digit
        codes -= 1
        return codes.view(np.int8)

    def write(self, columns: slice | NDArray | list[int], levels: NDArray[np.int8]) -> None:
        """Overwrite some columns with levels of the shape (n_columns, n_rows)."""
        codes = (levels + 1).view(np.uint8)
        for digit, plane in enumerate(self.planes):
            plane[columns] = pack_columns(((codes & (1 << digit)) > 0).T)

    def where(self, level: int, columns: slice | NDArray) -> NDArray[np.uint64]:
        """Pack the rows in which each of some columns has a level, which may be `MISSING`."""
        found = pack_mask(np.ones(self.n_rows, bool))
        for digit, plane in enumerate(self.planes):
            found = found & (plane[columns] if (level + 1) >> digit & 1 else ~plane[columns])
        return found

    def take_columns(self, columns: slice | NDArray) -> Self:
        """Select columns."""
        return self._replace(planes=self.planes[:, columns])

    def take_rows(self, rows: NDArray[np.intp]) -> Self:
        """Select rows."""
        planes = np.empty((*self.planes.shape[:2], count_words(len(rows))), np.uint64)
        for batch in self.batches() if len(rows) else ():
            for source, target in zip(self.planes, planes, strict=True):
                target[batch] = pick_rows(source[batch], rows)
        return type(self)(planes, len(rows))


class FactorColumns:
    """The columns of a table as a regression sees them: their levels, and the count of each.

    Attributes
    ----------
    table : PackedLevels
        The level of each entry.
    is_ordered : ndarray of shape (n_columns,)
        Whether the order of a column's levels means anything, so that a trend can be tested.
    counts : ndarray of shape (n_columns, max_levels)
        The number of rows at each level.
    n_filled : ndarray of shape (n_columns,)
        How many levels occur. A column with fewer than two is constant.
    n_levels : ndarray of shape (n_columns,)
        One more than the highest level that occurs. It is at least three, so that all pairs of
        SNPs have tables of one shape and can be tested together.
    """

    def __init__(
        self,
        table: PackedLevels,
        max_levels: int = N_GENOTYPES,
        is_ordered: NDArray[np.bool_] | None = None,
    ) -> None:
        self.table = table
        self.is_ordered = np.ones(table.n_columns, bool) if is_ordered is None else is_ordered
        self.counts = np.empty((table.n_columns, max_levels), np.int64)
        for batch in table.batches():
            for level in range(max_levels):
                self.counts[batch, level] = count_ones(table.where(level, batch))
        self.n_filled = np.count_nonzero(self.counts, axis=1)
        n_empty_at_top = (self.counts[:, ::-1] > 0).argmax(axis=1)
        self.n_levels = np.maximum(max_levels - n_empty_at_top, N_GENOTYPES)

    def moments(self) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """Return each column's number of known entries, and the mean and variance of its level."""
        levels, sizes = np.arange(self.counts.shape[1]), np.maximum(self.counts.sum(axis=1), 1)
        means = self.counts @ levels / sizes
        return sizes, means, self.counts @ levels**2 / sizes - means**2
