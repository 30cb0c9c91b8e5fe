"""Plans for new rows, blocks and widths, judged by writing, flipping and reading real bytes."""

import pickle
from functools import cache, partial
from itertools import product

import naive_loss as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_noisy import FixedPointEncoder, FlipRates, RedundancyAllocator, noisy_channel
from sklearn_noisy.robustness import Problem
from sklearn_noisy.robustness.protection.codes import BCHCode, Block, Layout
from sklearn_noisy.robustness.protection.planning import Workload
from sklearn_noisy.robustness.protection.planning._blocks import one_block
from sklearn_noisy.robustness.protection.planning._effects import Effects
from sklearn_noisy.robustness.protection.planning._margins import Bands
from sklearn_noisy.robustness.protection.planning._new_rows import make_new_rows
from sklearn_noisy.robustness.protection.planning._surrogate import Surrogate

MODELS = {
    "logistic": LogisticRegression(),
    "ten classes": LogisticRegression(max_iter=300),
    "bayes": GaussianNB(),
    "forest": RandomForestClassifier(10, random_state=0),
    "tree": DecisionTreeClassifier(random_state=0),
    "boosting": GradientBoostingClassifier(n_estimators=20, random_state=0),
    "no usable scores": FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
    "ridge": Ridge(),
    "regression tree": DecisionTreeRegressor(max_depth=6, random_state=0),
}


@cache
def fitted(name):
    """A frozen model, its 400 training rows, and 4000 new ones."""
    options = {"n_classes": 10 if name == "ten classes" else 2, "n_clusters_per_class": 1}
    X, y = make_classification(4400, 10, n_informative=6, random_state=0, **options)
    train, new = X[:400], X[400:].clip(X[:400].min(axis=0), X[:400].max(axis=0))
    return FrozenEstimator(MODELS[name].fit(train, y[:400])), train, new


def plan_for(name, **options):
    model, train, new = fitted(name)
    return RedundancyAllocator(model, **{"n_bits": 8, **options}).fit(train), new


def real_loss(found, X, repeats=10, clean=None, **channel):
    plan, predict = found.plan_, found.estimator_.predict
    data = plan.encode(X)
    noisy = noisy_channel(data * repeats, found.eps, plan=plan, random_state=0, **channel)
    clean = predict(plan.decode(data)) if clean is None else clean
    kind = "absolute" if clean.dtype.kind == "f" else "change"
    return naive.DISTANCES[kind](predict(plan.decode(noisy)), np.tile(clean, repeats)).mean()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("eps", "budget"), [(0.1, 2.0), (1e-3, 0.125), (1e-6, 2.0)])
def test_a_plan_holds_on_new_rows(name, eps, budget):
    found, new = plan_for(name, eps=eps, budget=budget)
    losses = found.compare(new)
    assert found.budget_ == 80 * budget >= found.plan_.row_bits - 80
    assert losses.optimised <= 1.1 * losses.uniform
    assert 0.5 < found.loss_ / losses.optimised < 2
    assert found.loss_interval_[0] < losses.optimised < found.loss_interval_[1]
    if eps == 0.1:
        assert losses.optimised < 0.7 * losses.uniform
        assert real_loss(found, new) == pytest.approx(losses.optimised, rel=0.2)


def noisy_patterns(n_patterns, noise, seed):
    """Rows of 50 bits, each a damaged version of one of some patterns, and which one that is."""
    rng = np.random.default_rng(seed)
    patterns, which = rng.integers(2, size=(n_patterns, 50)), rng.integers(n_patterns, size=6000)
    return (patterns[which] ^ (rng.random((6000, 50)) < noise)).astype(np.uint8), which


@pytest.mark.parametrize("seed", range(2))
def test_the_loss_holds_for_a_forest_that_knows_its_noisy_patterns_by_heart(seed):
    X, which = noisy_patterns(8, 0.12, seed)
    forest = RandomForestClassifier(15, random_state=0)
    found = RedundancyAllocator(forest, eps=1e-3, budget=0.125).fit(X[:500], which[:500] % 3)
    assert 0.5 < found.loss_ / found.compare(X[500:]).optimised < 2


def test_new_rows_lie_as_far_from_the_given_ones_as_real_new_rows_do():
    rng = np.random.default_rng(0)
    for n_patterns in 4, 40:
        X, _ = noisy_patterns(n_patterns, 0.1, 0)
        given, levels = X[:400], FixedPointEncoder().fit(X).levels_
        made, real = (
            pairwise_distances(rows, given, metric="cityblock").min(axis=1).mean()
            for rows in (make_new_rows(given, given, levels, 800, 1.0, rng), X[400:1200])
        )
        assert made == pytest.approx(real, rel=0.25)


