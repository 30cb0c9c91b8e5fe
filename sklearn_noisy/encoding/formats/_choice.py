"""Choosing the levels of each column of a table."""

from dataclasses import replace
from typing import Any

import numpy as np

from sklearn_noisy.encoding.formats._cells import MAX_EXACT_INTEGER, dense_column, name_column
from sklearn_noisy.encoding.formats._codecs import MAX_WIDTH, table_range
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._summaries import (
    Extent,
    SampleSummary,
    distinct_values,
    summarize_sample,
)

DEFAULT_WIDTH = 8
# Outliers or a long tail can leave the middle half of a column's values very few even levels. If
# they get fewer than the first number, the column is widened until they have the second, which
# is about what they get under a normal distribution.
_MIN_MIDDLE_LEVELS, _TARGET_MIDDLE_LEVELS = 8, 32
# A column is stored as a table if it has at most this many distinct values, and at most this
# fraction of them come only once. Otherwise new rows would often hold a value that it lacks.
_MAX_TABLE_VALUES, _MAX_SINGLE_FRACTION = 16, 0.25
# Enough rows to place the quartiles of a column to within a few percent of its rows.
_SAMPLE_ROWS = 512
# Most columns need nothing special, which a smaller sample shows more quickly. Its interquartile
# range may be too large by the safety factor.
_SCREENING_ROWS, _SCREENING_SAFETY = 64, 3


def threshold_levels(extent: Extent, threshold: float) -> Levels:
    """One bit a column, which decodes to a value on its side of the threshold."""
    ends = np.union1d(extent.low, extent.high)
    if not (extent.is_two_valued.all() and len(ends) == 2 and ends[0] <= threshold < ends[1]):
        ends = np.floor(threshold) + np.arange(2)
    low, high = (np.full(len(extent.low), end) for end in ends)
    return Levels(low, high, np.ones(len(low), int), threshold)


def even_levels(extent: Extent, n_bits: np.ndarray, names: Any) -> Levels:
    """Hold two values, and whole numbers that fit, exactly. Round the rest to `n_bits`."""
    low, high, is_two_valued, is_whole, has_missing = extent
    # A column that is always -1, 0 or 1 is a bit. If it is always 1, then its other value is -1
    # in a table of signs and 0 in any other.
    is_signs = is_two_valued.all() and np.all(np.abs([low, high]) == 1) and low.min() == -1
    is_constant_bit = (low == high) & np.isin(low, (-1, 0, 1))
    low = np.where(is_constant_bit, -1 if is_signs else np.minimum(low, 0), low)
    high = np.where(is_constant_bit, 1, high)
    _check_range(low, high, n_bits, names)

    n_steps = high - low + has_missing
    is_exact = is_whole & ~is_two_valued & (n_steps < 2**n_bits)
    bit_lengths = np.frexp(n_steps)[1]
    widths = np.where(is_two_valued, 1, np.where(is_exact, bit_lengths, n_bits))
    widths = np.maximum(widths, 1 + has_missing).astype(np.int64)
    high = np.where(is_exact, low + (2**widths - 1 - has_missing), high)
    return Levels(low, high, widths, missing=has_missing)


def auto_levels(
    numbers: Any, extent: Extent, is_free: np.ndarray, find_tables: bool, names: Any
) -> Levels:
    """Even levels of the default width, except in the columns whose values those would blur.

    Such a column gets more bits, uneven levels or, with `find_tables`, a table of its few values.
    Only the columns in the mask `is_free` are considered.
    """
    n_bits = np.full(len(is_free), DEFAULT_WIDTH)
    levels = even_levels(extent, n_bits, names)
    spans = extent.high - extent.low
    is_exact = extent.is_two_valued | (extent.is_whole & (levels.steps == 1))
    columns = _screen(numbers, np.flatnonzero(is_free & ~is_exact), spans)
    if not len(columns):
        return levels

    sample = summarize_sample(numbers, columns, _SAMPLE_ROWS)
    n_bits[columns] = _needed_widths(spans[columns], sample.spread)
    tables = _small_tables(numbers, columns, sample) if find_tables else {}
    uneven = {
        column: quantile_levels(dense_column(numbers, column), DEFAULT_WIDTH)
        for column in np.flatnonzero(n_bits > MAX_WIDTH).tolist()
        if column not in tables
    }
    levels = even_levels(extent, n_bits.clip(max=MAX_WIDTH), names)
    return with_tables(_with_exact_values(levels, tables), uneven, "uneven")


