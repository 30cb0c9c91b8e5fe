"""Logistic regression that minimises the expected log loss under flips of the stored bits.

With several classes the loss is summed over the pairs of a row's class and each other class. That
bounds the multinomial loss from above, and has the same minimum if the model is right. Each term
is then a two-class loss, whose expectation `_log_loss` computes.
"""

import warnings
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import ThreadpoolController

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss import BitRows
from sklearn_noisy.robustness.adaptation._log_loss import expected_log_loss
from sklearn_noisy.robustness.adaptation._moments import OffsetTable
from sklearn_noisy.robustness.adaptation._training import Training

_MAX_ITERATIONS = 1000
# The solver stops at a multiple of the model's `tol`, which saves half of the steps. By default its
# gradient is then about a tenth of the sampling error, which falls as the root of the rows. From
# this number of rows on, the multiple stays the same.
_TOLERANCE_FACTOR, _MANY_ROWS = 10, 2000
# Undoing noise adds variance, so only a fraction of it is undone: half at this many rows for each
# column, and all of it as rows are added.
_ROWS_FOR_HALF = 10
# Undoing too much can make the loss negative, as no true loss is. The fit is then repeated with
# the next of these multiples of the fraction.
_RETREATS = np.append(0.7 ** np.arange(6), 0)
# A loss below this is negative by more than its numerical error.
_LOWEST_LOSS = -1e-5
# Bits that are decoded at once.
_CHUNK_BITS = 2**20
# The curvature only sizes the solver's first step, so a few rows will do. A fit that separates the
# classes has almost none, which is no guide to the loss under noise.
_CURVATURE_ROWS, _LEAST_CURVATURE = 500, 0.01


class _Penalty(NamedTuple):
    """What is added to the mean loss: ``l1 * |w|_1 + l2 * |w|^2 / 2``."""

    l1: float
    l2: float


class _Start(NamedTuple):
    """Where the solver starts, and what it should know of the loss there."""

    coefs: np.ndarray
    intercept: np.ndarray
    centre: np.ndarray
    """The mean of each column, or zeros if there is no intercept to make up for it."""
    variances: np.ndarray
    curvature: float
    """The mean second derivative of the loss in a score."""


def refit_logistic(model: Any, training: Training) -> None:
    """Set the coefficients and the intercept of a fitted LogisticRegression."""
    total = training.loss_weights.sum()
    weights, penalty = training.loss_weights / total, _read_penalty(model, total)
    bit_means = training.rows.gather_by_state(weights)[1]
    start = _start(model, training, weights, bit_means)

    n_rows = 1 / (weights @ weights)  # As many rows of equal weight would be as informative.
    tol = model.tol * _TOLERANCE_FACTOR * np.sqrt(max(_MANY_ROWS / n_rows, 1))
    rows_per_column = n_rows / (len(start.centre) + 1)
    # Tuned to balance the bias from fading out frequencies against the variance from keeping them.
    max_gain = max(20, 6 * rows_per_column**0.4)
    given = np.eye(len(model.classes_))[training.labels]
    for fraction in _RETREATS / (1 + _ROWS_FOR_HALF / rows_per_column):
        rates = np.where(training.rates < 0, fraction * training.rates, training.rates)
        memberships = weights[:, None] * (given + fraction * (training.memberships - given))
        objective = _Objective(training, rates, memberships, max_gain)
        # The products are small, and numpy's threads would fight those of scipy's solver.
        with _thread_pools().limit(limits=1, user_api="blas"):
            coefs, intercept = _minimize(objective, penalty, start, model.fit_intercept, tol)
        if objective.latest >= _LOWEST_LOSS:
            break
    if model.fit_intercept:  # The columns' means are well known, so they are corrected in full.
        intercept = intercept + (training.columns.mean(bit_means, rates) - start.centre) @ coefs
    model.coef_, model.intercept_ = coefs.T, intercept


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # Finding them takes milliseconds.


