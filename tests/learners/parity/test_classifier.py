import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from naive_search import is_plausible, rank_all
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import VarianceThreshold
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_noisy import (
    NothingFoundWarning,
    SparseParityClassifier,
    estimate_search,
    find_parities,
    rows_needed,
)
from sklearn_noisy.datasets import make_sparse_parity
from sklearn_noisy.search import effort_budget
from sklearn_noisy.search.running import _clock

quiet = pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")


@pytest.fixture(scope="module")
def planted():
    X, y, truth = make_sparse_parity(200, 16, r=3, return_truth=True, random_state=0)
    return X, y, truth.support


def test_fitted_attributes_describe_the_parity(planted):
    X, y, support = planted
    values = np.bitwise_xor.reduce(X[:, support], axis=1)
    model = SparseParityClassifier().fit(X, y)
    np.testing.assert_array_equal(model.support_, support)
    np.testing.assert_array_equal(model.predict(X), values)
    assert model.formula_ == " XOR ".join(f"x{j}" for j in support)
    assert model.eta_ == pytest.approx(np.mean(values != y))
    assert np.log(model.p_value_) == pytest.approx(rank_all(X, y, 3)[0][0])
    assert model.predict_proba(X)[values == 1, 1] == pytest.approx(y[values == 1].mean(), abs=0.02)
    assert (model.search_.complete, model.search_.unique) == (True, True)


def test_negation_names_and_labels_are_kept_as_text():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"$a$": rng.choice(["n", "y"], 200), "b": rng.choice([-1, 1], 200)})
    frame["c"] = rng.random(200) < 0.5
    y = np.where((frame["$a$"] == "y") ^ frame["c"], "healthy", "sick")
    model = SparseParityClassifier().fit(frame, y)
    assert model.formula_ == "NOT (($a$=y) XOR c)"
    np.testing.assert_array_equal(model.predict(frame), y)


def test_predict_gives_the_commoner_class_for_each_value():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 8))
    y = (X[:, 0] ^ X[:, 1]) & (rng.random(2000) < 0.3)
    model = SparseParityClassifier().fit(X, y)
    assert model.support_.tolist() == [0, 1]
    assert not model.predict(X).any()


@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 1, 1]])
def test_a_complete_truth_table_is_learned(labels):
    X = [[0, 0, 0, 1], [0, 1, 0, 1], [1, 0, 1, 1], [1, 1, 1, 1]]  # with a repeat and a constant
    assert SparseParityClassifier().fit(X, labels).predict(X).tolist() == labels


@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]),
        ([[0, 0], [0, 1], [1, 0]], [0, 1, 1]),
        ([[1], [1], [1]], [0, 1, 1]),
    ],
)
def test_nothing_found_predicts_the_prior_and_warns(X, y):
    with pytest.warns(
        NothingFoundWarning, match=r"no parity .* Raise the number of rows|No column of X varies"
    ):
        model = SparseParityClassifier().fit(X, y)
    assert (len(model.support_), model.p_value_) == (0, 1.0)
    assert (model.predict(X) == np.bincount(y).argmax()).all()


@quiet
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "r", "share", "weighted"),
    [
        (200, 20, 3, 0.5, 0),
        (200, 20, 3, 0.1, 0),
        (200, 10, 10, 0.5, 0),
        (25, 100, 3, 0.5, 0),
        (200, 20, 3, 0.1, 1),
    ],
)
def test_random_labels_seldom_give_a_parity(n_rows, n_columns, r, share, weighted):
    rng, reported = np.random.default_rng(0), 0
    for _ in range(100):
        X, y = rng.integers(2, size=(n_rows, n_columns)), rng.permutation(n_rows) < share * n_rows
        weights = rng.exponential(1000, n_rows) if weighted else None
        reported += len(SparseParityClassifier(r, alpha=0.1).fit(X, y, weights).support_) > 0
    assert is_plausible(reported, 100, 0.1)


def test_first_stops_only_within_eta():
    X, y, truth = make_sparse_parity(1000, 300, r=4, return_truth=True, random_state=0)
    X = np.column_stack([X, y ^ (np.random.default_rng(0).random(1000) < 0.35)])
    assert SparseParityClassifier(4, stop="first").fit(X, y).support_.tolist() == [300]
    model = SparseParityClassifier(4, eta=0.1, stop="first").fit(X, y)
    np.testing.assert_array_equal(model.support_, truth.support)


def test_a_parity_noisier_than_eta_is_kept(planted):
    X, y, support = planted
    np.testing.assert_array_equal(SparseParityClassifier(eta=0.0).fit(X, y).support_, support)


@quiet
def test_grid_search_over_a_pipeline(planted):
    X, y, _ = planted
    pipeline = make_pipeline(VarianceThreshold(), SparseParityClassifier(random_state=0))
    grid = {"sparseparityclassifier__eta": [0.1, "auto"], "sparseparityclassifier__r": [2, 3]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2).fit(X, y)
    assert search.best_params_["sparseparityclassifier__r"] == 3
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.8


def test_two_threads_can_fit_at_once():
    def fit(seed):
        X, y, truth = make_sparse_parity(800, 400, r=4, return_truth=True, random_state=seed)
        model = SparseParityClassifier(4, delta=1e-4, n_jobs=2, random_state=0).fit(X, y)
        return model.support_.tolist() == truth.support.tolist()

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(fit, range(6)))


