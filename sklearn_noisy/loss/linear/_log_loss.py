"""The expected logistic loss of a linear score, and its gradient in the weights.

    log(1 + exp(s)) = s / 2 + log 2 + integral over w > 0 of (1 - cos(w s)) / (w sinh(pi w)),

so the characteristic function of the score at a few dozen frequencies gives the expectation.

The rates may be negative. That undoes flips which the rows have already suffered: the result is
then an unbiased estimate of the loss on the clean rows. Undoing amplifies high frequencies, so
those that it would amplify too much are faded out.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.loss._base import chunks
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._spectrum import Factors, slopes, spectra, waves

_HIGHEST_FREQUENCY = 4.5
_MAX_FREQUENCIES = 512
# Frequencies whose terms add up to less than this are left out.
_NEGLIGIBLE = 1e-7
# This far from 0, the loss is a straight line to within exp(-_BEND).
_BEND = 16.0
# A flip that moves the score further is taken to end on the straight part, so that an outlier's
# high bits do not call for thousands of frequencies. That can only overstate its loss.
_LONGEST_STEP = 64.0
_CHUNK_ROWS = 2**10
_SIGNS = np.array([[1.0], [-1.0]])


class LogLoss(NamedTuple):
    """A weighted sum over rows, and its derivatives."""

    value: float
    by_scores: np.ndarray
    by_weights: np.ndarray
    """With the scores of the stored rows held fixed."""


def expected_log_loss(
    weights: np.ndarray,
    rows: BitRows,
    scores: np.ndarray,
    rates: np.ndarray,
    row_weights: np.ndarray,
    max_gain: float,
) -> LogLoss:
    """``row_weights @ E[log(2 cosh((score + shift) / 2))]``: the loss, less its linear part.

    ``max_gain`` is the factor by which negative rates may raise a frequency's variance.
    """
    steps = weights.clip(-_LONGEST_STEP, _LONGEST_STEP)
    sizes, means = np.abs(steps), scores + rows.sum_by_state(rates * _SIGNS * steps)
    spread = np.sqrt(np.abs(rates * (1 - rates)).max(axis=0) @ steps**2)
    reach = min(sizes.sum(), 6 * spread + 3 * sizes.max()) + _BEND

    # A row that flips cannot bring near 0 has the loss of its mean score.
    is_near = np.abs(means) < reach
    by_scores = np.where(is_near, 0, row_weights * np.sign(means) / 2)
    value, by_weights = by_scores @ means, np.zeros(rows.n_bits)
    if not is_near.all():
        by_weights += (rates * _SIGNS * rows.gather_by_state(by_scores)).sum(axis=0)
    if len(near := np.flatnonzero(is_near)):
        spacing = 2 * np.pi / (np.abs(means[near]).max() + reach)
        bent = _integrate(
            steps, rows.take(near), scores[near], rates, row_weights[near], max_gain, spacing
        )
        value, by_weights, by_scores[near] = value + bent[0], by_weights + bent[2], bent[1]
    if (is_cut := steps != weights).any():
        flips = (rates * rows.gather_by_state(row_weights)).sum(axis=0)
        value += flips @ (np.abs(weights) - sizes) / 2
        by_weights = np.where(is_cut, flips * np.sign(weights) / 2, by_weights)
    return LogLoss(value, by_scores, by_weights)


def _integrate(
    weights: np.ndarray,
    rows: BitRows,
    scores: np.ndarray,
    rates: np.ndarray,
    row_weights: np.ndarray,
    max_gain: float,
    spacing: float,
) -> LogLoss:
    """The midpoint rule, which is exact for scores within ``2 pi / spacing - _BEND`` of 0."""
    nodes = spacing * (np.arange(int(_HIGHEST_FREQUENCY / spacing) + 8) + 0.5)
    masses = spacing / nodes / np.sinh(np.pi * nodes)
    constant = row_weights.sum() * (np.log(2) + masses.sum())
    nodes, masses = nodes[:_MAX_FREQUENCIES], masses[:_MAX_FREQUENCIES]
    turns = waves(weights * spacing, len(nodes))
    kept, kept_slopes = _fading(turns, rates, nodes, max_gain)
    # Noise smooths the loss, so that its high frequencies vanish in every row.
    damping = (rates * (1 - rates)).min(axis=0) @ (1 - turns.real)
    terms = masses * kept * np.exp(np.minimum(-damping, 100))
    n_needed = int(np.count_nonzero(terms[::-1].cumsum() > _NEGLIGIBLE))
    count = min(n_needed // 8 * 8 + 8, len(nodes))  # Whole vectors cost no more.

    factors = Factors(weights * spacing, 1 - rates, rates)
    coefficients, nodes = (masses * kept)[:count], nodes[:count]
    means, by_scores, by_weights = np.zeros(count), np.empty(rows.n_rows), np.zeros(rows.n_bits)
    for part in chunks(rows.n_rows, max(_CHUNK_ROWS, rows.n_bits)):
        some, some_weights = rows.take(part), row_weights[part]
        spectrum = spectra(factors, some, count, None)[0]
        spectrum *= waves(scores[part] * spacing, count)
        # Not by BLAS, whose threads would fight those of scipy's solver over these small products.
        means += np.einsum("r,rk->k", some_weights, spectrum.real)
        by_scores[part] = some_weights * np.einsum("rk,k->r", spectrum.imag, coefficients * nodes)
        spectrum *= np.outer(some_weights, -1j * coefficients * nodes)
        by_weights += (_SIGNS * rates * slopes(factors, some, spectrum, None)[1]).sum(axis=0)
    if kept_slopes is not None:
        by_weights -= kept_slopes[:, :count] @ (masses[:count] * means)
    return LogLoss(constant - coefficients @ means, by_scores, by_weights)


def _fading(
    turns: np.ndarray, rates: np.ndarray, nodes: np.ndarray, max_gain: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """The part of each frequency that is kept, and its derivative in each weight."""
    growth = 2 * np.maximum(rates * (rates - 1), 0).mean(axis=0)[:, None]
    if not growth.any():
        return np.ones(len(nodes)), None
    gains = 1 + growth * (1 - turns.real)
    kept = special.expit(2 * (np.log(max_gain) - np.log(gains).sum(axis=0)))
    whole = special.expit(2 * np.log(max_gain))  # At frequency 0, where nothing is to fade.
    return kept / whole, -2 * kept * (1 - kept) / whole * nodes * growth * turns.imag / gains
