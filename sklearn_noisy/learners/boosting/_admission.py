"""Which terms deserve a place in a sum: those whose evidence exceeds their price."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import BitSet, EncodedTable, Reals
from sklearn_noisy.learners.boosting._losses import Residuals
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import Design, Ramp, Term, bits_of

# A false term of columns in use costs little accuracy and names no false column.
_FAMILIAR_DISCOUNT, _JOINT_DISCOUNT = 0.5, 0.7  # for the effect of one bit, and of several
_MIN_UNEXPLAINED = 0.02  # of a term's scatter, so that a near copy is not tested on noise
WORTHWHILE_GAIN = 0.004  # nats on each row: about 0.005 in AUC where the signal is moderate
# A term this much smaller than the next larger one belongs to another population. It takes the
# wider gap to drop one that would be a worthwhile gain.
_GAP, _WIDE_GAP = 0.5, 0.3
_SURE_SIZE = 5.0  # standard errors: chance gives no such term
_NEGLIGIBLE_SIZE = 0.5  # standard errors


class Prices:
    """The evidence, in nats, that a term needs to join these terms."""

    def __init__(self, terms: Iterable[Term], X: EncodedTable, alpha: float) -> None:
        terms = list(dict.fromkeys(terms))
        self.X, self.alpha = X, alpha
        self.parities = [term for term in terms if not isinstance(term, Ramp)]
        read = np.array(sorted(frozenset().union(*map(bits_of, terms))), np.intp)
        self.columns = frozenset(X.column_of[read].tolist())
        # The bits of the columns in use: the first ones, and the cuts that parities have chosen.
        first = X.usable[np.isin(X.column_of[X.usable], list(self.columns))]
        self.familiar = np.union1d(first, np.array(list(chain(*self.parities)), np.intp))

    def full(self, term: Term) -> float:
        """Correct `alpha` for all terms that are as easy to name, afresh or from a term."""
        return self._length(term) - math.log(self.alpha)

    def is_paid(self, term: Term, size: float) -> bool:
        """Tell whether a fitted term of this size, in standard errors, is worth the full price."""
        return size**2 / 2 > self.full(term)

    def entry(self, term: Term) -> float:
        """Return the full price if the term brings a new column, and a lower one if not."""
        if not term:
            return math.inf
        if self.columns.issuperset(self.X.column_of[list(bits_of(term))].tolist()):
            is_joint = not isinstance(term, Ramp) and len(term) > 1
            return (_JOINT_DISCOUNT if is_joint else _FAMILIAR_DISCOUNT) * self._length(term)
        return self.full(term)

    def for_choice(self, column: int, n_choices: int) -> float:
        """Return what it adds to the price of a column's term to have chosen it among so many."""
        return (_FAMILIAR_DISCOUNT if column in self.columns else 1) * math.log(n_choices)

    def _length(self, term: Term) -> float:
        if isinstance(term, Ramp):
            return self._choose([term.bits[0]])
        if len(term) == 1 or not self.parities:
            return self._spell(term)
        change = min((term ^ parity for parity in self.parities), key=len)
        return min(self._spell(term), math.log(len(self.parities)) + self._spell(change))

    def _spell(self, bits: BitSet) -> float:
        return self._choose(list(bits)) + self.X.surcharges[list(bits)].sum()

    def _choose(self, bits: list[int]) -> float:
        size, n_old = len(bits), sum(c in self.columns for c in self.X.column_of[bits].tolist())
        old = math.comb(max(len(self.familiar), n_old), n_old)
        new = math.comb(max(len(self.X.usable), size - n_old), size - n_old)
        return math.log(old * new * max(1, size * (size + 1)))


class Statistics(NamedTuple):
    """For each of some terms, the ingredients of a score test."""

    pulls: Reals  # its covariance with the residuals
    scatters: Reals  # the variance of that, if it explains nothing
    means: Reals