def test_the_interval_is_wide_where_few_rows_make_the_loss():
    widths = []
    for noise in 0.3, 0.12:
        X, which = noisy_patterns(2, noise, 0)
        found = RedundancyAllocator(eps=1e-3, budget=0.125).fit(X[:300], which[:300])
        widths.append(found.loss_interval_[1] / found.loss_)
    assert widths[0] < 2.5 < widths[1]
    assert np.isnan(found.set_params(smoothing=0).fit(X[:9], which[:9]).loss_interval_).all()


def test_the_loss_holds_on_texts_of_unequal_length():
    rng = np.random.default_rng(0)
    X = (rng.random((2400, 400)) < rng.uniform(0.02, 0.3, (2400, 1))).astype(np.uint8)
    y = X @ rng.normal(size=400) + rng.normal(scale=5, size=2400) > 0
    found = RedundancyAllocator(eps=1e-3, budget=0.125).fit(X[:400], y[:400])
    assert 0.6 < found.loss_ / found.compare(X[400:]).optimised < 2


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(0.5, 0.4, 0.05), (0.5, 0.6, 0.05), (3, 0.2, 0), (3, -0.2, 1), (3, -np.inf, 1), (2, 2, 0)],
)
def test_only_small_shifts_are_smoothed(before, after, expected):
    margins = np.array([[before], [after]], float)
    assert_allclose(Bands(1.0, 1.0).smooth(*margins, margins[1] < 0), expected)


def test_a_flip_that_only_nears_the_boundary_counts_next_to_nothing():
    X = naive.all_patterns(3)[:, [0, 0, 0, 1]]  # The first three bits outvote one flip.
    model = FrozenEstimator(naive.linear_classifier(np.array([1, 1, 1, 0.1]), -1.55))
    found = RedundancyAllocator(model, eps=1e-3, budget=6).fit(np.tile(X, (9, 1)))
    assert 0 < found.unprotected_loss_ < 2e-5
    assert_array_equal(found.copies_, [3, 3, 3, 1])


def test_low_bits_that_clearly_never_matter_get_nothing():
    X = np.random.default_rng(0).integers(8, size=(300, 3))
    found = RedundancyAllocator(DecisionTreeRegressor(), eps=0.1, budget=6).fit(X, X[:, 0] > 3)
    assert_array_equal(found.copies_, [7, 1, 1, 1, 1, 1, 1, 1, 1])
    assert found.loss_ == pytest.approx(naive.majority_fails(0.1, 7), rel=0.1)


def test_a_plan_for_exactly_the_rows_given_does_not():
    found, new = plan_for("logistic", eps=1e-6, smoothing=0, n_bits=12)
    assert found.compare(new).optimised > 100 * found.loss_


@pytest.mark.parametrize(("code", "target"), [("repetition", 1e-5), ("auto", 1e-5), ("bch", 1e-12)])
def test_the_target_and_the_curve_hold_on_new_rows(code, target):
    found, new = plan_for("logistic", eps=1e-3, target_loss=target, code=code)
    assert found.loss_ <= target
    assert found.compare(new).optimised < 2 * target
    assert plan_for("logistic", eps=1e-3, budget=found.budget_ - 2, code=code)[0].loss_ > target
    middle = len(found.budgets_) * 2 // 3
    smaller, _ = plan_for("logistic", eps=1e-3, budget=found.budgets_[middle], code=code)
    assert 0.5 < found.loss_curve_[middle] / smaller.compare(new).optimised < 2


@pytest.mark.parametrize("name", ["tree", "forest", "bayes", "ten classes"])
def test_the_target_is_met_on_new_rows_of_other_models(name):
    found, new = plan_for(name, eps=0.01, target_loss=1e-3)
    assert found.loss_ <= 1e-3
    assert 0.5e-3 < found.compare(new).optimised < 2e-3


