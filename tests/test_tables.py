import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_noisy import _tables
from sklearn_noisy.encoding.formats import read_cells

COLUMNS = {
    "flag": [True, False, True],
    "count": [3, 0, 7],
    "gap": [1, None, 2],
    "maybe": [True, None, False],
    "size": [0.5, 1.5, -2.0],
    "word": ["a", None, "b"],
    "kind": ["x", "y", None],
}
FRAMES = {
    "pandas": pd.DataFrame(COLUMNS).astype(
        {"count": "int8", "gap": "Int16", "maybe": "boolean", "size": "float32"}
        | {"kind": pd.CategoricalDtype(["y", "z", "x"])}
    ),
    "polars": pl.DataFrame(COLUMNS).cast({"count": pl.Int8, "kind": pl.Enum(["y", "z", "x"])}),
    "pyarrow": pa.table(COLUMNS | {"kind": pa.array(COLUMNS["kind"]).dictionary_encode()}),
}
NUMBERS = np.array([[1, 0, 2], [0, 3, 1]])


def cells_of(frame):
    cells = np.empty(frame.shape, object)
    for group, places in _tables.column_groups(frame):
        cells[:, places] = group
    return cells


@pytest.mark.parametrize("library", FRAMES)
def test_frames_are_read_alike(library):
    frame = FRAMES[library]
    assert _tables.column_names(frame) == list(COLUMNS)
    assert list(_tables.declared_categories(frame)) == [6]
    types = _tables.column_types(frame)
    assert [types[place] for place in (0, 3, 5, 6)] == ["bool", "bool", "object", "object"]
    assert types[2].startswith("int")
    cells = cells_of(frame).T
    assert np.where(pd.isna(cells), None, cells).tolist() == list(COLUMNS.values())
    part = _tables.take_rows(_tables.take_columns(frame, np.array([1, 4])), np.array([2, 0]))
    assert type(part) is type(frame)
    assert_array_equal(read_cells(part), [[7, -2], [3, 0.5]])


@pytest.mark.parametrize("read", [cells_of, _tables.read_columns])
@pytest.mark.parametrize("library", FRAMES)
def test_rows_come_back_as_they_were_given(library, read):
    frame = FRAMES[library]
    rows = _tables.rows_like(frame, read(frame))
    if library == "pyarrow":  # Its dictionaries differ in the width of their indices.
        assert rows.to_pydict() == frame.to_pydict()
        assert rows.schema.types[:6] == frame.schema.types[:6]
    else:
        assert list(rows.dtypes) == list(frame.dtypes)
        assert rows.equals(frame)


@pytest.mark.parametrize("dtype", ["int8", "float32", "uint16", "object"])
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix, sparse.csr_array, pd.DataFrame])
def test_numbers_keep_their_container_and_type(container, dtype):
    if dtype == "object" and container not in (np.array, pd.DataFrame):
        pytest.skip("Sparse matrices hold no objects.")
    X = container(NUMBERS.astype(dtype))
    rows = _tables.rows_like(X, NUMBERS[::-1].astype(float))
    assert type(rows) is type(X)
    cells = rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
    assert cells.dtype == dtype
    assert_array_equal(cells, NUMBERS[::-1])


@pytest.mark.parametrize("value", [300, 0.5, -1])
@pytest.mark.parametrize(
    "X",
    [
        np.ones((1, 1), np.uint8),
        pd.DataFrame({"a": [True]}),
        pd.DataFrame({"a": [1]}, dtype="UInt8"),
        pd.DataFrame({"a": [1]}, dtype="uint8[pyarrow]"),
        pd.DataFrame({"a": [1]}).astype(pd.SparseDtype(np.uint8, 0)),
        pl.DataFrame({"a": [1]}, {"a": pl.UInt8}),
    ],
)
def test_a_narrow_type_changes_no_value(X, value):
    assert read_cells(_tables.rows_like(X, np.array([[value]], float)))[0, 0] == value


@pytest.mark.parametrize("library", FRAMES)
def test_moved_columns_are_refused(library):
    _tables.check_column_order(FRAMES[library], list(COLUMNS))
    with pytest.raises(ValueError, match="'flag' where 'kind'"):
        _tables.check_column_order(FRAMES[library], list(COLUMNS)[::-1])


def test_only_a_declared_order_of_categories_counts():
    doses = ["low", "medium", "high"]
    frame = pd.DataFrame(
        {"site": pd.Categorical(["b", "a"]), "dose": pd.Categorical(["high", "low"], doses, True)}
    )
    types = {"site": pl.Categorical, "dose": pl.Enum(doses)}
    for table in frame, pa.Table.from_pandas(frame), pl.DataFrame(frame.to_dict("list"), types):
        assert _tables.ordered_categories(table) == {1: doses}
    assert _tables.ordered_categories(NUMBERS) == {}
