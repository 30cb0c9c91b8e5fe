"""Least squares under flips of the stored bits.

The expected squared loss is that of the mean features, plus each feature's variance times the
square of its coefficient. So flips act as a ridge penalty, and undoing them as a negative one.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import linear_model
from sklearn.base import is_classifier

from sklearn_noisy.robustness.adaptation._moments import OffsetTable
from sklearn_noisy.robustness.adaptation._training import Training

_LEAST_SQUARES = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
)
# Wider problems are solved by conjugate gradients, unless noise has to be undone.
_MAX_DIRECT_COLUMNS = 512
# The most columns for which a covariance matrix is formed.
_MAX_COVARIANCE_COLUMNS = 4096


def is_least_squares(model: Any) -> bool:
    """Whether `refit_least_squares` serves this final estimator."""
    return isinstance(model, _LEAST_SQUARES) and not getattr(model, "positive", False)


def refit_least_squares(model: Any, training: Training) -> None:
    """Set the coefficients and the intercept of a fitted model."""
    targets = training.targets
    if is_classifier(model):  # -1/+1 for each class, or of two classes only for the second.
        targets = (2 * training.memberships - 1)[:, -len(np.atleast_2d(model.coef_)) :]
    total = training.loss_weights.sum()
    weights, moments = training.loss_weights / total, training.moments
    centre = moments.mean_sums(weights) * model.fit_intercept
    target_means = weights @ targets * model.fit_intercept
    means, variances = moments.centred_means(centre), moments.variance_sums(weights)
    products = means.sums(weights[:, None] * (targets - target_means))

    alphas = np.broadcast_to(getattr(model, "alpha_", getattr(model, "alpha", 0)), targets.shape[1])
    coefs, undone = np.empty_like(products), np.maximum(-variances, 0)
    for alpha in np.unique(alphas):
        ridge, outputs = np.maximum(variances, 0) + alpha / total, np.flatnonzero(alphas == alpha)
        if undone.any() or len(centre) <= _MAX_DIRECT_COLUMNS:
            coefs[:, outputs] = _solve_directly(means, weights, ridge, undone, products[:, outputs])
        else:
            coefs[:, outputs] = _solve_iteratively(means, weights, ridge, products[:, outputs])
    model.coef_ = coefs.T.reshape(model.coef_.shape)
    if model.fit_intercept:
        model.intercept_ = (target_means - centre @ coefs).reshape(np.shape(model.intercept_))[()]


def _solve_directly(
    table: OffsetTable,
    weights: np.ndarray,
    ridge: np.ndarray,
    undone: np.ndarray,
    products: np.ndarray,
) -> np.ndarray:
    """Solve ``(gram + diag(ridge - undone)) @ coefs = products``.

    By chance some direction can seem to be all noise, and undoing that would divide by zero. So
    the fraction of a direction's variance that is kept, its reliability, is held above its
    sampling error, which vanishes as rows are added.
    """
    if len(ridge) > _MAX_COVARIANCE_COLUMNS:
        raise ValueError(
            f"Correcting this model for train_eps needs the covariance of all {len(ridge)} "
            f"columns, and the limit is {_MAX_COVARIANCE_COLUMNS}. Naive Bayes has no such limit."
        )
    covariance = table.gram(weights) + np.diag(ridge)
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, axes = linalg.eigh(covariance / np.outer(scales, scales))
    is_nonzero = variances > 1e-12 * variances.max()
    # Uncorrelated directions of unit variance.
    basis = axes[:, is_nonzero] / np.sqrt(variances[is_nonzero]) / scales[:, None]
    if not undone.any():
        return basis @ (basis.T @ products)
    noise_fractions, rotation = linalg.eigh(basis.T * undone @ basis)
    sampling_error = min(np.sqrt(len(undone) * weights @ weights), 0.5)
    basis, reliabilities = basis @ rotation, np.clip(1 - noise_fractions, sampling_error, 1)
    return basis / reliabilities @ (basis.T @ products)


def _solve_iteratively(
    table: OffsetTable, weights: np.ndarray, ridge: np.ndarray, products: np.ndarray
) -> np.ndarray:
    """Solve ``(gram + diag(ridge)) @ coefs = products`` without forming the Gram matrix."""
    normal = LinearOperator(
        (len(ridge),) * 2, lambda coefs: table.sums(weights * table.dot(coefs)) + ridge * coefs
    )
    jacobi = sparse.diags_array(1 / np.maximum(table.square_sums(weights) + ridge, 1e-150))
    return np.column_stack([cg(normal, each, rtol=1e-9, M=jacobi)[0] for each in products.T])
