"""The noise-loss paper's Algorithm 1, which rounds a linear model's weights to 50 values.

That algorithm expands a product of polynomials over the rounded weights. Its result is the exact
loss of the rounded model, which the methods for whole weights give faster.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sklearn_noisy.loss._base import Estimate, Loss, Query

_N_BUCKETS = 50


def with_buckets(make_loss: Callable[[np.ndarray], Loss], weights: np.ndarray) -> Loss:
    """The loss of the rounded weights, with its distance from the true loss as the error."""
    unit = 2 * np.abs(weights).max() / (_N_BUCKETS - 1)
    rounded = np.rint(weights / unit) * unit if unit else weights
    return _Bucketed(make_loss(rounded), make_loss(weights))


@dataclass
class _Bucketed:
    rounded: Loss
    true: Loss

    @property
    def cost(self) -> float:
        return self.rounded.cost + self.true.cost

    def __call__(self, query: Query) -> Estimate:
        rounded, true = self.rounded(query), self.true(query.quietly(gradient=False))
        error = np.abs(rounded.samples - true.samples) + true.error
        mean_error = abs(query.row_weights @ (rounded.samples - true.samples)) + true.mean_error
        return rounded._replace(error=error, mean_error=mean_error, method="buckets")
