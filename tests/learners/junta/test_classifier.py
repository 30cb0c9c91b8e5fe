import itertools
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectFromModel

from sklearn_noisy import NoisyJuntaClassifier, NothingFoundWarning, TruthTableWarning
from sklearn_noisy.datasets import make_junta

BITS = np.indices((2,) * 5)
RULES = {
    "random": None,
    "majority": 1 * (BITS.sum(axis=0) > 2),
    "xor": BITS.sum(axis=0) % 2,
    "xor of majority": BITS[0] ^ BITS[1] ^ (BITS[2:].sum(axis=0) > 1),
    "gated xor": BITS[0] & BITS[1] & BITS[2] & (BITS[3] ^ BITS[4]),
    "three classes": BITS.sum(axis=0) % 3,
}


def fit(X, y, sample_weight=None, **parameters):
    return NoisyJuntaClassifier(**{"random_state": 0, **parameters}).fit(X, y, sample_weight)


def flip(y, eta, rng):
    return y ^ (rng.random(len(y)) < eta)


def evaluate(formula, X):
    for word, operator in {"XOR": "^", "AND": "&", "OR": "|", "NOT ": "~"}.items():
        formula = formula.replace(word, operator)
    names = {f"x{j}": column for j, column in enumerate(X.T.astype(bool))}
    return eval(formula, {"TRUE": True, "FALSE": False, **names})


@pytest.mark.parametrize("p", [0.5, 0.35])
@pytest.mark.parametrize("rule", RULES)
def test_finds_planted_columns(rule, p):
    X, y, truth = make_junta(
        5000, 40, 5, table=RULES[rule], eta=0.15, p=p, return_truth=True, random_state=1
    )
    model = fit(X, y, r=7, max_time=3)
    assert_array_equal(model.support_, truth.support)
    assert model.score(X, truth.y_clean) > 0.99
    assert model.eta_ == pytest.approx(1 - model.score(X, y))
    assert model.p_value_ < 1e-10


def test_a_correlated_column_is_not_kept_beside_its_source():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 20)) < 0.3
    X[:, 10:] = X[:, :10] ^ (rng.random((3000, 10)) < 0.1)
    y = flip(X[:, 1] ^ (X[:, 4] & X[:, 7]), 0.1, rng)
    assert fit(X, y).support_.tolist() == [1, 4, 7]


def test_a_strong_parity_displaces_weak_columns_that_were_found_first():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 300))
    chance = 0.1 + 0.5 * (X[:, 100] ^ X[:, 200] ^ X[:, 250]) + 0.1 * X[:, :3].sum(axis=1)
    assert fit(X, rng.random(4000) < chance, r=3).support_.tolist() == [100, 200, 250]


def test_a_long_parity_is_ruled_out_only_as_far_as_it_could_enter_the_table():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 300))
    triple, pair = X[:, :3].sum(axis=1) % 2, X[:, 10] ^ X[:, 20]
    model = fit(X, flip(triple, 0.1, rng))
    assert model.search_.complete
    assert str(model.search_).endswith("no parity of 1 to 5 bits outranks the result.")
    y = rng.random(4000) < 0.1 + 0.6 * triple + 0.15 * pair
    assert fit(X, y).support_.tolist() == [0, 1, 2, 10, 20]


def test_a_strong_long_parity_displaces_columns_from_a_table_with_room():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(8000, 150))
    chance = 0.02 + 0.7 * (X[:, 100:104].sum(axis=1) % 2) + 0.14 * X[:, :2].sum(axis=1)
    assert set(fit(X, rng.random(8000) < chance).support_) >= {100, 101, 102, 103}


