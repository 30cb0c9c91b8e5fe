"""The expected logistic loss of a linear score whose bits may flip, and its gradient.

    log(2 cosh(s / 2)) = log 2 + integral over w > 0 of (1 - cos(w s)) / (w sinh(pi w)),

so the characteristic function of the score at a few dozen frequencies w gives the expectation.

The rates may be negative. That undoes flips which the rows have already suffered: the result is
then an unbiased estimate of the loss on the clean rows. Undoing amplifies high frequencies, so
those that it would amplify too much are faded out.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss import BitRows

# Beyond this frequency, 1 / sinh(pi w) is below 2e-6.
_HIGHEST_FREQUENCY = 4.5
# This bounds the time. More would be needed only for scores that are spread over hundreds.
_MAX_FREQUENCIES = 512
# Frequencies whose terms add up to less than this are left out.
_NEGLIGIBLE = 1e-6
# This far from 0, the loss is a straight line to within exp(-_BEND).
_BEND = 12.0
# A flip that moves the score further is taken to end on the straight part, so that an outlier's
# high bits do not call for thousands of frequencies. That can only overstate its loss.
_LONGEST_STEP = 64.0
# Rows with a larger fraction of ones are written out, as a dense product is that much quicker.
_MIN_DENSITY = 1 / 32
# The entries of a temporary array, so that it stays in the cache.
_CHUNK_ENTRIES = 2**18
# A flip adds a bit's weight to the score if the bit holds 0, and subtracts it if it holds 1.
_SIGNS = np.array([[1.0], [-1.0]])


class LogLoss(NamedTuple):
    """A weighted sum over rows, and its derivatives."""

    value: float
    by_weights: np.ndarray
    by_offset: float


class _Cases(NamedTuple):
    """Rows, their scores before any flip, and their weights in the sum."""

    rows: BitRows
    scores: np.ndarray
    row_weights: np.ndarray


def expected_log_loss(
    weights: np.ndarray,
    offset: float,
    rows: BitRows,
    rates: np.ndarray,
    row_weights: np.ndarray,
    max_gain: float,
) -> LogLoss:
    """``row_weights @ E[log(2 cosh(score / 2))]`` for ``score = noisy bits @ weights + offset``.

    ``max_gain`` is the factor by which negative rates may raise a frequency's variance.
    """
    steps = weights.clip(-_LONGEST_STEP, _LONGEST_STEP)
    sizes, scores = np.abs(steps), rows.dot(weights[:, None])[:, 0] + offset
    means = scores + rows.sum_by_state(rates * _SIGNS * steps)
    # How far flips can move a score from its mean: six standard deviations and three long steps.
    deviation = np.sqrt(np.abs(rates * (1 - rates)).max(axis=0) @ steps**2)
    reach = min(sizes.sum(), 6 * deviation + 3 * sizes.max()) + _BEND

    # A row that flips cannot bring near 0 has the loss of its mean score. Until the last step, the
    # derivatives in the weights hold the scores before the flips fixed.
    is_near = np.abs(means) < reach
    by_scores = np.where(is_near, 0, row_weights * np.sign(means) / 2)
    value, by_weights = by_scores @ means, np.zeros(rows.n_bits)
    if not is_near.all():
        by_weights += (rates * _SIGNS * rows.gather_by_state(by_scores)).sum(axis=0)
    if len(near := np.flatnonzero(is_near)):
        cases = _Cases(rows.take(near), scores[near], row_weights[near])
        period = np.abs(means[near]).max() + reach
        integral, by_scores[near], by_steps = _integrate(steps, cases, rates, period, max_gain)
        value, by_weights = value + integral, by_weights + by_steps
    if (is_cut := steps != weights).any():
        flips = (rates * rows.gather_by_state(row_weights)).sum(axis=0)
        value += flips @ (np.abs(weights) - sizes) / 2
        by_weights = np.where(is_cut, flips * np.sign(weights) / 2, by_weights)
    return LogLoss(value, by_weights + rows.gather_by_state(by_scores)[1], by_scores.sum())


def _integrate(
    weights: np.ndarray, cases: _Cases, rates: np.ndarray, period: float, max_gain: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """The loss, and its derivatives in the scores and in the weights, by the midpoint rule.

    That rule is exact for scores within ``period - _BEND`` of 0.
    """
    spacing = 2 * np.pi / period
    frequencies = spacing * (np.arange(int(_HIGHEST_FREQUENCY / spacing) + 8) + 0.5)
    masses = spacing / frequencies / np.sinh(np.pi * frequencies)
    value = cases.row_weights.sum() * (np.log(2) + masses.sum())
    frequencies, masses = frequencies[:_MAX_FREQUENCIES], masses[:_MAX_FREQUENCIES]
    angles = np.outer(weights, frequencies).astype(np.float32)
    cos, sin = np.cos(angles), np.sin(angles)
    kept, kept_slopes = _fading(cos, sin, rates, frequencies, max_gain)
    # Noise smooths the loss, so that its high frequencies vanish in every row.
    damping = (rates * (1 - rates)).min(axis=0) @ (1 - cos)
    bounds = masses * kept * np.exp(np.minimum(-damping, 100))
    n_needed = 1 + int(np.count_nonzero(bounds[:0:-1].cumsum() > _NEGLIGIBLE))

    by_scores, by_weights = np.zeros(cases.rows.n_rows), np.zeros(len(weights))
    for block in chunks(n_needed, max(_CHUNK_ENTRIES // len(weights), 4)):
        coefficients = (masses * kept)[block]
        means, on_scores, on_weights = _mean_cosines(
            cos[:, block], sin[:, block], frequencies[block], coefficients, cases, rates
        )
        value -= coefficients @ means
        by_scores -= on_scores
        by_weights -= on_weights
        if kept_slopes is not None:
            by_weights -= kept_slopes[:, block] @ (masses[block] * means)
    return value, by_scores, by_weights


def _mean_cosines(
    cos: np.ndarray,
    sin: np.ndarray,
    frequencies: np.ndarray,
    coefficients: np.ndarray,
    cases: _Cases,
    rates: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``row_weights @ E[cos(frequency * noisy score)]`` for each frequency.

    Also returns the derivatives of ``coefficients @ that`` in the scores and in the weights. `cos`
    and `sin` are those of each bit's weight times each frequency.
    """
    # A stored 0 multiplies the characteristic function by 1 - rate + rate * (cos + 1j * sin), and
    # a stored 1 by the conjugate of that.
    rate, count = rates[..., None].astype(np.float32), len(frequencies)
    real, imag = 1 - rate * (1 - cos), rate * sin
    shrinkage = np.minimum(2 * rate * (1 - rate) * (1 - cos), 1 - 1e-6)  # 1 - |factor|**2
    logs = np.concatenate([np.log1p(-shrinkage) / 2, np.arctan2(imag, real)], axis=2)
    logs[1, :, count:] *= -1
    slopes = coefficients * frequencies
    total, at_one, by_scores = _sum_spectra(logs, frequencies, slopes, cases)

    # For a stored 0, a weight's derivative of the logarithm of its factor is
    # 1j * frequency * rate * (cos + 1j * sin) / factor.
    by_state = np.stack([total - at_one, at_one]).astype(np.float32)
    by_state[1, :, count:] *= -1
    terms = by_state[..., :count] * (1 - rate) * sin + by_state[..., count:] * (cos + 1 - real)
    by_weights = -(rate * terms / (1 - shrinkage)).sum(axis=0) @ slopes
    return total[:count], by_scores, by_weights


