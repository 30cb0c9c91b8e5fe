"""Linear models whose scores are a sum over columns: floats, other codes and mixed tables."""

import naive_loss as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from sklearn_noisy import FixedPointEncoder, FlipRates, NativeEncoder
from sklearn_noisy._tables import rows_like
from sklearn_noisy.loss import ColumnSampledLoss
from sklearn_noisy.metrics import expected_noise_loss, noise_loss_report
from sklearn_noisy.robustness import Problem

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LOGISTIC = LogisticRegression()
N_NOISY = 7


def make_table(dtype, n_classes=2, n_rows=120, n_columns=4):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns)) * np.resize([1, 0.3, 3, 1], n_columns)
    scores = values[:, :3] @ rng.normal(size=(3, max(n_classes, 1)))
    return values.astype(dtype), scores.argmax(axis=1) if n_classes else scores[:, 0]


def mixed_frame():
    X, y = make_table(np.float32)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(float), "unused": X[:, 3]})
    frame["count"] = np.rint(4 * X[:, 2]).astype(np.int64)
    frame["colour"] = np.array(["red", "green", "blue"])[(y + np.arange(len(y)) % 2)]
    frame["flag"] = X[:, 2] > 0
    frame.loc[::3, "b"] = np.nan
    return frame, y


def is_read_by_columns(model, X, storage):
    return isinstance(Problem(model, X, storage).parts[0].inner, ColumnSampledLoss)


def outputs_of(model, X, storage):
    """The model's outputs on rows of bits, asked one at a time where a batch is refused."""

    def predict(values):
        try:
            return model.predict(rows_like(X, values)).astype(float)
        except ValueError:
            if len(values) == 1:
                return np.full(1, np.nan)
            return np.concatenate([predict(half) for half in np.array_split(values, 2)])

    return lambda bits: predict(storage.inverse_transform(bits))


def assert_agrees_with_enumeration(model, X, storage, rate, loss="auto", targets=None):
    """Let a few bits flip, most of them high ones, and go through all that can happen."""
    levels, rng = storage.levels_, np.random.default_rng(1)
    chances = 0.6**levels.bit_depths
    noisy = rng.choice(levels.n_bits, N_NOISY, replace=False, p=chances / chances.sum())
    noisy = np.union1d(noisy, [1])  # The top of the first column's exponent.
    rates = np.zeros((2, levels.n_bits))
    rates[:, noisy] = [[rate], [rate / 2]]
    problem = Problem(model, X, storage, loss, targets=targets)
    assert isinstance(problem.parts[0].inner, ColumnSampledLoss)
    estimate, predict = problem.evaluate(rates), outputs_of(model, X, storage)

    bits, patterns = storage.transform(X), naive.all_patterns(len(noisy))
    bits = bits.toarray() if sparse.issparse(bits) else bits
    clean = predict(bits)
    for at, row in enumerate(bits):
        read = np.tile(row, (len(patterns), 1))
        read[:, noisy] ^= patterns
        flip = rates[row[noisy], noisy]
        outputs = predict(read)
        losses = naive.DISTANCES[problem.loss_name](
            outputs, (clean if targets is None else targets)[at]
        )
        if not is_classifier(model):
            worst = naive.DISTANCES[problem.loss_name](clean.max(initial=0), clean.min(initial=0))
            losses = np.where(np.isfinite(outputs), losses.clip(max=1e300), worst)
        truth = np.where(patterns, flip, 1 - flip).prod(axis=1) @ losses
        assert abs(estimate.samples[at] - truth) <= estimate.error[at] + 2e-3 * truth
        assert estimate.error[at] <= 2 * rate * max(losses.max(), 1) * min(0.3, 100 * rate)