@pytest.mark.parametrize(
    ("name", "code", "eps", "budget"),
    [
        ("logistic", "auto", 0.1, 1.0),
        ("logistic", "bch", 0.02, 0.25),
        ("logistic", "auto", FlipRates(0, np.linspace(0.02, 0.1, 10)), 0.5),
        ("forest", "auto", 0.03, 0.25),
        ("ridge", "auto", 0.03, 0.5),
    ],
)
def test_blocks_lose_what_they_promise_and_beat_the_baselines(name, code, eps, budget):
    found, new = plan_for(name, eps=eps, budget=budget, code=code)
    copies, _ = plan_for(name, eps=eps, budget=budget)
    losses, loss = found.compare(new), real_loss(found, new, 25)
    assert found.plan_.blocks
    assert found.plan_.row_bits <= 80 + found.budget_
    assert code == "auto" or np.all(found.copies_ == 1)
    assert losses.optimised == pytest.approx(loss, rel=0.15)
    assert 0.5 < found.loss_ / loss < 2
    assert loss < 0.9 * min(losses.bch, real_loss(copies, new))
    assert copies.auto_loss_ == pytest.approx(found.auto_loss_, rel=0.25)


@pytest.mark.parametrize("eps", [0.2, 1e-3, 1e-30, FlipRates(1e-9, 1e-7)])
def test_the_simulation_agrees_with_every_pattern_of_flips(eps):
    X = naive.all_patterns(5)
    model = naive.linear_classifier(np.array([5, -4, 3, 2, 1.5]), -3.2)
    storage = FixedPointEncoder().fit(X)
    workload = Workload(partial(Problem, model), X, storage, eps)
    layout = Layout(np.array([1, 1, 1, 1, 3]), (Block(np.arange(4), 1),))
    found = workload.planner(storage).simulation.simulate(layout).mean

    patterns = naive.all_patterns(layout.row_bits).astype(np.uint8)
    code, rates = BCHCode(4, 1), np.broadcast_to(eps, 2)
    words = code.decode(patterns[:, :7])
    outputs = model.predict(np.column_stack([words[:, :4], patterns[:, 7:].sum(axis=1) > 1]))
    stored = np.column_stack([layout.blocks[0].encode(X), X[:, [4, 4, 4]]]).astype(int)[:, None]
    chances = np.where(stored != patterns, rates[stored], 1 - rates[stored]).prod(axis=2)
    expected = (chances * (outputs != model.predict(X)[:, None])).sum(axis=1).mean()
    assert found == pytest.approx(expected, rel=0.07, abs=0)


@pytest.mark.parametrize("power", [1.1, 1.5, 2])
@pytest.mark.parametrize("scale", [0.03, 1e-40])
def test_the_surrogate_is_its_definition(power, scale):
    rng = np.random.default_rng(0)
    sizes, rates = np.geomspace(1, 1e-4, 8), scale * rng.random(8)
    loss, gradient = Surrogate(Effects(sizes, np.full((2, 8), 0.5)), power)(np.stack([rates] * 2))
    flips = naive.all_patterns(8)
    chances = np.where(flips, rates, 1 - rates).prod(axis=1)
    assert loss == pytest.approx(chances @ (flips @ sizes**power) ** (1 / power), rel=0.02, abs=0)
    assert scale > 1e-9 or np.allclose(gradient.sum(axis=0), sizes, rtol=0.02, atol=0)


def test_one_block_is_the_strongest_that_fits():
    for n_bits, budget in product([1, 4, 57, 240], [0, 2, 7, 30, 100]):
        fitting = [t for t in range(1, budget) if BCHCode(n_bits, t).n_checks <= budget]
        assert [block.strength for block in one_block(n_bits, budget).blocks] == fitting[-1:]
    assert len(one_block(40_000, 5000).blocks) == 3


@pytest.mark.parametrize("budget", [1.5, 2.5, 3.0, 4.0])
def test_the_search_for_strong_blocks_is_no_worse_than_one_block(budget):
    found, new = plan_for("logistic", eps=0.01, budget=budget)
    assert found.auto_loss_ < 1.5 * found.compare(new).bch


def test_a_remainder_goes_to_the_highest_bits():
    model, train, _ = fitted("logistic")
    storage = FixedPointEncoder(8).fit(train)
    workload = Workload(partial(Problem, model), train, storage, 0.1)
    copies = workload.planner(storage).even(200).copies
    assert_array_equal(copies.reshape(10, 8), [[5, 5, 3, 3, 3, 3, 3, 3]] * 10)


def test_total_bits_trades_rounding_against_flips():
    found, new = plan_for("logistic", eps=0.1, total_bits=90, n_bits="auto")
    wide, _ = plan_for("logistic", eps=0.1, budget=10)
    clean = found.estimator_.predict(new)
    loss = real_loss(found, new, clean=clean)
    assert found.plan_.row_bits <= 90 == found.storage_.widths_.sum() + found.budget_
    assert loss < 0.7 * real_loss(wide, new, clean=clean)
    assert found.compare(new).optimised == pytest.approx(loss, rel=0.1)
    assert 0 < found.rounding_loss_ < found.loss_ < 2 * loss
    assert plan_for("ridge", eps=1e-9, total_bits=130, n_bits="auto")[0].storage_.widths_.max() > 12
    for options, message in ({}, "need 10 bits"), ({"budget": 4}, "must be None"):
        with pytest.raises(ValueError, match=message):
            plan_for("logistic", total_bits=9, **options)


