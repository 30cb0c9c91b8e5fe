"""The training rows, laid out for the kernels."""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import (
    LANES,
    Words,
    entry_point,
    first_equal_rows,
    inlined,
    load,
    padded,
    popcount,
    total,
    transpose,
    whole_lanes,
    zeros,
)
from sklearn_noisy._weights import are_counts, row_counts
from sklearn_noisy.search.kernels._significance import Margins

_MAX_WEIGHT = 2**30  # A tally holds two class totals in one word.


class PackedColumns(NamedTuple):
    """Columns packed so that a parity's whole 2 x 2 table is one sum of shifted popcounts.

    All rows in a word have the same label and the same power-of-two weight; a row with another
    weight appears once for each bit of it. The sum, a *tally*, holds the weight on which the
    parity is 1: of class 0 in its low half, and of class 1 in its high half.
    """

    words: Words  # (n_columns, n_words)
    shifts: Words  # log2 of each word's weight, plus 32 in class 1
    in_use: Words  # -1 for each word, and 0 behind them
    margins: Margins


class PackedRows(NamedTuple):
    """Rows packed for drawing at random. A row's number is its place in `order`."""

    words: Words  # (n_rows, ceil(n_columns / 64))
    order: Words  # the rows that have weight, class 0 first
    cumulative_weight: Words
    n_negatives: int
    n_columns: int


class Sample:
    """Labelled rows of bits, prepared once for any number of searches.

    Constant columns, and repeats or complements of an earlier column, are left out: no best
    parity needs them. Kernels see positions among the rest; `kept` maps them back.

    Parameters
    ----------
    packed : ndarray of shape (n_columns, n_words)
        The bits, as from `pack_columns`.
    labels : ndarray of shape (n_rows,)
        True for class 1. Both classes must have weight.
    weights : ndarray of shape (n_rows,), optional
        Whole numbers up to ``2**32`` are row counts. Other weights are scale-free, and count as
        ``sum(w)**2 / sum(w**2)`` rows.
    resolution : int, default=256
        Weights that are not whole are rounded to this many steps for the mean weight. Scans
        take time in proportion to its logarithm.
    """

    def __init__(
        self,
        packed: NDArray[np.uint64],
        labels: NDArray[np.bool_],
        weights: NDArray[np.floating] | None = None,
        resolution: int = 256,
    ) -> None:
        counts, n_effective = _count_weights(weights, labels, resolution)
        negatives, positives = (np.flatnonzero((labels == c) & (counts > 0)) for c in (0, 1))
        order = np.concatenate([negatives, positives])
        counts = counts[order]
        totals = float(counts[: len(negatives)].sum()), float(counts[len(negatives) :].sum())
        margins = Margins(*totals, n_effective / sum(totals))
        picks, shifts = _group_by_weight(counts, len(negatives))
        picks = np.append(order, -1)[picks]

        def lay_out(kept: Words) -> tuple[Words, Words]:
            rows = transpose(np.array(packed, copy=None).view(np.int64), kept, len(labels))
            rows ^= rows[order[0]].copy()  # Now complements are equal, and constants are zero.
            return rows, transpose(rows, picks, len(kept))

        self.kept = np.arange(len(packed))
        rows, words = lay_out(self.kept)
        firsts = first_equal_rows(words)
        self.has_twin = np.zeros(len(packed), bool)
        self.has_twin[firsts[(firsts != self.kept) & (firsts >= 0)]] = True
        if (firsts != self.kept).any():
            self.kept = np.flatnonzero(firsts == self.kept)
            rows, words = lay_out(self.kept)

        self.n_columns = len(self.kept)
        self.margins = margins
        self.scratch = threading.local()  # memory that one task leaves to the thread's next
        self.rows = PackedRows(rows, order, np.cumsum(counts), len(negatives), self.n_columns)
        self.columns = make_columns(words, shifts, margins)
        self.max_weights = (
            int(counts[: len(negatives)].max()),
            int(counts[len(negatives) :].max()),
        )

    def tally(self, supports: Words) -> Words:
        """Return the weight on which each parity is 1, with shape (2 classes, n_parities)."""
        tallies = np.empty(len(supports), np.int64)
        _tally_each(self.columns, supports, tallies)
        return np.stack([tallies & 0xFFFFFFFF, tallies >> 32])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "scratch"}

    def __setstate__(self, state: dict[str, object]) -> None:
        # A pickle drops the room behind the words, and may hand back read-only arrays.
        self.__dict__.update(state)
        words, shifts, _, margins = self.columns
        copy = padded(words.shape)
        copy[:] = words
        self.columns = make_columns(copy, shifts[: words.shape[1]], margins)
        rows, order, weight, *counts = self.rows
        self.rows = PackedRows(np.array(rows), np.array(order), np.array(weight), *counts)
        self.scratch = threading.local()


def make_columns(words: Words, shifts: Words, margins: Margins) -> PackedColumns:
    """Complete `PackedColumns` from padded words and one shift for each."""
    per_word = np.zeros((2, whole_lanes(len(shifts))), np.int64)
    per_word[0, : len(shifts)], per_word[1, : len(shifts)] = shifts, -1
    return PackedColumns(words, per_word[0], per_word[1], margins)


def _count_weights(
    weights: NDArray[np.floating] | None, labels: NDArray[np.bool_], resolution: int
) -> tuple[Words, float]:
    """Return whole-number weights, and the number of rows that they count as."""
    if weights is None:
        return np.ones(len(labels), np.int64), float(len(labels))
    rows = row_counts(weights)
    n_effective = float(rows.sum())
    wanted = n_effective if are_counts(weights) else resolution * int(np.count_nonzero(weights))
    counts = np.rint(rows * (min(wanted, _MAX_WEIGHT) / n_effective)).astype(np.int64)
    for members in labels, ~labels:
        if not counts[members].any():  # Rounding must not wipe out a class.
            counts[np.argmax(weights * members)] = 1
    return counts // np.gcd.reduce(counts), n_effective


def _group_by_weight(counts: Words, n_negatives: int) -> tuple[Words, Words]:
    """Return the rows of each word, with -1 as padding, and each word's shift."""
    picks, shifts = [], []
    for label, start, stop in (0, 0, n_negatives), (1, n_negatives, len(counts)):
        for power in range(int(counts[start:stop].max()).bit_length()):
            members = start + np.flatnonzero(counts[start:stop] & (1 << power))
            picks += [members, np.full(-len(members) % 64, -1)]
            shifts += [32 * label + power] * ((len(members) + 63) // 64)
    return np.concatenate(picks), np.array(shifts)


@inlined
def tally(columns: PackedColumns, support: Words, size: int) -> int:
    """Return the tally of the parity of ``support[:size]``."""
    n_words = columns.words.shape[1]
    counts = zeros()
    for word in range(0, n_words, LANES):
        parity = zeros()
        for k in range(size):
            parity = parity ^ load(columns.words, support[k] * n_words + word)
        ones = popcount(parity & load(columns.in_use, word))
        counts = counts + (ones << load(columns.shifts, word))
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
    if weight[-1] == len(weight):
        return target
    low, high = 0, len(weight) - 1
    while low < high:
        middle = (low + high) // 2
        if weight[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low
