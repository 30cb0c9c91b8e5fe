"""How well a set of bits explains the labels.

The bits split the rows into cells. A set has two tests against "the label is independent of the
features": one of its whole table, and Fisher's test of its XOR. Each gets half of the significance
level, and divides it among all sets. So the p-value holds however the set was found. The table may
also be read as a smaller table and a parity beside it, which has far fewer unknowns.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.learners._core import BitSet, Cells, Reals, TrainingSet, fisher_log_p, group_rows
from sklearn_noisy.learners.junta._likelihoods import (
    log_marginal_likelihood,
    log_orders,
    parity_log_ratio,
)
from sklearn_noisy.search import size_penalties

_MAX_PARITY_ROWS = 2**20  # Its test takes time for each row, and so many can afford the table.
_MIN_LOG_RATIO = 2.0  # Columns that tell less alone never earn a place beside a parity.


class Verdict(NamedTuple):
    """A set's corrected log p-value, not capped at 0, and the bits that act as one XOR in it."""

    log_p: float
    parity: BitSet


class Evidence:
    """Judges sets of bits on one training set, and remembers its verdicts."""

    def __init__(self, training: TrainingSet) -> None:
        self.training, X = training, training.X
        self._widths = np.bincount(X.column_of[X.usable], minlength=X.encoder.n_features_in_)
        self._coarse = set(X.coarse_columns.tolist())
        self._n_columns = len(np.union1d(np.flatnonzero(self._widths), X.coarse_columns))
        self._penalties = size_penalties(self._n_columns, self._n_columns) + math.log(2)
        self._prior = training.totals / training.totals.sum()
        self._log_orders = float(log_orders(training.totals))
        self._columns: dict[BitSet, Counter[int]] = {}
        self._parities: list[BitSet] = []
        self._verdicts: dict[BitSet, Verdict] = {}

    def consider(self, parity: BitSet) -> None:
        """From now on, also read the sets that hold this parity as a table beside it."""
        if len(parity) > 1 and parity not in self._parities:
            self._parities.append(parity)
            self._verdicts = {bits: v for bits, v in self._verdicts.items() if not parity < bits}

    def columns(self, bits: BitSet) -> Counter[int]:
        """Count the bits of each input column."""
        if bits not in self._columns:
            self._columns[bits] = Counter(self.training.X.column_of[sorted(bits)].tolist())
        return self._columns[bits]

    def cells_of(self, bits: BitSet) -> tuple[Cells, Reals]:
        """Group the rows by a set's bits, and count each cell's classes."""
        X = self.training.X
        cells = group_rows(X.packed[sorted(bits)], X.n_rows)
        return cells, self.training.class_counts(*cells)

    def log_p(self, bits: BitSet) -> float:
        """Return the corrected log p-value."""
        return self.verdict(bits).log_p

    def verdict(self, bits: BitSet) -> Verdict:
        """Return the better of a set's two tests."""
        if not bits:
            return Verdict(math.inf, bits)
        if bits not in self._verdicts:
            (cells, counts), training = self.cells_of(bits), self.training
            patterns = cells.patterns(training.X.packed[sorted(bits)])
            log_ratio, parity = self._log_ratio(bits, patterns, counts)
            ones, scored = patterns.sum(axis=1) % 2 @ counts, training.scored_classes
            xor = min(fisher_log_p(training.totals, ones, label) for label in scored)
            xor, penalty = xor + math.log(len(scored)), self._penalty(bits)
            is_xor = xor < -log_ratio
            self._verdicts[bits] = Verdict(
                min(xor, -log_ratio) + penalty, bits if is_xor else parity
            )
        return self._verdicts[bits]

    def _log_ratio(self, bits: BitSet, patterns: np.ndarray, counts: Reals) -> tuple[float, BitSet]:
        """Return a table's best likelihood ratio, and the parity that it sets apart, if any."""
        whole_table = log_marginal_likelihood(counts, self._prior) + self._log_orders
        best, columns = (whole_table, BitSet()), self.columns(bits)
        if len(columns) < 3 or counts.sum() > _MAX_PARITY_ROWS:
            return best
        for parity in self._parities:
            if not parity < bits or any(columns[column] > 1 for column in self.columns(parity)):
                continue
            inside = np.array([bit in parity for bit in sorted(bits)])
            cells = group_rows(pack_columns(patterns[:, ~inside]), len(patterns))
            rest = patterns[cells.representatives()][:, ~inside]
            halves = np.zeros((2, cells.n_cells, counts.shape[1]))
            np.add.at(halves, (patterns[:, inside].sum(axis=1) % 2, cells.of_row), counts)
            whole, size = halves.sum(axis=0), len(parity)
            log_ratio = self._log_ratio(bits - parity, rest, whole)[0]
            if log_ratio < _MIN_LOG_RATIO:
                continue
            log_ratio += parity_log_ratio(whole, halves[1], self.training.scored_classes)
            log_ratio -= math.log(math.comb(len(columns), size) * size * (size - 1))
            if log_ratio > best[0]:
                best = log_ratio, parity
        return best[0] - math.log(2), best[1]  # The two readings halve the level.

    def _penalty(self, bits: BitSet) -> float:
        """Divide the level among sets of columns, and then likewise among the bits of each.

        A column to which bits can be added gives half of its part to the sets that have some.
        """
        X, columns = self.training.X, self.columns(bits)
        added = self.columns(frozenset(bit for bit in bits if bit >= X.n_first_bits))
        penalty = float(self._penalties[len(columns)])
        for column, used in columns.items():
            width, n_added = int(self._widths[column]), added[column]
            choices = math.comb(width, used - n_added) * (1 + (column in self._coarse))
            if n_added:
                n_first = used - n_added
                choices *= math.comb(len(X.splits(column)), n_added) * n_added * (n_added + 1)
                penalty += math.log(choices * (n_first + 1) * (n_first + 2))
            else:
                penalty += math.log(choices * used * (used + 1) * width / (width + 1))
        return penalty
