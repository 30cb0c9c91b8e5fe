"""Bits with a target, laid out for the kernels."""

import threading
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import (
    LANES,
    Segments,
    Words,
    entry_point,
    inlined,
    load,
    padded,
    popcount,
    quantize,
    segment_by_weight,
    total,
    transpose,
    whole_lanes,
    zeros,
)
from sklearn_noisy._weights import are_counts, row_counts
from sklearn_noisy.search.kernels._bit_matrix import BitMatrix
from sklearn_noisy.search.kernels._panels import Panels, make_panels
from sklearn_noisy.search.kernels._significance import Margins, split_tally

_COARSE_MAGNITUDES = 4  # for each class; a normal residual keeps 96% of its information
_MAX_WEIGHT = 2**30  # A tally holds two class totals in one word.
_MEAN_WEIGHT = 256  # Weights that are not whole are scaled to this mean, and then rounded.


class PackedColumns(NamedTuple):
    """Columns packed so that a parity's whole 2 x 2 table is one weighted sum of popcounts.

    All rows in a word have the same label and weight. The sum is the parity's tally.
    """

    words: Words  # (n_columns, n_words)
    weights: Words  # what a row adds to the tally in each word, and 0 behind the last
    margins: Margins


class PackedRows(NamedTuple):
    """Rows packed for drawing at random. A row's number is its place in `order`."""

    words: Words  # (n_rows, ceil(n_columns / 64))
    order: Words  # the rows that have weight, class 0 first
    cumulative_weight: Words  # along `order`
    n_negatives: int  # rows of class 0
    n_columns: int


