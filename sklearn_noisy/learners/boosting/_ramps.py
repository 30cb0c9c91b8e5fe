"""The ramps of a numeric column, by which a sum fits a smooth effect."""

from functools import cached_property
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import EncodedTable, Reals
from sklearn_noisy.learners.boosting._score_test import TermStatistics
from sklearn_noisy.learners.boosting._terms import MIN_VARIANCE, Ramp

MIN_STEPS = 3  # A column with fewer thresholds is served as well by its bits.
_MAX_STEPS = 32  # Finer steps over a whole column no longer change a ranking of rows.
_TAIL = 0.005  # This part of the rows at each end may be outliers, and does not stretch a ramp.
_KNOTS = (0.25, 0.5, 0.75)  # the quantiles at which a shorter ramp may start or end


class ColumnRamps:
    """The whole ramp of a column, over all its values, and the shorter ones between quartiles.

    All are made of the same steps, each of which rises in proportion to its width. A missing cell
    counts as the median.

    Attributes
    ----------
    rises : ndarray of shape (n_ramps, n_steps)
        How far each ramp rises at each step. The whole ramp comes first.
    """

    def __init__(self, X: EncodedTable, column: int) -> None:
        self._X, self._column, splits = X, column, X.splits(column)
        counts = np.bincount(splits.codes + 1, X.counts, splits.n_cuts + 2)[1:]  # by value
        quantiles = np.cumsum(counts[:-1]) / counts.sum()  # of the thresholds
        self._steps = _choose_steps(quantiles, splits.cuts)
        self._cuts, quantiles = splits.cuts[self._steps], quantiles[self._steps]

        knots = np.unique([0, *np.searchsorted(quantiles, _KNOTS), len(quantiles)])
        spans = [(start, stop) for start, stop in combinations(knots, 2) if stop - start > 1]
        spans.sort(key=lambda span: span[1] - span[0], reverse=True)
        widths = np.gradient(self._cuts / np.abs(self._cuts).max())
        self.rises = np.zeros((len(spans), len(quantiles)))
        for rises, (start, stop) in zip(self.rises, spans, strict=True):
            rises[start:stop] = 2 * widths[start:stop] / widths[start:stop].sum()

        self._median_step = int(np.searchsorted(quantiles, 0.5))
        passed = np.searchsorted(self._steps, splits.codes)
        self._steps_passed = np.where(splits.codes < 0, self._median_step, passed).astype(np.uint8)

    def marginal(self, gradients: Reals, variances: Reals) -> TermStatistics:
        """Return what `ScoreTest.marginal` would for all ramps, from histograms of the rows."""
        heights = np.cumsum(np.pad(self.rises, [(0, 0), (1, 0)]), axis=1) - 1
        sums = np.bincount(self._steps_passed, gradients, heights.shape[1])
        weights = np.bincount(self._steps_passed, variances, heights.shape[1])
        means = heights @ weights / (weights.sum() + MIN_VARIANCE)
        heights -= means[:, None]
        return TermStatistics(heights @ sums, heights**2 @ weights + MIN_VARIANCE, means)

    def ramp(self, index: int = 0) -> Ramp:
        """Return one ramp, by default the whole one, and add the bits of the steps to the table."""
        rises = self.rises[index]
        steps = np.flatnonzero(rises)
        by_bit = dict(zip(self._bits[steps].tolist(), rises[steps].tolist(), strict=True))
        if (missing := int(self._X.missing_bits[self._column])) >= 0:
            by_bit[missing] = float(rises[: self._median_step].sum())
        return Ramp(tuple(by_bit), tuple(by_bit.values()), *self._cuts[steps[[0, -1]]].tolist())

    @cached_property
    def _bits(self) -> NDArray[np.intp]:
        return self._X.add_splits(self._X.splits(self._column), self._steps)


def _choose_steps(quantiles: Reals, cuts: Reals) -> NDArray[np.intp]:
    """Choose among thresholds, with a spacing halfway between equal rows and equal widths."""
    if len(cuts) <= _MAX_STEPS:
        return np.arange(len(cuts))
    halves = cuts / 2  # Their differences cannot overflow.
    low, high = halves[np.searchsorted(quantiles[:-1], [_TAIL, 1 - _TAIL])]
    positions = np.clip((halves - low) / (high - low), 0, 1) if high > low else quantiles
    targets = (np.arange(_MAX_STEPS) + 0.5) / _MAX_STEPS
    steps = np.unique(np.searchsorted((quantiles + positions)[:-1] / 2, targets))
    return steps if len(steps) >= MIN_STEPS else np.array([0, len(cuts) // 2, len(cuts) - 1])
