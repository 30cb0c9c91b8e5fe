"""The search for the set of bits with the lowest corrected p-value.

A junta correlates with some parity of its columns. The parity search proposes one, single adds,
drops and swaps improve the set, and the search goes on in what its table leaves unexplained.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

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

# Fractions of the budget. Only the first parity is worth a long search. The later ones shrink
# further as the table's error falls: fewer rows are left to search, and there is less to gain.
_FIRST_FRACTION = 0.975
_FLUKE_FRACTION = 0.4  # of what is left, after a find that is only just significant
_RESIDUAL_FRACTION = 0.04
_MINOR_FRACTION = 0.01
_MIN_UNEXPLAINED = 0.25  # Searches shrink no further, as a rare class leaves few errors anyway.
_MAX_SEARCHED_CELLS = 32  # With more, setting up the searches would take all of their effort.
_N_WEAK_SEEDS = 4  # Each costs a climb, and lower ranks are mostly chance.
_FIRM_LOG_LEVEL = -30.0  # Whatever could displace so firm a column is cheap to find.
_AMPLE_LOG_LEVEL = -300.0  # Evidence beyond this needs only a portion of the rows.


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
        return self.evidence.log_p(self.best) <= self.log_alpha

    def run(self) -> JuntaReport:
        """Search, and report on the last look at all rows."""
        coverage, level, left_out = self._find_first(), self.log_alpha, None
        rows = f"the {np.count_nonzero(self.X.sample_weight)} training rows"
        while self.significant:
            is_last = self.searcher.exhausted  # One more search then says what it would need.
            if not is_last and (self._adopt_levels() or self._adopt(self._search_cells())):
                continue
            strong, weak, level = self._search_residuals()
            coverage, left_out = self.searcher.coverage(), strong[0] if strong else None
            if not (self._adopt(strong) or self._adopt_beside(weak)):
                break
            if is_last:
                coverage, left_out = Coverage(False, {}, coverage.max_time_needed), None
                break
        if self.significant:
            rows = f"what the table leaves unexplained in {rows}"
        report = vars(self.searcher.report(*coverage, rows=rows))
        report["found"] = level < self.log_alpha or left_out is not None
        name = None if left_out is None else xor_formula(self.X.encoder, left_out.bits)
        return JuntaReport(**report, left_out=name)

    def _find_first(self) -> Coverage:
        searcher, contrasts = self.searcher, self.training.contrasts
        level = self.log_alpha - math.log(2 * len(self.training.scored_classes))
        self._adopt_levels()
        while not self.significant:
            strong, weak = self._search(
                contrasts(), _FIRST_FRACTION * searcher.left, level, stop="first"
            )
            self._adopt(strong)
            if not self.significant:  # A table can be significant although none of its parities is.
                self._adopt(weak)
            if searcher.exhausted or not strong:
                break
            level = strong[0].log_p_value - 1  # The two corrections differ a little.
        return searcher.coverage()

    def _search(
        self, contrasts: Iterable[Contrast], effort: float, level: float, **changes: Any
    ) -> tuple[list[Parity], list[Parity]]:
        """Return the best parity if it is significant at this log level, and the next few."""
        changes.setdefault("n_contrasts", len(self.training.scored_classes))
        changes |= {"alpha": math.exp(level), "top": _N_WEAK_SEEDS, "keep_weak": True}
        found = self.searcher.search(self.X.bit_matrix, contrasts, effort, **changes)
        n_strong = int(bool(found) and found[0].log_p_value <= level)
        return found[:n_strong], found[n_strong:_N_WEAK_SEEDS]

    def _search_cells(self) -> list[Parity]:
        """Look in each mixed cell for a parity of the columns that there is still room for."""
        room = self.r - len(self.evidence.columns(self.best))
        if min(room, len(self.X.usable)) < 2:  # Single columns have been tried.
            return []
        (cell, _), counts = self.evidence.cells_of(self.best)
        # No p-value in a cell is below the chance of the one order that its labels have.
        most_evidence = log_orders(counts)
        needed = size_penalties(len(self.X.usable), 2)[2] - self.log_alpha
        mixed = np.argsort(-most_evidence, kind="stable")[:_MAX_SEARCHED_CELLS]
        mixed = mixed[most_evidence[mixed] > needed]
        labels, weights = self.training.labels, self.X.counts
        contrasts = (Contrast(labels == counts[k].argmax(), weights * (cell == k)) for k in mixed)
        effort = _MINOR_FRACTION * self._unexplained(counts) * self.searcher.budget
        changes: dict[str, Any] = {"n_contrasts": len(mixed), "r": room, "verbose": 0}
        return self.searcher.search(self.X.bit_matrix, contrasts, effort, **changes)

    def _search_residuals(self) -> tuple[list[Parity], list[Parity], float]:
        """Look in all cells at once. In a full table, a find must be worth a column's place."""
        evidence, searcher, level = self.evidence, self.searcher, self.log_alpha
        (cell, _), counts = evidence.cells_of(self.best)
        if len(evidence.columns(self.best)) == self.r:
            rest = min(0.0, *map(evidence.log_p, self.climber.without_a_column(self.best)))
            # Thinning the rows may halve a parity's evidence.
            level = min(level, (evidence.log_p(self.best) - rest) / 2)
        fraction = _MINOR_FRACTION if level < _FIRM_LOG_LEVEL else _RESIDUAL_FRACTION
        effort = fraction * self._unexplained(counts) * searcher.budget
        # A table that is barely significant may be a fluke, with the true parity still to find.
        doubt = math.exp(evidence.log_p(self.best) - self.log_alpha)
        effort = max(effort, _FLUKE_FRACTION * doubt * searcher.left)
        # Evidence grows with the rows, so a portion of them shows what is that strong.
        portion = _AMPLE_LOG_LEVEL / min(level, _AMPLE_LOG_LEVEL)
        chances = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        contrasts = self.training.unexplained(cell, chances, portion)
        return *self._search(contrasts, effort, portion * level), level

    def _unexplained(self, counts: Reals) -> float:
        """Return a table's errors as a fraction of those of the commonest class."""
        total, totals = counts.sum(), self.training.totals
        return max(_MIN_UNEXPLAINED, (total - counts.max(axis=1).sum()) / (total - totals.max()))

    def _adopt(self, parities: list[Parity]) -> bool:
        """Try each parity alone and beside the best set, and tell whether that has improved."""
        before, climber = self.best, self.climber
        for bits in (frozenset(parity.bits) for parity in parities):
            self.evidence.consider(bits)
            self._climb_from([bits, self.best | bits, climber.whole_columns(bits)])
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
        found = self.climber.candidates.splits(self.best, self.X.level_columns.tolist())
        return self._improve([self.best | {bit} for bit in found])

    def _improve(self, sets: list[BitSet]) -> bool:
        """Climb on from the best of these sets, if it is better already."""
        start, log_p = self.climber.best_of(sets), self.evidence.log_p
        if is_better := log_p(start) < log_p(self.best):
            self.best = self.climber.climb(start)
        return is_better

    def _climb_from(self, sets: list[BitSet]) -> None:
        reached = self.climber.climb(self.climber.best_of(sets))
        self.best = min(self.best, reached, key=self.evidence.log_p)
