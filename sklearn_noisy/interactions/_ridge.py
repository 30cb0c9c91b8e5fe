"""Linear and logistic regression with a ridge background, whose strength the data choose.

The coefficients of the background are taken as normal, with the variance that has the highest
marginal likelihood. The other columns are called fixed, as in a mixed model.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from sklearn_noisy._bits import aligned, whole_lanes

_VARIANCES = np.geomspace(1e-3, 30, 46)  # the candidates: in log odds, or relative to the noise
# These penalties only keep the fixed coefficients finite and unique.
_LINEAR_PENALTY, _LOGISTIC_PENALTY = 1e-7, 1e-2
_MIN_NOISE = 1e-8  # Less, as a fraction of the trait's variance, is rounding error.
_TUNING_STEPS = 3  # The variance has settled after so many Newton steps.
_MAX_NEWTON_STEPS = 30
_MAX_STEP_SIZE = 4.0  # in any row's log odds
_CONVERGED = 1e-3  # the gain in twice the log likelihood below which no further step is taken
_BLOCK_ROWS = 512  # So many rows at a time are held in double precision, and stay in the cache.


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


class _DesignMatrix(NamedTuple):
    """The matrix X of the fixed columns and the background's, which is never formed whole."""

    fixed: NDArray[np.float64]
    background: NDArray[np.float32]

    @property
    def n_fixed(self) -> int:
        return self.fixed.shape[1]

    @property
    def n_terms(self) -> int:
        return self.n_fixed + self.background.shape[1]

    def predict(self, coef: NDArray) -> NDArray[np.float64]:
        """Return ``X @ coef``."""
        fixed, shrunk = np.split(coef, [self.n_fixed])
        return self.fixed @ fixed + self.background @ shrunk.astype(np.float32)

    def normal_equations(self, weights: NDArray, residuals: NDArray) -> tuple[NDArray, NDArray]:
        """Return ``X.T @ diag(weights) @ X`` and ``X.T @ residuals``."""
        gram, score = np.zeros((self.n_terms, self.n_terms)), np.zeros(self.n_terms)
        for rows, block in self._blocks():
            score += block @ residuals[rows]
            block *= np.sqrt(weights[rows])
            gram += block @ block.T
        return gram, score

    def explained(self, weights: NDArray, cholesky: NDArray) -> NDArray[np.float32]:
        """Return `RidgeFit.explained`, given the lower factor of the penalised Gram matrix."""
        # Columns of zeros fill the rows up to whole vector registers, which are added faster.
        identity = np.eye(self.n_terms)
        inverse = np.zeros((whole_lanes(self.n_terms), self.n_terms))
        inverse[: self.n_terms] = linalg.solve_triangular(cholesky, identity, lower=True)
        explained = aligned((len(weights), len(inverse)), np.float32)
        for rows, block in self._blocks():
            block *= weights[rows]
            explained[rows] = block.T @ inverse.T
        return explained

    def _blocks(self) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Yield runs of rows, each with a transposed copy of its part of X."""
        for start in range(0, len(self.fixed), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            yield rows, np.concatenate([self.fixed[rows].T, self.background[rows].T])


def fit_ridge(fixed: NDArray, background: NDArray, y: NDArray, is_binary: bool) -> RidgeFit:
    """Fit y on the `fixed` columns, the first of which is ones, and shrunk `background` columns."""
    return (_fit_logistic if is_binary else _fit_linear)(_DesignMatrix(fixed, background), y)


def _fit_linear(design: _DesignMatrix, y: NDArray) -> RidgeFit:
    y, weights, n_free = y - y.mean(), np.ones(len(y)), len(y) - design.n_fixed
    penalty, floor = np.full(design.n_terms, _LINEAR_PENALTY), _MIN_NOISE * (y @ y)
    gram, score = design.normal_equations(weights, y)
    gains, log_determinants = _marginal_likelihood_terms(gram, score, penalty[: design.n_fixed])
    deviances = n_free * np.log(np.maximum(y @ y - gains, floor)) + log_determinants
    penalty[design.n_fixed :] = 1 / _VARIANCES[deviances.argmin()]
    cholesky = linalg.cholesky(gram + np.diag(penalty), lower=True)
    predictor = design.predict(linalg.cho_solve((cholesky, True), score))
    scale = np.sqrt(max(y @ (y - predictor), floor) / n_free)
    explained = design.explained(weights, cholesky)
    return RidgeFit(predictor, (y - predictor) / scale, weights, explained, scale, is_binary=False)


def _fit_logistic(design: _DesignMatrix, y: NDArray) -> RidgeFit:
    """Take Newton steps, and choose the variance on their linear models (Breslow and Clayton)."""
    coef, penalty = np.zeros(design.n_terms), np.full(design.n_terms, _LOGISTIC_PENALTY)
    coef[0] = special.logit(y.mean())
    for step in range(_MAX_NEWTON_STEPS + 1):
        predictor = design.predict(coef)
        chances = special.expit(predictor)
        weights = chances * special.expit(-predictor)
        gram, score = design.normal_equations(weights, y - chances)
        if step < _TUNING_STEPS:
            gains, log_determinants = _marginal_likelihood_terms(
                gram, score + gram @ coef, penalty[: design.n_fixed]
            )
            penalty[design.n_fixed :] = 1 / _VARIANCES[np.argmin(log_determinants - gains)]
        cholesky = linalg.cholesky(gram + np.diag(penalty), lower=True)
        gradient = score - penalty * coef
        change = linalg.cho_solve((cholesky, True), gradient)
        if step + 1 >= _TUNING_STEPS and change @ gradient < _CONVERGED:
            break
        coef += change / max(1, np.abs(design.predict(change)).max() / _MAX_STEP_SIZE)
    explained = design.explained(weights, cholesky)
    return RidgeFit(predictor, y - chances, weights, explained, scale=1.0, is_binary=True)


def _marginal_likelihood_terms(
    gram: NDArray, score: NDArray, fixed_penalty: NDArray
) -> tuple[NDArray, NDArray]:
    """For each of `_VARIANCES`, return the sum of squares explained and the log determinant.

    With the fixed columns projected out, one eigendecomposition serves all variances.
    """
    k = len(fixed_penalty)
    fixed = linalg.cho_factor(gram[:k, :k] + np.diag(fixed_penalty))
    slopes = linalg.cho_solve(fixed, gram[:k, k:])
    eigenvalues, axes = linalg.eigh(gram[k:, k:] - gram[k:, :k] @ slopes, driver="evd")
    scores = (score[k:] - score[:k] @ slopes) @ axes
    growth = 1 + np.outer(_VARIANCES, np.maximum(eigenvalues, 0))
    fixed_gain = score[:k] @ linalg.cho_solve(fixed, score[:k])
    return fixed_gain + _VARIANCES * (scores**2 / growth).sum(axis=1), np.log(growth).sum(axis=1)
