"""The chance that flips carry a linear score across zero."""

from functools import cached_property

import numpy as np

from sklearn_noisy.loss._base import Estimate, Loss, Query, least_exact
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._few_bits import (
    MAX_ENUMERATED_BITS,
    EnumeratedLinear,
    SharedThreshold,
    enumeration_cost,
)
from sklearn_noisy.loss.linear._weights import common_unit, shrink_giants
from sklearn_noisy.loss.linear.tail import upper_tail

# A rate below this part of the mean rate is too low for its slope to be precise.
_LOW_RATE = 3e-3
# The part of the budget that goes to the slopes of such rates.
_LOW_RATE_BUDGET = 0.3


def sign_change_cost(n_bits: int, n_rows: int, n_ones: int) -> float:
    """The `Loss.cost` of a `SignChange`, without making it."""
    if n_bits <= MAX_ENUMERATED_BITS:
        return enumeration_cost(n_bits, n_rows)
    return 3e6 + 4e3 * (n_bits + n_rows) + 50.0 * n_ones


class SignChange:
    """P(the score's sign changes), for each row. No score may be 0: the caller breaks ties."""

    def __init__(
        self, weights: np.ndarray, rows: BitRows, scores: np.ndarray, effort: Effort
    ) -> None:
        self._weights, self._scores = shrink_giants(weights, scores)
        self._rows, self._bits, self._effort = rows, np.flatnonzero(self._weights), effort

    @property
    def cost(self) -> float:
        return sign_change_cost(len(self._bits), self._rows.n_rows, self._rows.n_ones)

    def __call__(self, query: Query) -> Estimate:
        if len(self._bits) <= MAX_ENUMERATED_BITS:
            return self._enumerated(query)
        floor = _LOW_RATE * query.rates[:, self._bits].mean() or 1e-30
        is_low = (query.rates < floor) & (self._weights != 0)
        if not query.gradient or query.rough or not is_low.any():
            return self._evaluate(query, self._effort)
        # The tilts pay no heed to flips that hardly happen, so their slopes would be imprecise. A
        # slope does not depend on its own rate, which can therefore be raised to get it.
        estimate = self._evaluate(query, self._effort.part(1 - _LOW_RATE_BUDGET))
        raised = query.quietly(rates=np.maximum(query.rates, floor))
        slopes = self._evaluate(raised, self._effort.part(_LOW_RATE_BUDGET)).gradient
        return estimate._replace(gradient=np.where(is_low, slopes, estimate.gradient))

    def _evaluate(self, query: Query, effort: Effort) -> Estimate:
        noisy = self._bits[query.rates[:, self._bits].any(axis=0)]
        if len(noisy) <= MAX_ENUMERATED_BITS:
            return EnumeratedLinear(self._weights, self._rows, noisy, -self._scores)(query)
        return self._from_tails(query, effort)

    @cached_property
    def _enumerated(self) -> Loss:
        shared = None
        if len(self._bits) == self._rows.n_bits:
            shared = SharedThreshold.find(self._weights, self._rows, self._scores)
        return shared or EnumeratedLinear(self._weights, self._rows, self._bits, -self._scores)

    @cached_property
    def _unit(self) -> float:
        return common_unit(self._weights)

    def _from_tails(self, query: Query, effort: Effort) -> Estimate:
        """Negative scores must rise. Positive ones do so too, once the weights are negated."""
        samples, error = np.zeros((2, self._rows.n_rows))
        estimates = []
        for sign in (1, -1):
            if (side := np.flatnonzero(sign * self._scores < 0)).size:
                estimate = upper_tail(
                    sign * self._weights,
                    self._rows.take(side),
                    np.abs(self._scores[side]),
                    self._unit,
                    query._replace(row_weights=query.row_weights[side]),
                    effort.part(len(side) / self._rows.n_rows),
                )
                samples[side], error[side] = estimate.samples, estimate.error
                estimates.append(estimate)
        gradient = sum(estimate.gradient for estimate in estimates) * (self._weights != 0)
        limit = np.abs(query.row_weights).sum()  # A slope is a difference of two chances.
        mean_error = sum(estimate.mean_error for estimate in estimates)
        gradient = np.clip(gradient, -limit, limit)
        return Estimate(samples, error, mean_error, gradient, least_exact(estimates))
