"""Every container that users pass: reading its cells, and giving rows back in the same kind.

Data frames go through narwhals. pandas alone is also asked directly: narwhals does not show its
sparse and categorical types whole, and would visit each column of a wide frame in turn.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_lazyframe
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

NUMERIC_KINDS = "biuf"


def is_frame(X: Any) -> bool:
    """Tell whether X is a data frame of pandas, polars, pyarrow or a like library."""
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return False
    if is_polars_lazyframe(X):
        raise TypeError("X is a lazy data frame. Pass X.collect().")
    return nw.dependencies.is_into_dataframe(X)


def is_documents(X: Any) -> bool:
    """Tell whether X is one string a row, as a text pipeline takes."""
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_column and isinstance(next(iter(X), None), str)


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a data frame's columns, or None for a table without names."""
    return nw.from_native(X).columns if is_frame(X) else None


def series_labels(values: Any) -> list[Any] | None:
    """Return the index of a pandas Series, or None for values without labels."""
    return list(values.index) if is_pandas_series(values) else None


def index_arrays(X: Any) -> dict[Any, NDArray]:
    """Return each part of the index of a pandas Series or DataFrame, by name. Others have none."""
    if not (is_pandas_dataframe(X) or is_pandas_series(X)):
        return {}
    return {name: X.index.get_level_values(k).to_numpy() for k, name in enumerate(X.index.names)}


def check_column_order(X: Any, expected: Sequence[str] | NDArray) -> None:
    """Refuse a data frame in which one of the expected columns has changed its place."""
    known = set(expected)
    for name, wanted in zip(column_names(X) or (), expected, strict=False):
        if name != wanted and name in known:
            raise ValueError(
                f"X has the column {name!r} where {wanted!r} belongs. Put the columns in the "
                "order that they had at first."
            )


def take_columns(X: Any, places: NDArray[np.intp]) -> Any:
    """Return some columns of an array, a CSR or CSC matrix or a data frame."""
    if is_pandas_dataframe(X):
        return X.iloc[:, places]
    if is_frame(X):
        return nw.from_native(X)[:, places.tolist()].to_native()
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(places, axis=1)  # One pass over the rows; indexing makes one a column.
    return X[:, places]


def take_rows(X: Any, rows: slice | NDArray[np.intp]) -> Any:
    """Return some rows of any table, in the same kind of container."""
    if is_pandas_dataframe(X):
        return X.iloc[rows]
    if is_frame(X):
        return nw.from_native(X)[rows, :].to_native()
    if sparse.issparse(X):
        return X.tocsr()[rows]
    return [X[row] for row in np.arange(len(X))[rows]] if isinstance(X, list | tuple) else X[rows]


def first_row(X: Any) -> Any:
    """Return a copy, because a model with ``copy=False`` overwrites what it is given."""
    return deepcopy(take_rows(X, slice(1)))


def column_groups(frame: Any) -> Iterator[tuple[Any, NDArray[np.intp]]]:
    """Yield a data frame's cells as 2D arrays, each with the places of its columns.

    Numeric columns of one type come together, in that type, or as floats with NaN if cells are
    missing. Sparse pandas columns come as a CSC matrix. Every other column comes alone.
    """
    for dtype, places in _places_by_type(frame).items():
        if not _is_numeric(dtype):
            for place in places[:, None]:
                yield _other_cells(take_columns(frame, place)), place
        else:
            part = frame if len(places) == frame.shape[1] else take_columns(frame, places)
            yield _numeric_cells(part, dtype), places


def read_columns(X: Any) -> list[NDArray]:
    """Return each column of an array or data frame, in the type that `column_groups` gives it."""
    if not is_frame(X):
        return list(X.T)
    columns: dict[int, NDArray] = {}
    for cells, places in column_groups(X):
        dense = to_dense(cells)
        columns.update(zip(places.tolist(), dense.T, strict=True))
    return [columns[place] for place in range(X.shape[1])]


def column_types(X: Any) -> list[str]:
    """Name each column's type as numpy does, whether or not cells are missing; else "object"."""
    if not is_frame(X):
        cells = X if sparse.issparse(X) else np.asarray(X)
        return [cells.dtype.name if cells.dtype.kind not in "SUT" else "object"] * cells.shape[1]
    names = np.full(X.shape[1], "object", object)
    for dtype, places in _places_by_type(X).items():
        if _is_numeric(dtype):
            names[places] = str(getattr(dtype, "subtype", dtype)).lower().partition("[")[0]
    return [{"boolean": "bool", "double": "float64", "float": "float32"}.get(n, n) for n in names]


