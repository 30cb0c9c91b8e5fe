"""Checking that an adapted model scores no worse under the noise than the unadapted one.

Adapting minimises a model's own loss, such as the log loss. Where a flip can make a value huge,
that loss is ruled by a few rows which no coefficients can save, and the minimum may give up on all
the others. A score counts each of those rows as just one error.
"""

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
    adapted: StoredModel, unadapted: StoredModel, training: Training, rng: np.random.Generator
) -> bool:
    """Compare two models on the same fresh replicates of the training rows."""
    source = FlipSource.from_rates(np.maximum(training.rates, 0))
    bounds = training.loss_weights.cumsum() / training.loss_weights.sum()
    errors = np.empty((2, 0))
    for _ in range(_MAX_BATCHES):
        # Evenly spaced draws give each row its weight's share more exactly than independent ones.
        which = np.searchsorted(bounds[:-1], (np.arange(_BATCH_ROWS) + rng.random()) / _BATCH_ROWS)
        masks = draw_masks(source, training.rows.take(which), 1, False, rng)
        bits, targets = training.rows.flipped(which, masks), training.targets[which]
        errors = np.hstack(
            [errors, [_errors(each, bits, targets) for each in (adapted, unadapted)]]
        )

        drops = (errors[0] - errors[1]) / _unit(errors[1], training)
        excess = drops.mean() - _MATERIAL_DROP / 2
        variance = drops.var() + 1 / len(drops)  # One more difference than has been seen.
        if abs(excess) * _MATERIAL_DROP * len(drops) > _LOG_ODDS * variance:
            break
    return bool(excess > 0)


def _errors(model: StoredModel, bits: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's 0/1 or squared error. A row that a regressor refuses has none."""
    outputs = model.predict(bits)
    if model.is_classifier:
        return (outputs != targets).mean(axis=1)
    gaps = np.nan_to_num(outputs - targets).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    return (gaps**2).mean(axis=1)


def _unit(errors: np.ndarray, training: Training) -> float:
    """The error that costs a score of 1. Where R^2 is negative, drops are relative to `errors`."""
    if training.plain.is_classifier:
        return 1.0
    return max(training.targets.var(axis=0).mean(), errors.mean()) or 1.0
