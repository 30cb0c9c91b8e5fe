import numpy as np
import pytest

from sklearn_noisy import SparseParityClassifier, find_parities

RNG = np.random.default_rng(0)
X = RNG.integers(2, size=(1000, 12))
WRONG = RNG.random(1000) < 0.1


def test_a_strong_column_does_not_fill_the_list():
    table = np.column_stack([X, np.random.default_rng(1).random((1000, 100)) < 0.03])
    y = np.where(X[:, 11], X[:, 0], X[:, 0] ^ (X[:, 1] ^ X[:, 2]) & X[:, 3] & X[:, 4]) ^ WRONG
    ranking = find_parities(table, y, 3, top=50, random_state=0)
    assert [parity.support for parity in ranking if 0 in parity.support] == [(0,)]


def test_missing_cells_are_a_finding_only_as_such():
    table = X.astype(float)
    table[X[:, 5] ^ WRONG == 1, 0] = np.nan
    ranking = find_parities(table[:, :5], X[:, 5], 2, alpha=0.01)
    assert [parity.formula for parity in ranking] == ["x0 is missing"]


@pytest.mark.parametrize("weights", [None, np.arange(1000) % 3, np.linspace(0.1, 1, 1000)])
def test_errors_leave_out_rows_with_a_missing_cell(weights):
    table = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    y, known = X[:, 0] ^ X[:, 1] ^ WRONG, ~np.isnan(table[:, :2]).any(axis=1)
    expected = np.average(WRONG[known], weights=None if weights is None else weights[known])
    (best,) = find_parities(table, y, 2, top=1, sample_weight=weights)
    assert (best.support, best.error) == ((0, 1), pytest.approx(expected, abs=1e-3))
    model = SparseParityClassifier(2).fit(table, y, weights)
    assert model.eta_ == pytest.approx(expected)
    np.testing.assert_allclose(model.predict_proba(table[~known]), 0.5, atol=0.06)


def test_a_function_of_genotypes_is_listed_once():
    genotypes = np.random.default_rng(0).binomial(2, 0.3, (1000, 5))
    ranking = find_parities(genotypes, (genotypes[:, 0] > 0) ^ WRONG, 2, top=20)
    assert ranking[0].formula == "x0>=1"
    assert [parity.error for parity in ranking].count(ranking[0].error) == 1
