"""Columns as the screen sees them: with three levels each, and no missing cells."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._pair_scores import WIDTH

_DONOR_OFFSETS = 0.5, 0.31, 0.19, 0.12, 0.07  # as fractions of the rows


class Views:
    """Recodings of columns to three levels. A genotype is its own only view.

    A column of more levels has a view for its trend, and one for each two further levels against
    the rest. Views follow the order of the `groups`, and each group starts on a panel, in `panels`.
    For each view, `columns` has its column and `ranks` that column's place in the order, or -1 for
    padding. `is_first` marks one view a column.
    """

    def __init__(self, table: PackedLevels, n_levels: NDArray, groups: list[NDArray]) -> None:
        self.table, parts = table, []
        self.panels: list[range] = []
        n_views = np.where(n_levels > 3, 1 + n_levels // 2, 1)
        for group in groups:
            columns = np.repeat(group, n_views[group])
            parts.append(np.append(columns, np.full(-len(columns) % WIDTH, -1)))
            start = self.panels[-1].stop if self.panels else 0
            self.panels.append(range(start, start + len(parts[-1]) // WIDTH))
        self.n_panels, self.columns = self.panels[-1].stop, np.concatenate(parts)
        is_real = self.columns >= 0
        self.is_first = is_real & (np.diff(self.columns, prepend=-1) != 0)
        self.ranks = np.where(is_real, np.cumsum(self.is_first) - 1, -1)

        number = (np.arange(len(self.ranks)) - np.flatnonzero(self.is_first)[self.ranks])[:, None]
        levels, own_levels = np.arange(n_levels.max()), n_levels[self.columns, None]
        trend, flags = (6 * levels + 3) // (2 * own_levels), levels + 2 - 2 * number
        self._recoding = (np.where(number == 0, trend, flags) * is_real[:, None]).astype(np.int8)

    def planes(self, views: slice) -> NDArray[np.uint64]:
        """Pack the rows at level 1 and at level 2 of some views: (2, n_views, n_words)."""
        table = _fill_missing(self.table.take_columns(self.columns[views]))
        recoding, planes = self._recoding[views], np.zeros((2, *table.planes.shape[1:]), np.uint64)
        for level in range(1, recoding.shape[1]):
            rows = table.where(level, slice(None))
            for value, plane in enumerate(planes, 1):
                np.bitwise_or(plane, rows, out=plane, where=recoding[:, level, None] == value)
        return planes


def _fill_missing(table: PackedLevels) -> PackedLevels:
    """Give each missing cell the level of a distant row, which says nothing about the trait.

    Any constant would: calls that fail together, and more often in cases, would then interact.
    """
    octets = np.ascontiguousarray(table.planes).view(np.uint8)
    for offset in _DONOR_OFFSETS:
        missing = ~np.bitwise_or.reduce(octets)
        if not missing[:, : table.n_rows // 8].any():
            break
        octets |= missing & np.roll(octets, round(offset * table.n_rows / 8), axis=2)
    return table._replace(planes=octets.view(np.uint64))
