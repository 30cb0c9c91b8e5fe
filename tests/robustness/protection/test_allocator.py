from functools import cache

import naive_loss as naive
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from sklearn_noisy import FixedPointEncoder, NoiseAwareLinearModel
from sklearn_noisy.metrics import expected_noise_loss
from sklearn_noisy.robustness import FlipRates, RedundancyAllocator, noisy_channel, residual_rate


@estimator_checks.parametrize_with_checks([RedundancyAllocator(Ridge(), loss="squared", budget=6)])
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_names_and_set_output(check):
    check("RedundancyAllocator", RedundancyAllocator(budget=4, storage=FixedPointEncoder(2)))


def make_bits(n_bits=10, n_rows=150, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(n_rows, n_bits))
    weights = rng.normal(size=(n_bits, n_classes)) * np.geomspace(3, 0.1, n_bits)[:, None]
    return X, ((X - 0.5) @ weights + rng.gumbel(size=(n_rows, n_classes)) / 3).argmax(axis=1)


def test_small_problems_reach_the_optimum_and_never_lose_to_greedy():
    n_optimal = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        n_bits, n_pairs, eps = rng.integers(2, 5), rng.integers(1, 6), rng.uniform(0.02, 0.4)
        X, weights = rng.integers(2, size=(6, n_bits)) > 0, rng.normal(size=n_bits)
        model = naive.linear_classifier(weights, rng.normal(-weights.sum() / 2, 0.3))

        @cache
        def loss(copies, model=model, X=X, eps=eps):
            return naive.enumerated(model.predict, X, naive_rates(eps, copies)).mean()

        found = RedundancyAllocator(
            FrozenEstimator(model), eps=eps, budget=2 * n_pairs, smoothing=0
        ).fit(X)
        greedy, best = (
            loss(tuple(search(lambda copies: loss(tuple(copies)), n_bits, n_pairs)))
            for search in (naive.greedy_copies, naive.best_copies)
        )
        assert found.loss_ == pytest.approx(loss(tuple(found.copies_)), rel=1e-9)
        assert found.loss_ <= greedy * (1 + 1e-9)
        n_optimal += found.loss_ <= best * (1 + 1e-9)
    assert n_optimal >= 29


def naive_rates(eps, copies):
    return np.array([naive.majority_fails(eps, int(each)) for each in copies])


