"""Choosing the blocks of columns and the number of rows for BKW.

Each stage squares the labels' bias, ``1 - 2 * error``, and uses up a row for each value of its
block. The true peak of the last transform then has a mean of the bias times the root of the rows
that are left, in units in which the largest other peak is about ``sqrt(2 * log(2**last_bits))``.
"""

import math
from typing import Any

import numpy as np

from sklearn_noisy._bits import count_words
from sklearn_noisy.search.kernels import MAX_TRANSFORM_COLUMNS, BkwPlan
from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._tuning import MAX_MEMORY, NO_PLAN, RatedPlan

_MAX_STAGES, _MAX_BLOCK_BITS = 5, 22
# The true peak should top all others by so many standard deviations if rows are plenty. If they
# are few, BKW is still tried down to the second margin, at which it succeeds one time in three.
_MARGIN, _MIN_MARGIN = 3.0, -0.5


def max_bkw_columns(n_rows: int) -> int:
    """Bound the columns that BKW can take: a block has fewer values than there are rows."""
    return _MAX_STAGES * n_rows.bit_length() + MAX_TRANSFORM_COLUMNS


def bkw_bytes_a_row(n_columns: int, n_stages: Any) -> Any:
    """Return the memory that BKW needs for each row: three indices, and its bits at each stage."""
    return 8 * (3 + count_words(n_columns + 1) * (n_stages + 2))


class BkwTuner:
    """The ways to cut one table's columns into blocks, and the highest error that any can bear."""

    def __init__(self, costs: CostModel) -> None:
        n_columns, n_rows = costs.table.n_columns, costs.table.n_rows
        n_stages, block_bits = np.mgrid[1 : _MAX_STAGES + 1, 1 : _MAX_BLOCK_BITS + 1]
        last_bits, used_up = n_columns - n_stages * block_bits, n_stages << block_bits
        max_rows = np.minimum(n_rows, MAX_MEMORY // bkw_bytes_a_row(n_columns, n_stages))
        usable = (last_bits >= 1) & (last_bits <= MAX_TRANSFORM_COLUMNS) & (used_up < max_rows)
        self._costs, self._max_rows, self._used_up = costs, max_rows[usable], used_up[usable]
        self._plans = BkwPlan(n_stages[usable], block_bits[usable], last_bits[usable], 0, 0.0)
        self._other_peaks = np.sqrt(2 * math.log(2) * self._plans.last_bits)
        least_bias = (self._other_peaks + _MIN_MARGIN) / np.sqrt(self._max_rows - self._used_up)
        max_errors = (1 - least_bias ** (0.5**self._plans.n_stages)) / 2
        self.max_error = float(max_errors.max(initial=-1.0))

    def tune(self, error: float) -> RatedPlan:
        """Return the cheapest plan with rows enough for this error, or else the likeliest."""
        if error > self.max_error:
            return NO_PLAN
        bias = (1 - 2 * error) ** (2**self._plans.n_stages)
        wanted = self._used_up + ((self._other_peaks + _MARGIN) / bias) ** 2
        plans = self._plans._replace(n_rows=np.ceil(np.minimum(wanted, self._max_rows)))
        costs, enough = self._costs.bkw(plans), wanted <= self._max_rows
        margins = bias * np.sqrt(plans.n_rows - self._used_up) - self._other_peaks
        best = np.where(enough, costs, np.inf).argmin() if enough.any() else margins.argmax()
        n_stages, block_bits, last_bits, n_rows = (int(field[best]) for field in plans[:4])
        plan, cost = BkwPlan(n_stages, block_bits, last_bits, n_rows, error), float(costs[best])
        return RatedPlan(plan, cost, 1 / cost)
