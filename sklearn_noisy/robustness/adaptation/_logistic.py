"""Logistic regression that minimises the expected log loss under flips of the stored bits.

With several classes the loss is summed over the pairs of a row's class and each rival. That bounds
the multinomial loss from above and has the same minimum if the model is right, and each term is a
two-class loss, whose expectation is exact.
"""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import Rows, expected_log_loss

_MAX_ITERATIONS = 1000


class Penalty(NamedTuple):
    """What is added to the mean loss: ``l1 * |w|_1 + l2 * |w|^2 / 2``."""

    l1: float
    l2: float


@dataclass
class ExpectedLogLoss:
    """The mean loss as a function of the weights of the columns.

    ``memberships[row, class]`` holds the row's share of the mean. It and ``rates`` may be
    negative, to undo noise in the training rows.
    """

    rows: Rows
    levels: Levels
    rates: np.ndarray
    memberships: np.ndarray
    max_gain: float

    def __post_init__(self) -> None:
        levels = self.levels
        self._to_bits = levels.spread(levels.steps[levels.bit_columns] * 2.0**levels.bit_places)
        n_classes = self.memberships.shape[1]
        classes = np.eye(n_classes)[1:] if n_classes == 2 else np.eye(n_classes)
        self.n_scores = len(classes)
        self._pairs = []
        for first, second in combinations(range(n_classes), 2):
            members = np.flatnonzero(self.memberships[:, [first, second]].any(axis=1))
            rows, (own, other) = (
                self.rows.take(members),
                self.memberships[members].T[[first, second]],
            )
            # log(1 + exp(s)) is log(2 cosh(s / 2)) + s / 2. The linear part needs only mean bits.
            tilt = (own - other) / 2
            mean_bits = (rows.gather_by_state(tilt) * [self.rates[0], 1 - self.rates[1]]).sum(
                axis=0
            )
            contrast = classes[:, second] - classes[:, first]
            self._pairs.append((contrast, rows, own + other, mean_bits, tilt.sum()))

    def __call__(
        self, weights: np.ndarray, bias: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, and its gradient in the weights and in the bias."""
        bit_weights, offsets = self._to_bits @ weights, bias + self.levels.low @ weights
        value, by_bits, by_bias = 0.0, np.zeros_like(bit_weights), np.zeros_like(bias)
        for contrast, rows, shares, mean_bits, tilt in self._pairs:
            pair, offset = bit_weights @ contrast, offsets @ contrast
            scores = rows.sum_by_state(np.stack([0 * pair, pair])) + offset
            loss = expected_log_loss(pair, rows, scores, self.rates, shares, self.max_gain)
            value += loss.value + mean_bits @ pair + tilt * offset
            by_pair = loss.by_weights + rows.gather_by_state(loss.by_scores)[1] + mean_bits
            by_bits += np.outer(by_pair, contrast)
            by_bias += (loss.by_scores.sum() + tilt) * contrast
        return value, self._to_bits.T @ by_bits + np.outer(self.levels.low, by_bias), by_bias


def minimise(
    objective: ExpectedLogLoss,
    penalty: Penalty,
    centre: np.ndarray,
    variances: np.ndarray,
    has_intercept: bool,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the weights and the bias, or None if the loss went below 0, as no true loss can.

    The solver sees centred columns of unit variance, and for an L1 penalty each weight as a
    positive and a negative part.
    """
    n_scores, spreads = objective.n_scores, variances + 4 * penalty.l2
    units = 1 / np.sqrt(np.where(spreads > 0, spreads, 1))[:, None]
    signs = np.array([1.0, -1.0] if penalty.l1 else [1.0])
    centre, latest = centre * has_intercept, [np.inf]

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parts = x[n_scores:].reshape(-1, len(centre), n_scores) * units
        weights = np.tensordot(signs, parts, 1)
        return parts, weights, x[:n_scores] - centre @ weights

    def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        parts, weights, bias = unpack(x)
        latest[0], by_weights, by_bias = objective(weights, bias)
        by_weights += penalty.l2 * weights - np.outer(centre, by_bias)
        by_parts = (np.multiply.outer(signs, by_weights) + penalty.l1) * units
        loss = latest[0] + penalty.l1 * parts.sum() + penalty.l2 * np.sum(weights**2) / 2
        return loss, np.append(by_bias * has_intercept, by_parts)

    def stop_below_zero(_: np.ndarray) -> None:
        if latest[0] < -1e-5:
            raise StopIteration

    start = np.zeros(n_scores * (1 + len(signs) * len(centre)))
    lowest = np.where(np.arange(len(start)) < n_scores, -np.inf, 0)
    result = optimize.minimize(
        loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(lowest, np.inf) if penalty.l1 else None,
        callback=stop_below_zero,
        options={"maxiter": _MAX_ITERATIONS, "gtol": 1e-5, "ftol": 1e-10},
    )
    if result.nit >= _MAX_ITERATIONS:
        message = "The logistic fit under noise did not converge. A smaller C will help."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return None if latest[0] < -1e-5 else unpack(result.x)[1:]
