"""P(shift > margin) on many bits: each row gets the cheapest method that is accurate enough."""

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss._base import ROUNDING, Estimate, Query
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._score_sampling import sample_scores
from sklearn_noisy.loss.linear._shift import Shift, fewest_tilts, tilt_ranges
from sklearn_noisy.loss.linear.tail._bounds import (
    MEAN_TOLERANCE,
    ROW_SLACK,
    ROW_TOLERANCE,
    SMALLEST,
    RowBounds,
)
from sklearn_noisy.loss.linear.tail._bracket import bracket, bracket_cost
from sklearn_noisy.loss.linear.tail._inversion import (
    SCANNED_FREQUENCIES,
    Grid,
    Inversion,
    batch_rows,
    inversion_cost,
)

# The most frequencies of an inversion, and the most pairs of a bit and a frequency.
_MAX_FREQUENCIES, _MAX_TABLE = 2**14, 2**27
# The frequencies of the first inversion: between these, and as many as make this many pairs with
# the bits, or this many triples with the bits and the rows.
_MIN_SIZE, _MAX_FIRST_SIZE, _FIRST_TABLE, _FIRST_TABLE_BY_ROWS = 32, 1024, 2**15, 2**23
# Single flips are not counted apart if the chance of no flip is below this, as they blur little.
_LIGHT, _LIGHT_IN_A_MEAN = 1e-9, 0.02
# With fewer flips a row than this, single outcomes matter and the spectrum dies down slowly.
_FEW_FLIPS = 4
# Wrapping is kept this far below a row's value, and for whole weights down to rounding.
_WRAPPING, _EXACT_WRAPPING = 2e-4, 1e-13
# Outcomes that add this part of a row's tolerance are counted, up to so many for each frequency.
_LIKELY_OUTCOME, _OUTCOMES_A_FREQUENCY = 0.04, 2**12
# The gradient is a mean over rows, so a row may enter it with this many times its tolerance.
_GRADIENT_SLACK = 8
# Rows this far below the mean add nothing to the gradient but their single flips.
_NEGLIGIBLE_SLOPE = 1e-4
# No grid resolves a row if a weight is this many times both the usual margin and the usual weight.
_OVER_MARGINS, _OVER_WEIGHTS = 2**8, 2**5
# A row's tolerance follows its value, so it is bracketed again, at most this often, if that falls.
_MAX_BRACKETS = 8


def upper_tail(
    weights: np.ndarray,
    rows: BitRows,
    margins: np.ndarray,
    unit: float,
    query: Query,
    effort: Effort,
) -> Estimate:
    """The chance that flips raise each row's score by more than its positive margin.

    ``unit`` is a number of which all weights are multiples, or 0.
    """
    if unit:
        margins = (np.floor(margins / unit) + 0.5) * unit
    return _Solver(Shift(weights, query.rates), rows, margins, unit, query, effort).solve()


