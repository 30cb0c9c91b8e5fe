"""Reading arrays, sparse matrices, data frames and packed tables as blocks of columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import (
    NUMERIC_KINDS,
    column_groups,
    declared_categories,
    is_frame,
    ordered_categories,
    take_columns,
    to_dense,
)
from sklearn_noisy.encoding.binarize._blocks import (
    Block,
    Dense,
    Planes,
    dense_blocks,
    sparse_blocks,
)
from sklearn_noisy.encoding.binarize._limits import check_shape
from sklearn_noisy.encoding.binarize._rules import Scale
from sklearn_noisy.encoding.binarize._texts import HEX_ADVICE, looks_like_hex
from sklearn_noisy.encoding.binarize._wording import write_number

_PACKED_ENTRIES = 1 << 24  # read from a packed table at a time


@runtime_checkable
class PackedTable(Protocol):
    """A table of few distinct values that is read without unpacking it, such as genotypes."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    @property
    def feature_names(self) -> Any:
        """The names of the columns, or None."""

    def value_planes(
        self, columns: NDArray[np.intp]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint64]]:
        """Return ascending values, with NaN last, and for each the packed rows that hold it."""


def check_table(X: Any, estimator: BaseEstimator) -> Any:
    """Return a non-empty array, CSR or CSC matrix or data frame, without reading its cells."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in NUMERIC_KINDS:
        return X  # `check_array` would find nothing, and slow a small fit.
    if sparse.issparse(X) and X.ndim == 2:
        check_shape(*X.shape)  # A change of format already takes memory for each row.
    elif is_frame(X) or is_packed(X):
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
    is_column = len(getattr(X, "shape", ())) == 1 and not sparse.issparse(X)
    if is_column and looks_like_hex([cell for cell in X if isinstance(cell, str)]):
        raise ValueError(f"X is one text a row, not a table. {HEX_ADVICE}")
    return check_array(
        X,
        accept_sparse=("csr", "csc"),
        dtype=None,
        ensure_all_finite=False,
        estimator=estimator,
        input_name="X",
    )


def is_packed(X: Any) -> bool:
    """Tell whether X is a `PackedTable`. A data frame may have columns of any name."""
    return not isinstance(X, np.ndarray) and not is_frame(X) and isinstance(X, PackedTable)


@dataclass
class Reader:
    """Reads the columns of a checked table."""

    table: Any
    categorical: NDArray[np.intp]  # columns whose numbers are read as text
    max_levels: int  # the most values that `Planes` may hold
    name_of: Callable[[int], str]

    def is_declared(self, column: int) -> bool:
        """Tell whether the user, or its type, declares a column to hold categories."""
        return column in self.categorical or column in self._typed_as_categories

    # The types of a wide frame take time to look through, so only a text column asks for them.
    @cached_property
    def _typed_as_categories(self) -> dict[int, list[Any]]:
        return declared_categories(self.table)

    @cached_property
    def _orders(self) -> dict[int, list[Any]]:
        return ordered_categories(self.table)

    def blocks(self, columns: NDArray[np.intp]) -> Iterator[Block]:
        """Read only the given, increasing columns, in blocks of any order."""
        if len(self.categorical):
            declared = np.isin(columns, self.categorical)
            yield from map(self.column, columns[declared].tolist())
            columns = columns[~declared]
        if not len(columns):
            return
        if is_packed(self.table):
            for part in chunks(len(columns), _PACKED_ENTRIES // self.table.shape[0]):
                yield Planes(columns[part], *self.table.value_planes(columns[part]))
            return
        for cells, group in self._arrays(columns):
            if sparse.issparse(cells):
                yield from sparse_blocks(cells, group)
            elif cells.dtype.kind in NUMERIC_KINDS:
                yield from dense_blocks(cells, group, self.max_levels)
            else:
                yield from self._object_blocks(cells, group)

    def column(self, column: int) -> Dense:
        """Read one column cell by cell."""
        columns = np.array([column])
        if is_packed(self.table):
            values, planes = self.table.value_planes(columns)
            cells = values[unpack_columns(planes[:, 0], self.table.shape[0]).argmax(axis=1)]
        else:
            cells = to_dense(next(self._arrays(columns))[0])[:, 0]
        if cells.dtype.kind in NUMERIC_KINDS and column not in self.categorical:
            return Dense(columns, cells.astype(np.float64)[None])
        return self._parse(cells, column)

    def _arrays(self, columns: NDArray[np.intp]) -> Iterator[tuple[Any, NDArray[np.intp]]]:
        table = self.table
        if len(columns) < table.shape[1]:
            table = take_columns(table, columns)
        for cells, places in column_groups(table) if is_frame(table) else [(table, slice(None))]:
            yield cells, columns[places]

    def _object_blocks(self, cells: NDArray, columns: NDArray[np.intp]) -> Iterator[Block]:
        """Read each column as text or as numbers, by what it holds."""
        numbers = []
        for column, objects in zip(columns.tolist(), cells.T, strict=True):
            block = self._parse(objects, column)
            if block.categories:
                yield block
            else:
                numbers.append(block)
        if numbers:
            values = np.vstack([block.cells for block in numbers]).T
            places = np.concatenate([block.columns for block in numbers])
            yield from dense_blocks(values, places, self.max_levels)

    def _parse(self, cells: NDArray, column: int) -> Dense:
        name = self.name_of(column)
        if cells.dtype.kind not in "OSUT" + NUMERIC_KINDS:
            raise _unusable(name, str(cells.dtype))
        order = self._orders.get(column, ())
        values, categories = parse_column(cells.tolist(), name, column in self.categorical, order)
        if not categories:
            return Dense(np.array([column]), values[None])
        scale = Scale.ORDINAL if order else Scale.NOMINAL
        return Dense(np.array([column]), values[None], categories, scale)


def parse_column(
    objects: list, name: str, is_declared: bool = False, order: Sequence[Any] = ()
) -> tuple[NDArray[np.float64], list[str]]:
    """Return numbers and no categories, or positions among categories. NaN is missing.

    The categories are sorted, unless `order` lists the objects. In a column that `is_declared` to
    be categorical, numbers are categories too.
    """
    types = set(map(type, objects))
    # Decimal and the types of pandas are known by name, to spare the imports.
    text_types = {t for t in types if issubclass(t, str | bytes) or t.__name__ == "Interval"}
    blank_types = {t for t in types if t.__name__ in ("NoneType", "NAType", "NaTType")}
    for kind in types - text_types - blank_types:
        if not issubclass(kind, Real | np.bool_) and kind.__name__ != "Decimal":
            raise _unusable(name, kind.__name__)
    if not text_types and not blank_types and not is_declared:
        return np.array(objects, np.float64), []

    code: dict[Any, float] = dict.fromkeys(objects, np.nan)
    texts = {}
    for item in code:
        if type(item) in text_types:
            texts[item] = item.decode(errors="replace") if isinstance(item, bytes) else str(item)
        elif type(item) not in blank_types and item == item:
            if is_declared:
                texts[item] = write_number(float(item))
            else:
                code[item] = float(item)
    in_order = [texts[item] for item in order if item in texts] + sorted(texts.values())
    categories = [text for text in dict.fromkeys(in_order) if text]
    if categories and (numbers := [item for item in code if code[item] == code[item]]):
        raise TypeError(
            f"Column {name!r} mixes text, such as {categories[0]!r}, with numbers, such as "
            f"{numbers[0]!r}. Convert it to numbers, with NaN for missing cells. If its values "
            f"are categories, pass encoder=BitEncoder(categorical=[{name!r}])."
        )
    index = {category: i for i, category in enumerate(categories)}
    code.update((item, index.get(text, np.nan)) for item, text in texts.items())
    return np.fromiter(map(code.__getitem__, objects), np.float64, len(objects)), categories


def _unusable(name: str, type_name: str) -> Exception:
    if type_name.startswith("complex"):
        return ValueError(f"Complex data not supported, but column {name!r} is complex.")
    return TypeError(
        f"Each cell of the X argument must be a string, a real number or missing, but column "
        f"{name!r} holds {type_name}. Convert or drop that column."
    )
