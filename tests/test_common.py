"""What must hold for every public estimator and docstring."""

import inspect
import pickle
from copy import deepcopy
from dataclasses import is_dataclass
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.naive_bayes import BernoulliNB
from sklearn.utils import estimator_checks

import sklearn_noisy
from sklearn_noisy import checksums, datasets, interactions, metrics, plotting
from sklearn_noisy._tables import take_columns

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (sklearn_noisy, datasets, metrics, plotting)
    for name in module.__all__
}
PUBLIC |= {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in [
        (checksums, "Frames Checksum ParityCheck"),
        (interactions, "Genotypes InteractionList Interaction CellTable ScanReport"),
    ]
    for name in names.split()
}
ESTIMATORS = [
    each for each in PUBLIC.values() if inspect.isclass(each) and issubclass(each, BaseEstimator)
]


def make(cls):
    estimator = cls()
    quick = {"random_state": 0, "r": 2, "n_bits": 6}
    return estimator.set_params(**{k: v for k, v in quick.items() if k in estimator.get_params()})


# Containers

_rng = np.random.default_rng(0)
BITS = _rng.integers(2, size=(300, 8))
TABLES = {"bits": BITS, "counts": BITS * _rng.integers(1, 4, size=BITS.shape)}
LABELS = ((BITS[:, 1] ^ BITS[:, 4]) | (BITS[:, 2] & BITS[:, 6])) ^ (_rng.random(300) < 0.05)
COLUMNS = [f"x{column}" for column in range(BITS.shape[1])]


def read_only(X):
    X.flags.writeable = False
    return X


def memory_mapped(X):
    np.save("table.npy", X)
    return np.load("table.npy", mmap_mode="r")


def untidy_csr(X):
    """Unsorted indices and stored zeros, which scipy likes to tidy in place."""
    n_rows, n_columns = X.shape
    indices = np.tile(np.arange(n_columns, dtype=np.int32)[::-1], n_rows)
    bounds = np.arange(n_rows + 1, dtype=np.int32) * n_columns
    return sparse.csr_array((X[:, ::-1].ravel().astype(float), indices, bounds))


def pandas_as(dtype):
    return lambda X: pd.DataFrame(X, columns=COLUMNS).astype(dtype)


CONTAINERS = {
    "list": lambda X: X.tolist(),
    "int8": lambda X: X.astype(np.int8),
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "float64": lambda X: X.astype(np.float64),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.astype(np.uint8).repeat(2, axis=1)[:, ::2],
    "read-only": lambda X: read_only(X.astype(np.float64)),
    "memory-mapped": memory_mapped,
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
    "csr-matrix": sparse.csr_matrix,
    "csr-untidy": untidy_csr,
    "pandas": pandas_as("int64"),
    "pandas-nullable": pandas_as("Int8"),
    "pandas-categorical": pandas_as("category"),
    "polars": lambda X: pl.DataFrame(X, schema=COLUMNS, orient="row"),
    "pyarrow": lambda X: pa.table(list(X.T), names=COLUMNS),
}
BOOLEAN_CONTAINERS = {
    "bool": lambda X: X.astype(bool),
    "csr-bool": lambda X: sparse.csr_array(X.astype(bool)),
    "pandas-bool": pandas_as(bool),
    "pandas-nullable-bool": pandas_as("boolean"),
    "polars-bool": lambda X: pl.DataFrame(X.astype(bool), schema=COLUMNS, orient="row"),
}
METHODS = "predict", "predict_proba", "decision_function", "transform", "expected_noise_loss"
ATTRIBUTES = "support_", "formula_", "p_value_", "p_values_", "copies_", "loss_", "enl_"


def results(cls, X, y):
    estimator = make(cls).fit(X, y)
    found = {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}
    found |= {name: getattr(estimator, name) for name in ATTRIBUTES if hasattr(estimator, name)}
    return {k: v.toarray() if sparse.issparse(v) else np.asarray(v) for k, v in found.items()}


@cache
def expected_results(cls, table):
    return results(cls, TABLES[table].copy(), LABELS.copy())


def contents(X):
    if sparse.issparse(X):
        return pickle.dumps((X.data, X.indices, X.indptr))
    return pickle.dumps((np.array(X).tolist(), str(getattr(X, "dtypes", None))))


