"""The search for the set of bits with the lowest corrected p-value.

A junta correlates with some parity of its columns. The parity search proposes one, single adds,
drops and swaps improve the set, and the search goes on in what its table leaves unexplained.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import special

from sklearn_noisy.learners._core import BitSet, Contrast, Searcher, truth_table_bits
from sklearn_noisy.learners.junta._evidence import Evidence
from sklearn_noisy.search import Parity, SearchReport

MAX_TABLE_SIZE = 2**22  # cells times classes

# Fractions of the budget. Only the first parity is worth a long search.
_FIRST_FRACTION = 0.975
_RESIDUAL_FRACTION = 0.1
_MINOR_FRACTION = 0.025
_MAX_SEARCHED_CELLS = 32
_N_WEAK_SEEDS = 4
_LOOKAHEAD = 4
_FIRM_LOG_LEVEL = -30.0  # Whatever could displace so firm a column is cheap to find.
_AMPLE_LOG_LEVEL = -300.0


class JuntaSearch:
    """One fit's search. `best` is the best set so far, significant or not."""

    def __init__(self, evidence: Evidence, searcher: Searcher, r: int, alpha: float) -> None:
        self.evidence, self.searcher, self.r = evidence, searcher, r
        self.training, self.X = evidence.training, evidence.X
        self.log_alpha = math.log(alpha)
        self.best: BitSet = frozenset()

    @property
    def significant(self) -> bool:
        return self.evidence.log_p(self.best) <= self.log_alpha

    def run(self) -> SearchReport:
        """Search, and report on the last look at all rows."""
        coverage = self._find_first()
        improved = self.significant
        while improved:
            if self.searcher.exhausted:
                coverage = False, {}
                break
            if not self._adopt(self._search_cells()):
                found = self._search_residuals()
                coverage = self.searcher.coverage()
                improved = self._adopt(found)
        return self.searcher.report(*coverage)

    def _find_first(self) -> tuple[bool, dict[int, float]]:
        searcher, labels = self.searcher, self.training.scored_classes
        level = self.log_alpha - math.log(2 * len(labels))
        while True:
            effort = _FIRST_FRACTION * searcher.left
            found = self._search(
                self.training.contrasts(), effort, stop="first", alpha=math.exp(level)
            )
            coverage = searcher.coverage()
            self._adopt(found)
            if self.significant or searcher.exhausted or not found:
                break
            level = found[0].log_p_value - 1  # The two corrections differ a little.
        if not self.significant and not searcher.exhausted:
            # A table can be significant although none of its parities is.
            effort = _RESIDUAL_FRACTION * searcher.budget
            found = self._search(
                self.training.contrasts(), effort, top=_N_WEAK_SEEDS, alpha=math.inf, verbose=0
            )
            self._adopt(found[:_N_WEAK_SEEDS])
        return coverage

    def _search(self, contrasts: Iterable[Contrast], effort: float, **changes: Any) -> list[Parity]:
        changes.setdefault("n_contrasts", len(self.training.scored_classes))
        return self.searcher.search(self.X.packed, contrasts, effort, **changes)

    def _search_cells(self) -> list[Parity]:
        """Look in each mixed cell for a parity of the columns that there is still room for."""
        evidence, searcher = self.evidence, self.searcher
        room = self.r - len(evidence.columns(self.best))
        if room < 2:  # Single columns have been tried.
            return []
        (cell, _), counts = evidence.cells_of(self.best)
        entropies = special.entr(counts).sum(axis=1) - special.entr(counts.sum(axis=1))
        mixed = np.argsort(-entropies, kind="stable")[:_MAX_SEARCHED_CELLS]
        mixed = mixed[entropies[mixed] > -self.log_alpha]
        contrasts = (
            Contrast(
                self.training.labels == counts[place].argmax(), self.X.counts * (cell == place)
            )
            for place in mixed
        )
        return self._search(
            contrasts, _MINOR_FRACTION * searcher.budget, n_contrasts=len(mixed), r=room, verbose=0
        )

    def _search_residuals(self) -> list[Parity]:
        """Look in all cells at once. In a full table, a find must be worth a column's place."""
        evidence, searcher = self.evidence, self.searcher
        effort, level = _RESIDUAL_FRACTION * searcher.budget, self.log_alpha
        if len(evidence.columns(self.best)) == self.r:
            rest = min(0.0, *map(evidence.log_p, self._without_a_column(self.best)))
            # Thinning the rows may halve a parity's evidence.
            level = min(level, (evidence.log_p(self.best) - rest) / 2)
        if level < _FIRM_LOG_LEVEL:
            effort = _MINOR_FRACTION * searcher.budget
        elif evidence.log_p(self.best) > 2 * self.log_alpha:  # It may be a fluke: look on as hard.
            effort = _FIRST_FRACTION * searcher.left
        # Evidence grows with the rows, so a share of them shows what is that strong.
        portion = _AMPLE_LOG_LEVEL / min(level, _AMPLE_LOG_LEVEL)
        (cell, _), counts = evidence.cells_of(self.best)
        chances = counts / np.maximum(counts.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        contrasts, alpha = (
            self.training.unexplained(cell, chances, portion),
            math.exp(portion * level),
        )
        return self._search(contrasts, effort, alpha=alpha)

    def _adopt(self, parities: list[Parity]) -> bool:
        """Try each parity alone and beside the best set, and tell whether that has improved."""
        evidence, before = self.evidence, self.best
        for parity in parities:
            bits = frozenset(parity.bits)
            starts = [bits, self.best | bits, evidence.bits_of(evidence.columns(bits))]
            self.best = min(self.best, self._climb(self._best_of(starts)), key=evidence.log_p)
        return self.best != before

    def _best_of(self, sets: Iterable[BitSet]) -> BitSet:
        return min(map(self._prune, sets), key=self.evidence.log_p, default=frozenset())

    def _climb(self, bits: BitSet) -> BitSet:
        """Move on while the p-value falls."""
        log_p = self.evidence.log_p
        previous = None
        while bits != previous and not self.searcher.out_of_time():
            previous = bits
            for moves in self._moves(previous):
                if log_p(better := self._best_of(moves)) < log_p(previous):
                    bits = better
                    break
        return bits

    def _moves(self, bits: BitSet) -> Iterator[list[BitSet]]:
        """Yield groups of neighbouring sets, the likeliest to be better first."""
        evidence, columns = self.evidence, self.evidence.columns(bits)
        yield (longer := self._extensions([bits]))
        yield [evidence.bits_of(columns), *self._extensions(self._without_a_column(bits))]
        # The columns of a rare AND are worth their place only together.
        for _ in range(min(_LOOKAHEAD, self.r - len(columns)) - 1):
            yield (longer := self._extensions(longer[:1]))

    def _extensions(self, sets: list[BitSet]) -> list[BitSet]:
        return [bits | {bit} for bits in sets for bit in self.evidence.additions(bits)]

    def _without_a_column(self, bits: BitSet) -> list[BitSet]:
        column_of = self.X.column_of
        return [
            frozenset(bit for bit in bits if column_of[bit] != column)
            for column in self.evidence.columns(bits)
        ]

    def _prune(self, bits: BitSet) -> BitSet:
        """Drop bits until the set is small enough and all of it is needed.

        A column is needed if it lowers the p-value of the others by a factor of `alpha`, or if they
        are not significant without it.
        """
        evidence = self.evidence
        while len(bits) > 1:
            scores = {bits - {bit}: evidence.log_p(bits - {bit}) for bit in sorted(bits)}
            for rest in self._without_a_column(bits):
                log_p = evidence.log_p(rest)
                scores[rest] = log_p + self.log_alpha * (log_p <= self.log_alpha)
            smaller = min(scores, key=scores.__getitem__)
            if scores[smaller] > evidence.log_p(bits) and self._fits(bits):
                break
            bits = smaller
        return bits

    def _fits(self, bits: BitSet) -> bool:
        columns = self.evidence.columns(bits)
        n_cells = math.prod(used + 1 for used in columns.values())  # k bits part k + 1 levels.
        return len(columns) <= self.r and n_cells * len(self.evidence.totals) <= MAX_TABLE_SIZE

    def truth_table(self) -> BitSet:
        """Return the bits that decide a complete truth table, if it is one and they fit."""
        needed = frozenset(truth_table_bits(self.training).tolist())
        return needed if self._fits(needed) else frozenset()
