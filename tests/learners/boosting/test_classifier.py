import itertools
import re
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from sklearn_noisy import BoostedParityClassifier
from sklearn_noisy._bits._packing import unpack_columns
from sklearn_noisy.datasets import make_sparse_parity
from sklearn_noisy.learners._core import Searcher, _searcher, encode_training_set
from sklearn_noisy.learners.boosting._branching import merge_leaves
from sklearn_noisy.learners.boosting._deadline import Deadline
from sklearn_noisy.search import Clock, Settings


@pytest.fixture(params=["additive", "branching"])
def model(request):
    return BoostedParityClassifier(booster=request.param, max_time=20, random_state=0)


def bits(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).integers(2, size=(n_rows, n_columns), dtype=np.uint8)


def flip(y, eta=0.1):
    return y ^ (np.random.default_rng(1).random(len(y)) < eta)


def majority_of_parities(X):
    return (X[:, :9].reshape(-1, 3, 3).sum(axis=2) % 2).sum(axis=1) >= 2


def test_majority_of_parities(model):
    X, X_test = bits(5000, 200), bits(2000, 200, seed=2)
    model.fit(X, flip(majority_of_parities(X)))
    assert model.score(X_test, majority_of_parities(X_test)) > 0.99
    assert {(0, 1, 2), (3, 4, 5), (6, 7, 8)} <= {term.columns for term in model.terms_[:4]}
    assert model.feature_importances_[:9].sum() > 0.98
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.n_estimators_ < 10


def test_parity_of_biased_correlated_bits(model):
    rng = np.random.default_rng(0)
    latent = np.tile(rng.normal(size=(5000, 10)), 6) + rng.normal(size=(5000, 60))
    X = latent > rng.uniform(0.4, 1.8, 60)
    y = X[:, [3, 13, 24, 57]].sum(axis=1) % 2 == 1
    model.set_params(r=4).fit(X, flip(y))
    assert model.support_.tolist() == [3, 13, 24, 57]
    assert model.score(X, y) == 1


def test_multiclass_probabilities_are_calibrated(model):
    X = bits(8000, 30)
    clean = (X[:, 0] ^ X[:, 1]) + (X[:, 2] ^ X[:, 3])
    rng = np.random.default_rng(0)
    y = (clean + (rng.random(8000) < 0.2) * rng.integers(1, 3, 8000)) % 3
    model.fit(X[:4000], y[:4000])
    assert model.score(X[4000:], clean[4000:]) == 1
    best = log_loss(y[4000:], 0.1 + 0.7 * np.eye(3)[clean[4000:]])
    assert log_loss(y[4000:], model.predict_proba(X[4000:])) < best + 0.01


@pytest.mark.parametrize("sizes", [(1, 1), (2, 3), (1, 1, 1, 1)])
def test_terms_that_separate_classes_are_kept(sizes):
    X = bits(2000, 30)
    y = sum(part.sum(axis=1) % 2 for part in np.split(X, np.cumsum(sizes), axis=1)[:-1])
    model = BoostedParityClassifier(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) == 1
    assert model.support_.tolist() == list(range(sum(sizes)))


@pytest.mark.parametrize(("n_rows", "modulus"), [(10_000, 5), (300, 3)])
def test_a_rare_class_or_exception_is_not_put_down_to_noise(n_rows, modulus):
    X = np.random.default_rng(0).binomial(2, 0.3, (n_rows + 2000, 30))
    y = (X[:, 0] + X[:, 1]) % modulus
    model = BoostedParityClassifier(random_state=0).fit(X[:n_rows], y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) == 1
    assert model.noise_floor_ == 0


def test_stages(model):
    X = bits(2000, 20)
    y = flip(majority_of_parities(X) & (X[:, 9] == 1))
    stages = list(model.fit(X, y).staged_predict_proba(X))
    assert len(stages) == model.n_estimators_ > 1
    assert log_loss(y, stages[-1]) < log_loss(y, stages[0])
    np.testing.assert_array_equal(stages[-1], model.predict_proba(X))
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    model.set_params(n_estimators=1).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), stages[0])


def test_terms_grow_beyond_r():
    X = bits(4000, 50)
    y = np.where(bits(4000, 1, seed=3)[:, 0], X[:, :2].sum(axis=1), X[:, :3].sum(axis=1)) % 2
    model = BoostedParityClassifier(r=2, random_state=0).fit(X, y)
    assert {term.bits for term in model.terms_[:2]} == {(0, 1), (0, 1, 2)}


def test_eta_is_fitted_or_kept():
    X = bits(6000, 9)
    y = flip(X.sum(axis=1) > 4, 0.15)
    model = BoostedParityClassifier(r=1).fit(X, y)
    assert model.eta_ == pytest.approx(1 - model.score(X, y))
    assert 0.1 < model.noise_floor_ < 0.16
    model = BoostedParityClassifier(r=1, eta=0.2).fit(X, y)
    assert model.noise_floor_ == pytest.approx(0.2)
    assert model.predict_proba(X).min() == pytest.approx(0.2, abs=1e-3)


