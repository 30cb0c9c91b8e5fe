"""Telling containers apart, and taking their names, rows and columns."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_lazyframe
from numpy.typing import NDArray
from scipy import sparse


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


def to_dense(cells: Any) -> Any:
    """Return a sparse matrix as an array, and anything else as it is."""
    return cells.toarray() if sparse.issparse(cells) else cells