def test_spread_copies_withstand_bursts():
    found, new = plan_for("logistic", eps=0.01)
    side_by_side, _ = plan_for("logistic", eps=0.01, interleave=False)
    assert '"version": 1' in side_by_side.plan_.to_json()
    loss = real_loss(found, new, 50, burst_length=4)
    assert loss < 2 * real_loss(found, new, 50)
    assert real_loss(side_by_side, new, burst_length=4) > 10 * loss


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_check_bits_are_columns_of_the_transform(container):
    X = np.random.default_rng(0).integers(2, size=(100, 40))
    options = {"eps": 1e-3, "budget": 12, "code": "auto"}
    found = RedundancyAllocator(**options).fit(container(X), X.sum(axis=1) > 20)
    plain = RedundancyAllocator(**options).fit(X, X.sum(axis=1) > 20)
    assert found.loss_ == pytest.approx(plain.loss_, rel=1e-9)
    assert found.get_feature_names_out()[[0, -1]].tolist() == ["x0_copy0", "blockA_check11"]
    coded = sparse.csr_array(found.transform(container(X))).toarray()
    coded[:, [3, 45]] ^= 1
    assert_array_equal(sparse.csr_array(found.inverse_transform(container(coded))).toarray(), X)


@pytest.mark.parametrize("options", [{"code": "auto"}, {"total_bits": 20}, {"storage": "native"}])
def test_a_mixed_table(options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(["a", "b", "c"], 600), "size": rng.normal(size=600)})
    y = (X["size"] > 0.5) | (X["town"] == "b")
    X["size"] = X["size"].clip(-1.5, 1.5).mask(rng.random(600) < 0.1).astype(np.float32)
    encode = make_column_transformer((OneHotEncoder(), ["town"]), (SimpleImputer(), ["size"]))
    model = make_pipeline(encode, LogisticRegression())
    found = RedundancyAllocator(model, eps=0.05, **options).fit(X[:300], y[:300])
    assert 0.5 < found.loss_ / found.compare(X[300:]).optimised < 2
    assert_array_equal(found.plan_.decode(found.plan_.encode(X))[:, 0], X["town"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_the_exponents_of_native_floats_get_the_copies(loss):
    found, _ = plan_for("ridge", eps=1e-4, budget=0.5, storage="native", loss=loss)
    assert found.copies_.reshape(10, 64)[:, 12:].max() == 1
    assert found.loss_ < 1e-6 * found.uniform_loss_ < np.inf


def test_new_rows_keep_the_frequencies_and_one_hot_codes():
    rng = np.random.default_rng(0)
    X = np.column_stack([*np.eye(4)[rng.integers(4, size=(6, 300))], rng.lognormal(size=300)])
    levels = FixedPointEncoder().fit(X).levels_
    new = make_new_rows(X, levels.to_bits(X)[0], levels, 16384, 1.0, rng)
    assert_array_equal(new[:, :24].reshape(-1, 4).sum(axis=1), 1)
    assert_allclose(new.mean(axis=0), X.mean(axis=0), rtol=0.06)
    assert len(np.unique(new[:, :24], axis=0)) > 5 * len(X)
    assert levels.to_bits(new)[1] == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("code", ["repetition", "bch", "auto"])
@pytest.mark.parametrize("options", [{"eps": 0}, {"eps": 0.5}, {"budget": 0}, {"eps": 1e-300}])
def test_where_nothing_helps_or_nothing_is_lost(code, options):
    found, new = plan_for("logistic", code=code, **options)
    assert found.loss_ == 0 or found.loss_ == pytest.approx(found.unprotected_loss_, rel=0.05)
    assert found.unprotected_loss_ > 0 or found.plan_.row_bits == 80
    assert found.loss_curve_[[0, -1]].tolist() == [found.unprotected_loss_, found.loss_]
    losses = pickle.loads(pickle.dumps(found.compare(new[:1])))
    assert len(losses) == 3
    assert "uniform=1," in repr(losses._replace(uniform=1))
    assert 0 <= losses.bch <= 1.1