@quiet
def test_the_clock_ends_a_search_with_a_warning(monkeypatch):
    monkeypatch.setattr(_clock, "_SAFETY_FACTOR", 1e-6)
    X, y = make_sparse_parity(1000, 2000, r=8, eta=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_time=0.2"):
        assert SparseParityClassifier(8, max_time=0.2).fit(X, y).search_.timed_out


def test_verbose_shows_the_time_left(capsys):
    SparseParityClassifier(verbose=1).fit(*make_sparse_parity(500, 200, r=3, random_state=0))
    assert "100%" in capsys.readouterr().err.split("left")[-2]


@pytest.mark.parametrize(
    ("parameters", "X", "y", "message"),
    [
        ({"r": 0}, [[0], [1]], [0, 1], "'r' parameter"),
        ({"n_jobs": 0}, [[0], [1]], [0, 1], "'n_jobs' parameter"),
        ({"eta": 0.5}, [[0], [1]], [0, 1], "'eta' parameter"),
        ({"algorithm": "transform"}, np.eye(40), [0, 1] * 20, "at most 24 distinct bits"),
        ({}, [[0], [np.inf]], [0, 1], "infinity"),
        ({}, [[0], [1]], [1, 1], "one class"),
        ({}, [[0], [1], [1]], [0, 1, 2], "3 classes"),
        ({}, [[0], [1], [1]], ["a", "b", None], "missing values"),
        ({}, [[0], [1], [1]], pd.array(["a", "b", pd.NA]), "missing values"),
        ({}, [[0], [1], [1]], [0, 1, np.nan], "NaN"),
        ({}, [[0], [1], [1]], [0, 1], "inconsistent numbers"),
        ({}, np.empty((0, 3)), [], "0 sample"),
    ],
)
def test_bad_input_is_named(parameters, X, y, message):
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match=message):
        SparseParityClassifier(**parameters).fit(X, y)


def test_a_failed_refit_leaves_no_model(planted):
    X, y, _ = planted
    model = SparseParityClassifier().fit(X, y)
    with pytest.raises(ValueError, match="3 classes"):
        model.fit(X, np.arange(len(y)) % 3)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_table_too_large_to_pack_is_refused():
    with pytest.raises(ValueError, match=r"at most 2\*\*33 bits"):
        SparseParityClassifier().fit(sparse.eye_array(10**6), np.arange(10**6) % 2)


def test_changed_columns_are_named(planted):
    frame = pd.DataFrame(planted[0]).add_prefix("c")
    model = SparseParityClassifier().fit(frame, planted[1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="c15"):
        model.predict(frame.iloc[:, :-1])


def test_import_needs_no_cache_folder():
    script = (
        "from numba.core import caching; caching.CacheImpl._locator_classes.clear();"
        "from sklearn_noisy import BitEncoder; print(BitEncoder().fit_transform([[0], [1]]).sum())"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"1"


def test_find_parities_ranks_as_brute_force_does(planted):
    X, y, support = planted
    ranking, expected = find_parities(X, y, 3, top=5), rank_all(X, y, 3)[:5]
    assert [parity.support for parity in ranking] == [support for _, support in expected]
    logs = pd.DataFrame(ranking)["log10_p_value"] * np.log(10)
    assert logs.tolist() == pytest.approx([score for score, _ in expected])
    assert ranking.search.complete
    assert [parity.support for parity in find_parities(X, y, 3, alpha=0.01)] == [tuple(support)]


@quiet
@pytest.mark.parametrize("eta", [0.0, 0.2])
def test_rows_needed_suffice_and_are_not_wasteful(eta):
    def count_failures(n_rows):
        failures = 0
        for seed in range(60):
            X, y, truth = make_sparse_parity(
                n_rows, 30, eta=eta, return_truth=True, random_state=seed
            )
            failures += (
                SparseParityClassifier().fit(X, y).support_.tolist() != truth.support.tolist()
            )
        return failures

    n_rows = rows_needed(30, 3, eta, 0.05)
    assert is_plausible(count_failures(n_rows), 60, 0.05)
    assert count_failures(n_rows // 2) > 15


@pytest.mark.parametrize(
    ("shape", "r", "eta", "method"),
    [
        ((1000, 30), 2, 0.4, "scan"),
        ((100_000, 18), 14, 0.45, "transform"),
        ((1024, 1000), 4, 0.1, "collisions"),
        ((2000, 150), 12, 0.05, "decoding"),
        ((2000, 1000), 6, 0.01, "elimination"),
    ],
)
def test_the_estimate_foresees_method_and_effort(shape, r, eta, method):
    X, y = make_sparse_parity(*shape, r=r, eta=eta, random_state=0)
    report = SparseParityClassifier(r, eta=eta, random_state=0).fit(X, y).search_
    assert next(iter(report.methods)) == method
    for estimate in estimate_search(shape, r=r, eta=eta), estimate_search(X, y, r=r, eta=eta):
        assert estimate.method == method
        assert report.effort / 3 < estimate.seconds * 1e9 < 3 * report.effort + 1e7


@pytest.mark.parametrize("seed", range(4))
def test_the_estimate_does_not_count_on_elimination_among_sparse_bits(seed):
    X, y = make_sparse_parity(5000, 300, r=5, eta=0.005, p=0.02, random_state=seed)
    assert estimate_search(X, y, r=5, eta=0.005).method == "collisions"


@pytest.mark.parametrize(
    ("shape", "eta", "method"), [((500, 80), 0.125, "decoding"), ((200_000, 48), 0.3, "bkw")]
)
def test_the_estimate_leaves_time_to_find_a_parity_of_any_size(shape, eta, method):
    X, y, truth = make_sparse_parity(
        *shape, r=shape[1] // 2, eta=eta, return_truth=True, random_state=0
    )
    estimate = estimate_search(shape, r=None, eta=eta, stop="first")
    model = SparseParityClassifier(None, eta=eta, stop="first", random_state=1).fit(X, y)
    assert model.support_.tolist() == truth.support.tolist()
    assert next(iter(model.search_.methods)) == estimate.method == method
    assert model.search_.effort < effort_budget(estimate.max_time) < 1e9
