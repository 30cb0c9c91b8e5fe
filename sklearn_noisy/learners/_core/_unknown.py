"""Predictions for rows with unknown cells: the average over what training rows hold there."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import pack_columns, pick_rows
from sklearn_noisy.encoding import Encoded
from sklearn_noisy.learners._core._cells import Packed, Reals, as_mask, group_rows, unpack_rows
from sklearn_noisy.learners._core._table import EncodedTable

_MAX_ROWS = 2**14  # of the training table, which give its frequencies to within 1%
_MAX_PATTERNS = 256  # A row with an unknown cell is predicted at most this often.


class Background(NamedTuple):
    """The values that a model's bits had in training, to stand in for unknown cells."""

    patterns: NDArray[np.uint8]  # (n_patterns, n_bits)
    frequencies: Reals
    missing_is_unknown: NDArray[np.bool_]  # for each bit: whether a missing cell is averaged over

    @classmethod
    def of(
        cls, X: EncodedTable, bits: NDArray[np.intp], missing_is_unknown: NDArray[np.bool_]
    ) -> Self:
        """Count the patterns of some bits, or if they are many, sample them."""
        packed, weights = X.packed[bits], X.weights * X.known(bits[missing_is_unknown])
        weights = weights if weights.any() else X.weights
        if len(weights) > _MAX_ROWS:
            packed, weights = pick_rows(packed, _evenly(weights, _MAX_ROWS)), np.ones(_MAX_ROWS)
        cells = group_rows(packed, len(weights), in_order=True)
        frequencies: NDArray = np.bincount(cells.of_row, weights)
        if cells.n_cells > _MAX_PATTERNS:
            frequencies = np.bincount(_evenly(frequencies, _MAX_PATTERNS))
        kept = np.flatnonzero(frequencies)
        patterns = unpack_rows(packed, cells.representatives()[kept])
        return cls(patterns, frequencies[kept] / frequencies.sum(), missing_is_unknown)

    def unknown_cells(self, encoded: Encoded) -> Packed:
        """Return for each bit the rows on which its cell is unknown."""
        return encoded.unseen | encoded.missing * self.missing_is_unknown[:, None]

    def predict(self, predict_bits: Callable[[Packed, int], Reals], encoded: Encoded) -> Reals:
        """Predict all rows, filling their unknown cells with each pattern in turn."""
        outputs, unknown = predict_bits(encoded.packed, encoded.n_rows), self.unknown_cells(encoded)
        if not unknown.any():
            return outputs
        rows = np.flatnonzero(as_mask(np.bitwise_or.reduce(unknown), encoded.n_rows))
        known, unknown = pick_rows(encoded.packed & ~unknown, rows), pick_rows(unknown, rows)
        # Patterns that agree in all bits that are ever unknown give the same outputs.
        fillings = pack_columns(self.patterns[:, unknown.any(axis=1)])
        cells = group_rows(fillings, len(self.patterns))
        patterns = self.patterns[cells.representatives(), :, None]
        outputs[rows] = sum(
            frequency * predict_bits(known | unknown * pattern, len(rows))
            for pattern, frequency in zip(
                patterns, np.bincount(cells.of_row, self.frequencies), strict=True
            )
        )
        return outputs


def _evenly(weights: Reals, count: int) -> NDArray[np.intp]:
    """Pick one place, by weight, from each of `count` equal parts of the total weight."""
    ends = np.cumsum(weights)
    # Offsets that follow the golden ratio do not fall in step with rows that are periodic.
    offsets = (0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1
    return np.searchsorted(ends, (np.arange(count) + offsets) * (ends[-1] / count))