class Sample:
    """Labelled rows of bits, prepared once for any number of searches.

    A real-valued target ``t`` is the label ``t > 0`` with the weights ``abs(t)``.

    Parameters
    ----------
    bits : BitMatrix
        Its attributes, on the rows that have weight, become the sample's.
    labels : ndarray of shape (n_rows,)
        True for class 1. Both classes must have weight.
    weights : ndarray of shape (n_rows,), optional
        Whole numbers up to ``2**32`` are row counts. Other weights are scale-free, and count as
        ``sum(w)**2 / sum(w**2)`` rows.
    coarse : bool, default=False
        Round each class's weights to a few magnitudes. A scan then reads every row once, as it
        does without weights. This suits a search that only nominates.
    """

    def __init__(
        self,
        bits: BitMatrix,
        labels: NDArray[np.bool_],
        weights: NDArray[np.floating] | None = None,
        coarse: bool = False,
    ) -> None:
        counts, n_effective = _count_weights(weights, labels, coarse)
        bits = bits.on_rows(counts > 0)
        self.kept, self.n_columns, self.ternary = bits.kept, len(bits.kept), bits.ternary
        self.has_duplicate, self.has_constant = bits.has_duplicate, bits.has_constant

        classes = [np.flatnonzero((labels == label) & bits.used) for label in (False, True)]
        order = np.concatenate(classes)
        self.n_rows, n_negatives, in_order = len(order), len(classes[0]), counts[order]
        self.rows = PackedRows(bits.by_row, order, in_order.cumsum(), n_negatives, self.n_columns)
        by_class = in_order[:n_negatives], in_order[n_negatives:]
        self.max_weights = int(by_class[0].max()), int(by_class[1].max())
        negatives, positives = (float(some.sum()) for some in by_class)
        self.margins = Margins(negatives, positives, n_effective / (negatives + positives))
        self._segments = segment_by_weight(counts, labels, 2)
        self.columns = self.lay_out(self._segments, self.margins)
        self.scratch = threading.local()  # memory that one task leaves to the thread's next

    def lay_out(self, segments: Segments, margins: Margins) -> PackedColumns:
        """Pack the columns on the rows of `segments`, whose two outputs are the classes."""
        starts, stops = segments.bounds.T
        of_segments = segments.weights.astype(np.int64) @ [1, 1 << 32]
        of_words = np.repeat(of_segments, (stops - starts + 1) // 2)
        weights = np.zeros(whole_lanes(len(of_words)), np.int64)
        weights[: len(of_words)] = of_words
        words = transpose(self.rows.words, segments.rows, self.n_columns)
        return PackedColumns(words, weights, margins)

    @cached_property
    def panels(self) -> Panels:
        """The columns as a scan reads them."""
        return make_panels(self.columns.words, self._segments, self.ternary)

    @property
    def counted_fraction(self) -> float:
        """The fraction of the columns that a scan counts on. It derives the others' counts."""
        return 1 - len(self.ternary) / max(1, self.n_columns)

    def tally(self, supports: Words) -> Words:
        """Return the weight on which each parity is 1, with shape (2 classes, n_parities)."""
        tallies = np.empty(len(supports), np.int64)
        _tally_each(self.columns, supports, tallies)
        return np.array(split_tally(tallies))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("scratch", "panels")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle drops the room behind the words, and may hand back read-only arrays.
        self.__dict__.update(state)
        words, weights, margins = self.columns
        self.columns = PackedColumns(padded(words.shape), np.array(weights), margins)
        self.columns.words[:] = words
        rows, order, weight, *counts = self.rows
        self.rows = PackedRows(np.array(rows), np.array(order), np.array(weight), *counts)
        self.scratch = threading.local()


def _count_weights(
    weights: NDArray[np.floating] | None, labels: NDArray[np.bool_], coarse: bool
) -> tuple[Words, float]:
    """Return whole-number weights, and the number of rows that they count as."""
    if weights is None or (weights == 1).all():
        return np.ones(len(labels), np.int64), float(len(labels))
    rows = row_counts(weights)
    n_effective = float(rows.sum())
    if coarse:
        for members in labels & (rows > 0), ~labels & (rows > 0):
            groups, means = quantize(rows[members], _COARSE_MAGNITUDES)
            rows[members] = means[groups]
    wanted = n_effective if are_counts(rows) else _MEAN_WEIGHT * int(np.count_nonzero(rows))
    counts = np.rint(rows * (min(wanted, _MAX_WEIGHT) / n_effective)).astype(np.int64)
    for members in labels, ~labels:
        if not counts[members].any():  # Rounding must not wipe out a class.
            counts[np.argmax(weights * members)] = 1
    return counts // np.gcd.reduce(counts), n_effective


def tally_values(columns: PackedColumns, values: Words) -> Words:
    """Return the tally of each row of `values`, which are packed as the columns are."""
    return np.bitwise_count(values.view(np.uint64)) @ columns.weights[: values.shape[-1]]


def _tally_in_numpy(columns: PackedColumns, support: Words, size: int) -> int:
    return int(tally_values(columns, np.bitwise_xor.reduce(columns.words[support[:size]])))


@inlined
def parity_lanes(columns: PackedColumns, support: Words, size: int, word: int) -> Any:
    """Return the words of the parity of ``support[:size]``, from `word` on."""
    parity = zeros()
    for k in range(size):
        parity = parity ^ load(columns.words, support[k] * columns.words.shape[1] + word)
    return parity


@partial(inlined, in_python=_tally_in_numpy)
def tally(columns: PackedColumns, support: Words, size: int) -> int:
    """Return the tally of the parity of ``support[:size]``."""
    counts = zeros()
    for word in range(0, len(columns.weights), LANES):
        parity = parity_lanes(columns, support, size, word)
        counts = counts + popcount(parity) * load(columns.weights, word)
    return total(counts)


@entry_point
def _tally_each(columns: PackedColumns, supports: Words, tallies: Words) -> None:
    for i in range(len(supports)):
        tallies[i] = tally(columns, supports[i], supports.shape[1])


@inlined
def row_at(rows: PackedRows, label: bool, position: float) -> int:
    """Return the row at `position`, in [0, 1), of a class's cumulative weight."""
    weight = rows.cumulative_weight
    split = weight[rows.n_negatives - 1]
    target = split + int(position * (weight[-1] - split)) if label else int(position * split)
    if weight[-1] == len(weight):  # All weights are 1.
        return target
    low, high = 0, len(weight) - 1
    while low < high:
        middle = (low + high) // 2
        if weight[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low
