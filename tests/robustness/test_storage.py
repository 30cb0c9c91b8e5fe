"""Which storage a model gets, and what is refused rather than guessed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_noisy import FixedPointEncoder, FlipRates, NoiseAwareLinearModel, noisy_channel
from sklearn_noisy.metrics import expected_noise_loss, make_noise_scorer


def awkward_table(kind, n_rows=1000, seed=0):
    """A table whose first column decides the label, and a model that needs its detail."""
    rng = np.random.default_rng(seed)
    X, model = rng.normal(size=(n_rows, 3)), LogisticRegression()
    y = X[:, 0] + 0.3 * X[:, 1] + 0.2 * rng.normal(size=n_rows) > 0
    if kind == "codes":
        X[:, 0] = np.take([205, 990, 101], np.digitize(X[:, 0], [-0.4, 0.4]))
        steps = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), [0]), remainder="passthrough"
        )
        return X, y, make_pipeline(steps, model)
    if kind.startswith("skewed"):
        X = np.exp(X * {"skewed": 2, "skewed wildly": 9}[kind])
        return X, y, make_pipeline(FunctionTransformer(np.log), model)
    X[:, 0] = 50 + 5 * X[:, 0]
    X[y.argmax(), 0] = 99999
    if kind == "outlier":
        return X, y, make_pipeline(RobustScaler(), model)
    return X, y, DecisionTreeClassifier(max_depth=5, random_state=0)


def as_stored(storage, X):
    return storage.inverse_transform(storage.transform(X))


@pytest.mark.parametrize("kind", ["outlier", "tree", "codes", "skewed", "skewed wildly"])
@pytest.mark.filterwarnings("ignore:.*outside the stored range")
def test_the_default_storage_keeps_the_predictions(kind):
    X, y, model = awkward_table(kind)
    aware = NoiseAwareLinearModel(model, eps=1e-9, adapt=True).fit(X, y)
    new, new_y, _ = awkward_table(kind, 4000, seed=1)
    changes = [
        np.mean(aware.predict(as_stored(aware.storage_, t)) != aware.predict(t)) for t in (X, new)
    ]
    assert aware.rounding_loss_ == changes[0]
    assert max(changes) <= 0.01
    assert aware.score(new, new_y) == pytest.approx(model.fit(X, y).score(new, new_y), abs=0.01)


def test_a_tame_table_keeps_eight_bits():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    storage = NoiseAwareLinearModel(model).fit(*load_breast_cancer(return_X_y=True)).storage_
    assert_array_equal(storage.widths_, 8)


def test_too_few_bits_are_refused_with_a_width_that_does():
    X, y, model = awkward_table("outlier")
    frame = pd.DataFrame(X[:, ::-1], columns=["a", "b", "age"])
    with pytest.raises(
        ValueError, match=r"n_bits=8 is too few.*'age' of X needs \d+ bits"
    ) as error:
        NoiseAwareLinearModel(model, n_bits=8).fit(frame, y)
    width = int(str(error.value).split("needs ")[1].split()[0])
    assert NoiseAwareLinearModel(model, n_bits=width).fit(frame, y).rounding_loss_ <= 0.01
    assert NoiseAwareLinearModel(model, storage=FixedPointEncoder(8)).fit(X, y).rounding_loss_ > 0.3


def test_codes_get_a_table_within_the_given_bits():
    X, y, model = awkward_table("codes")
    storage = NoiseAwareLinearModel(model, n_bits=8).fit(X, y).storage_
    assert (storage.kinds_[0], storage.widths_[0]) == ("table", 2)


def test_a_regressor_is_not_ruined_either():
    X, _, _ = awkward_table("skewed")
    model, y = make_pipeline(FunctionTransformer(np.log), Ridge()), np.log(X).sum(axis=1)
    assert NoiseAwareLinearModel(model).fit(X, y).rounding_loss_ < 0.02 * y.std()


@pytest.mark.parametrize("storage", [None, "native"])
@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_pipeline_on_a_mixed_table_works_whole(storage, blank):
    rng, towns = np.random.default_rng(0), np.array(["Aix", "Bath", "Cork", blank], object)
    X = pd.DataFrame(
        {
            "town": pd.Series(towns[rng.integers(4, size=300)], dtype=object),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], 300)),
            "deck": rng.integers(1, 4, 300, np.int8),
            "age": np.where(rng.random(300) < 0.1, np.nan, rng.normal(40, 9, 300)).astype("f4"),
        }
    )
    y = (X.town == "Aix") ^ (X.age > 45) | (X.deck == 3) & (X["size"] == "L")
    unknown = "ignore" if storage else "error"
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown=unknown), ["town", "size", "deck"]),
        (SimpleImputer(), ["age"]),
    )
    model = make_pipeline(steps, DecisionTreeClassifier(max_depth=5, random_state=0))
    aware = NoiseAwareLinearModel(model, eps=0.02, storage=storage, adapt=True).fit(X, y)
    bits = aware.storage_.transform(X).repeat(50, axis=0)
    clean, noisy = (
        pd.DataFrame(aware.storage_.inverse_transform(each), None, X.columns, object).astype(
            {"deck": float, "age": float}
        )
        for each in (bits, noisy_channel(bits, 0.02, random_state=0))
    )
    is_taken = ~np.isinf(noisy.age)
    n_kept = np.sum(aware.predict(clean[is_taken]) == aware.predict(noisy[is_taken]))
    assert aware.enl_ == pytest.approx(1 - n_kept / len(bits), abs=0.01)
    assert aware.rounding_loss_ <= 0.01


def test_a_few_rows_do_not_fit_a_storage():
    X, y, _ = awkward_table("tree", 100)
    model = LogisticRegression().fit(X := X[:, 1:], y)
    with pytest.raises(ValueError, match=r"storage is not fitted.*\.fit\(X_train\)"):
        expected_noise_loss(model, X[:1], 0.1, storage=FixedPointEncoder(8))
    given = FixedPointEncoder(8, value_range=(-5, 5))
    losses = [
        expected_noise_loss(model, X[:1], 0.1, storage=s) for s in (given, clone(given).fit(X))
    ]
    assert losses[0] == losses[1] > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_rows", [10, 1000])
def test_an_unfitted_storage_is_fitted_on_the_scored_rows_with_a_warning(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 2))
    model, y = Ridge().fit(X, X[:, 0]), X[:, 0]
    expected = expected_noise_loss(model, X, 0.1, storage=FixedPointEncoder(8).fit(X))
    with pytest.warns(UserWarning, match=r"storage is not fitted.*\(n_bits=8\).fit\(X_train\)"):
        assert expected_noise_loss(model, X, 0.1, storage=FixedPointEncoder(8)) == expected
    with pytest.warns(UserWarning, match="storage is not fitted"):
        make_noise_scorer(0.1, storage=FixedPointEncoder(8))(model, X, y)
    for needs_no_rows in "int8", FixedPointEncoder(value_range=(-5, 5)):
        assert expected_noise_loss(model, X, 0.1, storage=needs_no_rows) > 0


def test_a_fitted_storage_in_a_grid_is_not_refitted():
    X, y, _ = awkward_table("skewed", 60)
    storage = FixedPointEncoder(4).fit(10 * X)
    search = GridSearchCV(NoiseAwareLinearModel(), {"storage": [storage]}, cv=2).fit(X, y)
    assert_array_equal(search.best_estimator_.storage_.high_, storage.high_)
    changed = clone(search.best_estimator_).set_params(storage__n_bits=5).fit(X, y)
    assert_array_equal(changed.storage_.high_, X.max(axis=0))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("storage", [None, FixedPointEncoder()])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("dtype", [int, np.int8, float])
def test_one_row_of_a_plain_table_needs_no_fitted_storage(low, dtype, storage):
    bits = np.random.default_rng(0).integers(2, size=(200, 4))
    X = np.where(bits, 1, low).astype(dtype)
    model = LogisticRegression().fit(X, bits[:, :3].sum(axis=1) > 1)
    row = np.array([[1, 1, 1, low]], dtype)
    assert_allclose(expected_noise_loss(model, row, 0.1, storage=storage), 0.028)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("row", [[1, 1, 1, 0], [1, 1, 1, 1], [1, 1, -1, 0]], ids=str)
@pytest.mark.parametrize(
    "first",
    [StandardScaler(), MinMaxScaler(), OneHotEncoder(handle_unknown="ignore"), None],
    ids=str,
)
def test_one_row_of_a_mixed_table_is_coded_as_the_model_saw_it(first, row):
    bits = np.random.default_rng(0).integers(2, size=(200, 4))
    X, y = bits * [2, 2, 2, 1] - [1, 1, 1, 0], bits[:, :3].sum(axis=1) > 1
    model = make_pipeline(first, LogisticRegression()) if first else DecisionTreeClassifier()
    expected = 0.028 if row[2] == 1 else 0.172
    assert_allclose(expected_noise_loss(model.fit(X, y), [row], 0.1), expected)
    assert_allclose(
        NoiseAwareLinearModel(FrozenEstimator(model), eps=0.1).fit([row]).enl_, expected
    )


def test_one_row_that_shows_signs_and_bits_is_refused():
    bits = np.random.default_rng(0).integers(2, size=(200, 4))
    X = bits * [2, 2, 2, 1] - [1, 1, 1, 0]
    model, row = LogisticRegression().fit(X, bits[:, :3].sum(axis=1) > 1), [[1, 1, -1, 0]]
    with pytest.raises(ValueError, match="Column 0 of X holds only 1"):
        expected_noise_loss(model, row, 0.1)
    assert_allclose(expected_noise_loss(model, row, 0.1, storage=FixedPointEncoder().fit(X)), 0.172)


def test_a_series_of_rates_is_matched_by_name_or_refused():
    X = pd.DataFrame({"a": [0, 1, 0, 1], "b": [0, 1, 2, 3]})
    model, storage = Ridge().fit(X, X.a + 2 * X.b), FixedPointEncoder().fit(X)

    def loss(eps):
        return expected_noise_loss(model, X, eps, storage=storage)

    assert loss(pd.Series({"b": 0.2, "a": 0.1})) == loss(pd.Series([0.1, 0.2])) == loss([0.1, 0.2])
    assert loss(pd.Series({"b_bit0": 0.3, "a": 0.1, "b_bit1": 0.2})) == loss([0.1, 0.2, 0.3])
    for eps in (wrong := pd.Series({"x": 0.1, "y": 0.2}), FlipRates(0.1, wrong)):
        with pytest.raises(ValueError, match="has no rate for 'a'"):
            loss(eps)
    with pytest.raises(ValueError, match="has no rate for 'a'"):
        noisy_channel(X > 0, wrong)
    with pytest.raises(ValueError, match="shuffled index"):
        noisy_channel([[0, 1]], pd.Series([0.2, 0.1]).sort_values())


@pytest.mark.parametrize("storage", [FixedPointEncoder(), "native"])
def test_labels_are_corrected_whatever_the_storage(storage):
    rng = np.random.default_rng(0)
    X = rng.choice([0.1, 0.25, 0.71], size=(400, 3))
    y = (X.sum(axis=1) > 1) ^ (rng.random(400) < 0.1)
    fits = [
        NoiseAwareLinearModel(train_eta=0.1, eps=0, storage=each).fit(X, y).estimator_
        for each in (storage, FixedPointEncoder(16))
    ]
    assert_allclose(fits[0].coef_, fits[1].coef_, rtol=0.01)


def test_a_sampled_training_loss_does_not_draw_a_thousand_times_for_many_rows():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    counts = []

    class Counting(Ridge):
        def predict(self, X):
            counts.append(len(X))
            return super().predict(X) ** 3

    aware = NoiseAwareLinearModel(Counting()).fit(X, X[:, 0])
    assert sum(counts) < 400_000
    reference = expected_noise_loss(aware, X, aware.eps, n_draws=50)
    assert aware.enl_ == pytest.approx(reference, rel=0.05)


def test_a_wide_table_of_codes_is_not_probed_column_by_column():
    X, calls = np.random.default_rng(0).choice([101, 205, 990], size=(60, 200)), []

    def is_code(rows):
        calls.append(len(rows))
        return rows == 205

    model = make_pipeline(FunctionTransformer(is_code), Ridge())
    aware = NoiseAwareLinearModel(model, eps=0).fit(X, (X == 205).sum(axis=1))
    assert len(calls) < 100
    assert set(aware.storage_.kinds_) == {"table"}
    assert aware.rounding_loss_ == 0
