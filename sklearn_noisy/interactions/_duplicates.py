"""Rows that repeat another in every column, in the trait and in the covariates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import first_equal_rows
from sklearn_noisy._chunks import chunks
from sklearn_noisy.interactions._levels import FactorColumns, PackedLevels
from sklearn_noisy.interactions._linkage import correlations
from sklearn_noisy.interactions._null_model import rough_log_p
from sklearn_noisy.interactions._trait import Trait
from sklearn_noisy.learners import DistinctRows, discount_duplicates, is_varied, rows_by_chance

_HARMLESS_FRACTION = 0.005  # So few repeats, such as some twins, hardly move a p-value.
_BATCH_COLUMNS = 64  # The first so many usually tell all rows apart.
_MIN_LINKAGE = 0.05  # an r^2 that duplicates alone seldom give to independent columns
_MIN_MULTIPLES = 12  # Fewer counts may have a common factor by chance.


def find_duplicates(factors: FactorColumns, trait: Trait) -> NDArray[np.bool_]:
    """Mark the repeats that are no further evidence, by the learners' rule.

    Every test takes its rows as independent, so duplicates would turn chance into findings. But
    linked SNPs repeat whole haplotypes, and a strong effect among them makes their outcomes agree.
    Their equal rows are therefore kept if, beyond that effect, their outcomes differ as any do.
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
    n_patterns, by_chance = pattern.max() + 1, 0.0
    for level in np.unique(levels):
        sizes = (np.unique_counts(codes[levels == level]).counts for codes in (pattern, outcome))
        by_chance += rows_by_chance(*sizes).sum()
    return is_varied(n_patterns, len(np.unique(outcome * n_patterns + pattern)), by_chance)


def _first_equal_rows(table: PackedLevels) -> NDArray[np.int64] | None:
    """Return the first row that equals each row, or None as soon as the repeats are harmless."""
    first_equal = np.zeros(table.n_rows, np.int64)
    for batch in chunks(table.n_columns, _BATCH_COLUMNS):
        # The first word keeps rows apart that differed before. The others hold a level a byte.
        words = np.zeros((table.n_rows, 1 + _BATCH_COLUMNS // 8), np.int64)
        words[:, 0] = first_equal + 1  # `first_equal_rows` would single out a row of zeros.
        levels = table.read(batch).T
        words.view(np.int8)[:, 8 : 8 + levels.shape[1]] = levels
        first_equal = first_equal_rows(words)
        if np.mean(first_equal != np.arange(table.n_rows)) <= _HARMLESS_FRACTION:
            return None
    return first_equal
