"""Summaries of the values in each column, from which its levels are chosen."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy._tables import to_dense
from sklearn_noisy.encoding.formats._cells import is_missing
from sklearn_noisy.encoding.formats._codecs import as_table

# Cells that are converted to floats at once, so that the copy stays in the cache.
_CHUNK_CELLS = 2**16
# A sparse column with fewer stored cells in a sample shows nothing of how its values are spread.
_MIN_STORED_CELLS = 8


class Extent(NamedTuple):
    """What each column holds, from all its cells. If they are all missing, its range is 0 to 0."""

    low: np.ndarray
    high: np.ndarray
    is_two_valued: np.ndarray
    is_whole: np.ndarray
    has_missing: np.ndarray


def measure_extent(numbers: Any) -> Extent:
    """Find the extent of each column of a numeric array or CSR matrix."""
    n_rows, n_columns = numbers.shape
    low, high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    has_third, has_fraction, has_missing = np.zeros((3, n_columns), bool)
    if sparse.issparse(numbers):
        numbers = sparse.csr_array(numbers, dtype=float, copy=True)
        numbers.sum_duplicates()
        # One explicit zero stands for all the zeros that a column does not store.
        with_zeros = np.flatnonzero(np.bincount(numbers.indices, minlength=n_columns) < n_rows)
        at = np.append(numbers.indices, with_zeros)
        data = np.append(numbers.data, np.zeros(len(with_zeros)))
        np.fmin.at(low, at, data)
        np.fmax.at(high, at, data)
        has_third[at[(data > low[at]) & (data < high[at])]] = True
        has_fraction[at[data > np.floor(data)]] = has_missing[at[np.isnan(data)]] = True
    else:
        # The kernel is compiled for only two types of array.
        dtype = np.uint8 if numbers.dtype in (np.uint8, np.bool_) else np.float64
        for part in chunks(n_rows, _CHUNK_CELLS // n_columns):
            cells = np.require(numbers[part], dtype, ["C", "W"])
            _update_extent(cells, low, high, has_third, has_fraction, has_missing)
    low, high = np.where(low > high, 0, [low, high])
    return Extent(low, high, ~has_third, ~has_fraction, has_missing)


@kernel
def _update_extent(
    cells: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    has_third: np.ndarray,
    has_fraction: np.ndarray,
    has_missing: np.ndarray,
) -> None:
    """Take more rows into account. `has_third` marks a column with a third distinct value."""
    last = len(cells) - 1
    for row in range(0, last + 1, 4):  # Four at a time, to load and store the results less often.
        a, b = cells[row], cells[min(row + 1, last)]
        c, d = cells[min(row + 2, last)], cells[min(row + 3, last)]
        for at in range(len(low)):
            least, most = low[at], high[at]
            is_third = is_fraction = is_nan = False
            for value in float(a[at]), float(b[at]), float(c[at]), float(d[at]):
                is_third |= (value != least) & (value != most) & (value == value) & (least < most)
                is_fraction |= value > np.floor(value)
                is_nan |= value != value
                least = value if value < least else least
                most = value if value > most else most
            low[at], high[at] = least, most
            has_third[at] |= is_third
            has_fraction[at] |= is_fraction
            has_missing[at] |= is_nan


class SampleSummary(NamedTuple):
    """What each of some columns holds in a sample of the rows."""

    n_distinct: np.ndarray
    n_single: np.ndarray
    """The number of values that come only once."""
    spread: np.ndarray
    """The interquartile range of the distinct values, which no one frequent value can shrink."""


def summarize_sample(numbers: Any, columns: np.ndarray, n_sampled: int) -> SampleSummary:
    """Summarize these columns in a fixed random sample. Nearly empty sparse columns get zeros."""
    n_rows, summary = numbers.shape[0], np.zeros((3, len(columns)))
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, n_sampled), replace=False)
    sample, places = numbers[rows], np.arange(len(columns))
    if sparse.issparse(sample):
        sample = sample.tocsc()
        places = places[np.diff(sample.indptr)[columns] >= _MIN_STORED_CELLS]
    for part in chunks(len(places), _CHUNK_CELLS // len(rows)):
        by_column = np.array(to_dense(sample[:, columns[places[part]]]).T, float, order="C")
        by_column.sort()
        summary[:, places[part]] = _summarize_sorted(by_column)
    return SampleSummary(*summary)


def _summarize_sorted(by_column: np.ndarray) -> SampleSummary:
    """Each row of the argument holds the cells of one column, in rising order."""
    n_columns, n_cells = by_column.shape
    starts_run = np.ones((n_columns, n_cells + 1), bool)
    starts_run[:, 1:-1] = by_column[:, 1:] > by_column[:, :-1]
    ranks = starts_run[:, :-1].cumsum(axis=1, dtype=np.int16)
    lower, upper = (
        by_column[np.arange(n_columns), (ranks >= ranks[:, -1:] * quartile / 4).argmax(axis=1)]
        for quartile in (1, 3)
    )
    n_single = np.count_nonzero(starts_run[:, :-1] & starts_run[:, 1:], axis=1)
    return SampleSummary(ranks[:, -1], n_single, upper - lower)


def distinct_values(column: np.ndarray, declared: Any = ()) -> np.ndarray:
    """A column's distinct values and the declared ones, sorted, with numbers before text.

    If cells are missing, the list ends in None or NaN, whichever the column uses.
    """
    blanks = is_missing(column)
    present = column[~blanks] if column.dtype == object else np.unique(column[~blanks])
    values = {*present.tolist(), *declared}
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    plain.sort(key=lambda value: (isinstance(value, str), value))
    return as_table(plain + [None if cell is None else np.nan for cell in column[blanks][:1]])
