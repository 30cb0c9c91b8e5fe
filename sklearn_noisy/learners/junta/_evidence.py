"""How well a set of bits explains the labels.

The bits split the rows into cells. A set has two tests against "the label is independent of the
features": one of its whole table, and Fisher's test of its XOR. Each gets half of the significance
level, and shares it among all sets. So the p-value holds however the set was found.
"""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.learners._core import BitSet, Cells, Reals, TrainingSet, fisher_log_p, group_rows
from sklearn_noisy.search import entry_point, lowest_bit, size_penalties

# How many rows the prior counts as in each cell: few for clean labels, many for faint effects.
STRENGTHS = 4.0 ** np.arange(-1, 7)


def log_likelihoods(counts: Reals, centres: Reals) -> Reals:
    """Return the labels' log probability for each of `STRENGTHS`.

    Each cell, a row of `counts`, draws its class probabilities from a Dirichlet distribution with
    mean `centres`.
    """
    sizes, seen = counts.sum(axis=1), counts > 0
    strengths = STRENGTHS[:, None]
    priors = strengths * np.broadcast_to(centres, counts.shape)[seen]
    by_class = special.gammaln(priors + counts[seen]) - special.gammaln(priors)
    by_cell = special.gammaln(strengths + sizes[sizes > 0]) - special.gammaln(strengths)
    return by_class.sum(axis=1) - by_cell.sum(axis=1)


class Evidence:
    """Judges sets of bits on one training set, and remembers its verdicts."""

    def __init__(self, training: TrainingSet) -> None:
        self.training, self.X, self.totals = training, training.X, training.totals
        self._widths = np.bincount(self.X.column_of[self.X.usable])
        n_columns = int(np.count_nonzero(self._widths))
        self._penalties = size_penalties(n_columns, n_columns) + math.log(2)
        self._log_orders = (
            math.lgamma(self.totals.sum() + 1) - special.gammaln(self.totals + 1).sum()
        )
        self._verdicts: dict[BitSet, tuple[float, float]] = {}
        self._additions: dict[BitSet, list[int]] = {}

    def columns(self, bits: BitSet) -> Counter[int]:
        """Count the bits of each input column."""
        return Counter(self.X.column_of[sorted(bits)].tolist())

    def bits_of(self, columns: Counter[int]) -> BitSet:
        """Return all usable bits of some columns."""
        return frozenset(np.intersect1d(self.X.bits_of(list(columns)), self.X.usable).tolist())

    def cells_of(self, bits: BitSet) -> tuple[Cells, Reals]:
        """Group the rows by a set's bits, and count each cell's classes."""
        cells = group_rows(self.X.packed[sorted(bits)], self.X.n_rows)
        return cells, self.training.class_counts(*cells)

    def log_p(self, bits: BitSet) -> float:
        """Return the corrected log p-value, which is not capped at 0."""
        return min(self.tests(bits))

    def tests(self, bits: BitSet) -> tuple[float, float]:
        """Return the corrected log p-values of the table and of the XOR."""
        if not bits:
            return math.inf, math.inf
        if bits not in self._verdicts:
            cells, counts = self.cells_of(bits)
            # Under the null, all orders of the labels are equally likely. By Markov's inequality,
            # another distribution makes the actual order 1/p times likelier with chance at most p.
            likelihoods = log_likelihoods(counts, self.totals / self.totals.sum())
            table = math.log(len(STRENGTHS)) - np.logaddexp.reduce(likelihoods) - self._log_orders
            odd = cells.patterns(self.X.packed[sorted(bits)]).sum(axis=1) % 2
            ones, scored = odd @ counts, self.training.scored_classes
            xor = min(fisher_log_p(self.totals, ones, label) for label in scored)
            penalty = self._penalty(bits)
            self._verdicts[bits] = table + penalty, xor + math.log(len(scored)) + penalty
        return self._verdicts[bits]

    def _penalty(self, bits: BitSet) -> float:
        """Share the level among sets of columns, and then likewise among the bits of each."""
        columns = self.columns(bits)
        penalty = float(self._penalties[len(columns)])
        for column, used in columns.items():
            width = int(self._widths[column])
            penalty += math.log(math.comb(width, used) * used * (used + 1) * width / (width + 1))
        return penalty

    def additions(self, bits: BitSet, count: int = 3) -> list[int]:
        """Return the few bits that tell most within the cells of `bits`."""
        if bits not in self._additions:
            cells, counts = self.cells_of(bits)
            gains = np.empty(len(self.X.usable))
            places = cells.of_row * len(self.totals) + self.training.labels
            words = self.X.packed.view(np.int64)
            scratch = np.empty(counts.size)
            _split_gains(words, self.X.usable, places, self.X.counts, counts, scratch, gains)
            best = np.argsort(-gains, kind="stable")[:count]
            self._additions[bits] = self.X.usable[best[gains[best] > 0]].tolist()
        return self._additions[bits]


@entry_point
def _split_gains(
    words: NDArray[np.int64],
    bits: NDArray[np.intp],
    places: NDArray[np.intp],
    rows: Reals,
    counts: Reals,
    ones: Reals,
    gains: Reals,
) -> None:
    """Give each bit its chi-square statistic within the cells, less the degrees of freedom.

    `places` holds each row's flat position in `counts`, and `ones` is scratch space of that size.
    """
    n_cells, n_classes = counts.shape
    for i in range(len(bits)):
        for place in range(len(ones)):
            ones[place] = 0.0
        for position in range(words.shape[1]):
            word = words[bits[i], position]
            while word:
                row = np.uint64(64 * position + lowest_bit(word))
                ones[np.uint64(places[row])] += rows[row]
                word &= word - 1  # Clears the lowest set bit.
        gain = 0.0
        for cell in range(n_cells):
            size, n_ones = 0.0, 0.0
            for label in range(n_classes):
                size += counts[cell, label]
                n_ones += ones[cell * n_classes + label]
            share = n_ones / size
            if 1e-9 < share < 1 - 1e-9:
                gain += 1
                for label in range(n_classes):
                    if counts[cell, label] > 0:
                        expected = share * counts[cell, label]
                        excess = ones[cell * n_classes + label] - expected
                        gain += excess * excess / (expected * (1 - share)) - 1
        gains[i] = gain
