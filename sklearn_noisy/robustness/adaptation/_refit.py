"""Changing a fitted model's parameters to suit the noise in its features and labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn import linear_model, naive_bayes
from sklearn.base import clone, is_classifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import Rows, check_noisy_size, noisy_copies
from sklearn_noisy.robustness.adaptation._logistic import ExpectedLogLoss, Penalty, minimise
from sklearn_noisy.robustness.adaptation._moments import (
    Moments,
    check_width,
    reliabilities,
)
from sklearn_noisy.robustness.readers import StoredModel, only_scales

_LEAST_SQUARES = (
    linear_model.LinearRegression,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
)
# A model with no closed form is fitted on this many noisy copies of each row.
_N_COPIES = 16
# Wider least-squares problems are solved by conjugate gradients, unless noise has to be undone.
_MAX_DIRECT_COLUMNS = 512
# Rows for each column at which logistic regression undoes half of the training noise.
_ROWS_FOR_HALF = 10


@dataclass
class Training:
    """A model that was fitted as usual, the data that it saw, and the noise to allow for."""

    model: StoredModel
    bits: Any
    y: np.ndarray
    weights: np.ndarray
    rates: np.ndarray
    """The net flip rates from a training row to a test row."""
    eta: float

    @cached_property
    def levels(self) -> Levels:
        """The levels of the columns as the final estimator sees them."""
        low, high = self.model.scaled_range()
        return replace(self.model.levels, low=low, high=high)

    @cached_property
    def moments(self) -> Moments:
        return Moments.from_bits(self.bits, self.levels, self.rates)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.model.encode_outputs(self.y)[:, 0].astype(int)

    @cached_property
    def memberships(self) -> np.ndarray:
        """An unbiased estimate of each row's true class, one-hot."""
        n_classes = len(self.model.model.classes_)
        stray = self.eta / max(n_classes - 1, 1)
        return (np.eye(n_classes)[self.labels] - stray) / (1 - self.eta - stray)

    @cached_property
    def class_weighted(self) -> np.ndarray:
        class_weight = getattr(self.model.chain.final, "class_weight", None)
        if class_weight == "balanced":
            totals = np.bincount(self.labels, self.weights)
            return self.weights * totals.mean() / np.maximum(totals, 1e-300)[self.labels]
        return self.weights * (compute_sample_weight(class_weight, self.y) if class_weight else 1)


def refit(training: Training, rng: np.random.Generator) -> None:
    """Set the parameters of the model's final estimator, in place."""
    transformers, final = training.model.chain
    if only_scales(transformers) and training.model.levels.is_plain:
        if isinstance(final, _LEAST_SQUARES) and not getattr(final, "positive", False):
            return _refit_least_squares(final, training)
        if isinstance(final, linear_model.LogisticRegression):
            return _refit_logistic(final, training)
        if isinstance(final, naive_bayes.GaussianNB):
            return _refit_gaussian(final, training)
        if isinstance(final, naive_bayes.MultinomialNB | naive_bayes.ComplementNB):
            return _refit_counts(final, clone(final), training, 0, np.inf)
    levels = training.model.levels
    if not transformers and levels.n_bits == len(levels.widths):
        if isinstance(final, naive_bayes.BernoulliNB) and _reads_stored_bits(final, training):
            counter = clone(final).set_params(binarize=None)
            return _refit_counts(final, counter, training, levels.low, levels.high)
        if isinstance(final, naive_bayes.CategoricalNB) and levels.is_bits:
            return _refit_categorical(final, training)
    if training.eta or np.any(training.rates < 0):
        raise ValueError(
            "train_eps and train_eta need LinearRegression, Ridge, RidgeClassifier, "
            f"LogisticRegression or naive Bayes, alone or behind scalers; got {final!r}."
        )
    return _refit_on_copies(final, training, rng)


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
    shares = training.class_weighted / total
    centre = training.moments.means.gather(shares) * model.fit_intercept
    level = shares @ targets * model.fit_intercept
    means, variances = (
        training.moments.means.centred(centre),
        training.moments.variances.gather(shares),
    )
    products = means.gather(shares[:, None] * (targets - level))

    alphas = np.broadcast_to(getattr(model, "alpha_", getattr(model, "alpha", 0)), level.shape)
    weights, noise = np.empty_like(products), np.maximum(-variances, 0)
    for alpha in np.unique(alphas):
        ridge, outputs = np.maximum(variances, 0) + alpha / total, np.flatnonzero(alphas == alpha)
        if noise.any() or len(centre) <= _MAX_DIRECT_COLUMNS:
            check_width(len(centre))
            basis, reliable = reliabilities(means.gram(shares) + np.diag(ridge), noise, shares)
            weights[:, outputs] = basis / reliable @ (basis.T @ products[:, outputs])
            continue
        normal = LinearOperator(
            (len(centre),) * 2, lambda w, r=ridge: means.gather(shares * means.times(w)) + r * w
        )
        scaling = sparse.diags_array(1 / np.maximum(means.squares(shares) + ridge, 1e-150))
        for output in outputs:
            weights[:, output] = cg(normal, products[:, output], rtol=1e-9, M=scaling)[0]
    model.coef_ = weights.T.reshape(model.coef_.shape)
    if model.fit_intercept:
        model.intercept_ = (level - centre @ weights).reshape(np.shape(model.intercept_))[()]


