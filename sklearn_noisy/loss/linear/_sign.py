"""The chance that flips carry a linear score across zero."""

from functools import cached_property

import numpy as np

from sklearn_noisy.loss._base import Estimate, Loss, Query, common_unit, least_exact
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._enumeration import MAX_LINEAR_BITS, EnumeratedLinear, enumeration_cost
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._shared_threshold import SharedThreshold
from sklearn_noisy.loss.linear._tail import upper_tail

# The fraction of the mean rate below which a rate is faint.
_TRACE = 3e-3


def sign_change_cost(n_bits: int, n_rows: int, n_ones: int) -> float:
    if n_bits <= MAX_LINEAR_BITS:
        return enumeration_cost(n_bits, n_rows)
    return 3e6 + 4e3 * (n_bits + n_rows) + 50.0 * n_ones


class SignChange:
    """P(the score's sign changes), for each row. No score may be 0: the caller breaks ties."""

    def __init__(
        self, weights: np.ndarray, rows: BitRows, scores: np.ndarray, effort: Effort
    ) -> None:
        self._effort = effort
        self.weights, self.scores = _close_gap(weights, scores)
        self.rows, self._bits = rows, np.flatnonzero(self.weights)

    @property
    def cost(self) -> float:
        return sign_change_cost(len(self._bits), self.rows.n_rows, self.rows.n_ones)

    def __call__(self, query: Query) -> Estimate:
        if len(self._bits) <= MAX_LINEAR_BITS:
            return self._enumerated(query)
        floor = _TRACE * query.rates[:, self._bits].mean() or 1e-30
        is_faint = (query.rates < floor) & (self.weights != 0)
        if not query.gradient or query.rough or not is_faint.any():
            return self._evaluate(query, 1)
        # The tilts pay no heed to flips that hardly happen, so their slopes would be imprecise. A
        # slope does not depend on its own rate, which can therefore be raised to get it.
        estimate = self._evaluate(query, 0.7)
        raised = self._evaluate(query.quietly(rates=np.maximum(query.rates, floor)), 0.3)
        return estimate._replace(gradient=np.where(is_faint, raised.gradient, estimate.gradient))

    def _evaluate(self, query: Query, part_of_budget: float) -> Estimate:
        noisy = self._bits[query.rates[:, self._bits].any(axis=0)]
        if len(noisy) <= MAX_LINEAR_BITS:
            return EnumeratedLinear(self.weights, self.rows, noisy, -self.scores)(query)
        return self._from_tails(query, self._effort.part(part_of_budget))

    @cached_property
    def _enumerated(self) -> Loss:
        shared = None
        if len(self._bits) == self.rows.n_bits:
            shared = SharedThreshold.find(self.weights, self.rows, self.scores)
        return shared or EnumeratedLinear(self.weights, self.rows, self._bits, -self.scores)

    @cached_property
    def _unit(self) -> float:
        return common_unit(self.weights, max_total=1e6)

    def _from_tails(self, query: Query, effort: Effort) -> Estimate:
        samples, error = np.zeros((2, self.rows.n_rows))
        estimates = []
        for sign in (1, -1):
            if (side := np.flatnonzero(sign * self.scores < 0)).size:
                estimate = upper_tail(
                    sign * self.weights,
                    self.rows.take(side),
                    np.abs(self.scores[side]),
                    self._unit,
                    query._replace(row_weights=query.row_weights[side]),
                    effort.part(len(side) / self.rows.n_rows),
                )
                samples[side], error[side] = estimate.samples, estimate.error
                estimates.append(estimate)
        gradient = sum(estimate.gradient for estimate in estimates) * (self.weights != 0)
        limit = np.abs(query.row_weights).sum()
        gradient = np.clip(gradient, -limit, limit)
        mean_error = sum(estimate.mean_error for estimate in estimates)
        return Estimate(samples, error, mean_error, gradient, least_exact(estimates))


def _close_gap(weights: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shrink weights that dwarf all others, as far as leaves every sign as it is.

    If each weight is a multiple of one giant plus a small remainder, the giant only has to
    outweigh all remainders together. A smaller giant needs fewer frequencies.
    """
    sizes = np.sort(np.abs(weights[weights != 0]))
    for giant in sizes[1:][sizes[1:] > 16 * np.cumsum(sizes)[:-1]][::-1]:
        multiples, score_multiples = np.rint(weights / giant), np.rint(scores / giant)
        remainders = weights - multiples * giant
        total = np.abs(remainders).sum()
        if giant > 16 * total:
            score_remainders = np.clip(scores - score_multiples * giant, -1.5 * total, 1.5 * total)
            weights = remainders + 3 * total * multiples
            return _close_gap(weights, score_remainders + 3 * total * score_multiples)
    return weights, scores
