"""Choosing the levels of each column of a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_noisy.encoding.formats._cells import MAX_EXACT_INTEGER, dense_column, name_column
from sklearn_noisy.encoding.formats._columns import Bulk, Extent, list_values, sample_bulk
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._records import MAX_WIDTH, table_range

USUAL_WIDTH = 8
# A column is squeezed if outliers or a long tail leave the middle half of its values fewer levels
# than the first number. It is then widened until they have the second, as a bell curve has.
_SQUEEZED_LEVELS, _AMPLE_LEVELS = 8, 32
# A column is taken for a set of codes if it has so few values, and hardly any come only once.
_FEW_VALUES, _MOST_SINGLES = 16, 0.25
# Enough rows to place the quartiles of a column to within a few percent of its rows. A glance at
# fewer will do for a column that it shows to be this many times clear of being squeezed.
SAMPLE_ROWS, _GLANCE_ROWS, _CLEARANCE = 512, 64, 3


def threshold_levels(extent: Extent, threshold: float) -> Levels:
    """One bit a column, which decodes to a value on its side of the threshold."""
    ends = np.union1d(extent.low, extent.high)
    if not (extent.is_two_valued.all() and len(ends) == 2 and ends[0] <= threshold < ends[1]):
        ends = np.floor(threshold) + np.arange(2)
    low, high = (np.full(len(extent.low), end) for end in ends)
    return Levels(low, high, np.ones(len(low), int), threshold)


def even_levels(extent: Extent, n_bits: np.ndarray, names: Any = None) -> Levels:
    """Hold two values, and whole numbers that fit, exactly. Round the rest to `n_bits`."""
    low, high, is_two_valued, is_whole, has_missing = extent
    # A constant column is read as one value of the two that the rest of the table suggests.
    is_signed = is_two_valued.all() and np.all(np.abs([low, high]) == 1) and low.min() == -1
    is_flag = (low == high) & np.isin(low, (-1, 0, 1))
    low = np.where(is_flag, -1 if is_signed else np.minimum(low, 0), low)
    high = np.where(is_flag, 1, high)
    _check_range(low, high, n_bits, names)

    n_steps = high - low + has_missing
    is_exact = is_whole & ~is_two_valued & (n_steps < 2**n_bits)
    widths = np.where(is_two_valued, 1, np.where(is_exact, np.frexp(n_steps)[1], n_bits))
    widths = np.maximum(widths, 1 + has_missing).astype(np.int64)
    high = np.where(is_exact, low + (2**widths - 1 - has_missing), high)
    return Levels(low, high, widths, missing=has_missing)


def needed_widths(spans: np.ndarray, bulk: Bulk) -> np.ndarray:
    """The bits in which even levels over each span tell the bulk of a column's values apart."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        squeeze = np.where(bulk.spread > 0, spans / bulk.spread, 1)
    ample = np.ceil(np.log2(squeeze * _AMPLE_LEVELS)).clip(max=MAX_WIDTH + 1).astype(int)
    return np.where(squeeze * _SQUEEZED_LEVELS > 2**USUAL_WIDTH, ample, USUAL_WIDTH)


def doubtful_columns(numbers: Any, columns: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Those of some columns that, at a glance, may be squeezed or repeat a few values."""
    bulk = sample_bulk(numbers, columns, _GLANCE_ROWS)
    widths = needed_widths(spans[columns], bulk._replace(spread=bulk.spread / _CLEARANCE))
    return columns[(widths > USUAL_WIDTH) | (bulk.n_distinct <= 2 * _FEW_VALUES)]


def code_tables(numbers: Any, columns: np.ndarray, bulk: Bulk) -> dict[int, np.ndarray]:
    """The values of those columns that repeat a few."""
    is_few = (bulk.n_distinct > 1) & (bulk.n_distinct <= _FEW_VALUES)
    is_few &= bulk.n_single <= _MOST_SINGLES * bulk.n_distinct
    tables = {int(column): list_values(dense_column(numbers, column)) for column in columns[is_few]}
    return {column: values for column, values in tables.items() if len(values) <= _FEW_VALUES}


def quantiles(column: np.ndarray, width: int) -> np.ndarray:
    """At most ``2**width`` of a column's values: uneven levels that follow where they lie."""
    values = list_values(column)
    n_present = np.count_nonzero(values == values)
    places = np.linspace(0, n_present - 1, 2**width - (len(values) - n_present)).round()
    return np.append(values[np.unique(places).astype(int)], values[n_present:])


def with_grids(levels: Levels, tables: dict[int, np.ndarray]) -> tuple[Levels, dict]:
    """Use even levels for each table whose values they hit to the last bit; return the others.

    Unlike a table, even levels keep a linear model linear in the bits.
    """
    high, widths, others = levels.high.copy(), levels.widths.copy(), dict(tables)
    for column, values in tables.items():
        step = np.diff(values).min()
        if not values[-1] - values[0] < step * (2**USUAL_WIDTH - 1):  # Also if one is missing.
            continue
        codes = np.rint((values - values[0]) / step)
        width = int(codes[-1]).bit_length()
        end = values[0] + step * (2**width - 1)
        if np.array_equal(values[0] + (end - values[0]) / (2**width - 1) * codes, values):
            high[column], widths[column] = end, width
            del others[column]
    return replace(levels, high=high, widths=widths), others


def with_tables(
    levels: Levels, tables: dict[int, np.ndarray], kind: str = "table", fill: bool = True
) -> Levels:
    """Store some columns as places in tables of values, each in the fewest bits.

    With `fill`, a spare code means the same as it would without its highest bit, so that no flip
    gives a value that the model has never seen.
    """
    if not tables:
        return levels
    low, high, widths = levels.low.copy(), levels.high.copy(), levels.widths.copy()
    kinds, missing, filled = levels.kinds.astype("U8"), levels.missing.copy(), dict(levels.tables)
    for column, values in tables.items():
        widths[column] = width = max((len(values) - 1).bit_length(), 1)
        codes = np.arange(2**width if fill else len(values))
        filled[column] = values[np.where(codes < len(values), codes, codes - 2 ** (width - 1))]
        kinds[column], missing[column] = kind, False
        low[column], high[column] = table_range(values)
    return Levels(low, high, widths, None, kinds, missing, filled)


def _check_range(low: np.ndarray, high: np.ndarray, n_bits: np.ndarray, names: Any) -> None:
    size = np.maximum(np.abs(low), np.abs(high))
    if np.isinf(size).any():
        raise ValueError(f"{name_column(size.argmax(), names)} contains infinity.")
    if (is_vast := high / 2 - low / 2 >= np.finfo(float).max / 2).any():
        raise ValueError(f"{name_column(is_vast.argmax(), names)} is too large for a float.")
    is_huge = (size >= MAX_EXACT_INTEGER) & (size <= 2.0**64)
    if (is_blurred := is_huge & (high - low < 2**n_bits * np.spacing(size))).any():
        raise ValueError(
            f"{name_column(is_blurred.argmax(), names)} holds integers beyond 2**53 that are too "
            "close together for floating point to tell apart. Subtract a common offset, or use "
            'storage="native".'
        )
