import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from sklearn_noisy import BoostedParityRegressor, NothingFoundWarning
from sklearn_noisy.metrics import noise_loss_report

X = np.random.default_rng(0).integers(2, size=(2000, 30))
NOISE = np.random.default_rng(1).normal(size=2000)
PLANTED = {(0,): 1.0, (1, 2): -2.0, (3, 4, 5): 1.5, (1, 6, 7): 0.8}


def signs(bits, table=X):
    return 2.0 * (table[:, list(bits)].sum(axis=1) % 2) - 1


CLEAN = 3 + sum(coef * signs(bits) for bits, coef in PLANTED.items())


def fit(X, y, sample_weight=None):
    return BoostedParityRegressor(random_state=0).fit(X, y, sample_weight)


@pytest.mark.parametrize("noise", [0, 0.01, 1, 2])
def test_planted_terms_are_recovered(noise):
    model = fit(X, CLEAN + noise * NOISE)
    found = {term.bits: term.coef for term in model.terms_}
    assert found == pytest.approx(PLANTED, abs=1e-4 + noise / 10)
    assert model.intercept_ == pytest.approx(3, abs=1e-4 + noise / 10)
    assert model.noise_scale_ == pytest.approx(noise, rel=0.05, abs=1e-4)
    assert model.support_.tolist() == list(range(8))


def test_chance_terms_far_below_the_real_ones_are_dropped():
    rng = np.random.default_rng(704)
    table, sizes = rng.integers(2, size=(3000, 300)), [1, 2, 2, 3, 3, 3, 4, 4, 4, 4]
    planted = {tuple(sorted(rng.choice(300, size, replace=False).tolist())) for size in sizes}
    y = sum(rng.uniform(0.5, 1.5) * (table[:, term].sum(axis=1) % 2 * 2 - 1) for term in planted)
    model = BoostedParityRegressor(r=4, random_state=0).fit(table, y + rng.normal(size=3000))
    assert {term.columns for term in model.terms_} == planted


def test_the_written_sum_is_the_model():
    model = fit(X, CLEAN + NOISE)
    value = float(re.match(r"y = (\S+)", model.formula_)[1])
    for coef, parity in re.findall(r"(\S+) \[(.*?)\]", model.formula_):
        value += float(coef) * signs(map(int, re.findall(r"\d+", parity)))
    assert_allclose(value, model.predict(X), atol=0.03)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_estimators_ > 1
    assert_array_equal(stages[-1], model.predict(X))


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), (-1, 1e9)])
def test_units_do_not_matter(scale, shift):
    y = CLEAN + NOISE
    rescaled = (fit(X, scale * y + shift).predict(X) - shift) / scale
    assert_allclose(rescaled, fit(X, y).predict(X), atol=0.01)


def test_a_far_intercept_is_written_in_full():
    assert fit(X, CLEAN + 123456).formula_.startswith("y = 123459 ")


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy"])
def test_random_targets_seldom_give_a_term(draw):
    rng = np.random.default_rng(0)
    table = rng.random((300, 20)) < np.linspace(0.01, 0.5, 20)
    assert sum(bool(fit(table, y).terms_) for y in getattr(rng, draw)(size=(30, 300))) <= 3


@pytest.mark.parametrize("y", [NOISE, np.full(2000, 0.1)])
def test_nothing_found_predicts_the_mean(y):
    with pytest.warns(NothingFoundWarning, match="predicts the mean"):
        assert_allclose(fit(X, y).predict(X), y.mean())


def test_a_curved_function_of_a_sum_gets_its_products():
    clean = special.expit(X[:, :8] @ np.linspace(1, 3, 8) - 10)
    model = fit(X[:400, :12], (clean + 0.05 * NOISE)[:400])
    assert model.score(X[400:, :12], clean[400:]) > 0.95


def test_a_numeric_column_is_fitted_smoothly():
    table = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (2000, 3)), columns=list("abc"))
    clean = 2 * table.a + np.abs(table.b)
    model = fit(table[:1000], (clean + 0.3 * NOISE)[:1000])
    assert model.score(table[1000:], clean[1000:]) > 0.99
    assert model.support_.tolist() == [0, 1]


def test_targets_as_users_hold_them():
    y = np.rint(CLEAN)
    expected = fit(X, y).predict(X)
    for target in y.tolist(), y.astype(np.int8), pd.Series(y, dtype="Int64"), pl.Series(y):
        assert_array_equal(fit(X, target).predict(X), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.append(np.nan, NOISE[1:]), "y contains NaN"),
        (np.append(np.inf, NOISE[1:]), "y contains infinity"),
        (np.ma.masked_less(NOISE, 0), "masked"),
        (["low", "high"] * 1000, "could not convert"),
        (X[:, :2], "1d array"),
        (NOISE[1:], "inconsistent numbers"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        fit(X, y)


def test_noise_loss_against_enumeration():
    model, eps = fit(X, CLEAN + NOISE), 0.05
    flips = np.zeros((256, 30), int)
    flips[:, :8] = np.arange(256)[:, None] >> np.arange(8) & 1
    chances = eps ** flips.sum(axis=1) * (1 - eps) ** (8 - flips.sum(axis=1))
    expected = [chances @ abs(model.predict(row ^ flips) - model.predict([row])) for row in X[:5]]
    report = noise_loss_report(model, X[:5], eps)
    assert report.method == "exact"
    assert_allclose(report.samples, expected)
