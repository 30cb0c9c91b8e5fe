"""Reading `y` or `covariates` as columns of numbers or of categories, in the order of X's rows."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._tables import (
    column_names,
    declared_categories,
    index_arrays,
    is_frame,
    ordered_categories,
    read_columns,
    to_dense,
)
from sklearn_noisy.encoding import parse_column
from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._matching import ABSENT, find_ids, id_name, match_people
from sklearn_noisy.interactions._plink import MISSING_VALUE

_MISSING_WORDS = str(MISSING_VALUE), "NA"  # in PLINK's files
_CODE_GAP = 3  # A -9 is no measurement if it lies so many standard deviations below all else.
_MANY_VALUES = 10  # Among so many, no real value is twice as common as each of the others.


class Variable(NamedTuple):
    """A trait or a covariate. Its values are numbers, or indices into its categories, or NaN."""

    name: str
    values: NDArray[np.float64]
    categories: list[str]

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Select rows. An `ABSENT` one is missing."""
        return self._replace(values=np.where(rows == ABSENT, np.nan, self.values[rows]))


def read_variables(table: Any, name: str, X: Any) -> tuple[list[Variable], list[str]]:
    """Return the columns of the argument called `name`, and what the user should be warned of."""
    index, table = index_arrays(table), _as_table(table, name)
    n_rows, n_columns = table.shape
    if not n_columns:
        return [], []
    default_labels = [name] if n_columns == 1 else [f"{name}[:, {j}]" for j in range(n_columns)]
    columns = dict(zip(column_names(table) or default_labels, read_columns(table), strict=True))
    is_plink = isinstance(X, Genotypes)
    ids = find_ids(columns, index) if is_plink else {}
    if not ids and any(map(id_name, columns)):
        raise ValueError(
            f"{name} has a column of IDs, but matching people takes an IID column and an X from "
            "read_plink. Otherwise put the rows in the order of X, and drop the IDs."
        )
    if not ids and n_rows != count_rows(X):
        raise ValueError(f"X has {count_rows(X)} rows, but {name} has {n_rows}.")

    variables, declared, orders = [], declared_categories(table), ordered_categories(table)
    for place, (label, entries) in enumerate(columns.items()):
        if not id_name(label):
            where = name if n_columns == 1 else f"Column {label!r} of {name}"
            parsed = _parse(entries, where, place in declared, orders.get(place, []))
            variables.append(_check_missing(Variable(str(label), *parsed), where, is_plink))
    if not ids:
        return variables, _doubts_about_order(table, index, name, X)
    rows = match_people(X.people, ids, name)
    return [variable.take(rows) for variable in variables], []


def count_rows(X: Any) -> int:
    """Return the number of rows of a table, without reading it."""
    shape = X.shape if is_frame(X) else np.shape(X)
    if len(shape) != 2:
        raise ValueError(f"X must be a table of rows by columns, but has the shape {shape}.")
    return shape[0]


def _as_table(table: Any, name: str) -> Any:
    """Return a data frame or a 2D array."""
    if nw.dependencies.is_into_series(table):  # As an array, it would forget its categories.
        series = nw.from_native(table, series_only=True)
        return series.alias(str(series.name or name)).to_frame().to_native()
    if is_frame(table):
        return table
    array = np.asarray(table.tolist() if np.ma.isMaskedArray(table) else to_dense(table), object)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not {array.ndim}.")
    return array[:, None] if array.ndim == 1 else array


def _parse(
    entries: NDArray, where: str, is_declared: bool, order: list
) -> tuple[NDArray[np.float64], list[str]]:
    try:
        values, categories = parse_column(list(entries), where, is_declared, order)
    except (TypeError, ValueError):
        raise TypeError(f"{where} must hold either real numbers or text.") from None
    if np.isinf(values).any():
        raise ValueError(f"{where} contains infinity.")
    return values, categories


def _check_missing(variable: Variable, where: str, is_plink: bool) -> Variable:
    """Beside a PLINK file set, read its codes as missing. Elsewhere, refuse a likely one."""
    values, categories = variable.values, variable.categories
    if is_plink:
        codes = [code for code, category in enumerate(categories) if category in _MISSING_WORDS]
        is_missing = np.isin(values, [MISSING_VALUE, *codes])
        return variable._replace(values=np.where(is_missing, np.nan, values))
    if MISSING_VALUE in values and _stands_out(values[~np.isnan(values)]):
        raise ValueError(
            f"{where} holds -9, which stands out from its other values. That is PLINK's code for a "
            "missing value: make it NaN."
        )
    return variable


def _stands_out(values: NDArray[np.float64]) -> bool:
    """Tell whether -9 lies far below the other values, or is far commoner than any of many."""
    others = values[values != MISSING_VALUE]
    counts = np.unique(others, return_counts=True)[1]
    if len(counts) < 2:
        return False
    is_commonest = len(counts) >= _MANY_VALUES and len(values) - len(others) > 2 * counts.max() + 1
    return is_commonest or others.min() >= min(0, MISSING_VALUE + _CODE_GAP * others.std())


def _doubts_about_order(table: Any, index: dict[Any, NDArray], name: str, X: Any) -> list[str]:
    """Return a warning if a table that is matched by position may well be in another order."""
    if isinstance(X, Genotypes) and is_frame(table):
        return [
            f"{name} has no column or index called IID, so its rows are taken to be in the order "
            "of the .fam file. Add the IDs to have them matched, or pass an array if that is so."
        ]
    if index and (index_of_x := index_arrays(X)):
        own, wanted = (list(zip(*each.values(), strict=True)) for each in (index, index_of_x))
        if own != wanted and set(own) == set(wanted):
            return [
                f"{name} has the index of X in another order, but rows are matched by position. "
                f"Use {name}.loc[X.index] to match by label, or an array if the order is right."
            ]
    return []
