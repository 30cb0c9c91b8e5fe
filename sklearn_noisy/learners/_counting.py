"""Weighted counts of each class, by popcount, on many sets of rows."""

import math

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import count_overlaps, pack_mask, pick_rows, segment_by_weight
from sklearn_noisy._weights import are_counts
from sklearn_noisy.learners._core import Packed, Reals

_STEPS = 256  # Weights that are not whole are rounded to this many steps for their mean, or finer.


class ClassCounter:
    """Counts the rows of each class in masks that are made of columns from `lay_out`.

    Attributes
    ----------
    rows : ndarray
        The table row at each place of that layout, or -1 for padding.
    every_row : ndarray
        The mask of all rows that have weight.
    """

    def __init__(self, labels: NDArray, weights: Reals, n_classes: int = 2) -> None:
        # A power of two keeps all sums exact, so that equal counts compare equal.
        unit = 1.0 if are_counts(weights) else 2.0 ** math.floor(math.log2(weights.mean() / _STEPS))
        steps = np.rint(weights / unit).astype(np.int64)
        segments = segment_by_weight(steps, labels.astype(np.intp), n_classes)
        self._segments = segments._replace(weights=unit * segments.weights)
        starts, stops = segments.bounds.T  # in half words; each segment starts a word
        self._word_weights = self._segments.weights.repeat((stops - starts + 1) // 2, axis=0)
        self.rows, self.every_row = segments.rows, pack_mask(segments.rows >= 0)

    def lay_out(self, packed: Packed) -> Packed:
        """Return columns with their rows grouped by class and weight."""
        return pick_rows(packed, self.rows)

    def count(self, masks: Packed) -> Reals:
        """Return the weight of each class in each mask."""
        return np.bitwise_count(masks) @ self._word_weights

    def overlaps(self, masks: NDArray, columns: NDArray) -> Reals:
        """Count where a column holds as well, in the shape (n_masks, n_columns, n_classes)."""
        return count_overlaps(masks, columns, self._segments).transpose(1, 2, 0)
