"""Columns of a few levels each, packed by bit."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from sklearn_noisy._bits import count_ones, count_words, pack_columns, pick_rows, unpack_columns

MISSING = -1
_SLAB = 1 << 21  # Cells handled at a time, so that no whole table is ever unpacked.


def slabs(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut a table's columns into runs that are small enough to unpack."""
    return gen_batches(n_columns, 1 + _SLAB // n_rows) if n_columns else iter(())


class PackedLevels(NamedTuple):
    """A table of levels 0, 1, 2 and so on. A genotype takes two bits.

    ``planes[b]`` holds binary digit b of each cell's level plus one, as `pack_columns` lays bits
    out. So a missing cell is all zeros, like the padding.
    """

    planes: NDArray[np.uint64]
    n_rows: int

    @classmethod
    def empty(cls, n_rows: int, n_columns: int, n_levels: int) -> Self:
        """Return a table in which every cell is missing."""
        shape = n_levels.bit_length(), n_columns, count_words(n_rows)
        return cls(np.zeros(shape, np.uint64), n_rows)

    @property
    def n_columns(self) -> int:
        return self.planes.shape[1]

    def read(self, columns: slice | NDArray) -> NDArray[np.int8]:
        """Unpack some columns, one an array row."""
        *lower, codes = (unpack_columns(plane[columns], self.n_rows).T for plane in self.planes)
        for digit in reversed(lower):
            codes += codes
            codes += digit
        codes -= 1
        return codes.view(np.int8)

    def write(self, columns: slice | NDArray, levels: NDArray[np.int8]) -> None:
        """Undo `read`."""
        codes = (levels + 1).view(np.uint8)
        for digit, plane in enumerate(self.planes):
            plane[columns] = pack_columns(((codes & (1 << digit)) > 0).T)

    def where(self, level: int, columns: slice | NDArray) -> NDArray[np.uint64]:
        """Pack the rows in which each of some columns has a level, which may be `MISSING`."""
        found = pack_columns(np.ones((self.n_rows, 1), bool))
        for digit, plane in enumerate(self.planes):
            found = found & (plane[columns] if (level + 1) >> digit & 1 else ~plane[columns])
        return found

    def level_counts(self, n_levels: int) -> NDArray[np.int64]:
        """Return how many rows have each level, in shape (n_columns, n_levels)."""
        counts = np.empty((self.n_columns, n_levels), np.int64)
        for part in slabs(self.n_rows, self.n_columns):
            for level in range(n_levels):
                counts[part, level] = count_ones(self.where(level, part))
        return counts

    def take_columns(self, columns: slice | NDArray) -> Self:
        """Select columns."""
        return self._replace(planes=self.planes[:, columns])

    def take_rows(self, rows: NDArray[np.intp]) -> Self:
        """Select rows."""
        planes = np.empty((*self.planes.shape[:2], count_words(len(rows))), np.uint64)
        for part in slabs(self.n_rows, self.n_columns) if len(rows) else ():
            for source, target in zip(self.planes, planes, strict=True):
                target[part] = pick_rows(np.ascontiguousarray(source[part]), rows)
        return type(self)(planes, len(rows))
