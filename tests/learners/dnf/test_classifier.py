import itertools

import numpy as np
import pandas as pd
import pytest

from sklearn_noisy import DNFClassifier, NothingFoundWarning
from sklearn_noisy.datasets import make_dnf
from sklearn_noisy.learners._core import encode_training_set
from sklearn_noisy.learners.dnf._beam import best_term
from sklearn_noisy.learners.dnf._scoring import TermScorer

X = np.random.default_rng(0).integers(2, size=(3000, 60)).astype(bool)
NOISE = np.random.default_rng(1).random(3000) < 0.1


def fit(X, y, **parameters):
    return DNFClassifier(max_time=20, random_state=0, **parameters).fit(X, y)


def holds(formula, X):
    code = compile(formula.lower(), "formula", "eval")
    return np.array([eval(code, {f"x{j}": cell for j, cell in enumerate(row)}) for row in X])


@pytest.mark.parametrize("eta", ["auto", 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_planted_terms(seed, eta):
    X, y, truth = make_dnf(1000, 200, return_truth=True, random_state=seed)
    model = fit(X, y, eta=eta)
    planted = zip(map(tuple, truth.terms), map(tuple, ~truth.negated), strict=True)
    assert {(term.columns, term.values) for term in model.terms_} == set(planted)
    assert model.eta_ == pytest.approx(np.mean(y != truth.y_clean))


@pytest.mark.parametrize(
    ("y", "n_terms"),
    [
        pytest.param(X[:, 0] ^ X[:, 1] ^ X[:, 2] ^ X[:, 3], 8, id="no marginal signal"),
        pytest.param(X[:, 0] & X[:, 1:4].any(axis=1), 3, id="shared literal"),
        pytest.param((X[:, 3] ^ X[:, 4]) & X[:, 5] | X[:, :3].all(axis=1), 3, id="hidden XOR"),
        pytest.param(X[:, :5].sum(axis=1) > 2, 10, id="majority"),
        pytest.param(X[np.arange(3000), 3 + X[:, :3] @ [1, 2, 4]], 8, id="multiplexer"),
    ],
)
def test_shortest_formula(y, n_terms):
    model = fit(X, y ^ NOISE)
    assert len(model.terms_) == n_terms
    np.testing.assert_array_equal(model.predict(X), y)
    np.testing.assert_array_equal(holds(model.formula_, X), y)


def test_limits_on_terms_and_literals():
    model = fit(X, X[:, :5].sum(axis=1) > 2, r=2, max_terms=2)
    assert [len(term.bits) for term in model.terms_] == [2, 2]
    np.testing.assert_array_equal(holds(model.formula_, X), model.predict(X))


def test_every_small_truth_table():
    inputs = list(itertools.product([0, 1], repeat=2))
    for y in list(itertools.product([0, 1], repeat=4))[1:-1]:
        assert tuple(fit(inputs, y).predict(inputs)) == y


def test_pos_label():
    y = np.where(X[:, 0] & X[:, 1], "ill", "well")
    assert fit(X, y).formula_ in ("NOT x0 OR NOT x1", "NOT x1 OR NOT x0")
    model = fit(X, y, pos_label="ill")
    assert (model.formula_, model.pos_label_, model.score(X, y)) == ("x0 AND x1", "ill", 1)
    with pytest.raises(ValueError, match="pos_label='dead' is not one of"):
        fit(X, y, pos_label="dead")


def test_a_formula_worse_than_a_constant_is_dropped():
    with pytest.warns(NothingFoundWarning, match="pos_label"):
        model = fit(X, X[:, :3].any(axis=1), max_terms=1)
    assert (model.formula_, model.terms_) == ("TRUE", [])
    assert model.predict(X).all()


def test_terms_are_worded_by_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"stars": rng.integers(1, 7, 900), "city": rng.choice(["Oslo", "Rome", "Lima"], 900)}
    )
    y = table.stars.between(3, 4) & (table.city != "Oslo")
    (term,) = fit(table, y).terms_
    assert term.formula == "(3<=stars<=4) AND (city!=Oslo)"
    assert (term.coverage, term.precision) == (pytest.approx(y.mean()), 1)


@pytest.mark.parametrize("seed", range(6))
def test_best_term_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(2, size=(200, 5))
    y = rng.random(200) < rng.beta(0.3, 0.3, 8)[table[:, :3] @ [1, 2, 4]]
    training = encode_training_set(table, y, rng.integers(1, 6, 200))
    rows, weights = training.merged(), training.X.counts
    scorer = TermScorer(rows.X, rows.labels == 1, 2, 0.0, 0.05)
    values = {None: 0.0}
    for term in map(frozenset, itertools.combinations_with_replacement(range(10), 2)):
        inside = np.all([table[:, literal // 2] == literal % 2 for literal in term], axis=0)
        counts = np.bincount(y[inside], weights[inside], 2)
        np.testing.assert_array_equal(scorer.count([term], scorer.uncovered([]))[0], counts)
        votes = np.bincount(y[inside], (weights * scorer.class_weights[y * 1])[inside], 2)
        if votes[1] > votes[0] and counts[1] / counts.sum() > np.average(y, weights=weights):
            values[term] = scorer.value([term]) - scorer.value([])
    best = best_term(scorer, [frozenset()], scorer.uncovered([]))
    assert values[best] == pytest.approx(max(values.values()))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flaw", ["2% missing", "10% missing", "a half-positive region"])
def test_rows_of_middling_rate_bring_in_no_other_column(flaw, seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(2, size=(3000, 20))
    y = table[:, 0] ^ table[:, 1] ^ (rng.random(3000) < 0.05)
    if "missing" in flaw:
        table = np.where(rng.random(table.shape) < int(flaw.split("%")[0]) / 100, np.nan, table)
    else:
        y = np.where(table[:, 0] & table[:, 1], rng.integers(2, size=3000), y)
    assert fit(table, y).support_.tolist() == [0, 1]


def test_weighting_a_rare_class_lets_a_term_describe_it():
    y = X[:, 0] & X[:, 1] & (np.random.default_rng(2).random(3000) < 0.3)
    model = DNFClassifier(random_state=0).fit(X, y, np.where(y, 10, 1))
    assert model.formula_ == "x0 AND x1"


def test_a_cut_moves_until_its_rows_are_mostly_positive():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(4000, 3))
    y = table[:, 0] + rng.normal(0, 0.6, 4000) > 2.2
    (term,) = fit(table, y).terms_
    assert (term.columns, term.precision > 0.5) == ((0,), True)


def test_terms_that_no_pair_gives_away_are_found_after_an_obvious_one():
    y = (X[:, 10] & X[:, 11]) | (X[:, 0] ^ X[:, 1] ^ X[:, 2] ^ X[:, 3])
    np.testing.assert_array_equal(fit(X, y ^ NOISE).predict(X), y)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    "rule",
    [
        lambda b: b[0] ^ b[1] ^ b[2] ^ b[3],
        lambda b: b[0] & (b[1] ^ b[2] ^ b[3]) | b[4] & b[5],
        lambda b: (b[0] ^ b[1]) & (b[2] ^ b[3]) | b[4] & b[5] & b[6],
    ],
)
def test_a_half_positive_term_does_not_stand_in_for_pure_ones(rule, seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(2, size=(5000, 300), dtype=np.int8)
    truth = rule(table.T)
    model = fit(table[:3000], (truth ^ (rng.random(5000) < 0.15))[:3000])
    assert model.score(table[3000:], truth[3000:]) == 1
