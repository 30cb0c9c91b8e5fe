"""Linear and logistic regression with a ridge background, whose strength the evidence chooses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

# The background's variance, in log odds or relative to the noise
_VARIANCES = np.geomspace(1e-3, 30, 46)
# The precision of the other coefficients: it only keeps them finite and unique.
_FIXED_PENALTY = {True: 1e-2, False: 1e-7}
_TUNED_STEPS = 3  # The variance has settled after this many Newton steps.
_MAX_STEPS = 30
_MAX_MOVE = 4.0  # in any row's log odds, in one step
_MIN_NOISE = 1e-8  # Less, as a fraction of the trait's variance, is rounding error.


class RidgeFit(NamedTuple):
    """A fitted model, with its residuals in units of `scale`.

    Under it the residuals have the covariance ``diag(weights) - explained @ explained.T``.
    """

    predictor: NDArray[np.float64]
    residuals: NDArray[np.float64]
    weights: NDArray[np.float64]
    explained: NDArray[np.float32]
    scale: float
    is_binary: bool


def fit_ridge(fixed: NDArray, background: NDArray, y: NDArray, is_binary: bool) -> RidgeFit:
    """Fit y on the `fixed` columns, the first of which is ones, and shrunk `background` columns."""
    design = np.column_stack([fixed, background])
    fit = _fit_logistic if is_binary else _fit_linear
    penalty = np.full(design.shape[1], _FIXED_PENALTY[is_binary])
    predictor, residuals, weights, factor, scale = fit(design, y, penalty, fixed.shape[1])
    design *= weights[:, None]
    explained = linalg.solve_triangular(factor, design.T, lower=True, overwrite_b=True).T
    explained = explained.astype(np.float32, order="C")
    return RidgeFit(predictor, residuals, weights, explained, scale, is_binary)


def _fit_linear(design: NDArray, y: NDArray, penalty: NDArray, n_fixed: int) -> tuple:
    y = y - y.mean()
    gram, score, n_free = design.T @ design, y @ design, len(y) - n_fixed
    gains, log_determinants = _evidence_terms(gram, score, penalty[:n_fixed])
    floor = _MIN_NOISE * (y @ y)
    squares = np.maximum(y @ y - gains, floor)
    penalty[n_fixed:] = 1 / _VARIANCES[np.argmin(n_free * np.log(squares) + log_determinants)]
    factor = linalg.cholesky(gram + np.diag(penalty), lower=True)
    predictor = design @ linalg.cho_solve((factor, True), score)
    scale = np.sqrt(max(y @ (y - predictor), floor) / n_free)
    return predictor, (y - predictor) / scale, np.ones(len(y)), factor, scale


def _fit_logistic(design: NDArray, y: NDArray, penalty: NDArray, n_fixed: int) -> tuple:
    """Take Newton steps, and choose the variance on their linear models (Breslow and Clayton)."""
    coef = np.zeros(design.shape[1])
    coef[0] = special.logit(y.mean())
    for step in range(_MAX_STEPS + 1):
        predictor = design @ coef
        chances = special.expit(predictor)
        weights = chances * special.expit(-predictor)
        rooted = design * np.sqrt(weights)[:, None]
        gram, score = rooted.T @ rooted, (y - chances) @ design
        if step < _TUNED_STEPS:
            gains, log_determinants = _evidence_terms(gram, score + gram @ coef, penalty[:n_fixed])
            penalty[n_fixed:] = 1 / _VARIANCES[np.argmax(gains - log_determinants)]
        factor = linalg.cholesky(gram + np.diag(penalty), lower=True)
        gradient = score - penalty * coef
        change = linalg.cho_solve((factor, True), gradient)
        if step + 1 >= _TUNED_STEPS and change @ gradient < 1e-3:
            break
        coef += change / max(1, np.abs(design @ change).max() / _MAX_MOVE)
    return predictor, y - chances, weights, factor, 1.0


def _evidence_terms(gram: NDArray, score: NDArray, fixed_penalty: NDArray) -> tuple:
    """For each variance, return the sum of squares explained and the price in log determinant."""
    k = len(fixed_penalty)
    fixed = linalg.cho_factor(gram[:k, :k] + np.diag(fixed_penalty))
    slopes = linalg.cho_solve(fixed, gram[:k, k:])
    spreads, axes = linalg.eigh(gram[k:, k:] - gram[k:, :k] @ slopes, driver="evd")
    scores = (score[k:] - score[:k] @ slopes) @ axes
    growth = 1 + np.outer(_VARIANCES, np.maximum(spreads, 0))
    fixed_gain = score[:k] @ linalg.cho_solve(fixed, score[:k])
    return fixed_gain + _VARIANCES * (scores**2 / growth).sum(axis=1), np.log(growth).sum(axis=1)
