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
from numpy.typing import NDArray

from sklearn_noisy.learners._core import (
    BitSet,
    Cells,
    Reals,
    TrainingSet,
    fisher_log_p,
    group_rows,
    group_values,
)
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


class _Tally(NamedTuple):
    """The values that some bits have in each of their cells, and the cell's rows by class."""

    bits: BitSet
    patterns: NDArray[np.uint8]  # (n_cells, n_bits), with the bits in ascending order
    counts: Reals

    def values(self, bits: BitSet) -> NDArray[np.uint8]:
        return self.patterns[:, [bit in bits for bit in sorted(self.bits)]]

    def cells(self, bits: BitSet) -> Cells:
        """Group the cells that agree in some of the bits."""
        return group_values(self.values(bits))

    def marginal(self, bits: BitSet) -> "_Tally":
        """Return the tally of some of the bits, without going back to the rows."""
        cells = self.cells(bits)
        return _Tally(bits, self.values(bits)[cells.representatives()], cells.add_up(self.counts))

    def odd_counts(self, parity: BitSet) -> Reals:
        """Return the counts of the cells in which a parity is 1, with 0 for the others."""
        return self.counts * np.bitwise_xor.reduce(self.values(parity), axis=1)[:, None]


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
        self._latest = _Tally(BitSet(), np.empty((1, 0), np.uint8), training.totals[None])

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
            tally, training = self._tally(bits), self.training
            log_ratio, parity = self._log_ratio(tally)
            ones, scored = tally.odd_counts(bits).sum(axis=0), training.scored_classes
            xor = min(fisher_log_p(training.totals, ones, label) for label in scored)
            xor, penalty = xor + math.log(len(scored)), self._penalty(bits)
            is_xor = xor < -log_ratio
            self._verdicts[bits] = Verdict(
                min(xor, -log_ratio) + penalty, bits if is_xor else parity
            )
        return self._verdicts[bits]

    def _tally(self, bits: BitSet) -> _Tally:
        """Count a set's cells. Pruning asks for many subsets of the set that was counted last."""
        if bits <= self._latest.bits:
            return self._latest.marginal(bits)
        cells, counts = self.cells_of(bits)
        self._latest = _Tally(bits, cells.patterns(self.training.X.packed[sorted(bits)]), counts)
        return self._latest

    def _log_ratio(self, tally: _Tally) -> tuple[float, BitSet]:
        """Return a table's best likelihood ratio, and the parity that it sets apart, if any."""
        bits, _, counts = tally
        whole_table = log_marginal_likelihood(counts, self._prior) + self._log_orders
        best, columns = (whole_table, BitSet()), self.columns(bits)
        if len(columns) < 3 or counts.sum() > _MAX_PARITY_ROWS:
            return best
        for parity in self._parities:
            if not parity < bits or any(columns[column] > 1 for column in self.columns(parity)):
                continue
            rest, size = tally.marginal(bits - parity), len(parity)
            log_ratio = self._log_ratio(rest)[0]
            if log_ratio < _MIN_LOG_RATIO:
                continue
            ones = tally.cells(rest.bits).add_up(tally.odd_counts(parity))
            log_ratio += parity_log_ratio(rest.counts, ones, self.training.scored_classes)
            log_ratio -= math.log(math.comb(len(columns), size) * size * (size - 1))
            if log_ratio > best[0]:
                best = log_ratio, parity
        return best[0] - math.log(2), best[1]  # The two readings halve the level.

    def _penalty(self, bits: BitSet) -> float:
        """Divide the level among sets of columns, and then likewise among the bits of each.

        A column to which bits can be added gives half of its part to the sets that have some.
        """
        X, columns = self.training.X, self.columns(bits)
        added = X.column_of[[bit for bit in bits if bit >= X.n_first_bits]].tolist()
        penalty = float(self._penalties[len(columns)])
        for column, used in columns.items():
            width, n_added = int(self._widths[column]), added.count(column)
            choices = math.comb(width, used - n_added) * (1 + (column in self._coarse))
            if n_added:
                n_first = used - n_added
                choices *= math.comb(len(X.splits(column)), n_added) * n_added * (n_added + 1)
                penalty += math.log(choices * (n_first + 1) * (n_first + 2))
            else:
                penalty += math.log(choices * used * (used + 1) * width / (width + 1))
        return penalty
