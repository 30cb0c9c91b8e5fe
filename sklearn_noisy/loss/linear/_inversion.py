"""P(shift > margin) for rows that share a tilt, by inverting their characteristic functions.

With M the moment generating function of the shift and s = theta + 1j * w,

    P(shift > margin) = (1 / pi) * integral over w > 0 of Re(M(s) * exp(-s * margin) / s).

The tilt theta makes the tail a typical event, so that the relative error stays small however rare
it is. The midpoint rule wraps the distribution around a period, and stopping at a highest
frequency blurs it. Outcomes with no flip or one flip are too heavy to be blurred: they are taken
out of M and counted exactly. So, where a row needs it, are its likeliest other outcomes.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._outcomes import N_POINTS, outcomes_near_margin
from sklearn_noisy.loss.linear._shift import Shift
from sklearn_noisy.loss.linear._spectrum import Factors, slopes, spectra, waves

# How many times the strongest ripple near the margin the blur is taken to be. A lone outcome
# that sits on the margin needs 5.5; the rest is for outcomes that hide each other.
_RIPPLE_TO_ERROR = 10.0
# The same once no lone outcome matters: twice the largest ratio seen on six kinds of weights.
_RIPPLE_TO_SMOOTH_ERROR = 5.0
# Frequencies up to this many spacings are searched for a revival.
SCANNED_FREQUENCIES = 2**13
# An outcome is felt by the filters up to this distance, times one over the highest frequency.
_BLUR_RANGE = 60


class Grid(NamedTuple):
    """The frequencies ``(k + 1/2) * 2 pi / period`` for k below ``size``."""

    period: float
    size: int
    unit: float = 0.0
    """If not 0, all shifts are multiples of it and the grid holds every frequency they have."""


class Inversion:
    """``values``, and their errors from ``blur`` (the missing frequencies) and ``rounding``."""

    def __init__(
        self, shift: Shift, theta: float, grid: Grid, rows: BitRows, margins: np.ndarray
    ) -> None:
        self._shift, self._grid, self._rows, self._margins = shift, grid, rows, margins
        self._tilt = tilt = shift.tilt(theta)
        spacing = 2 * np.pi / grid.period
        self._factors = Factors(shift.weights * spacing, tilt.stay, tilt.flip)
        log_moments, log_no_flip = rows.sum_by_state(
            np.stack([tilt.log_scale, shift.log_stay], -1)
        ).T
        self._bounds = np.exp(log_moments - theta * margins)
        self._no_flip = np.exp(log_no_flip)
        self._tilted_no_flip = np.exp(log_no_flip - log_moments)

        # A single flip that the tilt blows up is only partly taken out, lest its term swamp the
        # sums of rows that do not even hold it.
        log_single = shift.log_odds + theta * shift.pushes
        self._log_part = np.minimum(0, 9 - log_single)
        is_felt = self._tilted_no_flip.max() > 1e-9 or log_single.max() > 9
        self._has_singles = is_felt and margins.min() < single_flip_range(shift, grid)
        single = np.exp(log_single + self._log_part) if self._has_singles else None

        self._products, few = spectra(self._factors, rows, grid.size, single)
        self._waves = waves(-margins * spacing, grid.size)
        self._step, self._bands = _filters(theta, grid)
        few += 1  # No flip, beside the single ones. These arrays are large, so all is in place.
        few *= self._tilted_no_flip[:, None]
        few *= self._waves
        self._products *= self._waves
        self._blurred_few = self._bounds * (few @ self._step).real
        many = np.subtract(self._products, few, out=few)

        self._counted = np.zeros(rows.n_rows)
        if self._has_singles:
            odds = np.exp(shift.log_odds + self._log_part)
            self._counted = self._no_flip * shift.single_flips(rows, margins, odds)
        self.blurred = self._bounds * (many @ self._step).real
        self.values = self._counted + self.blurred
        # The highest frequencies that are there tell what the missing ones would have added.
        self._ripples = self._bounds[:, None] * (many @ self._bands)
        self.blur = _RIPPLE_TO_ERROR * np.abs(self._ripples).max(axis=1, initial=0.0)
        rounding = 1e-15 * (np.sqrt(rows.n_bits) + np.abs(tilt.log_scale).sum())
        if single is not None:
            rounding += 1e-16 * self._tilted_no_flip * single.sum()
        self.rounding = self._bounds * rounding

    def count_likely_outcomes(self, which: np.ndarray, smallest: np.ndarray, limit: float) -> None:
        """Undo the blur of outcomes that add over ``smallest``, at most ``limit`` of them a row."""
        grid, bounds = self._grid, self._bounds[which]
        window = _BLUR_RANGE * grid.period / (2 * np.pi * grid.size)
        thresholds = np.maximum(smallest / bounds, 1 / limit)
        crossed, histogram = outcomes_near_margin(
            self._shift,
            self._tilt,
            self._rows.take(which),
            self._margins[which],
            thresholds,
            window,
        )
        responses = _window_waves(grid.size) @ np.column_stack([self._step, self._bands])
        seen = (histogram @ responses.view(float)).view(complex)
        self.values[which] += bounds * (crossed - seen[:, 0].real)
        ripples = np.abs(self._ripples[which] - bounds[:, None] * seen[:, 1:]).max(axis=1)
        smooth = _RIPPLE_TO_SMOOTH_ERROR * ripples + bounds * thresholds
        self.blur[which] = np.minimum(smooth, _RIPPLE_TO_ERROR * ripples)

    def revival(self) -> np.ndarray:
        """The error from frequencies beyond the grid at which the spectrum grows strong again.

        This happens when the weights are close to multiples of one number. The modulus is at most
        ``exp(-sum(variance * (1 - cos(w * weight))))``, which one FFT gives for all w at once.
        """
        size, n_bins = self._grid.size, 8 * SCANNED_FREQUENCIES
        if self._grid.unit or size >= SCANNED_FREQUENCIES:
            return np.zeros_like(self.values)
        holders = self._rows.gather_by_state(np.full(self._rows.n_rows, 1 / self._rows.n_rows))
        variances = (holders * self._tilt.stay * self._tilt.flip).sum(axis=0)
        bins, beyond = np.divmod(self._factors.angles / (2 * np.pi) % 1 * n_bins, 1)
        # Single precision is twice as quick, and its rounding is far below that of the binning.
        histogram = np.zeros(n_bins, np.float32)
        for places, part in (bins, 1 - beyond), (bins + 1, beyond):
            np.add.at(histogram, places.astype(int) % n_bins, (variances * part).astype(np.float32))
        k = np.arange(SCANNED_FREQUENCIES)
        cosines = fft.rfft(histogram)[: len(k)].real / _binning_loss(n_bins)
        moduli = np.exp(np.clip(cosines - variances.sum(), -300, 0))
        cut = size * 2 // 3
        seen = np.sqrt(np.mean(moduli[size // 3 : cut] ** 2))
        unseen = np.where(moduli[cut:] > 2 * seen, moduli[cut:], 0) / (np.pi * k[cut:])
        return self._bounds * 4 * np.linalg.norm(unseen)

    def gradient(self, row_weights: np.ndarray) -> np.ndarray:
        """The gradient of ``row_weights @ values`` in the flip rates."""
        shift, tilt, used = self._shift, self._tilt, np.flatnonzero(row_weights)
        if not len(used):
            return np.zeros_like(shift.rates)
        rows, row_weights = self._rows.take(used), row_weights[used]
        coefficients = (row_weights * self._bounds[used])[:, None] * self._step
        on_sums = None
        if self._has_singles:
            on_sums = -coefficients * self._waves[used] * self._tilted_no_flip[used, None]
        by_stay, by_flip, by_single = slopes(
            self._factors, rows, coefficients * self._products[used], on_sums
        )
        lift, stay = tilt.theta * shift.pushes, 1 - shift.rates
        gradient = by_flip * _exp(lift - tilt.log_scale) - by_stay * np.exp(-tilt.log_scale)
        gradient -= (
            rows.gather_by_state(row_weights * (self._counted - self._blurred_few)[used]) / stay
        )
        if self._has_singles:
            counted = shift.single_flip_slopes(
                rows, self._margins[used], row_weights * self._no_flip[used]
            )
            by_odds = counted * np.exp(self._log_part) + by_single * _exp(lift + self._log_part)
            gradient += by_odds / stay**2
        return gradient


def single_flip_range(shift: Shift, grid: Grid) -> float:
    """The margin beyond which no single flip is felt, not even through the blur."""
    return np.inf if grid.unit else np.abs(shift.weights).max() + 8 * grid.period / grid.size


def _exp(values: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(values, 700))


@cache
def _binning_loss(n_bins: int) -> np.ndarray:
    """What is left of each scanned frequency when a point is shared between two bins."""
    return np.sinc(np.arange(SCANNED_FREQUENCIES) / n_bins) ** 2


@lru_cache(4)
def _window_waves(size: int) -> np.ndarray:
    """The spectrum of an outcome at each point of the window around the margin."""
    return waves(np.linspace(-_BLUR_RANGE, _BLUR_RANGE, N_POINTS) / size, size)


def _filters(theta: float, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients that turn a spectrum into the tail, and into its ripples near the margin."""
    s = theta + 2j * np.pi / grid.period * (np.arange(grid.size) + 0.5)
    if grid.unit:
        return grid.unit / grid.period / np.sinh(s * grid.unit / 2), np.empty((grid.size, 0))
    step = 2 / grid.period / s
    window, bands = _windows(grid.size)
    return step * window, step[:, None] * bands


@cache
def _windows(size: int) -> tuple[np.ndarray, np.ndarray]:
    """A smooth cut-off, and nine probes: three bands at the cut-off, each at three places."""
    x = (np.arange(size) + 0.5) / size
    bands = [
        centre / 0.6 * np.exp(-(((x - centre) / 0.1) ** 2) + 1j * place * x)
        for centre in (0.34, 0.48, 0.6)
        for place in (-12, 0, 12)
    ]
    return special.erfc((x - 0.58) / 0.1) / 2, np.transpose(bands)
