"""Cuts and levels that follow the labels, in all three users of the parity search."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from sklearn_noisy import BitEncoder, ParityFeatures, SparseParityClassifier, find_parities
from sklearn_noisy.learners.parity import CutSearch


def make_table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n_rows, 6))).add_prefix("b")
    X["alarm"] = rng.choice(["off", "on"], n_rows)
    X["load"], X["month"] = rng.integers(100, size=n_rows), rng.integers(1, 13, n_rows)
    X["site"] = rng.choice([f"s{i}" for i in range(15)], n_rows, p=np.arange(16, 1, -1) / 135)
    X["heat"] = rng.random(n_rows)
    return X


X, NEW = make_table(3000, 0), make_table(3000, 1)
WRONG = np.random.default_rng(2).random(len(X)) < 0.05
RULES = {
    "month>11.5": lambda X: X.month == 12,
    "month=5": lambda X: X.month == 5,
    "site=s14": lambda X: X.site == "s14",
    "(alarm=on) XOR (load>71.5)": lambda X: (X.alarm == "on") ^ (X.load > 71),
    "(load>60.5) XOR (month>6.5)": lambda X: (X.load > 60) ^ (X.month > 6),
    "b0 XOR (site=s14)": lambda X: (X.b0 == 1) ^ (X.site == "s14"),
    "b0 XOR (load>37.5) XOR (month>7.5)": lambda X: (X.b0 == 1) ^ (X.load > 37) ^ (X.month > 7),
}


@pytest.mark.parametrize("wrong", [False, WRONG], ids=["clean", "noisy"])
@pytest.mark.parametrize("formula", RULES)
def test_rules_are_learned_exactly(formula, wrong):
    y, expected = RULES[formula](X) ^ wrong, RULES[formula](NEW)
    model = SparseParityClassifier(random_state=0).fit(X, y)
    assert model.formula_ == formula
    assert model.score(NEW, expected) == 1
    assert "outranks the result" in str(model.search_)
    ranking = find_parities(X, y, 3, random_state=0)
    assert ranking[0].formula == formula
    assert len({parity.formula for parity in ranking}) == len(ranking) <= 10
    features = ParityFeatures(n_components=3, random_state=0).fit(X, y)
    np.testing.assert_array_equal(features.transform(NEW)[:, 0], expected)
    assert features.n_significant_ == 1


def test_a_tail_is_found_beside_a_bit_that_fits_better_than_any_first_cut():
    model = SparseParityClassifier(2).fit(X, (X.b0 == 1) ^ (X.heat > 0.93) ^ WRONG)
    assert model.score(NEW, (NEW.b0 == 1) ^ (NEW.heat > 0.93)) > 0.995
    assert SparseParityClassifier(1).fit(X, (X.b0 == 1) ^ (X.heat > 0.93)).formula_ == "b0"
    ranking = find_parities(X, (X.b0 == 1) ^ (X.heat > 0.93), 2, top=2)
    assert [parity.support for parity in ranking] == [(0, 10), (0,)]


def test_the_p_value_pays_for_the_choice():
    table, y = X[["load"]][:300], ((X.load > 60) ^ WRONG)[:300]
    (best,) = find_parities(table, y, 1, top=1)
    tail = fisher_exact(pd.crosstab(table.eval(best.formula), y), alternative="greater").pvalue
    values = table.load.value_counts().sort_index()
    n_splits = len(values) - 1 + (values.iloc[1:-1] >= 4).sum()
    # Two tails, s (s + 1), twice the three first bits, and r + 1.
    assert best.log10_p_value == pytest.approx(math.log10(2 * tail * 2 * 6 * 2 * n_splits))


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_random_labels_give_nothing():
    labels, table = np.random.default_rng(3).random((20, 400)) < 0.3, X[:400]
    assert sum(len(SparseParityClassifier(2).fit(table, y).support_) > 0 for y in labels) <= 1
    assert sum(find_parities(table, y, 2)[0].p_value <= 0.01 for y in labels) <= 1
    features = ParityFeatures(2, n_components=1)
    assert sum(features.fit(table, y).n_significant_ for y in labels) <= 1


def test_weights_and_missing_cells():
    y, weights = RULES["(alarm=on) XOR (load>71.5)"](X), np.linspace(0, 1, len(X))
    table = X.assign(load=X.load.mask(WRONG))
    (best,) = find_parities(table, y, 2, top=1, sample_weight=weights)
    assert (best.formula, best.error) == ("(alarm=on) XOR (load>71.5)", 0)


def test_features_find_a_level_for_each_class():
    y = np.select([X.site == "s14", X.month == 5], [1, 2])
    features = ParityFeatures(1, n_components=2).fit(X, y)
    assert set(features.get_feature_names_out()) == {"site=s14", "month=5"}


def test_an_encoder_can_forbid_new_bits():
    encoder = BitEncoder(refine=False)
    model = SparseParityClassifier(encoder=encoder).fit(X, X.load > 60)
    assert len(model.encoder_.bit_columns_) == len(encoder.fit(X).bit_columns_)


@pytest.mark.parametrize("n_values", [2, 3])
def test_bits_and_genotypes_skip_the_search_for_cuts(n_values, monkeypatch):
    monkeypatch.delattr(CutSearch, "improve")
    table = np.random.default_rng(0).integers(n_values, size=(300, 8))
    y = (table[:, 0] > 0) ^ (table[:, 1] > 0)
    assert SparseParityClassifier().fit(table, y).support_.tolist() == [0, 1]
    assert find_parities(table, y, 2)[0].support == (0, 1)
    assert ParityFeatures().fit(table, y).n_significant_ == 1