def declared_categories(X: Any) -> dict[int, list[Any]]:
    """Return the place of each categorical column, with any categories that its type lists."""
    declared = {}
    for dtype, places in _places_by_type(X).items() if is_frame(X) else ():
        if _is_categorical(dtype):
            types = X.dtypes.iloc[places] if is_pandas_dataframe(X) else [dtype] * len(places)
            for place, own in zip(places.tolist(), types, strict=True):
                declared[place] = list(getattr(own, "categories", ()))
    return declared


def ordered_categories(X: Any) -> dict[int, list[Any]]:
    """Return the place of each column whose type orders its categories, with them in order."""
    ordered = {}
    for place in declared_categories(X):
        column = nw.from_native(take_columns(X, np.array([place])))[:, 0]
        # Older versions of polars call the order of first appearance an order.
        is_by_appearance = column.implementation.is_polars() and column.dtype != nw.Enum
        if nw.is_ordered_categorical(column) and not is_by_appearance:
            ordered[place] = column.cat.get_categories().to_list()
    return ordered


def rows_like(X: Any, values: Any) -> Any:
    """Return rows of values as the user holds X: its container, column names and types.

    `values` is a 2D array, a sparse matrix or a list of columns. NaN and None are missing. A type
    that cannot hold the values of its column is widened, so that none changes.
    """
    if isinstance(values, list) and not is_frame(X):
        values = _stack(values)
    if sparse.issparse(X):
        rows = sparse.csr_array(values)
        # Building a csr_matrix narrows the indices to the 32 bits that many estimators need.
        layout = _cast(rows.data, X.dtype), rows.indices, rows.indptr
        return type(X)(sparse.csr_matrix(layout, shape=rows.shape))
    values = to_dense(values)
    if is_pandas_dataframe(X):
        return _pandas_like(X, values)
    if is_frame(X):
        new_columns = values if isinstance(values, list) else values.T
        columns = zip(nw.from_native(X).iter_columns(), new_columns, strict=True)
        series = {column.name: _series_like(column, cells) for column, cells in columns}
        return nw.from_dict(series).to_native()
    dtype = np.asarray(X).dtype
    is_mixed_list = dtype.kind in "SU" and not isinstance(X, np.ndarray)
    return _cast(values, np.dtype(object) if is_mixed_list else dtype)


def as_frame_like(X: Any, values: NDArray, names: ArrayLike | None = None) -> Any:
    """Put values, in their own type, into a frame of the library of X, by default its names."""
    labels = list(column_names(X) or () if names is None else np.asarray(names, object))
    if is_pandas_dataframe(X):
        return type(X)(values, columns=labels, index=X.index if len(X) == len(values) else None)
    columns = {name: _as_series_data(cells) for name, cells in zip(labels, values.T, strict=True)}
    return nw.from_dict(columns, backend=nw.get_native_namespace(X)).to_native()


