"""Every way to part one column in two, for learners that let the labels choose."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.encoding.binarize._blocks import Dense
from sklearn_noisy.encoding.binarize._rules import (
    Kind,
    Rules,
    Scale,
    midpoint,
    short_decimal_between,
)

MIN_LEVEL_ROWS = 4  # Fewer rows cannot pay for the choice of their level.


@dataclass(eq=False)
class Splits:
    """The thresholds of a column, in ascending order, and then its levels with enough rows."""

    column: int
    values: NDArray[np.float64]  # the distinct ones, ascending
    texts: list[str] | None  # for each of `values`, if the column's categories have no order
    codes: NDArray[np.intp]  # each row's position among `values`, or -1 if its cell is missing
    n_cuts: int  # the number of thresholds: split ``i < n_cuts`` holds where ``codes > i``
    levels: NDArray[np.intp]  # Split ``n_cuts + i`` holds where ``codes == levels[i]``.
    is_cut: bool  # whether thresholds read ``x>2.5``, as the first bits do, or else ``x>=3``

    @classmethod
    def of(cls, block: Dense, counts: NDArray[np.float64], is_cut: bool) -> Self:
        """List the splits of a block's only column, on rows that count this much."""
        cells = np.where(counts > 0, block.cells[0], np.nan)
        values, codes = np.unique(cells, return_inverse=True)
        codes[np.isnan(cells)], values = -1, values[~np.isnan(values)]
        common = np.bincount(codes + 1, counts, len(values) + 1)[1:] >= MIN_LEVEL_ROWS
        texts, n_cuts = None, max(len(values) - 1, 0)
        if block.categories and block.scale is Scale.NOMINAL:
            texts, n_cuts = [block.categories[code] for code in values.astype(np.intp)], 0
        else:  # The lowest and highest levels are thresholds already.
            common[:1] = common[-1:] = False
        column, levels = int(block.columns[0]), np.flatnonzero(common)
        return cls(column, values, texts, codes, n_cuts, levels, is_cut)

    def __len__(self) -> int:
        return self.n_cuts + len(self.levels)

    @property
    def surcharge(self) -> float:
        """The evidence, in nats, that pays for choosing one of these splits."""
        return math.log(max(len(self), 1))

    @cached_property
    def cuts(self) -> NDArray[np.float64]:
        """The thresholds."""
        return self._cuts(np.arange(self.n_cuts))

    def on_rows(self, rows: NDArray[np.intp]) -> Self:
        """Return the same splits on some rows."""
        return replace(self, codes=self.codes[rows])

    def sums(
        self,
        weights: NDArray,
        groups: NDArray | None = None,
        n_groups: int = 1,
        cuts: NDArray[np.intp] | None = None,
    ) -> NDArray[np.float64]:
        """Add up weights where each split holds, with shape (n_splits, n_groups).

        If ascending `cuts` are given, the other thresholds are left out.
        """

        def add_up(bins: NDArray[np.intp], n_bins: int) -> NDArray:
            """Sum by the bin of each value, counted from 1. Missing cells have code -1."""
            places = np.append(bins, 0)[self.codes] * n_groups + (0 if groups is None else groups)
            return np.bincount(places, weights, (n_bins + 1) * n_groups).reshape(-1, n_groups)[1:]

        cuts = np.arange(self.n_cuts) if cuts is None else cuts
        passed, level = np.zeros((2, len(self.values)), np.intp)
        passed[cuts + 1], level[self.levels] = 1, 1 + np.arange(len(self.levels))
        above = np.cumsum(add_up(np.cumsum(passed), len(cuts))[::-1], axis=0)[::-1]
        return np.concatenate([above, add_up(level, len(self.levels))]) if level.any() else above

    def holds(self, index: int) -> NDArray[np.bool_]:
        """Tell on which rows one split holds."""
        if index < self.n_cuts:
            return self.codes > index
        return self.codes == self.levels[index - self.n_cuts]

    def rule(self, index: int, categories: list[str] | None) -> Rules:
        """Return one split as a rule. A text that `categories` lacks is appended to it."""
        column = np.array([self.column])
        if index < self.n_cuts:
            cut, (below, above) = self._cuts(np.array([index])), self.values[index : index + 2]
            if self.is_cut:
                return Rules.of(column, Kind.ABOVE, value=cut, low=cut)
            return Rules.of(column, Kind.AT_LEAST, value=above, below=below, low=cut)
        level = self.levels[index - self.n_cuts]
        if self.texts and categories is not None:
            if self.texts[level] not in categories:
                categories.append(self.texts[level])
            code = categories.index(self.texts[level])
            return Rules.of(column, Kind.EQUAL, value=code, low=code - 0.5, high=code + 0.5)
        low, high = self._cuts(np.array([level - 1, level]))
        return Rules.of(column, Kind.EQUAL, value=self.values[level], low=low, high=high)

    def _cuts(self, gaps: NDArray[np.intp]) -> NDArray[np.float64]:
        between = short_decimal_between if self.is_cut else midpoint
        return between(self.values[gaps], self.values[gaps + 1])
