"""The search for one AND: a beam that starts from the cells of heavy parities."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import pack_columns
from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core import (
    EncodedTable,
    Packed,
    Reals,
    group_rows,
)
from sklearn_noisy.search import popcount

Term = frozenset[int]  # of literals: twice a bit's index, plus the value that it must have

_BEAM = 16
_CELLS = 4  # tried from each parity
_STEPS = 256  # for the mean of weights that are not whole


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
        self.r = min(int(r), len(X.packed))
        self.every_row = pack_columns(np.ones((len(positive), 1), bool))[0]
        self.planes, self.worths = _weight_planes(X.counts, positive)
        self.totals = self.count(self.every_row[None])[0]
        # As for parities: all ANDs of all sizes together spend alpha once.
        sizes = np.arange(1, self.r + 1)
        choices = np.cumsum(np.log(2 * (len(X.packed) - sizes + 1) / sizes))
        self.prices = [math.inf, *(choices + np.log(sizes * (sizes + 1) / alpha)).tolist()]

    def masks(self, terms: Sequence[Term]) -> Packed:
        """Return the rows on which each term holds."""
        masks = np.tile(self.every_row, (len(terms), 1))
        for mask, term in zip(masks, terms, strict=True):
            for literal in term:
                column = self.X.packed[literal // 2]
                mask &= column if literal % 2 else ~column
        return masks

    def count(self, masks: Packed) -> Reals:
        """Return the negatives and positives in each mask."""
        return _count_overlaps(masks, self.every_row[None], self.planes, self.worths)[:, 0]

    def uncovered(self, others: Sequence[Term], pool: bool) -> Uncovered:
        """Return what a term beside these is judged on, with their rate of positives or its own."""
        rows = self.every_row & ~np.bitwise_or.reduce(self.masks(others))
        counts = self.count(rows[None])[0]
        return Uncovered(rows, counts, pool * (self.totals - counts))

    def fit(self, counts: Reals) -> Reals:
        """Return the log likelihood of counts at their own rate, which noise keeps from 0 and 1."""
        negatives, positives = np.moveaxis(np.maximum(counts, 0), -1, 0)
        rate = np.clip(positives / (negatives + positives + 1e-300), self.eta, 1 - self.eta)
        return special.xlogy(positives, rate) + special.xlogy(negatives, 1 - rate + 1e-300)

    def value(self, terms: Sequence[Term]) -> float:
        """Judge a whole formula."""
        _, rows, covered = self.uncovered(terms, pool=True)
        return float(self.fit(rows) + self.fit(covered)) - sum(self.prices[len(t)] for t in terms)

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
            values = np.where(counts[:, 1] > counts[:, 0], gains - self.prices[size], -np.inf)
            for i in _largest(values, 1):
                if values[i] > best[0] and terms[i] != keep:
                    best = float(values[i]), terms[i]
            if size < self.r:
                # A longer term can at most shed all negatives.
                bounds = self.gains(counts * [0, 1], uncovered) - self.prices[size + 1]
                beam = _largest(np.where(bounds > best[0], np.maximum(gains, 0), -np.inf), _BEAM)
                children = self._children([terms[i] for i in beam], masks[beam], uncovered)
        return best

    def _children(self, terms: list[Term], masks: Packed, uncovered: Uncovered) -> set[Term]:
        """Return the best terms with one more literal."""
        if not terms:
            return set()
        whole = self.count(masks)[:, None]
        ones = _count_overlaps(masks, self.X.packed, self.planes, self.worths)
        counts = np.stack([whole - ones, ones], axis=2).reshape(len(terms), -1, 2)
        gains = self.gains(counts, uncovered)
        gains[counts[..., 0] >= whole[..., 0]] = -np.inf  # A literal must shed some negatives.
        chosen = (divmod(place, gains.shape[1]) for place in _largest(gains.ravel(), 2 * _BEAM))
        return {terms[parent] | {literal} for parent, literal in chosen}


def _largest(values: Reals, count: int) -> list[int]:
    """Return the places of the largest finite values, with ties going to the earlier."""
    bar = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    places = np.flatnonzero((values >= bar) & (values > -np.inf))
    return places[np.argsort(-values[places], kind="stable")[:count]].tolist()


def _weight_planes(counts: Reals, positive: NDArray[np.bool_]) -> tuple[Packed, Reals]:
    """Split weights into binary digits: a mask of rows for each digit and class, and its worth."""
    unit = 1.0
    if (counts != np.rint(counts)).any() or counts.max() > 2**32:
        # A power of two keeps all sums exact, so that equal counts compare equal.
        unit = 2.0 ** math.floor(math.log2(counts.mean() / _STEPS))
    steps = np.rint(counts / unit).astype(np.int64)
    planes, worths = [], []
    for label in (0, 1):
        for digit in range(int(steps.max()).bit_length()):
            members = (steps >> digit & 1).astype(bool) & (positive == label)
            if members.any():
                planes.append(pack_columns(members[:, None])[0])
                worths.append(unit * 2.0**digit * np.eye(2)[label])
    return np.array(planes), np.array(worths)


@kernel
def _count_overlaps(masks: Packed, columns: Packed, planes: Packed, worths: Reals) -> Reals:
    """Return the weight of each class where a mask and a column both hold."""
    counts = np.zeros((len(masks), len(columns), 2))
    for i in range(len(masks)):
        chosen = planes & masks[i]
        for j in range(len(columns)):
            for plane in range(len(planes)):
                ones = 0
                for word in range(columns.shape[1]):
                    ones += popcount(np.int64(chosen[plane, word] & columns[j, word]))
                counts[i, j, 0] += ones * worths[plane, 0]
                counts[i, j, 1] += ones * worths[plane, 1]
    return counts
