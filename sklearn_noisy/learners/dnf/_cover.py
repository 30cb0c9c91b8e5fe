"""From single ANDs to a formula: cover the positives term by term, then revise each term."""

import math

import numpy as np

from sklearn_noisy.learners._core import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    Contrast,
    Reals,
    Searcher,
)
from sklearn_noisy.learners.dnf._cuts import best_with_cuts
from sklearn_noisy.learners.dnf._terms import Term, TermSearch

_TOP = 8
_MAX_SEED_BITS = 16  # All cells of a seed parity are counted.
_MAX_PASSES = 4
_OVERSHOOT = 2  # Early terms often become redundant, so covering may run past max_terms.


class Cover:
    """The state of one fit."""

    def __init__(
        self, search: TermSearch, searcher: Searcher, max_terms: int, verbose: int
    ) -> None:
        self.search, self.searcher, self.max_terms = search, searcher, max_terms
        self.verbose = verbose
        self.heavy: list[tuple[int, ...]] = []  # from the latest full search

    def run(self) -> list[Term]:
        """Alternate covering and revising while the formula gets better."""
        best: list[Term] = []
        for _ in range(_MAX_PASSES):
            terms = list(best)
            for _ in self.searcher.rounds(
                _OVERSHOOT * self.max_terms - len(terms), "Covering", self.verbose
            ):
                if (term := self._next_term(terms)) is None:
                    break
                terms.append(term)
            if terms == best:
                break
            covering, terms = terms, self._revise(terms)
            while len(terms) > self.max_terms:
                terms = max((_without(terms, term) for term in terms), key=self.search.value)
            if self.search.value(terms) <= self.search.value(best):
                break
            best = terms
            if terms == covering or self.searcher.out_of_time():
                break
        return best

    def _next_term(self, terms: list[Term]) -> Term | None:
        """Find heavy parities where only uncovered rows have weight, and grow a term from them."""
        search, uncovered = self.search, self.search.uncovered(terms, pool=False)
        weights = search.X.counts * ~search.covered(terms)

        def grow(parities: list[tuple[int, ...]]) -> Term | None:
            seeds = [cell for bits in parities for cell in search.cells(bits, weights, uncovered)]
            return best_with_cuts(search, [frozenset(), *seeds], terms, uncovered)

        if term := grow(self.heavy + self._heavy(weights, QUICK, min(2, search.r), math.inf)):
            return term
        self.heavy = self._heavy(weights, THOROUGH if terms else LAST_RESORT, search.r, 1.0)
        return grow(self.heavy) if self.heavy else None

    def _heavy(
        self, weights: Reals, fraction: float, r: int, alpha: float
    ) -> list[tuple[int, ...]]:
        """Return the parities that best tell the classes apart on weighted rows."""
        found = self.searcher.search(
            self.search.X.bit_matrix,
            [Contrast(self.search.positive, weights)],
            self.searcher.allowance(fraction),
            top=_TOP,
            alpha=alpha,
            r=min(r, _MAX_SEED_BITS),
            coarse=True,
        )
        return [parity.bits for parity in found]

    def _inner_seeds(self, term: Term, others: list[Term]) -> list[Term]:
        """Return the term with the cells of heavy parities inside it, which no beam would find."""
        search, room = self.search, self.search.r - len(term)
        if room < 2:
            return []
        weights = search.X.counts * (search.covered([term]) & ~search.covered(others))
        uncovered = search.uncovered(others, pool=False)
        heavy = self._heavy(weights, QUICK, room, self.searcher.settings.alpha)
        return [term | cell for bits in heavy for cell in search.cells(bits, weights, uncovered)]

    def _revise(self, terms: list[Term]) -> list[Term]:
        """Drop, rework or split one term at a time, until no such change helps."""
        queue, value = list(terms), self.search.value(terms)
        while queue and not self.searcher.out_of_time():
            term = queue.pop(0)
            others = _without(terms, term)
            seeds = self._inner_seeds(term, others)
            options = [
                others,
                self._reworked(term, others),
                self._split(term, others, seeds, 0.1, keep=term),
                self._split(term, others, seeds, 0.5, keep=term),  # Heavy noise allows no more.
                self._split(term, others, seeds, 0.25),
            ]
            option = max(options, key=self.search.value)
            if self.search.value(option) > value + 1e-9:
                terms, value = option, self.search.value(option)
                queue += [other for other in terms if other not in queue]
        return terms

    def _reworked(self, term: Term, others: list[Term]) -> list[Term]:
        seeds = [term, *(term - {literal} for literal in term)]
        better = best_with_cuts(
            self.search, seeds, others, self.search.uncovered(others, pool=True)
        )
        return [*others, better] if better else others

    def _split(
        self,
        term: Term,
        others: list[Term],
        seeds: list[Term],
        aim: float,
        keep: Term | None = None,
    ) -> list[Term]:
        """Replace a term by purer ones: greed takes a for (a AND b) OR (a AND c) OR ...

        Each part is pooled with many imagined rows that have `aim` times the term's rate of
        negatives. With `keep`, the parts lie inside the term.
        """
        search, terms = self.search, list(others)
        counts = search.count(search.masks([term]) & search.uncovered(others, pool=False).rows)[0]
        impurity = aim * (counts[0] + 1) / (counts.sum() + 2)
        imagined = 100 * counts.sum() * np.array([impurity, 1 - impurity])
        while len(terms) < _OVERSHOOT * self.max_terms:
            uncovered = search.uncovered(terms, pool=False)._replace(pooled=imagined)
            if (part := search.best([keep or frozenset(), *seeds], uncovered, keep)) is None:
                break
            terms.append(part)
        for part in terms[len(others) :]:
            terms = max(terms, _without(terms, part), key=search.value)
        return terms


def _without(terms: list[Term], term: Term) -> list[Term]:
    return [other for other in terms if other != term]