def quantile_levels(column: np.ndarray, width: int) -> np.ndarray:
    """At most ``2**width`` of a column's values, at evenly spaced ranks among its distinct ones."""
    values = distinct_values(column)
    n_present = np.count_nonzero(values == values)
    places = np.linspace(0, n_present - 1, 2**width - (len(values) - n_present)).round()
    return np.append(values[np.unique(places).astype(int)], values[n_present:])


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


def _screen(numbers: Any, columns: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Keep the columns that, going by a few rows, may need more bits or a table."""
    if not len(columns):
        return columns
    sample = summarize_sample(numbers, columns, _SCREENING_ROWS)
    widths = _needed_widths(spans[columns], sample.spread / _SCREENING_SAFETY)
    return columns[(widths > DEFAULT_WIDTH) | (sample.n_distinct <= 2 * _MAX_TABLE_VALUES)]


def _needed_widths(spans: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The bits with which even levels over each span resolve its interquartile range."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratios = np.where(spreads > 0, spans / spreads, 1)
    widened = np.ceil(np.log2(ratios * _TARGET_MIDDLE_LEVELS)).clip(max=MAX_WIDTH + 1).astype(int)
    return np.where(ratios * _MIN_MIDDLE_LEVELS > 2**DEFAULT_WIDTH, widened, DEFAULT_WIDTH)


def _small_tables(
    numbers: Any, columns: np.ndarray, sample: SampleSummary
) -> dict[int, np.ndarray]:
    """The distinct values of those columns that repeat a few."""
    has_few = (sample.n_distinct > 1) & (sample.n_distinct <= _MAX_TABLE_VALUES)
    has_few &= sample.n_single <= _MAX_SINGLE_FRACTION * sample.n_distinct
    tables = {c: distinct_values(dense_column(numbers, c)) for c in columns[has_few].tolist()}
    return {column: values for column, values in tables.items() if len(values) <= _MAX_TABLE_VALUES}


def _with_exact_values(levels: Levels, tables: dict[int, np.ndarray]) -> Levels:
    """Store these values exactly: as even levels where such levels hit them all, else as tables.

    Even levels come first because they keep a linear model linear in the bits.
    """
    high, widths, others = levels.high.copy(), levels.widths.copy(), dict(tables)
    for column, values in tables.items():
        step = np.diff(values).min()
        if not values[-1] - values[0] < step * (2**DEFAULT_WIDTH - 1):  # Also if one is NaN.
            continue
        codes = np.rint((values - values[0]) / step)
        width = int(codes[-1]).bit_length()
        end = values[0] + step * (2**width - 1)
        if np.array_equal(values[0] + (end - values[0]) / (2**width - 1) * codes, values):
            high[column], widths[column] = end, width
            del others[column]
    return with_tables(replace(levels, high=high, widths=widths), others)


def _check_range(low: np.ndarray, high: np.ndarray, n_bits: np.ndarray, names: Any) -> None:
    """Refuse the ranges that floating point cannot divide into levels."""
    size = np.maximum(np.abs(low), np.abs(high))
    if np.isinf(size).any():
        raise ValueError(f"{name_column(size.argmax(), names)} contains infinity.")
    if (overflows := high / 2 - low / 2 >= np.finfo(float).max / 2).any():
        raise ValueError(f"{name_column(overflows.argmax(), names)} is too large for a float.")
    is_huge = (size >= MAX_EXACT_INTEGER) & (size <= 2.0**64)
    if (is_blurred := is_huge & (high - low < 2**n_bits * np.spacing(size))).any():
        raise ValueError(
            f"{name_column(is_blurred.argmax(), names)} holds integers beyond 2**53 that are too "
            "close together for floating point to tell apart. Subtract a common offset, or use "
            'storage="native".'
        )
