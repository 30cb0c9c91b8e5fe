"""What a model is handed, and what it may be."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_noisy import FixedPointEncoder, FlipRates
from sklearn_noisy.encoding.formats import NativeEncoder
from sklearn_noisy.metrics import expected_noise_loss, make_noise_scorer, noise_loss_report
from sklearn_noisy.robustness import Problem
from sklearn_noisy.robustness.readers import _order, _refusals, _trees

BITS = np.random.default_rng(0).integers(2, size=(200, 30))


def assert_within_error(report, truth):
    assert abs(report.mean - truth) <= report.mean_error + 1e-12


class Plain:
    def predict(self, X):
        return np.where(X[:, 0] ^ X[:, 1], "odd", "even")


def test_a_function_or_any_object_with_predict_is_sampled():
    for model in (Plain(), Plain().predict, lambda X: X[:, 0] != X[:, 1]):
        report = noise_loss_report(model, BITS, 0.1, n_draws=100)
        assert (report.method, report.loss) == ("sampled", "change")
        assert_within_error(report, 0.18)
    score = make_noise_scorer(0.1)(Plain(), BITS[:, :2], Plain().predict(BITS))
    assert score == pytest.approx(0.82)
    assert expected_noise_loss(lambda X: 3.0 * X[:, 0], BITS[:, :2], 0.1) == pytest.approx(0.3)
    clusters = KMeans(2, random_state=0).fit(BITS[:, :1])
    assert expected_noise_loss(clusters, BITS[:, :1], 0.1) == pytest.approx(0.1)


def test_the_loss_says_whether_a_function_gives_labels():
    for loss, expected in [("change", 0.1), ("absolute", 0.3), ("squared", 0.9)]:
        found = expected_noise_loss(lambda X: 3 * X[:, 0], BITS[:, :2], 0.1, loss=loss)
        assert found == pytest.approx(expected)


def test_a_predict_of_its_own_is_what_counts():
    class Rare(DecisionTreeClassifier):
        def predict(self, X):
            return super().predict(X) ^ X[:, 1:25].all(axis=1)

    patched = DecisionTreeClassifier().fit(BITS, BITS[:, 0])
    patched.predict = lambda X: X[:, 0] ^ X[:, 1:25].all(axis=1)
    for model in (Rare().fit(BITS, BITS[:, 0]), patched):
        report = noise_loss_report(model, np.ones((1, 30), bool), 0.01)
        assert report.method == "sampled"
        assert_within_error(report, 0.01 * 0.99**24 + 0.99 * (1 - 0.99**24))


def test_a_reading_that_disagrees_with_predict_is_dropped(monkeypatch):
    def misread(request):
        reading = _trees.read_tree(request)
        reading.outputs = reading.outputs[::-1]
        return reading

    monkeypatch.setattr(_order, "READERS", (misread,))
    report = noise_loss_report(DecisionTreeClassifier().fit(BITS, BITS[:, 0]), BITS[:9], 0.1)
    assert report.method == "sampled"
    assert_within_error(report, 0.1)


def test_gradient_boosting_on_many_bits():
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1).fit(BITS, BITS[:, 0])
    assert_within_error(noise_loss_report(model, BITS[:20], 0.1), 0.1)


@pytest.mark.parametrize(
    "X",
    [
        BITS.astype(bool),
        BITS.astype(np.int16),
        np.tile(BITS[:4], 70).astype(np.float32),
        sparse.csr_array(BITS.astype(np.int8)),
        pd.DataFrame(BITS).add_prefix("x").astype({"x0": bool, "x1": "category", "x2": "Int8"}),
        pa.table({f"x{i}": column for i, column in enumerate(BITS.T.astype(np.int32))}),
    ],
    ids=lambda X: type(X).__name__,
)
def test_rows_arrive_as_the_user_holds_them(X):
    def kind(table):
        if isinstance(table, pa.Table):
            return table.schema
        return type(table), dict(table.dtypes) if isinstance(table, pd.DataFrame) else table.dtype

    def check(table):
        assert kind(table) == kind(X)
        return np.zeros(table.shape[0], int)

    assert noise_loss_report(check, X, 0.1, n_draws=5).mean == 0


def test_integers_that_a_model_reads_as_text():
    steps = FunctionTransformer(lambda X: X.astype(str)), OneHotEncoder(handle_unknown="ignore")
    model = make_pipeline(*steps, LogisticRegression()).fit(BITS[:, :4], BITS[:, 0])
    assert expected_noise_loss(model, BITS[:, :4], 0.1) == pytest.approx(0.1)


def test_hamming_neighbours_on_wide_dense_rows():
    X = np.repeat([[0], [1]], 2048, axis=1)
    model = KNeighborsClassifier(1, metric="hamming").fit(X, [0, 1])
    assert noise_loss_report(model, X, 0.1, n_draws=20).mean == 0


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosting_libraries_get_their_categoricals_and_keep_their_order(library):
    module = pytest.importorskip(library)
    if library == "lightgbm":
        model = module.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
    else:
        model = module.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True)
    X = pd.DataFrame(BITS[:, :3], columns=list("abc")).astype({"a": "category", "c": "category"})
    assert expected_noise_loss(model.fit(X, BITS[:, 0]), X, 0.1) == pytest.approx(0.1)
    with pytest.raises(ValueError, match=r"order|mismatch"):
        expected_noise_loss(model, X[["c", "b", "a"]], 0.1)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_arrow_tables_keep_their_names_and_their_order():
    frame = pd.DataFrame(BITS[:, :3], columns=list("abc"))
    table, model = pa.table(frame), LogisticRegression().fit(frame, frame.a)
    report = noise_loss_report(model, table, 0.1)
    assert (report.feature_names.tolist(), report.mean) == (list("abc"), pytest.approx(0.1))
    with pytest.raises(ValueError, match="order"):
        expected_noise_loss(model, table.select(["b", "a", "c"]), 0.1)


def flip_bytes(X, eps, rng):
    """Flip the bits of an array's own memory."""
    bits = np.unpackbits(X.view(np.uint8), axis=1)
    bits ^= rng.random(bits.shape) < np.where(bits, eps.one_to_zero, eps.zero_to_one)
    return np.packbits(bits, axis=1).view(X.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("eps", [FlipRates(0.01, 0.01), FlipRates(0, 0.03)], ids=["both", "one"])
@pytest.mark.parametrize(
    "dtype",
    ["int8", "uint8", "int16", "uint32", "int32", "int64", "float16", "bfloat16", "float32"],
)
@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), DecisionTreeClassifier(max_depth=4), RandomForestClassifier(3)],
    ids=["linear", "tree", "forest"],
)
def test_native_storage_agrees_with_flipping_the_bytes(model, dtype, eps):
    rng, is_float = np.random.default_rng(0), "float" in dtype
    values = rng.normal(size=(150, 4))
    y = values @ [1, -1, 0.5, 0] > 0
    X = values if is_float else 20 * values + 100 * dtype.startswith("u")
    X = X.astype(dtype.replace("bfloat16", "float32"))
    keep = np.uint32(0xFFFF0000)
    X = (X.view(np.uint32) & keep).view(np.float32) if dtype == "bfloat16" else X
    model.set_params(random_state=0).fit(X.astype(float), y)
    storage = dtype if dtype == "bfloat16" else "native"
    report = noise_loss_report(model, X[:20], eps, storage=storage, n_draws=400)

    noisy = flip_bytes(np.tile(X[:20], (1000, 1)), eps, rng)
    noisy = (noisy.view(np.uint32) & keep).view(np.float32) if dtype == "bfloat16" else noisy
    is_linear = isinstance(model, LogisticRegression)  # Trees take missing cells.
    is_taken = (np.isfinite(noisy) if is_linear else ~np.isinf(noisy)).all(axis=1)
    changed = ~is_taken
    changed[is_taken] = (
        model.predict(noisy[is_taken]) != np.tile(model.predict(X[:20]), 1000)[is_taken]
    )
    assert abs(report.mean - changed.mean()) <= report.mean_error + 4 * changed.std() / 20000**0.5
    if not is_float and is_linear:
        assert Problem(model, X, NativeEncoder().fit(X)).affine is not None
    assert (report.method == "exact") == (not is_float and type(model) is DecisionTreeClassifier)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_value_that_overflows_inside_the_model_counts_as_a_change():
    X = np.linspace(-0.9, 0.9, 40, dtype=np.float16)[:, None] ** 3
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, X[:, 0] > 0)
    top_of_exponent = np.eye(16)[1] / 10
    report = noise_loss_report(model, X, top_of_exponent, storage="native", n_draws=2)
    overflows = np.isinf(model[0].transform((X.view(np.uint16) ^ 0x4000).view(np.float16)))[:, 0]
    assert 0 < overflows.sum() < len(X)
    assert_allclose(report.samples, 0.1 * overflows)


