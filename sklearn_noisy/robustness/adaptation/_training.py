"""What a refit needs to know of the training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from sklearn_noisy.robustness.adaptation._moments import AffineColumns, Moments
from sklearn_noisy.robustness.readers import StoredModel


@dataclass
class Training:
    """A model that was fitted as usual, the data that it saw, and the noise to allow for."""

    model: StoredModel
    bits: Any
    y: np.ndarray
    weights: np.ndarray
    rates: np.ndarray
    """The net flip rates from a training row to a test row."""
    eta: float

    @cached_property
    def columns(self) -> AffineColumns:
        """The columns as the final estimator sees them, behind steps that only scale them."""
        levels = self.model.levels
        spans = np.bincount(levels.bit_columns, np.abs(levels.bit_values))
        start, end = self.model.scale(np.array([levels.origin, levels.origin + spans]))
        scales = (end - start) / np.where(spans > 0, spans, 1)
        return AffineColumns(start, levels.spread(levels.bit_values * scales[levels.bit_columns]))

    @cached_property
    def moments(self) -> Moments:
        return Moments.from_bits(self.bits, self.columns, self.rates)

    @cached_property
    def labels(self) -> np.ndarray:
        return self.model.encode_outputs(self.y)[:, 0].astype(int)

    @cached_property
    def memberships(self) -> np.ndarray:
        """An unbiased estimate of each row's true class, one-hot."""
        n_classes = len(self.model.model.classes_)
        stray = self.eta / max(n_classes - 1, 1)
        return (np.eye(n_classes)[self.labels] - stray) / (1 - self.eta - stray)

    @cached_property
    def class_weighted(self) -> np.ndarray:
        class_weight = getattr(self.model.chain.final, "class_weight", None)
        if class_weight == "balanced":
            totals = np.bincount(self.labels, self.weights)
            return self.weights * totals.mean() / np.maximum(totals, 1e-300)[self.labels]
        return self.weights * (compute_sample_weight(class_weight, self.y) if class_weight else 1)
