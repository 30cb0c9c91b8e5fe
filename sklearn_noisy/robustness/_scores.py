"""Accuracy and R^2 of a model whose stored bits may flip."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite, check_consistent_length, column_or_1d

from sklearn_noisy.encoding.formats import StorageEncoder
from sklearn_noisy.loss import SQUARED, Query
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import storage_rates


def noisy_score(
    model: Any, X: Any, y: Any, eps: Any, storage: StorageEncoder, **options: Any
) -> float:
    """The expected accuracy of a classifier, or the expected R^2 of a regressor."""
    if y is None:
        raise ValueError("A score under noise needs the targets y.")
    check_consistent_length(X, y)
    assert_all_finite(y := np.asarray(y), input_name="y")
    score = _noisy_accuracy if is_classifier(model) else _noisy_r2
    return score(model, X, y, storage_rates(eps, storage), storage, **options)


def _noisy_accuracy(
    model: Any, X: Any, y: np.ndarray, rates: np.ndarray, storage: StorageEncoder, **options: Any
) -> float:
    labels = column_or_1d(y)
    classes = getattr(model, "classes_", labels)  # A plain function lists none.
    if not (is_known := np.isin(labels, classes)).any():
        raise ValueError(f"No label in y is one of the model's classes, {classes}.")
    # A label that the model has never seen is always missed. Any class can stand in for it.
    labels = np.where(is_known, labels, labels[is_known.argmax()])
    problem = Problem(model, X, storage, targets=labels, **options)
    misses = problem.evaluate(rates, mean_only=True).samples
    return float(problem.row_weights @ (is_known * (1 - misses)))


def _noisy_r2(
    model: Any, X: Any, y: np.ndarray, rates: np.ndarray, storage: StorageEncoder, **options: Any
) -> float:
    problem = Problem(model, X, storage, SQUARED, targets=y, **options)
    weights, y = problem.row_weights, y.reshape(len(y), -1).astype(float)
    errors = np.array([weights @ part(Query(rates, weights)).samples for part in problem.parts])
    variances = weights @ (y - weights @ y) ** 2 * (np.ptp(y, axis=0) > 0)
    # As in r2_score, a constant target gives 1 if it is met and 0 if not.
    missed = np.divide(errors, variances, out=np.sign(errors), where=variances > 0)
    return float(1 - missed.mean())
