"""Making a classifier or a regressor of anything that predicts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._tables import first_row
from sklearn_noisy.loss import CHANGE


class _Predictor(BaseEstimator):
    """Any function from rows to labels or to numbers, as a fitted estimator."""

    def __init__(self, function: Callable[[Any], Any], gives_labels: bool) -> None:
        self.function = function
        self.gives_labels = gives_labels

    def predict(self, X: Any) -> Any:
        return self.function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self.gives_labels else "regressor"
        tags.requires_fit = False
        return tags


def as_estimator(model: Any, X: Any, loss: str = "auto") -> Any:
    """A fitted classifier or regressor as it is, and anything else that predicts made into one."""
    if isinstance(model, BaseEstimator) and (is_classifier(model) or is_regressor(model)):
        if not isinstance(model, _Predictor):
            check_is_fitted(model)
        return model
    function = getattr(model, "predict", model)
    if not callable(function) or isinstance(model, type):
        raise TypeError(
            "The model must be a classifier or a regressor, or else have a predict method or be "
            f"a function of the rows; got {model!r}."
        )
    if loss != "auto":
        return _Predictor(function, loss == CHANGE)
    gives_floats = np.asarray(function(first_row(X))).dtype.kind == "f"
    return _Predictor(function, not gives_floats or getattr(model, "classes_", None) is not None)
