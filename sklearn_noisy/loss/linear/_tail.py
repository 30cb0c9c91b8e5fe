"""P(shift > margin) on many bits: each row gets the cheapest method that meets the contract."""

import numpy as np

from sklearn_noisy.loss._base import (
    MEAN_TOLERANCE,
    ROUNDING,
    ROW_TOLERANCE,
    SMALLEST,
    Estimate,
    Query,
    chunks,
)
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._bracket import bracket, bracket_cost
from sklearn_noisy.loss.linear._inversion import (
    SCANNED_FREQUENCIES,
    Grid,
    Inversion,
    single_flip_range,
)
from sklearn_noisy.loss.linear._score_sampling import sample_scores
from sklearn_noisy.loss.linear._shift import Shift, choose_tilts

_MAX_FREQUENCIES = 2**14
_FEW_FLIPS = 4
_ROUGH_SLACK = 30
# True errors are about a hundredth of the estimates and of either sign, so a mean allows more.
_MEAN_ONLY_SLACK = 8
_NEGLIGIBLE = 1e-280
# Wrapping is kept this far below a row's value; on a lattice, down to rounding.
_WRAPPING, _LATTICE_WRAPPING = 2e-4, 1e-13
# Outcomes that add this part of a row's tolerance are counted, up to so many for each frequency.
_LIKELY_OUTCOME, _OUTCOMES_A_FREQUENCY = 0.04, 2**12
# Rows this far below the mean add nothing to the gradient but their single flips.
_NEGLIGIBLE_SLOPE = 1e-4
# Nanoseconds of an inversion: the call, each bit, and at each frequency each bit, one and row.
_A_CALL, _A_BIT, _BY_FREQUENCY = 8e5, 250.0, np.array([8.0, 0.4, 30.0])
# No grid resolves a row if a weight is this many times both the usual margin and the usual weight.
_OVER_MARGINS, _OVER_WEIGHTS = 2**8, 2**5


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
    tail = _Tail(Shift(weights, query.rates), rows, margins, unit, query, effort)
    tail.solve()
    values = np.clip(tail.values, 0, 1)
    errors = tail.errors + ROUNDING * values
    is_exact = unit and np.all(errors <= 1e-9 * np.maximum(values, SMALLEST))
    weighted = query.row_weights * errors
    mean_error = weighted[~tail.is_drawn].sum() + np.linalg.norm(weighted[tail.is_drawn])
    method = "exact" if is_exact else "sampled" if tail.is_drawn.mean() > 0.5 else "fourier"
    return Estimate(values, errors, mean_error, tail.gradient, method)


