"""What is known of P(shift > margin) in each row, and how closely it has to be known."""

import numpy as np

from sklearn_noisy.loss._base import Query
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._shift import Shift

# The promised relative errors of a row and of the mean, for values above SMALLEST.
ROW_TOLERANCE, MEAN_TOLERANCE, SMALLEST = 1e-2, 1e-3, 1e-12
# A rough query allows the mean this many times its tolerance.
_ROUGH_SLACK = 30
# Where only the mean matters, a row gets this many times its tolerance. On integers, the errors of
# most rows share their sign and are a twentieth of the estimates, so more would show in the mean.
ROW_SLACK = 2
# Floats lose their precision soon below this.
_LOWEST_TOLERANCE = 1e-280


class RowBounds:
    """The best value and error so far for each row, within bounds that are certain."""

    def __init__(self, shift: Shift, rows: BitRows, margins: np.ndarray, query: Query) -> None:
        self._query = query
        gains = np.maximum(shift.pushes, 0) * (shift.rates > 0)
        log_no_flip, reach = rows.sum_by_state(np.stack([shift.log_stay, gains], axis=-1)).T
        self.no_flip = np.exp(log_no_flip)
        self.n_flips = np.maximum(-log_no_flip, 0)
        """At least the mean number of flips, and about that."""
        self.headroom = reach + 1e-15 * gains.sum() - margins
        """How far the largest possible shift lies beyond the margin."""
        self.log_bounds = shift.log_bounds(rows, margins)

        self.lower = self.no_flip * shift.single_flips(rows, margins, np.exp(shift.log_odds))
        chernoff = np.exp(np.minimum(self.log_bounds.min(axis=1), 0)) * (self.headroom > 0)
        self.errors = np.minimum(chernoff, self.n_flips**2 / 2)  # Of two flips or more.
        self.upper = np.minimum(chernoff, self.lower + self.errors)
        self.values = self.lower + self.errors / 100
        self.is_guess = np.ones(rows.n_rows, bool)
        # A guess can be orders of magnitude too high, so tolerances rest on these lower ends.
        self.least, self.least_mean = self.lower.copy(), float(query.row_weights @ self.lower)
        self.total_weight = max(query.row_weights.sum(), 1e-300)

    def record(self, group: np.ndarray | int, values: np.ndarray, errors: np.ndarray) -> None:
        """Note new values for some rows."""
        lower, upper = self.lower[group], self.upper[group]
        self.values[group] = np.clip(values, lower, upper)
        self.errors[group] = np.minimum(errors, upper - lower)
        least = np.clip(values - errors, self.least[group], upper)
        self.least_mean += np.dot(self._query.row_weights[group], least - self.least[group])
        self.least[group], self.is_guess[group] = least, False

    def tolerances(self, group: np.ndarray | int) -> np.ndarray:
        """What rows may be off by. Independent errors of this size keep the mean in bounds."""
        row_weights = np.maximum(self._query.row_weights[group], 1e-300)
        least, mean = self.least[group], self.least_mean
        parts = np.maximum(row_weights * least, mean / len(self.least))
        for_mean = MEAN_TOLERANCE * np.sqrt(parts / 2) * np.sqrt(mean) / row_weights
        if self._query.rough:
            return np.maximum(_ROUGH_SLACK * for_mean, _LOWEST_TOLERANCE)
        if mean < MEAN_TOLERANCE * SMALLEST:  # Far below what is promised.
            for_mean *= _ROUGH_SLACK
        if self._query.mean_only:  # The rarest changes are the hardest to resolve, and add least.
            least = ROW_SLACK * np.maximum(least, mean / self.total_weight)
        for_row = 0.9 * ROW_TOLERANCE * np.maximum(least, SMALLEST)  # The rest is for revivals.
        return np.maximum(np.minimum(for_row, for_mean), _LOWEST_TOLERANCE)

    def bound_tolerances(self, group: np.ndarray | int) -> np.ndarray:
        """What rows may be off by if they are known only within bounds, which err alike in all."""
        if self._query.rough:
            return self.tolerances(group)
        size = np.maximum(self.least[group], max(self.least_mean / self.total_weight, SMALLEST))
        return np.minimum(self.tolerances(group), MEAN_TOLERANCE * size)

    def is_open(self, group: np.ndarray | int) -> np.ndarray:
        """Which rows are not yet known closely enough."""
        return self.errors[group] > self.tolerances(group)
