"""The search for one AND: a beam that starts from the cells of heavy parities."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.encoding import Splits
from sklearn_noisy.learners._core import (
    EncodedTable,
    Packed,
    Reals,
    as_mask,
    group_rows,
    log_likelihoods,
)
from sklearn_noisy.learners._counting import ClassCounter

Term = frozenset[int]  # of literals: twice a bit's index, plus the value that it must have

_BEAM = 16
_CELLS = 4  # tried from each parity
_TAIL_SLACK = 1.5  # nats by which a likelihood ratio's bound overstates its p-value


class Uncovered(NamedTuple):
    """What a new term is judged on. Counts are pairs: negatives, then positives."""

    rows: Packed  # the rows that no other term covers
    counts: Reals  # on those rows
    pooled: Reals  # of covered rows that share one rate with the term's own


class TermSearch:
    """Counts and judges ANDs of at most `r` literals. Values are log likelihoods less prices."""

    def __init__(
        self, X: EncodedTable, positive: NDArray[np.bool_], r: int, eta: float, alpha: float
    ) -> None:
        self.X, self.positive, self.eta = X, positive, eta
        self.r = min(int(r), len(X.packed) + 2 * len(X.coarse_columns))
        # Masks are made of these columns, whose rows are in the counter's order.
        self.counter = ClassCounter(positive, X.counts)
        self.columns, self.every_row = self.counter.lay_out(X.packed), self.counter.every_row
        self.count = self.counter.count
        self.totals = self.count(self.every_row[None])[0]
        weights, counts = (np.bincount(positive, rows, 2) for rows in (X.weights, X.counts))
        self._votes = weights / counts * [-1, 1]  # Class weights are no evidence, but they decide.
        # As for parities: all ANDs of all sizes together spend alpha once.
        sizes = np.arange(1, self.r + 1)
        choices = np.cumsum(np.log(2 * np.maximum(len(X.packed) - sizes + 1, 1) / sizes))
        self.prices = [math.inf, *(choices + np.log(sizes * (sizes + 1) / alpha)).tolist()]

    def price(self, term: Term) -> float:
        """Return the evidence that a term needs, with that for choosing its cuts and levels."""
        return self.prices[len(term)] + sum(self.X.surcharges[literal // 2] for literal in term)

    def add_bit(self, splits: Splits, index: int) -> int:
        """Offer one more cut or level to all terms, and return its bit."""
        bit = self.X.add_split(splits, index)
        if bit == len(self.columns):
            self.columns = np.concatenate([self.columns, self.counter.lay_out(self.X.packed[-1:])])
        return bit

    def masks(self, terms: Sequence[Term]) -> Packed:
        """Return the rows on which each term holds."""
        masks = np.array([holds(term, self.columns) for term in terms], np.uint64)
        return masks.reshape(-1, len(self.every_row)) & self.every_row

    def covered(self, terms: Sequence[Term]) -> NDArray[np.bool_]:
        """Tell for each row of the table whether one of the terms holds."""
        masks = np.array([holds(term, self.X.packed) for term in terms], np.uint64)
        return as_mask(
            np.bitwise_or.reduce(masks.reshape(-1, self.X.packed.shape[1])), self.X.n_rows
        )

    def uncovered(self, others: Sequence[Term], pool: bool) -> Uncovered:
        """Return what a term beside these is judged on, with their rate of positives or its own."""
        rows = self.every_row & ~np.bitwise_or.reduce(self.masks(others))
        counts = self.count(rows[None])[0]
        return Uncovered(rows, counts, pool * (self.totals - counts))

    def are_positive(self, counts: Reals) -> NDArray[np.bool_]:
        """Tell where the positives outweigh the negatives."""
        return counts @ self._votes > 0

    def fit(self, counts: Reals) -> Reals:
        """Return the log likelihood of counts at their own rate, which noise keeps from 0 and 1."""
        negatives, positives = np.maximum(counts[..., 0], 0), np.maximum(counts[..., 1], 0)
        rate = np.clip(positives / (negatives + positives + 1e-300), self.eta, 1 - self.eta)
        return special.xlogy(positives, rate) + special.xlogy(negatives, 1 - rate + 1e-300)

    def value(self, terms: Sequence[Term]) -> float:
        """Judge a whole formula."""
        _, rows, covered = self.uncovered(terms, pool=True)
        return float(self.fit(rows) + self.fit(covered)) - sum(map(self.price, terms))

    def gains(self, counts: Reals, uncovered: Uncovered) -> Reals:
        """Return what covering these counts gains, or -inf unless they are rich in positives."""
        before = self.fit(uncovered.pooled) + self.fit(uncovered.counts)
        after = self.fit(uncovered.pooled + counts) + self.fit(uncovered.counts - counts)
        enriched = counts[..., 1] * uncovered.counts[0] > counts[..., 0] * uncovered.counts[1]
        return np.where(enriched, after - before, -np.inf)

    def cells(self, bits: Sequence[int], weights: Reals, uncovered: Uncovered) -> list[Term]:
        """Return the most promising ways to fix the bits of a parity."""
        packed = self.X.packed[list(bits)]
        cells = group_rows(packed, self.X.n_rows)
        counts: NDArray = np.bincount(2 * cells.of_row + self.positive, weights, 2 * cells.n_cells)
        best = _largest(self.gains(counts.reshape(-1, 2), uncovered), _CELLS)
        return list(map(frozenset, (2 * np.array(bits) + cells.patterns(packed)[best]).tolist()))

    def most_promising(self, seeds: list[Term], uncovered: Uncovered) -> list[Term]:
        """Return the few seeds that gain most, whether or not they cover mostly positives."""
        gains = self.gains(self.count(self.masks(seeds) & uncovered.rows), uncovered)
        return [
            seeds[i] for i in _largest(np.where(gains > self.prices[1], gains, -np.inf), _CELLS)
        ]

    def best(
        self, seeds: Iterable[Term], uncovered: Uncovered, keep: Term | None = None
    ) -> Term | None:
        """Return the best term that is worth its price and covers mostly positives, if any.

        It is grown from a seed, and then from itself less one literal while that helps. With
        `keep`, only terms that add literals to that one are allowed.
        """
        value, best = 0.0, None
        while (found := self._grow(set(seeds), uncovered, keep))[0] > value + 1e-9:
            value, best = found
            seeds = [best - {literal} for literal in best - (keep or frozenset())]
        return best

    def _grow(
        self, seeds: set[Term], uncovered: Uncovered, keep: Term | None
    ) -> tuple[float, Term]:
        best: tuple[float, Term] = (0.0, frozenset())
        children: set[Term] = set()
        longest = max(map(len, seeds))
        for size in range(min(map(len, seeds)), self.r + 1):
            if size > longest and not children:
                break
            terms = sorted(children | {seed for seed in seeds if len(seed) == size}, key=sorted)
            masks = self.masks(terms) & uncovered.rows
            counts = self.count(masks)
            gains = self.gains(counts, uncovered)
            values = gains - [self.price(term) for term in terms]
            is_better = self.are_positive(counts) & (values > best[0])
            better = _largest(np.where(is_better, values, -np.inf), len(terms))
            for i in compress(
                better, self._need_each_literal([terms[i] for i in better], uncovered)
            ):
                if terms[i] != keep:
                    best = float(values[i]), terms[i]
                    break
            if size < self.r:
                # A longer term can at most shed all negatives.
                bounds = self.gains(counts * [0, 1], uncovered) - self.prices[size + 1]
                beam = _largest(np.where(bounds > best[0], np.maximum(gains, 0), -np.inf), _BEAM)
                children = self._children([terms[i] for i in beam], masks[beam], uncovered)
        return best

    def _need_each_literal(self, terms: list[Term], uncovered: Uncovered) -> list[bool]:
        """Tell for terms of one size whether each literal parts the rows that the others admit.

        The formula has one rate of positives inside and one outside. Where a region has a rate in
        between, its luckiest corners would fit them well, but these do not differ from the rest.
        """
        if not terms:
            return []
        literals = np.array([sorted(term) for term in terms])
        shorter = [term - {literal} for term in terms for literal in sorted(term)]
        counted = self.count(self.masks([*terms, *shorter]) & uncovered.rows)
        own, wider = counted[: len(terms), None], counted[len(terms) :].reshape(*literals.shape, 2)
        gains = log_likelihoods(own) + log_likelihoods(wider - own) - log_likelihoods(wider)
        prices = self.prices[1] - _TAIL_SLACK + self.X.surcharges[literals // 2]
        return (gains > prices).all(axis=1).tolist()

    def _children(self, terms: list[Term], masks: Packed, uncovered: Uncovered) -> set[Term]:
        """Return the best terms with one more literal."""
        if not terms:
            return set()
        whole = self.count(masks)[:, None]
        ones = self.counter.overlaps(masks, self.columns)
        counts = np.stack([whole - ones, ones], axis=2).reshape(len(terms), -1, 2)
        gains = self.gains(counts, uncovered) - self.X.surcharges.repeat(2)
        gains[counts[..., 0] >= whole[..., 0]] = -np.inf  # A literal must shed some negatives.
        chosen = (divmod(place, gains.shape[1]) for place in _largest(gains.ravel(), 2 * _BEAM))
        return {terms[parent] | {literal} for parent, literal in chosen}


def _largest(values: Reals, count: int) -> list[int]:
    """Return the places of the largest finite values, with ties going to the earlier."""
    bar = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    places = np.flatnonzero((values >= bar) & (values > -np.inf))
    return places[np.argsort(-values[places], kind="stable")[:count]].tolist()


def holds(term: Term, packed: Packed) -> Packed:
    """Return where a term holds on packed bits. Padding may be set."""
    mask = ~np.zeros(packed.shape[1], np.uint64)
    for literal in term:
        mask &= packed[literal // 2] if literal % 2 else ~packed[literal // 2]
    return mask
