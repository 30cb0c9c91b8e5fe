"""Choosing how a fitted model is changed to suit the noise in its features and labels."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import naive_bayes
from sklearn.linear_model import LogisticRegression

from sklearn_noisy._tables import column_names
from sklearn_noisy.encoding.formats import MAX_WIDTH, Levels, name_column
from sklearn_noisy.robustness.adaptation import _naive_bayes
from sklearn_noisy.robustness.adaptation._comparison import scores_worse
from sklearn_noisy.robustness.adaptation._least_squares import is_least_squares, refit_least_squares
from sklearn_noisy.robustness.adaptation._logistic import refit_logistic
from sklearn_noisy.robustness.adaptation._replicates import refit_on_replicates
from sklearn_noisy.robustness.adaptation._training import Training
from sklearn_noisy.robustness.readers import StoredModel, only_scales

# Sets the parameters of a fitted final estimator.
_Refit = Callable[[Any, Training], None]


def refit_for_noise(training: Training, rng: np.random.Generator) -> tuple[Any, bool]:
    """Return the model for the noise, and whether it is adapted to the flips that lie ahead.

    If adapting would lower the score under those flips, the model is only corrected for the noise
    in its training data.
    """
    exact_refit = _exact_refit(training.plain)
    adapted = _refit(training, exact_refit, rng)
    is_linear = exact_refit in (refit_least_squares, refit_logistic)
    # R^2 is the loss of least squares itself, so there the adapted model is known to be better.
    if (is_linear and not adapted.is_classifier) or not np.any(training.rates > 0):
        return adapted.model, True
    unadapted = _refit(replace(training, rates=np.minimum(training.rates, 0)), exact_refit, rng)
    if scores_worse(adapted, unadapted, training, is_linear, rng):
        return unadapted.model, False
    return adapted.model, True


def _refit(training: Training, exact_refit: _Refit | None, rng: np.random.Generator) -> StoredModel:
    """The model whose final estimator minimises its expected training loss."""
    if not training.eta and not training.rates.any():
        return training.plain
    model = replace(training.plain, model=deepcopy(training.plain.model))
    if exact_refit is not None:
        exact_refit(model.chain.final, training)
    else:
        _check_nothing_to_undo(training)
        refit_on_replicates(model.chain.final, training, rng)
    return model


def _exact_refit(model: StoredModel) -> _Refit | None:
    """The function that fits the model's final estimator without sampling, if there is one."""
    (transformers, final), levels = model.chain, model.levels
    if only_scales(transformers) and _sums_its_bits(levels).all():
        if is_least_squares(final):
            return refit_least_squares
        if isinstance(final, LogisticRegression):
            return refit_logistic
        if isinstance(final, naive_bayes.GaussianNB):
            return _naive_bayes.refit_gaussian
        if isinstance(final, naive_bayes.MultinomialNB | naive_bayes.ComplementNB):
            return _naive_bayes.refit_multinomial
    if not transformers and levels.is_plain and levels.widths.max() == 1:
        if isinstance(final, naive_bayes.BernoulliNB) and _reads_stored_bits(final, levels):
            return _naive_bayes.refit_bernoulli
        if isinstance(final, naive_bayes.CategoricalNB) and levels.is_bits:
            return _naive_bayes.refit_categorical
    return None


def _sums_its_bits(levels: Levels) -> np.ndarray:
    # A float cannot add up the bits of a wider integer without losing the low ones.
    return levels.is_affine & (levels.widths <= MAX_WIDTH)


def _reads_stored_bits(model: naive_bayes.BernoulliNB, levels: Levels) -> bool:
    if model.binarize is None:
        return levels.is_bits
    return bool(np.all((levels.low <= model.binarize) & (levels.high > model.binarize)))


def _check_nothing_to_undo(training: Training) -> None:
    """Replicates can add noise to the training rows, but not take any away."""
    if not training.eta and np.all(training.rates >= 0):
        return
    model = training.plain
    if not (is_sum := _sums_its_bits(model.levels)).all():
        column = int(is_sum.argmin())
        subject = name_column(column, column_names(model.X))
        raise ValueError(
            "train_eps and train_eta need columns that are sums of their bits: even levels, or "
            f"integers of up to 32 bits. {subject} is stored as {model.levels.describe(column)}."
        )
    raise ValueError(
        "train_eps and train_eta need LinearRegression, Ridge, RidgeClassifier, "
        f"LogisticRegression or naive Bayes, alone or behind scalers; got {model.chain.final!r}."
    )