@pytest.mark.parametrize(
    ("table", "container"),
    [(table, name) for table in TABLES for name in CONTAINERS]
    + [("bits", name) for name in BOOLEAN_CONTAINERS],
)
# The bits of NativeEncoder are those of the container's own type.
@pytest.mark.parametrize("cls", [c for c in ESTIMATORS if c is not sklearn_noisy.NativeEncoder])
def test_containers_give_one_result_and_stay_unchanged(
    cls, table, container, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    X, y = (CONTAINERS | BOOLEAN_CONTAINERS)[container](TABLES[table].copy()), LABELS.copy()
    before = contents(X)
    found = results(cls, X, y)
    assert contents(X) == before
    assert_array_equal(y, LABELS)
    assert found
    for name, expected in expected_results(cls, table).items():
        if expected.dtype.kind == "f":  # A wrapped model may compute in single precision.
            tolerance = 1e-3 if container == "float32" else 1e-7
            assert_allclose(
                found[name], expected, tolerance, tolerance * abs(expected).max(), err_msg=name
            )
        else:
            assert_array_equal(found[name], expected, err_msg=name)


WITH_CHECK = np.column_stack([BITS[:, :7], BITS[:, 1] ^ BITS[:, 4]])
FUNCTIONS = {
    "find_parities": lambda X: sklearn_noisy.find_parities(X, LABELS, 2, random_state=0),
    "find_interactions": lambda X: [
        (pair.support, f"{pair.p_value:.3g}")
        for pair in sklearn_noisy.find_interactions(X, LABELS, alpha=None, top=3)
    ],
    "find_parity_checks": lambda X: sklearn_noisy.find_parity_checks(X, random_state=0),
    "read_frames": lambda X: sklearn_noisy.read_frames(X).bits.tolist(),
    "estimate_search": lambda X: [sklearn_noisy.estimate_search(X, LABELS, r=2, eta=0.1).method],
    "expected_noise_loss": lambda X: [
        f"{metrics.expected_noise_loss(BernoulliNB().fit(deepcopy(X), LABELS), X, 0.1):.6g}"
    ],
}


@pytest.mark.parametrize("container", CONTAINERS | BOOLEAN_CONTAINERS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_give_one_result_for_all_containers(name, container, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = (CONTAINERS | BOOLEAN_CONTAINERS)[container](WITH_CHECK.copy())
    before = contents(X)
    assert FUNCTIONS[name](X) == FUNCTIONS[name](WITH_CHECK) != []
    assert contents(X) == before


@pytest.mark.parametrize("container", ["pandas", "polars", "pyarrow"])
@pytest.mark.parametrize("cls", ESTIMATORS)
def test_frames_keep_their_names_and_their_order(cls, container):
    X = CONTAINERS[container](BITS)
    estimator = make(cls).fit(X, LABELS)
    assert list(estimator.feature_names_in_) == COLUMNS
    for name in METHODS:
        if hasattr(estimator, name):
            with pytest.raises(ValueError, match="order"):
                getattr(estimator, name)(take_columns(X, np.arange(len(COLUMNS))[::-1]))


# The scikit-learn checks that parametrize_with_checks leaves out

TRANSFORMER_CHECKS = [
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_output_transform_pandas",
    "check_global_set_output_transform_polars",
]


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    ("cls", "check"),
    [
        (cls, check)
        for cls in ESTIMATORS
        for check in ["check_dataframe_column_names_consistency", "check_param_validation"]
        + TRANSFORMER_CHECKS * hasattr(cls, "transform")
    ],
)
def test_further_estimator_checks(cls, check):
    getattr(estimator_checks, check)(cls.__name__, make(cls))


# Docstrings

# Matters of taste: where quotes stand, further sections, mood, and naming a returned value.
OPTIONAL = {"GL01", "ES01", "SA01", "SS05", "RT02"}


def public_methods(cls):
    return [
        name
        for name, member in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and getattr(member, "__module__", None) is not None
        if member.__module__.startswith("sklearn_noisy")
    ]


@pytest.mark.parametrize("path", PUBLIC)
def test_docstrings_are_valid_and_match_signatures(path):
    public, ignored = PUBLIC[path], OPTIONAL
    if is_dataclass(public) or (inspect.isclass(public) and issubclass(public, tuple | list)):
        ignored = OPTIONAL | {"PR01"}  # A record lists its fields under Attributes.
    errors = [error for error in validate(path)["errors"] if error[0] not in ignored]
    for method in public_methods(public) if inspect.isclass(public) else ():
        found = validate(f"{path}.{method}")["errors"]
        errors += [(method, *error) for error in found if error[0] not in OPTIONAL | {"EX01"}]
    assert not errors


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_fitted_attributes_are_documented(cls):
    estimator = make(cls).fit(pandas_as(int)(BITS), LABELS)
    fitted = {name for name in vars(estimator) if name.endswith("_") and name[0] != "_"}
    entries = NumpyDocString(cls.__doc__)["Attributes"]
    documented = {name for entry in entries for name in entry.name.split(", ")}
    assert fitted <= documented
