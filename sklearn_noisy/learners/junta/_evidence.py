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

from sklearn_noisy.learners._core import Census, Reals, Training, fisher_log_p
from sklearn_noisy.search import entry_point, lowest_bit, size_penalties

Bits = frozenset[int]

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


class Evidence(Census):
    """Judges sets of bits on one training set, and remembers its verdicts."""

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        self._widths = np.bincount(self.column_of[self.usable])
        n_columns = int(np.count_nonzero(self._widths))
        self._penalties = size_penalties(n_columns, n_columns) + math.log(2)
        self._log_orders = (
            math.lgamma(self.totals.sum() + 1) - special.gammaln(self.totals + 1).sum()
        )
        self._verdicts: dict[Bits, tuple[float, float]] = {}
        self._additions: dict[Bits, list[int]] = {}

    def columns(self, bits: Bits) -> Counter[int]:
        """Count the bits of each input column."""
        return Counter(self.column_of[sorted(bits)].tolist())

    def bits_of(self, columns: Counter[int]) -> Bits:
        """Return all usable bits of some columns."""
        return frozenset(self.usable[np.isin(self.column_of[self.usable], list(columns))].tolist())

    def cells_of(self, bits: Bits) -> tuple[NDArray[np.intp], Reals, NDArray[np.bool_]]:
        """Return the `cells` of a set."""
        return self.cells(self.packed[sorted(bits)])

    def log_p(self, bits: Bits) -> float:
        """Return the corrected log p-value, which is not capped at 0."""
        return min(self.tests(bits))

    def tests(self, bits: Bits) -> tuple[float, float]:
        """Return the corrected log p-values of the table and of the XOR."""
        if not bits:
            return math.inf, math.inf
        if bits not in self._verdicts:
            _, counts, odd = self.cells_of(bits)
            # Under the null, all orders of the labels are equally likely. By Markov's inequality,
            # another distribution makes the actual order 1/p times likelier with chance at most p.
            likelihoods = log_likelihoods(counts, self.totals / self.totals.sum())
            table = math.log(len(STRENGTHS)) - np.logaddexp.reduce(likelihoods) - self._log_orders
            ones = counts[odd].sum(axis=0)
            xor = min(fisher_log_p(self.totals, ones, label) for label in self.contrasted)
            penalty = self._penalty(bits)
            self._verdicts[bits] = table + penalty, xor + math.log(len(self.contrasted)) + penalty
        return self._verdicts[bits]

    def _penalty(self, bits: Bits) -> float:
        """Share the level among sets of columns, and then likewise among the bits of each."""
        columns = self.columns(bits)
        penalty = float(self._penalties[len(columns)])
        for column, used in columns.items():
            width = int(self._widths[column])
            penalty += math.log(math.comb(width, used) * used * (used + 1) * width / (width + 1))
        return penalty

    def additions(self, bits: Bits, count: int = 3) -> list[int]:
        """Return the few bits that tell most within the cells of `bits`."""
        if bits not in self._additions:
            cell, counts, _ = self.cells_of(bits)
            gains = np.empty(len(self.usable))
            places = cell * len(self.totals) + self.labels
            words = self.packed.view(np.int64)
            scratch = np.empty(counts.size)
            _split_gains(words, self.usable, places, self.rows, counts, scratch, gains)
            best = np.argsort(-gains, kind="stable")[:count]
            self._additions[bits] = self.usable[best[gains[best] > 0]].tolist()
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
