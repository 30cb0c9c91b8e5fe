"""Finding the rows that a model refuses, once flips have made cells missing, unknown or huge.

A model refuses a whole batch for one such row, so the batch is halved until the row stands alone.
That is slow where such rows are common. What each column refuses is therefore found once, by
changing that cell of a clean row, and rows with such a cell are never tried.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context

from sklearn_noisy._chunks import chunks
from sklearn_noisy._tables import rows_like, take_rows, to_dense
from sklearn_noisy.encoding.formats import (
    FLOAT_KINDS,
    NATIVE_WIDTHS,
    Levels,
    dense_column,
    is_missing,
    read_cells,
)
from sklearn_noisy.robustness.readers._kinds import checks_all_cells
from sklearn_noisy.robustness.readers._wrappers import unwrap

# They place a limit within 0.2%. Rows closer to it are found by halving.
_N_BISECTIONS = 20
# The bisection runs on a scale that is logarithmic for numbers above this size, of either sign.
_LOG_TINY = np.log(1e-45)
# Cells of the probes that are built at once.
_BATCH_CELLS = 2**20
# Once this many integers in a row are refused beyond a column's own, so are all further out.
_REFUSED_RUN = 16
# Refused single rows after which the search gives up: at first, and more for each column and row.
_MAX_REFUSALS, _MAX_REFUSALS_A_COLUMN, _MAX_REFUSALS_A_ROW = 1000, 100, 0.003
# The errors by which a model refuses a row.
REFUSALS = ValueError, IndexError


class Refusals:
    """Calls methods of a model on the rows that its ``predict`` takes.

    ``X`` is the kind of table that the model is given, and ``cells`` are the clean rows. Here
    ``values`` are rows as `Levels` decodes them: an array, or a CSR matrix if ``cells`` are sparse.
    """

    def __init__(self, model: Any, levels: Levels, X: Any, cells: Any) -> None:
        self._model, self._levels, self._X, self._cells = model, levels, X, cells
        self._bits = levels.to_bits(cells[:1])[0]
        self.row = levels.from_bits(self._bits)
        """The first clean row, as it is stored."""
        self._floats = np.flatnonzero(np.isin(levels.kinds, FLOAT_KINDS))
        self._patience = float(_MAX_REFUSALS) + _MAX_REFUSALS_A_COLUMN * len(levels.widths)
        model.predict(rows_like(X, self.row.copy()))  # What fails here is no fault of a flip.

    def apply(self, method: Callable[[Any], np.ndarray], values: Any) -> np.ndarray:
        """The method's columns of floats, with NaN in each row that the model refuses."""
        is_refused = self._is_known_to_be_refused(values)
        self._patience += _MAX_REFUSALS_A_ROW * len(is_refused)
        # The clean row tells the number of outputs, even if all others are refused.
        stack = partial(sparse.vstack, format="csr") if sparse.issparse(values) else np.vstack
        taken = self._by_halves(method, stack([self.row, values[~is_refused]]))
        outputs = np.full((len(is_refused), taken.shape[1]), np.nan)
        outputs[~is_refused] = taken[1:]
        return outputs

    def _is_known_to_be_refused(self, values: Any) -> np.ndarray:
        if sparse.issparse(values):
            (lowest, highest), cells = self.limits[:, values.indices], values.data
            is_bad = (cells <= lowest) | (cells >= highest)
            is_bad |= (cells != cells) & self.refuses_nan[values.indices]
            is_refused = _row_maxima(values, is_bad) > 0
        else:
            numbers = values if len(self._floats) == values.shape[1] else values[:, self._floats]
            numbers, (lowest, highest) = numbers.astype(float), self.limits[:, self._floats]
            is_refused = ((numbers <= lowest) | (numbers >= highest)).any(axis=1)
            # None is not NaN here. It is a column's own mark, which an encoder may know.
            is_refused |= ((values != values) & self.refuses_nan).any(axis=1)
        for column, known in self.restricted_integers.items():
            ask = partial(self._refuses, column)
            is_refused |= known.refused(dense_column(values, column), ask)
        return is_refused

    @cached_property
    def refuses_nan(self) -> np.ndarray:
        """In which columns the model refuses NaN."""
        refuses = self._levels.can_be_nonfinite.copy()
        refuses[refuses] = self._refuses(np.flatnonzero(refuses), np.full(refuses.sum(), np.nan))
        return refuses

    @cached_property
    def limits(self) -> np.ndarray:
        """Shape (2, n_columns): the floats from which each column is refused, or else NaN."""
        columns, signs = np.tile(self._floats, 2), np.repeat([-1, 1], len(self._floats))
        ends = np.where(self._refuses(columns, signs * np.inf), signs * np.inf, np.nan)
        # A finite value can overflow on its way through the model, or have no logarithm.
        largest = signs * self._levels.high[columns]
        is_bounded = self._refuses(columns, largest)
        ends[is_bounded] = self._bisect(columns[is_bounded], largest[is_bounded])
        limits = np.full((2, len(self._levels.widths)), np.nan)
        limits[:, self._floats] = ends.reshape(2, -1)
        return limits

    @cached_property
    def restricted_integers(self) -> dict[int, "_Integers"]:
        """The integer columns of which the model does not take every value, as of categories."""
        integers = np.flatnonzero(holds_integers(self._levels))
        if not len(integers) or not self._refuses_a_flip(integers):
            return {}
        return {
            column: _Integers(dense_column(self._cells, column))
            for column in integers.tolist()
            if self._refuses_a_flip(np.array([column]))
        }

    def _refuses_a_flip(self, columns: np.ndarray) -> bool:
        """Whether the clean row is refused when the same bit flips in all of these columns."""
        levels = self._levels
        is_flipped = np.isin(levels.bit_columns, columns)
        places = np.arange(levels.widths[columns].max())[:, None]
        values = levels.from_bits(
            to_dense(self._bits) ^ (is_flipped & (levels.bit_places == places))
        )
        return _raises(self._model.predict, rows_like(self._X, values))

    def _bisect(self, columns: np.ndarray, refused: np.ndarray) -> np.ndarray:
        """The first value that is refused on the way from each column's clean one to this one."""
        clean = np.nan_to_num(to_dense(self.row)[0, columns].astype(float), nan=1)
        near, far = (np.sign(v) * (np.log(np.abs(v)) - _LOG_TINY).clip(0) for v in (clean, refused))
        for _ in range(_N_BISECTIONS):
            middle = (near + far) / 2
            values = np.sign(middle) * np.exp(np.abs(middle) + _LOG_TINY)
            is_refused = self._refuses(columns, values)
            near, far = np.where(is_refused, [near, middle], [middle, far])
            refused = np.where(is_refused, values, refused)
        return refused

    def _refuses(self, columns: np.ndarray | int, cells: np.ndarray) -> np.ndarray:
        """Whether the clean row is refused with each of these cells in its column."""

        def zeros(X: Any) -> np.ndarray:
            return np.zeros((len(self._model.predict(X)), 1))

        refused = [np.zeros(0, bool)]
        for probes in with_each_cell(self.row, np.broadcast_to(columns, len(cells)), cells):
            is_refused = self._fails_final_check(probes)
            if not is_refused.all():
                is_refused[~is_refused] = np.isnan(
                    self._by_halves(zeros, probes[~is_refused])[:, 0]
                )
            refused.append(is_refused)
        return np.concatenate(refused)

    def _fails_final_check(self, values: Any) -> np.ndarray:
        """Find the rows that fail scikit-learn's check for finite cells, without halving.

        If the final estimator checks all cells alike, one row answers for all that reach it with
        the same fault: infinity, a number too large for single precision, or NaN.
        """
        chain, fails = unwrap(self._model), np.zeros(values.shape[0], bool)
        if not checks_all_cells(chain.final):
            return fails
        try:
            with config_context(assume_finite=True):
                seen = chain.transform(rows_like(self._X, values.copy()))
            cells = read_cells(seen)
        except REFUSALS:
            return fails
        if cells.dtype.kind != "f":
            return fails
        entries = cells.data if sparse.issparse(cells) else cells
        sizes = _row_maxima(cells, np.abs(entries, dtype=float))
        has_nan = _row_maxima(cells, np.isnan(entries)) > 0
        is_infinite, is_large = sizes == np.inf, sizes > np.finfo(np.float32).max
        for group in is_infinite, is_large & ~is_infinite, has_nan & ~is_large:
            if len(rows := np.flatnonzero(group)):
                mildest = take_rows(seen, rows[[sizes[rows].argmin()]])
                fails[rows] = _raises(chain.final.predict, mildest)
        return fails

    def _by_halves(self, method: Callable[[Any], np.ndarray], values: Any) -> np.ndarray:
        n_rows = values.shape[0]
        try:
            return method(rows_like(self._X, values.copy()))
        except REFUSALS:
            self._patience -= n_rows == 1
            if self._patience < 0:
                raise
            if n_rows == 1:
                return np.full((1, 1), np.nan)
        halves = [
            self._by_halves(method, values[half]) for half in chunks(n_rows, (n_rows + 1) // 2)
        ]
        width = max(half.shape[1] for half in halves)
        return np.concatenate([np.broadcast_to(half, (len(half), width)) for half in halves])


class _Integers:
    """What is known of the values that a model takes in one column."""

    def __init__(self, clean: np.ndarray) -> None:
        self._is_refused = dict.fromkeys(clean[~is_missing(clean)].tolist(), False)
        self._low, self._high = min(self._is_refused, default=0), max(self._is_refused, default=0)
        # For each direction, the value times that direction from which all count as refused.
        self._limits = {1: np.inf, -1: np.inf}

    def refused(self, cells: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Tell which cells are refused. ``ask`` puts that question to the model."""
        is_present = ~is_missing(cells)
        distinct, places = np.unique(cells[is_present], return_inverse=True)
        new = np.array([v for v in distinct.tolist() if v not in self._is_refused], cells.dtype)
        self._learn(new[(new > self._low) & (new < self._high)], ask)
        self._learn_outwards(new[new > self._high], 1, ask)
        self._learn_outwards(new[new < self._low][::-1], -1, ask)
        result = np.zeros(len(cells), bool)
        answers = np.array([self._is_refused.get(v, True) for v in distinct.tolist()], bool)
        result[is_present] = answers[places]
        return result

    def _learn(self, values: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        answers = ask(values)
        self._is_refused.update(zip(values.tolist(), answers, strict=True))
        return answers

    def _learn_outwards(
        self, values: np.ndarray, direction: int, ask: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Ask from the nearest value on, in growing batches, until a whole batch is refused."""
        size = _REFUSED_RUN
        while len(values := values[direction * values.astype(float) < self._limits[direction]]):
            answers = self._learn(values[:size], ask)
            if answers.sum() == size:
                self._limits[direction] = direction * float(values[size - 1])
            values, size = values[size:], _REFUSED_RUN if answers.any() else 2 * size


def holds_integers(levels: Levels) -> np.ndarray:
    """Which columns are stored as native integers."""
    return np.isin(levels.kinds, [kind for kind in NATIVE_WIDTHS if kind not in FLOAT_KINDS])


def with_each_cell(row: Any, columns: np.ndarray, cells: np.ndarray) -> Iterator[Any]:
    """Batches of rows that are like ``row``, but for one of the cells in its column."""
    for part in chunks(len(cells), _BATCH_CELLS // (row.size + 1)):
        places = np.arange(part.stop - part.start), columns[part]
        probes = row[np.zeros_like(places[0])]
        if sparse.issparse(probes):
            probes.data[probes.indices == places[1].repeat(row.nnz)] = 0
            yield probes + sparse.csr_array((cells[part].astype(row.dtype), places), probes.shape)
        else:
            probes[places] = cells[part]
            yield probes


def _row_maxima(table: Any, entries: np.ndarray) -> np.ndarray:
    """The largest of ``entries`` in each row, and at least 0. They stand for the stored cells."""
    if not sparse.issparse(table):
        return np.fmax.reduce(entries, axis=1, initial=0)
    maxima = np.zeros(table.shape[0])
    np.fmax.at(maxima, np.arange(len(maxima)).repeat(np.diff(table.indptr)), entries.astype(float))
    return maxima


def _raises(predict: Callable[[Any], Any], X: Any) -> bool:
    try:
        predict(X)
    except REFUSALS:
        return True
    return False
