"""The additive booster: search the residuals, add the parities that stand out, refit all."""

import math
from collections import Counter
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    BitSet,
    Contrast,
    Reals,
    Searcher,
    TrainingSet,
    xor_columns,
)
from sklearn_noisy.learners.boosting._additive_loss import (
    Labels,
    Sum,
    log_likelihood,
    refit,
    residual_variances,
)
from sklearn_noisy.learners.boosting._additive_terms import Prices, Residuals, admit, are_needed

_TOP = 32  # Near-copies of a term enter together, and the elastic net averages or drops them.
_MAX_SCORES = 2**26  # rows times classes; a fit holds about eight such arrays of floats
_MAX_ENTRIES = 2  # A dropped term may come back once, as it may be needed later or with other sign.

Signs = dict[tuple[int, BitSet], float]  # by class and parity


class AdditiveBooster:
    """The state of one fit."""

    def __init__(
        self, training: TrainingSet, searcher: Searcher, eta: float | None, alpha: float
    ) -> None:
        self.X, rows = training.X, Labels(training.labels, training.X.counts, training.n_classes)
        if len(rows.labels) * rows.n_classes > _MAX_SCORES:
            raise ValueError(
                f"The additive booster keeps a score for each of {len(rows.labels)} distinct rows "
                f"and {rows.n_classes} classes, but the limit is 2**26 scores. Use fewer rows or "
                "classes, or booster='branching'."
            )
        self.rows, self.searcher, self.eta = rows, searcher, eta
        self.scored_classes = training.scored_classes.tolist()
        self.alpha = alpha / len(self.scored_classes)
        self.entries: Counter[tuple[int, BitSet]] = Counter()
        totals = np.bincount(rows.labels, rows.counts, rows.n_classes)
        intercepts = np.log(np.maximum(totals / totals.sum(), 1e-12))
        self._adopt(Sum([], np.empty(0, np.intp), np.empty(0), intercepts, 0.0))

    def _adopt(self, model: Sum) -> None:
        self.model, self.values = model, xor_columns(self.X.packed, model.parities)
        clean = model.clean_probabilities(self.values, len(self.rows.labels))
        self.slopes = log_likelihood(model, clean, self.rows)[1]
        self.variances = residual_variances(model, clean, self.rows)

    def advance(self) -> bool:
        """Run one round, and tell whether it changed the terms."""
        before = self._terms()
        for far in (False, True):
            if new := self._recruit(far):
                self._extend(new)
            if self._terms() != before:
                return True
        return False

    def _terms(self) -> set[tuple[int, BitSet]]:
        return set(zip(self.model.classes.tolist(), self.model.parities, strict=True))

    def _recruit(self, far: bool) -> Signs:
        """Find new terms: nearby and quickly, or else by the full search."""
        prices = Prices(self.model.parities, self.X, self.alpha)
        every_bit, familiar = np.arange(len(self.X.packed)), np.array(sorted(prices.familiar))
        present, signs = self._terms(), {}
        for k in self.scored_classes:
            if (far or present or k > self.scored_classes[0]) and self.searcher.out_of_time():
                break
            residuals = Residuals(self.slopes[k], self.variances[k])
            pulls = self._pulls(residuals)
            if far:
                fraction = THOROUGH if present else LAST_RESORT
                nominees = self._nominate(every_bit, pulls, fraction, alpha=1.0)
            else:
                nominees = self._nominate(every_bit, pulls, QUICK, r=2)
                nominees += self._nominate(familiar, pulls, QUICK) if present else []
            for bits, sign in admit(nominees, self.X.packed, residuals, prices):
                if (k, bits) not in present and self.entries[k, bits] < _MAX_ENTRIES:
                    signs[k, bits] = sign
        return signs

    def _pulls(self, residuals: Residuals) -> Reals:
        """Return boosting weights, signed. Rows with equal bits pull against each other."""
        starts, pulls = self.X.starts, np.zeros(len(self.rows.labels))
        pulls[starts] = np.add.reduceat(residuals.slopes, starts)
        # The search takes whole weights as row counts, and others as at most one row each. Where
        # rows repeat, pass the counts that carry as much evidence as the residuals.
        counts = pulls * np.abs(pulls).sum() / (residuals.variances.sum() + 1)
        return np.rint(counts) if np.abs(counts).sum() > 2 * len(starts) else pulls

    def _nominate(
        self,
        bits: NDArray[np.intp],
        pulls: Reals,
        fraction: float,
        r: int | None = None,
        alpha: float = math.inf,
    ) -> list[BitSet]:
        """Search these bits and the terms so far, which is how a term grows beyond `r` bits."""
        terms, most = self.model.parities, self.searcher.settings.r or 0
        columns = np.concatenate([self.X.packed[bits], self.values])
        fraction /= len(self.scored_classes)
        found = self.searcher.search(
            columns,
            [Contrast(pulls > 0, abs(pulls))],
            self.searcher.allowance(fraction),
            top=_TOP,
            alpha=alpha,
            r=min(most, r or most),
            resolution=4,
        )
        parities = []
        for parity in found:
            members: BitSet = frozenset()
            for i in parity.bits:
                members ^= {int(bits[i])} if i < len(bits) else terms[i - len(bits)]
            parities.append(members)
        return parities

    def _extend(self, new: Signs) -> None:
        """Add terms, refit, and drop those that are no longer needed."""
        self.entries.update(new.keys())
        classes, parities = zip(*new, strict=True)
        old = self.model
        model = Sum(
            [*old.parities, *parities],
            np.append(old.classes, classes),
            np.append(old.coefs, np.zeros(len(new))),
            old.intercepts,
            old.eta if self.eta is None else self.eta,
        )
        signs = np.append(np.sign(old.coefs), list(new.values()))
        self._adopt(self._refit(model, signs))
        kept = are_needed(self.model, self.values, self.variances, self.X, self.alpha)
        model = _subset(self.model, kept)
        if self.model.coefs[~kept].any() and not self.searcher.out_of_time():
            model = self._refit(model, np.sign(model.coefs))
        self._adopt(_subset(model, model.coefs != 0))

    def _refit(self, model: Sum, signs: Reals) -> Sum:
        values = xor_columns(self.X.packed, model.parities)
        return refit(model, signs, values, self.rows, self.eta is None, self.searcher.out_of_time)


def _subset(model: Sum, kept: NDArray[np.bool_]) -> Sum:
    parities = list(compress(model.parities, kept))
    return model._replace(parities=parities, classes=model.classes[kept], coefs=model.coefs[kept])
