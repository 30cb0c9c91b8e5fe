import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from sklearn_noisy._bits._packing import pack_columns
from sklearn_noisy.encoding import BitEncoder

NAN = np.nan


def column(*cells):
    return np.array(cells, dtype=object)[:, None]


def names(X, **params):
    return BitEncoder(**params).fit(X).get_feature_names_out().tolist()


@estimator_checks.parametrize_with_checks([BitEncoder(), BitEncoder(1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_param_validation,
    ],
)
def test_checks_of_names_and_output(check):
    check("BitEncoder", BitEncoder())


@pytest.mark.parametrize(
    ("low", "high", "name"),
    [
        (0, 1, "x0"),
        (False, True, "x0"),
        (-1, 1, "x0"),
        (1, 2, "x0>=2"),
        (0, 256, "x0>=256"),
        (0, np.float32(0.7), "x0>=0.7"),
        (Decimal("0.5"), Decimal("1.5"), "x0>=1.5"),
        (1.0, np.nextafter(1, 2), "x0>=1.0000000000000002"),
        (-1e308, 1e308, "x0>=1e+308"),
        ("n", "y", "x0=y"),
        (b"n", b"y", "x0=y"),
        ("y", None, "x0 is missing"),
        (3, NAN, "x0 is missing"),
    ],
)
def test_two_values_make_one_bit(low, high, name):
    X = [[high], [low], [low]]
    assert names(X) == [name]
    assert BitEncoder().fit_transform(X).tolist() == [[1], [0], [0]]


@pytest.mark.parametrize("blank", [None, NAN, pd.NA, ""])
def test_missing_cells_have_their_own_bit(blank):
    X = np.hstack([column("y", "n", blank, "y"), column(0, 1, 2, blank)])
    assert names(X) == ["x0=y", "x0 is missing", "x1>=1", "x1>=2", "x1=1", "x1 is missing"]
    assert BitEncoder().fit_transform(X).tolist() == [
        [1, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 1, 0],
        [0, 1, 1, 1, 0, 0],
        [1, 0, 0, 0, 0, 1],
    ]


def test_many_values_are_cut_at_the_median_first():
    X = np.arange(1, 81)[:, None]
    assert names(X) == ["x0>40.5", "x0>20.5", "x0>60.5"]
    assert names(X, max_bits=1) == ["x0>40.5"]
    assert names(X, n_cuts=5)[3:] == ["x0>10.5", "x0>30.5"]
    assert names(np.maximum(X, 70)) == ["x0>70.5"]


def test_many_categories_keep_the_commonest():
    X = column(*"aabbbbcddd")
    assert names(X) == ["x0=a", "x0=b", "x0=c", "x0=d"]
    assert names(X, max_bits=2) == ["x0=b", "x0=d"]


def test_binned_columns_are_text():
    assert names(pd.DataFrame({"age": pd.cut([5, 30], [0, 18, 99])})) == ["age=(18, 99]"]


def test_identifiers_cost_one_bit_and_are_not_stored():
    encoder = BitEncoder().fit([[f"id{i}"] for i in range(5000)])
    assert len(encoder.bit_columns_) == 1
    assert len(pickle.dumps(encoder)) < 2000


def test_unseen_cells():
    encoder = BitEncoder().fit([[0, "a"], [1, "b"], [2, "c"]])
    assert encoder.transform([[-5, "z"], [0.7, "c"], [9, None], [None, "b"]]).tolist() == [
        [0, 0, 0, 0, 0, 0],
        [1, 0, 1, 0, 0, 1],
        [1, 1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 0],
    ]
    assert encoder.transform(np.array([[1, NAN]])).tolist() == [[1, 0, 1, 0, 0, 0]]


@pytest.mark.parametrize("zero", [0, -1])
def test_bits_fitted_on_one_row_pass_through(zero):
    encoder = BitEncoder().fit([[zero, 1]])
    assert encoder.transform([[1, zero], [zero, 1]]).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)])
def test_precision_may_change_after_fit(dtypes):
    fitted, later = (np.array([[0.1], [0.3], [0.7]], dtype) for dtype in dtypes)
    encoder = BitEncoder()
    assert_array_equal(encoder.fit_transform(fitted), encoder.transform(later))


def random_table(kind, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 200), rng.integers(1, 12)
    low, high = {"bits": (0, 2), "genotypes": (0, 3), "offset": (-3, 2)}.get(kind, (-20, 20))
    X = rng.integers(low, high, shape).astype(float)
    if kind == "signs":
        X = np.where(X < 0, -1.0, 1.0)
    if kind == "mixed":
        X = X % rng.integers(1, 14, shape[1]) / rng.choice([1, 1, 4], shape[1])
    if seed % 2:
        X[rng.random(shape) < rng.choice([0, 0.1, 0.9, 1], shape[1])] = NAN
    return X


