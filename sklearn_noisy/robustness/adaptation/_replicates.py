"""Adapting any model by fitting it on replicates: noisy versions of its training rows.

The replicates of a row must together count as that one row did. Otherwise a penalty, or a number
of rows in a leaf or a neighbourhood, would mean something else than the user chose.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sklearn_noisy._tables import rows_like
from sklearn_noisy.encoding.formats import FLOAT_KINDS, measure_extent
from sklearn_noisy.loss import FlipSource, check_noisy_size, draw_masks
from sklearn_noisy.robustness.adaptation._training import Training

_MAX_REPLICATES = 16
# Parameters that count rows, in scikit-learn and LightGBM.
_ROW_COUNTS = "min_samples_leaf", "min_samples_split", "min_child_samples", "n_neighbors"
_MLPS = MLPClassifier, MLPRegressor
_MLP_BATCH = 200  # What their batch_size="auto" means.
# These take a whole step, with the whole penalty, for each row or batch, whatever its weight.
_STEPWISE = linear_model.SGDClassifier, linear_model.SGDRegressor, linear_model.Perceptron, *_MLPS
# One flip can make a value of these kinds so large that no fit survives it.
_UNBOUNDED_KINDS = *FLOAT_KINDS, "int64", "uint64"


def refit_on_replicates(model: Any, training: Training, rng: np.random.Generator) -> None:
    """Replace the state of `model`, the final estimator, by that of a fit on replicates."""
    plain, rows = training.plain, training.rows
    # Replicates without a flip only repeat a row, which defeats bagging. So there are fewer of them
    # where flips are rare: half as many for every 16 times fewer flips.
    n_flips = rows.sum_by_state(training.rates).mean()
    count = int(np.clip(np.ceil(_MAX_REPLICATES * n_flips**0.25), 1, _MAX_REPLICATES))
    remedy = "Least squares, logistic regression and naive Bayes adapt without noisy rows."
    check_noisy_size(rows, training.rates, count, remedy)
    values = _draw_values(training, count, rng)

    # A clone, as with warm_start a second fit would carry on from the first, or do nothing.
    fresh = clone(model).set_params(**_scaled_parameters(model, rows.n_rows, count))
    weights = training.weights.repeat(count) / (1 if isinstance(model, _STEPWISE) else count)
    is_weighted = has_fit_parameter(model, "sample_weight") and np.any(weights != 1)
    X, y = plain.chain.transform(rows_like(plain.X, values)), training.y.repeat(count, axis=0)
    fresh.fit(X, y, **({"sample_weight": weights} if is_weighted else {}))
    model.__dict__ = fresh.__dict__


def _draw_values(training: Training, count: int, rng: np.random.Generator) -> Any:
    """The cells of `count` replicates of the first row, then of the second, and so on."""
    plain, rows = training.plain, training.rows
    sources = np.arange(rows.n_rows).repeat(count)
    masks = draw_masks(FlipSource.from_rates(training.rates), rows, count, False, rng)
    bits = rows.flipped(sources, masks)
    if plain.may_refuse:  # The model could not be fitted on such a row, so that one stays clean.
        is_taken = ~np.any(plain.is_refused(plain.predict(bits)), axis=1, keepdims=True)
        bits = rows.flipped(sources, sparse.csr_array(masks.multiply(is_taken)))
    values = plain.values(bits)
    if len(columns := np.flatnonzero(np.isin(plain.levels.kinds, _UNBOUNDED_KINDS))):
        _clip_in_place(values, columns, training)
    return values


def _clip_in_place(values: Any, columns: np.ndarray, training: Training) -> None:
    """Keep these columns within their range on the training rows, widened by itself each way."""
    plain = training.plain
    low, high, *_ = measure_extent(plain.values(training.bits)[:, columns].astype(float))
    ends = np.array([np.full(values.shape[1], -np.inf), np.full(values.shape[1], np.inf)])
    ends[0, columns] = np.fmax(2 * low - high, plain.levels.low[columns])
    ends[1, columns] = np.fmin(2 * high - low, plain.levels.high[columns])
    if not plain.chain.transformers and get_tags(plain.chain.final).input_tags.positive_only:
        ends[0] = np.maximum(ends[0], 0)
    if sparse.issparse(values):
        values.data[:] = values.data.clip(*ends[:, values.indices])
    else:
        values[:, columns] = values[:, columns].astype(float).clip(*ends[:, columns])


def _scaled_parameters(model: Any, n_rows: int, count: int) -> dict[str, Any]:
    """The parameters that must change for `count` replicates to count as one row."""
    changes = {}
    for name, value in model.get_params().items():
        own_name = name.rpartition("__")[2]
        if own_name in _ROW_COUNTS and isinstance(value, Integral):
            changes[name] = value * count
        elif own_name == "C" and not has_fit_parameter(model, "sample_weight"):
            changes[name] = value / count
    if isinstance(model, _MLPS):
        # Larger batches keep the steps of an epoch, and the penalty is divided by a batch's rows.
        batch_size = _MLP_BATCH if model.batch_size == "auto" else model.batch_size
        changes |= {"batch_size": min(batch_size, n_rows) * count, "alpha": model.alpha * count}
    return changes
