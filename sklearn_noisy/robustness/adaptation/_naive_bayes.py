"""Naive Bayes under flips. It needs only the means, and perhaps the variances, in each class."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.naive_bayes import BernoulliNB

from sklearn_noisy.robustness.adaptation._training import Training


def refit_gaussian(model: Any, training: Training) -> None:
    """Set the parameters of a fitted GaussianNB."""
    weights, counts = _class_weights(training)
    centre = training.moments.mean_sums(weights).mean(axis=1)
    centred, noise = training.moments.centred_means(centre), training.moments.variance_sums(weights)
    class_means = centred.sums(weights)
    variances = centred.square_sums(weights) - class_means**2
    # What is left once the training noise is taken out is uncertain by this much.
    floor = np.maximum(-noise, 0) * np.minimum(np.linalg.norm(weights, axis=0), 1)
    model.theta_ = class_means.T + centre
    model.var_ = np.maximum(variances + noise, floor).T + model.epsilon_
    model.class_count_ = counts
    if model.priors is None:
        model.class_prior_ = counts / counts.sum()


def refit_multinomial(model: Any, training: Training) -> None:
    """Set the parameters of a fitted MultinomialNB or ComplementNB."""
    _refit_counts(model, clone(model), training, 0, np.inf)


def refit_bernoulli(model: Any, training: Training) -> None:
    """Set the parameters of a fitted BernoulliNB that reads each column's one stored bit."""
    levels = training.plain.levels
    _refit_counts(model, clone(model).set_params(binarize=None), training, levels.low, levels.high)


def refit_categorical(model: Any, training: Training) -> None:
    """Set the parameters of a CategoricalNB on 0/1 columns, where it equals a BernoulliNB."""
    settings = {name: getattr(model, name) for name in ("alpha", "fit_prior", "class_prior")}
    _refit_counts(model, BernoulliNB(binarize=None, **settings), training, 0, 1)
    ones, log_chances = vars(model).pop("feature_count_").T, model.feature_log_prob_.T
    model.category_count_ = list(np.stack([model.class_count_ - ones, ones], axis=-1))
    model.feature_log_prob_ = list(np.stack([np.log(-np.expm1(log_chances)), log_chances], axis=-1))
    model.n_categories_ = np.full(len(ones), 2)


def _refit_counts(model: Any, unfitted: Any, training: Training, low: Any, high: Any) -> None:
    """Fit `unfitted` on the mean row of each class, and give its parameters to `model`.

    A column that runs from `low` to a finite `high` is scaled to run from 0 to 1.
    """
    weights, counts = _class_weights(training)
    means = np.clip(training.moments.mean_sums(weights).T, low, high) - low
    means /= np.where(np.isfinite(high), high - low, 1)
    fitted = unfitted.fit(means, model.classes_, sample_weight=counts)
    for name in ("class_count_", "class_log_prior_", "feature_count_", "feature_log_prob_"):
        setattr(model, name, getattr(fitted, name))


def _class_weights(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in each class's mean, and the classes' sizes."""
    weighted = training.weights[:, None] * training.memberships
    if np.any(weighted.sum(axis=0) < 0):
        raise ValueError(
            f"A class is rarer in y than flips at train_eta={training.eta} alone would make it."
        )
    counts = np.maximum(weighted.sum(axis=0), 1e-300)
    return weighted / counts, counts
