"""Giving rows back in the kind of container that the user passed."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sklearn_noisy._tables._containers import column_names, is_frame, to_dense
from sklearn_noisy._tables._types import (
    NUMERIC_KINDS,
    is_categorical_type,
    is_numeric_type,
    places_by_type,
)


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


def sparse_like(X: Any, result: Any) -> Any:
    """Give a sparse result the interface, matrix or array, that the caller used."""
    return sparse.csr_matrix(result) if isinstance(X, sparse.spmatrix) else result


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
    for dtype, places in places_by_type(X).items():
        if isinstance(values, list):
            cells = _stack([values[place] for place in places])
        else:
            cells = values if len(places) == X.shape[1] else values[:, places]
        if isinstance(dtype, np.dtype):
            cells = _cast(cells, dtype)
            part = pandas.DataFrame(cells, columns=places, dtype=cells.dtype)
        elif is_categorical_type(dtype):  # A value that is no category becomes a missing cell.
            codes = dtype.categories.astype(object).get_indexer(cells.ravel()).reshape(cells.shape)
            from_codes = pandas.Categorical.from_codes
            columns = zip(places, codes.T, strict=True)
            part = pandas.DataFrame({p: from_codes(c, dtype=X.dtypes.iloc[p]) for p, c in columns})
        else:
            part = pandas.DataFrame(cells, columns=places)
            part = part.astype(dtype) if _can_hold(dtype, part) else part
        parts.append(part)
    frame = parts[0] if len(parts) == 1 else pandas.concat(parts, axis=1).sort_index(axis=1)
    return frame.set_axis(X.columns, axis=1)


def _can_hold(dtype: Any, frame: Any) -> bool:
    """Tell whether one of pandas' own types can hold a frame's values unchanged."""
    if dtype.kind not in "biu":
        return True
    plain = np.dtype(dtype.type if dtype.type not in (bool, int) else dtype.numpy_dtype)
    return _cast(frame.to_numpy(float, na_value=0), plain).dtype == plain


def _series_like(column: nw.Series, cells: NDArray) -> nw.Series:
    dtype, backend = column.dtype, column.implementation
    if not is_numeric_type(dtype):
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
