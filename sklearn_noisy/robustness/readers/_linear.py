"""The losses that suit an affine model: of a regressor, of two classes, and of more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss import (
    ABSOLUTE,
    MAX_TABLE_BITS,
    AbsoluteShift,
    ArgmaxChange,
    Complemented,
    Effort,
    Loss,
    SampledLoss,
    SignChange,
    SquaredShift,
    TruthTable,
    pattern_sums,
    with_buckets,
)
from sklearn_noisy.robustness.readers._affine import Affine, find_affine
from sklearn_noisy.robustness.readers._base import Cases, Reading, Request
from sklearn_noisy.robustness.readers._black_box import predict_lines

# The model may compute in single precision, where the weights were read in double.
_SINGLE_PRECISION = 1e-6
# Nanoseconds for each score of a truth table, and the lines that are computed at once.
_TABLE_COST, _BATCH_LINES = 15, 2**14
# One in this many probes is also moved to the decision boundary, by so many flips.
_PROBES_A_BOUNDARY_PROBE, _N_BOUNDARY_STEPS = 8, 24


def read_linear(request: Request) -> "LinearReading | None":
    """The weights of a linear model, behind steps that keep it linear in the stored bits."""
    found = find_affine(request)
    if found is None:
        return None
    return (_Classifier if request.model.is_classifier else _Regressor)(request, *found)


@dataclass
class LinearReading(Reading):
    """``scores`` are those of the stored rows."""

    affine: Affine
    scores: np.ndarray

    def _effort(self, cases: Cases) -> Effort:
        return self.request.effort(self.request.rows.take(cases.places))

    def _with_buckets(self, make: Callable[[np.ndarray], Loss], weights: np.ndarray) -> Loss:
        if self.request.method != "buckets":
            return make(weights)
        return with_buckets(make, weights)

    def _probe_scores(self, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores of some rows, and how far the model's own may be from them."""
        weights, bias, tolerance, _ = self.affine
        sizes = probes @ np.abs(weights) + np.abs(bias)
        return probes @ weights + bias, 16 * tolerance + _SINGLE_PRECISION * sizes


class _Regressor(LinearReading):
    def bits(self, output: int) -> np.ndarray:
        return np.flatnonzero(self.affine.weights[:, output])

    def loss(self, cases: Cases) -> Loss:
        request, effort = self.request, self._effort(cases)
        weights = self.affine.weights[self.bits(cases.output), cases.output]

        def make(weights: np.ndarray) -> Loss:
            if request.loss == ABSOLUTE:
                return AbsoluteShift(weights, cases.rows, effort.budget)
            return SquaredShift(weights, cases.rows, cases.clean - cases.references)

        loss = self._with_buckets(make, weights)
        if loss.cost <= 2 * effort.budget or request.loss != ABSOLUTE or request.method != "auto":
            return loss

        def predict(bits: Any) -> np.ndarray:  # On few rows of very many bits, sampling is quicker.
            return bits @ weights + self.affine.bias[cases.output]

        return SampledLoss(predict, cases.rows, cases.clean, cases.references, ABSOLUTE, effort)

    def agrees_with_predict(self) -> bool:
        scores, slack = self._probe_scores(probes := self.request.probes)
        gaps = np.abs(self.request.model.predict(probes) - scores)
        return bool(np.all(gaps <= slack.max(axis=0)))


