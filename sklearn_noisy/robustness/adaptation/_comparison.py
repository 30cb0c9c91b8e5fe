"""Checking that an adapted model scores no worse under the noise than the unadapted one.

Adapting minimises a model's own loss, such as the log loss. Where a flip can make a value huge,
that loss is ruled by a few rows which no coefficients can save, and the minimum may give up on all
the others. A score counts each of those rows as just one error.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_noisy.loss import FlipSource, draw_masks
from sklearn_noisy.robustness.adaptation._training import Training
from sklearn_noisy.robustness.readers import StoredModel

# A sequential test tells a drop of this size in accuracy or R^2 from no drop. It stops once one is
# exp(_LOG_ODDS) times as likely as the other, or else after the last batch of noisy rows.
_MATERIAL_DROP, _LOG_ODDS = 0.01, 4.0
_BATCH_ROWS, _MAX_BATCHES = 1024, 16
# The square of a larger error could overflow in a sum.
_LARGEST_ERROR = 1e70


def scores_worse(
    adapted: StoredModel,
    unadapted: StoredModel,
    training: Training,
    is_linear: bool,
    rng: np.random.Generator,
) -> bool:
    """Compare two models on the same fresh replicates of the training rows.

    With `is_linear`, they are classifiers whose ``coef_`` applies to ``training.columns``.
    """
    models = adapted, unadapted
    predictors = [_linear_predictor(m, training) if is_linear else m.predict for m in models]
    source = FlipSource.from_rates(np.maximum(training.rates, 0))
    bounds = training.loss_weights.cumsum() / training.loss_weights.sum()
    errors, places = np.empty((2, 0)), np.arange(_BATCH_ROWS)
    for _ in range(_MAX_BATCHES):
        # Evenly spaced draws give each row its weight's share more exactly than independent ones.
        which = np.searchsorted(bounds[:-1], (places + rng.random()) / _BATCH_ROWS)
        rows = training.rows.take(which)
        bits = rows.flipped(places, draw_masks(source, rows, 1, False, rng))
        batch = [_errors(predict(bits), which, training) for predict in predictors]
        errors = np.hstack([errors, batch])

        drops = (errors[0] - errors[1]) / _unit(errors[1], training)
        excess = drops.mean() - _MATERIAL_DROP / 2
        variance = drops.var() + 1 / len(drops)  # One more difference than has been seen.
        if abs(excess) * _MATERIAL_DROP * len(drops) > _LOG_ODDS * variance:
            break
    return bool(excess > 0)


def _linear_predictor(model: StoredModel, training: Training) -> Callable[[Any], np.ndarray]:
    """``model.predict``, without decoding and checking the rows, which takes most of its time."""
    final = model.chain.final
    weights, offsets = training.columns.on_bits(np.atleast_2d(final.coef_).T, final.intercept_)
    has_score_for_each_output = len(offsets) == training.targets.shape[1]

    def predict(bits: Any) -> np.ndarray:
        scores = bits @ weights + offsets
        return scores > 0 if has_score_for_each_output else scores.argmax(axis=1, keepdims=True)

    return predict


def _errors(outputs: np.ndarray, which: np.ndarray, training: Training) -> np.ndarray:
    """The 0/1 or squared error of each of the rows `which`. One that a regressor refuses has 0."""
    targets = training.targets[which]
    if training.plain.is_classifier:
        return (outputs != targets).mean(axis=1)
    gaps = np.nan_to_num(outputs - targets).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    return (gaps**2).mean(axis=1)


def _unit(errors: np.ndarray, training: Training) -> float:
    """The error that costs a score of 1. Where R^2 is negative, drops are relative to `errors`."""
    if training.plain.is_classifier:
        return 1.0
    return max(training.targets.var(axis=0).mean(), errors.mean()) or 1.0
