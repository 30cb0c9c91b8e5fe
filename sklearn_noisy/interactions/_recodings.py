"""Columns as the screen needs them: with three levels each, and no missing entries."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions._levels import N_GENOTYPES, FactorColumns, PackedLevels
from sklearn_noisy.interactions._pair_scores import WIDTH

_PADDING = -1
_DONOR_DISTANCES = 0.5, 0.31, 0.19, 0.12, 0.07  # as fractions of the rows, tried in turn


class Recodings:
    """Three-level versions of the columns of some groups, laid out in panels of `WIDTH`.

    A column of up to three levels has one recoding, itself. Any other has one that merges
    neighbouring levels, and one for each two further levels against the rest. Each group is padded
    to whole panels.

    Attributes
    ----------
    panels : list of range
        The panels of each group.
    columns : ndarray of shape (n_recodings,)
        The column of each recoding, or -1 for padding.
    ranks : ndarray of shape (n_recodings,)
        That column's place in the order of the groups, or -1 for padding.
    is_first : ndarray of shape (n_recodings,)
        Marks the first recoding of each column.
    """

    def __init__(self, factors: FactorColumns, groups: list[NDArray[np.intp]]) -> None:
        self.table, n_levels = factors.table, factors.n_levels
        n_recodings = np.where(n_levels > N_GENOTYPES, 1 + n_levels // 2, 1)
        padded_groups = []
        self.panels: list[range] = []
        self.n_panels = 0
        for group in groups:
            columns = np.repeat(group, n_recodings[group])
            padded_groups.append(np.append(columns, np.full(-len(columns) % WIDTH, _PADDING)))
            start, self.n_panels = self.n_panels, self.n_panels + len(padded_groups[-1]) // WIDTH
            self.panels.append(range(start, self.n_panels))
        self.columns = np.concatenate(padded_groups)
        is_real = self.columns != _PADDING
        self.is_first = is_real & (np.diff(self.columns, prepend=_PADDING) != 0)
        self.ranks = np.where(is_real, np.cumsum(self.is_first) - 1, _PADDING)
        numbers = np.arange(len(self.ranks)) - np.flatnonzero(self.is_first)[self.ranks]
        self._new_levels = _new_levels(n_levels[self.columns], numbers) * is_real[:, None]

    def planes(self, recodings: slice) -> NDArray[np.uint64]:
        """Pack the rows at level 1 and those at level 2, in the shape (2, n_recodings, n_words)."""
        table = _fill_missing(self.table.take_columns(self.columns[recodings]))
        new_levels = self._new_levels[recodings]
        planes = np.zeros((2, *table.planes.shape[1:]), np.uint64)
        for level in range(1, new_levels.shape[1]):
            rows = table.where(level, slice(None))
            for new_level, plane in enumerate(planes, 1):
                np.bitwise_or(plane, rows, out=plane, where=new_levels[:, level, None] == new_level)
        return planes


def _new_levels(n_levels: NDArray[np.intp], numbers: NDArray[np.intp]) -> NDArray[np.int8]:
    """Return what each level becomes in each recoding, given its number within its column.

    Number 0 cuts the levels into thirds. Number k makes level 2k - 1 into 1, level 2k into 2, and
    all others into 0.
    """
    levels, n_levels, numbers = np.arange(n_levels.max()), n_levels[:, None], numbers[:, None]
    thirds = N_GENOTYPES * (2 * levels + 1) // (2 * n_levels)
    singled_out = (levels == 2 * numbers - 1) + 2 * (levels == 2 * numbers)
    return np.where(numbers == 0, thirds, singled_out).astype(np.int8)


def _fill_missing(table: PackedLevels) -> PackedLevels:
    """Give each missing entry the level of a distant row, which says nothing about the trait.

    With a constant level, calls that fail together, and more often in cases, would interact.
    """
    octets = np.ascontiguousarray(table.planes).view(np.uint8)  # Each holds eight rows.
    for distance in _DONOR_DISTANCES:
        missing = ~np.bitwise_or.reduce(octets)
        if not missing[:, : table.n_rows // 8].any():
            break
        octets |= missing & np.roll(octets, round(distance * table.n_rows / 8), axis=2)
    return table._replace(planes=octets.view(np.uint64))
