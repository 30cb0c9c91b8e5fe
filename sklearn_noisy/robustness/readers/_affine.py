"""Reading a model as affine in the stored bits, if that is what it is.

Probing gives the weights, but no set of probes can prove that a forest has no rare rule. So a
model has to be of a linear kind, and then pass the probes as well.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.base import is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.svm import SVC, NuSVC

from sklearn_noisy.loss import BitRows, chunks
from sklearn_noisy.robustness.readers._kinds import is_linear_kind
from sklearn_noisy.robustness.readers._models import Chain, StoredModel, unwrap

_EPSILON = np.finfo(float).eps
# The widest column of which every level is tried.
_MAX_SWEPT_WIDTH = 12


class Affine(NamedTuple):
    """``scores = bits @ weights + bias``. One score's sign, or the highest, gives a class."""

    weights: np.ndarray
    bias: np.ndarray
    tolerance: float
    """Scores that are this close may be equal but for rounding."""
    tie_class: int
    """The class that a single score of 0 gives."""

    def scores(self, rows: BitRows) -> np.ndarray:
        return rows.sum_by_state(np.stack([np.zeros_like(self.weights), self.weights])) + self.bias

    def classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each row of scores, and whether it is so close that rounding decides."""
        if scores.shape[1] == 1:
            return (scores[:, 0] > 0).astype(float), np.abs(scores[:, 0]) <= self.tolerance
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        return scores.argmax(axis=1).astype(float), first - second <= self.tolerance


def read_affine(model: StoredModel, rows: BitRows) -> Affine | None:
    """The model's affine form, or None if it has none."""
    chain, cut, tie_class = _without_threshold(model.chain)
    score = _score_reader(chain, cut)
    can_sweep = model.levels.widths.max() <= _MAX_SWEPT_WIDTH
    if score is None or model.is_constant or not is_linear_kind(chain, by_column=can_sweep):
        return None
    n_bits = rows.n_bits
    units = sparse.eye_array(n_bits + 1, n_bits, k=-1, dtype=np.uint8, format="csr")
    ones = sparse.csr_array(np.ones((1, n_bits), np.uint8))
    raw = model.call(score, sparse.vstack([units, ones], format="csr"))
    if not np.isfinite(raw).all():
        raise ValueError(
            "The model has non-finite weights: its scores are NaN or infinite for some bits. "
            "Refit it with more smoothing or regularisation, such as alpha > 0 for naive Bayes."
        )

    def contrast(scores: np.ndarray) -> np.ndarray:
        return np.diff(scores) if model.is_classifier and scores.shape[1] == 2 else scores

    scores = contrast(raw)
    if model.is_classifier and max(scores.shape[1], 2) != len(model.model.classes_):
        return None
    bias, weights = scores[0], scores[1:-1] - scores[0]
    rounding = _EPSILON * (np.abs(raw).max() + np.abs(weights).sum(axis=0).max())
    weights[np.abs(weights) <= 2 * _EPSILON * np.abs(raw[1:-1]).max(axis=1, keepdims=True)] = 0
    # Every weight carries the rounding of the zero row's score. The row of ones reveals it.
    drift = (scores[-1] - bias - weights.sum(axis=0)) / np.maximum((weights != 0).sum(axis=0), 1)
    weights += np.clip(drift, -rounding, rounding) * (weights != 0)
    affine = Affine(weights, bias, max(8 * np.sqrt(n_bits) * rounding, 1e-200), tie_class)

    def fits(probes: np.ndarray) -> bool:
        gaps = contrast(model.call(score, probes)) - affine.scores(BitRows.from_matrix(probes))
        return bool(np.all(np.abs(gaps) <= allowed))

    allowed = 16 * affine.tolerance + 1e-11 * np.abs(weights).sum(axis=0)
    if not fits(probes := _probes(affine, rows)):
        return None
    if not is_linear_kind(chain) and not all(map(fits, _all_levels(model))):
        return None
    if model.is_classifier:
        classes, is_close = affine.classify(affine.scores(BitRows.from_matrix(probes)))
        if not np.all(is_close | (model.predict(probes)[:, 0] == classes)):
            return None
    return affine


def _without_threshold(chain: Chain) -> tuple[Chain, float, int]:
    """The scoring model, the score at which the class changes, and the class at that score."""
    final = chain.final
    if not isinstance(final, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return chain, 0.0, int(isinstance(final, SVC | NuSVC))
    inner = unwrap(getattr(final, "estimator_", final.estimator))
    return Chain(chain.transformers + inner.transformers, inner.final), *_threshold(final)


def _score_reader(chain: Chain, cut: float) -> Callable[[Any], np.ndarray] | None:
    """A function that gives the model's scores, measured from ``cut``."""
    final = chain.final
    names = ["predict"] if is_regressor(final) else ["predict_joint_log_proba", "decision_function"]
    method = next((getattr(final, name) for name in names if hasattr(final, name)), None)
    if method is None or not np.isfinite(cut):
        return None

    def score(X: Any) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.array(method(chain.transform(X)), dtype=float).reshape(X.shape[0], -1)
        scores[:, -1] -= cut
        return scores

    return score


def _threshold(model: Any) -> tuple[float, int]:
    """The score at which a threshold classifier changes class, if its probability is logistic."""
    method = model.response_method
    is_chance = method == "predict_proba" or (method == "auto" and hasattr(model, "predict_proba"))
    threshold = getattr(model, "best_threshold_", None)
    threshold = model.threshold if threshold is None else threshold
    cut = 0.0 if threshold == "auto" else special.logit(threshold) if is_chance else threshold
    return (-cut, 0) if getattr(model, "pos_label", None) == model.classes_[0] else (cut, 1)


def _all_levels(model: StoredModel) -> Iterator[np.ndarray]:
    """Batches of rows in which every column takes each of its levels."""
    levels = model.levels
    for part in chunks(levels.tops.max() + 1, 2**21 // levels.n_bits):
        codes = np.arange(part.start, part.stop)[:, None]
        yield (codes >> levels.bit_places & 1).astype(np.uint8)


def _probes(affine: Affine, rows: BitRows) -> np.ndarray:
    """Rows of the data, random rows of all densities, and rows close to the decision boundary."""
    rng, n_bits = np.random.default_rng(0), rows.n_bits
    count = int(np.clip(2**19 // n_bits, 8, 128))
    densities = np.resize([0.5, 0.1, 0.5, 0.9], (count, 1))
    random = (rng.random((count, n_bits), np.float32) < densities).astype(np.uint8)
    probes = [rows.take(slice(count)).dense(), random]

    near, each = random[: count // 4].copy(), np.arange(count // 4)
    weights, bias = affine.weights[:, -1], affine.bias[-1]
    if affine.weights.shape[1] > 1:
        weights, bias = weights - affine.weights[:, 0], bias - affine.bias[0]
    for _ in range(24):  # Each step flips the bit that brings the score closest to 0.
        scores = (near @ weights + bias)[:, None] + np.where(near, -weights, weights)
        near[each, np.abs(scores).argmin(axis=1)] ^= 1
    return np.concatenate([*probes, near])