def _logistic_penalty(model: Any, total_weight: float) -> Penalty:
    """Before version 1.8 ``penalty`` says which kind it is, and from then on ``l1_ratio`` does."""
    kind = getattr(model, "penalty", "elasticnet")
    C = np.mean(model.C_ if hasattr(model, "C_") else model.C)
    ratio = np.ravel(model.l1_ratio_ if hasattr(model, "l1_ratio_") else model.l1_ratio)[0] or 0
    ratio, strength = {"l1": 1, "l2": 0}.get(kind, ratio), (kind is not None) / (C * total_weight)
    return Penalty(strength * ratio, strength * (1 - ratio))


def _refit_logistic(model: Any, training: Training) -> None:
    total, (means, noise) = training.class_weighted.sum(), training.moments
    shares, penalty = training.class_weighted / total, _logistic_penalty(model, total)
    centre = means.gather(shares)
    variances = means.centred(centre).squares(shares) + np.maximum(noise.gather(shares), 0)
    rows, given = Rows.from_matrix(training.bits), np.eye(len(model.classes_))[training.labels]

    # Undoing noise adds variance, so few rows get only a part of the correction. The part tends
    # to 1 as rows are added, and shrinks if the corrected loss turns out to be impossible.
    rows_a_column = 1 / (shares @ shares) / (len(centre) + 1)
    gain = max(20, 6 * rows_a_column**0.4)  # Balances its bias against its variance.
    for part in np.append(0.7 ** np.arange(6), 0) / (1 + _ROWS_FOR_HALF / rows_a_column):
        rates = np.where(training.rates < 0, part * training.rates, training.rates)
        memberships = shares[:, None] * (given + part * (training.memberships - given))
        objective = ExpectedLogLoss(rows, training.levels, rates, memberships, gain)
        if fitted := minimise(objective, penalty, centre, variances, model.fit_intercept):
            break
    assert fitted is not None  # With no part undone, the loss cannot be negative.
    weights, bias = fitted
    # The columns' means are corrected in full.
    drift = Moments.from_bits(training.bits, training.levels, rates).means.gather(shares) - centre
    model.coef_, model.intercept_ = weights.T, bias + model.fit_intercept * drift @ weights


def _class_shares(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share in each class's mean, and the classes' sizes."""
    weighted = training.weights[:, None] * training.memberships
    if np.any(weighted.sum(axis=0) < 0):
        raise ValueError(
            f"A class is rarer in y than flips at train_eta={training.eta} alone would make it."
        )
    counts = np.maximum(weighted.sum(axis=0), 1e-300)
    return weighted / counts, counts


def _refit_counts(model: Any, counter: Any, training: Training, low: Any, high: Any) -> None:
    """Naive Bayes needs only each class's mean row, so it is fitted on those."""
    shares, counts = _class_shares(training)
    means = np.clip(training.moments.means.gather(shares).T, low, high) - low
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
    shares, counts = _class_shares(training)
    means, noise = training.moments.means, training.moments.variances.gather(shares)
    centre = means.gather(shares).mean(axis=1)
    offsets = means.centred(centre).gather(shares)
    spreads = means.centred(centre).squares(shares) - offsets**2
    # What is left once the training noise is taken out is uncertain by this much.
    floor = np.maximum(-noise, 0) * np.minimum(np.linalg.norm(shares, axis=0), 1)
    model.theta_ = offsets.T + centre
    model.var_ = np.maximum(spreads + noise, floor).T + model.epsilon_
    model.class_count_ = counts
    if model.priors is None:
        model.class_prior_ = counts / counts.sum()


def _refit_on_copies(model: Any, training: Training, rng: np.random.Generator) -> None:
    stored, rows = training.model, Rows.from_matrix(training.bits)
    remedy = "Least squares, logistic regression and naive Bayes adapt without noisy copies."
    check_noisy_size(rows, training.rates, _N_COPIES, remedy)
    X = stored.chain.transform(stored.decode(noisy_copies(rows, training.rates, _N_COPIES, rng)))
    options = {}
    if has_fit_parameter(model, "sample_weight"):  # The penalty then keeps its strength.
        options["sample_weight"] = training.weights.repeat(_N_COPIES) / _N_COPIES
    model.fit(X, training.y.repeat(_N_COPIES, axis=0), **options)
