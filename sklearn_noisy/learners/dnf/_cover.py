"""From single ANDs to a formula: cover the positives term by term, then revise each term."""

import math

import numpy as np

from sklearn_noisy.learners._core import LAST_RESORT, QUICK, THOROUGH, Contrast, Reals, Searcher
from sklearn_noisy.learners.dnf._beam import MIN_GAIN, best_term, seeds_from_parity
from sklearn_noisy.learners.dnf._cuts import best_term_with_cuts
from sklearn_noisy.learners.dnf._scoring import Literals, TermScorer, Uncovered

_N_PARITIES = 8  # from each search
_MAX_SEED_BITS = 16  # All combinations of a parity's bits are counted, so it must not be longer.
_MAX_PASSES = 4
_OVERSHOOT = 2  # Early terms often become redundant, so covering goes on to this times max_terms.
# When a term is split, its parts aim at these fractions of its rate of negatives. Parts within the
# term have two aims, as heavy noise puts the first out of reach.
_AIMS_WITHIN, _AIM_ANYWHERE = (0.1, 0.5), 0.25
_AIM_WEIGHT = 100  # The aim counts as this many times the term's rows, so a part cannot shift it.


class Cover:
    """Builds a formula of at most `max_terms` terms."""

    def __init__(
        self, scorer: TermScorer, searcher: Searcher, max_terms: int, verbose: int
    ) -> None:
        self.scorer, self.searcher = scorer, searcher
        self.max_terms, self.verbose = max_terms, verbose
        self._long_parities: list[tuple[int, ...]] = []  # from the latest search of up to r bits

    def run(self) -> list[Literals]:
        """Alternate covering and revising while the formula gets better."""
        best, value = list[Literals](), self.scorer.value
        for _ in range(_MAX_PASSES):
            covering = self._cover(best)
            if covering == best:
                break
            terms = self._revise(covering)
            while len(terms) > self.max_terms:
                terms = max((_without(terms, term) for term in terms), key=value)
            if value(terms) <= value(best):
                break
            best = terms
            if terms == covering or self.searcher.out_of_time():
                break
        return best

    def _cover(self, terms: list[Literals]) -> list[Literals]:
        """Add terms for as long as there are any."""
        room = _OVERSHOOT * self.max_terms - len(terms)
        for _ in self.searcher.rounds(room, "Covering", self.verbose):
            if (term := self._next_term(terms)) is None:
                break
            terms = [*terms, term]
        return terms

    def _next_term(self, terms: list[Literals]) -> Literals | None:
        """Grow a term from quick searches of the uncovered rows, or else from a long one."""
        scorer, uncovered = self.scorer, self.scorer.uncovered(terms)
        weights = scorer.X.counts * ~scorer.covered(terms)

        def grow(parities: list[tuple[int, ...]]) -> Literals | None:
            seeds = self._seeds(parities, weights, uncovered)
            return best_term_with_cuts(scorer, [Literals(), *seeds], terms, uncovered)

        pairs = self._search(weights, QUICK, min(2, scorer.r), alpha=math.inf)
        # Terms tend to share bits, and the pairs in one term all stand out.
        suspects = {literal // 2 for term in terms for literal in term}.union(*pairs)
        nearby = self._search(weights, QUICK, scorer.r, alpha=1.0, among=suspects)
        if term := grow(self._long_parities + pairs + nearby):
            return term
        fraction = LAST_RESORT
        if terms:
            fraction = THOROUGH if self._can_hide_a_term(uncovered) else QUICK
        self._long_parities = self._search(weights, fraction, scorer.r, alpha=1.0)
        return grow(self._long_parities) if self._long_parities else None

    def _can_hide_a_term(self, uncovered: Uncovered) -> bool:
        """Tell whether enough positives are left for a term that no bit or pair would give away.

        A term of r fair bits holds on ``2**-r`` of the rows, and most of those must be positive.
        If its bits are still pairwise independent on the positives, it holds on at most
        ``1 / (r + 1)`` of them.
        """
        r, weights = self.scorer.r, uncovered.counts * self.scorer.class_weights
        return bool(weights[1] / (r + 1) > weights.sum() * 0.5**r / 2)

    def _search(
        self, weights: Reals, fraction: float, r: int, alpha: float, among: set[int] | None = None
    ) -> list[tuple[int, ...]]:
        """Return the parities that best tell the classes apart, for a fraction of the budget."""
        X = self.scorer.X
        found = self.searcher.search(
            X.bit_matrix if among is None else X.packed,
            [Contrast(self.scorer.positive, weights)],
            self.searcher.allowance(fraction),
            among=None if among is None else np.array(sorted(among), np.intp),
            top=_N_PARITIES,
            alpha=alpha,
            r=min(r, _MAX_SEED_BITS),
            coarse=True,
        )
        return [parity.bits for parity in found]

    def _seeds(
        self, parities: list[tuple[int, ...]], weights: Reals, uncovered: Uncovered
    ) -> list[Literals]:
        by_parity = (seeds_from_parity(self.scorer, bits, weights, uncovered) for bits in parities)
        return [seed for seeds in by_parity for seed in seeds]

    def _revise(self, terms: list[Literals]) -> list[Literals]:
        """Drop, regrow or split one term at a time, until no such change helps.

        The least pure goes first, or the others would grow into its negatives and lock it in.
        """
        queue = sorted(terms, key=lambda term: self._purity(term, _without(terms, term)))
        value = self.scorer.value(terms)
        while queue and not self.searcher.out_of_time():
            term = queue.pop(0)
            others = _without(terms, term)
            seeds = self._seeds_within(term, others)
            option = max(
                others,
                self._regrown(term, others),
                *(self._split(term, others, seeds, aim, within=True) for aim in _AIMS_WITHIN),
                self._split(term, others, seeds, _AIM_ANYWHERE, within=False),
                key=self.scorer.value,
            )
            if (new_value := self.scorer.value(option)) > value + MIN_GAIN:
                terms, value = option, new_value
                queue += [other for other in terms if other not in queue]
        return terms

    def _purity(self, term: Literals, others: list[Literals]) -> float:
        """Estimate the rate of positives on the rows that only this term covers."""
        counts = self.scorer.count([term], self.scorer.uncovered(others))[0]
        return (counts[1] + 1) / (counts.sum() + 2)

    def _seeds_within(self, term: Literals, others: list[Literals]) -> list[Literals]:
        """Extend a term by parities that are significant within it, which no beam would find."""
        scorer, room = self.scorer, self.scorer.r - len(term)
        if room < 2:
            return []
        weights = scorer.X.counts * (scorer.covered([term]) & ~scorer.covered(others))
        parities = self._search(weights, QUICK, room, self.searcher.settings.alpha)
        return [term | seed for seed in self._seeds(parities, weights, scorer.uncovered(others))]

    def _regrown(self, term: Literals, others: list[Literals]) -> list[Literals]:
        """Replace a term by the best one near it, at the same rate of positives as the others."""
        scorer, seeds = self.scorer, [term, *(term - {literal} for literal in term)]
        uncovered = scorer.uncovered(others, shared=scorer.totals - scorer.uncovered(others).counts)
        better = best_term_with_cuts(scorer, seeds, others, uncovered)
        return [*others, better] if better else others

    def _split(
        self,
        term: Literals,
        others: list[Literals],
        seeds: list[Literals],
        aim: float,
        within: bool,
    ) -> list[Literals]:
        """Replace a term by purer ones, as a greedy cover takes a for (a AND b) OR (a AND c).

        Each part must share its rate with many imagined rows that have `aim` times the term's rate
        of negatives, so it gains nothing by being as mixed as the term.
        """
        scorer, terms, inside = self.scorer, list(others), term if within else None
        counts = scorer.count([term], scorer.uncovered(others))[0]
        negative_rate = aim * (counts[0] + 1) / (counts.sum() + 2)
        imagined = _AIM_WEIGHT * counts.sum() * np.array([negative_rate, 1 - negative_rate])
        while len(terms) < _OVERSHOOT * self.max_terms:
            uncovered = scorer.uncovered(terms, shared=imagined)
            if not (part := best_term(scorer, [inside or Literals(), *seeds], uncovered, inside)):
                break
            terms.append(part)
        for part in terms[len(others) :]:
            terms = max(terms, _without(terms, part), key=scorer.value)
        return terms


def _without(terms: list[Literals], term: Literals) -> list[Literals]:
    return [other for other in terms if other != term]
