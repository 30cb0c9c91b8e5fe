"""What a sum of terms is fitted to: class labels of which some are wrong, or real numbers.

Scores have shape (n_outputs, n_rows), with one output for each class or one for a real target.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.learners._core import Reals

_MAX_NOISE = 0.8  # A fitted rate of wrong labels stays below this part of that of random labels.
_MIN_PROBABILITY = 1e-12
_MIN_DEVIATION = 1e-6  # An exact fit still has this much noise, so that its likelihood is finite.
_NORMAL_STEP = 1e-3  # With steps of this many deviations, Bennett's tail bound is the normal one.


class Residuals(NamedTuple):
    """What a model leaves unexplained, in arrays of the shape of the scores."""

    gradients: Reals  # of the log likelihood with respect to the scores
    variances: Reals  # of the gradients, if nothing is left to explain
    max_step: float  # the most that one row adds to a sum of gradients, for tail bounds

    def of(self, output: int) -> "Residuals":
        """Keep one output."""
        return Residuals(self.gradients[output, None], self.variances[output, None], self.max_step)


class Likelihood(ABC):
    """The likelihood of the target on weighted rows, given scores and one number for the noise."""

    weights: Reals
    outputs: list[int]  # those that get terms
    intercepts: Reals  # of the best model without terms
    noise: float  # of that model

    @abstractmethod
    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        """Return the log likelihood of some rows, and its gradients in `scores` and in `noise`."""

    @abstractmethod
    def residuals(self, scores: Reals, noise: float) -> Residuals:
        """Return what these scores leave unexplained."""

    def by_row(self, scores: Reals, noise: float) -> Reals:
        """Return the log likelihood of each row."""
        return self.evaluate(scores, noise, slice(None))[0]

    def noise_bounds(self, noise: float) -> tuple[float, float]:
        """Return the range in which the noise is fitted together with the coefficients."""
        return noise, noise

    def estimate_noise(self, scores: Reals, noise: float, n_parameters: float) -> float:
        """Update the noise after a fit, if it is not fitted together with the coefficients."""
        return noise


class NoisySoftmax(Likelihood):
    """The true class follows the softmax of the scores. The noise is the rate of wrong labels.

    The gradients fade on rows that contradict a confident score, as those labels are probably
    wrong. The rate is fitted unless `eta` gives it.
    """

    def __init__(
        self, labels: NDArray[np.intp], n_classes: int, eta: float | None, weights: Reals
    ) -> None:
        self.labels, self.eta, self.weights = labels, eta, weights
        prior = np.bincount(labels, weights, n_classes) / weights.sum()
        present = np.flatnonzero(prior).tolist()
        self.outputs = present[1:] if len(present) == 2 else present  # Two classes need one score.
        self.intercepts, self.noise = np.log(np.maximum(prior, _MIN_PROBABILITY)), eta or 0.0

    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        labels, weights, n_classes = self.labels[rows], self.weights[rows], len(scores)
        floor, span = _probability_range(noise, n_classes)
        clean = special.softmax(scores, axis=0)
        at_label = labels * len(labels) + np.arange(len(labels))  # flat indices into the scores
        clean_at_label = clean.take(at_label)
        likelihoods = floor + span * clean_at_label
        scales = weights / likelihoods
        # The gradient is that of the plain softmax, times the chance that the label is right.
        trust = span * clean_at_label * scales
        gradients = clean * -trust
        gradients.put(at_label, (1 - clean_at_label) * trust)
        noise_gradient = scales @ (1 - n_classes * clean_at_label) / (n_classes - 1)
        return weights * np.log(likelihoods), gradients, float(noise_gradient)

    def residuals(self, scores: Reals, noise: float) -> Residuals:
        floor, span = _probability_range(noise, len(scores))
        clean = special.softmax(scores, axis=0)
        noisy = floor + span * clean
        # The variance of a gradient is its square, averaged over the labels that the row may have.
        spread = (1 - 2 * clean) / noisy + (clean**2 / noisy).sum(axis=0)
        variances = self.weights * (span * clean) ** 2 * np.maximum(spread, 0)
        return Residuals(self.evaluate(scores, noise, slice(None))[1], variances, 1.0)

    def noise_bounds(self, noise: float) -> tuple[float, float]:
        highest = _MAX_NOISE * (1 - 1 / len(self.intercepts))
        return (0, highest) if self.eta is None else (self.eta, self.eta)

    def without_noise(self) -> "NoisySoftmax":
        """Take every label to be right. That likelihood has a single maximum."""
        return NoisySoftmax(self.labels, len(self.intercepts), 0.0, self.weights)


class NormalErrors(Likelihood):
    """The standardised target is the score plus a normal error. The noise is its deviation."""

    def __init__(self, y: Reals, weights: Reals) -> None:
        self.y, self.weights, self.outputs = y, weights, [0]
        self.intercepts = np.average(y, weights=weights, keepdims=True)
        self.noise = self.estimate_noise(self.intercepts[:, None], 1.0, n_parameters=1)

    def evaluate(self, scores: Reals, noise: float, rows: slice) -> tuple[Reals, Reals, float]:
        errors, weights = self.y[rows] - scores, self.weights[rows]
        gradients = errors * (weights / noise**2)
        return -0.5 * (errors * gradients)[0] - weights * np.log(noise), gradients, 0.0

    def residuals(self, scores: Reals, noise: float) -> Residuals:
        # Half of a row's variance is its own squared error, so that no outlier makes a term.
        errors, precisions = self.y - scores, self.weights / noise**2
        variances = precisions * (1 + (errors / noise) ** 2) / 2
        return Residuals(errors * precisions, variances, _NORMAL_STEP / noise)

    def estimate_noise(self, scores: Reals, noise: float, n_parameters: float) -> float:
        n_free = max(self.weights.sum() - n_parameters, 1)
        return max(float(self.weights @ (self.y - scores[0]) ** 2 / n_free) ** 0.5, _MIN_DEVIATION)


def label_probabilities(scores: Reals, eta: float) -> Reals:
    """Return the probabilities of the noisy label, with shape (n_rows, n_classes)."""
    floor, span = _probability_range(eta, len(scores))
    return (floor + span * special.softmax(scores, axis=0)).T


def _probability_range(eta: float, n_classes: int) -> tuple[float, float]:
    """Return the lowest probability that a noisy label can have, and the highest less that."""
    floor = max(eta / (n_classes - 1), _MIN_PROBABILITY)
    return floor, 1 - n_classes * floor