def _read_penalty(model: Any, total_weight: float) -> _Penalty:
    """Before scikit-learn 1.8 ``penalty`` says which kind it is, and from then on ``l1_ratio``."""
    kind = getattr(model, "penalty", "elasticnet")
    is_tuned = isinstance(model, LogisticRegressionCV)
    C = np.mean(model.C_ if is_tuned else model.C)
    l1_ratio = np.ravel(model.l1_ratio_ if is_tuned else model.l1_ratio)[0] or 0
    l1_ratio = {"l1": 1, "l2": 0}.get(kind, l1_ratio)
    strength = 0 if kind is None else 1 / (C * total_weight)
    return _Penalty(strength * l1_ratio, strength * (1 - l1_ratio))


def _start(model: Any, training: Training, weights: np.ndarray, bit_means: np.ndarray) -> _Start:
    """The plain fit, shrunk as it would be to keep its probabilities under normal noise."""
    coefs, rows = model.coef_.T.astype(float), training.rows
    bit_weights, offsets = training.columns.on_bits(coefs, model.intercept_)
    score_variance = np.mean(np.maximum(training.rates, 0).mean(axis=0) @ bit_weights**2)
    shrinkage = 1 / np.sqrt(1 + score_variance * np.pi / 8)  # By the probit approximation.
    sample = rows.take(slice(None, None, 1 + rows.n_rows // _CURVATURE_ROWS))
    chances = special.expit(shrinkage * (sample.dot(bit_weights) + offsets))
    return _Start(
        shrinkage * coefs,
        shrinkage * np.broadcast_to(model.intercept_, coefs.shape[1]),
        training.columns.mean(bit_means, training.rates) * model.fit_intercept,
        _variances(training, weights, bit_means),
        max(np.mean(chances * (1 - chances)), _LEAST_CURVATURE),
    )


def _variances(training: Training, weights: np.ndarray, bit_means: np.ndarray) -> np.ndarray:
    """Roughly the variance of each column under flips, which only sets the solver's units."""
    levels, rates = training.plain.levels, np.maximum(training.rates, 0)
    flip_chances = rates[0] * (1 - bit_means) + rates[1] * bit_means
    variances = np.bincount(levels.bit_columns, flip_chances * levels.bit_values**2)
    if levels.widths.max() == 1:  # The mean of a bit gives its variance.
        variances += np.abs(bit_means * (1 - bit_means)) * levels.bit_values**2
    else:
        means = levels.origin + np.bincount(levels.bit_columns, bit_means * levels.bit_values)
        for part in chunks(len(weights), _CHUNK_BITS * len(weights) // (1 + training.bits.size)):
            values = levels.from_bits(training.bits[part]).astype(float)
            gaps = (values, -means) if sparse.issparse(values) else (values - means, 0 * means)
            variances += np.maximum(OffsetTable(*gaps).square_sums(weights[part]), 0)
    return variances * training.scaling[1] ** 2


class _ClassPair(NamedTuple):
    """The two-class loss of the rows that belong to either of two classes.

    For a score s of the second class, a row's loss is ``log(2 cosh(s / 2))`` plus s / 2 if it is of
    the first class, or minus s / 2 if not. That linear part needs only sums over the rows.
    """

    contrast: np.ndarray
    """The combination of the model's scores that gives s."""
    rows: BitRows
    row_weights: np.ndarray
    linear_by_bits: np.ndarray
    linear_by_offset: float


class _Objective:
    """The mean loss as a function of the coefficients and the intercept.

    ``memberships[row, class]`` holds the row's weight in the mean. It and ``rates`` may be
    negative, to undo noise in the training rows.
    """

    def __init__(
        self, training: Training, rates: np.ndarray, memberships: np.ndarray, max_gain: float
    ) -> None:
        self.columns = training.columns
        self.rates, self.max_gain, self.latest = rates, max_gain, np.inf
        n_classes, read_as_one = memberships.shape[1], [rates[0], 1 - rates[1]]
        scores = np.eye(n_classes)[1:] if n_classes == 2 else np.eye(n_classes)
        self.pairs = []
        for first, second in combinations(range(n_classes), 2):
            members = np.flatnonzero((memberships[:, first] != 0) | (memberships[:, second] != 0))
            rows = training.rows.take(members)
            in_first, in_second = memberships[members, first], memberships[members, second]
            slopes = (in_first - in_second) / 2
            by_bits = (rows.gather_by_state(slopes) * read_as_one).sum(axis=0)
            contrast = scores[:, second] - scores[:, first]
            self.pairs.append(
                _ClassPair(contrast, rows, in_first + in_second, by_bits, slopes.sum())
            )

    def __call__(
        self, coefs: np.ndarray, intercept: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, which is also kept as `latest`, and its gradient in the two arguments."""
        bit_weights, offsets = self.columns.on_bits(coefs, intercept)
        value, by_bits, by_intercept = 0.0, np.zeros_like(bit_weights), np.zeros_like(intercept)
        for contrast, rows, row_weights, linear_by_bits, linear_by_offset in self.pairs:
            weights, offset = bit_weights @ contrast, offsets @ contrast
            loss = expected_log_loss(weights, offset, rows, self.rates, row_weights, self.max_gain)
            value += loss.value + linear_by_bits @ weights + linear_by_offset * offset
            by_bits += np.outer(loss.by_weights + linear_by_bits, contrast)
            by_intercept += (loss.by_offset + linear_by_offset) * contrast
        self.latest = value
        by_coefs = self.columns.add_up(by_bits) + np.outer(self.columns.origin, by_intercept)
        return value, by_coefs, by_intercept


def _minimize(
    objective: _Objective, penalty: _Penalty, start: _Start, has_intercept: bool, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the intercept. Give up as soon as the loss is negative.

    The solver sees centred columns, in units in which the loss has a curvature of about 1. For an
    L1 penalty it sees each coefficient as a positive and a negative part.
    """
    (n_columns, n_scores), centre = start.coefs.shape, start.centre
    curvatures = start.curvature * start.variances + penalty.l2
    units = 1 / np.sqrt(np.where(curvatures > 0, curvatures, 1))[:, None]
    intercept_unit = has_intercept / np.sqrt(start.curvature)
    signs = np.array([1.0, -1.0] if penalty.l1 else [1.0])[:, None, None]

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = x[n_scores:].reshape(-1, n_columns, n_scores) * units
        coefs = (signs * parts).sum(axis=0)
        return parts, coefs, x[:n_scores] * intercept_unit - centre @ coefs

    def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        parts, coefs, intercept = unpack(x)
        loss, by_coefs, by_intercept = objective(coefs, intercept)
        loss += penalty.l1 * parts.sum() + penalty.l2 * np.sum(coefs**2) / 2
        by_coefs += penalty.l2 * coefs - np.outer(centre, by_intercept)
        by_parts = (signs * by_coefs + penalty.l1) * units
        return loss, np.append(by_intercept * intercept_unit, by_parts)

    def stop_if_negative(_: np.ndarray) -> None:
        if objective.latest < _LOWEST_LOSS:
            raise StopIteration

    parts = signs * start.coefs / units
    mean_scores = (start.intercept + centre @ start.coefs) * np.sqrt(start.curvature)
    first = np.append(mean_scores, np.maximum(parts, 0) if penalty.l1 else parts)
    is_signed = (np.arange(len(first)) < n_scores) | (not penalty.l1)
    # Unless all bounds are finite, L-BFGS-B scales its first step to length 1 and wastes the units.
    far = np.finfo(np.float32).max.item()
    gtol = tol / np.sqrt(start.curvature)  # For columns of unit variance.
    result = optimize.minimize(
        loss_and_gradient,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-far * is_signed, far),
        callback=stop_if_negative,
        options={"maxiter": _MAX_ITERATIONS, "gtol": gtol, "ftol": 1e-10},
    )
    if result.nit >= _MAX_ITERATIONS:
        message = "The logistic fit under noise did not converge. A smaller C will help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return unpack(result.x)[1:]