@pytest.mark.parametrize("rate", [1e-6, 0.2])
@pytest.mark.parametrize(
    ("model", "dtype", "n_classes"),
    [
        (LOGISTIC, "float16", 2),
        (LOGISTIC, "float64", 3),
        (make_pipeline(StandardScaler(), LOGISTIC), "float32", 3),
        (make_pipeline(StandardScaler(), LOGISTIC), "float16", 2),
        (make_pipeline(SimpleImputer(add_indicator=True), PCA(3), LOGISTIC), "float32", 2),
        (make_pipeline(SelectKBest(k=2), SVC(kernel="linear")), "float32", 2),
        (FixedThresholdClassifier(LOGISTIC, threshold=0.8), "float32", 2),
        (Ridge(), "float16", 0),
        (Lasso(0.3), "float32", 0),
        (Ridge(), "float64", 0),
    ],
    ids=lambda each: "".join(str(each).split())[:30],
)
def test_floats_against_enumeration(model, dtype, n_classes, rate):
    X, y = make_table(dtype, n_classes)
    X[0, 0], X[1, 0] = 1.5, 1.0  # One flip makes NaN and infinity of these.
    model = clone(model).fit(X, y)
    assert_agrees_with_enumeration(model, X[:3], NativeEncoder().fit(X), rate)


@pytest.mark.parametrize(("model", "n_classes"), [(LOGISTIC, 3), (Ridge(), 0)])
def test_losses_from_targets(model, n_classes):
    X, y = make_table(np.float16, n_classes)
    model, loss = clone(model).fit(X, y), "change" if n_classes else "squared"
    targets = np.array([0.0, 1, 2, 0])
    assert_agrees_with_enumeration(model, X[:4], NativeEncoder().fit(X), 0.1, loss, targets)


def test_a_mixed_frame_with_missing_cells():
    X, y = mixed_frame()
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), ["a", "b", "count", "flag"]
    model = make_pipeline(make_column_transformer(numbers, (OneHotEncoder(), ["colour"])), LOGISTIC)
    model, storage = clone(model).fit(X, y), NativeEncoder().fit(X)
    ours, drawn = (
        noise_loss_report(model, X[:8], 0.004, storage=storage, method=method)
        for method in ("auto", "sampled")
    )
    assert is_read_by_columns(model, X, storage)
    assert np.all(np.abs(ours.samples - drawn.samples) <= ours.error + drawn.error)
    assert ours.mean_error <= drawn.mean_error
    assert ours.sensitivity[2] == 0


@pytest.mark.parametrize(
    ("model", "storage", "container"),
    [
        (LOGISTIC, FixedPointEncoder(6, gray=True), np.array),
        (GaussianNB(), FixedPointEncoder(6), np.array),
        (LOGISTIC, NativeEncoder("bfloat16"), np.array),
        (LOGISTIC, NativeEncoder(), sparse.csr_array),
    ],
    ids=["gray", "GaussianNB", "bfloat16", "sparse"],
)
def test_other_formats_and_containers(model, storage, container):
    X, y = make_table(np.float32)
    X[np.abs(X) < 0.2] = 0
    model, storage = clone(model).fit(X, y), clone(storage).fit(X)
    assert_agrees_with_enumeration(model, container(X[:3]), storage, 0.1)


@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        BernoulliNB(),
        make_pipeline(KBinsDiscretizer(strategy="uniform"), LOGISTIC),
        make_pipeline(
            SimpleImputer(missing_values=0.0, strategy="constant", fill_value=9), LOGISTIC
        ),
        FixedThresholdClassifier(
            SGDClassifier(loss="modified_huber", random_state=0), threshold=0.6
        ),
    ],
    ids=["GaussianNB", "BernoulliNB", "bins", "marker", "not logistic"],
)
def test_what_is_not_linear_in_a_float_is_not_read(model):
    X, y = make_table(np.float32)
    X[-1, 0] = 0
    assert not is_read_by_columns(clone(model).fit(X, y), X, NativeEncoder().fit(X))