def test_r_counts_columns_and_levels_are_worded_in_order():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(3, size=(3000, 8))).add_prefix("g")
    y = (X.g2 + X.g5) % 3
    X["g5"] = X.g5.mask(rng.random(3000) < 0.2)
    model = fit(X, y, r=2)
    assert model.levels_ == [["g2=0", "g2=1", "g2=2"], ["g5=0", "g5=1", "g5=2", "g5 is missing"]]
    expected = pd.crosstab([X.g2, X.g5.fillna(9)], y).to_numpy().reshape(3, 4, 3)
    assert_array_equal(model.counts_, expected)
    assert_allclose(model.predict_proba(X), model.table_[X.g2, X.g5.fillna(3).astype(int)])


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20000, 10))
    chances = rng.dirichlet([1, 1, 1], size=(2, 2, 2))
    y = (rng.random((20000, 1)) > chances[tuple(X[:, :3].T)].cumsum(axis=1)).sum(axis=1)
    assert_allclose(fit(X, y).table_, chances, atol=0.03)


def test_an_empty_cell_of_an_xor_follows_the_xor():
    X = np.random.default_rng(0).integers(2, size=(60, 8))
    model = fit(X, X[:, :5].sum(axis=1) % 2)
    assert (model.counts_.sum(axis=-1) == 0).any()
    assert model.formula_ == "x0 XOR x1 XOR x2 XOR x3 XOR x4"


@pytest.mark.parametrize("seed", range(12))
def test_formula_agrees_with_predict(seed):
    X, y = make_junta(1500, 7, 1 + seed % 5, eta=0.05, random_state=seed)
    model = fit(X, y)
    assert_array_equal(evaluate(model.formula_, X), model.predict(X))


def test_formula_has_a_line_for_each_class():
    X, y = make_junta(900, 6, 3, table=list("abcacbba"), eta=0.05, random_state=0)
    model = fit(X, y)
    lines = dict(line.split(" IF ") for line in model.formula_.splitlines())
    assert list(lines) == ["a", "b", "c"]
    for label, formula in lines.items():
        assert_array_equal(evaluate(formula, X), model.predict(X) == label)


def test_a_long_formula_only_names_its_bits():
    X, y = make_junta(8000, 9, 9, eta=0, random_state=0)
    assert fit(X, y, r=9).formula_ == f"TABLE({', '.join(f'x{j}' for j in range(9))})"


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.9, 0.1], [0.5, 0.3, 0.2]])
def test_random_labels_seldom_give_columns(shares):
    rng = np.random.default_rng(0)
    tables = (
        (rng.integers(3, size=(200, 6)), rng.choice(len(shares), 200, p=shares)) for _ in range(40)
    )
    assert sum(len(fit(*table, r=2, alpha=0.1).support_) > 0 for table in tables) <= 4


def test_nothing_found_predicts_the_prior():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(300, 12)), rng.random(300) < 0.3
    with pytest.warns(NothingFoundWarning, match="1 to 5 bits is significant. Raise r "):
        model = fit(X, y)
    assert (model.support_.size, model.p_value_, model.formula_) == (0, 1, "FALSE")
    assert model.search_.complete
    assert not model.feature_importances_.any()
    assert_allclose(model.predict_proba(X)[:, 1], y.mean())


def test_constant_columns_give_nothing():
    with pytest.warns(NothingFoundWarning):
        assert fit(np.ones((20, 3)), [0, 1] * 10).levels_ == []


def test_a_complete_truth_table_needs_no_significance():
    X = np.array(list(itertools.product([0, 1], repeat=3)))
    y = X[:, 0] & X[:, 2]
    with pytest.warns(TruthTableWarning, match="only if the labels are exact"):
        assert fit(X, y).formula_ == "x0 AND x2"
    with pytest.warns(NothingFoundWarning):
        fit(X[1:], y[1:])


@pytest.mark.filterwarnings("ignore::sklearn_noisy.TruthTableWarning")
@pytest.mark.parametrize("weights", [None, np.linspace(0.01, 1, 16)])
def test_smoothing_does_not_overrule_a_truth_table(weights):
    X = np.array(list(itertools.product([0, 1], repeat=4)))
    for y in X.min(axis=1), 1 - X.max(axis=1), np.random.default_rng(0).integers(3, size=16):
        model = NoisyJuntaClassifier(random_state=0).fit(X, y, weights)
        assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("classes", [[0, 2], ["no", "yes"], [False, True], [-1, 1]])