class _Solver:
    """Improves the rows' values, and gathers the gradient, while the budget lasts.

    A ``group`` holds the numbers of some rows, and a ``tilt`` is a place in ``shift.thetas``.
    """

    def __init__(
        self,
        shift: Shift,
        rows: BitRows,
        margins: np.ndarray,
        unit: float,
        query: Query,
        effort: Effort,
    ) -> None:
        self.shift, self.rows, self.margins = shift, rows, margins
        self.unit, self.query, self.effort = unit, query, effort
        self.budget_left = effort.budget
        self.max_size = min(_MAX_FREQUENCIES, max(_MAX_TABLE // rows.n_bits, 128))
        self.known = RowBounds(shift, rows, margins, query)
        self.has_few_flips = self.known.n_flips.mean() < _FEW_FLIPS
        self.tilts = self._choose_tilts()
        self.is_drawn = np.zeros(rows.n_rows, bool)
        self.gradient = np.zeros_like(shift.rates)
        self.gradient_weights = query.row_weights * query.gradient
        """The weights of the rows that are not yet in the gradient."""

    def solve(self) -> Estimate:
        pending, size = np.arange(self.rows.n_rows), self._first_size()
        if self.effort.budget < np.inf and self._has_giant_weights():
            pending = self._settle_by_bounds(pending)
        else:
            while len(pending) and size <= self.max_size:
                pending, size = self._invert(pending, size), 4 * size
        self._bracket(pending[self.known.errors[pending] > self.known.bound_tolerances(pending)])
        self._sample(self._unfinished(pending))

        values = np.clip(self.known.values, 0, 1)
        errors = self.known.errors + ROUNDING * values
        is_exact = self.unit and np.all(errors <= 1e-9 * np.maximum(values, SMALLEST))
        method = "exact" if is_exact else "sampled" if self.is_drawn.mean() > 0.5 else "fourier"
        weighted = self.query.row_weights * errors
        mean_error = weighted[~self.is_drawn].sum() + np.linalg.norm(weighted[self.is_drawn])
        return Estimate(values, errors, mean_error, self.gradient, method)

    def _has_giant_weights(self) -> bool:
        sizes = np.abs(self.shift.weights[self.shift.rates.any(axis=0)])
        usual = _OVER_MARGINS * np.median(self.margins), _OVER_WEIGHTS * np.median(sizes)
        return sizes.max() > max(usual)

    def _choose_tilts(self) -> np.ndarray:
        """Each row's tilt, by how far its log bound may be above the best one."""
        # A strong tilt shortens the period, unless it lets a few heavy bits stretch the tail.
        if self.query.mean_only:
            return fewest_tilts(self.known.log_bounds, 1.0 if self.has_few_flips else 2.0)
        return tilt_ranges(self.known.log_bounds, 0.3 if self.has_few_flips else 1.0)[1]

    def _first_size(self) -> int:
        """The number of frequencies to start with, a power of two."""
        if self.query.rough:
            return _MIN_SIZE
        # With few bits the spectrum never dies down, and on few rows a wide look costs little.
        for_all_rows = _FIRST_TABLE_BY_ROWS / self.rows.n_rows
        if self.query.mean_only:
            size = min(_FIRST_TABLE / 4, for_all_rows / 2) / self.rows.n_bits
        elif self.has_few_flips:
            size = max(_FIRST_TABLE / self.rows.n_bits, 4 * _MIN_SIZE)
        else:
            size = min(_FIRST_TABLE, for_all_rows) / self.rows.n_bits
        return 2 ** int(np.log2(np.clip(size, _MIN_SIZE, _MAX_FIRST_SIZE)))

    def _unfinished(self, group: np.ndarray) -> np.ndarray:
        """The rows that still lack their value or their part of the gradient."""
        return group[(self.gradient_weights[group] > 0) | self.known.is_open(group)]

    def _settle_by_bounds(self, group: np.ndarray) -> np.ndarray:
        """Finish the rows in which two flips or more are negligible, and return the others."""
        # These errors all have one sign, so they get only a small part of the tolerance.
        part = 1e-2 if self.query.rough else 1e-8 if self.unit else 1e-3
        gaps = self.known.upper[group] - self.known.lower[group]
        is_settled = gaps <= part * self.known.tolerances(group)
        if len(settled := group[is_settled]):
            self.known.record(settled, self.known.lower[settled], gaps[is_settled])
            self._add_single_flip_slopes(settled)
            self.query.progress(self.query.row_weights[settled].sum())
        return group[~is_settled]

    def _add_single_flip_slopes(self, group: np.ndarray) -> None:
        """Stand in for the rows' gradient with that of their outcomes with one flip."""
        if (row_weights := self.gradient_weights[group]).any():
            rows, stay = self.rows.take(group), 1 - self.shift.rates
            weights = row_weights * self.known.no_flip[group]
            by_odds = self.shift.single_flip_slopes(rows, self.margins[group], weights)
            self.gradient += by_odds / stay**2
            self.gradient -= rows.gather_by_state(row_weights * self.known.lower[group]) / stay
            self.gradient_weights[group] = 0

    def _invert(self, pending: np.ndarray, size: int) -> np.ndarray:
        """Try ``size`` frequencies on the pending rows, and return those that need more."""
        left, is_last = [pending[:0]], 4 * size > self.max_size
        # Weak tilts come first: their rows have the large values, which set the tolerances.
        for tilt in np.unique(self.tilts[pending]):
            group = self._settle_by_bounds(pending[self.tilts[pending] == tilt])
            for batch in self._batches(group, size):
                grid, is_done = self._grid(batch, tilt, size), np.zeros(len(batch), bool)
                if (cost := inversion_cost(self.rows.take(batch), grid)) <= self.budget_left:
                    self.budget_left -= cost
                    is_done = self._invert_batch(batch, tilt, grid, is_last)
                    self.query.progress(self.query.row_weights[batch[is_done]].sum())
                left.append(batch[~is_done])
        return self._unfinished(np.concatenate(left))

    def _batches(self, group: np.ndarray, size: int) -> list[np.ndarray]:
        """Rows with like margins need like periods, so they are inverted together."""
        group = group[np.argsort(self.margins[group])]
        return [group[part] for part in chunks(len(group), batch_rows(self.rows.n_bits, size))]

    def _grid(self, group: np.ndarray, tilt: int, size: int) -> Grid:
        """The frequencies for these rows. For whole weights, all of them if they are few enough."""
        if self.unit and not self.query.rough:
            half = int(self._period(group, tilt, _EXACT_WRAPPING) / self.unit / 2) + 1
            if half <= _MAX_FREQUENCIES:
                return Grid(2 * half * self.unit, half, self.unit)
        period = self._period(group, tilt, _WRAPPING)
        if self.unit and period <= 2 * size * self.unit:
            return Grid(2 * size * self.unit, size, self.unit)
        return Grid(period, size)

    def _period(self, group: np.ndarray, tilt: int, wrapping: float) -> float:
        """The shortest period with which every row wraps by at most this fraction of its value."""
        known, thetas = self.known, self.shift.thetas
        values = np.maximum(known.values[group], known.errors[group] / 100)
        log_target = np.log(wrapping * values + 1e-300)
        excess = known.log_bounds[group, tilt + 1 :] - log_target[:, None]
        above = (excess / (thetas[tilt + 1 :] - thetas[tilt])).min(axis=1, initial=np.inf)
        above = np.minimum(above, 1.1 * known.headroom[group])
        return max(above.max(), -log_target.min() / thetas[tilt])

    def _wrapping(self, group: np.ndarray, tilt: int, period: float) -> np.ndarray:
        """Bound what wraps around from a period below the margin, and from a period above."""
        thetas = self.shift.thetas
        exponents = self.known.log_bounds[group, tilt:] - (thetas[tilt:] - thetas[tilt]) * period
        above = np.exp(exponents.min(axis=1)) * (self.known.headroom[group] > period)
        return above + np.exp(-thetas[tilt] * period)

    def _invert_batch(self, group: np.ndarray, tilt: int, grid: Grid, is_last: bool) -> np.ndarray:
        """Record what one inversion gives, and tell which of the rows that finishes."""
        known, theta = self.known, self.shift.thetas[tilt]
        rows, margins = self.rows.take(group), self.margins[group]
        is_coarse = self.query.mean_only and grid.size == _MIN_SIZE and not grid.unit
        lightest = _LIGHT_IN_A_MEAN if is_coarse else _LIGHT
        inversion = Inversion(self.shift, theta, grid, rows, margins, lightest)
        other_errors = inversion.rounding + self._wrapping(group, tilt, grid.period)
        if not self.query.rough:  # A revival errs alike in all rows, so a mean has no slack for it.
            other_errors += inversion.revival() * (ROW_SLACK if self.query.mean_only else 1)
        known.record(group, inversion.values, errors := other_errors + inversion.blur)

        blurred = np.flatnonzero(errors > (tolerances := known.tolerances(group)))
        if len(blurred) and not grid.unit and not self.query.rough:
            limit = min(_OUTCOMES_A_FREQUENCY * grid.size, self.budget_left / self.rows.n_rows + 1)
            inversion.count_likely_outcomes(blurred, _LIKELY_OUTCOME * tolerances[blurred], limit)
            known.record(group, inversion.values, errors := other_errors + inversion.blur)
        is_done = errors <= known.tolerances(group)

        if self.query.gradient:
            self._add_slopes(group, inversion, errors, is_last)
        if not grid.unit:  # What a revival beyond the scanned frequencies could add.
            unscanned = theta * grid.period / (2 * SCANNED_FREQUENCIES)
            errors += min(unscanned, 0.1 * ROW_TOLERANCE) * np.abs(inversion.inverted)
        known.errors[group] = np.minimum(errors, known.upper[group] - known.lower[group])
        return is_done

    def _add_slopes(
        self, group: np.ndarray, inversion: Inversion, errors: np.ndarray, is_last: bool
    ) -> None:
        """Add the rows to the gradient for which this inversion is precise enough."""
        known, rates = self.known, self.shift.rates
        # No slope is above the value over the bit's rate.
        evenness = rates.min() / max(rates.mean(), 1e-300)
        negligible = _NEGLIGIBLE_SLOPE * evenness * known.least_mean / known.total_weight
        self._add_single_flip_slopes(group[inversion.values + errors < negligible])
        is_fair = errors <= (1 if self.query.rough else _GRADIENT_SLACK) * known.tolerances(group)
        is_fair |= is_last & (errors <= known.values[group] - known.lower[group])
        self.gradient += inversion.gradient(self.gradient_weights[group] * is_fair)
        self.gradient_weights[group] *= ~is_fair

    def _bracket(self, group: np.ndarray) -> None:
        """Bracket one row after another, unless the budget turns out too small for most."""
        n_failures = 0
        for n_tried, row in enumerate(group):
            if self.effort.budget < np.inf and n_failures > 2 + n_tried / 2:
                break
            self._bracket_row(row, self.budget_left / len(group))
            n_failures += self.known.is_open(row)

    def _bracket_row(self, row: int, budget: float) -> None:
        known, bits = self.known, np.arange(self.rows.n_bits)
        states = self.rows.take(slice(row, row + 1)).dense()[0]
        pushes, rates = self.shift.pushes[states, bits], self.shift.rates[states, bits]
        for _ in range(_MAX_BRACKETS):
            if budget < bracket_cost(len(bits)):
                break
            guess, tolerance = known.values[row], 0.9 * float(known.bound_tolerances(row))
            if known.least[row] < guess / 2:
                tolerance = max(tolerance, MEAN_TOLERANCE * guess)
            lower, upper, cost = bracket(pushes, rates, self.margins[row], guess, tolerance, budget)
            budget -= cost
            was_right = lower <= guess <= upper
            if (upper - lower) / 2 <= known.errors[row] or not was_right:
                known.record(row, np.array((upper + lower) / 2), np.array((upper - lower) / 2))
            # A miss is worth another try only if it came from a poor guess.
            allowed = (1 if was_right else 2) * tolerance
            if not known.bound_tolerances(row) < known.errors[row] <= allowed:
                break

    def _sample(self, group: np.ndarray) -> None:
        """Sample the rows that the budget left open, and keep whichever value is closer."""
        if not len(group):
            return
        weights = np.column_stack([np.zeros(self.rows.n_bits), self.shift.weights])
        leads = np.column_stack([np.zeros(len(group)), -self.margins[group]])
        row_weights, references = self.gradient_weights[group], np.zeros(len(group), int)
        query = self.query.quietly(row_weights=row_weights, gradient=row_weights.any())
        drawn = sample_scores(weights, self.rows.take(group), leads, references, query, self.effort)
        is_closer = (drawn.error < self.known.errors[group]) | self.known.is_guess[group]
        self.known.record(group[is_closer], drawn.samples[is_closer], drawn.error[is_closer])
        self.is_drawn[group[is_closer]] = True
        self.gradient += drawn.gradient
