"""Adding bits to a fitted encoder, where the labels call for them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.encoding.binarize._bit_encoder import BitEncoder
from sklearn_noisy.encoding.binarize._reading import Reader
from sklearn_noisy.encoding.binarize._rules import Kind, Rules
from sklearn_noisy.encoding.binarize._splits import Splits


class Refiner:
    """Lists the splits of a training table's columns, and appends chosen ones to its encoder.

    Attributes
    ----------
    lossy_columns : ndarray
        The columns that were cut, or have a category or a threshold that no first bit tests.
    n_values : ndarray
        The number of distinct values in each column.
    holds_hex : bool
        Whether a column looks like frames written in hex.
    """

    def __init__(self, encoder: BitEncoder, X: Any, counts: NDArray[np.float64]) -> None:
        self._encoder, self._X, self._counts = encoder, X, counts
        self._splits: dict[int, Splits] = {}
        rules, texts, self.n_values = encoder._codebook
        self._is_cut = np.zeros(len(self.n_values), bool)
        self._is_cut[rules.column[rules.kind == Kind.ABOVE]] = True
        is_lossy = self._is_cut.copy()
        n_named = np.bincount(rules.column[rules.kind == Kind.EQUAL], minlength=len(is_lossy))
        for column, text in texts.items():
            # One bit tests both of two categories, and three bits both thresholds of three.
            n_tested = min(n_named[column], 3) if text.is_ordered else n_named[column]
            is_lossy[column] = self.n_values[column] > max(2, n_tested)
        self.lossy_columns = np.flatnonzero(is_lossy)
        self.holds_hex = any(text.is_hex for text in texts.values())

    @cached_property
    def _reader(self) -> Reader:
        return self._encoder._reader(self._X)

    def splits(self, column: int) -> Splits:
        """Read a column again, and list its splits."""
        if column not in self._splits:
            block = self._reader.column(column)
            self._splits[column] = Splits.of(block, self._counts, bool(self._is_cut[column]))
        return self._splits[column]

    def bit_for(self, splits: Splits, index: int) -> int:
        """Return the bit that tests a split, which is appended to the encoder if it is new."""
        codebook = self._encoder._codebook
        old, new = codebook.rules, splits.rule(index, codebook.categories(splits.column))
        same = (old.column == new.column) & (old.low == new.low) & (old.high == new.high)
        if same.any():
            return int(same.argmax())
        self._encoder._codebook = codebook._replace(rules=Rules.concatenate([old, new]))
        return len(same)
