"""Random flips, drawn in time that follows their number and not the number of bits."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._rows import BitRows

# The most ones that noisy rows may hold at once, at several bytes each.
MAX_NOISY_ONES = 2**28
# Rates are raised to this. With fewer flips, most draws would repeat outcomes that are counted.
_FLIPS_A_DRAW = 2.0


class FlipSource(NamedTuple):
    """Draws the flips of a row.

    A bit becomes a *candidate* at the higher of its two rates, and a part of the candidates is
    kept, by the state that the bit holds. Each bit takes up a length of ``-log(1 - rate)`` on a
    line, so that the distance to the next candidate is one exponential draw.
    """

    hazards: np.ndarray
    """Where each bit ends on the line."""
    kept: np.ndarray
    """The fraction of candidates that flip, by [state, bit]."""
    guide: np.ndarray
    """For each of ``n_bits + 1`` evenly spaced points of the line, the bit that covers it."""

    @classmethod
    def from_rates(cls, rates: np.ndarray) -> Self:
        higher = rates.max(axis=0)
        hazards = np.cumsum(-np.log1p(-np.minimum(higher, 1 - 1e-16)))
        # The points lie a little low, so that rounding never makes a search start too late.
        steps = np.linspace(0, hazards[-1] * (1 - 1e-9), len(hazards) + 1)
        return cls(hazards, rates / np.maximum(higher, 1e-300), np.searchsorted(hazards, steps))

    @property
    def activity(self) -> float:
        """The chance of at least one candidate."""
        return float(-np.expm1(-self.hazards[-1]))


class RaisedRates(NamedTuple):
    """Rates that are high enough for a draw to have several flips, and the way back from them.

    A draw from ``source`` that is given a first candidate, and has k flips, stands for the true
    rates with the weight ``scales[row] * discount**k``.
    """

    source: FlipSource
    discount: float
    scales: np.ndarray
    no_flip: np.ndarray
    """Each row's true chance that no bit flips."""

    @classmethod
    def from_rates(cls, rates: np.ndarray, rows: BitRows) -> Self:
        odds = rates / (1 - rates)
        boost = max(_FLIPS_A_DRAW / max(odds.max(axis=0).sum(), 1e-100), 1)
        source = FlipSource.from_rates(boost * odds / (1 + boost * odds))
        true, raised = rows.sum_by_state(np.log1p(odds[..., None] * [1, boost])).T
        return cls(source, 1 / boost, source.activity * np.exp(raised - true), np.exp(-true))

    @property
    def heaviest(self) -> np.ndarray:
        """Each row's largest weight of a draw with two flips or more."""
        return self.scales * self.discount**2


@kernel(inline="always")
def draw_flips(
    source: FlipSource, states: np.ndarray, active: bool, rng: np.random.Generator, out: np.ndarray
) -> int:
    """Write the bits that flip to ``out`` and count them. If ``active``, there is a candidate."""
    hazards, kept, guide = source
    count, length, at = 0, hazards[-1], rng.standard_exponential()
    density = len(hazards) / length
    if active and at >= length:
        at = -np.log1p(rng.random() * np.expm1(-length))
    while at < length:
        bit = np.uint64(guide[np.uint64(at * density)])
        while hazards[bit] <= at:
            bit += np.uint64(1)
        if kept[states[bit], bit] == 1 or rng.random() < kept[states[bit], bit]:
            out[np.uint64(count)] = bit
            count += 1
        # Going on from `at` is twice as quick, as it need not wait for the bit to be found. Other
        # draws go on from the bit's end, which keeps the flips that a seed gives `noisy_channel`.
        if active:
            at += rng.standard_exponential()
        if at < hazards[bit]:
            at = hazards[bit] + rng.standard_exponential()
    return count


def check_noisy_size(rows: BitRows, rates: np.ndarray, n_replicates: int, remedy: str) -> None:
    """Refuse so many noisy replicates of each row as would not fit in memory."""
    n_ones = n_replicates * rows.sum_by_state(np.stack([rates[0], 1 - rates[1]])).sum()
    if n_ones > MAX_NOISY_ONES:
        raise ValueError(
            f"The noisy rows would hold about {n_ones:.2g} ones, and the limit is "
            f"{MAX_NOISY_ONES}. {remedy}"
        )


def draw_masks(
    source: FlipSource, rows: BitRows, n_draws: int, active: bool, rng: np.random.Generator
) -> sparse.csr_array:
    """``n_draws`` masks of flips for the first row, then as many for the second, and so on.

    If ``active``, each is drawn on the condition that it has a candidate.
    """
    bounds, states = np.zeros(rows.n_rows * n_draws + 1, np.int64), np.zeros(rows.n_bits, np.uint8)
    bits, done = np.empty(len(bounds) + rows.n_bits, np.int32), 0
    while done < len(bounds) - 1:
        bits = np.concatenate([bits, bits])
        done = _draw_masks(source, rows, n_draws, active, rng, done, states, bounds, bits)
    bits = bits[: bounds[-1]]
    shape = len(bounds) - 1, rows.n_bits
    return sparse.csr_array((np.ones(len(bits), np.uint8), bits, bounds), shape=shape)


@kernel
def _draw_masks(
    source: FlipSource,
    rows: BitRows,
    n_draws: int,
    active: bool,
    rng: np.random.Generator,
    done: int,
    states: np.ndarray,
    bounds: np.ndarray,
    bits: np.ndarray,
) -> int:
    """Go on from ``done`` masks for as long as ``bits`` has room, and return how many there are."""
    for row in range(done // n_draws, len(rows.start)):
        for at in range(rows.start[row], rows.stop[row]):
            states[rows.ones[at]] = 1
        while done < (row + 1) * n_draws and len(bits) - bounds[done] >= rows.n_bits:
            n_flips = draw_flips(source, states, active, rng, bits[bounds[done] :])
            bounds[done + 1] = bounds[done] + n_flips
            done += 1
        for at in range(rows.start[row], rows.stop[row]):
            states[rows.ones[at]] = 0
        if done < (row + 1) * n_draws:
            break
    return done
