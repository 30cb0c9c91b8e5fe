"""Telling duplicates of a row from further evidence.

Oversampling, bagging, whole class weights and frames sent twice all make duplicates, which would
turn chance patterns into significant ones. But rows also repeat by chance, and those repeats are
evidence. Duplicates leave these traces:

- All counts of a class have a common factor.
- Rows repeat far more often than independent columns explain, and agree in their target. In a
  sparse table this shows only on the rare rows, as the others repeat anyway.
- In a narrow table, the counts are overdispersed: see `_dispersion`.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from sklearn_noisy.learners._core._cells import Reals
from sklearn_noisy.learners._core._dispersion import SIGMAS, class_dispersions
from sklearn_noisy.learners._core._distinct_rows import DistinctRows
from sklearn_noisy.learners._core._variety import is_varied, rows_by_chance

_MIN_CLASS_ROWS = 12  # Fewer counts may have a common factor by chance.
_MIN_IRREGULAR = 4  # different numbers of repeats; a planned design has fewer, and round counts
_FAR_MORE = 2.0  # times the repeats that chance explains
_DISAGREEMENT = 0.2  # of what independent rows would show: a few duplicates may be mislabelled
_RARE = 1.6  # natural occurrences of a row that is expected once, given that it occurs at all
_OUTLYING = 4  # times the median count
_SETTLED = 0.98  # No further pass follows one that keeps this fraction of the counts.
# A table that holds this much of what its columns could show is narrow, unless it lacks many rows.
_NARROW_COVERAGE, _MANY_UNSEEN = 0.4, 64
# With fewer columns or cells, a real effect may well raise most of the interactions.
_MIN_GRID_COLUMNS, _MIN_GRID_CELLS = 3, 16
_MAX_GRID_CLASSES = 32  # More are values of a measurement.


class _Repeats(NamedTuple):
    """How often distinct rows occur: one entry for each pair of a row and a target."""

    row: NDArray[np.intp]
    target: NDArray[np.intp]
    counts: Reals
    natural: Reals  # how often the row would occur by chance, with any target

    def take(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(
            self.row[chosen], self.target[chosen], self.counts[chosen], self.natural[chosen]
        )

    def mixed_rows(self) -> tuple[int, float, float]:
        """Count the rows with several targets: as seen, if duplicated, and if independent."""
        _, first, row = np.unique(self.row, return_index=True, return_inverse=True)

        def expected(class_sizes: NDArray, occurrences: NDArray) -> float:
            agreement = np.sum((class_sizes / class_sizes.sum()) ** 2)
            return max(float(np.sum(1 - agreement ** (occurrences - 1))), 0)

        return (
            int(np.count_nonzero(np.bincount(row) > 1)),
            expected(np.bincount(self.target), self.natural[first]),
            expected(np.bincount(self.target, self.counts), np.bincount(row, self.counts)),
        )

    def targets_vary(self) -> bool:
        """Tell whether the targets are spread over the rows as widely as if they were shuffled."""
        row, target = np.unique_inverse(self.row)[1], np.unique_inverse(self.target)[1]
        sizes = np.bincount(target, self.counts)
        by_chance = rows_by_chance(np.bincount(row, self.counts), sizes)
        deviations = np.sqrt(np.minimum(by_chance, np.abs(sizes - by_chance)) + 1)
        is_bunched = np.bincount(target) < by_chance - SIGMAS * deviations
        return not is_bunched.any() and is_varied(row.max() + 1, len(row), by_chance.sum())

    def multiplicities(self, n_targets: int) -> Reals:
        """Return each target's mean count, in which a few huge ones have little say, or else 1."""
        sizes = np.bincount(self.target, minlength=n_targets)
        ordered = self.counts[np.lexsort((self.counts, self.target))]
        medians = ordered[(np.cumsum(sizes) - (sizes + 1) // 2)[self.target]]
        totals = np.bincount(self.target, np.minimum(self.counts, _OUTLYING * medians), n_targets)
        return np.maximum(1, totals / np.maximum(sizes, 1))


def discount_duplicates(
    distinct: DistinctRows, row: NDArray[np.intp], target: NDArray[np.intp], counts: Reals
) -> Reals:
    """Return how many of each count are evidence, which is at least 1.

    ``counts[i]`` says how often the `distinct` row ``row[i]`` occurs with the target ``target[i]``.
    Targets are numbered from 0, and no pair of row and target stands twice.
    """
    if len(np.unique(np.bincount(row, counts))) >= _MIN_IRREGULAR:
        counts = counts / _common_factors(target, counts)
    if counts.max() == 1:
        return counts
    chances = distinct.chances(np.bincount(row, counts))
    repeats = _Repeats(row, target, counts, _natural_occurrences(chances, counts.sum())[row])
    is_rare, n_targets = repeats.natural < _RARE, target.max() + 1
    # Linked columns also repeat their rows far more often, but with all kinds of targets.
    if _most_are_duplicates(repeats, chances) and not repeats.targets_vary():
        # Dividing first keeps the classes in the same proportion on common and on rare rows.
        counts = _divided(counts, repeats.take(is_rare).multiplicities(n_targets)[target])
        return _cut_to_natural(distinct, row, counts)
    if _rare_are_duplicates(rare := repeats.take(is_rare)) and not rare.targets_vary():
        return np.where(is_rare, 1, _divided(counts, rare.multiplicities(n_targets)[target]))
    return _divided(counts, _dispersions(distinct, repeats)[target])


def _divided(counts: Reals, factors: Reals) -> Reals:
    return np.maximum(1, np.rint(counts / factors))


def _common_factors(target: NDArray[np.intp], counts: Reals) -> NDArray[np.int64]:
    """Return for each count the factor that all counts of its class have: a class weight."""
    factors = np.zeros(target.max() + 1, np.int64)
    np.gcd.at(factors, target, counts.astype(np.int64))
    return np.where(np.bincount(target) >= _MIN_CLASS_ROWS, factors, 1)[target]


def _natural_occurrences(chances: Reals, n_rows: float) -> Reals:
    """Return how often each row would occur among as many draws as show just these rows."""

    def occurrences(n_draws: float) -> Reals:  # of a row that is known to have been drawn
        return 1 / special.exprel(-n_draws * chances)

    def surplus(n_draws: float) -> float:
        return float(occurrences(n_draws).sum() - n_draws)

    if surplus(n_rows) >= 0:
        return occurrences(n_rows)
    return occurrences(optimize.brentq(surplus, len(chances) / 2, n_rows, rtol=1e-6))


def _far_more(seen: NDArray, explained: NDArray) -> bool:
    """Tell whether any number of repeats is far above the one that chance explains."""
    explained = np.maximum(explained, 0)
    return bool((seen > _FAR_MORE * explained + SIGMAS * np.sqrt(explained)).any())


def _most_are_duplicates(repeats: _Repeats, chances: Reals) -> bool:
    """Tell whether the table is too wide to explain its repeats, and they agree in their target."""
    n_distinct, coverage, n_rows = len(chances), chances.sum(), repeats.counts.sum()
    if coverage >= _NARROW_COVERAGE and n_distinct * (1 - coverage) < _MANY_UNSEEN * coverage:
        return False
    n_natural = (repeats.natural / np.bincount(repeats.row)[repeats.row]).sum()
    if not _far_more(n_rows - n_distinct, n_natural - n_distinct):
        return False
    seen, if_duplicated, if_independent = repeats.mixed_rows()
    by_chance = SIGMAS * math.sqrt(if_duplicated)
    return seen <= if_duplicated + max(by_chance, _DISAGREEMENT * (if_independent - if_duplicated))


def _rare_are_duplicates(rare: _Repeats) -> bool:
    """Tell whether some class repeats rows that chance would hardly draw twice."""
    _, target, counts, natural = rare
    # Allow each class one more repeat, or among many classes some would pass by chance.
    if not _far_more(np.bincount(target, counts - 1), np.bincount(target, natural - 1) + 1):
        return False
    # Columns that depend on each other do so too. But then the rows have mixed targets, and a class
    # with more distinct rows repeats them more. Oversampling repeats those of the smaller class.
    seen, if_duplicated, if_independent = rare.mixed_rows()
    multiplicities, n_distinct = rare.multiplicities(target.max() + 1), np.bincount(target)
    of_largest = multiplicities[n_distinct.argmax()]
    if of_largest < _FAR_MORE < multiplicities.max() / of_largest:
        return True
    if of_largest == multiplicities.max():
        # A real effect keeps a rare class to a few rows, and no more than those can be mixed.
        if_independent = min(if_independent, n_distinct.sum() - n_distinct.max())
    return bool(seen <= (if_duplicated + if_independent) / 2)


def _cut_to_natural(distinct: DistinctRows, row: NDArray[np.intp], counts: Reals) -> Reals:
    """Scale each row's counts down to what chance explains.

    Duplicates distort the columns' frequencies, and so the chances. Each pass corrects them more.
    """
    before = math.inf
    while counts.max() > 1 and counts.sum() < _SETTLED * before:
        before, of_rows = counts.sum(), np.bincount(row, counts)
        natural = np.rint(_natural_occurrences(distinct.chances(of_rows), before))
        counts = _divided(counts, np.maximum(1, of_rows / natural)[row])
    return counts


def _dispersions(distinct: DistinctRows, repeats: _Repeats) -> Reals:
    """Return each class's dispersion, if at least half of all combinations of levels occur."""
    n_classes = repeats.target.max() + 1
    places, shape = distinct.in_grid(max_size=2 * distinct.n_rows)
    is_large_enough = len(shape) >= _MIN_GRID_COLUMNS and math.prod(shape) >= _MIN_GRID_CELLS
    if not (is_large_enough and 2 <= n_classes <= _MAX_GRID_CLASSES):
        return np.ones(n_classes)
    table = np.zeros((n_classes, math.prod(shape)))
    table[repeats.target, places[repeats.row]] = repeats.counts
    return class_dispersions(table.reshape(n_classes, *shape))
