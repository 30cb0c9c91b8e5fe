"""How well ANDs describe the positive class: their counts, likelihoods and prices.

Counts come in pairs along the last axis: negatives, then positives.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.encoding import Splits
from sklearn_noisy.learners._core import EncodedTable, Packed, Reals, as_mask
from sklearn_noisy.learners._counting import ClassCounter

# A term is an AND of literals. A literal is twice a bit's index, plus the value that it must have.
Literals = frozenset[int]

_TINY = 1e-300
_FLIPS = np.array([2**64 - 1, 0], np.uint64)  # XOR with these turns a bit into its two literals.


class Uncovered(NamedTuple):
    """What a new term is judged on."""

    rows: Packed  # those that no other term covers
    counts: Reals  # on those rows
    shared: Reals  # counts of further rows that must have one rate of positives with the term's own
    log_likelihood: float  # of both without the term


class TermScorer:
    """Counts and judges ANDs of at most `r` literals on a table.

    Masks are packed sets of rows in the order of `counter`, which is not that of the table.
    """

    def __init__(
        self, X: EncodedTable, positive: NDArray[np.bool_], r: int, eta: float, alpha: float
    ) -> None:
        self.X, self.positive, self.eta = X, positive, eta
        self.r = min(int(r), len(X.packed) + 2 * len(X.coarse_columns))
        self.counter = ClassCounter(positive, X.counts)
        self.columns = self.counter.lay_out(X.packed)
        self.totals = self.counter.count(self.counter.every_row)
        # The user's class weights are no evidence, but they decide which class a term predicts.
        weights, counts = np.bincount(positive, X.weights, 2), np.bincount(positive, X.counts, 2)
        self.class_weights = weights / counts
        # By size, the Bonferroni correction with which all ANDs together spend alpha once.
        sizes = np.arange(1, self.r + 1)
        log_counts = np.cumsum(np.log(2 * np.maximum(len(X.packed) - sizes + 1, 1) / sizes))
        self.prices = [math.inf, *(log_counts + np.log(sizes * (sizes + 1) / alpha)).tolist()]

    def price(self, term: Literals) -> float:
        """Return the nats that a term must gain, with those for choosing its cuts and levels."""
        n_first = 2 * self.X.n_first_bits
        chosen = [self.X.surcharges[literal // 2] for literal in term if literal >= n_first]
        return self.prices[len(term)] + sum(chosen)

    def add_bit(self, splits: Splits, index: int) -> int:
        """Offer one more cut or level to all terms, and return its bit."""
        bit = self.X.add_split(splits, index)
        if bit == len(self.columns):
            self.columns = np.concatenate([self.columns, self.counter.lay_out(self.X.packed[-1:])])
        return bit

    def masks(self, terms: Sequence[Literals], uncovered: Uncovered) -> Packed:
        """Return the uncovered rows on which each term holds."""
        return where_true(terms, self.columns) & uncovered.rows

    def count(self, terms: Sequence[Literals], uncovered: Uncovered) -> Reals:
        """Count the uncovered rows on which each term holds."""
        return self.counter.count(self.masks(terms, uncovered))

    def covered(self, terms: Sequence[Literals]) -> NDArray[np.bool_]:
        """Tell for each row of the table whether one of the terms holds."""
        return as_mask(np.bitwise_or.reduce(where_true(terms, self.X.packed)), self.X.n_rows)

    def uncovered(self, others: Sequence[Literals], shared: Reals | None = None) -> Uncovered:
        """Return what a term beside `others` is judged on. By default, it has a rate of its own."""
        rows = self.counter.every_row & ~np.bitwise_or.reduce(where_true(others, self.columns))
        counts, shared = self.counter.count(rows), np.zeros(2) if shared is None else shared
        return Uncovered(rows, counts, shared, self._log_likelihood(shared, counts))

    def are_positive(self, counts: Reals) -> NDArray[np.bool_]:
        """Tell where the positives outweigh the negatives."""
        return counts @ (self.class_weights * [-1, 1]) > 0

    def value(self, terms: Sequence[Literals]) -> float:
        """Return the log likelihood of a whole formula, less the prices of its terms."""
        rows = self.counter.every_row & np.bitwise_or.reduce(where_true(terms, self.columns))
        inside = self.counter.count(rows)
        return self._log_likelihood(inside, self.totals - inside) - sum(map(self.price, terms))

    def gains(self, counts: Reals, uncovered: Uncovered) -> Reals:
        """Return the log likelihood that covering these counts gains.

        It is -inf unless they are richer in positives than the uncovered rows.
        """
        after = self._log_likelihood(uncovered.shared + counts, uncovered.counts - counts)
        is_richer = counts[..., 1] * uncovered.counts[0] > counts[..., 0] * uncovered.counts[1]
        return np.where(is_richer, after - uncovered.log_likelihood, -np.inf)

    def _log_likelihood(self, inside: Reals, outside: Reals) -> Any:
        """Give both sets of rows their own rate of positives, which noise keeps from 0 and 1."""
        counts = np.maximum((inside, outside), 0)
        negatives, positives = counts[..., 0], counts[..., 1]
        rates = positives / (negatives + positives + _TINY)
        rates = np.minimum(np.maximum(rates, self.eta), 1 - self.eta)
        both = positives * np.log(rates + _TINY) + negatives * np.log(1 - rates + _TINY)
        return both[0] + both[1]


def where_true(terms: Sequence[Literals], packed: Packed) -> Packed:
    """Return a packed column for each term, from packed bits. Padding may be set."""
    masks = np.full((len(terms), packed.shape[1]), _FLIPS[0])
    for size in set(map(len, terms)) - {0}:
        places = [i for i, term in enumerate(terms) if len(term) == size]
        literals = np.array([list(terms[i]) for i in places]).T
        masks[places] = np.bitwise_and.reduce(packed[literals >> 1] ^ _FLIPS[literals & 1, None])
    return masks