def _sum_spectra(
    logs: np.ndarray, frequencies: np.ndarray, slopes: np.ndarray, cases: _Cases
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add up the rows' weighted characteristic functions: over all, and over each bit's ones.

    Also returns minus ``slopes @ imaginary parts`` for each row. The last axis of ``logs[state,
    bit]``, and of the sums, holds the real parts and then the imaginary parts.

    A characteristic function is a product over the bits, so its logarithms for all rows are one
    matrix product. Single precision does for that, as its errors average out over the rows.
    """
    rows, count = cases.rows, len(frequencies)
    base, table = logs[0].sum(axis=0, dtype=float).astype(np.float32), logs[1] - logs[0]
    total, at_one, by_scores = np.zeros(2 * count), np.zeros(table.shape), np.empty(rows.n_rows)
    is_dense = rows.n_ones > _MIN_DENSITY * rows.n_rows * rows.n_bits
    size = _CHUNK_ENTRIES // max(8 * count, rows.n_bits * is_dense)
    for part in chunks(rows.n_rows, max(size, 64) if is_dense else size):
        bits = (rows.take(part).dense() if is_dense else rows.take(part).tocsr()).astype(np.float32)
        sums = np.ascontiguousarray(table.T @ bits.T)
        sums += base[:, None]
        angles = sums[count:] + np.outer(frequencies, cases.scores[part]).astype(np.float32)
        sizes = np.exp(sums[:count].clip(-60, 60)) * cases.row_weights[part].astype(np.float32)
        spectra = np.concatenate([sizes * np.cos(angles), sizes * np.sin(angles)])
        total += spectra.sum(axis=1, dtype=float)
        at_one += (spectra @ bits).T
        by_scores[part] = -slopes.astype(np.float32) @ spectra[count:]
    return total, at_one, by_scores


def _fading(
    cos: np.ndarray, sin: np.ndarray, rates: np.ndarray, frequencies: np.ndarray, max_gain: float
) -> tuple[np.ndarray, np.ndarray | None]:
    """The fraction of each frequency that is kept, and its derivative in each weight."""
    growth = 2 * np.maximum(rates * (rates - 1), 0).mean(axis=0)[:, None]
    if not growth.any():
        return np.ones(len(frequencies)), None
    gains = 1 + growth * (1 - cos)
    kept = special.expit(2 * (np.log(max_gain) - np.log(gains).sum(axis=0)))
    whole = special.expit(2 * np.log(max_gain))  # At frequency 0, where nothing is to fade.
    return kept / whole, -2 * kept * (1 - kept) / whole * frequencies * growth * sin / gains
