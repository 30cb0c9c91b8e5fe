"""Missing cells, in all three users of the parity search."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from sklearn_noisy import NothingFoundWarning, ParityFeatures, SparseParityClassifier, find_parities


def missing_in_cases(seed=0):
    """Column 0 is missing more often in cases, and its few zeros happen to be in cases too."""
    rng = np.random.default_rng(seed)
    X, y = rng.integers(2, size=(1000, 8)).astype(float), rng.random(1000) < 0.5
    X[:, 0] = np.where(rng.random(1000) < np.where(y, 0.4, 0.1), np.nan, 1)
    X[np.flatnonzero(y & (X[:, 0] == 1))[:3], 0] = 0
    return X, y


def test_missing_cells_do_not_pass_for_a_value():
    X, y = missing_in_cases()
    model = SparseParityClassifier(random_state=0).fit(X, y)
    assert model.formula_ == "x0 is missing"
    assert model.search_.complete
    assert [parity.formula for parity in find_parities(X, y, 3, top=1)] == ["x0 is missing"]
    features = ParityFeatures(random_state=0).fit(X, y)
    assert features.get_feature_names_out()[: features.n_significant_].tolist() == ["x0 is missing"]


def test_a_displaced_parity_is_found():
    X, y = missing_in_cases()
    X[:, 7] = (X[:, 6] == 1) ^ y ^ (np.random.default_rng(1).random(1000) < 0.38)
    ranking = find_parities(X, y, 2, top=2, alpha=0.01)
    assert [parity.formula for parity in ranking] == ["x0 is missing", "x6 XOR x7"]


def test_nothing_is_left_if_only_missing_cells_tell():
    # The missing cells are too few to be significant, but the zeros add to them.
    y = np.arange(400) < 200
    X = np.ones((400, 1))
    X[:6], X[6:12] = np.nan, 0
    with pytest.warns(NothingFoundWarning):
        model = SparseParityClassifier(1).fit(X, y)
    assert (model.p_value_, model.search_.found) == (1, False)
    assert ParityFeatures(1).fit(X, y).n_significant_ == 0


def test_the_p_value_is_that_of_the_complete_rows():
    X, y = missing_in_cases()
    X[np.flatnonzero(y & (X[:, 0] == 1))[:40], 0] = 0
    X, known = X[:, :1], ~np.isnan(X[:, 0])
    table = np.histogram2d(X[known, 0], y[known], 2)[0]
    expected = 2 * fisher_exact(table, alternative="less").pvalue * 2 * 2  # tails, s (s + 1), bits
    assert SparseParityClassifier(1).fit(X, y).p_value_ == pytest.approx(expected, rel=1e-6, abs=0)
    assert ParityFeatures(1).fit(X, y).p_values_[0] == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_patterns", [12, 1], ids=["apart", "together"])
def test_cells_missing_at_random_are_no_finding(seed, n_patterns):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(3000, 12))
    y = X[:, 4] ^ X[:, 5] ^ (rng.random(3000) < 0.05)
    X = np.where(rng.random((3000, n_patterns)) < 0.1, np.nan, X)
    assert SparseParityClassifier(4).fit(X, y).formula_ == "x4 XOR x5"
    ranking = find_parities(X, y, 3, top=3, alpha=0.01)
    assert ranking[0].formula == "x4 XOR x5"
    features = ParityFeatures(random_state=0).fit(X, y)
    assert features.get_feature_names_out()[: features.n_significant_].tolist() == ["x4 XOR x5"]


def test_a_missing_cell_can_stand_for_a_value():
    X = np.random.default_rng(0).choice([0, 1, np.nan], (600, 3))
    y = (X[:, 0] != 0) ^ (np.random.default_rng(1).random(600) < 0.1)
    assert SparseParityClassifier().fit(X, y).formula_ == "x0 XOR (x0 is missing)"
