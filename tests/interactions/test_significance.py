"""The null model and the test of a set, against regressions on the rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from sklearn_noisy.interactions._background import principal_axes
from sklearn_noisy.interactions._levels import FactorColumns, PackedLevels
from sklearn_noisy.interactions._ridge import fit_ridge
from sklearn_noisy.interactions._significance import NullModel, _best_of_two, log_chi2_tail


def packed(X):
    table = PackedLevels.empty(*X.shape, 3)
    table.write(slice(None), X.T.astype(np.int8))
    return FactorColumns(table)


def result_for(X, y, is_binary, covariates=None):
    fixed = np.column_stack([np.ones(len(y)), *([] if covariates is None else [covariates])])
    model = NullModel(fit_ridge(fixed, np.zeros((len(y), 1)), y, is_binary))
    return model.test(packed(X), np.arange(X.shape[1])[None])[0]


def lower_terms(X):
    subsets = itertools.combinations(range(X.shape[1]), X.shape[1] - 1)
    cells = [X[:, subset] @ 3 ** np.arange(len(subset)) for subset in subsets]
    return np.column_stack([cell[:, None] == np.unique(cell) for cell in cells]).astype(float)


def logistic(design, y):
    def loss(coef):
        z = design @ coef
        return np.logaddexp(0, z).sum() - y @ z, (special.expit(z) - y) @ design

    fit = optimize.minimize(loss, np.zeros(design.shape[1]), jac=True)
    return 2 * fit.fun, fit.x[-1]


@pytest.mark.parametrize("r", [2, 3])
def test_binary_product_is_the_likelihood_ratio_on_complete_rows(r):
    rng = np.random.default_rng(r)
    X = rng.binomial(2, 0.4, (3000, r))
    y = 1.0 * (rng.random(3000) < special.expit(0.2 * X[:, 0] + 0.7 * (X - 0.8).prod(axis=1) - 2))
    X[rng.random(X.shape) < 0.02 + 0.1 * y[:, None]] = -1
    result, known = result_for(X, y, True), (X >= 0).all(axis=1)
    X, y = X[known], y[known]
    without, _ = logistic(lower_terms(X), y)
    deviance, effect = logistic(np.column_stack([lower_terms(X), X.prod(axis=1)]), y)
    assert result["n_rows"] == known.sum()
    assert result["by_product"]
    assert result["effect"] == pytest.approx(effect, rel=0.01)
    bartlett = 1 + 0.4 * (np.linalg.matrix_rank(lower_terms(X)) + 1) / (len(y) * y.var())
    assert 0 < result["log_p"] - stats.chi2.logsf((without - deviance) / bartlett, 1) < np.log(2)


def test_measured_product_is_least_squares_given_a_correlated_covariate():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.4, (4000, 2))
    covariate = X.prod(axis=1) + 1.5 * rng.normal(size=4000)
    y = 10 * (covariate + 0.3 * X.prod(axis=1) + rng.normal(size=4000))
    coef = np.linalg.lstsq(np.column_stack([lower_terms(X), covariate, X.prod(axis=1)]), y)[0]
    assert result_for(X, y, False, covariate)["effect"] == pytest.approx(coef[-1], rel=1e-3)


def test_duplicates_of_a_column_have_nothing_to_test():
    X = np.repeat(np.random.default_rng(0).binomial(2, 0.4, (500, 1)), 2, axis=1)
    result = result_for(X, 1.0 * (X[:, 0] == 1), True)
    assert result["log_p"] == 0
    assert np.isnan(result["effect"])


@pytest.mark.parametrize("is_binary", [True, False])
def test_two_extreme_rows_in_a_cell_are_no_finding(is_binary):
    rng = np.random.default_rng(0)
    X = np.zeros((4000, 2), int)
    X[:200, 0] = X[198:400, 1] = 1
    y = 1.0 * (rng.random(4000) < 0.02) if is_binary else rng.lognormal(size=4000)
    y[198:200] = 1 if is_binary else np.quantile(y, 0.995)
    assert result_for(X, y, is_binary)["log_p"] > np.log(1e-6)  # A score test gives under 1e-15.


def test_the_better_of_two_tests_has_a_uniform_p_value():
    rng = np.random.default_rng(0)
    product, rest = rng.chisquare(1, 40_000), rng.chisquare(3, 40_000)
    log_p = np.minimum(stats.chi2.logsf(product, 1), stats.chi2.logsf(product + rest, 4))
    assert stats.kstest(np.exp(_best_of_two(log_p, np.full(40_000, 4))), "uniform").pvalue > 0.01


def test_tails_do_not_underflow():
    x = np.array([5.0, 1300, 1500, 1e5])
    assert_allclose(log_chi2_tail(x, np.full(4, 4)), np.log1p(x / 2) - x / 2, rtol=1e-6)


@pytest.mark.parametrize("n_columns", [30, 3000])
def test_the_background_holds_the_populations(n_columns):
    rng = np.random.default_rng(0)
    population = np.arange(120) % 2
    X = rng.binomial(2, rng.uniform(0.1, 0.9, (2, n_columns))[population])
    axes = principal_axes(packed(X), rng)
    relationship = stats.zscore(X) @ stats.zscore(X).T / n_columns
    assert np.abs(axes @ axes.T - relationship).mean() < (1e-5 if n_columns == 30 else 0.04)
