import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_noisy import ParityFeatures, find_parities
from sklearn_noisy.datasets import make_sparse_parity


def fit(X, y, sample_weight=None, **parameters):
    return ParityFeatures(**{"random_state": 0, **parameters}).fit(X, y, sample_weight)


def two_interactions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.binomial(2, 0.29, (3000, 15))).add_prefix("g")
    chance = 0.1 + 0.5 * ((X.g1 > 0) ^ (X.g4 > 0)) + 0.25 * ((X.g7 > 0) ^ (X.g9 > 0))
    return X, rng.random(3000) < chance


def test_a_weak_interaction_comes_before_variants_of_a_strong_one():
    features = fit(*two_interactions())
    names = features.get_feature_names_out().tolist()
    assert names[:2] == ["(g1>=1) XOR (g4>=1)", "(g7>=1) XOR (g9>=1)"]
    assert features.n_significant_ == 2
    assert features.p_values_[:2].max() < 1e-10 < 0.01 < features.p_values_[2:].min()
    assert features.support_.tolist() == [1, 4, 7, 9]


def test_columns_are_the_named_xors_and_all_differ():
    X, y = two_interactions()
    features = fit(X, y, n_components=30)
    bits = features.encoder_.transform(X)
    expected = np.column_stack([bits[:, parity].sum(axis=1) % 2 for parity in features.parities_])
    assert_array_equal(features.transform(X), expected)
    assert np.unique(expected ^ expected[0], axis=1).shape[1] == 30


def test_the_first_p_value_is_that_of_find_parities():
    X, y = make_sparse_parity(300, 20, eta=0.25, random_state=0)
    assert np.log10(fit(X, y).p_values_[0]) == pytest.approx(
        find_parities(X, y, 3)[0].log10_p_value
    )


def test_filling_costs_a_pipeline_little():
    X, y, truth = make_sparse_parity(3000, 100, eta=0.2, return_truth=True, random_state=0)
    pipeline = make_pipeline(ParityFeatures(random_state=0), LogisticRegression())
    assert pipeline.fit(X[:1000], y[:1000]).score(X[1000:], truth.y_clean[1000:]) > 0.98


def test_a_rare_bit_does_not_ride_on_a_real_parity():
    X, y, truth = make_sparse_parity(500, 10, 2, eta=0.2, return_truth=True, random_state=0)
    lucky = np.isin(np.arange(500), np.flatnonzero(y != truth.y_clean)[:2])
    X = np.column_stack([X, lucky])
    assert len(find_parities(X, y, 3)[0].support) == 3
    assert_array_equal(fit(X, y).parities_[0], truth.support)


def test_every_class_gets_its_interaction():
    X = np.random.default_rng(0).integers(2, size=(1500, 20))
    y = np.where(X[:, 0] ^ X[:, 1], "a", np.where(X[:, 5] ^ X[:, 6] ^ X[:, 7], "b", "c"))
    y[0] = "lone"
    names = fit(X, y, n_components=2).get_feature_names_out()
    assert names.tolist() == ["x0 XOR x1", "x5 XOR x6 XOR x7"]


def test_random_labels_give_columns_that_are_not_significant():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(300, 20)), rng.integers(2, size=300)
    features = fit(X, y)
    assert features.n_significant_ == 0
    assert_allclose(features.p_values_, [parity.p_value for parity in find_parities(X, y, 3)])
    assert features.transform(X).any(axis=0).all()


@pytest.mark.parametrize(
    ("X", "n_real"), [([[0, 0], [0, 1], [1, 0], [1, 1]], 3), ([[1, 1]] * 4, 0)]
)
def test_too_few_parities_are_padded_with_zeros(X, n_real):
    features = fit(X * 10, [0, 1, 1, 0] * 10, n_components=5)
    assert features.transform(X).any(axis=0).tolist() == [True] * n_real + [False] * (5 - n_real)
    assert features.get_feature_names_out()[-2:].tolist() == ["unused3", "unused4"]
    assert features.p_values_[-1] == 1


def test_names_follow_input_features():
    features = fit([[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10, n_components=1)
    assert features.get_feature_names_out(["a", "b c"]).tolist() == ["a XOR (b c)"]


def test_whole_weights_are_repeated_rows():
    X, y = two_interactions()
    weights = np.random.default_rng(0).integers(3, size=len(y))
    rows = np.random.default_rng(1).permutation(np.arange(len(y)).repeat(weights))
    weighted, repeated = fit(X, y, weights), fit(X.iloc[rows], y.iloc[rows])
    assert_array_equal(weighted.get_feature_names_out(), repeated.get_feature_names_out())
    assert_allclose(weighted.p_values_, repeated.p_values_)


def test_running_out_of_time_still_gives_every_column():
    X, y = make_sparse_parity(500, 100, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert fit(X, y, max_time=1e-6).transform(X).shape == (500, 10)


@pytest.mark.parametrize("missing_at_fit", [False, True])
def test_an_unknown_cell_gives_the_chance_of_a_one(missing_at_fit):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(2000) < 0.2, "b": rng.choice(["no", "yes"], 2000)})
    y, X = X.a ^ (X.b == "yes"), X.astype({"a": float})
    X.loc[np.arange(2000) < 100 * missing_at_fit, "a"] = np.nan
    weights = np.where(X.a == 1, 1, 2)
    features = fit(X, y, weights, n_components=1)
    a = np.average(X.a.fillna(0), weights=weights * X.a.notna())
    b = np.average(X.b == "yes", weights=weights)
    new = pd.DataFrame({"a": [1, np.nan, np.nan, 1, np.nan], "b": ["no", "no", "yes", "?", None]})
    expected = [1, a, 1 - a, 1 - b, a * (1 - b) + b * (1 - a)]
    assert_allclose(features.transform(new)[:, 0], expected, atol=1e-3)
    assert features.transform(new[:1]).dtype == np.uint8


def test_a_pipeline_is_unsure_where_a_cell_is_missing():
    X, y, truth = make_sparse_parity(2000, 20, return_truth=True, random_state=0)
    pipeline = make_pipeline(ParityFeatures(random_state=0), LogisticRegression()).fit(X, y)
    gaps = np.where(np.arange(20) == truth.support[0], np.nan, X)
    assert_allclose(pipeline.predict_proba(gaps), 0.5, atol=0.15)


def test_a_feature_that_reads_missing_cells_stays_exact():
    X = np.random.default_rng(0).choice([0, 1, np.nan], (500, 3))
    values = fit(X, np.isnan(X[:, 1]), n_components=1).transform(X)
    assert_array_equal(values[:, 0], np.isnan(X[:, 1]))
