"""How surprising a parity's agreement with the label is, and what it would take to beat it.

A parity's *score* is the log of the two-sided Fisher p-value of the 2 x 2 table of its value
against the label, plus a penalty for the number of parities tried. Lower is better. A *tally* is
that table in one word: the weight on which the parity is 1, of class 0 in the low half and of
class 1 in the high half.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import entry_point, inlined, subroutine

Reals = NDArray[np.float64]

# Fewer points or terms make the frontier quicker to trace, and proofs a little longer.
_MAX_FRONTIER_POINTS, _FRONTIER_TERMS = 512, 1000.0


class Margins(NamedTuple):
    """The total weight of each class, and how many rows one unit of weight counts as."""

    negatives: float
    positives: float
    scale: float

    @property
    def n_effective(self) -> float:
        return (self.negatives + self.positives) * self.scale

    @property
    def positive_rate(self) -> float:
        return self.positives / (self.negatives + self.positives)


def log_choose(n: Any, k: Any) -> Any:
    """Return the log of the binomial coefficient."""
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)


def size_penalties(n_columns: int, max_size: int) -> Reals:
    """Return, indexed by size, the log of the factor that corrects a p-value.

    The factor is s (s + 1) times the number of parities of at most s bits. The weights
    1 / (s (s + 1)) add up to 1, so all sizes together spend `alpha` once.
    """
    sizes = np.arange(1, max_size + 1)
    counts = np.logaddexp.accumulate(log_choose(n_columns, sizes))
    return np.concatenate([[np.inf], counts + np.log(sizes * (sizes + 1))])


def training_error(counts: Reals) -> tuple[float, bool]:
    """Return a parity's error, and whether it takes negating to correlate with the label.

    `counts` holds the weight of the rows by the parity's value and by class.
    """
    (a, b), (c, d) = counts / counts.sum()
    negated = bool(a * d < b * c or (c + d == 0 and b > a))
    return float(a + d if negated else b + c), negated


@entry_point
def log_p_value(margins: Margins, ones0: float, ones1: float, give_up: float) -> float:
    """Return the log p-value of a parity that is 1 on this much weight of each class.

    It is twice the smaller tail of Fisher's exact test. Once it is sure to exceed `give_up`,
    some other value above `give_up` may come back.
    """
    return log_tail(margins, ones0, ones1, give_up, np.inf)


@subroutine
def log_tail(
    margins: Margins, ones0: float, ones1: float, give_up: float, max_terms: float
) -> float:
    """As `log_p_value`, but with the tail cut short after `max_terms` terms."""
    negatives, positives, scale = margins
    if ones1 * negatives < ones0 * positives:
        ones0, ones1 = negatives - ones0, positives - ones1
    right0, wrong0 = (negatives - ones0) * scale, ones0 * scale
    right1, wrong1 = ones1 * scale, (positives - ones1) * scale
    lgamma = math.lgamma
    # The brackets make mirrored tables round alike, so that their scores tie exactly.
    log_term = (
        (lgamma(negatives * scale + 1) + lgamma(positives * scale + 1))
        + (lgamma(right0 + wrong1 + 1) + lgamma(right1 + wrong0 + 1))
        - (lgamma(right0 + 1) + lgamma(right1 + 1))
        - (lgamma(wrong0 + 1) + lgamma(wrong1 + 1))
        - lgamma((negatives + positives) * scale + 1)
    ) + math.log(2)
    term, tail = 1.0, 1.0
    while log_term <= give_up and wrong0 > 0 and wrong1 > 0 and term > 1e-16 and max_terms > 0:
        right0, right1 = right0 + 1, right1 + 1
        term *= wrong0 * wrong1 / (right0 * right1)
        wrong0, wrong1 = wrong0 - 1, wrong1 - 1
        tail, max_terms = tail + term, max_terms - 1
    return min(0.0, log_term + math.log(tail))


@inlined
def chi_square_floor(margins: Margins, log_p: Any) -> Any:
    """Return a chi-square statistic that every table with a p-value this small exceeds.

    A p-value is at least twice the chance of the table itself, so Stirling's bounds give
    -log p <= G / 2 + log(1 + pi m / 8) / 2, with m rows in the smaller class. And G / 2 is at most
    `ratio` times chi-square: their quotient peaks where a cell holds the larger class alone.
    """
    negatives, positives, scale = margins
    smaller, larger = min(negatives, positives), max(negatives, positives)
    ratio = math.log1p(smaller / larger) * larger / smaller
    return (-log_p - math.log1p(math.pi / 8 * smaller * scale) / 2) / ratio


@inlined
def split_tally(tally: Any) -> tuple[Any, Any]:
    """Return the weights of class 0 and of class 1 in a tally, or in an array of them."""
    return tally & 0xFFFFFFFF, tally >> 32


@inlined
def chi_square(margins: Margins, tally: Any) -> Any:
    """Return the chi-square statistic of a tally or of an array; NaN for a constant parity."""
    negatives, positives, scale = margins
    weight, (ones0, ones1) = negatives + positives, split_tally(tally)
    ones, covariance = ones0 + ones1, ones1 * negatives - ones0 * positives
    variance = ones * (weight - ones) * negatives * positives
    return covariance * covariance * weight * scale / variance


def error_frontier(margins: Margins, log_p: float, max_error: float) -> Reals:
    """Return the worst error rates with a p-value this small and an error up to `max_error`.

    The result has the shape (2 classes, n_points). Every parity that meets both conditions has, in
    both classes, at most the error rate of one of the points.
    """
    # The arcsine spacing makes every step the same fraction of a standard deviation.
    n_steps = min(_MAX_FRONTIER_POINTS, 8 + int(8 * math.sqrt(margins.negatives * margins.scale)))
    edges = np.sin(np.linspace(0, np.pi / 2, n_steps)) ** 2 * (margins.negatives + 1)
    edges = np.unique(np.rint(edges))
    points = np.empty((2, len(edges) - 1))
    return points[:, : _trace_frontier(margins, log_p, max_error, edges, points)].copy()


@entry_point
def _trace_frontier(
    margins: Margins, log_p: float, max_error: float, edges: Reals, points: Reals
) -> int:
    """Bisect for the most wrong weight in class 1 at each edge, which is that of class 0."""
    negatives, positives, _ = margins
    max_wrong = np.floor(min(1.0, max_error) * (negatives + positives))
    most = positives
    for i in range(len(edges) - 1):
        wrong0 = edges[i]
        low, stride = -1.0, 0.0
        high = min(most, max_wrong - wrong0, np.floor(positives * (1 - wrong0 / negatives)))
        while low < high:
            # The answer is seldom far below the last edge's, so the first probes are near the top.
            middle, stride = max(high - stride, np.ceil((low + high) / 2)), 2 * stride + 1
            # A tail that is cut short is too small, which can only move the frontier outwards.
            if log_tail(margins, wrong0, positives - middle, log_p, _FRONTIER_TERMS) <= log_p:
                low = middle
            else:
                high = middle - 1
        if low < 0:
            return i
        most = low
        points[0, i] = min(edges[i + 1] - 1, max_wrong) / negatives
        points[1, i] = most / positives
    return len(edges) - 1
