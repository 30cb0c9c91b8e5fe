"""The trait and the covariates, for the rows that have them all."""

import warnings
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._tables import (
    column_names,
    declared_categories,
    is_frame,
    read_columns,
    to_dense,
)
from sklearn_noisy.encoding import parse_column

MIN_ROWS = 10
# These never mark the cases, although "control" sorts after "case".
_CONTROL_WORDS = {"control", "controls", "ctrl", "unaffected", "healthy", "normal", "well"}
_PLINK_MISSING = -9
_CODE_GAP = 3  # A -9 is a code if all else is positive, or so many standard deviations away.


class Trait(NamedTuple):
    """`values` and standardised `covariates` of the `rows` in which none is missing."""

    rows: NDArray[np.intp]
    values: NDArray[np.float64]
    covariates: NDArray[np.float64]
    is_binary: bool
    case_label: str | None

    def take(self, kept: NDArray[np.bool_]) -> Self:
        """Select some of the rows."""
        return self._replace(
            rows=self.rows[kept], values=self.values[kept], covariates=self.covariates[kept]
        )


def read_trait(y: Any, covariates: Any, n_rows: int) -> Trait:
    """Check `y` and `covariates`. If `y` has two values, the cases become 1."""
    if y is None:
        raise ValueError("y is None. For a PLINK file set's own phenotype, pass X.trait.")
    traits = _parse(y, "y", n_rows)
    if len(traits) != 1:
        raise ValueError(f"y must be one trait, but has {len(traits)} columns.")
    values, labels = traits[0]
    parsed = [] if covariates is None else _parse(covariates, "covariates", n_rows)
    rows = np.flatnonzero(~np.isnan([values, *(cells for cells, _ in parsed)]).any(axis=0))
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Only {len(rows)} of {n_rows} rows have y and all covariates; {MIN_ROWS} are needed."
        )
    values = values[rows]
    distinct = np.unique(values)
    if len(distinct) == 1:
        raise ValueError(
            "y has only one value, so there is nothing to explain. If it is the trait of a .fam "
            'file with 0 for controls, pass X.people["phenotype"] == "1": PLINK reads 0 as missing.'
        )
    if labels and len(distinct) > 2:
        raise ValueError(
            f"y has {len(distinct)} classes, such as {labels[0]!r}. It must have two, or hold "
            "numbers. Set one class against the rest, or convert a measurement to floats."
        )
    if np.array_equal(distinct, [0, 1, 2]):
        warnings.warn(
            "y holds 0, 1 and 2, and is read as a measurement. If 0 is PLINK's code for a missing "
            "trait, make it NaN. If these are classes, set one against the rest.",
            stacklevel=5,
        )
    design = _design(parsed, rows)
    if len(distinct) > 2:
        return Trait(rows, values, design, False, None)
    names = [labels[int(code)] for code in distinct] if labels else []
    is_control = [name.lower() in _CONTROL_WORDS for name in names]
    case = 0 if is_control == [False, True] else 1
    return Trait(
        rows, 1.0 * (values == distinct[case]), design, True, names[case] if names else None
    )


def _parse(table: Any, name: str, n_rows: int) -> list[tuple[NDArray, list[str]]]:
    """Return each column as numbers, or as indices into its categories. NaN is missing."""
    if nw.dependencies.is_into_series(table):  # As an array, it would forget its categories.
        table = nw.from_native(table, series_only=True).alias(name).to_frame().to_native()
    elif not is_frame(table):
        if np.ma.isMaskedArray(table):
            table = table.tolist()
        table = np.asarray(to_dense(table), object)
        if table.ndim not in (1, 2):
            raise ValueError(f"{name} must have one or two dimensions, not {table.ndim}.")
        table = table[:, None] if table.ndim == 1 else table
    if table.shape[0] != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {table.shape[0]}.")
    if not table.shape[1]:
        return []
    parsed, declared = [], declared_categories(table)
    labels = column_names(table) or range(table.shape[1])
    for place, (label, cells) in enumerate(zip(labels, read_columns(table), strict=True)):
        where = name if len(labels) == 1 else f"Column {label!r} of {name}"
        try:
            parsed.append(parse_column(list(cells), where, place in declared))
        except (TypeError, ValueError):
            raise TypeError(f"{where} must hold either real numbers or text.") from None
        _check_values(parsed[-1][0], where)
    return parsed


def _check_values(values: NDArray[np.float64], where: str) -> None:
    if np.isinf(values).any():
        raise ValueError(f"{where} contains infinity.")
    others = values[~np.isnan(values) & (values != _PLINK_MISSING)]
    has_spread = (values == _PLINK_MISSING).any() and len(np.unique(others)) > 1
    if has_spread and others.min() >= min(0, _PLINK_MISSING + _CODE_GAP * others.std()):
        raise ValueError(
            f"{where} holds -9, far below its other values. That is PLINK's code for a missing "
            "value: make it NaN."
        )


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
