"""How well a set of bits explains the labels.

The bits part the rows into cells. A set has two tests against "the label is independent of the
features": one of its whole table, and Fisher's test of its XOR. Each test gets half of alpha, and
divides that among all sets, so the p-value holds however the set was found.

A table may also be read as a smaller table with a parity beside it, which shifts the odds alike in
all cells. That reading has far fewer unknowns, and so finds a weak parity beside strong effects.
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

_MAX_PARITY_ROWS = 2**20  # That reading takes time for each row, and more rows do not need it.
_MIN_LOG_RATIO = 2.0  # A smaller table that tells less alone earns no place beside a parity.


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
        # the number of usable first bits in each column
        self._widths = np.bincount(X.column_of[X.usable], minlength=X.encoder.n_features_in_)
        self._coarse = set(X.coarse_columns.tolist())
        n_columns = len(np.union1d(np.flatnonzero(self._widths), X.coarse_columns))
        self._penalties = size_penalties(n_columns, n_columns) + math.log(2)  # for the two tests
        self._prior = training.totals / training.totals.sum()
        self._log_orders = float(log_orders(training.totals))
        self._columns: dict[BitSet, Counter[int]] = {}
        self._parities: list[BitSet] = []
        self._verdicts: dict[BitSet, Verdict] = {}
        self._latest = _Tally(BitSet(), np.empty((1, 0), np.uint8), training.totals[None])
        self._latest_cells: dict[BitSet, tuple[Cells, Reals]] = {}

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
        if bits not in self._latest_cells:
            X = self.training.X
            cells = group_rows(X.packed[sorted(bits)], X.n_rows)
            self._latest_cells = {bits: (cells, self.training.class_counts(*cells))}
        return self._latest_cells[bits]

    def log_p(self, bits: BitSet) -> float:
        """Return the corrected log p-value."""
        return self.verdict(bits).log_p

    def verdict(self, bits: BitSet) -> Verdict:
        """Return the better of a set's two tests."""
        if not bits:
            return Verdict(math.inf, bits)
        if bits not in self._verdicts:
            tally, totals = self._tally(bits), self.training.totals
            ones, scored = tally.odd_counts(bits).sum(axis=0), self.training.scored_classes
            as_xor = min(fisher_log_p(totals, ones, label) for label in scored)
            as_xor += math.log(len(scored))
            log_ratio, parity = self._log_ratio(tally)
            log_p, parity = (as_xor, bits) if as_xor < -log_ratio else (-log_ratio, parity)
            self._verdicts[bits] = Verdict(log_p + self._penalty(bits), parity)
        return self._verdicts[bits]

    def judge_subsets(self, bits: BitSet, subsets: list[BitSet]) -> list[float]:
        """Return the log p-values of some subsets, with at most one pass over the rows."""
        if any(subset not in self._verdicts for subset in subsets):
            self._count(bits)
        return list(map(self.log_p, subsets))

    def _tally(self, bits: BitSet) -> _Tally:
        self._count(bits)
        return self._latest if bits == self._latest.bits else self._latest.marginal(bits)

    def _count(self, bits: BitSet) -> None:
        """Count a set's cells on the rows, unless they follow from those that were counted last."""
        if not bits <= self._latest.bits:
            cells, counts = self.cells_of(bits)
            patterns = cells.patterns(self.training.X.packed[sorted(bits)])
            self._latest = _Tally(bits, patterns, counts)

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
            # Pay for the choice of the parity's size, and of its columns among the set's.
            log_ratio -= math.log(math.comb(len(columns), size) * size * (size - 1))
            if log_ratio > best[0]:
                best = log_ratio, parity
        return best[0] - math.log(2), best[1]  # Each of the two readings gets half of alpha.

    def _penalty(self, bits: BitSet) -> float:
        """Return the log of the factor that corrects a set's p-value.

        Alpha is divided among sets of columns, and then among the choices of bits in each column.
        All choices of k bits together get a part in proportion to 1 / (k (k + 1)), which adds up to
        1. A coarse column gives half of its part to the choices that have an added split.
        """
        X, columns = self.training.X, self.columns(bits)
        added = X.column_of[[bit for bit in bits if bit >= X.n_first_bits]].tolist()
        penalty = float(self._penalties[len(columns)])
        for column, used in columns.items():
            width, n_added = int(self._widths[column]), added.count(column)
            n_first = used - n_added
            choices = math.comb(width, n_first) * (2 if column in self._coarse else 1)
            if n_added:  # There may then be no first bit, so those count from 0.
                choices *= math.comb(len(X.splits(column)), n_added) * n_added * (n_added + 1)
                penalty += math.log(choices * (n_first + 1) * (n_first + 2))
            else:  # The parts up to k = width add up to only width / (width + 1).
                penalty += math.log(choices * used * (used + 1) * width / (width + 1))
        return penalty
