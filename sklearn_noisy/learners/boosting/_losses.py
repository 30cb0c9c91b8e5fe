"""What a sum of terms is fitted to: class labels of which some are wrong, or real numbers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.learners._core import Reals

_MAX_NOISE = 0.8  # of the rate at which labels would say nothing
_MIN_PROBABILITY = 1e-12
_MIN_DEVIATION = 1e-6  # of the target's, so that an exact fit has a finite likelihood
_NORMAL_TAIL = 1e-3  # deviations: with steps this small, Bennett's bound is the normal one


class Residuals(NamedTuple):
    """What a model leaves unexplained, in arrays of shape (n_scores, n_rows)."""

    slopes: Reals  # of the log likelihood in the scores
    variances: Reals  # of the slopes, if nothing is left to explain
    unit: float  # the largest step that one row adds to a sum of slopes

    def of(self, output: int) -> "Residuals":
        """Keep one score."""
        return Residuals(self.slopes[output, None], self.variances[output, None], self.unit)


class Loss(ABC):
    """A likelihood of the target, given scores and one number for the noise."""

    weights: Reals
    outputs: list[int]  # the scores that get terms
    intercepts: Reals  # of the best model without terms
    noise: float  # of that model

    @abstractmethod
    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        """Return each row's log likelihood, its slopes in the scores, and the slope in `noise`."""

    @abstractmethod
    def residuals(self, scores: Reals, noise: float) -> Residuals:
        """Return what these scores leave unexplained."""

    def row_fits(self, scores: Reals, noise: float) -> Reals:
        """Return each row's log likelihood."""
        return self.evaluate(scores, noise, slice(None))[0]

    def noise_bounds(self, noise: float) -> tuple[float, float]:
        """Return the range in which the noise is fitted together with the coefficients."""
        return noise, noise

    def settle_noise(self, scores: Reals, noise: float, n_parameters: float) -> float:
        """Estimate noise that is not fitted together with the coefficients."""
        return noise


class NoisyLogLoss(Loss):
    """The true class follows the softmax of the scores. The noise is the rate of wrong labels.

    The slopes fade on rows that contradict a confident score, as those labels are probably wrong.
    """

    def __init__(
        self, labels: NDArray[np.intp], n_classes: int, eta: float | None, weights: Reals
    ) -> None:
        prior = np.bincount(labels, weights, n_classes) / weights.sum()
        self.labels, self.eta, self.noise = labels, eta, eta or 0.0
        present = np.flatnonzero(prior).tolist()
        # Of two classes, the second says it all.
        self.weights, self.outputs = weights, present[1:] if len(present) == 2 else present
        self.intercepts = np.log(np.maximum(prior, _MIN_PROBABILITY))

    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        labels, weights, n_classes = self.labels[rows], self.weights[rows], len(scores)
        floor, reach = _floor_and_reach(noise, n_classes)
        clean = special.softmax(scores, axis=0)
        own = labels * len(labels) + np.arange(len(labels))
        right = clean.take(own)
        observed = floor + reach * right
        scale = weights / observed
        trust = reach * right * scale
        slopes = clean * -trust
        slopes.put(own, (1 - right) * trust)
        noise_slope = scale @ (1 - n_classes * right) / (n_classes - 1)
        return weights * np.log(observed), slopes, float(noise_slope)

    def residuals(self, scores: Reals, noise: float) -> Residuals:
        floor, reach = _floor_and_reach(noise, len(scores))
        clean = special.softmax(scores, axis=0)
        observed = floor + reach * clean
        spread = (1 - 2 * clean) / observed + (clean**2 / observed).sum(axis=0)
        information = self.weights * (reach * clean) ** 2 * np.maximum(spread, 0)
        return Residuals(self.evaluate(scores, noise, slice(None))[1], information, 1.0)

    def noise_bounds(self, noise: float) -> tuple[float, float]:
        highest = _MAX_NOISE * (1 - 1 / len(self.intercepts))
        return (0, highest) if self.eta is None else (self.eta, self.eta)


class SquaredLoss(Loss):
    """The target, in standard units, is the score plus normal noise of some deviation."""

    def __init__(self, y: Reals, weights: Reals) -> None:
        self.y, self.weights, self.outputs = y, weights, [0]
        self.intercepts = np.average(y, weights=weights, keepdims=True)
        self.noise = self.settle_noise(self.intercepts[:, None], 1.0, 1)

    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        errors = self.y[rows] - scores
        slopes = errors * (self.weights[rows] / noise**2)
        return -0.5 * (errors * slopes)[0], slopes, 0.0

    def residuals(self, scores: Reals, noise: float) -> Residuals:
        # Half of a row's variance is its own squared error, so that no outlier makes a term.
        errors, precisions = self.y - scores, self.weights / noise**2
        variances = precisions * (1 + (errors / noise) ** 2) / 2
        return Residuals(errors * precisions, variances, _NORMAL_TAIL / noise)

    def settle_noise(self, scores: Reals, noise: float, n_parameters: float) -> float:
        n_free = max(self.weights.sum() - n_parameters, 1)
        return max(float(self.weights @ (self.y - scores[0]) ** 2 / n_free) ** 0.5, _MIN_DEVIATION)


def label_probabilities(scores: Reals, eta: float) -> Reals:
    """Return the probabilities of the label, with shape (n_rows, n_classes)."""
    floor, reach = _floor_and_reach(eta, len(scores))
    return (floor + reach * special.softmax(scores, axis=0)).T


def _floor_and_reach(eta: float, n_classes: int) -> tuple[float, float]:
    """Return the probability of each wrong label, and how far above it a label's can get."""
    floor = max(eta / (n_classes - 1), _MIN_PROBABILITY)
    return floor, 1 - n_classes * floor
