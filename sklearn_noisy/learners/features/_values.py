"""The values of chosen parities, also on rows where some of their cells are unknown."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import pick_rows, unpack_columns
from sklearn_noisy.encoding import Encoded
from sklearn_noisy.learners._core import Contrast, EncodedTable, as_mask, parity_values, xor_columns
from sklearn_noisy.learners.parity import count_where_defined


class _Part(NamedTuple):
    """The bits that one parity has in one input column."""

    parity: int
    places: list[int]  # among `ParityValues.bits`
    reads_missing: bool  # whether one of them is the column's "is missing" bit
    mean: float  # of their XOR, on the training rows where it has a value


class ParityValues:
    """Computes parities from the encoded `bits` of a table.

    Where a cell is unknown, the value is the chance that the parity is 1 if that cell is drawn from
    its column of the training table.
    """

    def __init__(self, X: EncodedTable, parities: Sequence[Sequence[int]]) -> None:
        self.bits = np.array(sorted(set().union(*parities)), np.intp)
        self._parities = [self.bits.searchsorted(bits) for bits in parities]
        column_of = X.column_of.__getitem__
        parts = [
            (index, column, tuple(bits))
            for index, parity in enumerate(parities)
            for column, bits in groupby(sorted(parity, key=column_of), key=column_of)
        ]
        distinct = list({bits: None for _, _, bits in parts})
        one_class = Contrast(np.ones(X.n_rows, bool), X.weights)
        counts = count_where_defined(X, one_class, distinct).sum(axis=2) + np.finfo(float).tiny
        means = dict(zip(distinct, (counts[:, 1] / counts.sum(axis=1)).tolist(), strict=True))
        self._parts = [
            _Part(i, self.bits.searchsorted(bits).tolist(), X.missing_bits[c] in bits, means[bits])
            for i, c, bits in parts
        ]

    def of(self, encoded: Encoded) -> NDArray:
        """Return a column for each parity: uint8 if all values are known, and float64 if not."""
        packed, n_rows = encoded.packed, encoded.n_rows
        unknown = [
            encoded.unseen[part.places[0]]
            | encoded.missing[part.places[0]] * (not part.reads_missing)
            for part in self._parts
        ]
        if not np.any(unknown):
            return unpack_columns(xor_columns(packed, self._parities), n_rows)
        # With +1 for 0 and -1 for 1, an XOR is a product, and so is its mean over the columns.
        signs = np.ones((len(self._parities), n_rows))
        for part, rows in zip(self._parts, unknown, strict=True):
            values = np.where(
                as_mask(rows, n_rows), part.mean, parity_values(packed[part.places], n_rows)
            )
            signs[part.parity] *= 1 - 2 * values
        signs *= -0.5  # in place, as the array may be large
        signs += 0.5
        return signs.T

    def of_training_rows(self, X: EncodedTable, rows: NDArray[np.intp]) -> NDArray:
        """Do so for some rows of the training table."""
        missing_bits = X.missing_bits[X.column_of[self.bits]]
        missing = pick_rows(X.packed[missing_bits], rows) * (missing_bits >= 0)[:, None]
        packed = pick_rows(X.packed[self.bits], rows)
        return self.of(Encoded(packed, missing, np.zeros_like(missing), len(rows)))
