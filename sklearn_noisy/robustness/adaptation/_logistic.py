"""Logistic regression that minimises the expected log loss under flips of the stored bits.

With several classes the loss is summed over the pairs of a row's class and each rival. That bounds
the multinomial loss from above and has the same minimum if the model is right, and each term is a
two-class loss, whose expectation is exact.
"""

import warnings
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import ThreadpoolController

from sklearn_noisy.loss import BitRows, chunks
from sklearn_noisy.robustness.adaptation._log_loss import expected_log_loss
from sklearn_noisy.robustness.adaptation._moments import AffineColumns, Shifted
from sklearn_noisy.robustness.adaptation._training import Training

_MAX_ITERATIONS = 1000
# Rows for each column at which half of the training noise is undone.
_ROWS_FOR_HALF = 10
_CHUNK_BITS = 2**18
# The curvature only sizes the solver's first step, so a few rows will do. A fit that separates the
# classes has almost none, which is no guide to the loss under noise.
_CURVATURE_ROWS, _LEAST_CURVATURE = 500, 0.01


class Penalty(NamedTuple):
    """What is added to the mean loss: ``l1 * |w|_1 + l2 * |w|^2 / 2``."""

    l1: float
    l2: float


class Start(NamedTuple):
    """Where the solver starts, and what it should know of the loss there."""

    coefs: np.ndarray
    bias: np.ndarray
    centre: np.ndarray
    """The mean of each column, or zeros if there is no intercept to make up for it."""
    variances: np.ndarray
    curvature: float
    """The mean second derivative of the loss in a score."""


def refit_logistic(model: Any, training: Training) -> None:
    """Set the coefficients and the intercept of a fitted LogisticRegression."""
    columns, total = training.columns, training.class_weighted.sum()
    weights, penalty = training.class_weighted / total, _read_penalty(model, total)
    rows, given = BitRows.from_matrix(training.bits), np.eye(len(model.classes_))[training.labels]
    bit_means = rows.gather_by_state(weights)[1]
    centre = columns.mean(bit_means, training.rates)
    start = _start(model, training, rows, centre, _variances(training, weights, bit_means))

    # Undoing noise adds variance, so few rows get only a part of the correction. The part tends
    # to 1 as rows are added, and shrinks if the corrected loss turns out to be impossible.
    rows_a_column = 1 / (weights @ weights) / (len(centre) + 1)
    gain = max(20, 6 * rows_a_column**0.4)  # Balances its bias against its variance.
    for part in np.append(0.7 ** np.arange(6), 0) / (1 + _ROWS_FOR_HALF / rows_a_column):
        rates = np.where(training.rates < 0, part * training.rates, training.rates)
        memberships = weights[:, None] * (given + part * (training.memberships - given))
        objective = ExpectedLogLoss(rows, columns, rates, memberships, gain)
        # The products are small, and numpy's threads would fight those of scipy's solver.
        with _thread_pools().limit(limits=1, user_api="blas"):
            fitted = minimise(objective, penalty, start, model.fit_intercept, model.tol)
        if fitted:
            break
    assert fitted is not None  # With no part undone, the loss cannot be negative.
    coefs, bias = fitted
    drift = columns.mean(bit_means, rates) - centre  # The columns' means are corrected in full.
    model.coef_, model.intercept_ = coefs.T, bias + model.fit_intercept * drift @ coefs


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # Finding them takes milliseconds.


def _read_penalty(model: Any, total_weight: float) -> Penalty:
    """Before version 1.8 ``penalty`` says which kind it is, and from then on ``l1_ratio`` does."""
    kind = getattr(model, "penalty", "elasticnet")
    is_tuned = isinstance(model, LogisticRegressionCV)
    C = np.mean(model.C_ if is_tuned else model.C)
    ratio = np.ravel(model.l1_ratio_ if is_tuned else model.l1_ratio)[0] or 0
    ratio, strength = {"l1": 1, "l2": 0}.get(kind, ratio), (kind is not None) / (C * total_weight)
    return Penalty(strength * ratio, strength * (1 - ratio))


