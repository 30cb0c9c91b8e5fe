"""Cuts and levels for a parity, chosen by the labels where the encoder's first bits lose values."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import (
    Contrast,
    EncodedTable,
    Reals,
    fisher_log_p,
    log_likelihoods,
    parity_values,
)
from sklearn_noisy.learners._counting import ClassCounter
from sklearn_noisy.search import Clock, Parity, size_penalties

# A step must lower the log of the p-value by this much, as less may be rounding. One that adds a
# bit must do more, because one of many rare levels always improves a real parity a little.
_MIN_GAIN, _MIN_GAIN_TO_ADD = 0.01, 5.0


def log_correction(X: EncodedTable, r: int | None, bits: Iterable[int], n_new: int = 0) -> float:
    """Return the log of the factor that corrects a parity's p-value for all that could be tried.

    Parities of first bits leave ``1 / (r + 1)`` of alpha unspent. The others share that, as if each
    first bit had a twin that stands for all splits of its column. The parity may have `n_new`
    further splits besides `bits`, whose surcharges the caller must add.
    """
    bits, n_usable = list(bits), len(X.usable)
    if not n_new and max(bits) < X.n_first_bits:
        return size_penalties(n_usable, len(bits))[-1]
    by_size = size_penalties(2 * X.n_first_bits, len(bits) + n_new)
    return by_size[-1] + X.surcharges[bits].sum() + math.log(min(r or n_usable, n_usable) + 1)


class _Step(NamedTuple):
    """A parity of the bits `kept` and, if given, of one split of a column."""

    log_p_value: float
    kept: tuple[int, ...]
    split: tuple[int, int] | None = None  # the column, and the index among its splits


class CutSearch:
    """Improves parities, one split at a time, for as long as their corrected p-values fall."""

    def __init__(self, X: EncodedTable, contrast: Contrast, r: int | None, clock: Clock) -> None:
        self.X, self.r, self.clock = X, r, clock
        self.positive, self.weights = contrast
        self.totals: NDArray = np.bincount(self.positive, self.weights, 2)

    def improve(self, found: list[Parity], alpha: float) -> list[Parity]:
        """Rank these parities with their cuts moved, and the levels that are significant alone."""
        if not self.totals.all():
            return found
        alone = self._with_a_split((), self.X.level_columns)
        levels = [self._take(step) for step in alone if step.log_p_value <= math.log(min(alpha, 1))]
        # A parity at chance has no cut to find. Adding a bit is slow, so only the best tries it.
        moved = ranked(self._climb(p) if p.log_p_value < 0 else p for p in [*found, *levels])
        return ranked([*moved, *(self._climb(best, may_add=True) for best in moved[:1])])

    def _climb(self, parity: Parity, may_add: bool = False) -> Parity:
        while not self.clock.expired and (steps := list(self._steps(parity, may_add))):
            best = min(steps, key=lambda step: step.log_p_value)
            if best.log_p_value > parity.log_p_value - _MIN_GAIN:
                break
            parity = self._take(best)
        return parity

    def _steps(self, parity: Parity, may_add: bool) -> Iterator[_Step]:
        """Yield the parity with a bit moved, dropped or added."""
        X, (bits, log_p) = self.X, parity
        for bit in bits:
            rest = tuple(other for other in bits if other != bit)
            if X.column_of[bit] in X.coarse_columns:
                yield from self._with_a_split(rest, X.column_of[[bit]])
            if rest and max(bits) >= X.n_first_bits:  # The bit may have made up for a rough cut.
                ones: NDArray = np.bincount(self.positive, self.weights * self._values(rest), 2)
                yield _Step(self._log_p(ones) + log_correction(X, self.r, rest), rest)
        if may_add and len(bits) < (self.r or math.inf):
            columns = np.union1d(X.level_columns, self._column_of_errors(bits))
            longer = self._with_a_split(bits, np.intersect1d(columns, X.coarse_columns))
            yield from (step for step in longer if step.log_p_value < log_p - _MIN_GAIN_TO_ADD)

    def _with_a_split(self, kept: tuple[int, ...], columns: NDArray[np.intp]) -> Iterator[_Step]:
        """Yield the XOR of some bits with the best split of each column, while there is time."""
        values = self._values(kept)
        before = np.bincount(self.positive, self.weights * values, 2)
        changes = np.where(values, -self.weights, self.weights)
        for column in columns.tolist():
            if not self.clock.expired and len(splits := self.X.splits(column)):
                ones = before + splits.sums(changes, self.positive, 2)
                best = _likeliest(ones, self.totals)
                price = log_correction(self.X, self.r, kept, n_new=1) + splits.surcharge
                yield _Step(self._log_p(ones[best]) + price, kept, (column, best))

    def _column_of_errors(self, bits: tuple[int, ...]) -> NDArray[np.intp]:
        """Return the column whose first bits best tell where a parity is wrong."""
        X, counter = self.X, ClassCounter(self._values(bits) != self.positive, self.weights)
        ones = counter.count(counter.lay_out(X.packed[: X.n_first_bits]) & counter.every_row)
        return X.column_of[[_likeliest(ones, counter.count(counter.every_row))]]

    def _take(self, step: _Step) -> Parity:
        bits = set(step.kept)
        if step.split:
            column, index = step.split
            bits ^= {self.X.add_split(self.X.splits(column), index)}
        by_column = sorted(bits, key=lambda bit: (self.X.column_of[bit], bit))
        return Parity(tuple(by_column), step.log_p_value)

    def _values(self, bits: tuple[int, ...]) -> NDArray[np.uint8]:
        return parity_values(self.X.packed[list(bits)], self.X.n_rows)

    def _log_p(self, ones: Reals) -> float:
        return fisher_log_p(self.totals, ones.clip(0, self.totals), 1)


def _likeliest(ones: Reals, totals: Reals) -> int:
    """Return the condition that best parts two classes, given their rows where each one holds."""
    return int(np.argmax(log_likelihoods(ones.clip(0)) + log_likelihoods((totals - ones).clip(0))))


def ranked(parities: Iterable[Parity]) -> list[Parity]:
    """Sort parities by p-value, and keep each only once."""
    distinct: dict[tuple[int, ...], Parity] = {}
    for parity in sorted(parities, key=lambda parity: parity.log_p_value):
        distinct.setdefault(parity.bits, parity)
    return list(distinct.values())
