"""The chance that a rival's linear score overtakes that of a row's class, by sampling the scores.

The chance that some flip happens that changes the outcome on its own is counted exactly. Only what
flips do differently together is drawn, at raised rates. A draw costs only its flips, so this is
both quicker and more precise than asking the model.
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import ROUNDING, Estimate, Query
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._flips import FlipSource, RaisedRates, draw_flips
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss._sampling import normal_errors, standard_deviations

# A draw is so cheap that a row gets this many for each that was asked for, or in a rough query.
DRAWS_FACTOR, _ROUGH_FACTOR = 3, 1 / 8
# The gradient toggles every bit of a draw. It is a mean over rows, so a part of the draws will do:
# enough for this many scores in all, and at least a few draws a row.
_TOGGLED_SCORES, _MIN_TOGGLED_DRAWS = 2**26, 4
# Odds are cut off here, where they mean certainty, so that they stay finite.
_HUGE_ODDS = 1e100
# Short calls of the kernel keep Ctrl-C working.
_DRAWS_A_CALL = 2**17


class _ScoreDraws(NamedTuple):
    """How each row is sampled."""

    source: FlipSource
    discount: float
    odds: np.ndarray
    """Of the true rates, by [state, bit]."""
    n_draws: int
    n_toggled: int
    """How many of the draws also serve the gradient."""


class _RowInputs(NamedTuple):
    """One entry for each row."""

    leads: np.ndarray
    references: np.ndarray
    no_flip: np.ndarray
    scales: np.ndarray
    row_weights: np.ndarray


def score_sampling_cost(rows: BitRows, n_classes: int, effort: Effort) -> float:
    """The nanoseconds of a rough query."""
    n_draws = _ROUGH_FACTOR * effort.n_draws
    return 1e6 + rows.n_rows * (n_draws * (100.0 + 2 * n_classes) + 2 * rows.n_bits * n_classes)


def sample_scores(
    weights: np.ndarray,
    rows: BitRows,
    leads: np.ndarray,
    references: np.ndarray,
    query: Query,
    effort: Effort,
) -> Estimate:
    """``weights`` has shape (n_bits, n_classes); ``leads`` are scores less the reference's."""
    n_draws = math.ceil((_ROUGH_FACTOR if query.rough else DRAWS_FACTOR) * effort.n_draws)
    n_toggled = max(_TOGGLED_SCORES // (rows.n_rows * weights.size), _MIN_TOGGLED_DRAWS)
    n_toggled = min(n_toggled, n_draws) if query.gradient else 0
    raised, odds = RaisedRates.from_rates(query.rates, rows), query.rates / (1 - query.rates)
    draws = _ScoreDraws(raised.source, raised.discount, odds, n_draws, n_toggled)
    inputs = _RowInputs(leads, references, raised.no_flip, raised.scales, query.row_weights)

    by_bit, by_class = np.ascontiguousarray(weights), np.ascontiguousarray(weights.T)
    rng = np.random.default_rng(effort.seed)
    sums, gradient = np.empty((rows.n_rows, 3)), np.zeros_like(odds)
    for part in chunks(rows.n_rows, _DRAWS_A_CALL // n_draws):
        some = _RowInputs(*(field[part] for field in inputs))
        sums[part] = _sample(by_bit, by_class, rows.take(part), some, draws, rng, gradient)
        query.progress(some.row_weights.sum())

    counted, drawn, mean_squares = sums.T
    samples, deviations = (
        np.clip(counted + drawn, 0, 1),
        standard_deviations(drawn, mean_squares**0.5),
    )
    error, mean_error = normal_errors(deviations, raised.heaviest, n_draws, query.row_weights)
    several_flips = rows.sum_by_state(odds) ** 2 / 2  # A bound on the chance of two or more.
    error = np.minimum(error, np.maximum(several_flips, np.abs(drawn)))
    mean_error = min(mean_error, query.row_weights @ error) + ROUNDING * query.row_weights @ samples
    return Estimate(samples, error + ROUNDING * samples, mean_error, gradient, "sampled")


@kernel(fastmath=True)
def _sample(
    by_bit: np.ndarray,
    by_class: np.ndarray,
    rows: BitRows,
    inputs: _RowInputs,
    draws: _ScoreDraws,
    rng: np.random.Generator,
    gradient: np.ndarray,
) -> np.ndarray:
    """Per row: the counted loss, and the mean and mean square of what the draws add to it."""
    leads, references, no_flip, scales, row_weights = inputs
    source, discount, odds, n_draws, n_toggled = draws
    sums, noisy, reach = np.zeros((len(leads), 3)), np.empty(len(by_class)), np.empty(len(by_class))
    states, flips = np.zeros(rows.n_bits, np.uint8), np.empty(rows.n_bits, np.uint32)
    signs, slopes, toggled = np.ones(rows.n_bits), np.empty(rows.n_bits), np.empty(rows.n_bits)
    decides = np.empty(rows.n_bits, np.bool_)
    for row, own in enumerate(references):
        for bit in rows.ones[rows.start[row] : rows.stop[row]]:
            states[bit], signs[bit] = 1, -1.0
        # Find the flips that decide on their own. `reach` is the most that a flip adds.
        for c in range(len(noisy)):
            noisy[c], reach[c] = leads[row, c], 0.0
            for bit in range(rows.n_bits):
                reach[c] = max(reach[c], abs(by_class[c, bit] - by_class[own, bit]))
        quiet, any_odds = _is_overtaken(noisy), 0.0
        _toggle_each(by_class, own, noisy, reach, signs, toggled)
        for bit in range(rows.n_bits):
            decides[bit] = toggled[bit] != quiet
            slopes[bit] = no_flip[row] * (toggled[bit] - quiet)
            if decides[bit]:
                any_odds = min(any_odds + odds[states[bit], bit] * (1 + any_odds), _HUGE_ODDS)
        sums[row, 0] = (1 if quiet else any_odds) / (1 + any_odds)

        for draw in range(n_draws):
            is_decided = False
            n_flips, weight = draw_flips(source, states, True, rng, flips), scales[row]
            for c in range(len(noisy)):
                noisy[c] = leads[row, c]
            for at in range(n_flips):
                bit, weight = flips[at], weight * discount
                is_decided |= bool(decides[bit])
                for c in range(len(noisy)):
                    noisy[c] += signs[bit] * (by_bit[bit, c] - by_bit[bit, own])
            loss = _is_overtaken(noisy)
            if n_flips > 1:
                rest = weight * (loss - abs(quiet - is_decided))
                sums[row, 1] += rest / n_draws
                sums[row, 2] += rest**2 / n_draws
            if draw < n_toggled and n_flips:
                for bit in flips[:n_flips]:
                    signs[bit] = -signs[bit]
                _toggle_each(by_class, own, noisy, reach, signs, toggled)
                for bit in flips[:n_flips]:  # Toggling these takes a flip away.
                    signs[bit], toggled[bit] = -signs[bit], 2 * loss - toggled[bit]
                for bit in range(rows.n_bits):
                    slopes[bit] += weight / n_toggled * (toggled[bit] - loss)
        for bit in range(rows.n_bits):
            gradient[states[bit], bit] += row_weights[row] * slopes[bit]
            states[bit], signs[bit] = 0, 1.0
    return sums


@kernel(inline="always")
def _is_overtaken(leads: np.ndarray) -> float:
    is_overtaken = False
    for c in range(len(leads)):
        is_overtaken |= leads[c] > 0
    return 1.0 * is_overtaken


@kernel
def _toggle_each(
    by_class: np.ndarray,
    own: int,
    leads: np.ndarray,
    reach: np.ndarray,
    signs: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each bit, whether some rival leads once that bit is toggled."""
    out[:] = 0.0
    for c, lead in enumerate(leads):
        if lead + reach[c] > 0:
            for bit in range(len(out)):
                push = signs[bit] * (by_class[c, bit] - by_class[own, bit])
                out[bit] = 1.0 if lead + push > 0 else out[bit]
