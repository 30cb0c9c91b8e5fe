"""Weighted counts of two classes, by popcount, on many sets of rows."""

import math

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import count_overlaps, pack_mask, pick_rows, segment_by_weight
from sklearn_noisy._weights import are_counts
from sklearn_noisy.learners._core import Packed, Reals

_STEPS = 256  # Weights that are not whole are rounded to this many steps for their mean, or finer.


class ClassCounter:
    """Counts negatives and positives in masks that are made of columns from `lay_out`."""

    def __init__(self, positive: NDArray[np.bool_], weights: Reals) -> None:
        # A power of two keeps all sums exact, so that equal counts compare equal.
        unit = 1.0 if are_counts(weights) else 2.0 ** math.floor(math.log2(weights.mean() / _STEPS))
        steps = np.rint(weights / unit).astype(np.int64)
        segments = segment_by_weight(steps, positive.astype(np.intp), 2)
        self._segments = segments._replace(weights=unit * segments.weights)
        starts, stops = segments.bounds.T  # in half words; each segment starts a word
        self._word_weights = self._segments.weights.repeat((stops - starts + 1) // 2, axis=0)
        self.every_row = pack_mask(segments.rows >= 0)

    def lay_out(self, packed: Packed) -> Packed:
        """Return columns with their rows grouped by class and weight."""
        return pick_rows(packed, self._segments.rows)

    def count(self, masks: Packed) -> Reals:
        """Return the negatives and positives in each mask."""
        return np.bitwise_count(masks) @ self._word_weights

    def overlaps(self, masks: Packed, columns: Packed) -> Reals:
        """Return those where a column holds as well, with shape (n_masks, n_columns, 2)."""
        return count_overlaps(masks, columns, self._segments).transpose(1, 2, 0)