def test_the_smallest_flip_breaks_a_tie():
    X, y = make_table(np.float64)
    model, zeros = LogisticRegression(fit_intercept=False).fit(X, y), np.zeros((1, 4))
    model.coef_[:] = 1  # Every flip but that of a sign then makes the score positive.
    report = noise_loss_report(model, zeros, 1e-9, storage="native")
    assert abs(report.mean - 4 * 63e-9) <= report.mean_error <= 0.02 * report.mean


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_tie_after_flips_goes_as_predict_breaks_it(n_classes):
    X = np.random.default_rng(0).integers(64, size=(200, 4)).astype(float)
    storage = FixedPointEncoder(6, gray=True).fit(X)
    if n_classes == 2:  # This one gives a tie to the second class.
        inner = FrozenEstimator(naive.linear_classifier([1, -1, 0, 0], 0))
        model = FixedThresholdClassifier(inner, threshold=0, response_method="decision_function")
        model.fit(X, X[:, 0] > X[:, 1])
    else:
        model = naive.linear_classifier(0.1 * np.eye(3, 4), np.zeros(3))
    rows = np.array([[20.0, 21, 3, 0], [41, 40, 7, 0], [13, 12, 2, 0]])
    assert is_read_by_columns(model, rows, storage)
    bits = storage.transform(rows)
    flipped = (bits[:, None] ^ np.eye(24, dtype=np.uint8)).reshape(-1, 24)
    changes = model.predict(storage.inverse_transform(flipped)) != model.predict(rows).repeat(24)
    found = noise_loss_report(model, rows, 1e-9, storage=storage).samples
    assert_allclose(found, 1e-9 * changes.reshape(3, 24).sum(axis=1), rtol=1e-5)


def test_a_model_that_makes_nan_of_the_largest_floats_is_not_read():
    X, y = make_table(np.float64)
    assert not is_read_by_columns(SVC(kernel="linear").fit(X, y), X, NativeEncoder().fit(X))


def test_wide_integers_that_are_categories_are_not_read_as_numbers():
    X, y = make_table(np.float32)
    X = pd.DataFrame({"x": X[:, 0], "kind": y + 1000})
    coder = OneHotEncoder(handle_unknown="ignore"), ["kind"]
    model = make_pipeline(make_column_transformer(coder, remainder="passthrough"), clone(LOGISTIC))
    assert not is_read_by_columns(model.fit(X, y), X[:1], NativeEncoder().fit(X))


@pytest.mark.parametrize("eps", [1e-6, 1e-3, FlipRates(0, 0.05)], ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_no_less_accurate_than_sampling_the_model(n_classes, eps):
    X, y = make_table(np.float16, n_classes, n_rows=200, n_columns=12)
    model = (clone(LOGISTIC) if n_classes else Ridge()).fit(X, y)
    options = {"storage": "native", "n_draws": 200}
    ours, drawn = (
        noise_loss_report(model, X, eps, method=m, **options) for m in ("auto", "sampled")
    )
    assert abs(ours.mean - drawn.mean) <= ours.mean_error + drawn.mean_error
    assert ours.mean_error <= drawn.mean_error
    assert abs(expected_noise_loss(model, X, eps, **options) - ours.mean) <= drawn.mean_error


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_gradient_is_the_effect_of_each_rate(n_classes):
    X, y = make_table(np.float16, n_classes)
    model = (clone(LOGISTIC) if n_classes else Ridge()).fit(X, y)
    problem = Problem(model, X[:20], NativeEncoder().fit(X), n_draws=2000)
    rates = np.full((2, 64), 0.02)
    gradient = problem.evaluate(rates, gradient=True).gradient
    for place in (0, 0), (1, 0), (0, 1), (1, 18), (1, 33), (0, 63):
        raised = rates.copy()
        raised[place] += 0.48
        slope = (problem.mean(raised) - problem.mean(rates)) / 0.48
        assert_allclose(gradient[place], slope, atol=0.05 * np.abs(gradient).max())
