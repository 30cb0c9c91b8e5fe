"""Tests of whether many terms, none of them significant alone, have an effect together.

The coefficients are taken to be normal, with variances of ``scale * weights``, and the hypothesis
to reject is that the scale is 0. Both tests return an estimate of the scale. That is 0 unless it
is significant at `alpha` and the terms promise `min_gain` nats on each new row.
"""

import numpy as np
from scipy import special

from sklearn_noisy.learners._core import Reals
from sklearn_noisy.learners.boosting._score_test import ScoreTest
from sklearn_noisy.learners.boosting._terms import MIN_VARIANCE, Design, centred

_SCALES = np.geomspace(1e-4, 10, 50)  # from effects that no table shows to those that separate it
_N_PROBES = 16  # They estimate the deviation of the joint statistic to within a fifth, at worst.


def scale_by_likelihood(
    test: ScoreTest, design: Design, weights: Reals, alpha: float, min_gain: float
) -> float:
    """Test a few terms by the likelihood ratio of the best scale.

    This also sees an effect that lies in a small difference between correlated terms.
    """
    (gradients, _, _), regression = test.adjusted(design)
    variances = test.residuals.variances[0]
    values = np.array(list(design.values()))
    for row, coefs in zip(values, regression.T, strict=True):
        row -= test.given.scores(coefs)[0]
    # Where one row makes up most of a term, the term's gradient is far from normal. Such a row's
    # own squared gradient stands in for its variance, so that an outlier is no evidence.
    squares = centred(values, variances) ** 2 * variances
    leverages = (squares / (squares.sum(axis=1, keepdims=True) + MIN_VARIANCE)).max(axis=0)
    variances = variances + leverages * np.maximum(_squared_gradients(test) - variances, 0)
    values *= np.sqrt(np.outer(weights, variances))

    # Along the principal axes of the terms, the gradients are independent.
    information, axes = np.linalg.eigh(values @ values.T)
    observed = (np.sqrt(weights) * gradients @ axes) ** 2 / _dispersion(test)
    signals = np.outer(_SCALES, np.maximum(information, 0))
    chi_squares = (np.outer(_SCALES, observed) / (1 + signals) - np.log1p(signals)).sum(axis=1)
    best = chi_squares.argmax()
    is_significant = chi_squares[best] > 0 and special.chdtrc(1, chi_squares[best]) / 2 < alpha
    gain = (signals[best] ** 2 / (1 + signals[best])).sum() / 2
    is_worthwhile = gain >= min_gain * test.X.counts.sum()
    return float(_SCALES[best]) if is_significant and is_worthwhile else 0.0


def scale_by_moments(
    test: ScoreTest, design: Design, weights: Reals, alpha: float, min_gain: float
) -> float:
    """Test any number of terms by the weighted sum of their squared gradients.

    This is the sequence kernel association test. It needs no matrix of terms by terms.
    """
    if not len(weights):
        return 0.0
    (gradients, variances, _), regression = test.adjusted(design)
    observed = float(weights @ gradients**2 / _dispersion(test))
    expected = float(weights @ variances)

    def is_significant(half_variance: float) -> bool:
        """Approximate the sum by a multiple of a chi-square with the same two moments."""
        factor = expected / half_variance
        return observed > expected and special.chdtrc(factor * expected, factor * observed) < alpha

    # The sum varies least if the terms are independent. Random combinations show how much more.
    half_variance = float(weights**2 @ variances**2)
    if not is_significant(half_variance):
        return 0.0
    probed, row_variances = 0.0, test.residuals.variances[0]
    for signs in np.random.default_rng(0).choice([-1, 1], (_N_PROBES, len(weights))):
        coefs = signs * np.sqrt(weights)
        probe = centred(design.scores(coefs) - test.given.scores(regression @ coefs), row_variances)
        probed += float(weights @ design.dot(probe * row_variances) ** 2) / _N_PROBES
    half_variance = max(half_variance, probed)
    scale = (observed - expected) / half_variance
    is_worthwhile = scale * (observed - expected) / 2 >= min_gain * test.X.counts.sum()
    return scale if is_worthwhile and is_significant(half_variance) else 0.0


def _squared_gradients(test: ScoreTest) -> Reals:
    """Return each row's observed counterpart of its variance."""
    return test.residuals.gradients[0] ** 2 / test.X.counts


def _dispersion(test: ScoreTest) -> float:
    """Return by how much surprising rows inflate every squared gradient, which is no evidence."""
    expected = test.residuals.variances.sum() + MIN_VARIANCE
    return max(1.0, _squared_gradients(test).sum() / expected)