class _Classifier(LinearReading):
    def bits(self, output: int) -> np.ndarray:
        weights = self.affine.weights
        if self._table is not None:
            return self.request.used_bits
        return np.flatnonzero(weights if weights.shape[1] == 1 else np.ptp(weights, axis=1))

    def loss(self, cases: Cases) -> Loss:
        if self._table is not None:
            return TruthTable(self._table, cases.rows, cases.references, self.request.loss)
        weights, scores = self.affine.weights[self.bits(0)], self.scores[cases.places]
        if weights.shape[1] == 1:
            return self._two_classes(weights[:, 0], scores[:, 0], cases)
        return self._many_classes(weights, scores, cases)

    def agrees_with_predict(self) -> bool:
        probes = np.concatenate([self.request.probes, self._boundary_probes()])
        scores, slack = self._probe_scores(probes)
        classes, is_close = self.affine._replace(tolerance=slack.max(axis=1)).classify(scores)
        predicted = self.request.model.predict(probes)
        return predicted.shape[1] == 1 and bool(np.all(is_close | (predicted[:, 0] == classes)))

    def clean_outputs(self) -> np.ndarray:
        classes, is_close = self.affine.classify(self.scores)
        if is_close.any():
            classes[is_close] = self.request.model.predict(self.request.bits[is_close])[:, 0]
        return classes[:, None]

    def _boundary_probes(self) -> np.ndarray:
        """Rows close to the boundary between the last class and the first."""
        probes, (weights, bias, *_) = self.request.probes, self.affine
        signs = [1.0] if len(bias) == 1 else [-1.0, *[0.0] * (len(bias) - 2), 1.0]
        near = probes[-max(len(probes) // _PROBES_A_BOUNDARY_PROBE, 2) :].copy()
        _approach_boundary(near, weights @ signs, bias @ signs)
        return near

    @cached_property
    def _table(self) -> np.ndarray | None:
        """On few bits, several classes need a truth table to be exact, and so do ties."""
        request, affine = self.request, self.affine
        n_bits, n_scores = affine.weights.shape
        if n_bits > MAX_TABLE_BITS or request.method == "buckets":
            return None
        budget = request.effort(request.rows).budget * request.n_queries
        if _TABLE_COST * n_scores * 2**n_bits > budget:
            return None
        low, high = (pattern_sums(each) for each in np.array_split(affine.weights, 2))
        low = low + affine.bias
        if n_scores == 1 and not _has_ties(low[:, 0], high[:, 0], affine.tolerance):
            return None
        known = (
            affine.classify((high[part, None] + low).reshape(-1, n_scores))
            for part in chunks(len(high), _BATCH_LINES // len(low))
        )
        classes, is_close = map(np.concatenate, zip(*known, strict=True))
        if is_close.any():  # The model itself is only asked to break the ties.
            classes[is_close] = predict_lines(request, np.flatnonzero(is_close))[:, 0]
        return classes

    def _two_classes(self, weights: np.ndarray, scores: np.ndarray, cases: Cases) -> Loss:
        """Every score is moved by the tolerance, so that a tie goes to the class that wins it."""
        tolerance, signs = self.affine.tolerance, 2 * cases.clean - 1
        scores = scores + tolerance * (2 * self.affine.tie_class - 1)
        # A row that is itself on a tie keeps the class that the model gave it.
        scores = signs * np.maximum(signs * scores, tolerance)
        rows, effort = cases.rows, self._effort(cases)
        change = self._with_buckets(lambda w: SignChange(w, rows, scores, effort), weights)
        is_missed = cases.references != cases.clean
        return Complemented(change, is_missed) if is_missed.any() else change

    def _many_classes(self, weights: np.ndarray, scores: np.ndarray, cases: Cases) -> Loss:
        """Ties are broken as in `_two_classes`."""
        tolerance, own = self.affine.tolerance, cases.references.astype(int)[:, None]
        leads = scores - np.take_along_axis(scores, own, axis=1)
        leads += tolerance * np.sign(own - np.arange(scores.shape[1]))  # The first wins a tie.
        is_kept = (own == cases.clean[:, None]) & (leads != 0)
        leads = np.where(is_kept, np.minimum(leads, -tolerance), leads)
        return ArgmaxChange(weights, cases.rows, leads, own[:, 0], self._effort(cases))


def _has_ties(first: np.ndarray, second: np.ndarray, tolerance: float) -> bool:
    """Whether one number of each array add up to 0, within the tolerance."""
    wanted, second = np.sort(-first), np.sort(second)
    return bool(
        np.any(second.searchsorted(wanted - tolerance) < second.searchsorted(wanted + tolerance))
    )


@kernel
def _approach_boundary(rows: np.ndarray, weights: np.ndarray, bias: float) -> None:
    """In each row, again and again flip the bit that brings the score closest to 0."""
    for row in rows:
        score = bias
        for bit in range(len(row)):
            score += row[bit] * weights[bit]
        for _ in range(_N_BOUNDARY_STEPS):
            best, closest = 0, np.inf
            for bit in range(len(row)):
                size = abs(score + (1.0 - 2 * row[bit]) * weights[bit])
                if size < closest:
                    best, closest = bit, size
            score += (1.0 - 2 * row[best]) * weights[best]
            row[best] ^= 1
