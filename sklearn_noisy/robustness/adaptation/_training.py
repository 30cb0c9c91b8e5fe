"""What a refit needs to know of the training rows and their noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_noisy.loss import BitRows
from sklearn_noisy.robustness.adaptation._moments import AffineColumns, Moments
from sklearn_noisy.robustness.readers import StoredModel


def net_rates(test_rates: np.ndarray, train_rates: np.ndarray) -> np.ndarray:
    """The rates of the flips which, after the training flips, add up to the test flips.

    They are negative where the training rows are the noisier ones. So adapting to noise and
    correcting for it share their formulas.
    """
    signal = 1 - train_rates.sum(axis=0)
    if not signal.all():
        raise ValueError("At train_eps=0.5 a training bit says nothing about the true one.")
    return test_rates - train_rates * ((1 - test_rates.sum(axis=0)) / signal)


@dataclass
class Training:
    """A model that was fitted as usual, the data that it saw, and the noise to allow for."""

    plain: StoredModel
    bits: Any
    y: np.ndarray
    weights: np.ndarray
    rates: np.ndarray
    """The `net_rates` from a training row to a test row."""
    eta: float
    """The fraction of the labels that are wrong."""

    @cached_property
    def rows(self) -> BitRows:
        return BitRows.from_matrix(self.bits)

    @cached_property
    def scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """What the scalers before the final estimator make of code 0, and their factors."""
        levels = self.plain.levels
        spans = np.bincount(levels.bit_columns, np.abs(levels.bit_values))
        start, end = self.plain.scale(np.array([levels.origin, levels.origin + spans]))
        return start, (end - start) / np.where(spans > 0, spans, 1)

    @cached_property
    def columns(self) -> AffineColumns:
        """The columns as the final estimator sees them."""
        levels, (origin, factors) = self.plain.levels, self.scaling
        return AffineColumns(origin, levels.bit_values * factors[levels.bit_columns], levels)

    @cached_property
    def moments(self) -> Moments:
        return Moments(self.bits, self.rows, self.columns, self.rates)

    @cached_property
    def targets(self) -> np.ndarray:
        """`y` as columns of numbers, in which a label is its index in ``classes_``."""
        return self.plain.encode_outputs(self.y)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.targets[:, 0].astype(int)

    @cached_property
    def memberships(self) -> np.ndarray:
        """An unbiased estimate of each row's true class, one-hot, or of its several labels."""
        if self.targets.shape[1] > 1:
            return (self.targets - self.eta) / (1 - 2 * self.eta)
        n_classes = self.plain.n_classes
        to_each_other = self.eta / max(n_classes - 1, 1)
        return (np.eye(n_classes)[self.labels] - to_each_other) / (1 - self.eta - to_each_other)

    @cached_property
    def loss_weights(self) -> np.ndarray:
        """The rows' weights times the final estimator's ``class_weight``."""
        class_weight = getattr(self.plain.chain.final, "class_weight", None)
        if class_weight in ("balanced", "balanced_subsample"):
            totals = np.bincount(self.labels, self.weights)
            return self.weights * totals.mean() / np.maximum(totals, 1e-300)[self.labels]
        return self.weights * (compute_sample_weight(class_weight, self.y) if class_weight else 1)
