"""How often each distinct row of a table would occur if the columns were independent."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import lowest_bit
from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core._cells import Cells, Packed, Reals, as_mask

_RARE_REPEAT = 1e-3  # Columns are read only until a repeat of any row is this unlikely.
_MAX_GRID_BITS = 256  # Placing the rows takes a pass over them for each bit.


class DistinctRows(NamedTuple):
    """The distinct rows of a table. Each column is given either as bits or as numbered levels."""

    n_rows: int
    packed: Packed
    codes: Callable[[], Iterator[NDArray[np.intp]]]  # yields the levels of one column at a time

    def chances(self, counts: NDArray) -> Reals:
        """Return the product of the frequencies of each row's levels, given the rows' counts."""
        log_chances, floor = np.zeros(self.n_rows), np.log(_RARE_REPEAT / self.n_rows)
        if len(self.packed):
            _add_log_chances(self.packed, counts / counts.sum(), floor, log_chances)
        for codes in self.codes():
            log_chances += np.log(np.bincount(codes, counts)[codes] / counts.sum())
            if log_chances.max() < floor:
                break
        return np.exp(log_chances)

    def in_grid(self, max_size: int) -> tuple[NDArray[np.intp], list[int]]:
        """Place the rows in an array with one axis for each column, or set of one-hot columns.

        Return their flat positions, and the array's shape, which is empty if it would need more
        than `max_size` entries.
        """
        no_grid: tuple[NDArray[np.intp], list[int]] = np.zeros(self.n_rows, np.intp), []
        if len(self.packed) > _MAX_GRID_BITS:
            return no_grid
        bits = (as_mask(bit, self.n_rows).astype(np.intp) for bit in self.packed)
        axes = [Cells(no_grid[0], 1)]
        for column in map(Cells.of, itertools.chain(self.codes(), bits)):
            joint = axes[-1].split(column.of_row)
            if joint.n_cells < axes[-1].n_cells + column.n_cells:  # It parts at most one level.
                axes[-1] = joint
            else:
                axes.append(column)
            if math.prod(axis.n_cells for axis in axes) > max_size:
                return no_grid
        shape = [axis.n_cells for axis in axes]
        return np.ravel_multi_index([axis.of_row for axis in axes], shape), shape


@kernel
def _add_log_chances(packed: Packed, weights: Reals, floor: float, log_chances: Reals) -> None:
    """Add the log frequency of each row's bits, until all sums are below `floor`.

    Neighbouring bits are read as one column for as long as each parts at most one of its levels.
    That holds for the steps of a number, and for one-hot columns. All rows start a column in level
    0, and only a bit's ones are visited, so a sparse table takes little time. The log frequency of
    level 0 is collected in `common`, and the rows that have `moved` get their difference from it.
    """
    n_rows = len(weights)
    level, ones, moved = np.zeros((3, n_rows), np.int64)  # `moved` lists the rows past level 0.
    sizes, hits = np.zeros((2, n_rows), np.int64)  # by level: its rows, and the bit's ones on them
    masses = np.zeros(n_rows)
    sizes[0], masses[0] = n_rows, 1.0
    n_levels, n_moved, n_unchecked, common = 1, 0, 0, 0.0
    for j in range(len(packed) + 1):
        n_ones = 0
        for w in range(packed.shape[1] if j < len(packed) else 0):
            word = np.int64(packed[j, w])
            while word:
                ones[n_ones] = row = 64 * w + lowest_bit(word)
                hits[level[row]] += 1
                n_ones, word = n_ones + 1, word & (word - 1)
        n_parted = parted = 0
        for k in range(n_levels):
            if 0 < hits[k] < sizes[k]:
                n_parted, parted = n_parted + 1, k
            hits[k] = 0
        if n_parted > 1 or j == len(packed):  # A column ends: add its levels, and forget them.
            for k in range(n_levels):
                masses[k] = np.log(masses[k])
            for row in moved[:n_moved]:
                log_chances[row] += masses[level[row]] - masses[0]
                level[row] = 0
            common, n_unchecked = common + masses[0], n_unchecked + n_moved
            sizes[0], masses[0], n_levels, n_moved, parted = n_rows, 1.0, 1, 0, 0
            if 4 * n_unchecked > n_rows:  # A look at all rows then costs no more than the rest.
                n_unchecked, highest = 0, -np.inf
                for log_chance in log_chances:
                    highest = max(highest, log_chance)
                if highest + common < floor:
                    break
        if n_parted:
            size, mass = 0, 0.0
            for row in ones[:n_ones]:
                if level[row] == parted:
                    level[row], size, mass = n_levels, size + 1, mass + weights[row]
                    if parted == 0:
                        moved[n_moved], n_moved = row, n_moved + 1
            sizes[n_levels], masses[n_levels], n_levels = size, mass, n_levels + 1
            sizes[parted], masses[parted] = sizes[parted] - size, masses[parted] - mass
    for row in range(n_rows):
        log_chances[row] += common
