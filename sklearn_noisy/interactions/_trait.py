"""The trait and the covariates, for the rows that have them all."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_noisy._tables import categorical_columns, column_names, is_frame, read_columns
from sklearn_noisy.encoding import parse_column

MIN_ROWS = 10


class Trait(NamedTuple):
    """`values` and standardised `covariates` of the `rows` in which none is missing."""

    rows: NDArray[np.intp]
    values: NDArray[np.float64]
    covariates: NDArray[np.float64]
    is_binary: bool


def read_trait(y: Any, covariates: Any, n_rows: int) -> Trait:
    """Check `y` and `covariates`. Of two values of `y`, the larger becomes 1."""
    if y is None:
        raise ValueError("y is None. For a PLINK file set's own phenotype, pass X.trait.")
    (values, labels), *others = _parse(y, "y", n_rows)
    if others:
        raise ValueError(f"y must be one trait, but has {len(others) + 1} columns.")
    parsed = [] if covariates is None else _parse(covariates, "covariates", n_rows)
    rows = np.flatnonzero(~np.isnan([values, *(cells for cells, _ in parsed)]).any(axis=0))
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Only {len(rows)} of {n_rows} rows have y and all covariates; {MIN_ROWS} are needed."
        )
    values = values[rows]
    distinct = np.unique(values)
    if len(distinct) == 1:
        raise ValueError("y has only one value, so there is nothing to explain.")
    if labels and len(distinct) > 2:
        raise ValueError(
            f"y has {len(distinct)} classes, such as {labels[0]!r}. It must have two, or hold "
            "numbers. Set one class against the rest."
        )
    if len(distinct) > 2 and distinct[0] == -9 and np.isin(distinct[1:], (0, 1, 2)).all():
        raise ValueError("y holds -9, which is PLINK's code for a missing trait. Make it NaN.")
    is_binary = len(distinct) == 2
    values = (values == distinct[1]).astype(float) if is_binary else values
    return Trait(rows, values, _design(parsed, rows), is_binary)


def _parse(table: Any, name: str, n_rows: int) -> list[tuple[NDArray, list[str]]]:
    """Return each column as numbers, or as indices into its categories. NaN is missing."""
    if not is_frame(table):
        if np.ma.isMaskedArray(table):
            table = table.tolist()
        table = np.asarray(table.toarray() if sparse.issparse(table) else table, object)
        if table.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not {table.ndim}.")
        table = table[:, None] if table.ndim == 1 else table
    if table.shape[0] != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {table.shape[0]}.")
    parsed, declared = [], categorical_columns(table)
    labels = column_names(table) or range(table.shape[1])
    for place, (label, cells) in enumerate(zip(labels, read_columns(table), strict=True)):
        where = name if len(labels) == 1 else f"Column {label!r} of {name}"
        try:
            parsed.append(parse_column(list(cells), where, place in declared))
        except (TypeError, ValueError):
            raise TypeError(f"{where} must hold either real numbers or text.") from None
        if np.isinf(parsed[-1][0]).any():
            raise ValueError(f"{where} contains infinity.")
    return parsed


def _design(parsed: list[tuple[NDArray, list[str]]], rows: NDArray) -> NDArray[np.float64]:
    """Standardise numbers, and give text a flag for each category but the first."""
    n_terms = sum(len(categories) - 1 if categories else 1 for _, categories in parsed)
    if 2 * n_terms > len(rows):
        raise ValueError(
            f"The covariates take {n_terms} coefficients, which is too many for {len(rows)} rows. "
            "Text takes one a category: does a column hold identifiers, or numbers as text?"
        )
    parts = [
        cells[rows, None] == np.arange(1, len(categories)) if categories else cells[rows, None]
        for cells, categories in parsed
    ]
    design = np.column_stack([np.empty((len(rows), 0)), *parts])
    design = design[:, np.ptp(design, axis=0) > 0]
    return (design - design.mean(axis=0)) / design.std(axis=0)
