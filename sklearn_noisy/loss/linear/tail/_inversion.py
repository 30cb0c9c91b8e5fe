"""P(shift > margin) for rows that share a tilt, by inverting their characteristic functions.

With M the moment generating function of the shift and s = theta + 1j * w,

    P(shift > margin) = (1 / pi) * integral over w > 0 of Re(M(s) * exp(-s * margin) / s).

The tilt theta makes the tail a typical event, so that the relative error stays small however rare
it is. A sum over finitely many frequencies has three errors:

- *Wrapping*: the midpoint rule wraps the distribution around a period. The caller bounds that.
- *Blur*: stopping at a highest frequency smooths the step at the margin. What the highest
  frequencies that are there add near the margin, their *ripples*, tells what the others would have.
- *Revival*: if the weights are close to multiples of one number, the spectrum grows strong again
  far beyond the highest frequency.

Outcomes with no flip or one flip are too heavy to be blurred. They are taken out of M and counted
exactly, and so, where a row needs it, are its likeliest other outcomes.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._shift import Shift
from sklearn_noisy.loss.linear.tail._outcomes import N_POINTS, outcomes_near_margin
from sklearn_noisy.loss.linear.tail._spectrum import Factors, phases, spectra, spectrum_slopes

# How many times the strongest ripple the blur is taken to be. A lone outcome that sits on the
# margin needs 5.5; the rest is for outcomes that hide each other.
_RIPPLE_TO_ERROR = 10.0
# The same once no lone outcome matters: twice the largest ratio seen on six kinds of weights.
_RIPPLE_TO_SMOOTH_ERROR = 5.0
# This many frequencies are searched for a revival, with one FFT of a histogram of so many bins.
SCANNED_FREQUENCIES = 2**13
_N_BINS = 8 * SCANNED_FREQUENCIES
# An outcome is felt by the filters up to this distance, times one over the highest frequency.
_BLUR_RANGE = 60
# A single flip whose tilted odds exceed exp(this) is only partly taken out of M, lest its term
# swamp the sums of rows that do not even hold it.
_MAX_LOG_ODDS = 9


class Grid(NamedTuple):
    """The frequencies ``(k + 1/2) * 2 pi / period`` for k below ``size``."""

    period: float
    size: int
    unit: float = 0.0
    """If not 0, all shifts are multiples of it and the grid holds every frequency they have."""

    @property
    def spacing(self) -> float:
        return 2 * np.pi / self.period


def inversion_cost(rows: BitRows, grid: Grid) -> float:
    """The nanoseconds of an `Inversion`."""
    a_frequency = 8.0 * rows.n_bits + 0.4 * rows.n_ones + 30.0 * rows.n_rows
    return 8e5 + 250.0 * rows.n_bits + grid.size * a_frequency


def batch_rows(n_bits: int, size: int) -> int:
    """Rows of one `Inversion`: few enough for the cache, but worth their table of all bits."""
    return max(2**16 // size, n_bits // 4, 64)


class Inversion:
    """The rows' ``values``, and their errors from ``blur`` and ``rounding``.

    Of the values, ``inverted`` is the part that was not counted exactly. Single flips
    are inverted with the rest if no row's tilted chance of no flip is above ``lightest``.
    """

    def __init__(
        self,
        shift: Shift,
        theta: float,
        grid: Grid,
        rows: BitRows,
        margins: np.ndarray,
        lightest: float,
    ) -> None:
        self._shift, self._grid, self._rows, self._margins = shift, grid, rows, margins
        self._tilt = tilt = shift.tilt(theta)
        self._factors = Factors(shift.weights * grid.spacing, tilt.stay, tilt.flip)
        logs = np.stack([tilt.log_scale, shift.log_stay], axis=-1)
        log_moments, log_no_flip = rows.sum_by_state(logs).T
        # All that is computed under the tilt is scaled by the rows' Chernoff bounds.
        self._bounds = np.exp(log_moments - theta * margins)
        self._no_flip, self._tilted_no_flip = np.exp([log_no_flip, log_no_flip - log_moments])

        log_odds = shift.log_odds + theta * shift.pushes
        self._log_part = np.minimum(0, _MAX_LOG_ODDS - log_odds)
        is_felt = self._tilted_no_flip.max() > lightest or log_odds.max() > _MAX_LOG_ODDS
        # Beyond this margin no single flip is felt, not even through the blur.
        reach = np.inf if grid.unit else np.abs(shift.weights).max() + 8 * grid.period / grid.size
        self._has_singles = is_felt and margins.min() < reach
        odds = np.exp(log_odds + self._log_part) if self._has_singles else None
        self._invert(odds)

        rounding = 1e-15 * (np.sqrt(rows.n_bits) + np.abs(tilt.log_scale).sum())
        self._counted = np.zeros(rows.n_rows)
        if odds is not None:
            rounding += 1e-16 * self._tilted_no_flip * odds.sum()
            taken_out = np.exp(shift.log_odds + self._log_part)
            self._counted = self._no_flip * shift.single_flips(rows, margins, taken_out)
        self.values, self.rounding = self._counted + self.inverted, self._bounds * rounding

    def _invert(self, odds: np.ndarray | None) -> None:
        """Invert the spectra, less no flip and single flips with these tilted odds."""
        grid = self._grid
        self._products, few = spectra(self._factors, self._rows, grid.size, odds)
        self._phases = phases(-self._margins * grid.spacing, grid.size)
        self._step, self._bands = _filters(self._tilt.theta, grid)
        few += 1  # No flip, beside the single ones. These arrays are large, so all is in place.
        few *= self._tilted_no_flip[:, None]
        few *= self._phases
        self._products *= self._phases
        self._blurred_few = self._bounds * (few @ self._step).real
        many = np.subtract(self._products, few, out=few)
        self.inverted = self._bounds * (many @ self._step).real
        self._ripples = self._bounds[:, None] * (many @ self._bands)
        self.blur = _RIPPLE_TO_ERROR * np.abs(self._ripples).max(axis=1, initial=0.0)

    def count_likely_outcomes(self, which: np.ndarray, smallest: np.ndarray, limit: float) -> None:
        """Undo the blur of outcomes that add over ``smallest``, at most ``limit`` of them a row."""
        grid, bounds = self._grid, self._bounds[which]
        rows, margins = self._rows.take(which), self._margins[which]
        window = _BLUR_RANGE / (grid.spacing * grid.size)
        thresholds = np.maximum(smallest / bounds, 1 / limit)
        crossed, histogram = outcomes_near_margin(
            self._shift, self._tilt, rows, margins, thresholds, window
        )
        responses = _window_phases(grid.size) @ np.column_stack([self._step, self._bands])
        seen = (histogram @ responses.view(float)).view(complex)
        self.values[which] += bounds * (crossed - seen[:, 0].real)
        ripples = np.abs(self._ripples[which] - bounds[:, None] * seen[:, 1:]).max(axis=1)
        smooth = _RIPPLE_TO_SMOOTH_ERROR * ripples + bounds * thresholds
        self.blur[which] = np.minimum(smooth, _RIPPLE_TO_ERROR * ripples)

    def revival(self) -> np.ndarray:
        """Each row's error from the frequencies at which the spectrum is stronger than expected.

        Its modulus at w is at most ``exp(-sum(variance * (1 - cos(w * weight))))``.
        """
        size, rows = self._grid.size, self._rows
        if self._grid.unit or size >= SCANNED_FREQUENCIES:
            return np.zeros_like(self.values)
        holders = rows.gather_by_state(np.full(rows.n_rows, 1 / rows.n_rows))
        variances = (holders * self._tilt.stay * self._tilt.flip).sum(axis=0)
        cosines = _sum_cosines(self._factors.angles, variances)
        moduli = np.exp(np.clip(cosines - variances.sum(), -300, 0))
        cut = size * 2 // 3  # The ripples come from the middle third of the grid.
        expected = np.sqrt(np.mean(moduli[size // 3 : cut] ** 2))
        revived = cut + np.flatnonzero(moduli[cut:] > 2 * expected)
        return self._bounds * 4 * np.linalg.norm(moduli[revived] / (np.pi * revived))

    def gradient(self, row_weights: np.ndarray) -> np.ndarray:
        """The gradient of ``row_weights @ values`` in the flip rates."""
        shift, tilt, used = self._shift, self._tilt, np.flatnonzero(row_weights)
        if not len(used):
            return np.zeros_like(shift.rates)
        rows, row_weights = self._rows.take(used), row_weights[used]
        coefficients = (row_weights * self._bounds[used])[:, None] * self._step
        on_sums = None
        if self._has_singles:
            on_sums = -coefficients * self._phases[used] * self._tilted_no_flip[used, None]
        by_stay, by_flip, by_single = spectrum_slopes(
            self._factors, rows, coefficients * self._products[used], on_sums
        )
        lift, stay = tilt.theta * shift.pushes, 1 - shift.rates
        gradient = by_flip * _capped_exp(lift - tilt.log_scale) - by_stay * np.exp(-tilt.log_scale)
        # Counting the outcomes with few flips corrected their blurred value. That correction is a
        # multiple of the chance of no flip, and depends on the odds of the single ones.
        corrections = (self._counted - self._blurred_few)[used]
        gradient -= rows.gather_by_state(row_weights * corrections) / stay
        if self._has_singles:
            weights = row_weights * self._no_flip[used]
            counted = shift.single_flip_slopes(rows, self._margins[used], weights)
            by_odds = counted * np.exp(self._log_part) + by_single * _capped_exp(
                lift + self._log_part
            )
            gradient += by_odds / stay**2
        return gradient


def _capped_exp(values: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(values, 700))


def _sum_cosines(angles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``weights @ cos(k * angles)`` for each scanned frequency k, by one FFT."""
    bins, beyond = np.divmod(angles / (2 * np.pi) % 1 * _N_BINS, 1)
    # Single precision is twice as quick, and its rounding is far below that of the binning.
    histogram = np.zeros(_N_BINS, np.float32)
    for places, part in (bins, 1 - beyond), (bins + 1, beyond):
        np.add.at(histogram, places.astype(int) % _N_BINS, (weights * part).astype(np.float32))
    return fft.rfft(histogram)[:SCANNED_FREQUENCIES].real * _binning_gain()