KINDS = ["bits", "signs", "genotypes", "offset", "wide", "mixed"]


def encode_slowly(cells, max_bits=8):
    """The documented bits of one numeric column."""
    missing = np.isnan(cells)
    levels = np.unique(cells[~missing])
    if len(levels) <= 1:
        return [missing] if missing.any() else [(cells != 0) & (cells != -1)]
    if len(levels) <= max_bits + 1:
        bits = [cells >= level for level in levels[1:]]
        bits += [cells == levels[1]] * (len(levels) == 3)
    else:
        cuts = [
            min(levels[:0:-1], key=lambda v: abs((cells < v).sum() - q * (~missing).sum()))
            for q in (0.5, 0.25, 0.75)
        ]
        bits = [cells >= cut for cut in dict.fromkeys(cuts)]
    return bits + [missing] * bool(missing.any())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("slab", [50, 1 << 17])
def test_against_slow_encoding(kind, slab, monkeypatch):
    monkeypatch.setattr("sklearn_noisy.encoding.binarize._blocks._SLAB", slab)
    for seed in range(12):
        X = random_table(kind, seed)
        expected = [encode_slowly(cells) for cells in X.T]
        bits = np.vstack(expected).T
        for table in X, np.asfortranarray(X), sparse.csr_array(X):
            encoder = BitEncoder()
            assert_array_equal(encoder.fit_packed(table)[0], pack_columns(bits))
            assert_array_equal(encoder.transform_packed(table)[0], pack_columns(bits))
            assert np.bincount(encoder.bit_columns_).tolist() == list(map(len, expected))


def containers(X):
    frame = pd.DataFrame(X).add_prefix("x")
    yield from (X.astype(dtype) for dtype in ("f2", "f4", ">f8", object))
    yield from (X.tolist(), np.broadcast_to(X, X.shape), np.repeat(X, 2, axis=1)[:, ::2])
    yield np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    yield from (sparse.csr_matrix(X), sparse.csc_array(X), sparse.coo_array(X))
    yield from (frame, frame.convert_dtypes(), frame.astype("category"), frame.astype({"x0": "O"}))
    yield from (frame.astype(pd.SparseDtype(float, 0)), pl.DataFrame(X, list(frame), orient="row"))
    yield pl.DataFrame(X, list(frame), orient="row").fill_nan(None)
    for dtype in bool, np.uint8, np.int8, np.int64:
        cast = np.nan_to_num(X).astype(int).astype(dtype)
        if (cast == X).all():
            yield from (cast, np.asfortranarray(cast), sparse.csr_array(cast), frame.astype(dtype))
            yield pl.DataFrame(cast, list(frame), orient="row")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_every_container_gives_the_same_bits(kind, seed):
    X = random_table(kind, seed)
    expected = BitEncoder().fit_transform(X)
    chosen = np.random.default_rng(seed).integers(expected.shape[1], size=3)
    for table in containers(X):
        encoder = BitEncoder()
        bits = encoder.fit_transform(table)
        assert sparse.issparse(bits) == sparse.issparse(table)
        assert_array_equal(bits.toarray() if sparse.issparse(bits) else bits, expected, strict=True)
        assert encoder.get_feature_names_out().tolist() == names(X)
        assert encoder.bit_names(chosen) == [names(X)[bit] for bit in chosen]
        packed, n_rows = encoder.transform_packed(table, chosen)
        assert_array_equal(packed, pack_columns(expected[:, chosen]))
        assert n_rows == len(X)
    assert_array_equal(X, random_table(kind, seed))


