"""The search for the set of bits with the lowest corrected p-value.

A junta correlates with some parity of its columns. The parity search proposes one, single adds,
drops and swaps improve the set, and the search goes on in what its table leaves unexplained.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy.learners._core import (
    BitSet,
    Contrast,
    Coverage,
    Reals,
    Searcher,
    xor_formula,
)
from sklearn_noisy.learners.junta._climb import Climber
from sklearn_noisy.learners.junta._evidence import Evidence
from sklearn_noisy.learners.junta._likelihoods import log_orders
from sklearn_noisy.search import Parity, SearchReport, size_penalties

# Fractions of the budget. Only the first parity is worth a long search.
_FIRST_FRACTION = 0.975
_FLUKE_FRACTION = 0.4  # of what is left, after a find that is only just significant
_RESIDUAL_FRACTION = 0.04
_MINOR_FRACTION = 0.01  # for the searches within cells, and for those of strong parities only
# The last two shrink with the table's errors, as there is less to gain, but by no more than this
# factor: a rare class leaves few errors anyway.
_MIN_UNEXPLAINED = 0.25
_MAX_SEARCHED_CELLS = 32  # With more, setting up the searches would take all of their effort.
_N_SEEDS = 4  # parities taken from a search. Each costs a climb, and lower ranks are mostly chance.
_QUICK_SCAN = 1e10  # parities times rows, which take a few milliseconds
_STRONG_LOG_P = -30.0  # A parity with a lower log p-value is cheap to find.
_AMPLE_LOG_P = -300.0  # One with a still lower one shows on a portion of the rows.


@dataclass(frozen=True)
class JuntaReport(SearchReport):
    """A `SearchReport` that also names a significant parity for which the table has no place."""

    left_out: str | None = None

    def __str__(self) -> str:
        if self.left_out is None:
            return super().__str__()
        return (
            f"On {self.rows}, {self.left_out} is still significant, but it does not earn a place "
            "in the table. A larger r or BoostedParityClassifier may take it in."
        )


class _Finds(NamedTuple):
    """What a search for parities below some log p-value gave."""

    log_alpha: float
    strong: list[Parity]  # the best, if it passed
    weak: list[Parity]  # the next few
    coverage: Coverage


class JuntaSearch:
    """One fit's search. `best` is the best set so far, significant or not."""

    def __init__(self, evidence: Evidence, searcher: Searcher, r: int, alpha: float) -> None:
        self.evidence, self.searcher, self.r = evidence, searcher, r
        self.training, self.X = evidence.training, evidence.training.X
        self.log_alpha = math.log(alpha)
        self.climber = Climber(evidence, r, self.log_alpha, searcher.out_of_time)
        self.best: BitSet = frozenset()

    @property
    def significant(self) -> bool:
        """Whether the best set is significant."""
        return self.evidence.log_p(self.best) <= self.log_alpha

    @property
    def _room(self) -> int:
        """The number of columns that the table can still take."""
        return self.r - len(self.evidence.columns(self.best))

    def run(self) -> JuntaReport:
        """Find the best set, and report what the last search of all rows showed."""
        rows = f"the {np.count_nonzero(self.X.sample_weight)} training rows"
        self._find_first()
        if not self.significant:
            return JuntaReport(**vars(self.searcher.report(*self.searcher.coverage(), rows=rows)))
        last = self._extend()
        rows = f"what the table leaves unexplained in {rows}"
        report = vars(self.searcher.report(*last.coverage, rows=rows))
        report["found"] = last.log_alpha < self.log_alpha or bool(last.strong)
        left_out = xor_formula(self.X.encoder, last.strong[0].bits) if last.strong else None
        return JuntaReport(**report, left_out=left_out)

    def _find_first(self) -> None:
        """Search the labels themselves, until some set is significant or none can be found."""
        # A set's XOR gets half of alpha, and the classes share that.
        log_alpha = self.log_alpha - math.log(2 * len(self.training.scored_classes))
        self._adopt_levels()
        while not self.significant:
            effort = _FIRST_FRACTION * self.searcher.left
            finds = self._search(self.training.contrasts(), effort, log_alpha, stop="first")
            self._adopt(finds.strong)
            if not self.significant:  # A table can be significant although none of its parities is.
                self._adopt(finds.weak)
            if self.searcher.exhausted or not finds.strong:
                break
            # The search corrects p-values a little less than `Evidence` does, so ask for more.
            log_alpha = finds.strong[0].log_p_value - 1

    def _extend(self) -> _Finds:
        """Search what the table leaves unexplained until that no longer improves it."""
        while True:
            is_last = self.searcher.exhausted  # One more search then says what it would need.
            if not is_last and (self._adopt_levels() or self._adopt(self._search_cells())):
                continue
            before, finds = self.best, self._adopt_from_residuals()
            if self.best == before:
                return finds
            if is_last:  # That search was of an older table, so it has ruled nothing out.
                coverage = Coverage(False, {}, finds.coverage.max_time_needed)
                return finds._replace(strong=[], coverage=coverage)

    def _search(
        self, contrasts: Iterable[Contrast], effort: float, log_alpha: float, **changes: Any
    ) -> _Finds:
        """Search each class against the rest for a parity with at most this log p-value."""
        found = self.searcher.search(
            self.X.bit_matrix,
            contrasts,
            effort,
            n_contrasts=len(self.training.scored_classes),
            alpha=math.exp(log_alpha),
            top=_N_SEEDS,
            keep_weak=True,
            **changes,
        )
        n_strong = int(bool(found) and found[0].log_p_value <= log_alpha)
        strong, weak = found[:n_strong], found[n_strong:_N_SEEDS]
        return _Finds(log_alpha, strong, weak, self.searcher.coverage())

    def _search_cells(self) -> list[Parity]:
        """Look in each mixed cell for a parity of the columns that there is still room for."""
        if min(self._room, len(self.X.usable)) < 2:  # The climb has tried single columns.
            return []
        (cell, _), counts = self.evidence.cells_of(self.best)
        # No p-value in a cell is below the chance of the one order that its labels have.
        most_evidence = log_orders(counts)
        needed = size_penalties(len(self.X.usable), 2)[2] - self.log_alpha
        mixed = np.argsort(-most_evidence, kind="stable")[:_MAX_SEARCHED_CELLS]
        mixed = mixed[most_evidence[mixed] > needed]
        labels, weights = self.training.labels, self.X.counts
        contrasts = (Contrast(labels == counts[k].argmax(), weights * (cell == k)) for k in mixed)
        effort = self._effort(_MINOR_FRACTION, counts)
        return self.searcher.search(
            self.X.bit_matrix, contrasts, effort, n_contrasts=len(mixed), r=self._room, verbose=0
        )

    def _adopt_from_residuals(self) -> _Finds:
        """Search all cells at once, and try what is found.

        A parity with more columns than there is room for must displace one, and so be stronger than
        that. Such parities are much cheaper to rule out than all significant ones.
        """
        before, to_displace = self.best, self._log_p_to_displace()
        if not self._room:
            return self._adopt_residual(self.r, to_displace)
        size = max(self._room, self._longest_quick_size())
        if size == self.r or to_displace > _STRONG_LOG_P:
            return self._adopt_residual(self.r, self.log_alpha)
        short = self._adopt_residual(size, self.log_alpha)
        if self.best != before or short.strong:
            return short
        long = self._adopt_residual(self.r, to_displace)
        return long._replace(coverage=_joined(short.coverage, long.coverage, size))

    def _log_p_to_displace(self) -> float:
        """Return the log p-value that a parity needs to be worth the table's weakest column."""
        log_p = self.evidence.log_p
        rest = min(0.0, *map(log_p, self.climber.without_a_column(self.best)))
        # Thinning the rows may halve a parity's evidence.
        return min(self.log_alpha, (log_p(self.best) - rest) / 2)

    def _longest_quick_size(self) -> int:
        """Return the size, at most `r`, up to which trying every parity takes next to no time."""
        n_bits, n_rows = len(self.X.usable), self.training.totals.sum()
        slow = (
            size for size in range(self.r) if math.comb(n_bits, size + 1) * n_rows > _QUICK_SCAN
        )
        return next(slow, self.r)

    def _adopt_residual(self, size: int, log_alpha: float) -> _Finds:
        """Search rows that are thinned until the table explains nothing, and try what is found."""
        (cell, _), counts = self.evidence.cells_of(self.best)
        fraction = _MINOR_FRACTION if log_alpha < _STRONG_LOG_P else _RESIDUAL_FRACTION
        # A table that is barely significant may be a fluke, with the true parity still to find.
        doubt = math.exp(self.evidence.log_p(self.best) - self.log_alpha)
        effort = max(self._effort(fraction, counts), _FLUKE_FRACTION * doubt * self.searcher.left)
        # Evidence grows in proportion to the rows.
        portion = _AMPLE_LOG_P / min(log_alpha, _AMPLE_LOG_P)
        chances = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        contrasts = self.training.unexplained(cell, chances, portion)
        finds = self._search(contrasts, effort, portion * log_alpha, r=size)
        if not self._adopt(finds.strong):
            self._adopt_beside(finds.weak)
        return finds

    def _effort(self, fraction: float, counts: Reals) -> float:
        """Return a fraction of the budget, times the fraction of the errors that a table leaves."""
        total, totals = counts.sum(), self.training.totals
        unexplained = (total - counts.max(axis=1).sum()) / (total - totals.max())
        return fraction * max(_MIN_UNEXPLAINED, unexplained) * self.searcher.budget

    def _adopt(self, parities: list[Parity]) -> bool:
        """Climb from each parity, alone or beside the best set. Tell whether that has improved."""
        before, climber = self.best, self.climber
        for bits in (frozenset(parity.bits) for parity in parities):
            self.evidence.consider(bits)
            start = climber.best_of([bits, self.best | bits, climber.whole_columns(bits)])
            if start != self.best:  # That has been climbed from already.
                self.best = min(self.best, climber.climb(start), key=self.evidence.log_p)
        return self.best != before

    def _adopt_beside(self, parities: list[Parity]) -> bool:
        """Try parities that thinned rows only hint at, on all rows and beside the best set."""
        sets, log_p = [], self.evidence.log_p
        for bits in (frozenset(parity.bits) for parity in parities):
            self.evidence.consider(bits)
            sets.append(self.best | bits)
        return self._improve([bits for bits in sets if log_p(bits) < log_p(self.best)])

    def _adopt_levels(self) -> bool:
        """Try the levels and thresholds that no first bit shows, in columns that have many."""
        if not len(self.X.level_columns):
            return False
        best, columns = self.best, self.X.level_columns.tolist()
        sets = [best | splits for splits in self.climber.candidates.splits(best, columns)]
        if sets and (used := [c for c in columns if c in self.evidence.columns(best)]):
            # Many levels may each gain a little, and a climb after each would take long.
            sets.append(self.climber.add_cuts(best, used, tolerance=0.0))
        return self._improve(sets)

    def _improve(self, sets: list[BitSet]) -> bool:
        """Climb on from the best of these sets, if it is better already."""
        start, log_p = self.climber.best_of(sets), self.evidence.log_p
        if is_better := log_p(start) < log_p(self.best):
            self.best = self.climber.climb(start)
        return is_better


def _joined(short: Coverage, long: Coverage, size: int) -> Coverage:
    """Combine what one search showed up to `size` with what another showed of longer parities."""
    ruled_out = short.ruled_out | {s: error for s, error in long.ruled_out.items() if s > size}
    needed = max(filter(None, (short.max_time_needed, long.max_time_needed)), default=None)
    return Coverage(short.complete and long.complete, ruled_out, needed)