def test_leaves_within_eta_are_not_split():
    X = bits(4000, 10)
    y = X[:, 0] ^ (X[:, 1] & X[:, 2] & X[:, 3])
    model = BoostedParityClassifier(r=2, booster="branching")
    assert model.fit(X, y).support_.tolist() == [0, 1, 2, 3]
    assert model.set_params(eta=0.2).fit(X, y).support_.tolist() == [0]


def xor_of(formula, X):
    return X[:, [int(i) for i in re.findall(r"x(\d+)", formula)]].sum(axis=-1) % 2 == 1


def test_the_written_sum_is_the_model():
    X = bits(2000, 20)
    model = BoostedParityClassifier(eta=0).fit(X, flip(majority_of_parities(X) & (X[:, 9] == 1)))
    score = float(re.match(r"score\(True\) = (\S+)", model.formula_)[1])
    for coef, parity in re.findall(r"(\S+) \[(.*?)\]", model.formula_):
        score += float(coef) * (2 * xor_of(parity, X) - 1)
    np.testing.assert_allclose(score, model.decision_function(X), atol=0.03)


def test_the_written_program_is_the_model():
    X = bits(2000, 20)
    y = flip(majority_of_parities(X) & (X[:, 9] == 1))
    model = BoostedParityClassifier(booster="branching").fit(X, y)
    steps = np.full(len(X), "go to 1", object)
    for number, parity, yes, no in re.findall(r"(\d+): if (.*), (.*); else (.*)", model.formula_):
        steps = np.where(steps == f"go to {number}", np.where(xor_of(parity, X), yes, no), steps)
    assert steps.tolist() == [f"predict {label}" for label in model.predict(X)]


def test_merging_keeps_the_program_narrow():
    X = bits(8000, 7)
    model = BoostedParityClassifier(r=1, booster="branching").fit(X, X.sum(axis=1) > 3)
    assert model.score(X, X.sum(axis=1) > 3) == 1
    assert len(model.formula_.splitlines()) < 69  # the tests in a tree for this majority


def test_merge_leaves():
    counts = np.array([[90.0, 10], [0, 0], [50, 50], [10, 90], [52, 48], [11, 89]])
    assert merge_leaves(counts, 10).tolist() == [0, 0, 1, 2, 1, 2]
    assert merge_leaves(counts, 0).tolist() == [0, 0, 1, 2, 3, 4]


def test_one_parity_gives_one_term(model):
    X, y, truth = make_sparse_parity(2000, 100, return_truth=True, random_state=0)
    assert [term.columns for term in model.fit(X, y).terms_] == [tuple(truth.support)]


@pytest.mark.parametrize("n_columns", [1, 7, 64, 130])
def test_distinct_rows_against_counting(n_columns):
    rng = np.random.default_rng(n_columns)
    X = bits(40, n_columns)[rng.integers(40, size=300)]
    y, weights = rng.integers(3, size=300), rng.integers(4, size=300)
    rows = encode_training_set(X, y, weights).merged()
    table = np.column_stack([unpack_columns(rows.X.packed, len(rows.labels)), rows.labels])
    repeated = np.column_stack([X, y]).repeat(weights, axis=0)
    distinct, counts = np.unique(repeated, axis=0, return_counts=True)
    assert sorted(zip(table.tolist(), rows.X.counts, strict=True)) == list(
        zip(distinct.tolist(), counts, strict=True)
    )
    assert len(rows.X.starts) == len(np.unique(distinct[:, :-1], axis=0))


@pytest.mark.parametrize("n_columns", [3, 4])
def test_few_inputs_repeated_with_noise(model, n_columns):
    X = bits(200, n_columns)
    y = X[:, :3].sum(axis=1) % 2
    assert model.fit(X, flip(y, 0.2)).score(X, y) == 1


def test_small_truth_tables_are_fitted_exactly(model):
    X = np.array(list(itertools.product([0, 1], repeat=3)))
    for y in X.sum(axis=1) % 2, X.min(axis=1), X.sum(axis=1) > 1:
        assert model.fit(X, y).score(X, y) == 1


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_no_further_class_is_searched_once_time_is_up(model, monkeypatch):
    search = Mock(wraps=_searcher.search_parities)
    monkeypatch.setattr(_searcher, "search_parities", search)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_time=1e-9).fit(bits(400, 20), np.arange(400) % 100)
    assert search.call_count <= 1


def test_time_is_kept_back_in_proportion_to_the_work_so_far(monkeypatch):
    def at(seconds, searching=0):
        monkeypatch.setattr(Clock, "elapsed", 0)
        deadline = Deadline(Searcher(Settings(3), Clock(10), np.random.default_rng(0)))
        monkeypatch.setattr(Clock, "elapsed", seconds)
        deadline.leave_out(searching)
        return deadline.is_near(), deadline.is_due()

    assert [at(7), at(8), at(9)] == [(False, False), (True, False), (True, True)]
    assert at(9, searching=8) == (False, False)
