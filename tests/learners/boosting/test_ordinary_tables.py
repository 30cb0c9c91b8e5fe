"""Cuts, levels, missing cells and weak effects, for the boosters and the DNF."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sklearn_noisy import BoostedParityClassifier, DNFClassifier
from sklearn_noisy.encoding import BitEncoder

MODELS = {
    "additive": BoostedParityClassifier(random_state=0),
    "branching": BoostedParityClassifier(booster="branching", random_state=0),
    "dnf": DNFClassifier(random_state=0),
}
RULES = {
    "last month": lambda t: t.month == 12,
    "inner month": lambda t: t.month == 5,
    "rarest text": lambda t: t.site == "s14",
    "cut in an XOR": lambda t: (t.alarm == "on") ^ (t.load > 71),
    "rare tail": lambda t: t.load > 96,
    "level in an AND": lambda t: (t.month == 8) & (t.alarm == "on"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def machines(n_rows, seed):
    rng = np.random.default_rng(seed)
    frequencies = np.arange(15, 0, -1)
    return pd.DataFrame(
        {
            "month": rng.integers(1, 13, n_rows),
            "site": rng.choice([f"s{i}" for i in range(15)], n_rows, p=frequencies / 120),
            "alarm": rng.choice(["on", "off"], n_rows),
            "load": rng.integers(100, size=n_rows),
            "heat": rng.normal(size=n_rows),
        }
    )


TRAIN, TEST = machines(3000, 0), machines(3000, 1)


@pytest.mark.parametrize("eta", [0, 0.03])
@pytest.mark.parametrize("rule", RULES)
def test_cuts_and_levels_are_learned_exactly(model, rule, eta):
    wrong = np.random.default_rng(2).random(len(TRAIN)) < eta
    assert model.fit(TRAIN, RULES[rule](TRAIN) ^ wrong).score(TEST, RULES[rule](TEST)) == 1


def test_an_encoder_can_keep_its_cuts(model):
    encoder = BitEncoder(refine=False)
    model.set_params(encoder=encoder).fit(TRAIN, RULES["cut in an XOR"](TRAIN))
    assert len(model.encoder_.bit_columns_) == len(clone(encoder).fit(TRAIN).bit_columns_)


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_cuts_pay_for_their_choice(model):
    labels = np.random.default_rng(0).random((20, 400)) < 0.3
    assert sum(bool(model.fit(TRAIN[:400], y).terms_) for y in labels) <= 2


def test_class_weights_move_the_probabilities_but_not_the_terms(model):
    y = RULES["cut in an XOR"](TRAIN) ^ (np.random.default_rng(2).random(len(TRAIN)) < 0.1)
    model.fit(TRAIN, y, np.where(y, 4, 1))
    assert model.support_.tolist() == [2, 3]
    chances = model.predict_proba(TEST)[~RULES["cut in an XOR"](TEST), 1]
    assert chances.mean() == pytest.approx(0.4 / 1.3, abs=0.04)


def test_a_smooth_effect_is_one_ramp():
    y = np.random.default_rng(2).random(len(TRAIN)) < special.expit(TRAIN.load / 15 - 3)
    model = clone(MODELS["additive"]).fit(TRAIN, y)
    assert model.terms_[0].formula.startswith("load from ")
    truth = special.expit(TEST.load / 15 - 3)
    assert np.abs(model.predict_proba(TEST)[:, 1] - truth).mean() < 0.02


def test_a_ramp_reads_a_missing_cell_as_the_median():
    y = np.random.default_rng(2).random(len(TRAIN)) < special.expit(2 * TRAIN.heat)
    model = clone(MODELS["additive"]).fit(TRAIN.assign(heat=TRAIN.heat[300:]), y)
    assert model.predict_proba(TEST.assign(heat=np.nan))[:, 1].mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("numeric", [False, True])
def test_many_weak_effects_are_pooled(numeric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 40))
    X = X if numeric else np.sign(X)
    y = rng.random(6000) < special.expit(X @ rng.normal(0, 0.15, 40))
    model = clone(MODELS["additive"]).fit(X[:1000], y[:1000])
    linear = LogisticRegression().fit(X[:1000], y[:1000])
    ours, theirs = (roc_auc_score(y[1000:], m.decision_function(X[1000:])) for m in (model, linear))
    assert ours > theirs - 0.015
    assert sum(term.pooled for term in model.terms_) > 20


def test_columns_that_matter_only_by_their_difference():
    rng = np.random.default_rng(0)
    X = 15 * rng.normal(size=(2200, 1)) + rng.normal(size=(2200, 6))
    y = X[:, 0] > X[:, 1]
    model = clone(MODELS["additive"]).fit(X[:200], y[:200])
    assert roc_auc_score(y[200:], model.decision_function(X[200:])) > 0.85


def test_weak_columns_join_a_strong_one_on_few_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 7))
    y = X @ [1.5, *[0.25] * 6] > rng.logistic(size=5000)
    gaps = []
    for rows in np.arange(2000).reshape(8, 250):
        models = (
            m.fit(X[rows], y[rows]) for m in (clone(MODELS["additive"]), LogisticRegression())
        )
        ours, theirs = (roc_auc_score(y[2000:], m.decision_function(X[2000:])) for m in models)
        gaps.append(theirs - ours)
    assert np.mean(gaps) < 0.01


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_an_outlier_of_a_rare_class_makes_no_pool():
    rng, model = np.random.default_rng(0), BoostedParityClassifier(1)
    tables, labels = rng.lognormal(0, 2, (40, 300, 4)), rng.random((40, 300)) < 0.07
    assert sum(bool(model.fit(X, y).terms_) for X, y in zip(tables, labels, strict=True)) <= 1


def test_stages_average_over_unknown_cells():
    model = clone(MODELS["additive"]).fit(TRAIN, RULES["cut in an XOR"](TRAIN))
    for stage in list(model.staged_predict_proba(TEST.assign(alarm=None)))[-2:]:
        assert np.abs(stage - 0.5).max() < 0.1
