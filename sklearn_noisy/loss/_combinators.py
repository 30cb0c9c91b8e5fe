"""Losses that are made from other losses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sklearn_noisy.loss._base import Estimate, Loss, Query, least_exact

N_BUCKETS = 50


def bucket_weights(weights: np.ndarray) -> np.ndarray:
    """Round the weights to the levels of the paper's Algorithm 1.

    That algorithm expands a product of polynomials over the rounded weights. Its result is the
    exact loss of the rounded model, which the methods for whole weights give faster.
    """
    unit = 2 * np.abs(weights).max() / (N_BUCKETS - 1)
    return np.rint(weights / unit) * unit if unit else weights


@dataclass
class Bucketed:
    """The loss of the rounded model, with its distance from the true model's as the error."""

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


@dataclass
class Complemented:
    """One minus a chance on the rows in ``where``. It has no gradient."""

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
        return self.inner.cost + 10.0 * len(self.distinct)

    def __call__(self, query: Query) -> Estimate:
        row_weights = np.bincount(self.distinct, query.row_weights)
        rates = np.ascontiguousarray(query.rates[:, self.bits])
        inner = self.inner(query._replace(rates=rates, row_weights=row_weights))
        gradient = np.zeros_like(query.rates)
        gradient[:, self.bits] = inner.gradient
        samples, error = inner.samples[self.distinct], inner.error[self.distinct]
        return inner._replace(samples=samples, error=error, gradient=gradient)