def to_dense(cells: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return cells.toarray() if sparse.issparse(cells) else cells


def sparse_like(X: Any, result: Any) -> Any:
    """Give a sparse result the interface, matrix or array, that the caller used."""
    return sparse.csr_matrix(result) if isinstance(X, sparse.spmatrix) else result


def _places_by_type(frame: Any) -> dict[Any, NDArray[np.intp]]:
    dtypes = list(
        frame.dtypes if is_pandas_dataframe(frame) else nw.from_native(frame).schema.values()
    )
    if dtypes.count(dtypes[0]) == len(dtypes):
        return {dtypes[0]: np.arange(len(dtypes))}
    places = defaultdict(list)
    for place, dtype in enumerate(dtypes):
        places[dtype].append(place)
    return {dtype: np.array(some) for dtype, some in places.items()}


def _is_numeric(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
    return dtype.kind in NUMERIC_KINDS


def _is_categorical(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype in (nw.Categorical, nw.Enum)
    return dtype.name == "category"


def _numeric_cells(frame: Any, dtype: Any) -> Any:
    if isinstance(dtype, nw.dtypes.DType):
        cells = nw.from_native(frame).to_numpy()
        return cells.astype(float) if cells.dtype == object else cells  # Booleans with nulls.
    if isinstance(dtype, np.dtype):
        return frame.to_numpy()
    if isinstance(dtype, nw.dependencies.get_pandas().SparseDtype):
        return frame.sparse.to_coo().tocsc() if dtype.fill_value == 0 else frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan)


def _other_cells(frame: Any) -> NDArray:
    """Return the cells of a frame's only column, which is not numeric."""
    if is_pandas_dataframe(frame):
        return frame.iloc[:, 0].to_numpy()[:, None]
    column = nw.from_native(frame)[:, 0]
    if column.dtype.is_nested() or _is_categorical(column.dtype):
        return np.fromiter(column.to_list(), object)[:, None]
    return column.to_numpy()[:, None]


def _cast(values: NDArray, dtype: np.dtype) -> NDArray:
    """Convert to `dtype`, or if that would change a whole number, to a wider type."""
    if values.dtype == dtype:
        return values
    if dtype.kind not in NUMERIC_KINDS:
        return values.astype(dtype.kind if dtype.kind in "SU" else dtype)  # Text of any length.
    if values.dtype == object and dtype.kind != "f":  # Large integers must not pass as floats.
        values = np.array(values.ravel().tolist()).reshape(values.shape)
        values = values.astype(float) if values.dtype == object else values
    with np.errstate(invalid="ignore", over="ignore"):
        for candidate in dtype, np.dtype(np.int64):
            converted = values.astype(candidate)
            if dtype.kind == "f" or (converted == values).all():
                return converted
    return values


def _stack(columns: list[NDArray]) -> NDArray:
    is_numeric = all(column.dtype.kind in NUMERIC_KINDS for column in columns)
    return np.array(columns, None if is_numeric else object).T


def _pandas_like(X: Any, values: NDArray | list[NDArray]) -> Any:
    pandas, parts = nw.dependencies.get_pandas(), []
    for dtype, places in _places_by_type(X).items():
        if isinstance(values, list):
            cells = _stack([values[place] for place in places])
        else:
            cells = values if len(places) == X.shape[1] else values[:, places]
        if isinstance(dtype, np.dtype):
            cells = _cast(cells, dtype)
            part = pandas.DataFrame(cells, columns=places, dtype=cells.dtype)
        elif _is_categorical(dtype):  # A value that is no category becomes a missing cell.
            codes = dtype.categories.astype(object).get_indexer(cells.ravel()).reshape(cells.shape)
            from_codes = pandas.Categorical.from_codes
            columns = zip(places, codes.T, strict=True)
            part = pandas.DataFrame({p: from_codes(c, dtype=X.dtypes.iloc[p]) for p, c in columns})
        else:
            part = pandas.DataFrame(cells, columns=places)
            part = part.astype(dtype) if _holds(dtype, part) else part
        parts.append(part)
    frame = parts[0] if len(parts) == 1 else pandas.concat(parts, axis=1).sort_index(axis=1)
    return frame.set_axis(X.columns, axis=1)


def _holds(dtype: Any, frame: Any) -> bool:
    """Tell whether one of pandas' own types can hold a frame's values unchanged."""
    if dtype.kind not in "biu":
        return True
    plain = np.dtype(dtype.type if dtype.type not in (bool, int) else dtype.numpy_dtype)
    return _cast(frame.to_numpy(float, na_value=0), plain).dtype == plain


def _series_like(column: nw.Series, cells: NDArray) -> nw.Series:
    dtype, backend = column.dtype, column.implementation
    if not _is_numeric(dtype):
        series = nw.new_series(column.name, _as_series_data(cells.astype(object)), backend=backend)
        return series.cast(dtype)
    if dtype.is_float() and not column.null_count():
        return nw.new_series(column.name, cells.astype(float), backend=backend).cast(dtype)
    plain = column.drop_nulls().head(0).to_numpy().dtype
    is_missing = np.isnan(cells.astype(float))
    series = nw.new_series(
        column.name, _cast(np.where(is_missing, 0, cells), plain), backend=backend
    )
    if not is_missing.any():
        return series
    frame = series.to_frame()
    mask = nw.new_series("present", ~is_missing, backend=backend)
    return frame.select(nw.when(mask).then(nw.col(column.name)).alias(column.name))[:, 0]


def _as_series_data(cells: NDArray) -> Any:
    """Return a column as polars and pyarrow take it: objects as a list, with None for NaN."""
    if cells.dtype != object:
        return np.ascontiguousarray(cells)
    return [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
