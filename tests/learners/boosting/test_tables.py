"""What the boosters and the DNF learner promise alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel

from sklearn_noisy import BoostedParityClassifier, DNFClassifier, NothingFoundWarning
from sklearn_noisy.datasets import make_dnf

X, y, TRUTH = make_dnf(800, 20, r=2, n_terms=2, eta=0.05, return_truth=True, random_state=0)
NAMES = [f"x{j}" for j in range(20)]
MODELS = {
    "additive": BoostedParityClassifier(random_state=0),
    "branching": BoostedParityClassifier(booster="branching", random_state=0),
    "dnf": DNFClassifier(random_state=0),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def test_every_container_gives_the_same_model(model, tmp_path):
    expected, formula = model.fit(X, y).predict_proba(X), model.formula_
    np.save(tmp_path / "X.npy", X)
    frame = pd.DataFrame(X, columns=NAMES)
    for table in (
        X.astype(bool),
        2 * X.astype(np.int8) - 1,
        np.asfortranarray(X, np.float32),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        sparse.csr_array(X),
        sparse.csc_matrix(X),
        frame.astype("Int64"),
        frame.astype("category"),
        pl.DataFrame(X, schema=NAMES),
    ):
        np.testing.assert_array_equal(model.fit(table, y).predict_proba(table), expected)
        assert model.formula_ == formula


def test_weights_are_repeats_or_scale_free(model):
    rng = np.random.default_rng(0)
    counts = rng.integers(3, size=len(y))
    order = rng.permutation(np.arange(len(y)).repeat(counts))
    expected = model.fit(X[order], y[order]).predict_proba(X)
    np.testing.assert_array_equal(model.fit(X, y, counts).predict_proba(X), expected)
    weights = rng.random(len(y))
    expected = model.fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, weights / 1e9).predict_proba(X), expected, atol=0.01)
    assert model.score(X, TRUTH.y_clean) == 1


def test_raw_table(model):
    frame = pd.DataFrame(X, columns=NAMES).map(["no", "yes"].__getitem__)
    frame.insert(0, "constant", 1)
    frame["id"], frame["key"] = np.arange(len(y)), [f"row {i}" for i in range(len(y))]
    labels = np.array(["well", "ill"])[1 - y]
    model.fit(frame, labels)
    assert model.support_.tolist() == (TRUTH.support + 1).tolist()
    assert f"x{TRUTH.support[0]}=" in model.formula_
    assert set(model.predict(frame.replace("no", "unseen"))) == {"ill", "well"}


def test_refit_forgets_the_first_table(model):
    model.fit(pd.DataFrame(X, columns=NAMES), y).fit(X[:, :3], 2 * X[:, 1])
    assert (model.support_.tolist(), model.classes_.tolist()) == ([1], [0, 2])
    assert not hasattr(model, "feature_names_in_")
    assert model.score(X[:, :3], 2 * X[:, 1]) == 1


@pytest.mark.parametrize("name", ["additive", "branching"])
@pytest.mark.parametrize("weight", [0, 1])
def test_a_class_of_one_row(name, weight):
    weights = np.append(weight, np.ones(len(y) - 1))
    model = clone(MODELS[name]).fit(X, np.append(5, y[1:]), weights)
    assert model.classes_.tolist() == [0, 1, 5]
    assert model.predict_proba(X)[:, 2].mean() < 0.01
    assert model.score(X, TRUTH.y_clean) == 1


def test_prediction_reads_only_the_support(model):
    spoilt = np.full(X.shape, np.inf)
    support = model.fit(X, y).support_
    spoilt[:, support] = X[:, support]
    np.testing.assert_array_equal(model.predict_proba(spoilt), model.predict_proba(X))


def test_select_from_model(model):
    selector = SelectFromModel(model).fit(X, y)
    assert selector.get_support(indices=True).tolist() == TRUTH.support.tolist()


@pytest.mark.parametrize("table", [X, np.ones_like(X)])
def test_nothing_found_predicts_the_prior(model, table):
    labels = np.random.default_rng(0).random(len(y)) < 0.3
    with pytest.warns(NothingFoundWarning, match="predicts the prior"):
        model.fit(table, labels)
    assert len(model.support_) == len(model.terms_) == model.feature_importances_.sum() == 0
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], labels.mean())


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.parametrize("p", [0.5, 0.03])
def test_random_labels_seldom_give_a_term(model, p):
    tables = np.random.default_rng(0).random((40, 300, 16)) < p
    assert sum(bool(model.fit(table[:, 1:], table[:, 0]).terms_) for table in tables) <= 4


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_out_of_time(model):
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_time=1e-6).fit(X, y)
    assert model.predict(X).shape == y.shape


def test_jobs_and_progress_change_nothing(model, capsys):
    formula = model.fit(X, y).formula_
    assert not capsys.readouterr().err
    assert model.set_params(n_jobs=2, verbose=1).fit(X, y).formula_ == formula
    assert "%" in capsys.readouterr().err


@pytest.mark.parametrize("weights", [None, [0.1, 0.2, 0.3, 0.4]])
def test_a_truth_table_with_repeated_and_constant_columns(model, weights):
    table, labels = [[0, 0, 1, 1], [0, 1, 1, 1], [1, 0, 0, 1], [1, 1, 0, 1]], [0, 1, 1, 0]
    assert model.fit(table, labels, weights).predict(table).tolist() == labels
