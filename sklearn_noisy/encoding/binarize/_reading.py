"""Reading arrays, sparse matrices and data frames as blocks of columns."""

import re
from collections.abc import Callable, Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from sklearn_noisy._tables import NUMERIC_KINDS, column_groups, is_frame, take_columns, take_rows
from sklearn_noisy.encoding.binarize._blocks import (
    Block,
    Dense,
    categories_of,
    dense_blocks,
    sparse_blocks,
)
from sklearn_noisy.encoding.binarize._limits import check_shape

_DECIMAL = re.compile(r"\s*[-+]?\d*[.,]\d+([eE][-+]?\d+)?\s*")
_MANY_DECIMALS = 32
_SAMPLED_ROWS = 1000


def check_table(X: Any, estimator: BaseEstimator) -> Any:
    """Return a non-empty array, CSR or CSC matrix or data frame, without reading its cells."""
    if sparse.issparse(X) and X.ndim == 2:
        check_shape(*X.shape)  # A change of format already takes memory for each row.
    elif is_frame(X):
        if 0 not in X.shape:
            return X
        X = np.empty(X.shape)
    elif np.ma.isMaskedArray(X):
        X = np.where(
            X.mask, np.nan, X.data if X.dtype.kind in NUMERIC_KINDS else X.data.astype("O")
        )
    elif isinstance(X, list | tuple):
        # Left to itself, numpy would turn the numbers that stand beside text into text.
        array = np.asarray(X)
        X = np.array(X, dtype=object) if array.dtype.kind in "SU" else array
    return check_array(
        X,
        accept_sparse=("csr", "csc"),
        dtype=None,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def read_blocks(table: Any, columns: NDArray[np.intp], max_levels: int) -> Iterator[Block]:
    """Read only the given, increasing columns of a checked table, in blocks of any order."""
    if len(columns) < table.shape[1]:
        table = take_columns(table, columns)
    for cells, places in column_groups(table) if is_frame(table) else [(table, slice(None))]:
        group = columns[places]
        if sparse.issparse(cells):
            yield from sparse_blocks(cells, group)
        elif cells.dtype.kind in NUMERIC_KINDS:
            yield from dense_blocks(cells, group, max_levels)
        else:
            yield from _object_blocks(cells, group, max_levels)


def refuse_decimals(table: Any, text_columns: list[int], name_of: Callable[[int], str]) -> None:
    """Refuse measurements held as text: as categories, nearly all of them would get no bit."""
    head = take_rows(table, slice(_SAMPLED_ROWS))
    for block in read_blocks(head, np.array(sorted(text_columns)), 1):
        texts = categories_of(block)
        decimals = list(filter(_DECIMAL.fullmatch, texts))
        if len(decimals) > max(_MANY_DECIMALS, len(texts) / 2):
            raise TypeError(
                f"Column {name_of(block.columns[0])!r} holds numbers as text, such as "
                f"{decimals[0]!r}. Convert it to numbers, with NaN for missing cells, or if they "
                "are codes, put a letter before each."
            )


def _object_blocks(cells: NDArray, columns: NDArray[np.intp], max_levels: int) -> Iterator[Block]:
    """Read each column as text or as numbers, by what it holds."""
    if cells.dtype.kind not in "OSUT":
        raise _unusable(columns[0], str(cells.dtype))
    numbers = {}
    for column, objects in zip(columns, cells.T, strict=True):
        values, categories = _parse_column(objects.tolist(), column)
        if categories:
            yield Dense(np.array([column]), values[None], categories)
        else:
            numbers[column] = values
    if numbers:
        yield from dense_blocks(np.array([*numbers.values()]).T, np.array([*numbers]), max_levels)


def _parse_column(objects: list, column: int) -> tuple[NDArray[np.float64], list[str]]:
    """Return numbers and no categories, or indices into sorted categories. NaN is missing."""
    types = set(map(type, objects))
    # Decimal and the types of pandas are known by name, to spare the imports.
    text_types = {t for t in types if issubclass(t, str | bytes) or t.__name__ == "Interval"}
    blank_types = {t for t in types if t.__name__ in ("NoneType", "NAType", "NaTType")}
    for kind in types - text_types - blank_types:
        if not issubclass(kind, Real | np.bool_) and kind.__name__ != "Decimal":
            raise _unusable(column, kind.__name__)
    if not text_types and not blank_types:
        return np.array(objects, np.float64), []

    code: dict[Any, float] = dict.fromkeys(objects, np.nan)
    texts = {}
    for item in code:
        if type(item) in text_types:
            texts[item] = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        elif type(item) not in blank_types:
            code[item] = float(item)
    categories = sorted(set(texts.values()) - {""})
    if categories and (number := next((x for x in code if code[x] == code[x]), None)) is not None:
        raise TypeError(
            f"Column {column} of X mixes text, such as {categories[0]!r}, with numbers, such as "
            f"{number!r}. Convert it to one type, with None or NaN for missing cells."
        )
    index = {category: i for i, category in enumerate(categories)}
    code.update((item, index.get(text, np.nan)) for item, text in texts.items())
    return np.fromiter(map(code.__getitem__, objects), np.float64, len(objects)), categories


def _unusable(column: int, type_name: str) -> Exception:
    if type_name.startswith("complex"):
        return ValueError(f"Complex data not supported, but column {column} of X is complex.")
    return TypeError(
        f"Each cell of the X argument must be a string, a real number or missing, but column "
        f"{column} holds {type_name}. Convert or drop that column."
    )