def test_labels_of_any_kind(classes):
    X, y = make_junta(400, 10, eta=0, random_state=0)
    labels = np.array(classes)[y]
    assert_array_equal(fit(X, labels).predict(X), labels)


def test_a_class_with_one_row():
    X, y, truth = make_junta(600, 10, return_truth=True, random_state=0)
    y[0] = 7
    model = fit(X, y)
    assert_array_equal(model.support_, truth.support)
    assert model.classes_.tolist() == [0, 1, 7]
    assert (model.predict_proba(X) > 0).all()


def test_constant_and_id_columns_and_unseen_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "site": "a",
            "number": np.arange(900),
            "id": [f"p{i}" for i in range(900)],
            "colour": rng.choice(["blue", "green", "red"], 900),
            "flag": rng.random(900) < 0.5,
        }
    )
    model = fit(X, flip((X.colour == "red") ^ X.flag, 0.1, rng))
    assert model.formula_ == "(colour=red) XOR flag"
    new = X.assign(site="b", id="new", colour="pink")
    assert_array_equal(model.predict(new), X.flag)


def test_refit_forgets_the_first_table():
    X, y = make_junta(500, 12, random_state=0)
    model = fit(pd.DataFrame(X).add_prefix("c"), y)
    X, y = make_junta(500, 7, 2, table=list("abca"), random_state=1)
    assert pickle.dumps(model.fit(X, y).table_) == pickle.dumps(fit(X, y).table_)
    assert not hasattr(model, "feature_names_in_")
    assert not re.search(r"c\d", model.formula_)


def test_whole_weights_are_repeated_rows_and_others_are_scale_free():
    X, y = make_junta(400, 12, 4, eta=0.2, random_state=0)
    weights = np.random.default_rng(0).integers(4, size=400)
    weighted, repeated = fit(X, y, weights), fit(X.repeat(weights, 0), y.repeat(weights))
    assert_array_equal(weighted.counts_, repeated.counts_)
    assert math.log(weighted.p_value_) == pytest.approx(math.log(repeated.p_value_))
    small, large = fit(X, y, (weights + 0.3) * 1e-9), fit(X, y, (weights + 0.3) * 1e3 / 7)
    assert_allclose(small.table_, large.table_)
    assert math.log(small.p_value_) == pytest.approx(math.log(large.p_value_))


def test_a_class_without_weight_is_never_predicted():
    X, y, truth = make_junta(600, 10, return_truth=True, random_state=0)
    y[:50] = -1
    model = fit(X, y, y >= 0)
    assert_array_equal(model.support_, truth.support)
    assert not model.predict_proba(X)[:, 0].any()


def test_only_the_support_is_read_and_selected():
    X, y, truth = make_junta(1000, 30, return_truth=True, random_state=0)
    selector = SelectFromModel(NoisyJuntaClassifier(random_state=0)).fit(X, y)
    assert_array_equal(selector.get_support(indices=True), truth.support)
    model = selector.estimator_
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert_array_equal(model.predict(np.where(selector.get_support(), X, np.inf)), model.predict(X))


def test_workers_do_not_change_the_result():
    X, y = make_junta(2000, 300, 3, table=RULES["xor"][0, 0], eta=0.38, random_state=0)
    one, two = fit(X, y, r=3), fit(X, y, r=3, n_jobs=2)
    assert len(one.support_) == 3
    assert (one.formula_, one.search_.effort) == (two.formula_, two.search_.effort)


def test_running_out_of_time_gives_a_model_and_a_warning():
    X, y = make_junta(2000, 200, 1, random_state=0)
    with pytest.warns(ConvergenceWarning, match="A complete search needs about max_time="):
        model = fit(X, y, max_time=1e-6)
    assert model.search_.timed_out
    assert not model.search_.complete
    assert model.score(X, y) > 0.85


def test_a_table_too_large_for_memory_is_refused():
    X, y = make_junta(200, 100, random_state=0)
    with pytest.raises(ValueError, match=r"2\*\*40 \* 2 entries.*r<=21"):
        fit(X, y, r=40)
    assert fit(X[:, :6], X[:, 0], r=40).support_.tolist() == [0]
