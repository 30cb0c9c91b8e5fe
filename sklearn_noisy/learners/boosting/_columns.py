"""Terms of one column: a bit, a cut or level that the residuals choose, or a ramp."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import EncodedTable, Reals
from sklearn_noisy.learners.boosting._admission import Prices, ScoreTest, Statistics
from sklearn_noisy.learners.boosting._terms import MIN_SCATTER, Design, Ramp, Term

_TOP = 32  # The columns of this many promising bits are looked through, besides those in use.
_N_STEPS = 32  # of a ramp over a whole column: finer steps no longer change a ranking of rows
_MIN_STEPS = 3
_TAIL = 0.005  # of the rows at each end, which may be outliers and so do not stretch a ramp
_KNOTS = (0.25, 0.5, 0.75)  # quantiles at which a ramp may start or end
# The adjusted evidence can be several times the marginal, so this much of a price earns the test.
_PROMISING = 0.4


class Ladder:
    """The ramps that a numeric column offers: over all its values, and between quartiles.

    Steps are spaced halfway between equal numbers of rows and equal widths, and rise in proportion
    to their width. A missing cell counts as the median.
    """

    def __init__(self, X: EncodedTable, column: int) -> None:
        splits = X.splits(column)
        self.X, self.column = X, column
        sizes = np.bincount(splits.codes + 1, X.counts, splits.n_cuts + 2)[1:]
        below, cuts = np.cumsum(sizes[:-1]) / sizes.sum(), splits.cuts
        self.steps = _spread_steps(below, cuts)
        self.cuts, below = cuts[self.steps], below[self.steps]
        knots = np.unique([0, *np.searchsorted(below, _KNOTS), len(below)])
        spans = [(i, j) for i, j in combinations(knots, 2) if j - i > 1]
        widths = np.gradient(self.cuts / np.abs(self.cuts).max())
        self.rises = np.zeros((len(spans), len(below)))
        for rises, (i, j) in zip(self.rises, sorted(spans, key=lambda s: s[0] - s[1]), strict=True):
            rises[i:j] = 2 * widths[i:j] / widths[i:j].sum()
        self.median = int(np.searchsorted(below, 0.5))
        rungs = np.where(splits.codes < 0, self.median, np.searchsorted(self.steps, splits.codes))
        self.steps_passed = rungs.astype(np.uint8)

    def marginal(self, slopes: Reals, variances: Reals) -> Statistics:
        """Return the statistics of all ramps, from one histogram of the residuals."""
        heights = np.cumsum(np.pad(self.rises, [(0, 0), (1, 0)]), axis=1) - 1
        pulls, weights = (
            np.bincount(self.steps_passed, cells, heights.shape[1]) for cells in (slopes, variances)
        )
        means = heights @ weights / (weights.sum() + MIN_SCATTER)
        heights -= means[:, None]
        return Statistics(heights @ pulls, heights**2 @ weights + MIN_SCATTER, means)

    def ramp(self, index: int = 0) -> Ramp:
        """Add the bits of one ramp to the table. The first is that over all values."""
        X, rises = self.X, self.rises[index]
        own = np.flatnonzero(rises)
        steps = zip(X.add_splits(X.splits(self.column), self.steps[own]), rises[own], strict=True)
        by_bit = {int(bit): float(rise) for bit, rise in steps}
        if (missing := int(X.missing_bits[self.column])) >= 0:
            by_bit[missing] = float(rises[: self.median].sum())
        return Ramp(tuple(by_bit), tuple(by_bit.values()), *self.cuts[own[[0, -1]]].tolist())


def _spread_steps(below: Reals, cuts: Reals) -> NDArray[np.intp]:
    """Choose among thresholds, given the part of the rows below each."""
    if len(cuts) <= _N_STEPS:
        return np.arange(len(cuts))
    low, high = cuts[np.searchsorted(below[:-1], [_TAIL, 1 - _TAIL])] / 2
    widths = np.clip((cuts / 2 - low) / (high - low), 0, 1) if high > low else below
    places = np.searchsorted((below + widths)[:-1] / 2, (np.arange(_N_STEPS) + 0.5) / _N_STEPS)
    steps = np.unique(places)
    return steps if len(steps) >= _MIN_STEPS else np.array([0, len(cuts) // 2, len(cuts) - 1])


class ColumnTerms:
    """Finds the terms of single columns that are worth their price."""

    def __init__(self, X: EncodedTable) -> None:
        self.X, self._ladders = X, dict[int, Ladder]()
        self.is_coarse = np.isin(np.arange(X.encoder.n_features_in_), X.coarse_columns)
        self.is_numeric = X.encoder.refine & (X.refiner.n_values > _MIN_STEPS)
        self.is_numeric[X.encoder.text_columns_] = False

    def ladder(self, column: int) -> Ladder | None:
        """Return the ramps of a column, if it is numeric and has enough values."""
        if self.is_numeric[column] and column not in self._ladders:
            self.is_numeric[column] = self.X.splits(column).n_cuts >= _MIN_STEPS
            if self.is_numeric[column]:
                self._ladders[column] = Ladder(self.X, column)
        return self._ladders.get(column)

    def admit(self, test: ScoreTest, prices: Prices) -> Iterator[tuple[Term, float]]:
        """Yield new terms with their signs. A numeric column gets only its best in one round."""
        X = self.X
        strengths = abs(test.evidence(test.marginal(Design.of_bits(X.packed[X.usable], X.n_rows))))
        bits = np.union1d(X.usable[np.argsort(-strengths, kind="stable")[:_TOP]], prices.familiar)
        # Each nominee has its column, and what its choice adds to its price.
        nominees: dict[Term, tuple[int, float]] = {
            frozenset([bit]): (X.column_of[bit], 0.0) for bit in bits.tolist()
        }
        for column in np.union1d(X.column_of[bits], X.level_columns).tolist():
            nominees |= {
                term: (column, extra) for term, extra in self._nominate(column, test, prices)
            }
        best: dict[int | Term, tuple[float, Term, float]] = {}
        for term, evidence in test.weigh([t for t in nominees if t not in test.terms]).items():
            column, extra = nominees[term]
            merit, key = abs(evidence) - extra - prices.entry(term), term
            rival = column if self.is_numeric[column] else key
            if merit > best.get(rival, (0.0,))[0]:
                best[rival] = merit, term, math.copysign(1, evidence)
        return ((term, sign) for _, term, sign in best.values())

    def _nominate(
        self, column: int, test: ScoreTest, prices: Prices
    ) -> Iterator[tuple[Term, float]]:
        """Yield a column's best split and best ramps, if they are promising."""
        if not (self.is_coarse[column] or self.is_numeric[column]):
            return
        X, splits, in_use = self.X, self.X.splits(column), column in prices.columns
        slopes, variances = test.residuals.slopes[0], test.residuals.variances[0]
        total = variances.sum() + MIN_SCATTER
        means = 2 * splits.sums(variances)[:, 0] / total - 1
        pulls = 2 * splits.sums(slopes)[:, 0] - (1 + means) * slopes.sum()
        strengths = abs(
            test.evidence(Statistics(pulls, total * (1 - means**2) + MIN_SCATTER, means))
        )
        price = 0 if in_use else math.log(len(X.usable) / prices.alpha)
        strongest = strengths.max(initial=0) / _PROMISING
        if self.is_coarse[column] and strongest > price + splits.surcharge:
            yield frozenset([X.add_split(splits, int(strengths.argmax()))]), 0.0
        if strongest > price and (ladder := self.ladder(column)):
            strengths = abs(test.evidence(ladder.marginal(slopes, variances)))
            yield ladder.ramp(), 0.0
            if best := int(strengths.argmax()):
                yield ladder.ramp(best), prices.for_choice(column, len(strengths))
