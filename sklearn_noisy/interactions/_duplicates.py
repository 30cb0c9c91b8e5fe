"""Rows that repeat another in every column, in the trait and in the covariates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.utils import gen_batches

from sklearn_noisy._bits import first_equal_rows
from sklearn_noisy.interactions._levels import FactorColumns, PackedLevels
from sklearn_noisy.interactions._linkage import correlations
from sklearn_noisy.interactions._null_model import rough_log_p
from sklearn_noisy.interactions._trait import Trait
from sklearn_noisy.learners import DistinctRows, discount_duplicates

_HARMLESS_FRACTION = 0.005  # So few repeats, such as some twins, hardly move a p-value.
_BATCH_COLUMNS = 64  # The first so many usually tell all rows apart.
_MIN_LINKAGE = 0.05  # an r^2 that duplicates alone seldom give to independent columns
_MIN_MULTIPLES = 12  # Fewer counts may have a common factor by chance.
# Equal rows are different people if their outcomes show this much of the variety that chance gives.
# Real effects beside the strongest one take a little of it away, and doubling a class nearly half.
_MIN_VARIETY = 0.8


def find_duplicates(factors: FactorColumns, trait: Trait) -> NDArray[np.bool_]:
    """Mark the repeats that are no further evidence, by the learners' rule.

    Every test takes its rows as independent, so duplicates would turn chance into findings. But
    that rule expects independent columns, and linked SNPs repeat whole haplotypes far more often.
    Their equal rows are therefore kept if their outcomes show them to be different people.
    """
    table = factors.table
    first_equal = _first_equal_rows(table)
    if first_equal is None:
        return np.zeros(table.n_rows, bool)
    distinct, pattern = np.unique(first_equal, return_inverse=True)
    outcomes = np.column_stack([trait.values, trait.covariates])
    outcome = np.unique(outcomes, axis=0, return_inverse=True)[1].ravel()
    _, firsts, group, sizes = np.unique_all(pattern * table.n_rows + outcome)
    place_in_group = np.argsort(np.argsort(group, kind="stable")) - (sizes.cumsum() - sizes)[group]
    if outcome.max() >= _MIN_MULTIPLES:  # The learners' rule seeks a factor within each outcome.
        sizes //= np.gcd.reduce(sizes)

    def codes() -> Iterator[NDArray[np.intp]]:
        for batch in table.batches():
            yield from table.read(batch)[:, distinct].astype(np.intp) + 1

    no_bits = np.empty((0, 1), np.uint64)
    rows = DistinctRows(n_rows=len(distinct), packed=no_bits, codes=codes)
    n_kept = discount_duplicates(rows, pattern[firsts], outcome[firsts], sizes.astype(float))
    cut_sizes = sizes[n_kept < sizes]
    are_multiples = len(cut_sizes) >= _MIN_MULTIPLES and np.gcd.reduce(cut_sizes) > 1
    if len(cut_sizes) and not are_multiples and _has_linked_columns(table):
        strongest = int(rough_log_p(factors, trait.values - trait.values.mean()).argmin())
        levels, uncut = table.read([strongest])[0], np.repeat(firsts, sizes)
        if _outcomes_vary(pattern[uncut], outcome[uncut], levels[uncut]):
            n_kept[:] = sizes
    return place_in_group >= n_kept[group]


def _has_linked_columns(table: PackedLevels) -> bool:
    some = np.arange(min(table.n_columns, _BATCH_COLUMNS))
    return bool(np.triu(correlations(table, some, some) ** 2, 1).max() > _MIN_LINKAGE)


def _outcomes_vary(pattern: NDArray[np.intp], outcome: NDArray[np.intp], levels: NDArray) -> bool:
    """Tell whether equal rows differ in their outcomes about as much as any rows do.

    Chance is taken within the `levels` of one column, whose effect makes equal rows agree too.
    """
    n_patterns = pattern.max() + 1
    seen = len(np.unique(outcome * n_patterns + pattern)) - n_patterns
    strata = (levels == level for level in np.unique(levels))
    expected = sum(_expected_groups(pattern[rows], outcome[rows]) for rows in strata) - n_patterns
    return seen > 0 and seen + 1 >= _MIN_VARIETY * expected  # The 1 allows for very few patterns.


def _expected_groups(pattern: NDArray[np.intp], outcome: NDArray[np.intp]) -> float:
    """Return the mean number of different pairs of pattern and outcome, if one is shuffled."""
    (a, n_with_a), (b, n_with_b) = (
        np.unique(np.unique(codes, return_counts=True)[1], return_counts=True)
        for codes in (pattern, outcome)
    )
    # The hypergeometric chance that none of a pattern's a rows is among an outcome's b rows
    a, n, log_gamma = a[:, None], len(pattern) + 1, special.gammaln
    log_apart = log_gamma(n - a) + log_gamma(n - b) - log_gamma(n) - log_gamma(n - a - b)
    return float(n_with_a @ -np.expm1(log_apart) @ n_with_b)


def _first_equal_rows(table: PackedLevels) -> NDArray[np.int64] | None:
    """Return the first row that equals each row, or None as soon as the repeats are harmless."""
    first_equal = np.zeros(table.n_rows, np.int64)
    for batch in gen_batches(table.n_columns, _BATCH_COLUMNS):
        # The first word keeps rows apart that differed before. The others hold a level a byte.
        words = np.zeros((table.n_rows, 1 + _BATCH_COLUMNS // 8), np.int64)
        words[:, 0] = first_equal + 1  # `first_equal_rows` would single out a row of zeros.
        levels = table.read(batch).T
        words.view(np.int8)[:, 8 : 8 + levels.shape[1]] = levels
        first_equal = first_equal_rows(words)
        if np.mean(first_equal != np.arange(table.n_rows)) <= _HARMLESS_FRACTION:
            return None
    return first_equal
