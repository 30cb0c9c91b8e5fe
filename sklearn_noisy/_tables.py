"""Reading a user's table as numbers, and giving results back in the same kind of table."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and hasattr(type(X), "dtypes")


def as_frame_like(X: Any, values: np.ndarray, names: Any = None) -> Any:
    """Put values into a data frame of the library of X, by default under its column names."""
    frame = type(X)
    names = list(X.columns if names is None else names)
    if hasattr(X, "iloc"):
        return frame(values, columns=names, index=X.index if len(X) == len(values) else None)
    return frame(values, schema=names, orient="row")


def first_row(X: Any) -> Any:
    """A copy, because a model with ``copy=False`` overwrites what it is given."""
    return X.tocsr()[:1] if sparse.issparse(X) else deepcopy(X[:1])


def check_numbers(X: Any, estimator: Any = None) -> Any:
    """Return a finite array or CSR matrix, or say why the table has no stored form."""
    try:
        return _to_numbers(X, estimator)
    except (TypeError, ValueError) as error:
        place, cause = _first_fault(X) or ("X", str(error))
        if any(mark in cause for mark in ("contains NaN", "NAType")):
            raise ValueError(
                f"{place} has missing cells (NaN), which have no stored bits. Fill them in, or "
                "store a column that marks them."
            ) from None
        if _is_documents(X) or any(mark in cause for mark in ("convert string", "bytes/strings")):
            raise ValueError(
                f"{place} holds text, which has no stored bits. Encode it first, and pass the part "
                "of the model that takes the encoded columns."
            ) from None
        if place != "X":
            raise ValueError(f"{place} cannot be stored as numbers: {cause}") from None
        raise


def _to_numbers(X: Any, estimator: Any = None) -> Any:
    if np.ma.is_masked(X):
        X = X.astype(float).filled(np.nan)
    options = {"accept_sparse": "csr", "input_name": "X", "estimator": estimator}
    cells = check_array(X, **options)
    if cells.dtype.kind in "mM":
        raise TypeError(f"Dates and durations ({cells.dtype}) must be converted to numbers first.")
    # The cells of lists and of categorical columns can still be objects.
    return check_array(cells, **options) if cells.dtype == object else cells


def _is_documents(X: Any) -> bool:
    """Whether X is one string a row, as a text pipeline takes."""
    is_column = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_column and isinstance(next(iter(X), None), str)


def _first_fault(X: Any) -> tuple[str, str] | None:
    """The first column of a data frame that cannot be read on its own, and why."""
    for place, name in enumerate(X.columns if is_frame(X) and len(X) else ()):
        try:
            _to_numbers(_safe_indexing(X, [place], axis=1))
        except (TypeError, ValueError) as error:
            return f"Column {name!r} of X", str(error)
    return None