@cache
def _binning_gain() -> np.ndarray:
    """What makes up for the loss at each frequency when a point is shared between two bins."""
    return np.sinc(np.arange(SCANNED_FREQUENCIES) / _N_BINS) ** -2


@lru_cache(4)
def _window_phases(size: int) -> np.ndarray:
    """The spectrum of an outcome at each point of the window around the margin."""
    return phases(np.linspace(-_BLUR_RANGE, _BLUR_RANGE, N_POINTS) / size, size)


def _filters(theta: float, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients that turn a spectrum into the tail, and into its ripples near the margin."""
    s = theta + 1j * grid.spacing * (np.arange(grid.size) + 0.5)
    if grid.unit:
        return grid.unit / grid.period / np.sinh(s * grid.unit / 2), np.empty((grid.size, 0))
    step = 2 / grid.period / s
    window, bands = _windows(grid.size)
    return step * window, step[:, None] * bands


@cache
def _windows(size: int) -> tuple[np.ndarray, np.ndarray]:
    """A smooth cut-off, and nine filters for the ripples.

    Those are three bands up to the cut-off, each seen below, at and above the margin.
    """
    x = (np.arange(size) + 0.5) / size
    bands = [
        centre / 0.6 * np.exp(-(((x - centre) / 0.1) ** 2) + 1j * place * x)
        for centre in (0.34, 0.48, 0.6)
        for place in (-12, 0, 12)
    ]
    return special.erfc((x - 0.58) / 0.1) / 2, np.transpose(bands)
