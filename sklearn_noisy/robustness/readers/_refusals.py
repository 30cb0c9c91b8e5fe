"""Finding the rows that a model refuses, once flips have made cells missing, infinite or huge.

A model refuses a whole batch for one such row, so the batch is halved until the row stands alone.
That is slow where such rows are common. Each column's limits are therefore found once, and rows
beyond them are never tried.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._tables import rows_like
from sklearn_noisy.encoding.formats import FLOAT_KINDS, Levels, is_missing
from sklearn_noisy.loss import chunks

# They place a limit within 0.1% for float32. Rows closer to it are found by halving.
_N_BISECTIONS = 17
_BATCH_CELLS = 2**20


@dataclass
class Refusals:
    """Calls methods of a model on the rows that its ``predict`` takes."""

    predict: Callable[[Any], Any]
    levels: Levels
    X: Any
    """The kind of table that the model is given."""
    clean_row: Any
    """The values of one row that it takes, of shape (1, n_columns)."""

    def apply(self, method: Callable[[Any], np.ndarray], values: Any) -> np.ndarray:
        """The method's columns of floats, with NaN in each row that raises a ValueError."""
        values = values.toarray() if sparse.issparse(values) else values
        numbers = values[:, self._floats].astype(float)
        is_refused = (is_missing(values) & self._refuses_missing).any(axis=1)
        is_refused |= ((numbers >= self._limits[0]) | (-numbers >= self._limits[1])).any(axis=1)
        taken = self._by_halves(method, np.concatenate([self._row, values[~is_refused]]))
        outputs = np.full((len(values), taken.shape[1]), np.nan)
        outputs[~is_refused] = taken[1:]  # The clean row only tells the number of outputs.
        return outputs

    def _by_halves(self, method: Callable[[Any], np.ndarray], values: np.ndarray) -> np.ndarray:
        try:
            return method(rows_like(self.X, values.copy()))
        except ValueError:
            if len(values) == 1:
                return np.full((1, 1), np.nan)
        halves = [self._by_halves(method, half) for half in np.array_split(values, 2)]
        width = max(half.shape[1] for half in halves)
        return np.concatenate([np.broadcast_to(half, (len(half), width)) for half in halves])

    def _refuses(self, columns: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Whether the clean row is refused with each of these cells in its column."""
        refused = np.zeros(len(columns), bool)
        for part in chunks(len(columns), _BATCH_CELLS // self._row.size):
            probes = self._row.repeat(part.stop - part.start, axis=0)
            probes[np.arange(len(probes)), columns[part]] = cells[part]
            marks = self._by_halves(lambda X: np.zeros((len(self.predict(X)), 1)), probes)
            refused[part] = np.isnan(marks[:, 0])
        return refused

    @cached_property
    def _row(self) -> np.ndarray:
        return self.clean_row.toarray() if sparse.issparse(self.clean_row) else self.clean_row

    @cached_property
    def _floats(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.levels.kinds, FLOAT_KINDS))

    @cached_property
    def _refuses_missing(self) -> np.ndarray:
        refuses = self.levels.can_be_nonfinite.copy()
        refuses[refuses] = self._refuses(np.flatnonzero(refuses), np.full(refuses.sum(), np.nan))
        return refuses

    @cached_property
    def _limits(self) -> np.ndarray:
        """The sizes from which each float column is refused, upwards and downwards, or NaN."""
        columns, signs = np.tile(self._floats, 2), np.repeat([1, -1], len(self._floats))
        types = (kind.replace("bfloat16", "float32") for kind in self.levels.kinds[columns])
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
