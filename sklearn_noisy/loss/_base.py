"""What every way of computing a loss takes and returns."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

# Kernels are given a loss as its place in this list, which is the power of the distance.
LOSSES = CHANGE, ABSOLUTE, SQUARED = ("change", "absolute", "squared")

# The relative error that a sum of positive terms may have gathered by rounding.
ROUNDING = 1e-12
# A flip in a float's exponent can do anything. Losses are cut off here, so that sums stay finite.
LARGEST_LOSS = 1e300

# Is told of each finished part of a job. The parts add up to 1.
Progress = Callable[[float], object]


def no_progress(part: float) -> None:
    """Ignore a report of progress."""


class Query(NamedTuple):
    """One evaluation of a loss."""

    rates: np.ndarray
    """Shape (2, n_bits): the chance that each bit flips when it holds 0, and when it holds 1."""
    row_weights: np.ndarray
    """Each row's weight in the mean."""
    gradient: bool = False
    rough: bool = False
    """Only the mean matters, to about 1%. This is enough to steer a search."""
    mean_only: bool = False
    """Only the mean matters, at full accuracy. Single rows may be far less precise."""
    progress: Progress = no_progress
    """Is told the total weight of each batch of rows that is finished."""

    def quietly(self, **changes: Any) -> "Query":
        """The query of a side calculation, which reports no progress."""
        return self._replace(progress=no_progress, **changes)


class Estimate(NamedTuple):
    """The answer to a query."""

    samples: np.ndarray
    """Each row's expected loss."""
    error: np.ndarray
    """Each row's absolute error."""
    mean_error: float
    """The error of ``row_weights @ samples``, in which independent errors partly cancel."""
    gradient: np.ndarray
    """The derivative of ``row_weights @ samples`` in each of ``rates``, if it was asked for."""
    method: str


class Loss(Protocol):
    """The loss of one model on fixed rows, as a function of the flip rates."""

    @property
    def cost(self) -> float:
        """About the nanoseconds of a rough query, by a formula that was fitted to timings."""

    def __call__(self, query: Query) -> Estimate: ...


def exact_estimate(samples: np.ndarray, gradient: np.ndarray, query: Query) -> Estimate:
    """Wrap a result whose only error is rounding."""
    error = ROUNDING * samples
    return Estimate(samples, error, float(query.row_weights @ error), gradient, "exact")


def least_exact(estimates: list[Estimate]) -> str:
    """Name the method of a result that is put together from several estimates."""
    return next((each.method for each in estimates if each.method != "exact"), "exact")


def distance(loss: str, outputs: np.ndarray, references: np.ndarray) -> np.ndarray:
    """The loss between outputs and references, element by element."""
    if loss == CHANGE:
        return np.sign(np.abs(outputs - references))
    with np.errstate(over="ignore"):
        gaps = np.abs(outputs - references)
        return np.minimum(gaps if loss == ABSOLUTE else gaps**2, LARGEST_LOSS)


def loss_without_output(loss: str, clean: np.ndarray) -> float:
    """A regressor that refuses a row is off by the range that holds its clean outputs and 0."""
    return float(distance(loss, clean.max(initial=0), clean.min(initial=0)))
