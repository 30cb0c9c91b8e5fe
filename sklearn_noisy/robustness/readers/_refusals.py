"""Finding the rows that a model refuses, once flips have made cells missing, unknown or huge.

A model refuses a whole batch for one such row, so the batch is halved until the row stands alone.
That is slow where such rows are common. What each column refuses is therefore found once, by
changing that cell of a clean row, and rows with such a cell are never tried.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from sklearn_noisy._tables import rows_like, to_dense
from sklearn_noisy.encoding.formats import (
    FLOAT_KINDS,
    NATIVE_WIDTHS,
    Levels,
    dense_column,
    is_missing,
)
from sklearn_noisy.loss import chunks

# They place a limit within 0.1% for float32. Rows closer to it are found by halving.
_N_BISECTIONS = 17
_BATCH_CELLS = 2**20
# Once this many integers in a row are refused beyond a column's own, so are all further out.
_REFUSED_RUN = 16
# Refused single rows after which the search gives up: at first, and more for each column and row.
_MAX_REFUSALS, _MAX_REFUSALS_A_COLUMN, _MAX_REFUSALS_A_ROW = 1000, 100, 0.003
_REFUSALS = ValueError, IndexError


class Refusals:
    """Calls methods of a model on the rows that its ``predict`` takes.

    ``X`` is the kind of table that the model is given, and ``cells`` are the clean rows.
    """

    def __init__(self, predict: Callable[[Any], Any], levels: Levels, X: Any, cells: Any) -> None:
        self._predict, self._levels, self._X, self._cells = predict, levels, X, cells
        self._bits = to_dense(levels.to_bits(cells[:1])[0])
        self._row = levels.from_bits(self._bits)
        self._floats = np.flatnonzero(np.isin(levels.kinds, FLOAT_KINDS))
        self._patience = float(_MAX_REFUSALS) + _MAX_REFUSALS_A_COLUMN * len(levels.widths)
        predict(rows_like(X, self._row.copy()))  # What fails here is no fault of a flip.

    @cached_property
    def picky_columns(self) -> dict[int, "_Integers"]:
        """The integer columns of which the model does not take every value, as of categories."""

        def refuses_a_flip(columns: np.ndarray) -> bool:
            is_flipped = np.isin(levels.bit_columns, columns)
            places = np.arange(levels.widths[columns].max())[:, None]
            values = levels.from_bits(self._bits ^ (is_flipped & (levels.bit_places == places)))
            try:
                self._predict(rows_like(self._X, values))
            except _REFUSALS:
                return True
            return False

        levels = self._levels
        integers = np.flatnonzero(holds_integers(levels))
        if not len(integers) or not refuses_a_flip(integers):
            return {}
        return {
            column: _Integers(dense_column(self._cells, column))
            for column in integers.tolist()
            if refuses_a_flip(np.array([column]))
        }

    def apply(self, method: Callable[[Any], np.ndarray], values: Any) -> np.ndarray:
        """The method's columns of floats, with NaN in each row that the model refuses."""
        numbers = (values := to_dense(values))[:, self._floats].astype(float)
        # Only NaN was tried. None is a column's own mark, which an encoder may know as a category.
        is_refused = ((values != values) & self._refuses_nan).any(axis=1)
        is_refused |= ((numbers >= self._limits[0]) | (-numbers >= self._limits[1])).any(axis=1)
        for column, known in self.picky_columns.items():
            is_refused |= known.refused(values[:, column], partial(self._refuses, column))
        self._patience += _MAX_REFUSALS_A_ROW * len(values)
        taken = self._by_halves(method, np.concatenate([self._row, values[~is_refused]]))
        outputs = np.full((len(values), taken.shape[1]), np.nan)
        outputs[~is_refused] = taken[1:]  # The clean row only tells the number of outputs.
        return outputs

    def _by_halves(self, method: Callable[[Any], np.ndarray], values: np.ndarray) -> np.ndarray:
        try:
            return method(rows_like(self._X, values.copy()))
        except _REFUSALS:
            self._patience -= len(values) == 1
            if self._patience < 0:
                raise
            if len(values) == 1:
                return np.full((1, 1), np.nan)
        halves = [self._by_halves(method, half) for half in np.array_split(values, 2)]
        width = max(half.shape[1] for half in halves)
        return np.concatenate([np.broadcast_to(half, (len(half), width)) for half in halves])

    def _refuses(self, columns: np.ndarray | int, cells: np.ndarray) -> np.ndarray:
        """Whether the clean row is refused with each of these cells in its column."""
        refused, columns = np.zeros(len(cells), bool), np.broadcast_to(columns, len(cells))
        for part in chunks(len(cells), _BATCH_CELLS // self._row.size):
            probes = self._row.repeat(part.stop - part.start, axis=0)
            probes[np.arange(len(probes)), columns[part]] = cells[part]
            marks = self._by_halves(lambda X: np.zeros((len(self._predict(X)), 1)), probes)
            refused[part] = np.isnan(marks[:, 0])
        return refused

    @cached_property
    def _refuses_nan(self) -> np.ndarray:
        refuses = self._levels.can_be_nonfinite.copy()
        refuses[refuses] = self._refuses(np.flatnonzero(refuses), np.full(refuses.sum(), np.nan))
        return refuses

    @cached_property
    def _limits(self) -> np.ndarray:
        """The sizes from which each float column is refused, upwards and downwards, or NaN."""
        columns, signs = np.tile(self._floats, 2), np.repeat([1, -1], len(self._floats))
        types = (kind.replace("bfloat16", "float32") for kind in self._levels.kinds[columns])
        high = np.array([np.finfo(each).max for each in types], float)
        limits = np.where(self._refuses(columns, signs * np.inf), np.inf, np.nan)
        # A finite value can overflow on its way through the model.
        bounded = np.flatnonzero(self._refuses(columns, signs * high))
        columns, signs, high = columns[bounded], signs[bounded], high[bounded]
        low = np.fmax(np.abs(self._row[0, columns].astype(float)), 1)
        for _ in range(_N_BISECTIONS):
            middle = np.sqrt(low) * np.sqrt(high)
            is_refused = self._refuses(columns, signs * middle)
            low, high = np.where(is_refused, [low, middle], [middle, high])
        limits[bounded] = high
        return limits.reshape(2, -1)


class _Integers:
    """What is known of the values that a model takes in one column."""

    def __init__(self, clean: np.ndarray) -> None:
        self._is_refused = dict.fromkeys(clean[~is_missing(clean)].tolist(), False)
        self._low, self._high = min(self._is_refused, default=0), max(self._is_refused, default=0)
        self._limits = {1: np.inf, -1: np.inf}  # Upwards and downwards, as sizes.

    def refused(self, cells: np.ndarray, ask: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Tell which cells are refused, asking about new values from the nearest outwards."""
        is_present = ~is_missing(cells)
        distinct, places = np.unique(cells[is_present], return_inverse=True)
        new = np.array([v for v in distinct.tolist() if v not in self._is_refused], cells.dtype)
        inside = new[(new > self._low) & (new < self._high)]
        self._is_refused.update(zip(inside.tolist(), ask(inside), strict=True))
        for sign, outside in (1, new[new > self._high]), (-1, new[new < self._low][::-1]):
            size = _REFUSED_RUN
            while len(outside := outside[sign * outside.astype(float) < self._limits[sign]]):
                answers = ask(outside[:size])
                self._is_refused.update(zip(outside[:size].tolist(), answers, strict=True))
                if answers.sum() == size:
                    self._limits[sign] = sign * float(outside[size - 1])
                outside, size = outside[size:], _REFUSED_RUN if answers.any() else 2 * size
        result = np.zeros(len(cells), bool)
        answers = np.array([self._is_refused.get(v, True) for v in distinct.tolist()], bool)
        result[is_present] = answers[places]
        return result


def holds_integers(levels: Levels) -> np.ndarray:
    """Which columns are stored as native integers."""
    return np.isin(levels.kinds, [kind for kind in NATIVE_WIDTHS if kind not in FLOAT_KINDS])
