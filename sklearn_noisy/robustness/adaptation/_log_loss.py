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

from sklearn_noisy.loss import BitRows, chunks

_HIGHEST_FREQUENCY = 4.5
_MAX_FREQUENCIES = 512
# Frequencies whose terms add up to less than this are left out.
_NEGLIGIBLE = 1e-6
# This far from 0, the loss is a straight line to within exp(-_BEND).
_BEND = 12.0
# A flip that moves the score further is taken to end on the straight part, so that an outlier's
# high bits do not call for thousands of frequencies. That can only overstate its loss.
_LONGEST_STEP = 64.0
# Rows with a larger part of ones are written out, as a dense product is that much quicker.
_DENSE = 1 / 32
_CHUNK_CELLS = 2**18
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
    turns = np.exp(1j * np.outer(weights, nodes))
    kept, kept_slopes = _fading(turns, rates, nodes, max_gain)
    # Noise smooths the loss, so that its high frequencies vanish in every row.
    damping = (rates * (1 - rates)).min(axis=0) @ (1 - turns.real)
    terms = masses * kept * np.exp(np.minimum(-damping, 100))
    count = 1 + int(np.count_nonzero(terms[:0:-1].cumsum() > _NEGLIGIBLE))

    value, by_scores, by_weights = constant, np.zeros(rows.n_rows), np.zeros(rows.n_bits)
    for block in chunks(count, max(_CHUNK_CELLS // rows.n_bits, 4)):
        coefficients = (masses * kept)[block]
        means, on_scores, on_weights = _mean_cosines(
            turns[:, block], nodes[block], coefficients, rows, scores, rates, row_weights
        )
        value -= coefficients @ means
        by_scores -= on_scores
        by_weights -= on_weights
        if kept_slopes is not None:
            by_weights -= kept_slopes[:, block] @ (masses[block] * means)
    return LogLoss(value, by_scores, by_weights)


def _mean_cosines(
    turns: np.ndarray,
    nodes: np.ndarray,
    coefficients: np.ndarray,
    rows: BitRows,
    scores: np.ndarray,
    rates: np.ndarray,
    row_weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``row_weights @ E[cos(node * (score + shift))]``, and the derivatives of their combination.

    A row's characteristic function is a product over its bits, so the logarithms for all rows are
    one matrix product. Single precision does for that, as its errors average out over the rows.
    """
    # Each bit's factor is 1 - rate + rate * turn, and a stored 1 turns the other way.
    rate, cos, sin = (
        each.astype(np.float32) for each in (rates[..., None], turns.real, turns.imag)
    )
    real, imag = 1 - rate * (1 - cos), rate * sin
    shrinkage = np.minimum(2 * rate * (1 - rate) * (1 - cos), 1 - 1e-6)  # 1 - |factor|**2
    logs = np.concatenate([np.log1p(-shrinkage) / 2, np.arctan2(imag, real)], axis=2)
    logs[1, :, len(nodes) :] *= -1
    base, table = logs[0].sum(axis=0, dtype=float).astype(np.float32), logs[1] - logs[0]

    count, is_dense = len(nodes), rows.n_ones > _DENSE * rows.n_rows * rows.n_bits
    total, at_one, by_scores = np.zeros(2 * count), np.zeros(table.shape), np.empty(rows.n_rows)
    size = _CHUNK_CELLS // max(8 * count, rows.n_bits * is_dense)
    for part in chunks(rows.n_rows, max(size, 64) if is_dense else size):
        bits = (rows.take(part).dense() if is_dense else rows.take(part).tocsr()).astype(np.float32)
        sums = np.ascontiguousarray((bits @ table + base).T)
        angles = sums[count:] + np.outer(nodes, scores[part]).astype(np.float32)
        sizes = np.exp(sums[:count].clip(-60, 60)) * row_weights[part].astype(np.float32)
        spectrum = np.concatenate([sizes * np.cos(angles), sizes * np.sin(angles)])
        total += spectrum.sum(axis=1, dtype=float)
        at_one += bits.T @ spectrum.T
        by_scores[part] = -(coefficients * nodes).astype(np.float32) @ spectrum[count:]

    # A weight's derivative of the logarithm is 1j * node * rate * turn / factor, for a stored 0.
    by_state = np.stack([total - at_one, at_one]).astype(np.float32)
    by_state[1, :, count:] *= -1
    slopes = by_state[..., :count] * (1 - rate) * sin + by_state[..., count:] * (cos + 1 - real)
    by_weights = -(rate * slopes / (1 - shrinkage)).sum(axis=0) @ (coefficients * nodes)
    return total[:count], by_scores, by_weights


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
