"""Terms of one column: a bit, a cut or level that the residuals choose, or a ramp."""

import math
from collections.abc import Callable
from itertools import compress

import numpy as np

from sklearn_noisy.learners._core import EncodedTable, Reals, as_mask
from sklearn_noisy.learners.boosting._prices import Prices
from sklearn_noisy.learners.boosting._ramps import MIN_STEPS, ColumnRamps
from sklearn_noisy.learners.boosting._score_test import ScoreTest, TermStatistics
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import MIN_VARIANCE, Design, Ramp, Term

_N_BEST_BITS = 32  # The columns of this many bits are looked through, besides those in use.
# Adjusted evidence can be several times the marginal. A term gets the adjusted test if its
# marginal evidence reaches this part of its price.
_PROMISING = 0.4
# Most effects are smooth, so a step or a shorter ramp must beat the whole ramp by this many nats.
_WHOLE_RAMP_BONUS = 2.0
# A cut moves if that gains this part of the surcharge for choosing it or, once that has been paid,
# this many nats.
_FIRST_MOVE_PRICE, _NEXT_MOVE_PRICE = 0.5, 1.0


class ColumnTerms:
    """Finds the terms of single columns that are worth their price.

    Attributes
    ----------
    is_coarse, is_numeric : ndarray of shape (n_columns,)
        Which columns have splits besides their first bits, and which have ramps.
    """

    def __init__(self, X: EncodedTable) -> None:
        self.X, self._ramps = X, dict[int, ColumnRamps]()
        self.is_coarse = np.isin(np.arange(X.encoder.n_features_in_), X.coarse_columns)
        self.is_numeric = X.encoder.refine & (X.refiner.n_values > MIN_STEPS)
        self.is_numeric[X.encoder.text_columns_] = False

    def ramps(self, column: int) -> ColumnRamps | None:
        """Return the ramps of a numeric column, if it has enough values on counted rows."""
        if self.is_numeric[column] and column not in self._ramps:
            self.is_numeric[column] = self.X.splits(column).n_cuts >= MIN_STEPS
            if self.is_numeric[column]:
                self._ramps[column] = ColumnRamps(self.X, column)
        return self._ramps.get(column)

    def admit(
        self, test: ScoreTest, prices: Prices, out_of_time: Callable[[], bool]
    ) -> dict[Term, float]:
        """Return new terms with their signed evidence. A numeric column gets only its best."""
        candidates = self._candidates(test, prices, out_of_time)
        evidence = test.weigh([term for term in candidates if term not in test.terms])
        best: dict[int | Term, tuple[float, Term]] = {}
        for term in evidence:
            column, extra_price = candidates[term]
            merit = abs(evidence[term]) - extra_price - prices.entry(term)
            if merit > 0 and isinstance(term, Ramp) and not extra_price:
                merit += _WHOLE_RAMP_BONUS
            group = column if self.is_numeric[column] else term
            if merit > best.get(group, (0.0,))[0]:
                best[group] = merit, term
        return {term: evidence[term] for _, term in best.values()}

    def movable_cuts(self, model: Sum) -> list[int]:
        """Return the bits in a model's parities that another cut or level could replace."""
        parities = (t for t in compress(model.terms, model.active) if not isinstance(t, Ramp))
        bits = np.array(sorted(frozenset().union(*parities)), np.intp)
        columns = self.X.column_of[bits]
        return bits[self.is_coarse[columns] & (bits != self.X.missing_bits[columns])].tolist()

    def better_cut(self, bit: int, if_flipped: Reals) -> int:
        """Return the bit, or a better one, given what each row gains if the bit flips there."""
        X = self.X
        holds, splits = as_mask(X.packed[bit], X.n_rows), X.splits(X.column_of[bit])
        if_set = np.where(holds, -if_flipped, if_flipped)
        gains = splits.sums(if_set)[:, 0] - if_set[holds].sum()
        price = _NEXT_MOVE_PRICE if X.surcharges[bit] else _FIRST_MOVE_PRICE * splits.surcharge
        return X.add_split(splits, int(gains.argmax())) if gains.max() > price else bit

    def _candidates(
        self, test: ScoreTest, prices: Prices, out_of_time: Callable[[], bool]
    ) -> dict[Term, tuple[int, float]]:
        """Return promising terms, each with its column and what its choice adds to its price."""
        X = self.X
        evidence = abs(test.evidence(test.marginal(Design.of_bits(X.packed[X.usable], X.n_rows))))
        best_bits = X.usable[np.argsort(-evidence, kind="stable")[:_N_BEST_BITS]]
        bits = np.union1d(best_bits, prices.bits)
        candidates: dict[Term, tuple[int, float]] = {
            frozenset([bit]): (X.column_of[bit], 0.0) for bit in bits.tolist()
        }
        for column in np.union1d(X.column_of[bits], X.level_columns).tolist():
            if (self.is_coarse[column] or self.is_numeric[column]) and not out_of_time():
                for term, extra_price in self._look_through(column, test, prices).items():
                    candidates[term] = column, extra_price
        return candidates

    def _look_through(self, column: int, test: ScoreTest, prices: Prices) -> dict[Term, float]:
        """Return a column's best split and best ramps, if they are promising, with extra prices."""
        X, splits, found = self.X, self.X.splits(column), dict[Term, float]()
        gradients, variances = test.residuals.gradients[0], test.residuals.variances[0]
        total = variances.sum() + MIN_VARIANCE
        means = 2 * splits.sums(variances)[:, 0] / total - 1
        centred = 2 * splits.sums(gradients)[:, 0] - (1 + means) * gradients.sum()
        statistics = TermStatistics(centred, total * (1 - means**2) + MIN_VARIANCE, means)
        evidence = abs(test.evidence(statistics))
        reachable = evidence.max(initial=0) / _PROMISING
        price = 0 if column in prices.columns else math.log(len(X.usable) / prices.alpha)
        if self.is_coarse[column] and reachable > price + splits.surcharge:
            found[frozenset([X.add_split(splits, int(evidence.argmax()))])] = 0.0
        if reachable > price and (ramps := self.ramps(column)):
            evidence = abs(test.evidence(ramps.marginal(gradients, variances)))
            found[ramps.ramp()] = 0.0
            if best := int(evidence.argmax()):
                found[ramps.ramp(best)] = prices.of_choice(column, len(evidence))
        return found
