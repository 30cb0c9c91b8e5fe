"""Changing a fitted model's parameters to suit the noise in its features and labels."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import linear_model, naive_bayes
from sklearn.base import clone, is_classifier

from sklearn_noisy._tables import column_names
from sklearn_noisy.encoding.formats import MAX_WIDTH, name_column
from sklearn_noisy.robustness.adaptation._logistic import refit_logistic
from sklearn_noisy.robustness.adaptation._moments import check_width, reliabilities
from sklearn_noisy.robustness.adaptation._replicates import refit_on_copies
from sklearn_noisy.robustness.adaptation._training import Training
from sklearn_noisy.robustness.readers import only_scales

_LEAST_SQUARES = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
)
# Wider least-squares problems are solved by conjugate gradients, unless noise has to be undone.
_MAX_DIRECT_COLUMNS = 512


def refit(training: Training, rng: np.random.Generator) -> None:
    """Set the parameters of the model's final estimator, in place."""
    (transformers, final), levels = training.model.chain, training.model.levels
    # A float cannot add up the bits of a wider integer without losing the low ones.
    is_affine = levels.is_affine & (levels.widths <= MAX_WIDTH)
    if only_scales(transformers) and is_affine.all():
        if isinstance(final, _LEAST_SQUARES) and not getattr(final, "positive", False):
            return _refit_least_squares(final, training)
        if isinstance(final, linear_model.LogisticRegression):
            return refit_logistic(final, training)
        if isinstance(final, naive_bayes.GaussianNB):
            return _refit_gaussian(final, training)
        if isinstance(final, naive_bayes.MultinomialNB | naive_bayes.ComplementNB):
            return _refit_counts(final, clone(final), training, 0, np.inf)
    if not transformers and levels.is_plain and levels.n_bits == len(levels.widths):
        if isinstance(final, naive_bayes.BernoulliNB) and _reads_stored_bits(final, training):
            counter = clone(final).set_params(binarize=None)
            return _refit_counts(final, counter, training, levels.low, levels.high)
        if isinstance(final, naive_bayes.CategoricalNB) and levels.is_bits:
            return _refit_categorical(final, training)
    if not training.eta and np.all(training.rates >= 0):
        return refit_on_copies(final, training, rng)
    if not is_affine.all():
        column = int(is_affine.argmin())
        place = name_column(column, column_names(training.model.X))
        raise ValueError(
            "train_eps and train_eta need columns that are sums of their bits: even levels, or "
            f"integers of up to 32 bits. {place} is stored as {levels.describe(column)}."
        )
    raise ValueError(
        "train_eps and train_eta need LinearRegression, Ridge, RidgeClassifier, "
        f"LogisticRegression or naive Bayes, alone or behind scalers; got {final!r}."
    )


def _reads_stored_bits(model: Any, training: Training) -> bool:
    levels = training.model.levels
    if model.binarize is None:
        return levels.is_bits
    return bool(np.all((levels.low <= model.binarize) & (levels.high > model.binarize)))


def _refit_least_squares(model: Any, training: Training) -> None:
    """The expected squared loss is that of the mean features plus sum(variance * weight^2)."""
    if is_classifier(model):
        targets = (2 * training.memberships - 1)[:, -len(np.atleast_2d(model.coef_)) :]
    else:
        targets = training.y.reshape(len(training.y), -1).astype(float)
    total = training.class_weighted.sum()
    weights = training.class_weighted / total
    centre = training.moments.means.gather(weights) * model.fit_intercept
    level = weights @ targets * model.fit_intercept
    means, variances = (
        training.moments.means.centred(centre),
        training.moments.variances.gather(weights),
    )
    products = means.gather(weights[:, None] * (targets - level))

    alphas = np.broadcast_to(getattr(model, "alpha_", getattr(model, "alpha", 0)), level.shape)
    coefs, noise = np.empty_like(products), np.maximum(-variances, 0)
    for alpha in np.unique(alphas):
        ridge, outputs = np.maximum(variances, 0) + alpha / total, np.flatnonzero(alphas == alpha)
        if noise.any() or len(centre) <= _MAX_DIRECT_COLUMNS:
            check_width(len(centre))
            basis, reliable = reliabilities(means.gram(weights) + np.diag(ridge), noise, weights)
            coefs[:, outputs] = basis / reliable @ (basis.T @ products[:, outputs])
            continue
        normal = LinearOperator(
            (len(centre),) * 2, lambda w, r=ridge: means.gather(weights * means.times(w)) + r * w
        )
        scaling = sparse.diags_array(1 / np.maximum(means.squares(weights) + ridge, 1e-150))
        for output in outputs:
            coefs[:, output] = cg(normal, products[:, output], rtol=1e-9, M=scaling)[0]
    model.coef_ = coefs.T.reshape(model.coef_.shape)
    if model.fit_intercept:
        model.intercept_ = (level - centre @ coefs).reshape(np.shape(model.intercept_))[()]


def _class_row_weights(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in each class's mean, and the classes' sizes."""
    weighted = training.weights[:, None] * training.memberships
    if np.any(weighted.sum(axis=0) < 0):
        raise ValueError(
            f"A class is rarer in y than flips at train_eta={training.eta} alone would make it."
        )
    counts = np.maximum(weighted.sum(axis=0), 1e-300)
    return weighted / counts, counts


def _refit_counts(model: Any, counter: Any, training: Training, low: Any, high: Any) -> None:
    """Naive Bayes needs only each class's mean row, so it is fitted on those."""
    weights, counts = _class_row_weights(training)
    means = np.clip(training.moments.means.gather(weights).T, low, high) - low
    means /= np.where(np.isfinite(high), high - low, 1)
    counter.fit(means, model.classes_, sample_weight=counts)
    for name in ("class_count_", "class_log_prior_", "feature_count_", "feature_log_prob_"):
        setattr(model, name, getattr(counter, name))


def _refit_categorical(model: Any, training: Training) -> None:
    settings = {name: getattr(model, name) for name in ("alpha", "fit_prior", "class_prior")}
    _refit_counts(model, naive_bayes.BernoulliNB(binarize=None, **settings), training, 0, 1)
    ones, log_chances = vars(model).pop("feature_count_").T, model.feature_log_prob_.T
    model.category_count_ = list(np.stack([model.class_count_ - ones, ones], axis=-1))
    model.feature_log_prob_ = list(np.stack([np.log(-np.expm1(log_chances)), log_chances], axis=-1))
    model.n_categories_ = np.full(len(ones), 2)


def _refit_gaussian(model: Any, training: Training) -> None:
    weights, counts = _class_row_weights(training)
    means, noise = training.moments.means, training.moments.variances.gather(weights)
    centre = means.gather(weights).mean(axis=1)
    offsets = means.centred(centre).gather(weights)
    spreads = means.centred(centre).squares(weights) - offsets**2
    # What is left once the training noise is taken out is uncertain by this much.
    floor = np.maximum(-noise, 0) * np.minimum(np.linalg.norm(weights, axis=0), 1)
    model.theta_ = offsets.T + centre
    model.var_ = np.maximum(spreads + noise, floor).T + model.epsilon_
    model.class_count_ = counts
    if model.priors is None:
        model.class_prior_ = counts / counts.sum()
