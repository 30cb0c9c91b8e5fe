"""Cuts, levels, missing cells and reports on ordinary tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from sklearn_noisy import NoisyJuntaClassifier
from sklearn_noisy.encoding import BitEncoder

CITIES = [f"city{letter}" for letter in "ABCDEFGHIJKLMNO"]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    sizes = np.linspace(10, 1, len(CITIES))
    return pd.DataFrame(
        {
            "month": rng.integers(1, 13, n_rows),
            "city": rng.choice(CITIES, n_rows, p=sizes / sizes.sum()),
            "alarm": rng.choice(["on", "off"], n_rows),
            "load": rng.integers(100, size=n_rows),
            "heat": rng.normal(size=n_rows),
            "flag": rng.random(n_rows) < 0.5,
        }
    )


def fit(X, y, **parameters):
    return NoisyJuntaClassifier(**{"r": 3, "random_state": 0, **parameters}).fit(X, y)


RULES = {
    "month>11.5": lambda X: X.month == 12,
    "month=5": lambda X: X.month == 5,
    "city=cityO": lambda X: X.city == "cityO",
    "(alarm=on) XOR (load>71.5)": lambda X: (X.alarm == "on") ^ (X.load > 71),
    "(city=cityM) XOR flag": lambda X: (X.city == "cityM") ^ X.flag,
    "(month>7.5) AND (12.5<load<=40.5)": lambda X: (X.month > 7) & X.load.between(13, 40),
}


@pytest.mark.parametrize("formula", RULES)
def test_cuts_and_levels_follow_the_labels(formula):
    X, new = table(3000, 0), table(3000, 1)
    model = fit(X, RULES[formula](X))
    assert model.formula_ == formula
    assert_array_equal(model.predict(new), RULES[formula](new))


def test_a_cut_among_many_values_is_found_through_noise():
    X, new = table(3000, 0), table(3000, 1)
    noise = np.random.default_rng(0).random(3000) < 0.1
    model = fit(X, X.flag ^ (X.heat > 0.3) ^ noise)
    assert [len(levels) for levels in model.levels_] == [2, 2]
    assert model.score(new, new.flag ^ (new.heat > 0.3)) > 0.995


def test_a_cut_among_many_rows_is_exact_without_noise():
    X = np.random.default_rng(0).normal(size=(30000, 3))
    y = (X[:, 0] > 0.3) ^ (X[:, 1] > -0.9)
    assert fit(X, y).score(X, y) == 1


def test_many_rows_of_a_smooth_effect_get_fine_cuts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90_000, 3))
    risks = special.expit(2 * X[:, 0] * X[:, 1] + X[:, 2])
    model = fit(X[:70_000], rng.random(70_000) < risks[:70_000])
    errors = model.predict_proba(X[70_000:])[:, 1] - risks[70_000:]
    assert np.sqrt(np.mean(errors**2)) < 0.078


def test_hundreds_of_levels_that_matter_are_all_learned():
    rng = np.random.default_rng(0)
    shops = rng.integers(200, size=20_000)
    y = np.where(rng.random(20_000) < 0.3, rng.integers(3, size=20_000), shops % 3)
    model = fit(shops.astype(str)[:, None], y)
    assert_array_equal(model.predict(np.arange(200).astype(str)[:, None]), np.arange(200) % 3)


def test_an_encoder_can_fix_the_cuts():
    X, encoder = table(1000, 0), BitEncoder(n_cuts=1, refine=False)
    model = fit(X, X.load > 71, encoder=encoder)
    assert model.levels_ == [["load<=47.5", "load>47.5"]]
    assert not hasattr(encoder, "bit_columns_")


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_p_values_pay_for_the_choice_of_cuts():
    rng = np.random.default_rng(0)
    fits = (fit(table(300, seed), rng.random(300) < 0.2, r=2, alpha=0.2) for seed in range(20))
    assert sum(len(model.support_) > 0 for model in fits) <= 4


@pytest.mark.parametrize("informative", [False, True])
def test_missing_cells_are_in_the_formula_only_if_they_tell_something(informative):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(3000, 5))).add_prefix("b")
    gaps = rng.random(3000) < 0.1
    y = (X.b0 ^ X.b1 | gaps & informative) ^ (rng.random(3000) < 0.05)
    model = fit(X.assign(b0=X.b0.mask(gaps)), y)
    chances = model.predict_proba(X.assign(b0=np.nan))[:, 1]
    assert model.levels_[0] == ["b0=0", "b0=1", "b0 is missing"]
    assert_allclose(chances, 0.95 if informative else 0.5, atol=0.04)
    assert "missing" in model.formula_ if informative else model.formula_ == "b0 XOR b1"


def test_a_table_whose_likeliest_class_never_changes_has_a_formula():
    X, rng = table(4000, 0), np.random.default_rng(0)
    y = rng.random(4000) < np.where(X.flag & (X.alarm == "on"), 0.3, 0.05)
    assert fit(X, y.astype(int)).formula_ == "P(1) > 0.2 IF (alarm=on) AND flag"
    three = np.where(y, "ill", rng.choice(["away", "well"], 4000, p=[0.1, 0.9]))
    assert fit(X, three).formula_ == "P(ill) > 0.2 IF (alarm=on) AND flag"


@pytest.mark.parametrize("seed", range(3))
def test_a_pair_is_found_beside_main_effects(seed):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.3, (2000, 200))
    log_odds = np.log(2.5) * ((X[:, 0] > 0) ^ (X[:, 1] > 0)) + np.log(2.2) * (X[:, 2] + X[:, 3])
    y = rng.random(2000) < special.expit(log_odds - 1.4)
    assert fit(X, y, r=5, max_time=10).support_.tolist() == [0, 1, 2, 3]


def test_the_report_says_on_which_rows_and_what_was_left_out():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 8))
    y = rng.random(4000) < 0.1 + 0.45 * X[:, 0] + 0.35 * (X[:, 1] ^ X[:, 2])
    rows = "On what the table leaves unexplained in the 4000 training rows, "
    assert str(fit(X, y, r=4).search_) == f"{rows}no parity of 1 to 4 bits is significant."
    assert str(fit(X, y, r=2).search_).startswith(f"{rows}x1 XOR x2 is still significant")
