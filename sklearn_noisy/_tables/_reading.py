"""Reading the cells of a data frame as arrays, with no more conversion than they need."""

from collections.abc import Iterator
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray

from sklearn_noisy._tables._containers import is_frame, take_columns, to_dense
from sklearn_noisy._tables._types import is_categorical_type, is_numeric_type, places_by_type


def column_groups(frame: Any) -> Iterator[tuple[Any, NDArray[np.intp]]]:
    """Yield a data frame's cells as 2D arrays, each with the places of its columns.

    Numeric columns of one type come together, in that type, or as floats with NaN if cells are
    missing. Sparse pandas columns come as a CSC matrix. Every other column comes alone.
    """
    for dtype, places in places_by_type(frame).items():
        if not is_numeric_type(dtype):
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
    if column.dtype.is_nested() or is_categorical_type(column.dtype):
        return np.fromiter(column.to_list(), object)[:, None]
    return column.to_numpy()[:, None]