def _variances(training: Training, weights: np.ndarray, bit_means: np.ndarray) -> np.ndarray:
    """Roughly the variance of each column under flips, which only sets the solver's units."""
    matrix, flips = training.columns.matrix, np.maximum(training.rates, 0)
    by_bit = flips[0] * (1 - bit_means) + flips[1] * bit_means
    if matrix.shape[0] == matrix.shape[1]:
        return (by_bit + np.abs(bit_means * (1 - bit_means))) @ matrix**2
    variances, n_rows = by_bit @ matrix**2, len(weights)
    for part in chunks(n_rows, _CHUNK_BITS * n_rows // (1 + training.bits.size)):
        table = Shifted(training.bits[part] @ matrix, -bit_means @ matrix)
        variances += np.maximum(table.squares(weights[part]), 0)
    return variances


def _start(
    model: Any, training: Training, rows: BitRows, centre: np.ndarray, variances: np.ndarray
) -> Start:
    """The plain fit, shrunk as it would be to keep its probabilities under normal noise."""
    origin, matrix = training.columns
    coefs = model.coef_.T.astype(float)
    steps = matrix @ coefs
    noise = np.mean(np.maximum(training.rates, 0).mean(axis=0) @ steps**2)
    shrinkage = 1 / np.sqrt(1 + noise * np.pi / 8)
    sample = rows.take(slice(None, None, 1 + rows.n_rows // _CURVATURE_ROWS))
    scores = sample.sum_by_state(np.stack([0 * steps, steps])) + origin @ coefs + model.intercept_
    chances = special.expit(shrinkage * scores)
    curvature = max(np.mean(chances * (1 - chances)), _LEAST_CURVATURE)
    bias = shrinkage * np.broadcast_to(model.intercept_, coefs.shape[1])
    return Start(shrinkage * coefs, bias, centre * model.fit_intercept, variances, curvature)


@dataclass
class ExpectedLogLoss:
    """The mean loss as a function of the weights of the columns.

    ``memberships[row, class]`` holds the row's weight in the mean. It and ``rates`` may be
    negative, to undo noise in the training rows.
    """

    rows: BitRows
    columns: AffineColumns
    rates: np.ndarray
    memberships: np.ndarray
    max_gain: float

    def __post_init__(self) -> None:
        n_classes = self.memberships.shape[1]
        classes = np.eye(n_classes)[1:] if n_classes == 2 else np.eye(n_classes)
        self.n_scores = len(classes)
        self._pairs, read_as_one = [], [self.rates[0], 1 - self.rates[1]]
        for first, second in combinations(range(n_classes), 2):
            members = np.flatnonzero(self.memberships[:, [first, second]].any(axis=1))
            rows = self.rows.take(members)
            own, other = self.memberships[members].T[[first, second]]
            # log(1 + exp(s)) is log(2 cosh(s / 2)) + s / 2. The linear part needs only mean bits.
            excess = (own - other) / 2
            mean_bits = (rows.gather_by_state(excess) * read_as_one).sum(axis=0)
            contrast = classes[:, second] - classes[:, first]
            self._pairs.append((contrast, rows, own + other, mean_bits, excess.sum()))

    def __call__(
        self, weights: np.ndarray, bias: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, and its gradient in the weights and in the bias."""
        origin, matrix = self.columns
        bit_weights, offsets = matrix @ weights, bias + origin @ weights
        value, by_bits, by_bias = 0.0, np.zeros_like(bit_weights), np.zeros_like(bias)
        for contrast, rows, row_weights, mean_bits, excess in self._pairs:
            pair, offset = bit_weights @ contrast, offsets @ contrast
            scores = rows.sum_by_state(np.stack([0 * pair, pair])) + offset
            loss = expected_log_loss(pair, rows, scores, self.rates, row_weights, self.max_gain)
            value += loss.value + mean_bits @ pair + excess * offset
            by_pair = loss.by_weights + rows.gather_by_state(loss.by_scores)[1] + mean_bits
            by_bits += np.outer(by_pair, contrast)
            by_bias += (loss.by_scores.sum() + excess) * contrast
        return value, matrix.T @ by_bits + np.outer(origin, by_bias), by_bias


def minimise(
    objective: ExpectedLogLoss, penalty: Penalty, start: Start, has_intercept: bool, tol: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the coefficients and the bias, or None if the loss went below 0, as no true loss can.

    The solver sees centred columns, in units in which the loss has a curvature of about 1, and for
    an L1 penalty each coefficient as a positive and a negative part.
    """
    n_scores, centre, latest = objective.n_scores, start.centre, [np.inf]
    curvatures = start.curvature * start.variances + penalty.l2
    units = 1 / np.sqrt(np.where(curvatures > 0, curvatures, 1))[:, None]
    bias_unit = has_intercept / np.sqrt(start.curvature)
    signs = np.array([1.0, -1.0] if penalty.l1 else [1.0])

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = x[n_scores:].reshape(-1, len(centre), n_scores) * units
        coefs = np.tensordot(signs, parts, 1)
        return parts, coefs, x[:n_scores] * bias_unit - centre @ coefs

    def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        parts, coefs, bias = unpack(x)
        latest[0], by_coefs, by_bias = objective(coefs, bias)
        by_coefs += penalty.l2 * coefs - np.outer(centre, by_bias)
        by_parts = (np.multiply.outer(signs, by_coefs) + penalty.l1) * units
        loss = latest[0] + penalty.l1 * parts.sum() + penalty.l2 * np.sum(coefs**2) / 2
        return loss, np.append(by_bias * bias_unit, by_parts)

    def stop_below_zero(_: np.ndarray) -> None:
        if latest[0] < -1e-5:
            raise StopIteration

    parts = np.multiply.outer(signs, start.coefs / units)
    mean_scores = (start.bias + centre @ start.coefs) * np.sqrt(start.curvature)
    first = np.append(mean_scores, np.maximum(parts, 0) if penalty.l1 else parts)
    is_signed = (np.arange(len(first)) < n_scores) | (not penalty.l1)
    # Only between finite bounds does L-BFGS-B trust the units with its first step.
    far = np.finfo(np.float32).max.item()
    result = optimize.minimize(
        loss_and_gradient,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(-far * is_signed, far),
        callback=stop_below_zero,
        # The tolerance is the plain fit's, for columns of unit variance.
        options={"maxiter": _MAX_ITERATIONS, "gtol": tol / np.sqrt(start.curvature), "ftol": 1e-10},
    )
    if result.nit >= _MAX_ITERATIONS:
        message = "The logistic fit under noise did not converge. A smaller C will help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return None if latest[0] < -1e-5 else unpack(result.x)[1:]