class _Tail:
    """The best value and error so far for each row, and the ways to improve them."""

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
        self.budget = effort.budget  # What is left of it.
        self.max_size = min(_MAX_FREQUENCIES, max(2**27 // rows.n_bits, 128))
        gains = np.maximum(shift.pushes, 0) * (shift.rates > 0)
        log_no_flip, reach = rows.sum_by_state(np.stack([shift.log_stay, gains], axis=-1)).T
        self.no_flip, self.hazard = np.exp(log_no_flip), np.maximum(-log_no_flip, 0)
        self.headroom = reach + 1e-15 * gains.sum() - margins
        self.log_bounds = shift.log_bounds(rows, margins)
        self.has_few_flips = self.hazard.mean() < _FEW_FLIPS
        # A strong tilt shortens the period, unless it lets a few heavy bits stretch the tail.
        self.tilts = choose_tilts(self.log_bounds, 0.3 if self.has_few_flips else 1.0)
        self.upper = np.exp(np.minimum(self.log_bounds.min(axis=1), 0)) * (self.headroom > 0)

        self.odds = np.exp(shift.log_odds)
        self.lower = self.no_flip * shift.single_flips(rows, margins, self.odds)
        self.errors = np.minimum(self.upper, self.hazard**2 / 2)  # Of two flips or more.
        self.upper = np.minimum(self.upper, self.lower + self.errors)
        self.values = self.lower + self.errors / 100  # A guess, to set the first period by.
        # Tolerances rest on lower bounds, since a guess can be orders of magnitude too high.
        self.known, self.known_mean = self.lower.copy(), float(query.row_weights @ self.lower)
        self.is_recorded, self.is_drawn = np.zeros((2, rows.n_rows), bool)
        self.total_weight = max(query.row_weights.sum(), 1e-300)
        self.gradient = np.zeros_like(shift.rates)
        # The weights of the rows that are not yet in the gradient.
        self.gradient_weights = query.row_weights * query.gradient

    def solve(self) -> None:
        pending, size = np.arange(self.rows.n_rows), self._first_size()
        is_limited = self.budget < np.inf
        if is_limited and self._has_giant_weights():
            pending = self.settle_by_bounds(pending)
        else:
            while len(pending) and size <= self.max_size:
                pending, size = self.invert(pending, size), 4 * size
        unresolved, n_failures = pending[self.errors[pending] > self.tolerances(pending)], 0
        for n_tried, row in enumerate(unresolved):
            if is_limited and n_failures > 2 + n_tried / 2:
                break
            self.enclose(row, self.budget / len(unresolved))
            n_failures += self.errors[row] > self.tolerances(row)
        self.sample(pending)

    def _has_giant_weights(self) -> bool:
        sizes = np.abs(self.shift.weights[self.shift.rates.any(axis=0)])
        usual = _OVER_MARGINS * np.median(self.margins), _OVER_WEIGHTS * np.median(sizes)
        return sizes.max() > max(usual)

    def _first_size(self) -> int:
        if self.query.rough:
            return 32
        # With few bits the spectrum never dies down, and a wide look at it costs little. With few
        # flips it dies down slowly.
        n_cells = min(2**13, 2**22 / self.rows.n_rows) if self.query.mean_only else 2**15
        least = 7 if not self.query.mean_only and self.has_few_flips else 5
        return 2 ** int(np.clip(np.log2(n_cells / self.rows.n_bits), least, 10))

    def tolerances(self, group: np.ndarray | int) -> np.ndarray:
        """What rows may be off by. Independent errors of this size keep the mean in bounds."""
        row_weights, known = np.maximum(self.query.row_weights[group], 1e-300), self.known[group]
        parts = np.maximum(row_weights * known, self.known_mean / self.rows.n_rows)
        for_mean = MEAN_TOLERANCE * np.sqrt(parts / 2) * np.sqrt(self.known_mean) / row_weights
        if self.query.rough:
            return np.maximum(_ROUGH_SLACK * for_mean, _NEGLIGIBLE)
        if self.known_mean < MEAN_TOLERANCE * SMALLEST:  # Far below what the contract covers.
            for_mean *= _ROUGH_SLACK
        if self.query.mean_only:  # The rarest changes are the hardest to resolve, and add least.
            known = _MEAN_ONLY_SLACK * np.maximum(known, self.known_mean / self.total_weight)
        for_row = 0.9 * ROW_TOLERANCE * np.maximum(known, SMALLEST)
        return np.maximum(np.minimum(for_row, for_mean), _NEGLIGIBLE)

    def record(self, group: np.ndarray | int, values: np.ndarray, errors: np.ndarray) -> None:
        lower, upper = self.lower[group], self.upper[group]
        self.values[group] = np.clip(values, lower, upper)
        self.errors[group] = np.minimum(errors, upper - lower)
        known = np.clip(values - errors, self.known[group], upper)
        self.known_mean += np.dot(self.query.row_weights[group], known - self.known[group])
        self.known[group], self.is_recorded[group] = known, True

    def settle_by_bounds(self, group: np.ndarray) -> np.ndarray:
        """Finish the rows in which two flips or more are negligible, and return the others."""
        slack = 1e-2 if self.query.rough else 1e-8 if self.unit else 1e-3
        gaps = self.upper[group] - self.lower[group]
        is_settled = gaps <= slack * self.tolerances(group)
        settled = group[is_settled]
        self.record(settled, self.lower[settled], gaps[is_settled])
        self.add_single_flip_slopes(settled)
        self.query.progress(self.query.row_weights[settled].sum())
        return group[~is_settled]

    def add_single_flip_slopes(self, group: np.ndarray) -> None:
        """Stand in for the rows' gradient with that of their outcomes with one flip."""
        if (row_weights := self.gradient_weights[group]).any():
            rows, stay = self.rows.take(group), 1 - self.shift.rates
            weights = row_weights * self.no_flip[group]
            self.gradient += (
                self.shift.single_flip_slopes(rows, self.margins[group], weights) / stay**2
            )
            self.gradient -= rows.gather_by_state(row_weights * self.lower[group]) / stay
            self.gradient_weights[group] = 0

    def invert(self, pending: np.ndarray, size: int) -> np.ndarray:
        """Try ``size`` frequencies on the pending rows, and return those that need more."""
        left, is_last = [pending[:0]], 4 * size > self.max_size
        # Weak tilts come first: their rows have the large values, which set the tolerances.
        for tilt in np.unique(self.tilts[pending]):
            group = self.settle_by_bounds(pending[self.tilts[pending] == tilt])
            for part in self._batches(group, tilt, size) if len(group) else ():
                grid, rows = self._grid(part, tilt, size), self.rows.take(part)
                sizes = rows.n_bits, rows.n_ones, rows.n_rows
                cost = _A_CALL + _A_BIT * rows.n_bits + grid.size * (_BY_FREQUENCY @ sizes)
                if cost <= self.budget:
                    self.budget -= cost
                    is_done = self._invert_rows(part, tilt, grid, is_last)
                    self.query.progress(self.query.row_weights[part[is_done]].sum())
                    part = part[~is_done]
                left.append(part)
        pending = np.concatenate(left)
        is_owed = self.gradient_weights[pending] > 0
        return pending[is_owed | (self.errors[pending] > self.tolerances(pending))]

    def _batches(self, group: np.ndarray, tilt: int, size: int) -> list[np.ndarray]:
        """Rows with like margins need like periods. Enough of them must share a table of bits."""
        group, n_bits = group[np.argsort(self.margins[group])], self.rows.n_bits
        limit = single_flip_range(self.shift, self._grid(group, tilt, size))
        n_near = np.searchsorted(self.margins[group], limit)
        sides = np.split(group, [n_near]) if len(group) - n_near > max(n_bits / 16, 64) else [group]
        length = max(2**16 // size, n_bits // 4, 64)
        return [side[part] for side in sides for part in chunks(len(side), length)]

    def sample(self, pending: np.ndarray) -> None:
        """Sample the rows that the budget left unresolved, and keep whichever value is closer."""
        is_owed = self.gradient_weights[pending] > 0
        group = pending[is_owed | (self.errors[pending] > self.tolerances(pending))]
        if not len(group):
            return
        weights = np.column_stack([np.zeros(self.rows.n_bits), self.shift.weights])
        leads = np.column_stack([np.zeros(len(group)), -self.margins[group]])
        cases = self.rows.take(group), leads, np.zeros(len(group), int)
        query = self.query.quietly(row_weights=self.gradient_weights[group], gradient=is_owed.any())
        drawn = sample_scores(weights, *cases, query, self.effort)
        is_closer = drawn.error < self.errors[group]
        is_closer |= ~self.is_recorded[group]  # The value so far is only a guess.
        closer = group[is_closer]
        self.record(closer, drawn.samples[is_closer], drawn.error[is_closer])
        self.is_drawn[closer] = True
        self.gradient += drawn.gradient

    def enclose(self, row: int, budget: float) -> None:
        """Narrow one row down by certain bounds, if that can be done within the budget."""
        if budget < bracket_cost(self.rows.n_bits):
            return
        states, bits = self.rows.take(slice(row, row + 1)).dense()[0], np.arange(self.rows.n_bits)
        pushes, rates = self.shift.pushes[states, bits], self.shift.rates[states, bits]
        for _ in range(8):  # The tolerance follows the value, which may turn out much smaller.
            guess = self.values[row]
            tolerance = 0.9 * float(self.tolerances(row))
            if self.known[row] < guess / 2:
                tolerance = max(tolerance, MEAN_TOLERANCE * guess)
            lower, upper, cost = bracket(pushes, rates, self.margins[row], guess, tolerance, budget)
            budget -= cost
            if (upper - lower) / 2 <= self.errors[row] or not lower <= guess <= upper:
                self.record(row, np.array((upper + lower) / 2), np.array((upper - lower) / 2))
            # A miss is worth another try only if it came from a poor guess.
            is_spent = self.errors[row] > (1 if lower <= guess <= upper else 2) * tolerance
            is_spent |= budget < bracket_cost(self.rows.n_bits)
            if is_spent or self.errors[row] <= self.tolerances(row):
                break

    def _grid(self, group: np.ndarray, tilt: int, size: int) -> Grid:
        if self.unit and not self.query.rough:
            half = int(self._period(group, tilt, _LATTICE_WRAPPING) / self.unit / 2) + 1
            if half <= _MAX_FREQUENCIES:
                return Grid(2 * half * self.unit, half, self.unit)
        period = self._period(group, tilt, _WRAPPING)
        if self.unit and period <= 2 * size * self.unit:
            return Grid(2 * size * self.unit, size, self.unit)
        return Grid(period, size)

    def _period(self, group: np.ndarray, tilt: int, wrapping: float) -> float:
        """The shortest period with which every row wraps by at most this fraction of its value."""
        thetas = self.shift.thetas
        values = np.maximum(self.values[group], self.errors[group] / 100)
        log_target = np.log(wrapping * values + 1e-300)
        excess = self.log_bounds[group, tilt + 1 :] - log_target[:, None]
        above = (excess / (thetas[tilt + 1 :] - thetas[tilt])).min(axis=1, initial=np.inf)
        above = np.minimum(above, 1.1 * self.headroom[group])
        return max(above.max(), -log_target.min() / thetas[tilt])

    def _wrapping(self, group: np.ndarray, tilt: int, period: float) -> np.ndarray:
        """Bound what wraps around from a period below the margin, and from a period above."""
        thetas = self.shift.thetas
        exponents = self.log_bounds[group, tilt:] - (thetas[tilt:] - thetas[tilt]) * period
        above = np.exp(exponents.min(axis=1)) * (self.headroom[group] > period)
        return above + np.exp(-thetas[tilt] * period)

    def _invert_rows(self, group: np.ndarray, tilt: int, grid: Grid, is_last: bool) -> np.ndarray:
        theta, rows, margins = self.shift.thetas[tilt], self.rows.take(group), self.margins[group]
        inversion = Inversion(self.shift, theta, grid, rows, margins)
        steady = inversion.rounding + self._wrapping(group, tilt, grid.period)
        if not self.query.rough:
            steady += inversion.revival()
        self.record(group, inversion.values, steady + inversion.blur)
        ragged = np.flatnonzero(steady + inversion.blur > (tolerances := self.tolerances(group)))
        if len(ragged) and not grid.unit and not self.query.rough:
            limit = min(_OUTCOMES_A_FREQUENCY * grid.size, self.budget / self.rows.n_rows + 1)
            inversion.count_likely_outcomes(ragged, _LIKELY_OUTCOME * tolerances[ragged], limit)
            self.record(group, inversion.values, steady + inversion.blur)
        errors, tolerances = steady + inversion.blur, self.tolerances(group)
        is_done = errors <= tolerances

        if self.query.gradient:
            # No slope is above the value over the bit's rate.
            evenness = self.shift.rates.min() / max(self.shift.rates.mean(), 1e-300)
            least = _NEGLIGIBLE_SLOPE * evenness * self.known_mean / self.total_weight
            self.add_single_flip_slopes(group[inversion.values + errors < least])
        # The gradient is a mean over rows and needs less detail than each row's value.
        is_fair = is_done | (errors <= (1 if self.query.rough else 8) * tolerances)
        is_fair |= is_last & (errors <= self.values[group] - self.lower[group])
        self.gradient += inversion.gradient(self.gradient_weights[group] * is_fair)
        self.gradient_weights[group] *= ~is_fair
        if not grid.unit:  # What a revival beyond the scan could add.
            unscanned = theta * grid.period / (2 * SCANNED_FREQUENCIES)
            errors += min(unscanned, 0.1 * ROW_TOLERANCE) * np.abs(inversion.blurred)
        self.errors[group] = np.minimum(errors, self.upper[group] - self.lower[group])
        return is_done
