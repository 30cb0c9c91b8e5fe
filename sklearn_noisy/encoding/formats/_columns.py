"""What the columns of a table hold, as far as choosing their levels goes."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from sklearn_noisy._jit import kernel
from sklearn_noisy._tables import to_dense
from sklearn_noisy.encoding.formats._cells import is_missing
from sklearn_noisy.encoding.formats._records import as_table

_CHUNK_CELLS = 2**16
# Fewer cells than this show nothing of how a column's values are spread.
_FEWEST_CELLS = 8


class Extent(NamedTuple):
    """One entry a column. A column of missing cells alone lies at 0."""

    low: np.ndarray
    high: np.ndarray
    is_two_valued: np.ndarray
    is_whole: np.ndarray
    has_missing: np.ndarray


def measure(numbers: Any) -> Extent:
    """Go through all cells of a numeric array or CSR matrix."""
    n_rows, n_columns = numbers.shape
    low, high = np.full(n_columns, np.inf), np.full(n_columns, -np.inf)
    has_third, has_fraction, has_missing = np.zeros((3, n_columns), bool)
    if sparse.issparse(numbers):
        numbers = sparse.csr_array(numbers, dtype=float, copy=True)
        numbers.sum_duplicates()
        unfilled = np.flatnonzero(np.bincount(numbers.indices, minlength=n_columns) < n_rows)
        at, data = np.append(numbers.indices, unfilled), np.append(numbers.data, 0.0 * unfilled)
        np.fmin.at(low, at, data)
        np.fmax.at(high, at, data)
        has_third[at[(data > low[at]) & (data < high[at])]] = True
        has_fraction[at[data > np.floor(data)]] = has_missing[at[np.isnan(data)]] = True
    else:
        dtype = np.uint8 if numbers.dtype in (np.uint8, np.bool_) else np.float64
        for part in gen_batches(n_rows, 1 + _CHUNK_CELLS // n_columns):
            cells = np.require(numbers[part], dtype, ["C", "W"])  # So the kernel compiles twice.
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
    last = len(cells) - 1
    for row in range(0, last + 1, 4):  # Four at a time, to load and store the results less often.
        a, b = cells[row], cells[min(row + 1, last)]
        c, d = cells[min(row + 2, last)], cells[min(row + 3, last)]
        for at in range(len(low)):
            least, most = low[at], high[at]
            is_third = is_fraction = is_blank = False
            for value in float(a[at]), float(b[at]), float(c[at]), float(d[at]):
                is_third |= (value != least) & (value != most) & (value == value) & (least < most)
                is_fraction |= value > np.floor(value)
                is_blank |= value != value
                least = value if value < least else least
                most = value if value > most else most
            low[at], high[at] = least, most
            has_third[at] |= is_third
            has_fraction[at] |= is_fraction
            has_missing[at] |= is_blank


class Bulk(NamedTuple):
    """Where most rows of some columns lie, from a sample of the rows."""

    n_distinct: np.ndarray
    n_single: np.ndarray
    """The number of values that come only once."""
    spread: np.ndarray
    """The interquartile range of the distinct values, which no one frequent value can shrink."""


def sample_bulk(numbers: Any, columns: np.ndarray, n_sampled: int) -> Bulk:
    """Look at some rows of these columns. Nearly empty sparse columns get zeros."""
    n_rows, bulk = numbers.shape[0], np.zeros((3, len(columns)))
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, n_sampled), replace=False)
    sample, places = numbers[rows], np.arange(len(columns))
    if sparse.issparse(sample):
        sample = sample.tocsc()
        places = places[np.diff(sample.indptr)[columns] >= _FEWEST_CELLS]
    for part in gen_batches(len(places), 1 + _CHUNK_CELLS // len(rows)) if len(places) else ():
        cells = sample[:, columns[places[part]]]
        cells = np.array(to_dense(cells).T, float, order="C")
        cells.sort()
        is_first = np.ones((len(cells), len(rows) + 1), bool)
        is_first[:, 1:-1] = cells[:, 1:] > cells[:, :-1]
        ranks = is_first[:, :-1].cumsum(axis=1, dtype=np.int16)
        lower, upper = (
            cells[np.arange(len(cells)), (ranks >= ranks[:, -1:] * quarter / 4).argmax(axis=1)]
            for quarter in (1, 3)
        )
        n_single = np.count_nonzero(is_first[:, :-1] & is_first[:, 1:], axis=1)
        bulk[:, places[part]] = ranks[:, -1], n_single, upper - lower
    return Bulk(*bulk)


def list_values(column: np.ndarray, declared: Any = ()) -> np.ndarray:
    """A column's distinct values in order, and last its own mark of a missing cell, if any."""
    blanks = is_missing(column)
    present = column[~blanks] if column.dtype == object else np.unique(column[~blanks])
    values = {*present.tolist(), *declared}
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    plain.sort(key=lambda value: (isinstance(value, str), value))
    return as_table(plain + [None if cell is None else np.nan for cell in column[blanks][:1]])