class ScoreTest:
    """Weighs the evidence for adding a term to one score, given the terms that it has."""

    def __init__(self, model: Sum, output: int, residuals: Residuals, X: EncodedTable) -> None:
        own = (model.outputs == output) & model.leading
        self.X, self.output, self.residuals = X, output, residuals.of(output)
        self.terms, self.coefs = list(compress(model.terms, own)), model.coefs[own]
        self.given, self._ridges = Design.of(self.terms, X.packed, X.n_rows), model.ridges()[own]

    def marginal(self, design: Design) -> Statistics:
        """Suppose that the other coefficients cannot move, which understates the evidence."""
        slopes, variances, _ = self.residuals
        means, scatters = design.moments(variances)
        return Statistics(design.dot(slopes) - means * slopes.sum(), scatters, means)

    def adjusted(self, design: Design) -> tuple[Statistics, Reals]:
        """Test only the part of each term that the given terms cannot express.

        Also return the coefficients of the rest, with shape (n_given, n_terms).
        """
        pulls, scatters, means = self.marginal(design)
        cross = self._covariances(design)
        fits: NDArray = np.linalg.solve(self._information, cross)
        pulls -= (self._own.pulls - self._ridges * self.coefs) @ fits
        unexplained = np.maximum(scatters - (fits * cross).sum(axis=0), 0)
        return Statistics(pulls, unexplained + _MIN_UNEXPLAINED * scatters, means), fits

    def evidence(self, statistics: Statistics) -> Reals:
        """Return the evidence in nats, signed as the covariance with the residuals.

        It is the exponent of Bennett's tail bound: half the score test's chi-square on plenty of
        rows, and less where a rare bit or a rare class makes the normal tail too thin.
        """
        pulls, scatters, means = statistics
        steps = (1 + np.abs(means)) * self.residuals.unit
        excess = steps * np.abs(pulls) / scatters
        return np.sign(pulls) * scatters / steps**2 * ((1 + excess) * np.log1p(excess) - excess)

    def weigh(self, terms: Sequence[Term]) -> dict[Term, float]:
        """Return the signed evidence for each of some terms, adjusted for the given ones."""
        terms = list(dict.fromkeys(terms))
        statistics, _ = self.adjusted(Design.of(terms, self.X.packed, self.X.n_rows))
        return dict(zip(terms, self.evidence(statistics).tolist(), strict=True))

    @cached_property
    def _own(self) -> Statistics:
        return self.marginal(self.given)

    @cached_property
    def _information(self) -> Reals:
        return self._covariances(self.given) + np.diag(self._ridges)

    def _covariances(self, design: Design) -> Reals:
        return self.given.covariances(design, self.residuals.variances[0])


def admit(nominees: list[BitSet], test: ScoreTest, prices: Prices) -> Iterator[tuple[Term, float]]:
    """Yield the parities that are worth their price, with their signed evidence.

    Each must also beat the parities that are one bit shorter, or a rare bit could ride along.
    """
    shorter = {bits: [bits - {bit} for bit in bits] for bits in nominees}
    evidence = test.weigh(list(chain(nominees, *shorter.values()))) if nominees else {}
    seen = {test.X.signature(term) for term in test.terms if not isinstance(term, Ramp)}
    for bits, rivals in sorted(shorter.items(), key=lambda item: len(item[0])):
        merits = (abs(evidence[parity]) - prices.entry(parity) for parity in (bits, *rivals))
        is_worth_it = (merit := next(merits)) > 0 and merit > max(merits)
        if is_worth_it and (signature := test.X.signature(bits)) not in seen:
            seen.add(signature)
            yield bits, evidence[bits]


def are_needed(model: Sum, sizes: Reals, X: EncodedTable, alpha: float) -> NDArray[np.bool_]:
    """Tell which terms to keep: those below a wide gap in size must be worth the full price.

    Real effects come in all sizes. Small terms far below all others are chance, or stand-ins from
    before the large ones were found.
    """
    single = ~model.pooled
    ordered = np.sort(sizes[single])[::-1]
    ratios = np.where(ordered[1:] ** 2 / 2 > WORTHWHILE_GAIN * X.counts.sum(), _WIDE_GAP, _GAP)
    gaps = np.flatnonzero(ordered[1:] < np.minimum(ratios * ordered[:-1], _SURE_SIZE))
    large = single & (sizes >= (ordered[gaps[0]] if len(gaps) else 0))
    prices = Prices(compress(model.terms, large), X, alpha)
    needed = large | ~model.leading | (model.pooled & (sizes > _NEGLIGIBLE_SIZE))
    for i in np.flatnonzero(single & ~large):
        needed[i] = prices.is_paid(model.terms[i], sizes[i])
    return needed
