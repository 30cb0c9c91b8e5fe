"""Terms of one column: a bit, a cut or level that the residuals choose, or a ramp."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations, compress

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import EncodedTable, Reals, as_mask
from sklearn_noisy.learners.boosting._admission import Prices, ScoreTest, Statistics
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import MIN_SCATTER, Design, Ramp, Term

_TOP = 32  # The columns of this many promising bits are looked through, besides those in use.
_N_STEPS = 32  # of a ramp over a whole column: finer steps no longer change a ranking of rows
_MIN_STEPS = 3
_TAIL = 0.005  # of the rows at each end, which may be outliers and so do not stretch a ramp
_KNOTS = (0.25, 0.5, 0.75)  # quantiles at which a ramp may start or end
# The adjusted evidence can be several times the marginal, so this much of a price earns the test.
_PROMISING = 0.4
_RAMP_PREFERENCE = 2.0  # nats by which a step or a shorter ramp must beat a column's whole ramp
_MOVE_PRICE = 0.5  # of the surcharge for choosing a cut, as its column is in use
_MIN_MOVE_GAIN = 1.0  # nats, for a cut that has been moved before


class Staircase:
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
        passed = np.where(splits.codes < 0, self.median, np.searchsorted(self.steps, splits.codes))
        self.steps_passed = passed.astype(np.uint8)

    def marginal(self, slopes: Reals, variances: Reals) -> Statistics:
        """Return the statistics of all ramps, from one histogram of the residuals."""
        heights = np.cumsum(np.pad(self.rises, [(0, 0), (1, 0)]), axis=1) - 1
        pulls, weights = (
            np.bincount(self.steps_passed, cells, heights.shape[1]) for cells in (slopes, variances)
        )
        means = heights @ weights / (weights.sum() + MIN_SCATTER)
        heights -= means[:, None]
        return Statistics(heights @ pulls, heights**2 @ weights + MIN_SCATTER, means)

    @cached_property
    def _bits(self) -> NDArray[np.intp]:
        return self.X.add_splits(self.X.splits(self.column), self.steps)

    def ramp(self, index: int = 0) -> Ramp:
        """Return one ramp, whose bits join the table. The first is that over all values."""
        X, rises = self.X, self.rises[index]
        own = np.flatnonzero(rises)
        by_bit = dict(zip(self._bits[own].tolist(), rises[own].tolist(), strict=True))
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
        self.X, self._staircases = X, dict[int, Staircase]()
        self.is_coarse = np.isin(np.arange(X.encoder.n_features_in_), X.coarse_columns)
        self.is_numeric = X.encoder.refine & (X.refiner.n_values > _MIN_STEPS)
        self.is_numeric[X.encoder.text_columns_] = False

    def staircase(self, column: int) -> Staircase | None:
        """Return the ramps of a column, if it is numeric and has enough values."""
        if self.is_numeric[column] and column not in self._staircases:
            self.is_numeric[column] = self.X.splits(column).n_cuts >= _MIN_STEPS
            if self.is_numeric[column]:
                self._staircases[column] = Staircase(self.X, column)
        return self._staircases.get(column)

    def admit(
        self, test: ScoreTest, prices: Prices, out_of_time: Callable[[], bool]
    ) -> Iterator[tuple[Term, float]]:
        """Yield new terms with their signed evidence. A numeric column gets only its best."""
        X = self.X
        strengths = abs(test.evidence(test.marginal(Design.of_bits(X.packed[X.usable], X.n_rows))))
        bits = np.union1d(X.usable[np.argsort(-strengths, kind="stable")[:_TOP]], prices.familiar)
        # Each nominee has its column, and what its choice adds to its price.
        nominees: dict[Term, tuple[int, float]] = {
            frozenset([bit]): (X.column_of[bit], 0.0) for bit in bits.tolist()
        }
        for column in np.union1d(X.column_of[bits], X.level_columns).tolist():
            if (self.is_coarse[column] or self.is_numeric[column]) and not out_of_time():
                found = self._nominate(column, test, prices)
                nominees |= {term: (column, extra) for term, extra in found}
        best: dict[int | Term, tuple[float, Term, float]] = {}
        for term, evidence in test.weigh([t for t in nominees if t not in test.terms]).items():
            column, extra = nominees[term]
            merit = abs(evidence) - extra - prices.entry(term)
            rival = column if self.is_numeric[column] else term
            if merit > 0 and isinstance(term, Ramp) and not extra:
                merit += _RAMP_PREFERENCE
            if merit > best.get(rival, (0.0,))[0]:
                best[rival] = merit, term, evidence
        return ((term, evidence) for _, term, evidence in best.values())

    def movable_cuts(self, model: Sum) -> list[int]:
        """Return the bits in a model's parities that another cut or level could replace."""
        parities = (t for t in compress(model.terms, model.leading) if not isinstance(t, Ramp))
        bits = np.array(sorted(frozenset().union(*parities)), np.intp)
        columns = self.X.column_of[bits]
        return bits[self.is_coarse[columns] & (bits != self.X.missing_bits[columns])].tolist()

    def better_cut(self, bit: int, if_flipped: Reals) -> int:
        """Return the bit, or a better one, given what each row gains if the bit flips there."""
        X = self.X
        holds, splits = as_mask(X.packed[bit], X.n_rows), X.splits(X.column_of[bit])
        if_set = np.where(holds, -if_flipped, if_flipped)
        gains = splits.sums(if_set)[:, 0] - if_set[holds].sum()
        price = _MIN_MOVE_GAIN if X.surcharges[bit] else _MOVE_PRICE * splits.surcharge
        return X.add_split(splits, int(gains.argmax())) if gains.max() > price else bit

    def _nominate(
        self, column: int, test: ScoreTest, prices: Prices
    ) -> Iterator[tuple[Term, float]]:
        """Yield a column's best split and best ramps, if they are promising."""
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
        if strongest > price and (staircase := self.staircase(column)):
            strengths = abs(test.evidence(staircase.marginal(slopes, variances)))
            yield staircase.ramp(), 0.0
            if best := int(strengths.argmax()):
                yield staircase.ramp(best), prices.for_choice(column, len(strengths))
