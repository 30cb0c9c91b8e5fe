"""The arithmetic of the additive booster, against dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.learners._core import encode_table
from sklearn_noisy.learners.boosting._joint_tests import scale_by_likelihood, scale_by_moments
from sklearn_noisy.learners.boosting._likelihoods import (
    NoisySoftmax,
    NormalErrors,
    label_probabilities,
)
from sklearn_noisy.learners.boosting._ramps import ColumnRamps
from sklearn_noisy.learners.boosting._score_test import ScoreTest
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import MIN_VARIANCE, Design, Ramp

N_ROWS = 2100
RNG = np.random.default_rng(0)
BITS = RNG.integers(2, size=(N_ROWS, 5), dtype=np.uint8)
WEIGHTS = RNG.uniform(1, 3, N_ROWS)
TERMS = [frozenset([0, 1]), Ramp((2, 3), (0.5, 1.5), 0, 1), frozenset([4]), frozenset([0, 3])]
VALUES = np.array(
    [
        2.0 * (BITS[:, 0] ^ BITS[:, 1]) - 1,
        BITS[:, 2:4] @ [0.5, 1.5] - 1,
        2.0 * BITS[:, 4] - 1,
        2.0 * (BITS[:, 0] ^ BITS[:, 3]) - 1,
    ]
)
MODEL = Sum(TERMS, np.array([0, 2, 2, 0]), RNG.normal(size=4), np.zeros(4), RNG.normal(size=3), 0.2)


def test_design_against_dense_arithmetic():
    design = MODEL.design(pack_columns(BITS), N_ROWS)
    scores = MODEL.intercepts[:, None] + np.eye(3)[MODEL.outputs].T * MODEL.coefs @ VALUES
    assert_allclose(list(design.values()), VALUES)
    assert_allclose(design.scores(MODEL.coefs, MODEL.intercepts), scores)
    assert_allclose(MODEL.scores(np.arange(5), pack_columns(BITS), N_ROWS), scores)
    cells = np.random.default_rng(1).random((3, N_ROWS))
    own = cells[MODEL.outputs]
    assert_allclose(design.dot(cells), (VALUES * own).sum(axis=1))
    covariances = np.cov(VALUES, aweights=WEIGHTS, ddof=0) * WEIGHTS.sum()
    assert_allclose(design.covariances(design, WEIGHTS), covariances)
    means, variances = design.moments(cells)
    assert_allclose(means, np.average(VALUES, axis=1, weights=own))
    assert_allclose(variances, ((VALUES - means[:, None]) ** 2 * own).sum(axis=1) + MIN_VARIANCE)


@pytest.mark.parametrize("change", [{1, 3}, {0, 1}, {1, 2}])
def test_changed_parities_are_merged(change):
    chosen, packed = [True, False, False, False], pack_columns(BITS)
    unmerged = MODEL._replace(terms=[TERMS[0] ^ change, *TERMS[1:]])
    merged = MODEL.with_changed(chosen, frozenset(change))
    assert len(set(merged.term_keys())) == len(merged.terms) == 3 + (change == {1, 2})
    assert_allclose(*(model.scores(np.arange(5), packed, N_ROWS) for model in (merged, unmerged)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_noisy_softmax_against_its_definition(n_classes):
    rng = np.random.default_rng(n_classes)
    labels, scores = rng.integers(n_classes, size=30), rng.normal(size=(n_classes, 30))
    weights, point = WEIGHTS[:30], np.append(scores, 0.2)

    def naive(point):
        clean = special.softmax(point[:-1].reshape(scores.shape), axis=0)[labels, np.arange(30)]
        return weights @ np.log(clean * (1 - point[-1]) + (1 - clean) * point[-1] / (n_classes - 1))

    likelihood = NoisySoftmax(labels, n_classes, None, weights)
    fits, gradients, noise_gradient = likelihood.evaluate(scores, 0.2, slice(None))
    assert fits.sum() == pytest.approx(naive(point))
    assert_allclose(
        np.append(gradients, noise_gradient), optimize.approx_fprime(point, naive), atol=1e-4
    )

    expected = sum(
        chances
        * NoisySoftmax(0 * labels + k, n_classes, None, weights).residuals(scores, 0.2)[0] ** 2
        for k, chances in enumerate(label_probabilities(scores, 0.2).T)
    )
    assert_allclose(likelihood.residuals(scores, 0.2).variances, expected / weights)


def score_test(table, y, terms):
    X = encode_table(table, target=y)
    likelihood = NormalErrors(y, X.counts)
    model = Sum.empty(likelihood).plus(terms, [0] * len(terms), np.zeros(len(terms)))
    return ScoreTest(
        model, 0, likelihood.residuals(np.full((1, len(y)), y.mean()), likelihood.noise), X
    )


def test_adjusted_gradients_are_those_of_least_squares():
    y = VALUES[0] + np.random.default_rng(1).normal(size=N_ROWS)
    table = np.column_stack([BITS, BITS[:, 0] ^ BITS[:, 1] ^ (WEIGHTS > 2.6)])
    test = score_test(table, y, TERMS[:2])
    (gradients, variances, _), _ = test.adjusted(Design.of([frozenset([5])], test.X.packed, N_ROWS))
    root, given = np.sqrt(test.residuals.variances[0]), np.vstack([VALUES[:2], np.ones(N_ROWS)])
    new = 2.0 * table[:, 5] - 1
    rest = new - np.linalg.lstsq((given * root).T, new * root)[0] @ given
    assert gradients[0] == pytest.approx(rest @ test.residuals.gradients[0], abs=0.5)
    assert variances[0] == pytest.approx(rest**2 @ root**2, rel=0.05)


@pytest.mark.parametrize("joint_test", [scale_by_moments, scale_by_likelihood])
def test_a_joint_test_keeps_alpha_on_correlated_bits(joint_test):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 1)) + 0.5 * rng.normal(size=(300, 30)) > 0
    passed = 0
    for y in rng.normal(size=(150, 300)):
        test = score_test(table, y, [])
        passed += joint_test(test, Design.of_bits(test.X.packed, 300), np.ones(30), 0.1, 0) > 0
    assert 5 <= passed <= 24


@pytest.mark.parametrize("transform", [np.negative, np.exp, np.rint])
def test_histograms_give_the_statistics_of_ramps(transform):
    rng = np.random.default_rng(0)
    column = np.where(rng.random(N_ROWS) < 0.1, np.nan, transform(rng.normal(0, 2, N_ROWS)))
    test = score_test(column[:, None], rng.normal(size=N_ROWS), [])
    column_ramps = ColumnRamps(test.X, 0)
    ramps = [column_ramps.ramp(index) for index in range(len(column_ramps.rises))]
    design = Design.of(ramps, test.X.packed, N_ROWS)
    counted = column_ramps.marginal(test.residuals.gradients[0], test.residuals.variances[0])
    assert_allclose(counted, test.marginal(design), rtol=1e-3, atol=1e-3)
    assert_allclose(design.ramps.min(axis=1), -1)
    assert_allclose(design.ramps.max(axis=1), 1)
