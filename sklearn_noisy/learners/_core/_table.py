"""A training table as bits, apart from any target."""

import math
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from sklearn_noisy._bits import pack_columns, pick_rows
from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy._weights import are_counts, row_counts
from sklearn_noisy.encoding import MIN_LEVEL_ROWS, BitEncoder, Refiner, Splits
from sklearn_noisy.learners._core._cells import (
    Cells,
    as_mask,
    group_rows,
    parity_values,
    surely_distinct,
)
from sklearn_noisy.learners._core._distinct_rows import DistinctRows
from sklearn_noisy.learners._core._duplicates import discount_duplicates
from sklearn_noisy.search import BitMatrix

_MAX_LEVEL_COLUMNS = 100  # Further numeric columns are refined only once a model uses them.
_MAX_FINE_COLUMNS = 32  # Rows that agree in all bits and in so many coarse columns count as equal.


class EncodedTable:
    """The packed bits of a table, to which more can be added, and how much each row counts.

    The encoder chooses the *first bits* without the target. They lose some values of the *coarse*
    columns, so a learner may add any of those columns' `splits` as further bits.

    Attributes
    ----------
    packed : ndarray of shape (n_bits, n_words)
        The bits of `encoder`, beginning with the `n_first_bits`.
    surcharges : ndarray of shape (n_bits,)
        The evidence, in nats, that pays for having chosen each bit by the target.
    sample_weight : ndarray of shape (n_rows,)
        The weights as the user gave them.
    counts : ndarray of shape (n_rows,)
        How many rows each row counts as in a search or a test. Duplicates count for nothing.
    weights : ndarray of shape (n_rows,)
        The user's weights, scaled to the sum of `counts`. Probabilities are fitted to these.
    starts : ndarray
        In a `merged` table, the first of each run of rows that differ only in their target.
    """

    starts: NDArray[np.intp]

    def __init__(self, X: Any, sample_weight: ArrayLike | None, encoder: BitEncoder) -> None:
        self.encoder = encoder
        self.packed, self.n_rows = encoder.fit_packed(X, sample_weight)
        self.n_first_bits, self.surcharges = len(self.packed), np.zeros(len(self.packed))
        self.sample_weight = np.ones(self.n_rows)
        if sample_weight is not None:
            self.sample_weight = check_sample_weight(
                sample_weight, np.empty((self.n_rows, 0)), dtype=np.float64
            )
        self.counts = self.weights = row_counts(self.sample_weight)
        self.refiner = Refiner(encoder, X, self.counts)
        self._source: tuple[Self, NDArray[np.intp]] | None = None  # the table and rows it merges

    @property
    def column_of(self) -> NDArray[np.intp]:
        """The input column of each bit."""
        return self.encoder.bit_columns_

    @cached_property
    def missing_bits(self) -> NDArray[np.intp]:
        """Each column's bit for missing cells, or -1."""
        return self.encoder.missing_bits_

    @cached_property
    def bit_matrix(self) -> BitMatrix:
        """The first bits, prepared for any number of searches."""
        return BitMatrix(self.packed[: self.n_first_bits], self.n_rows, self.sample_weight > 0)

    @property
    def usable(self) -> NDArray[np.intp]:
        """The first bits that vary on the rows with weight, and repeat or negate no other."""
        return self.bit_matrix.kept

    def bits_of(self, columns: ArrayLike) -> NDArray[np.intp]:
        """Return all bits of some input columns."""
        chosen = np.zeros(self.encoder.n_features_in_, bool)
        chosen[np.asarray(columns, np.intp)] = True
        return np.flatnonzero(chosen[self.column_of])

    def bits_beside(self, parities: Iterable[Collection[int]]) -> NDArray[np.intp]:
        """Return all bits of the input columns that these parities read."""
        return self.bits_of(self.column_of[list(frozenset().union(*parities))])

    def known(self, bits: ArrayLike) -> NDArray[np.bool_]:
        """Tell which rows have no missing cell in the columns of these bits."""
        missing = self.missing_bits[self.column_of[np.asarray(bits, np.intp)]]
        return ~as_mask(np.bitwise_or.reduce(self.packed[missing[missing >= 0]]), self.n_rows)

    def signature(self, parity: Collection[int]) -> bytes:
        """Return a key that parities share if they are equal or opposite on all weighted rows."""
        values = parity_values(self.packed[list(parity)], self.n_rows)[self.sample_weight > 0]
        return np.packbits(values ^ values[0]).tobytes()

    @property
    def coarse_columns(self) -> NDArray[np.intp]:
        """The columns whose first bits lose values, if the encoder lets a learner add bits."""
        return self.refiner.lossy_columns[: None if self.encoder.refine else 0]

    @cached_property
    def level_columns(self) -> NDArray[np.intp]:
        """The coarse columns whose levels repeat. One level may matter although no bit shows it."""
        texts = np.intersect1d(self.coarse_columns, self.encoder.text_columns_)
        numbers, n_values = np.setdiff1d(self.coarse_columns, texts), self.refiner.n_values
        numbers = numbers[n_values[numbers] * MIN_LEVEL_ROWS <= self.counts.sum()]
        fewest_values = np.argsort(n_values[numbers], kind="stable")[:_MAX_LEVEL_COLUMNS]
        return np.union1d(texts, numbers[fewest_values])

    def splits(self, column: int) -> Splits:
        """Return every threshold of a column, and every level with enough rows."""
        if self._source is None:
            return self.refiner.splits(column)
        return self._source[0].splits(column).on_rows(self._source[1])

    def add_split(self, splits: Splits, index: int) -> int:
        """Return the bit for one of `splits`, which is appended if it is new."""
        return int(self.add_splits(splits, [index])[0])

    def add_splits(self, splits: Splits, indices: Collection[int]) -> NDArray[np.intp]:
        """Return the bits for some of `splits`, of which the new ones are appended."""
        if self._source is None:
            bits = np.array([self.refiner.bit_for(splits, index) for index in indices], np.intp)
        else:
            bits = self._source[0].add_splits(self._source[0].splits(splits.column), indices)
        new = {bit: i for bit, i in zip(bits, indices, strict=True) if bit >= len(self.packed)}
        if new:
            values = pack_columns(np.array([splits.holds(index) for index in new.values()]).T)
            self.packed = np.concatenate([self.packed, values])
            self.surcharges = np.append(self.surcharges, np.full(len(new), splits.surcharge))
        return bits

    def merged(self, target: NDArray) -> tuple[Self, NDArray[np.intp]]:
        """Merge equal rows with equal targets, drop those without weight, and sort the rest.

        The result is the same for a weight as for repeats, in any order. Return the new table, and
        an old row for each of its rows. From then on, bits must be added to the new table only.
        """
        used, inputs = np.flatnonzero(self.sample_weight), self._equal_rows(in_order=True).of_row
        pairs = Cells(inputs[used], self.n_rows).split(_codes(target[used]))
        rows, merged = used[pairs.representatives()], copy(self)
        merged.packed, merged.n_rows = pick_rows(self.packed, rows), len(rows)
        merged.sample_weight, merged.counts, merged.weights = (
            np.bincount(pairs.of_row, weights[used]).astype(float)
            for weights in (self.sample_weight, self.counts, self.weights)
        )
        merged.starts = np.flatnonzero(np.diff(inputs[rows], prepend=-1))
        merged._source = self, rows
        vars(merged).pop("bit_matrix", None)
        return merged, rows

    def _discount_duplicates(self, target: NDArray) -> None:
        """Set `counts` so that duplicates of a row are not further evidence."""
        used, is_whole = np.flatnonzero(self.sample_weight), are_counts(self.sample_weight)
        repeats = self.sample_weight[used] if is_whole else np.ones(len(used))
        if repeats.max() == 1 and (
            self.refiner.n_values.max() == len(used) or surely_distinct(self.packed, self.n_rows)
        ):
            return
        inputs, codes = Cells.of(self._equal_rows().of_row[used]), _codes(target[used])
        pairs = inputs.split(codes)
        firsts, before = pairs.representatives(), np.bincount(pairs.of_row, repeats).astype(float)
        if before.max() == 1:
            return
        distinct = self._distinct_rows(used[inputs.representatives()])
        after = discount_duplicates(distinct, inputs.of_row[firsts], codes[firsts], before)
        if (after != before).any():
            mean_weights = np.bincount(pairs.of_row, self.sample_weight[used]) / before
            kept = np.zeros(self.n_rows)
            kept[used[firsts]] = mean_weights * after
            self.counts = row_counts(kept)
            self.weights = self.weights * (self.counts.sum() / self.weights.sum())

    @property
    def _finest_columns(self) -> NDArray[np.intp]:
        """The columns with most values among those whose first bits lose some."""
        lossy = self.refiner.lossy_columns
        return lossy[np.argsort(-self.refiner.n_values[lossy], kind="stable")[:_MAX_FINE_COLUMNS]]

    def _equal_rows(self, in_order: bool = False) -> Cells:
        """Group the rows by their values, which may differ where their bits do not."""
        cells = group_rows(self.packed[: self.n_first_bits], self.n_rows, in_order)
        for column in self._finest_columns.tolist():
            if np.bincount(cells.of_row[self.sample_weight > 0]).max() == 1:
                break
            cells = cells.split(self.splits(column).codes + 1)
        return cells

    def _distinct_rows(self, rows: NDArray[np.intp]) -> DistinctRows:
        """Describe these rows, which all differ."""
        finest = self._finest_columns
        bits = self.usable[~np.isin(self.column_of[self.usable], finest)]
        packed, column_of = pick_rows(self.packed[bits], rows), self.column_of[bits]
        # If at least half of all combinations of levels may occur, the levels are needed.
        columns = np.unique(column_of)
        by_level = columns if len(columns) <= math.log2(2 * len(rows)) else columns[:0]

        def codes() -> Iterator[NDArray[np.intp]]:
            for column in finest.tolist():
                yield self.splits(column).codes[rows] + 1
            for column in by_level:
                yield group_rows(packed[column_of == column], len(rows)).of_row

        return DistinctRows(len(rows), packed[~np.isin(column_of, by_level)], codes)


def _codes(target: NDArray) -> NDArray[np.intp]:
    return np.unique(target, return_inverse=True)[1]


def encode_table(
    X: Any,
    sample_weight: ArrayLike | None = None,
    encoder: BitEncoder | None = None,
    target: NDArray | None = None,
) -> EncodedTable:
    """Check a table and its weights, fit a clone of `encoder` to it, and discount duplicate rows.

    `target` holds a number for each row: a class's position, or a measurement.
    """
    table = EncodedTable(X, sample_weight, BitEncoder() if encoder is None else clone(encoder))
    target = np.zeros(table.n_rows) if target is None else target
    if len(target) != table.n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{table.n_rows}, {len(target)}]"
        )
    table._discount_duplicates(target)
    return table