def test_mixed_frames():
    data = {
        "vote": ["y", "n", None, "y"],
        "ok": [True, None, False, True],
        "snp": [0, 2, 1, None],
        "colour": ["red", "blue", "green", "red"],
        "empty": [None] * 4,
        "flag": [0, 1, 1, 0],
    }
    rows = list(zip(*data.values(), strict=True))
    expected = BitEncoder().fit(rows)
    frame = pd.DataFrame(data)
    for table in (
        frame,
        frame.convert_dtypes(),
        frame.astype("category"),
        pl.DataFrame(data),
        pl.DataFrame(
            data, schema_overrides={"colour": pl.Categorical, "vote": pl.Enum(["n", "y"])}
        ),
    ):
        encoder = BitEncoder().fit(table)
        assert_array_equal(encoder.transform(table), expected.transform(rows))
        assert_array_equal(encoder.transform(table[2:3]), expected.transform(rows)[2:3])
        assert_array_equal(*(each.get_feature_names_out([*data]) for each in (encoder, expected)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "container",
    [np.array, sparse.csc_array, lambda X: np.where(np.isnan(X), "", "v" + X.astype(str))],
)
def test_weights_are_repeated_rows(kind, container):
    for seed in range(6):
        X = random_table(kind, seed)
        weights = np.random.default_rng(seed).choice([0, 0, 0, 1, 2, 16], len(X))
        weights[0] = 1
        repeated = BitEncoder().fit(container(X.repeat(weights, axis=0)))
        for scale in 1, 1e-9, 1e30:
            encoder = BitEncoder()
            packed, _ = encoder.fit_packed(container(X), weights * scale)
            assert_array_equal(encoder.get_feature_names_out(), repeated.get_feature_names_out())
            assert_array_equal(packed, repeated.transform_packed(container(X))[0])


def test_cut_names_are_exact():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 60)) * 10.0 ** rng.integers(-30, 30, 60)
    encoder = BitEncoder().fit(X)
    cuts = [float(name.split(">")[1]) for name in encoder.get_feature_names_out()]
    assert_array_equal(encoder.transform(X), X[:, encoder.bit_columns_] > cuts)
    assert max(len(f"{cut:.12e}".split("e")[0].rstrip("0")) for cut in cuts) < 10


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([0, 1], ["x0=0", "x0=1"]),
        ([-1, 1], ["x0=-1", "x0=1"]),
        ([5], ["x0=5"]),
        ([0, 1, 2, None], ["x0=0", "x0=1", "x0=2", "x0 is missing"]),
        (["n", "y", None], ["x0=n", "x0=y", "x0 is missing"]),
        (["y"], ["x0=y"]),
        (["y", None], ["x0 is not missing", "x0 is missing"]),
        ([3, None], ["x0 is not missing", "x0 is missing"]),
        (range(12), np.repeat(["x0<=2.5", "2.5<x0<=5.5", "5.5<x0<=8.5", "x0>8.5"], 3).tolist()),
        ("abcde", ["x0=a", "x0=b", "x0=c", "x0 not in {a, b, c}", "x0 not in {a, b, c}"]),
        ("abcd", ["x0=a", "x0=b", "x0=c", "x0=d"]),
    ],
)
def test_describe_levels(cells, words):
    encoder = BitEncoder(3)
    assert [encoder.describe(0, bits) for bits in encoder.fit_transform(column(*cells))] == words


def test_describe_with_free_bits():
    encoder = BitEncoder().fit([[0, "a"], [1, "b"], [2, "c"], [None, "c"]])
    assert encoder.describe(0, [1, -1, -1, -1]) == "x0>=1"
    assert encoder.describe(0, [-1, 0, -1, 0]) == "x0<=1"
    assert encoder.describe(0, [-1, -1, 0, -1]) == "x0=0 or x0=2 or missing"
    assert encoder.describe(0, [-1, -1, -1, 0]) == "x0 is not missing"
    assert encoder.describe(1, [0, -1, -1]) == "x1!=a"
    assert encoder.describe(1, [-1, -1, -1]) == "x1 is anything"
    with pytest.raises(ValueError, match="No value of x1"):
        encoder.describe(1, [1, 1, 0])
    with pytest.raises(ValueError, match="has 3 bits"):
        encoder.describe(1, [1])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([[0.5, 0.0], [1.5, np.inf]], ValueError, "'x1' contains infinity"),
        (column(None, -np.inf), ValueError, "infinity"),
        (sparse.csr_array([[2, 0, np.inf]]), ValueError, "'x2' contains infinity"),
        (np.empty((0, 2)), ValueError, "0 sample"),
        (pd.DataFrame({"a": []}), ValueError, "0 sample"),
        (pd.DataFrame(index=[0]), ValueError, "0 feature"),
        ([0, 1], ValueError, "Expected 2D"),
        (pd.Series([0, 1]), ValueError, "2-dimensional"),
        (np.zeros((2, 2, 2)), ValueError, "dim 3"),
        ([[1j]], ValueError, "Complex"),
        (pd.DataFrame({"a": [1j]}), ValueError, "Complex"),
        (column("?", 1), TypeError, "mixes text"),
        (column({}, 1), TypeError, "column 'x0' holds dict"),
        (pd.DataFrame({"a": [0], "b": pd.to_datetime(["2020"])}), TypeError, "'b' holds datetime"),
        (pl.DataFrame({"a": [[1, 2]]}), TypeError, "'a' holds"),
        (pl.DataFrame({"a": [{"b": 1, "c": 2}]}), TypeError, "'a' holds"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        BitEncoder().fit(X)


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1], [1, NAN]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        BitEncoder().fit([[0], [1]], sample_weight=weights)


def test_changed_tables():
    frame = pd.DataFrame({"a": [0, 1], "b": ["n", "y"]})
    with pytest.raises(NotFittedError):
        BitEncoder().transform_packed(frame)
    encoder = BitEncoder().fit(frame)
    with pytest.raises(ValueError, match="same order"):
        encoder.transform_packed(frame[["b", "a"]], [])
    with pytest.raises(TypeError, match="'a' held numbers"):
        encoder.transform(frame.assign(a="0"))
    with pytest.raises(TypeError, match="'b' held text"):
        encoder.transform(frame.assign(b=1))
    with pytest.raises(IndexError, match="bits"):
        encoder.transform_packed(frame, [-1, 0])


