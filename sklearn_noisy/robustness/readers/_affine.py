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

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import BitRows, chunks
from sklearn_noisy.robustness.readers._base import Request
from sklearn_noisy.robustness.readers._kinds import is_linear_kind
from sklearn_noisy.robustness.readers._wrappers import Chain, is_unmodified, unwrap

_EPSILON = np.finfo(float).eps
# The widest column of which every level is tried.
_MAX_SWEPT_WIDTH = 12
# Bits of a native integer from this place on are far from the rounding of ordinary scores.
_HIGH_PLACE = 16
_FEW_UNIT_ROWS = 2**11


class Affine(NamedTuple):
    """``scores = bits @ weights + bias``. One score's sign, or the highest, gives a class."""

    weights: np.ndarray
    bias: np.ndarray
    tolerance: float
    """Scores that are this close may be equal but for rounding."""
    tie_class: int
    """The class that a single score of 0 gives."""

    def scores(self, rows: BitRows) -> np.ndarray:
        return rows.dot(self.weights) + self.bias

    def classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The class of each row of scores, and whether it is so close that rounding decides."""
        if scores.shape[1] == 1:
            return (scores[:, 0] > 0).astype(float), np.abs(scores[:, 0]) <= self.tolerance
        second, first = np.partition(scores, -2, axis=1)[:, -2:].T
        return scores.argmax(axis=1).astype(float), first - second <= self.tolerance


def find_affine(request: Request) -> tuple[Affine, np.ndarray] | None:
    """The affine form of the model's scores, and the scores of its rows; None if it has none."""
    levels, n_bits = request.model.levels, request.rows.n_bits
    chain, cut, tie_class = _without_threshold(request.model.chain)
    can_sweep = levels.widths.max() <= _MAX_SWEPT_WIDTH
    if request.model.may_refuse or not is_linear_kind(chain, by_column=can_sweep):
        return None
    model, score = request.model.for_probing(), _score_reader(chain, cut)
    if score is None or (model.is_classifier and model.n_classes < 2):
        return None
    if not sparse.issparse(model.X) and n_bits > max(2 * request.n_predictions, _FEW_UNIT_ROWS):
        return None  # Scoring the unit rows would take longer than sampling.

    def contrast(scores: np.ndarray) -> np.ndarray:
        return np.diff(scores) if model.is_classifier and scores.shape[1] == 2 else scores

    raw, probed = np.split(model.call(score, _units_and(request.probes)), [n_bits + 2])
    if not np.isfinite(raw).all():
        raise ValueError(
            "The model has non-finite weights: its scores are NaN or infinite for some bits. "
            "Refit it with more smoothing or regularisation, such as alpha > 0 for naive Bayes."
        )
    scores = contrast(raw)
    if model.is_classifier and max(scores.shape[1], 2) != model.n_classes:
        return None
    bias, weights = scores[0], scores[1:-1] - scores[0]
    is_high = (levels.bit_places >= _HIGH_PLACE) & ~levels.is_resizable[levels.bit_columns]
    largest = np.abs(raw[np.concatenate([[True], ~is_high, [not is_high.any()]])]).max()
    rounding = _EPSILON * (largest + np.abs(weights[~is_high]).sum(axis=0).max())
    weights[np.abs(weights) <= 2 * _EPSILON * np.abs(raw[1:-1]).max(axis=1, keepdims=True)] = 0
    # Every weight carries the rounding of the zero row's score. The row of ones reveals it.
    drift = (scores[-1] - bias - weights.sum(axis=0)) / np.maximum((weights != 0).sum(axis=0), 1)
    weights += np.clip(drift, -rounding, rounding) * (weights != 0) * (not is_high.any())
    affine = Affine(weights, bias, max(8 * np.sqrt(n_bits) * rounding, 1e-200), tie_class)
    allowed = 16 * affine.tolerance + 1e-11 * np.abs(weights).sum(axis=0)

    def fits(probes: np.ndarray, found: np.ndarray) -> bool:
        return bool(np.all(np.abs(contrast(found) - probes @ weights - bias) <= allowed))

    if not fits(request.probes, probed):
        return None
    # Encoded columns, and formats such as Gray codes, can hide a rare level from the probes.
    needs_sweep = not is_linear_kind(chain) or not (levels.is_affine | (levels.widths == 1)).all()
    if needs_sweep and not (
        can_sweep and all(fits(b, model.call(score, b)) for b in _sweep(levels))
    ):
        return None
    if is_high.any():  # The weights of a negative number's high bits cancel, but for rounding.
        return affine, contrast(model.call(score, request.bits))
    return affine, affine.scores(request.rows)


def _units_and(probes: np.ndarray) -> Any:
    """The row of zeros, each row with a single one, the row of ones, and then the probes."""
    n_bits = probes.shape[1]
    rest = np.concatenate([np.ones((1, n_bits), np.uint8), probes])
    if n_bits <= len(rest):
        return np.concatenate([np.eye(n_bits + 1, n_bits, -1, np.uint8), rest])
    units = sparse.eye_array(n_bits + 1, n_bits, k=-1, dtype=np.uint8, format="csr")
    return sparse.vstack([units, BitRows.from_matrix(rest).tocsr()], format="csr")


def _without_threshold(chain: Chain) -> tuple[Chain, float, int]:
    """The scoring model, the score at which the class changes, and the class at that score."""
    final = chain.final
    has_threshold = isinstance(final, FixedThresholdClassifier | TunedThresholdClassifierCV)
    if not has_threshold or not is_unmodified(final):
        return chain, 0.0, int(isinstance(final, SVC | NuSVC))
    inner = unwrap(getattr(final, "estimator_", final.estimator))
    return Chain(chain.transformers + inner.transformers, inner.final), *_threshold(final)


def _score_reader(chain: Chain, cut: float) -> Callable[[Any], np.ndarray] | None:
    """A function that gives the model's scores, measured from ``cut``."""
    final = chain.final
    names = ["predict"] if is_regressor(final) else ["predict_joint_log_proba", "decision_function"]
    method = next(filter(None, (getattr(final, name, None) for name in names)), None)
    if method is None or not np.isfinite(cut):
        return None

    def score(X: Any) -> np.ndarray:
        scores = np.array(method(chain.transform(X)), dtype=float).reshape(X.shape[0], -1)
        scores[:, -1] -= cut
        return scores

    return score


def _threshold(model: Any) -> tuple[float, int]:
    """The score at which a threshold classifier changes class, if its probability is logistic."""
    method = model.response_method
    has_chances = getattr(model, "predict_proba", None) is not None
    is_chance = method == "predict_proba" or (method == "auto" and has_chances)
    is_tuned = isinstance(model, TunedThresholdClassifierCV)
    threshold = model.best_threshold_ if is_tuned else model.threshold
    cut = 0.0 if threshold == "auto" else special.logit(threshold) if is_chance else threshold
    return (-cut, 0) if getattr(model, "pos_label", None) == model.classes_[0] else (cut, 1)


def _sweep(levels: Levels) -> Iterator[np.ndarray]:
    """Batches of rows in which every column takes each of its levels."""
    for part in chunks(levels.tops.max() + 1, 2**21 // levels.n_bits):
        codes = np.arange(part.start, part.stop)[:, None]
        yield (codes >> levels.bit_places & 1).astype(np.uint8)
