"""The scores from which a model of a linear kind takes its predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import is_regressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.svm import SVC, NuSVC

from sklearn_noisy.robustness.readers._kinds import is_additive_kind
from sklearn_noisy.robustness.readers._stored_model import StoredModel
from sklearn_noisy.robustness.readers._wrappers import Chain, is_unmodified, unwrap


@dataclass
class ScoreFunction:
    """From rows to a regressor's outputs, or to a classifier's scores."""

    chain: Chain
    """The model that gives the scores, without any wrapper that sets a threshold on them."""
    method: Callable[[Any], Any]
    cut: float
    """The score at which the class changes, if there are two."""
    tie_class: int
    """The class at that very score."""

    def __call__(self, X: Any) -> np.ndarray:
        """The scores as columns of doubles, measured from the cut."""
        scores = np.array(self.raw(X), dtype=float).reshape(X.shape[0], -1)
        scores[:, -1] -= self.cut
        return scores

    def raw(self, X: Any) -> np.ndarray:
        """The scores as the model returns them, in its own precision."""
        return np.asarray(self.method(self.chain.transform(X)))


def find_score_function(model: StoredModel) -> ScoreFunction | None:
    """The model's scores, if it is of a kind in which they can be a sum over the columns."""
    chain, final = model.chain, model.chain.final
    cut, tie_class = 0.0, int(isinstance(final, SVC | NuSVC))
    has_threshold = isinstance(final, FixedThresholdClassifier | TunedThresholdClassifierCV)
    if has_threshold and is_unmodified(final):
        cut, tie_class = _threshold(final)
        transformers, final = unwrap(getattr(final, "estimator_", final.estimator))
        chain = Chain(chain.transformers + transformers, final)
    has_classes = model.n_classes >= 2 or not model.is_classifier
    if not (has_classes and np.isfinite(cut) and is_additive_kind(chain)):
        return None
    names = ["predict"] if is_regressor(final) else ["predict_joint_log_proba", "decision_function"]
    method = next(filter(None, (getattr(final, name, None) for name in names)), None)
    return None if method is None else ScoreFunction(chain, method, cut, tie_class)


def _threshold(model: Any) -> tuple[float, int]:
    """The cut and the tie class of a threshold classifier, if its probability is logistic."""
    method = model.response_method
    has_chances = getattr(model, "predict_proba", None) is not None
    is_chance = method == "predict_proba" or (method == "auto" and has_chances)
    is_tuned = isinstance(model, TunedThresholdClassifierCV)
    threshold = model.best_threshold_ if is_tuned else model.threshold
    cut = 0.0 if threshold == "auto" else special.logit(threshold) if is_chance else threshold
    return (-cut, 0) if getattr(model, "pos_label", None) == model.classes_[0] else (cut, 1)
