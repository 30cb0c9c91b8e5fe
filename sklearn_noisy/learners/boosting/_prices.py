"""Which terms deserve a place in a sum: those whose evidence exceeds their price.

Both are in nats. The full price of a term is ``log(n / alpha)``, where n is about the number of
terms that are as simple, so it is a Bonferroni correction.
"""

import math
from collections.abc import Iterable
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import BitSet, EncodedTable, Reals
from sklearn_noisy.learners.boosting._score_test import ScoreTest
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import Ramp, Term, bits_of, is_interaction

WORTHWHILE_GAIN = 0.004  # nats on each row: about 0.005 in AUC where the signal is moderate
# A false term of columns in use costs little accuracy and names no false column. Its price is
# therefore only these parts of log(n).
_MAIN_EFFECT_DISCOUNT, _INTERACTION_DISCOUNT = 0.5, 0.7
# There is a gap in the sizes of terms where one is below this part of the next larger one. If it
# is a worthwhile gain, the gap must be wider.
_GAP, _WIDE_GAP = 0.5, 0.3
_SURE_SIZE, _NEGLIGIBLE_SIZE = 5.0, 0.5  # in standard errors; chance gives no term of the first


class Prices:
    """The evidence that a new term needs to join some `terms`.

    Attributes
    ----------
    parities : list of sets of bits
        Those of `terms` that are no ramps.
    columns : set of int
        The columns in use.
    bits : ndarray
        The first bits of those columns, and the further cuts that `parities` read.
    """

    def __init__(self, terms: Iterable[Term], X: EncodedTable, alpha: float) -> None:
        terms = list(dict.fromkeys(terms))
        self.X, self.alpha = X, alpha
        self.parities = [term for term in terms if not isinstance(term, Ramp)]
        self.columns = frozenset(X.column_of[list(chain(*map(bits_of, terms)))].tolist())
        first_bits = X.usable[np.isin(X.column_of[X.usable], list(self.columns))]
        self.bits = np.union1d(first_bits, np.array(list(chain(*self.parities)), np.intp))

    def full(self, term: Term) -> float:
        """Return the price at which a term is significant."""
        return self._complexity(term) - math.log(self.alpha)

    def is_significant(self, term: Term, size: float) -> bool:
        """Tell whether a fitted term of this size, in standard errors, is worth the full price."""
        return size**2 / 2 > self.full(term)

    def entry(self, term: Term) -> float:
        """Return the full price if the term brings a new column, and a lower one if not."""
        if not term:
            return math.inf
        if not self.columns.issuperset(self.X.column_of[list(bits_of(term))].tolist()):
            return self.full(term)
        discount = _INTERACTION_DISCOUNT if is_interaction(term) else _MAIN_EFFECT_DISCOUNT
        return discount * self._complexity(term)

    def of_choice(self, column: int, n_choices: int) -> float:
        """Return what it adds to the price of a column's term to have chosen it among so many."""
        return (_MAIN_EFFECT_DISCOUNT if column in self.columns else 1) * math.log(n_choices)

    def _complexity(self, term: Term) -> float:
        """Return log(n). A parity is named by its bits, or by a parity so far and a change."""
        if isinstance(term, Ramp):
            return self._log_count([term.bits[0]])
        if len(term) == 1 or not self.parities:
            return self._log_count_with_cuts(term)
        change = min((term ^ parity for parity in self.parities), key=len)
        as_change = math.log(len(self.parities)) + self._log_count_with_cuts(change)
        return min(self._log_count_with_cuts(term), as_change)

    def _log_count_with_cuts(self, bits: BitSet) -> float:
        return self._log_count(list(bits)) + self.X.surcharges[list(bits)].sum()

    def _log_count(self, bits: list[int]) -> float:
        """Count the sets with as many bits of columns in use, and as many others."""
        size, n_old = len(bits), sum(c in self.columns for c in self.X.column_of[bits].tolist())
        old = math.comb(max(len(self.bits), n_old), n_old)
        new = math.comb(max(len(self.X.usable), size - n_old), size - n_old)
        return math.log(old * new * max(1, size * (size + 1)))  # All sizes share alpha.


def admit_parities(candidates: list[BitSet], test: ScoreTest, prices: Prices) -> dict[Term, float]:
    """Return the new parities that are worth their price, with their signed evidence.

    Each must also beat the parities that are one bit shorter. Otherwise it could take in any bit
    that is too rare to do harm.
    """
    shorter = {bits: [bits - {bit} for bit in bits] for bits in candidates}
    evidence = test.weigh(list(chain(candidates, *shorter.values()))) if candidates else {}

    def merit(bits: BitSet) -> float:
        return abs(evidence[bits]) - prices.entry(bits)

    admitted: dict[Term, float] = {}
    seen = {test.X.signature(term) for term in test.terms if not isinstance(term, Ramp)}
    for bits in sorted(shorter, key=len):
        is_worth_it = (own := merit(bits)) > 0 and own > max(map(merit, shorter[bits]))
        if is_worth_it and (signature := test.X.signature(bits)) not in seen:
            seen.add(signature)
            admitted[bits] = evidence[bits]
    return admitted


def are_needed(model: Sum, sizes: Reals, X: EncodedTable, alpha: float) -> NDArray[np.bool_]:
    """Tell which terms to keep, given their coefficients in standard errors.

    Real effects come in all sizes. Small terms far below all others are chance, or stand-ins from
    before the large ones were found, so those below a gap must be worth the full price.
    """
    unpooled = ~model.pooled
    ordered = np.sort(sizes[unpooled])[::-1]
    ratios = np.where(ordered[1:] ** 2 / 2 > WORTHWHILE_GAIN * X.counts.sum(), _WIDE_GAP, _GAP)
    gaps = np.flatnonzero(ordered[1:] < np.minimum(ratios * ordered[:-1], _SURE_SIZE))
    large = unpooled & (sizes >= (ordered[gaps[0]] if len(gaps) else 0))
    prices = Prices(compress(model.terms, large), X, alpha)
    needed = large | ~model.active | (model.pooled & (sizes > _NEGLIGIBLE_SIZE))
    for i in np.flatnonzero(unpooled & ~large):
        needed[i] = prices.is_significant(model.terms[i], sizes[i])
    return needed
