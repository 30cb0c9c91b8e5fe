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
    new_top_k,
    offer_each,
    offer_extensions,
    read_top_k,
    scan,
    shortest_equivalents,
    training_error,
)
from sklearn_noisy.search.planning import BestFind

# Prefixes of so many columns in all are quicker to extend one parity at a time than by a scan.
_FEW_COLUMNS = 32


class Finds:
    """Merges what tasks find, and tightens the goal as the list fills.

    Attributes
    ----------
    ranked : list of Find
        The `goal.top` best so far, best first.
    best : BestFind or None
        The first of them, if its score reaches the goal's `stop_score`.
    n_extended : int
        How many parities have been tried with each further column, in search of a better one.
    """

    def __init__(self, sample: Sample, goal: Goal, rng: np.random.Generator) -> None:
        self.sample, self.goal, self.rng = sample, goal, rng
        self.ranked: list[Find] = []
        self.best: BestFind | None = None
        self.n_extended = 0
        self._equivalents: dict[tuple[int, ...], list[tuple[int, ...]]] = {}

    @property
    def cutoff(self) -> float:
        """The worst score that is still sought. Finds above the goal's `stop_score` never are."""
        if self.goal.stop_score == math.inf:
            return self.goal.cutoff
        return self.best.score if self.best else self.goal.stop_score

    def new_top_k(self) -> TopK:
        """Return room for candidates that are all judged, however good the first is."""
        return new_top_k(self.goal._replace(stop_at_first=False), self.sample.columns)

    def add(self, finds: list[Find], space: ColumnSpace | None) -> bool:
        """Merge finds, improve a new best one as far as it goes, and tell whether there was one."""
        improved = self._merge(finds)
        if not improved:
            return False
        while improved:
            improved = self._merge(self.neighbours(space))
        score, support = self.ranked[0]
        ones = self.sample.tally(np.array([support]))[:, 0]
        error, _ = training_error(np.array([self.sample.margins[:2] - ones, ones]))
        self.best = BestFind(score, len(support), error)
        return True

    def _merge(self, finds: list[Find]) -> bool:
        """Tell whether the first place goes to one of these finds, which reaches `stop_score`."""
        first, self.ranked = self.ranked[:1], best_of(self.ranked + finds, self.goal.top)
        if len(self.ranked) == self.goal.top:
            self.goal = self.goal._replace(cutoff=self.ranked[-1].score)
        return self.ranked[:1] != first and self.ranked[0].score <= self.goal.stop_score

    def neighbours(self, space: ColumnSpace | None) -> list[Find]:
        """Try dropping, swapping or adding one column of the best parity, and its equivalents."""
        sample, support, top_k = self.sample, self.ranked[0].support, self.new_top_k()
        size, whole = len(support), np.array([support])
        dropped = np.tile(whole, (size, 1))[~np.eye(size, dtype=bool)].reshape(size, size - 1)
        offer_each(sample.columns, top_k, dropped)
        if size > 1:  # Every single column has been tried already.
            _try_extensions(sample, top_k, dropped)
        if size < self.goal.max_size:
            _try_extensions(sample, top_k, whole)
        offer_each(sample.columns, top_k, np.array(self.equivalents(space)[:1]))
        self.n_extended += size + 1
        return read_top_k(top_k)

    def equivalents(self, space: ColumnSpace | None) -> list[tuple[int, ...]]:
        """Return the shortest column sets known to give the same values as the best parity."""
        support = self.ranked[0].support
        if space is None or space.null_basis is None or not len(space.null_basis):
            return [support]
        if support not in self._equivalents:
            found = shortest_equivalents(support, space.null_basis, self.sample.n_columns, self.rng)
            self._equivalents[support] = self._equivalents[found[0]] = found
        return self._equivalents[support]

    def has_equivalent(self, space: ColumnSpace | None) -> bool | None:
        """Tell whether another allowed parity has the values of the best, or None if unknown."""
        if space is None or space.null_basis is None:
            return None
        others = set(self.equivalents(space)) - {self.ranked[0].support}
        return any(len(other) <= self.goal.max_size for other in others)


def _try_extensions(sample: Sample, top_k: TopK, prefixes: Words) -> None:
    if prefixes.size > _FEW_COLUMNS:
        scan(sample, top_k, prefixes, np.zeros(len(prefixes), np.int64))
    else:
        offer_extensions(sample.columns, top_k, prefixes)
