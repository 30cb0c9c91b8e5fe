"""P(shift > margin) on many bits: each row gets the cheapest method that meets the contract."""

from functools import cached_property
from typing import NamedTuple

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
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._bracket import bracket
from sklearn_noisy.loss.linear._inversion import SCANNED_FREQUENCIES, Grid, Inversion, blur
from sklearn_noisy.loss.linear._shift import Shift, choose_tilts

_MAX_FREQUENCIES = 2**14
_ROUGH_SLACK = 30
_NEGLIGIBLE = 1e-280
# Wrapping is kept this far below a row's value; on a lattice, down to rounding.
_WRAPPING, _LATTICE_WRAPPING = 1e-4, 1e-13


def upper_tail(
    weights: np.ndarray, rows: BitRows, margins: np.ndarray, unit: float, query: Query
) -> Estimate:
    """The chance that flips raise each row's score by more than its positive margin.

    ``unit`` is a number of which all weights are multiples, or 0.
    """
    if unit:
        margins = (np.floor(margins / unit) + 0.5) * unit
    tail = _Tail(Shift(weights, query.rates), rows, margins, unit, query)
    tail.solve()
    values = np.clip(tail.values, 0, 1)
    errors = tail.errors + ROUNDING * values
    is_exact = unit and np.all(errors <= 1e-9 * np.maximum(values, SMALLEST))
    return Estimate(values, errors, tail.gradient, "exact" if is_exact else "fourier")


class _Heavy(NamedTuple):
    """The heaviest bits of a model.

    Outcomes in which only they flip are what makes a tail ragged. They can be resolved as a much
    smaller problem, while a coarse grid does for all other outcomes.
    """

    bits: np.ndarray
    shift: Shift


