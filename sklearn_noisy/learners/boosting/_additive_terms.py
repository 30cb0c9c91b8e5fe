"""Which parities deserve a place in a sum: those whose evidence exceeds their price."""

import math
from collections.abc import Iterator
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import (
    BitSet,
    EncodedTable,
    Packed,
    Reals,
    xor_columns,
)
from sklearn_noisy.learners.boosting._additive_loss import Sum, moments, signed_sums

# A false term of columns in use costs little accuracy and names no false column.
_FAMILIAR_DISCOUNT = 0.5
_DWARFED = 0.08  # of the largest term's size in standard errors


class Residuals(NamedTuple):
    """What the model leaves unexplained in one class's score."""

    slopes: Reals
    variances: Reals


class Prices:
    """The evidence, in nats, that a parity needs to join these terms."""

    def __init__(self, terms: list[BitSet], X: EncodedTable, alpha: float) -> None:
        self.terms, self.n_bits, self.alpha = terms, len(X.packed), alpha
        self.familiar = frozenset(X.bits_beside(terms).tolist())

    def full(self, bits: BitSet) -> float:
        """Correct `alpha` for all parities that are as easy to name, afresh or from a term."""
        return self._length(bits) - math.log(self.alpha)

    def entry(self, bits: BitSet) -> float:
        """Return the full price if the parity brings a new column, and a lower one if not."""
        if not bits:
            return math.inf
        return _FAMILIAR_DISCOUNT * self._length(bits) if bits <= self.familiar else self.full(bits)

    def _length(self, bits: BitSet) -> float:
        if len(bits) == 1 or not self.terms:
            return self._spell(bits)
        change = min((bits ^ term for term in self.terms), key=len)
        return min(self._spell(bits), math.log(len(self.terms)) + self._spell(change))

    def _spell(self, bits: BitSet) -> float:
        size, n_old = len(bits), len(bits & self.familiar)
        choices = math.comb(len(self.familiar), n_old) * math.comb(self.n_bits, size - n_old)
        return math.log(choices * max(1, size * (size + 1)))


def admit(
    nominees: list[BitSet], packed: Packed, residuals: Residuals, prices: Prices
) -> Iterator[tuple[BitSet, float]]:
    """Yield the nominees that are worth their price, with their signs.

    Each must also beat the parities that are one bit shorter, or a rare bit could ride along.
    """
    shorter = {bits: [bits - {bit} for bit in bits] for bits in nominees}
    pool = list(dict.fromkeys(chain(nominees, *shorter.values())))
    signed = weigh_evidence(xor_columns(packed, pool), residuals).tolist()
    evidence = dict(zip(pool, signed, strict=True))
    merits = {bits: abs(evidence[bits]) - prices.entry(bits) for bits in pool}
    for bits, rivals in shorter.items():
        if merits[bits] > max([0, *(merits[rival] for rival in rivals)]):
            yield bits, math.copysign(1, evidence[bits])


def weigh_evidence(values: Packed, residuals: Residuals) -> Reals:
    """Return each parity's evidence in nats, signed as its covariance with the residuals.

    It is the exponent of Bennett's tail bound: half the score test's chi-square on plenty of rows,
    and less where a rare bit or a rare class makes the normal tail too thin.
    """
    first = np.zeros(len(values), np.intp)
    means, variances = moments(values, first, residuals.variances[None])
    pulls = signed_sums(values, first, residuals.slopes[None]) - means * residuals.slopes.sum()
    steps = 1 + np.abs(means)
    excess = steps * np.abs(pulls) / variances
    return np.sign(pulls) * variances / steps**2 * ((1 + excess) * np.log1p(excess) - excess)


def are_needed(
    model: Sum, values: Packed, variances: Reals, X: EncodedTable, alpha: float
) -> NDArray[np.bool_]:
    """Tell which terms to keep: one that another dwarfs must be worth the full price.

    Such terms are mostly stand-ins from before the large one was found, with false columns.
    """
    sizes = np.abs(model.coefs) * np.sqrt(moments(values, model.classes, variances)[1])
    large = sizes > _DWARFED * sizes.max(initial=0)
    prices = Prices(list(compress(model.parities, large)), X, alpha)
    needed = large.copy()
    for i in np.flatnonzero(~large):
        needed[i] = sizes[i] ** 2 / 2 > prices.full(model.parities[i])
    return needed