@pytest.mark.parametrize(
    ("model", "n_bits", "n_classes", "eps"),
    [
        (BernoulliNB(), 10, 2, 0.2),
        (LogisticRegression(), 60, 2, FlipRates(0.02, np.linspace(0, 0.3, 60))),
        (LogisticRegression(), 22, 3, 0.1),
        (DecisionTreeClassifier(random_state=0), 30, 3, 0.1),
        (RandomForestClassifier(3, max_depth=3, random_state=0), 24, 2, 0.1),
        (Ridge(), 40, 2, 0.1),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_plan_keeps_its_promises(model, n_bits, n_classes, eps):
    X, y = make_bits(n_bits, n_classes=n_classes)
    found = RedundancyAllocator(model, eps=eps, budget=2 * n_bits + 7, smoothing=0).fit(X, y)
    assert np.all(found.copies_ % 2 == 1)
    assert found.copies_.sum() - n_bits <= found.budget_ == 2 * n_bits + 7
    assert found.loss_ < 0.9 * found.uniform_loss_ < found.unprotected_loss_
    assert found.compare(X) == (found.unprotected_loss_, found.uniform_loss_, found.loss_)
    assert_array_equal(found.uniform_loss_curve(X, [0, found.budget_]), found.compare(X)[:2])
    assert_array_equal(found.budgets_, np.arange(0, 2 * n_bits + 7, 2))
    assert_array_equal(found.loss_curve_[[0, -1]], [found.unprotected_loss_, found.loss_])
    assert np.all(np.diff(found.loss_curve_) <= 0)
    assert found.matching_budget_ < found.budget_

    # Encode, flip, decode and predict.
    many = np.tile(X, (200, 1))
    data = noisy_channel(found.plan_.encode(many), eps, plan=found.plan_, random_state=0)
    outputs = found.estimator_.predict(found.plan_.decode(data)), found.estimator_.predict(many)
    losses = naive.DISTANCES["absolute" if isinstance(model, Ridge) else "change"](*outputs)
    assert abs(losses.mean() - found.loss_) < 4.5 * losses.std() / np.sqrt(len(many))


@pytest.mark.parametrize("n_bits", [10, 60])
def test_the_curve_is_what_smaller_budgets_reach(n_bits):
    X, y = make_bits(n_bits)
    curve = RedundancyAllocator(eps=0.1, budget=4 * n_bits, smoothing=0).fit(X, y).loss_curve_
    for budget in (n_bits, 3 * n_bits):
        smaller = RedundancyAllocator(eps=0.1, budget=budget, smoothing=0).fit(X, y)
        assert curve[budget // 2] == pytest.approx(smaller.loss_, rel=0.05)


def test_high_bits_get_more_copies():
    X, y = load_breast_cancer(return_X_y=True)
    found = RedundancyAllocator(
        make_pipeline(StandardScaler(), LogisticRegression()), eps=0.1, smoothing=0
    )
    copies = found.fit(X, y).copies_.reshape(30, 8)
    assert np.all(np.diff(copies.mean(axis=0)) <= 0)
    assert found.uniform_loss_ > 9 * found.loss_


@pytest.mark.parametrize("loss", ["absolute", "squared"])
def test_the_loss_of_a_regression_keeps_falling(loss):
    X, y = load_diabetes(return_X_y=True)
    fits = [
        RedundancyAllocator(Ridge(), eps=0.05, budget=budget, loss=loss).fit(X[:60], y[:60])
        for budget in (100, 1000, 3000)
    ]
    assert fits[2].loss_ < 1e-6 * fits[1].loss_ < 1e-8 * fits[0].loss_
    assert all(found.loss_ < found.uniform_loss_ for found in fits)


@pytest.mark.parametrize("n_bits", [8, 60])
@pytest.mark.parametrize("target", [0.02, 1e-7])
def test_a_target_gets_the_smallest_budget(n_bits, target):
    X, y = make_bits(n_bits)
    found = RedundancyAllocator(eps=0.1, target_loss=target, smoothing=0).fit(X, y)
    assert found.loss_ <= target
    assert found.budget_ == found.copies_.sum() - n_bits
    less = found.budget_ - 2 * (1 + n_bits // 30)
    assert RedundancyAllocator(eps=0.1, budget=less, smoothing=0).fit(X, y).loss_ > target


def test_edge_cases():
    X, y = make_bits()

    def fit(**options):
        return RedundancyAllocator(**{"eps": 0.1, "smoothing": 0, **options}).fit(X, y)

    assert_array_equal(fit(budget=7).copies_, fit(budget=6).copies_)
    for options in {"budget": 0}, {"budget": 1}, {"eps": 0}, {"eps": 0.5}, {"target_loss": 1}:
        found = fit(**options)
        assert_array_equal(found.copies_, 1)
        assert (
            found.loss_
            == found.uniform_loss_
            == expected_noise_loss(found.estimator_, X, found.eps)
        )
    assert fit(eps=0, target_loss=0).budget_ == 0
    assert fit(budget=20_000).loss_ < 1e-200
    for options, message in [
        ({"eps": 0.5, "target_loss": 0.01}, "cannot be reached .*: even 65535 copies"),
        ({"target_loss": 0}, "cannot be reached"),
        ({"target_loss": 1e-3, "budget": 20}, "cannot be reached within 20"),
        ({"budget": 10**12}, "too large"),
        ({"budget": -2}, "budget"),
        ({"budget": 480.0}, "pass an int"),
        ({"n_bits": 1000}, "n_bits"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(**options)
    with pytest.raises(ValueError, match="FrozenEstimator"):
        RedundancyAllocator().fit(X)


def test_residual_rates():
    assert residual_rate(0.001, 21) == pytest.approx(3.49e-28, rel=2e-3)
    copies = np.arange(1, 40, 2)
    for eps in (0, 1e-6, 0.1, 0.5):
        assert_allclose(residual_rate(eps, copies), naive_rates(eps, copies), rtol=1e-12)
    with pytest.raises(ValueError, match="odd"):
        residual_rate(0.1, 2)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "container",
    [np.asfortranarray, sparse.csr_matrix, sparse.csc_array, pd.DataFrame, pl.DataFrame],
)
def test_transform_and_back(container):
    X, y = make_bits(6)
    X[:, 0] += 2 * X[:, 1]
    expected = RedundancyAllocator(eps=0.1).fit(X, y)
    found = RedundancyAllocator(eps=0.1).fit(table := container(X), y)
    assert_array_equal(found.copies_, expected.copies_)
    coded = noisy_channel(found.transform(table), 0.2, random_state=0)
    noisy = noisy_channel(expected.transform(X), 0.2, random_state=0)
    assert_array_equal(sparse.csr_array(coded).toarray(), noisy)

    majority = [
        group.mean(axis=1) > 0.5 for group in np.split(noisy, found.copies_.cumsum()[:-1], 1)
    ]
    values = found.storage_.inverse_transform(np.transpose(majority))
    assert_array_equal(sparse.csr_array(found.inverse_transform(coded)).toarray(), values)
    assert_array_equal(
        sparse.csr_array(found.inverse_transform(found.transform(table))).toarray(), X
    )


def test_frames_come_back_with_their_names():
    X, y = make_bits(3)
    frame = pd.DataFrame(X, columns=["a", "$b$", "c"], index=np.arange(len(X)) + 7)
    found = RedundancyAllocator().set_output(transform="pandas").fit(frame, y)
    coded = found.transform(frame)
    assert coded.columns[0] == "a_copy0"
    pd.testing.assert_frame_equal(found.inverse_transform(coded), frame, check_dtype=False)


def test_transform_saturates_and_refuses_the_wrong_width():
    X, y = make_bits(3)
    found = RedundancyAllocator().fit(X, y)
    with pytest.warns(UserWarning, match="^2 of the values"):
        assert_array_equal(found.inverse_transform(found.transform([[256, -1, 1]])), [[1, 0, 1]])
    with pytest.raises(ValueError, match="wrong width"):
        found.inverse_transform(X)


def test_progress(capsys):
    RedundancyAllocator().fit(*make_bits(3))
    assert not capsys.readouterr().err
    RedundancyAllocator(verbose=True).fit(*make_bits(3))
    assert "Planning" in capsys.readouterr().err


def test_moved_columns_are_not_decoded():
    X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 2, 3]})
    allocator = RedundancyAllocator().set_output(transform="pandas").fit(X, [0, 0, 1, 1])
    coded = allocator.transform(X)
    with pytest.raises(ValueError, match="where 'a_copy0' belongs"):
        allocator.inverse_transform(coded.iloc[:, ::-1])
    assert_array_equal(allocator.inverse_transform(pd.DataFrame(coded.to_numpy())), X)


@pytest.mark.parametrize("budget", [-2, 2.5, np.nan, np.inf])
def test_uniform_curve_refuses_impossible_budgets(budget):
    X = naive.all_patterns(2)
    with pytest.raises(ValueError, match="budgets must be whole numbers"):
        RedundancyAllocator().fit(X, X[:, 0]).uniform_loss_curve(X, [0, budget])


def test_signed_bits_come_back_as_they_were_through_a_model_that_binarizes():
    X = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    allocator = RedundancyAllocator(BernoulliNB(), eps=0.1, smoothing=0).fit(X, [0, 0, 1, 1])
    plan = type(allocator.plan_).from_json(allocator.plan_.to_json())
    assert_array_equal(plan.decode(plan.encode(X)), X)
    assert_allclose(allocator.loss_, 0.00856)


def test_a_frozen_model_is_not_planned_for_a_guessed_coding():
    model = FrozenEstimator(LogisticRegression().fit([[-1, -1], [1, 1]], [0, 1]))
    with pytest.raises(ValueError, match="holds only 1"):
        RedundancyAllocator(model).fit([[1, 1]])


def test_the_uniform_curve_refuses_a_budget_that_no_plan_holds():
    X = [[0, 0], [1, 1]]
    with pytest.raises(ValueError, match="too large"):
        RedundancyAllocator().fit(X, [0, 1]).uniform_loss_curve(X, [2, 1e30])


def test_a_frozen_noise_aware_model_keeps_the_storage_it_was_fitted_for():
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = NoiseAwareLinearModel(n_bits=3).fit(X, X[:, 0] > 0)
    allocator = RedundancyAllocator(FrozenEstimator(model), budget=0, smoothing=0).fit(X[:20])
    assert_array_equal(allocator.storage_.high_, model.storage_.high_)
    assert_allclose(allocator.loss_, model.expected_noise_loss(X[:20]))