def test_only_the_columns_in_use_are_read():
    encoder = BitEncoder().fit(np.eye(3))
    X = np.array([[np.inf, 1, {}]])
    assert encoder.transform_packed(X, [1])[0].tolist() == [[1]]
    assert encoder.transform_packed(X, [])[0].shape == (0, 1)
    with pytest.raises(ValueError, match="infinity"):
        encoder.transform_packed(X, [0])


def test_refit_forgets_the_first_table():
    encoder = BitEncoder().fit(pd.DataFrame({"a": ["n", "y"]})).fit([[0, 1], [1, 0]])
    assert encoder.bit_names([0, 1]) == ["x0", "x1"]
    assert encoder.transform([[1, 1]]).tolist() == [[1, 1]]


def test_duplicate_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1, 1, 1, 0], [0, 0, 0, 0], [0, 2, 3, 4]), shape=(3, 1))
    assert names(X) == ["x0>=1", "x0>=2", "x0=1"]
    assert X.data.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("value", [1, 2.5])
def test_sparse_input_stays_sparse(value):
    X = sparse.eye_array(5000, format="csr") * value
    tracemalloc.start()
    bits = BitEncoder().fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (bits != (X != 0)).nnz == 0
    assert peak < 5000 * 5000 / 2


def test_sparse_frames_stay_sparse():
    frame = pd.get_dummies(pd.Series(np.arange(20000) % 200).astype(str), sparse=True)
    tracemalloc.start()
    packed, _ = BitEncoder().fit_packed(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(packed, pack_columns(frame.to_numpy(bool)))
    assert peak < frame.size


def test_misleading_names_are_quoted():
    table = pd.DataFrame(
        {
            "age>65": [0, 1, 0],
            "NOT a": [0, 1, 1],
            "": [1, 0, 0],
            "blood pressure": [2, 3, 3],
            "reply": ["yes or no", "a, b", "<=5"],
        }
    )
    encoder = BitEncoder().fit(table)
    assert encoder.get_feature_names_out().tolist() == [
        *("`age>65`", "`NOT a`", "``", "blood pressure>=3"),
        *("reply='<=5'", "reply='a, b'", "reply='yes or no'"),
    ]
    assert encoder.describe(0, [0]) == "`age>65`=0"
    assert encoder.describe(4, [0, 0, -1]) == "reply not in {'<=5', 'a, b'}"


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        BitEncoder().fit(pl.LazyFrame({"a": [0, 1]}))


def diagonal(values, n_rows):
    return sparse.diags_array(values, shape=(n_rows, len(values)), dtype=float).tocsc()


def test_size_limits():
    with pytest.raises(ValueError, match=r"2\*\*28 rows"):
        BitEncoder().fit(sparse.coo_array((10**10, 2)))
    with pytest.raises(ValueError, match=r"2\*\*33 bits"):
        BitEncoder().fit(diagonal(np.ones(10**5), 10**5))
    with pytest.raises(ValueError, match=r"2\*\*33 bits"):
        BitEncoder().fit(sparse.csr_array((2, 10**5))).transform(sparse.csr_array((10**5, 10**5)))
    with pytest.raises(ValueError, match="max_bits"):
        BitEncoder(max_bits=257).fit([[0]])


def test_the_limit_counts_the_bits_of_sparse_columns():
    three_valued = sparse.vstack([diagonal(np.full(2**15, v), 2**16) for v in (1, 2)])
    with pytest.raises(ValueError, match=f"at least {3 * 2**15} bits"):
        BitEncoder().fit(three_valued)


def test_sparse_output_that_would_be_full_is_refused():
    with pytest.raises(ValueError, match="result is not sparse"):
        BitEncoder().fit_transform(diagonal(-np.ones(2**12), 2**16))


def test_transform_refuses_a_full_output_before_it_packs_any_bit(monkeypatch):
    encoder = BitEncoder().fit(-sparse.eye_array(200))
    monkeypatch.setattr(encoder, "transform_packed", lambda X: pytest.fail("Bits were packed."))
    with pytest.raises(ValueError, match="result is not sparse"):
        encoder.transform(sparse.csr_array((2**20, 200)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_measurements_held_as_text_are_refused(frame):
    whole = [str(value) for value in range(100)]
    BitEncoder().fit(frame({"id": whole, "dose": ["0.5", "1.5"] * 50}))
    with pytest.raises(TypeError, match="'bmi' holds numbers as text"):
        BitEncoder().fit(frame({"id": whole, "bmi": ["?"] + [f"{n}.5" for n in whole[1:]]}))
