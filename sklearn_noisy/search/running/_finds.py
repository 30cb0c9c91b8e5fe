"""The best parities so far, and the small changes that may improve the first of them."""

import math

import numpy as np

from sklearn_noisy._bits import Words
from sklearn_noisy.search.kernels import (
    ColumnSpace,
    Find,
    Goal,
    Sample,
    TopK,
    best_of,
    equivalents,
    new_top_k,
    offer_each,
    read_top_k,
    scan,
    training_error,
)
from sklearn_noisy.search.planning import Best

# Trying so many columns with each column, one parity at a time, is quicker than starting a scan.
_FEW_COLUMNS = 32


class Finds:
    """Merges what tasks find, and tightens the goal as the list fills."""

    def __init__(self, sample: Sample, goal: Goal, rng: np.random.Generator) -> None:
        self.sample, self.goal, self.rng = sample, goal, rng
        self.ranked: list[Find] = []
        self.best: Best | None = None
        self.n_scans = 0  # of all single columns, made for improvements
        self._forms: dict[tuple[int, ...], list[tuple[int, ...]]] = {}

    @property
    def cutoff(self) -> float:
        """The worst score that is still sought. Finds above the goal's `stop_score` never are."""
        if self.goal.stop_score == math.inf:
            return self.goal.cutoff
        return self.best.score if self.best else self.goal.stop_score

    @property
    def _leader(self) -> list[Find]:
        return [find for find in self.ranked[:1] if find.score <= self.goal.stop_score]

    def new_top_k(self) -> TopK:
        """Return room for candidates that are all judged, however good the first is."""
        return new_top_k(self.goal._replace(stop_at_first=False), self.sample.columns)

    def add(self, finds: list[Find], space: ColumnSpace | None) -> bool:
        """Merge finds, improve a new best one, and tell whether there was one."""
        first = previous = self._leader
        self._merge(finds)
        while self._leader != previous:
            previous = self._leader
            self._merge(self.neighbours(space))
        if self._leader == first:
            return False
        score, support = self.ranked[0]
        ones = self.sample.tally(np.array([support]))[:, 0]
        error, _ = training_error(np.array([self.sample.margins[:2] - ones, ones]))
        self.best = Best(score, len(support), error)
        return True

    def _merge(self, finds: list[Find]) -> None:
        self.ranked = best_of(self.ranked + finds, self.goal.top)
        if len(self.ranked) == self.goal.top:
            self.goal = self.goal._replace(cutoff=self.ranked[-1].score)

    def neighbours(self, space: ColumnSpace | None) -> list[Find]:
        """Try single adds, drops and swaps on the best parity, and its shortest form."""
        sample, support, top_k = self.sample, self.ranked[0].support, self.new_top_k()
        size, whole = len(support), np.array([support])
        dropped = np.tile(whole, (size, 1))[~np.eye(size, dtype=bool)].reshape(size, size - 1)
        offer_each(sample.columns, top_k, dropped)
        if size > 1:  # Every single column has been tried already.
            _offer_extensions(sample, top_k, dropped)
        if size < len(self.goal.penalties) - 1:
            _offer_extensions(sample, top_k, whole)
        offer_each(sample.columns, top_k, np.array(self.forms(space)[:1]))
        self.n_scans += size + 1
        return read_top_k(top_k)

    def forms(self, space: ColumnSpace | None) -> list[tuple[int, ...]]:
        """Return the shortest column sets known to give the same values as the best parity."""
        support = self.ranked[0].support
        if space is None or space.null_basis is None or not len(space.null_basis):
            return [support]
        if support not in self._forms:
            forms = equivalents(support, space.null_basis, self.sample.n_columns, self.rng)
            self._forms[support] = self._forms[forms[0]] = forms
        return self._forms[support]


def _offer_extensions(sample: Sample, top_k: TopK, prefixes: Words) -> None:
    """Offer each of the prefixes with each column."""
    n_prefixes, size = prefixes.shape
    if prefixes.size > _FEW_COLUMNS:
        scan(sample, top_k, prefixes, np.zeros(n_prefixes, np.int64))
        return
    supports = np.empty((sample.n_columns, n_prefixes, size + 1), np.int64)
    supports[..., :size], supports[..., size] = prefixes, np.arange(sample.n_columns)[:, None]
    offer_each(sample.columns, top_k, supports.reshape(-1, size + 1))