class _Tail:
    """The best value and error so far for each row, and the ways to improve them."""

    def __init__(
        self, shift: Shift, rows: BitRows, margins: np.ndarray, unit: float, query: Query
    ) -> None:
        self.shift, self.rows, self.margins = shift, rows, margins
        self.unit, self.query = unit, query
        self.max_size = min(_MAX_FREQUENCIES, max(2**27 // rows.n_bits, 128))
        gains = np.maximum(shift.pushes, 0) * (shift.rates > 0)
        log_no_flip, reach = rows.sum_by_state(np.stack([shift.log_stay, gains], axis=-1)).T
        self.no_flip, self.hazard = np.exp(log_no_flip), np.maximum(-log_no_flip, 0)
        self.headroom = reach + 1e-15 * gains.sum() - margins
        self.log_bounds = shift.log_bounds(rows, margins)
        self.tilts = choose_tilts(self.log_bounds)
        self.upper = np.exp(np.minimum(self.log_bounds.min(axis=1), 0)) * (self.headroom > 0)

        self.odds = np.exp(shift.log_odds)
        self.lower = self.no_flip * shift.single_flips(rows, margins, self.odds)
        self.errors = np.minimum(self.upper, self.hazard**2 / 2)  # Of two flips or more.
        self.upper = np.minimum(self.upper, self.lower + self.errors)
        self.values = self.lower + self.errors / 100  # A guess, to set the first period by.
        # Tolerances rest on lower bounds, since a guess can be orders of magnitude too high.
        self.known, self.known_mean = self.lower.copy(), float(query.row_weights @ self.lower)
        self.total_weight = max(query.row_weights.sum(), 1e-300)
        self.gradient = np.zeros_like(shift.rates)
        self.gradient_weights = (
            query.row_weights * query.gradient
        )  # Of rows not yet in the gradient.
        self.allowances: np.ndarray | None = None  # Tolerances that are set from outside.
        # A split row's value is its rest, plus its heavy share of the heavy bits' own tail.
        self.rests, self.heavy_shares = np.zeros((2, rows.n_rows))

    @cached_property
    def heavy(self) -> _Heavy | None:
        weights, rates = self.shift.weights, self.shift.rates
        if self.query.rough or len(weights) < 200:
            return None
        bits = np.sort(np.argsort(-np.abs(weights) * rates.any(axis=0))[: len(weights) // 6])
        return _Heavy(bits, Shift(weights[bits], rates[:, bits]))

    def solve(self) -> None:
        n_bits, is_rough = self.rows.n_bits, self.query.rough
        pending = np.arange(self.rows.n_rows)
        # With few bits the spectrum never dies down, and a wide look at it costs little.
        n_cells = 2**13 if self.query.mean_only else 2**15
        size = 32 if is_rough else 2 ** int(np.clip(np.log2(n_cells / n_bits), 5, 10))
        while len(pending) and size <= self.max_size:
            pending = self.invert(pending, size)
            size *= 4
        self.add_single_flip_slopes(pending)  # No grid resolved these rows.
        for row in pending[self.errors[pending] > self.tolerances(pending)]:
            self.enclose(row)
        self.add_heavy_parts()

    def tolerances(self, group: np.ndarray | int) -> np.ndarray:
        """What rows may be off by. Independent errors of this size keep the mean in bounds."""
        if self.allowances is not None:
            return self.allowances[group]
        row_weights, known = np.maximum(self.query.row_weights[group], 1e-300), self.known[group]
        parts = np.maximum(row_weights * known, self.known_mean / self.rows.n_rows)
        for_mean = MEAN_TOLERANCE * np.sqrt(parts / 2) * np.sqrt(self.known_mean) / row_weights
        if self.query.rough:
            return np.maximum(_ROUGH_SLACK * for_mean, _NEGLIGIBLE)
        if self.known_mean < MEAN_TOLERANCE * SMALLEST:  # Far below what the contract covers.
            for_mean *= _ROUGH_SLACK
        if self.query.mean_only:  # The rarest changes are the hardest to resolve, and add least.
            known = np.maximum(known, self.known_mean / self.total_weight)
        for_row = 0.9 * ROW_TOLERANCE * np.maximum(known, SMALLEST)
        return np.maximum(np.minimum(for_row, for_mean), _NEGLIGIBLE)

    def record(self, group: np.ndarray | int, values: np.ndarray, errors: np.ndarray) -> None:
        lower, upper = self.lower[group], self.upper[group]
        self.values[group] = np.clip(values, lower, upper)
        self.errors[group] = np.minimum(errors, upper - lower)
        known = np.clip(values - errors, self.known[group], upper)
        self.known_mean += np.dot(self.query.row_weights[group], known - self.known[group])
        self.known[group] = known

    def settle_by_bounds(self, group: np.ndarray) -> np.ndarray:
        """Finish the rows in which two flips or more are negligible, and return the others."""
        slack = 1e-2 if self.query.rough else 1e-8 if self.unit else 1e-3
        gaps = self.upper[group] - self.lower[group]
        is_settled = gaps <= slack * self.tolerances(group)
        settled = group[is_settled]
        self.record(settled, self.lower[settled], gaps[is_settled])
        self.add_single_flip_slopes(settled)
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

    def invert(self, pending: np.ndarray, size: int) -> np.ndarray:
        """Try ``size`` frequencies on the pending rows, and return those that need more."""
        left, is_last = [pending[:0]], 4 * size > self.max_size
        # Weak tilts come first: their rows have the large values, which set the tolerances.
        for tilt in np.unique(self.tilts[pending]):
            group = self.settle_by_bounds(pending[self.tilts[pending] == tilt])
            # Rows with like margins need like periods. Enough of them must share a table of bits.
            group = group[np.argsort(self.margins[group])]
            for part in chunks(len(group), max(2**16 // size, self.rows.n_bits // 4, 64)):
                grid = self._grid(group[part], tilt, size)
                left.append(group[part][~self._invert_rows(group[part], tilt, grid, is_last)])
        pending = np.concatenate(left)
        is_owed = self.gradient_weights[pending] > 0
        return pending[is_owed | (self.errors[pending] > self.tolerances(pending))]

    def enclose(self, row: int) -> None:
        """Narrow one row down by certain bounds."""
        states, bits = self.rows.take(slice(row, row + 1)).dense()[0], np.arange(self.rows.n_bits)
        pushes, rates = self.shift.pushes[states, bits], self.shift.rates[states, bits]
        for _ in range(8):  # The tolerance follows the value, which may turn out much smaller.
            guess = self.values[row]
            tolerance = 0.9 * float(self.tolerances(row))
            if self.allowances is None and self.known[row] < guess / 2:
                tolerance = max(tolerance, MEAN_TOLERANCE * guess)
            lower, upper = bracket(pushes, rates, self.margins[row], guess, tolerance)
            self.record(row, np.array((upper + lower) / 2), np.array((upper - lower) / 2))
            # A miss is worth another try only if it came from a poor guess.
            is_spent = self.errors[row] > (1 if lower <= guess <= upper else 2) * tolerance
            if is_spent or self.errors[row] <= self.tolerances(row):
                break

    def add_heavy_parts(self) -> None:
        """Finish the rows that were split."""
        split = np.flatnonzero(self.heavy_shares)
        if self.heavy is None or not len(split):
            return
        bits, shift = self.heavy
        row_weights, rows = self.heavy_shares[split], self.rows.take(split).keep(bits)
        part = _Tail(shift, rows, self.margins[split], 0.0, Query(shift.rates, row_weights))
        tolerances = self.tolerances(split)
        part.allowances = np.maximum(tolerances - self.errors[split], tolerances / 4) / row_weights
        part.solve()
        self.values[split] = self.rests[split] + row_weights * part.values
        self.errors[split] += row_weights * part.errors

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
        """The shortest period with which every row wraps by at most this share of its value."""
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
        whole = Inversion(self.shift, theta, grid, rows, margins)
        steady = whole.rounding + self._wrapping(group, tilt, grid.period)
        if not self.query.rough:
            steady += whole.revival()
        errors = steady + blur(whole.ripples)
        self.record(group, whole.values, errors)
        tolerances = self.tolerances(group)
        is_done = errors <= tolerances

        if grid.size >= 128 and self.heavy is not None and not grid.unit and not is_done.all():
            heavy = Inversion(self.heavy.shift, theta, grid, rows.keep(self.heavy.bits), margins)
            others_quiet = self.no_flip[group] / np.maximum(heavy.no_flip, 1e-300)
            rest = whole.values - others_quiet * heavy.values
            rest_errors = steady + blur(whole.ripples - others_quiet[:, None] * heavy.ripples)
            is_split = ~is_done & (rest_errors <= 0.5 * tolerances)
            self.rests[group[is_split]] = np.maximum(rest[is_split], 0)
            self.heavy_shares[group] = others_quiet * is_split
            errors[is_split] = rest_errors[is_split]
            is_done |= is_split

        # The gradient is a mean over rows and needs less detail than each row's value.
        is_fair = is_done | (errors <= (1 if self.query.rough else 8) * tolerances)
        is_fair |= is_last & (errors <= self.values[group] - self.lower[group])
        self.gradient += whole.gradient(self.gradient_weights[group] * is_fair)
        self.gradient_weights[group] *= ~is_fair
        if not grid.unit:  # What a revival beyond the scan could add.
            unscanned = theta * grid.period / (2 * SCANNED_FREQUENCIES)
            errors += min(unscanned, 0.1 * ROW_TOLERANCE) * np.abs(whole.blurred)
        self.errors[group] = np.minimum(errors, self.upper[group] - self.lower[group])
        return is_done
