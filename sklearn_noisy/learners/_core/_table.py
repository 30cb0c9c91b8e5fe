"""A training table as bits, apart from any target."""

from collections.abc import Collection, Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from sklearn_noisy._bits import first_equal_rows, pack_columns, take_rows
from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy._weights import row_counts
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core._cells import Packed, Reals, group_rows


class EncodedTable:
    """The packed bits of a table, and how much each row counts.

    Attributes
    ----------
    packed : ndarray of shape (n_bits, n_words)
        The bits of `encoder`.
    sample_weight : ndarray of shape (n_rows,)
        The weights as the user gave them.
    counts : ndarray of shape (n_rows,)
        How many rows each row counts as in a significance test.
    starts : ndarray
        After `merged`, the first of each run of rows that differ only in their target.
    """

    starts: NDArray[np.intp]

    def __init__(self, encoder: BitEncoder, packed: Packed, sample_weight: Reals) -> None:
        self.encoder, self.packed, self.sample_weight = encoder, packed, sample_weight
        self.counts = row_counts(sample_weight)

    @property
    def n_rows(self) -> int:
        return len(self.counts)

    @property
    def column_of(self) -> NDArray[np.intp]:
        """The input column of each bit."""
        return self.encoder.bit_columns_

    @property
    def weights(self) -> Reals:
        """The user's weights on the scale of `counts`, for fitting probabilities."""
        return self.counts

    @cached_property
    def usable(self) -> NDArray[np.intp]:
        """The bits that vary on the rows that count, and neither repeat nor negate another."""
        word, place = divmod(int(np.argmax(self.counts > 0)), 64)
        # With one row's values taken off, complements are equal and constants are zero.
        varying = self.packed ^ -(self.packed[:, [word]] >> np.uint64(place) & np.uint64(1))
        varying &= pack_columns(self.counts[:, None] > 0)
        return np.flatnonzero(first_equal_rows(varying.view(np.int64)) == np.arange(len(varying)))

    def bits_of(self, columns: ArrayLike) -> NDArray[np.intp]:
        """Return all bits of some input columns."""
        chosen = np.zeros(self.encoder.n_features_in_, bool)
        chosen[np.asarray(columns, np.intp)] = True
        return np.flatnonzero(chosen[self.column_of])

    def bits_beside(self, parities: Iterable[Collection[int]]) -> NDArray[np.intp]:
        """Return all bits of the input columns that these parities read."""
        return self.bits_of(self.column_of[list(frozenset().union(*parities))])

    def merged(self, target: NDArray) -> tuple[Self, NDArray[np.intp]]:
        """Merge equal rows with equal targets, drop those without weight, and sort the rest.

        The result is the same for a weight as for repeats, in any order. With it comes one old row
        for each new one.
        """
        used = np.flatnonzero(self.sample_weight)
        values, codes = np.unique(target[used], return_inverse=True)
        inputs = group_rows(self.packed, self.n_rows).of_row[used]
        keys = inputs * len(values) + codes
        _, firsts, members = np.unique(keys, return_index=True, return_inverse=True)
        rows, merged = used[firsts], copy(self)
        merged.packed = take_rows(self.packed, rows)
        merged.sample_weight = np.bincount(members, self.sample_weight[used]).astype(float)
        merged.counts = np.bincount(members, self.counts[used]).astype(float)
        merged.starts = np.flatnonzero(np.diff(inputs[firsts], prepend=-1))
        return merged, rows


def encode_table(
    X: Any,
    sample_weight: ArrayLike | None = None,
    encoder: BitEncoder | None = None,
    target: NDArray | None = None,
) -> EncodedTable:
    """Check a table and its weights, and fit a copy of `encoder` to it.

    `target` holds a number for each row: a class's position, or a measurement.
    """
    encoder = BitEncoder() if encoder is None else clone(encoder)
    packed, n_rows = encoder.fit_packed(X, sample_weight)
    if target is not None and len(target) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(target)}]"
        )
    weights = check_sample_weight(sample_weight, np.empty((n_rows, 0)), dtype=np.float64)
    return EncodedTable(encoder, packed, weights)
