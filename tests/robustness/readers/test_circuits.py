import naive_loss as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sklearn_noisy import (
    BoostedParityClassifier,
    BoostedParityRegressor,
    NoisyJuntaClassifier,
    SparseParityClassifier,
)
from sklearn_noisy._tables import rows_like
from sklearn_noisy.encoding import FixedPointEncoder
from sklearn_noisy.encoding.formats import NativeEncoder
from sklearn_noisy.metrics import noise_loss_report
from sklearn_noisy.robustness import FlipRates, RedundancyAllocator
from sklearn_noisy.robustness.readers import Request, StoredModel, read_model
from sklearn_noisy.robustness.readers._circuits import CircuitReading


@pytest.mark.parametrize("eps", [1e-12, 0.01])
def test_a_long_parity_is_exact(eps):
    X = np.random.default_rng(0).integers(2, size=(200, 80))
    model = SparseParityClassifier(r=60, eta=0, random_state=0).fit(X, X[:, 10:60].sum(axis=1) % 2)
    report = noise_loss_report(model, X, eps)
    assert report.method == "exact"
    assert_allclose(report.samples, -np.expm1(50 * np.log1p(-2 * eps)) / 2, rtol=1e-9)
    assert_allclose(report.sensitivity[10:60], (1 - 2 * eps) ** 49, rtol=1e-9)
    assert_array_equal(report.sensitivity[:10], 0)


def test_only_the_support_is_protected():
    X = pd.DataFrame(np.random.default_rng(0).choice([-1, 1], (200, 30))).add_prefix("bit")
    found = RedundancyAllocator(SparseParityClassifier(r=2), budget=12).fit(X, X.bit3 == X.bit8)
    assert_array_equal(found.copies_, np.where(np.isin(range(30), [3, 8]), 7, 1))


@pytest.mark.parametrize(
    "learner",
    [
        SparseParityClassifier(r=3, random_state=0),
        NoisyJuntaClassifier(r=3, random_state=0),
        BoostedParityClassifier(r=3, n_estimators=5, random_state=0),
    ],
    ids=str,
)
def test_learners_on_numeric_columns_are_exact(learner):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(600, 2)), rng.integers(3, size=600), rng.random(600)])
    learner.fit(X, (X[:, 0] > 0) ^ (X[:, 1] > 0) ^ (X[:, 2] == 1))
    assert set(learner.support_) >= {0, 1, 2}
    storage, eps = FixedPointEncoder(4).fit(X), FlipRates(0.01, 0.2)
    expected = naive.enumerated(
        lambda bits: learner.predict(storage.inverse_transform(bits)), storage.transform(X[:9]), eps
    )
    assert_allclose(noise_loss_report(learner, X[:9], eps, storage=storage).samples, expected, 1e-9)
    assert noise_loss_report(learner, X, eps, storage=FixedPointEncoder(14)).method == "exact"


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
def test_a_learner_that_found_nothing_never_changes():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(50, 30))
    model = SparseParityClassifier(r=1, random_state=0).fit(X, rng.integers(2, size=50))
    report = noise_loss_report(model, X, 0.3)
    assert (report.mean, report.method) == (0, "exact")


def test_a_junta_among_many_bits_is_exact():
    X = np.random.default_rng(0).integers(2, size=(800, 60))
    model = NoisyJuntaClassifier(r=4, random_state=0).fit(X, X[:, 5] ^ X[:, 7] & X[:, 9] ^ X[:, 50])
    report, support = noise_loss_report(model, X[:20], 0.1), [5, 7, 9, 50]
    expected = naive.enumerated(
        lambda b: b[:, 0] ^ b[:, 1] & b[:, 2] ^ b[:, 3], X[:20, support], 0.1
    )
    assert report.method == "exact"
    assert_allclose(report.samples, expected, rtol=1e-9)


def mixed_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({
        "code": rng.choice([101, 205, 990], 400),
        "size": rng.integers(-8, 8, 400).astype(np.int8),
        "flag": rng.random(400) < 0.5,
    })  # fmt: skip
    return X, (X.code == 205) ^ (X["size"] < 0) ^ X.flag


def assert_exact(model, X, storage):
    def predict(bits):
        return model.predict(rows_like(X, storage.levels_.from_bits(bits)))

    eps = FlipRates(0.01, 0.2)
    report = noise_loss_report(model, X[:9], eps, storage=storage)
    expected = naive.enumerated(predict, storage.transform(X[:9]), eps, report.loss)
    assert_allclose(report.samples, expected, rtol=1e-9, atol=1e-15)
    stored = StoredModel(model, storage.levels_, X)
    return read_model(Request(stored, storage.transform(X), report.loss, "auto", 1000, 0, 1))


@pytest.mark.parametrize("gray", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(random_state=0),
        make_pipeline(StandardScaler(), DecisionTreeRegressor(random_state=0)),
        NoisyJuntaClassifier(r=3, random_state=0),
        SparseParityClassifier(r=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_circuits_on_tables_of_codes_and_gray_codes(model, gray):
    X, y = mixed_table()
    X["size"] = X["size"] + np.linspace(0, 0.9, len(X))
    reading = assert_exact(model.fit(X, y), X, FixedPointEncoder(7, gray=gray).fit(X))
    assert isinstance(reading, CircuitReading)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), NoisyJuntaClassifier(r=3)], ids=str)
def test_circuits_on_twos_complement(model):
    X, y = mixed_table()
    X, y = X[["size", "flag"]], y ^ (X.code == 205)
    reading = assert_exact(model.set_params(random_state=0).fit(X, y), X, NativeEncoder().fit(X))
    assert isinstance(reading, CircuitReading)


def test_a_learner_on_text_and_missing_cells():
    X, y = mixed_table()
    X = X.assign(code=X.code.map({101: "a", 205: "b", 990: "c"}), size=X["size"].mask(X.index < 20))
    model = NoisyJuntaClassifier(r=3, random_state=0).fit(X, y)
    assert_exact(model, X, FixedPointEncoder(5).fit(X))


def test_infinity_in_a_column_that_a_learner_does_not_read_is_a_change():
    X = np.column_stack([np.arange(100) % 2, np.ones(100)]).astype(np.float16)
    model = make_pipeline(StandardScaler(), NoisyJuntaClassifier(r=1, random_state=0)).fit(
        X, X[:, 0]
    )
    eps = np.eye(32)[17] / 10  # This flip makes infinity of 1.
    assert noise_loss_report(model, X, eps, storage="native").mean == pytest.approx(0.1)


def test_a_boosted_regressor_among_many_bits_is_exact():
    X = np.random.default_rng(0).integers(2, size=(400, 60))
    model = BoostedParityRegressor(r=2, random_state=0).fit(X, 2.0 * (X[:, 1] ^ X[:, 7]))
    report = noise_loss_report(model, X, 0.1)
    assert (report.method, report.mean) == ("exact", pytest.approx(2 * 0.18, rel=0.02))
