"""Telling copies of a row from further evidence.

Oversampling, bagging, whole class weights and frames sent twice all repeat rows, and so does a
table with few columns. Repeats are taken for copies if there are far more of them than the table's
width explains, and if they agree in their target far more often than independent rows would. In
a table of any width, so is a factor that all of a class's irregular counts have.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from sklearn_noisy._bits import lowest_bit
from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core._cells import Packed, Reals

_SIGMAS = 3  # standard deviations of a Poisson count, beyond which it is not chance
_FAR_MORE = 2.0  # times the repeats that the width explains
_DISAGREEMENT = 0.2  # of what independent rows would show: a few copies may be mislabelled
# A table that holds this much of what its columns could show is narrow, unless it lacks many rows.
_NARROW_COVERAGE, _MANY_UNSEEN = 0.4, 64
_RARE_REPEAT = 1e-3  # Columns are read only until a repeat of any row is this unlikely.
_MIN_CLASS_ROWS = 12  # Fewer counts may have a common factor by chance.
_MIN_IRREGULAR = 4  # different numbers of repeats; a planned design has fewer, and round counts
_FURTHER_PASSES = 2  # Copies distort the columns' frequencies, so a second look may find more.


class DistinctRows(NamedTuple):
    """The distinct rows of a table, as far as is needed to tell how often each might occur."""

    n_rows: int
    packed: Packed  # the bits of most columns
    codes: Callable[[], Iterator[NDArray[np.intp]]]  # each other column's values, numbered
    is_complete: bool = False

    def chances(self, counts: Reals) -> Reals:
        """Return each row's probability if the columns are independent."""
        counts = np.minimum(counts, self.n_rows)  # One row must not set the columns' frequencies.
        log_chances, floor = np.zeros(self.n_rows), np.log(_RARE_REPEAT / self.n_rows)
        _add_log_chances(self.packed, counts / counts.sum(), floor, log_chances)
        for codes in self.codes():
            log_chances += np.log(np.bincount(codes, counts)[codes] / counts.sum())
            if log_chances.max() < floor:
                break
        return np.exp(log_chances)


def discount_duplicates(
    distinct: DistinctRows, row: NDArray[np.intp], target: NDArray[np.intp], counts: Reals
) -> Reals:
    """Return how many of each count are evidence, given its distinct `row` and its `target`.

    No pair of row and target stands twice, and each keeps a count of at least 1.
    """
    repeats: NDArray = np.bincount(row, counts)
    if len(np.unique(repeats)) >= _MIN_IRREGULAR:
        counts = counts / _common_factors(target, counts)
        repeats = np.bincount(row, counts)
    if repeats.max() == 1 or distinct.is_complete:
        return counts
    chances = distinct.chances(repeats)
    natural = _natural_occurrences(chances, counts.sum())
    if not (_far_too_many(chances, natural, counts.sum()) and _agree(row, target, counts, natural)):
        return counts
    counts = _capped(row, counts / _common_factors(target, counts), natural)
    for _ in range(_FURTHER_PASSES):
        if counts.max() > 1:
            chances = distinct.chances(np.bincount(row, counts).astype(float))
            counts = _capped(row, counts, _natural_occurrences(chances, counts.sum()))
    return counts


def _natural_occurrences(chances: Reals, n_rows: float) -> Reals:
    """Return how often each row would occur among as many draws as show just these rows."""

    def occurrences(n_draws: float) -> Reals:  # of a row that is known to have been drawn
        return 1 / special.exprel(-n_draws * chances)

    def surplus(n_draws: float) -> float:
        return float(occurrences(n_draws).sum() - n_draws)

    if surplus(n_rows) >= 0:
        return occurrences(n_rows)
    return occurrences(optimize.brentq(surplus, len(chances) / 2, n_rows, rtol=1e-6))


def _far_too_many(chances: Reals, natural: Reals, n_rows: float) -> bool:
    """Tell whether the table is too wide to explain its repeats."""
    n_distinct, coverage = len(chances), chances.sum()
    if coverage >= _NARROW_COVERAGE and n_distinct * (1 - coverage) < _MANY_UNSEEN * coverage:
        return False
    explained = max(natural.sum() - n_distinct, 0)
    return bool(n_rows - n_distinct > _FAR_MORE * explained + _SIGMAS * np.sqrt(explained))


