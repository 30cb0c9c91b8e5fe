"""Losses that are made from other losses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_noisy.loss._base import Estimate, Loss, Query, least_exact

# The nanoseconds of handing a duplicate row its result.
_COST_A_ROW = 10.0


@dataclass
class Complemented:
    """One minus a chance on the rows in ``where``, and that chance on the others. No gradient."""

    chance: Loss
    where: np.ndarray

    @property
    def cost(self) -> float:
        return self.chance.cost

    def __call__(self, query: Query) -> Estimate:
        estimate = self.chance(query._replace(gradient=False))
        return estimate._replace(
            samples=np.where(self.where, 1 - estimate.samples, estimate.samples)
        )


@dataclass
class Averaged:
    """The mean of the losses of a model's several outputs."""

    parts: Sequence[Loss]

    @property
    def cost(self) -> float:
        return sum(part.cost for part in self.parts)

    def __call__(self, query: Query) -> Estimate:
        each_part = query._replace(progress=lambda done: query.progress(done / len(self.parts)))
        estimates = [part(each_part) for part in self.parts]
        fields = zip(*(estimate[:-1] for estimate in estimates), strict=True)
        samples, error, mean_error, gradient = (np.mean(field, axis=0) for field in fields)
        return Estimate(samples, error, mean_error, gradient, least_exact(estimates))


@dataclass
class Restricted:
    """A loss that depends only on some ``bits``, computed once for each distinct row."""

    inner: Loss
    bits: np.ndarray
    distinct: np.ndarray
    """For each row, its number among the rows of ``inner``."""

    @property
    def cost(self) -> float:
        return self.inner.cost + _COST_A_ROW * len(self.distinct)

    def __call__(self, query: Query) -> Estimate:
        row_weights = np.bincount(self.distinct, query.row_weights)
        rates = np.ascontiguousarray(query.rates[:, self.bits])
        inner = self.inner(query._replace(rates=rates, row_weights=row_weights))
        gradient = np.zeros_like(query.rates)
        gradient[:, self.bits] = inner.gradient
        samples, error = inner.samples[self.distinct], inner.error[self.distinct]
        return inner._replace(samples=samples, error=error, gradient=gradient)