def test_a_missing_cell_is_a_change_only_where_the_model_refuses_it():
    X = np.column_stack([np.full(20, 1.5), np.full(20, 1.5), np.arange(20)]).astype(np.float16)
    fill_first = make_column_transformer((SimpleImputer(), [0]), remainder="passthrough")
    model = make_pipeline(fill_first, LogisticRegression()).fit(X, X[:, 2] > 9)
    for column, expected in enumerate([0, 0.1]):
        eps = np.eye(48)[16 * column + 1] / 10  # This flip makes NaN of 1.5.
        assert expected_noise_loss(model, X, eps, storage="native") == pytest.approx(expected)
    ridge = Ridge(1e-9).fit(X.astype(float), X[:, 2].astype(float) + 1)
    assert expected_noise_loss(ridge, X, eps, storage="native") == pytest.approx(0.1 * 20, 1e-3)


@pytest.mark.parametrize("storage", [NativeEncoder(), FixedPointEncoder(3)], ids=str)
def test_a_pipeline_on_a_mixed_table(storage):
    X = pd.DataFrame({"colour": ["red", "green", "blue"] * 40, "flag": [True, False] * 60})
    coder = make_column_transformer((OneHotEncoder(), ["colour"]))
    model = make_pipeline(coder, LogisticRegression()).fit(X, X.colour)
    found = expected_noise_loss(model, X, [0.1, 0.3], storage=storage.fit(X))
    # Two bits hold the colour. A fourth code means nothing, or else repeats one of the three.
    assert found == pytest.approx(0.19 if isinstance(storage, NativeEncoder) else 0.19 - 0.09 / 3)


