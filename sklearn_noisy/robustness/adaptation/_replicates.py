"""Adapting any model by fitting it on noisy copies of its training rows.

The copies of a row must together count as that one row did. Otherwise a penalty, or a number of
rows in a leaf or a neighbourhood, would mean something else than the user chose.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import has_fit_parameter

from sklearn_noisy._tables import rows_like
from sklearn_noisy.encoding.formats import FLOAT_KINDS, Levels, is_missing
from sklearn_noisy.loss import BitRows, FlipSource, check_noisy_size, draw_masks
from sklearn_noisy.robustness.adaptation._training import Training

MAX_COPIES = 16
# Parameters that count rows, in scikit-learn and LightGBM.
_ROW_COUNTS = "min_samples_leaf", "min_samples_split", "min_child_samples", "n_neighbors"
_MLPS = MLPClassifier, MLPRegressor
_MLP_BATCH = 200  # What their batch_size="auto" means.
# These take a whole step, with the whole penalty, for each row or batch, whatever its weight.
_STEPWISE = linear_model.SGDClassifier, linear_model.SGDRegressor, linear_model.Perceptron, *_MLPS


def refit_on_replicates(model: Any, training: Training, rng: np.random.Generator) -> None:
    """Replace the state of `model`, the final estimator, by that of a fit on noisy copies."""
    stored, rows = training.plain, training.rows
    n_copies = _count_copies(rows, training.rates)
    remedy = "Least squares, logistic regression and naive Bayes adapt without noisy copies."
    check_noisy_size(rows, training.rates, n_copies, remedy)
    masks = draw_masks(FlipSource.from_rates(training.rates), rows, n_copies, False, rng)
    repeated = rows.take(np.arange(rows.n_rows).repeat(n_copies)).tocsr()
    values = stored.values((repeated != masks).astype(np.uint8))
    if stored.levels.can_be_nonfinite.any() or stored.levels.widths.max() > 32:
        clean = stored.values(training.bits)[np.arange(rows.n_rows).repeat(n_copies)]
        values = _tame(values, clean, stored.levels)

    # A clone, as with warm_start a second fit would carry on from the first, or do nothing.
    fresh = clone(model).set_params(**_scaled_parameters(model, rows.n_rows, n_copies))
    weights = training.weights.repeat(n_copies) / (1 if isinstance(model, _STEPWISE) else n_copies)
    is_weighted = has_fit_parameter(model, "sample_weight") and np.any(weights != 1)
    X, y = stored.chain.transform(rows_like(stored.X, values)), training.y.repeat(n_copies, axis=0)
    fresh.fit(X, y, **({"sample_weight": weights} if is_weighted else {}))
    model.__dict__ = fresh.__dict__


def _count_copies(rows: BitRows, rates: np.ndarray) -> int:
    """Fewer where flips are rare: copies without a flip only repeat a row, which bagging feels."""
    n_flips = rows.sum_by_state(rates).mean()
    return int(np.clip(np.ceil(MAX_COPIES * n_flips**0.25), 1, MAX_COPIES))


def _scaled_parameters(model: Any, n_rows: int, n_copies: int) -> dict[str, Any]:
    changes = {}
    for name, value in model.get_params().items():
        own_name = name.rpartition("__")[2]
        if own_name in _ROW_COUNTS and isinstance(value, Integral):
            changes[name] = value * n_copies
        elif own_name == "C" and not has_fit_parameter(model, "sample_weight"):
            changes[name] = value / n_copies
    # Their penalty is divided by the rows of a batch.
    if isinstance(model, _MLPS) and model.solver == "lbfgs":
        changes["alpha"] = model.alpha * n_copies
    elif isinstance(model, _MLPS):
        size = _MLP_BATCH if model.batch_size == "auto" else model.batch_size
        changes["batch_size"] = min(size, n_rows)
    return changes


def _tame(values: Any, clean: Any, levels: Levels) -> Any:
    """Keep the copies to what a fit can take.

    A missing cell in a column that had none becomes the clean cell again. A float or a 64-bit
    integer stays within one range's length of the range, or a single cell would decide the fit.
    """
    is_sparse = sparse.issparse(values)
    values, clean = (each.toarray() if is_sparse else each for each in (values, clean))
    values = np.where(is_missing(values) & ~is_missing(clean).any(axis=0), clean, values)
    columns = np.flatnonzero(np.isin(levels.kinds, (*FLOAT_KINDS, "int64", "uint64")))
    numbers = clean[:, columns].astype(float)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    lowest = np.maximum(2 * low - high, levels.low[columns])
    highest = np.minimum(2 * high - low, levels.high[columns])
    values[:, columns] = values[:, columns].astype(float).clip(lowest, highest)
    return sparse.csr_array(values) if is_sparse else values
