"""The additive booster: search the residuals, add the parities that stand out, refit all."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._additive_loss import (
    Sum,
    log_likelihood,
    refit,
    residual_variances,
    signed_sums,
)
from sklearn_noisy.learners._boost_base import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    Bits,
    Packed,
    Reals,
    Rows,
    WeakLearner,
    bits_of_same_columns,
    xor_columns,
)

_TOP = 32  # Near-copies of a term enter together, and the elastic net averages or drops them.
# A false term of columns in use costs little accuracy and names no false column.
_FAMILIAR_DISCOUNT = 0.5


class Residuals(NamedTuple):
    """What the model leaves unexplained in one class's score."""

    slopes: Reals
    variances: Reals


def boost_additive(
    rows: Rows,
    bit_columns: NDArray[np.intp],
    learner: WeakLearner,
    eta: float | None,
    alpha: float,
    n_rounds: int,
) -> list[Sum]:
    """Return the prior, and then the model after each round."""
    n_rows = len(rows.labels)
    totals = np.bincount(rows.labels, rows.counts, rows.n_classes)
    intercepts = np.log(np.maximum(totals / totals.sum(), 1e-12))
    model = Sum([], np.empty(0, np.intp), np.empty(0), intercepts, 0.0)
    stages = [model]
    tried: set[tuple[int, Bits]] = set()
    for _ in learner.rounds(n_rounds, "Boosting"):
        values = xor_columns(rows.packed, model.parities)
        clean = model.clean_probabilities(values, n_rows)
        slopes = log_likelihood(model, clean, rows)[1]
        variances = residual_variances(model, clean, rows)
        scout = Scout(rows, bit_columns, learner, model.parities, values, alpha)
        new: dict[tuple[int, Bits], float] = {}
        for nominate in scout.near, scout.far:
            for k in rows.scored_classes:
                residuals = Residuals(slopes[k], variances[k])
                for bits, sign in scout.select(nominate(residuals), residuals):
                    if (k, bits) not in tried:
                        new[k, bits] = sign
            if new:
                break
        else:
            break
        tried.update(new)
        model = _extend(model, new, rows, eta)
        stages.append(model)
    return stages


def _extend(model: Sum, new: dict[tuple[int, Bits], float], rows: Rows, eta: float | None) -> Sum:
    """Add terms with these signs, refit, and drop the terms that are no longer needed."""
    classes, parities = zip(*new, strict=True)
    signs = np.append(np.sign(model.coefs), list(new.values()))
    model = Sum(
        [*model.parities, *parities],
        np.append(model.classes, classes),
        np.append(model.coefs, np.zeros(len(new))),
        model.intercepts,
        model.eta if eta is None else eta,
    )
    model = refit(model, signs, xor_columns(rows.packed, model.parities), rows, eta is None)
    kept = model.coefs != 0
    return model._replace(
        parities=list(compress(model.parities, kept)),
        classes=model.classes[kept],
        coefs=model.coefs[kept],
    )


class Scout:
    """Nominates and judges the candidates of one round."""

    def __init__(
        self,
        rows: Rows,
        bit_columns: NDArray[np.intp],
        learner: WeakLearner,
        terms: list[Bits],
        values: Packed,
        alpha: float,
    ) -> None:
        self.rows, self.learner, self.terms, self.values = rows, learner, terms, values
        self.n_scores = len(rows.scored_classes)
        self.alpha = alpha / self.n_scores
        self.familiar = frozenset(bits_of_same_columns(terms, bit_columns).tolist())
        self.every_bit = np.arange(len(bit_columns))

    def near(self, residuals: Residuals) -> list[Bits]:
        """Nominate short parities of any bits, and longer ones of the columns in use."""
        found = self._search(self.every_bit, residuals, QUICK, r=2)
        if self.terms:
            found += self._search(np.array(sorted(self.familiar)), residuals, QUICK)
        return found

    def far(self, residuals: Residuals) -> list[Bits]:
        """Nominate parities of up to `r` bits or terms."""
        share = THOROUGH if self.terms else LAST_RESORT
        return self._search(self.every_bit, residuals, share, alpha=1.0)

    def _search(
        self,
        bits: NDArray[np.intp],
        residuals: Residuals,
        share: float,
        r: int | None = None,
        alpha: float = math.inf,
    ) -> list[Bits]:
        """Search these bits and the terms so far, which is how a term grows beyond `r` bits."""
        rows = self.rows
        net = np.zeros(len(rows.labels))  # Rows with equal bits pull against each other.
        net[rows.starts] = np.add.reduceat(residuals.slopes, rows.starts)
        columns = np.concatenate([rows.packed[bits], self.values])
        found = self.learner.search(
            columns, net > 0, np.abs(net), share / self.n_scores, top=_TOP, alpha=alpha, r=r
        )
        parities = []
        for parity in found:
            members: Bits = frozenset()
            for i in parity.bits:
                members ^= {int(bits[i])} if i < len(bits) else self.terms[i - len(bits)]
            parities.append(members)
        return parities

    def select(self, nominees: list[Bits], residuals: Residuals) -> Iterator[tuple[Bits, float]]:
        """Yield the parities whose evidence exceeds their price, with their signs.

        A parity must also beat each that is one bit shorter, or a rare bit could ride along.
        """
        shorter = {bits: [bits - {bit} for bit in sorted(bits)] for bits in nominees}
        pool = list(dict.fromkeys([*nominees, *(b for bs in shorter.values() for b in bs)]))
        evidence = weigh_evidence(xor_columns(self.rows.packed, pool), residuals)
        merits = {b: abs(e) - self.price(b) for b, e in zip(pool, evidence.tolist(), strict=True)}
        for bits, sign in zip(pool, np.sign(evidence).tolist(), strict=True):
            if bits in shorter and merits[bits] > max(0, *(merits[b] for b in shorter[bits])):
                yield bits, sign

    def price(self, bits: Bits) -> float:
        """Return the log of the number of parities as easy to name, afresh or from a term."""
        if not bits:
            return math.inf
        price = self._spell(bits)
        if len(bits) > 1 and self.terms:
            change = min((bits ^ term for term in self.terms), key=len)
            price = min(price, math.log(len(self.terms)) + self._spell(change))
        return _FAMILIAR_DISCOUNT * price if bits <= self.familiar else price - math.log(self.alpha)

    def _spell(self, bits: Bits) -> float:
        n_old = len(bits & self.familiar)
        choices = math.comb(len(self.familiar), n_old) * math.comb(
            len(self.every_bit), len(bits) - n_old
        )
        return math.log(choices * max(1, len(bits) * (len(bits) + 1)))


def weigh_evidence(values: Packed, residuals: Residuals) -> Reals:
    """Return each parity's evidence in nats, signed as its covariance with the residuals.

    It is the exponent of Bennett's tail bound: half the score test's chi-square on plenty of rows,
    and less where a rare bit or a rare class makes the normal tail too thin.
    """
    first = np.zeros(len(values), np.intp)
    information = residuals.variances.sum() + 1e-9
    means = signed_sums(values, first, residuals.variances[None]) / information
    pulls = signed_sums(values, first, residuals.slopes[None]) - means * residuals.slopes.sum()
    variances = information * np.maximum(1 - means**2, 0) + 1e-2
    steps = 1 + np.abs(means)
    excess = steps * np.abs(pulls) / variances
    return np.sign(pulls) * variances / steps**2 * ((1 + excess) * np.log1p(excess) - excess)