def test_a_model_that_miscounts_its_outputs_is_refused():
    for model, message in [(lambda X: np.zeros(3), "3 outputs for"), (lambda X: 1, "each row")]:
        with pytest.raises(ValueError, match=message):
            expected_noise_loss(model, BITS, 0.1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
@pytest.mark.parametrize("beside", [np.int8, np.float32])
def test_an_unknown_category_of_integers_is_a_change(dtype, beside):
    X = pd.DataFrame({"deck": np.tile([1, 2, 3], 10).astype(dtype), "age": np.ones(30, beside)})
    coder = make_column_transformer((OneHotEncoder(), ["deck"]))
    model = make_pipeline(coder, LogisticRegression()).fit(X, X.deck == 2)
    report = noise_loss_report(model, X[:1], [0.02, 0], storage="native", n_draws=4000)
    # The row keeps its class as 1, and as 3, which the rows that are scored do not hold.
    assert_within_error(report, 1 - 0.98 ** (8 * np.dtype(dtype).itemsize - 1))


def test_a_model_that_refuses_rows_in_no_pattern_is_given_up_on():
    def model(X):
        if np.any(X[:, 0] * X[:, 1] % 4):
            raise ValueError("Not a multiple of four.")
        return X[:, 0] > 0

    with pytest.raises(ValueError, match="multiple of four"):
        expected_noise_loss(
            model, np.zeros((1, 3), np.float32), 0.3, storage="native", n_draws=10**5
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_negative_number_that_has_no_root_is_a_change(dtype, container):
    X = np.random.default_rng(0).uniform(0.1, 9, (60, 4)).astype(dtype)
    model = make_pipeline(FunctionTransformer(np.sqrt), LogisticRegression()).fit(X, X[:, 0] > 4)
    signs = (np.arange(32 * X.itemsize) % (8 * X.itemsize) == 0) / 10
    found = expected_noise_loss(model, container(X), signs, storage="native", n_draws=200)
    assert found == pytest.approx(1 - 0.9**4)


def test_an_output_that_overflows_on_integers_counts_as_no_output():
    X = np.tile(np.arange(4, dtype=np.int16)[:, None], 2)
    model = PoissonRegressor(alpha=0).fit(X, np.exp(X[:, 0]))
    found = expected_noise_loss(model, X, np.eye(32)[1] / 10, storage="native")
    assert found == pytest.approx(0.1 * model.predict(X).max())


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(SimpleImputer(), DecisionTreeClassifier()),
        RandomForestClassifier(2),
    ],
    ids=["scaler", "imputer", "forest"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_final_check_finds_the_limits_that_halving_does(model, dtype, monkeypatch):
    X = (np.random.default_rng(0).normal(size=(30, 3)) * [0.01, 1, 50]).astype(dtype)
    model, levels = clone(model).fit(X, X[:, 0] > 0), NativeEncoder().fit(X).levels_

    def find():
        refusals = _refusals.Refusals(model, levels, X, X)
        with np.errstate(all="ignore"):
            return np.vstack([refusals.limits, refusals.refuses_nan])

    quick = find()
    monkeypatch.setattr(_refusals, "checks_all_cells", lambda final: False)
    assert_allclose(quick, find())
