"""The types of a table's columns."""

from collections import defaultdict
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy import sparse

from sklearn_noisy._tables._containers import (
    is_frame,
    take_columns,
)

NUMERIC_KINDS = "biuf"


def column_types(X: Any) -> list[str]:
    """Name each column's type as numpy does, whether or not cells are missing; else "object"."""
    if not is_frame(X):
        cells = X if sparse.issparse(X) else np.asarray(X)
        return [cells.dtype.name if cells.dtype.kind not in "SUT" else "object"] * cells.shape[1]
    names = np.full(X.shape[1], "object", object)
    for dtype, places in places_by_type(X).items():
        if is_numeric_type(dtype):
            names[places] = str(getattr(dtype, "subtype", dtype)).lower().partition("[")[0]
    return [{"boolean": "bool", "double": "float64", "float": "float32"}.get(n, n) for n in names]


def declared_categories(X: Any) -> dict[int, list[Any]]:
    """Return the place of each categorical column, with any categories that its type lists."""
    declared = {}
    for dtype, places in places_by_type(X).items() if is_frame(X) else ():
        if is_categorical_type(dtype):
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


def places_by_type(frame: Any) -> dict[Any, NDArray[np.intp]]:
    dtypes = list(
        frame.dtypes if is_pandas_dataframe(frame) else nw.from_native(frame).schema.values()
    )
    if dtypes.count(dtypes[0]) == len(dtypes):
        return {dtypes[0]: np.arange(len(dtypes))}
    places = defaultdict(list)
    for place, dtype in enumerate(dtypes):
        places[dtype].append(place)
    return {dtype: np.array(some) for dtype, some in places.items()}


def is_numeric_type(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
    return dtype.kind in NUMERIC_KINDS


def is_categorical_type(dtype: Any) -> bool:
    if isinstance(dtype, nw.dtypes.DType):
        return dtype in (nw.Categorical, nw.Enum)
    return dtype.name == "category"
