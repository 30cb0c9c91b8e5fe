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
from sklearn_noisy.loss._rows import BitRows as Rows
from sklearn_noisy.loss.linear._spectrum import Factors, slopes, spectra, waves

_HIGHEST_FREQUENCY = 4.5
_MAX_FREQUENCIES = 256


class LogLoss(NamedTuple):
    """A weighted sum over rows, and its derivatives."""

    value: float
    by_scores: np.ndarray
    by_weights: np.ndarray
    """With the scores of the stored rows held fixed."""


def expected_log_loss(
    weights: np.ndarray,
    rows: Rows,
    scores: np.ndarray,
    rates: np.ndarray,
    shares: np.ndarray,
    max_gain: float,
) -> LogLoss:
    """``shares @ E[log(2 cosh((score + shift) / 2))]``: the loss, less its part that is linear.

    ``max_gain`` is the factor by which negative rates may raise a frequency's variance.
    """
    signs, sizes = np.array([[1.0], [-1.0]]), np.abs(weights)
    drifts = rows.sum_by_state(rates * signs * weights)
    spread = np.sqrt(np.abs(rates * (1 - rates)).max(axis=0) @ weights**2)
    reach = np.abs(scores + drifts).max() + min(sizes.sum(), 6 * spread + 3 * sizes.max())
    spacing = 2 * np.pi / (reach + 20)
    count = min(int(_HIGHEST_FREQUENCY / spacing / 8 + 1) * 8, _MAX_FREQUENCIES)
    nodes = spacing * (np.arange(count) + 0.5)
    masses = spacing / nodes / np.sinh(np.pi * nodes)

    kept, kept_slopes = _fading(weights, rates, nodes, max_gain)
    count = np.flatnonzero(kept > 1e-12)[-1] + 1
    factors = Factors(weights * spacing, 1 - rates, rates)
    coefficients, nodes = (masses * kept)[:count], nodes[:count]
    means, by_scores, by_weights = np.zeros(count), np.empty(rows.n_rows), np.zeros(rows.n_bits)
    for part in chunks(rows.n_rows, max(2**11, rows.n_bits)):
        spectrum = spectra(factors, rows.take(part), count, None)[0]
        spectrum *= waves(scores[part] * spacing, count)
        # Not by BLAS, whose threads would fight those of scipy's solver over these small products.
        means += np.einsum("r,rk->k", shares[part], spectrum.real)
        by_scores[part] = shares[part] * np.einsum("rk,k->r", spectrum.imag, coefficients * nodes)
        spectrum *= np.outer(shares[part], -1j * coefficients * nodes)
        by_weights += (signs * rates * slopes(factors, rows.take(part), spectrum, None)[1]).sum(
            axis=0
        )
    if kept_slopes is not None:
        by_weights -= kept_slopes[:, :count] @ (masses[:count] * means)
    value = shares.sum() * (np.log(2) + masses.sum()) - coefficients @ means
    return LogLoss(value, by_scores, by_weights)


def _fading(
    weights: np.ndarray, rates: np.ndarray, nodes: np.ndarray, max_gain: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """The share of each frequency that is kept, and its derivative in each weight."""
    growth = 2 * np.maximum(rates * (rates - 1), 0).mean(axis=0)[:, None]
    if not growth.any():
        return np.ones(len(nodes)), None
    turns = waves(weights * 2 * nodes[0], len(nodes))
    gains = 1 + growth * (1 - turns.real)
    kept = special.expit(2 * (np.log(max_gain) - np.log(gains).sum(axis=0)))
    return kept, -2 * kept * (1 - kept) * nodes * growth * turns.imag / gains