def _capped(row: NDArray[np.intp], counts: Reals, natural: Reals) -> Reals:
    """Scale each row's counts down to its `natural` occurrences, keeping every target."""
    kept = np.minimum(1, np.rint(natural) / np.bincount(row, counts))
    return np.maximum(1, np.rint(counts * kept[row]))


def _agree(row: NDArray[np.intp], target: NDArray[np.intp], counts: Reals, natural: Reals) -> bool:
    """Tell whether few rows have several targets, beyond what `natural` occurrences explain."""

    def n_mixed(class_sizes: NDArray, occurrences: NDArray) -> float:
        agreement = np.sum((class_sizes / class_sizes.sum()) ** 2)
        return max(float(np.sum(1 - agreement ** (occurrences - 1))), 0)

    if_copies = n_mixed(np.bincount(target), natural)
    if_independent = n_mixed(np.bincount(target, counts), np.bincount(row, counts))
    allowed = max(_SIGMAS * np.sqrt(if_copies), _DISAGREEMENT * (if_independent - if_copies))
    return bool(np.count_nonzero(np.bincount(row) > 1) <= if_copies + allowed)


def _common_factors(target: NDArray[np.intp], counts: Reals) -> NDArray[np.int64]:
    """Return for each count the factor that all counts of its class have: a class weight."""
    factors = np.zeros(target.max() + 1, np.int64)
    np.gcd.at(factors, target, counts.astype(np.int64))
    return np.where(np.bincount(target) >= _MIN_CLASS_ROWS, factors, 1)[target]


@kernel
def _add_log_chances(packed: Packed, weights: Reals, floor: float, log_chances: Reals) -> None:
    """Add the log frequency of each row's bits, until all sums are below `floor`.

    Neighbouring bits count as one column for as long as each parts at most one of its levels. That
    holds for the steps of a number, and for one-hot columns. Only the ones are visited: rows that
    are still in level 0 when their column ends get its log frequency through `common`.
    """
    n_rows = len(weights)
    level, ones, moved = np.zeros((3, n_rows), np.int64)  # `moved` lists the rows past level 0.
    sizes, hits = np.zeros((2, n_rows), np.int64)  # by level: its rows, and the bit's ones on them
    masses = np.zeros(n_rows)
    sizes[0], masses[0] = n_rows, 1.0
    n_levels, n_moved, n_unchecked, common = 1, 0, 0, 0.0
    for j in range(len(packed) + 1):
        n_ones = 0
        for w in range(packed.shape[1] if j < len(packed) else 0):
            word = np.int64(packed[j, w])
            while word:
                ones[n_ones] = row = 64 * w + lowest_bit(word)
                hits[level[row]] += 1
                n_ones, word = n_ones + 1, word & (word - 1)
        n_parted = parted = 0
        for k in range(n_levels):
            if 0 < hits[k] < sizes[k]:
                n_parted, parted = n_parted + 1, k
            hits[k] = 0
        if n_parted > 1 or j == len(packed):  # A column ends: add its levels, and forget them.
            for k in range(n_levels):
                masses[k] = np.log(masses[k])
            for row in moved[:n_moved]:
                log_chances[row] += masses[level[row]] - masses[0]
                level[row] = 0
            common, n_unchecked = common + masses[0], n_unchecked + n_moved
            sizes[0], masses[0], n_levels, n_moved, parted = n_rows, 1.0, 1, 0, 0
            if 4 * n_unchecked > n_rows:  # A look at all rows then costs no more than the rest.
                n_unchecked, highest = 0, -np.inf
                for log_chance in log_chances:
                    highest = max(highest, log_chance)
                if highest + common < floor:
                    break
        if n_parted:
            size, mass = 0, 0.0
            for row in ones[:n_ones]:
                if level[row] == parted:
                    level[row], size, mass = n_levels, size + 1, mass + weights[row]
                    if parted == 0:
                        moved[n_moved], n_moved = row, n_moved + 1
            sizes[n_levels], masses[n_levels], n_levels = size, mass, n_levels + 1
            sizes[parted], masses[parted] = sizes[parted] - size, masses[parted] - mass
    for row in range(n_rows):
        log_chances[row] += common
