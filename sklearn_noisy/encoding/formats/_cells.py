"""A user's table as cells that can be stored."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from sklearn_noisy._tables import (
    NUMERIC_KINDS,
    column_groups,
    column_names,
    is_documents,
    is_frame,
    to_dense,
)

# Up to here a float64 holds every whole number.
MAX_EXACT_INTEGER = 2**53


def read_cells(X: Any, estimator: Any = None) -> Any:
    """Return a table as a numeric array or CSR matrix, or as objects if numbers cannot hold it.

    Such an object is text, a number, or None or NaN for a missing cell. The `estimator` is only
    named in messages.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in NUMERIC_KINDS:
        return X  # The checks below would take a noticeable part of a small fit.
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    elif is_frame(X) and 0 not in X.shape:
        return _read_frame(X)
    elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, dtype=object)  # numpy would write the numbers beside text as text.
    if isinstance(X, np.ndarray) and X.dtype.name == "bfloat16":
        X = X.astype(np.float32)
    if is_documents(X):
        raise ValueError(
            "X holds text, one document a row, which has no stored bits. Encode it first, and "
            "pass the part of the model that takes the encoded columns."
        )
    options = {"accept_sparse": "csr", "input_name": "X", "estimator": estimator}
    return _storable(check_array(X, dtype=None, ensure_all_finite=False, **options), "X")


def check_bits(X: Any, width: int | None = None) -> Any:
    """Return zeros and ones as a uint8 array or CSR matrix of the given width."""
    bits = check_array(X, accept_sparse="csr", input_name="X")
    if width is not None and bits.shape[1] != width:
        raise ValueError(f"X has the wrong width: {bits.shape[1]} columns for {width} bits a row.")
    if sparse.issparse(bits):
        bits = bits.copy()
        bits.sum_duplicates()
        bits.eliminate_zeros()
    cells = bits.data if sparse.issparse(bits) else bits
    if np.count_nonzero(cells) != np.count_nonzero(cells == 1):
        raise ValueError("X must hold bits, but it has values other than 0 and 1.")
    return bits.astype(np.uint8)


def name_column(column: int | np.integer, names: Any) -> str:
    """Name a column at the start of a message."""
    return f"Column {int(column) if names is None else names[column]!r} of X"


def is_missing(cells: np.ndarray) -> np.ndarray:
    """Tell which cells are NaN or None."""
    return (cells != cells) | (np.equal(cells, None) if cells.dtype == object else False)  # type: ignore[call-overload]


def has_text(cells: Any) -> np.ndarray:
    """Tell which columns hold text."""
    if cells.dtype != object:
        return np.zeros(cells.shape[1], bool)
    return np.array([any(issubclass(kind, str) for kind in set(map(type, c))) for c in cells.T])


def dense_column(cells: Any, column: int) -> np.ndarray:
    """Return one column of an array or a sparse matrix."""
    return cells[:, [column]].toarray()[:, 0] if sparse.issparse(cells) else cells[:, column]


def _read_frame(frame: Any) -> Any:
    """Gather the columns of a data frame in one type that holds them all."""
    names, groups = column_names(frame), []
    for cells, places in column_groups(frame):
        groups.append((_storable(cells, name_column(places[0], names)), places))
    if len(groups) == 1:
        cells = groups[0][0]
        return cells.tocsr() if sparse.issparse(cells) else cells
    groups = [(to_dense(each), at) for each, at in groups]
    dtype = np.result_type(*(cells.dtype for cells, _ in groups))
    if dtype.kind == "f" and any(c.dtype.kind in "iu" and _exceeds_floats(c) for c, _ in groups):
        dtype = np.dtype(object)
    table = np.empty(frame.shape, dtype, "F")
    for cells, places in groups:
        table[:, places] = cells
    return table


def _exceeds_floats(integers: np.ndarray) -> bool:
    return integers.size > 0 and max(-int(integers.min()), int(integers.max())) > MAX_EXACT_INTEGER


def _storable(cells: Any, subject: str) -> Any:
    """Return numbers if they can hold the cells; refuse what is neither a number nor text.

    Objects remain only for text and for integers that a float would round. `subject` names the
    cells in messages.
    """
    if cells.dtype.kind in NUMERIC_KINDS:
        return cells
    if cells.dtype.kind in "mM":
        raise ValueError(
            f"{subject} cannot be stored as numbers: Dates and durations ({cells.dtype}) must be "
            "converted first."
        )
    cells = cells.astype(str if cells.dtype.kind == "S" else cells.dtype).astype(object)
    kinds = set(map(type, cells.flat))
    for kind in kinds:
        if kind.__name__ == "NAType":  # pandas' NA refuses to be compared.
            cells[np.vectorize(isinstance, excluded={1})(cells, kind)] = None
        elif not issubclass(kind, str | Real | np.bool_ | None) and kind.__name__ != "Decimal":
            raise TypeError(
                f"{subject} cannot be stored: each argument must be a string or a number, not "
                f"{kind.__name__!r}."
            )
    if any(issubclass(kind, str) for kind in kinds):
        return cells
    numbers = cells.astype(float)
    large = cells[np.abs(numbers) >= MAX_EXACT_INTEGER]
    return cells if any(isinstance(cell, int | np.integer) for cell in large) else numbers
