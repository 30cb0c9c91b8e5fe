"""Rows that repeat another in every column, in the trait and in the covariates."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from sklearn_noisy._bits import first_equal_rows
from sklearn_noisy.interactions._levels import PackedLevels
from sklearn_noisy.interactions._trait import Trait
from sklearn_noisy.learners import DistinctRows, discount_duplicates

_HARMLESS_FRACTION = 0.005  # So few repeats, such as some twins, hardly move a p-value.
_BATCH_COLUMNS = 64  # The first so many usually tell all rows apart.


def find_duplicates(table: PackedLevels, trait: Trait) -> NDArray[np.bool_]:
    """Mark the repeats that are no further evidence, by the learners' rule.

    Every test takes its rows as independent, so duplicates would turn chance into findings.
    """
    is_duplicate = np.zeros(table.n_rows, bool)
    first_equal = _first_equal_rows(table)
    if first_equal is None:
        return is_duplicate
    distinct, pattern = np.unique(first_equal, return_inverse=True)
    outcomes = np.column_stack([trait.values, trait.covariates])
    outcome = np.unique(outcomes, axis=0, return_inverse=True)[1].ravel()
    group = pattern * table.n_rows + outcome
    _, firsts, sizes = np.unique(group, return_index=True, return_counts=True)

    def codes() -> Iterator[NDArray[np.intp]]:
        for batch in table.batches():
            yield from table.read(batch)[:, distinct].astype(np.intp) + 1

    no_bits = np.empty((0, 1), np.uint64)
    rows = DistinctRows(n_rows=len(distinct), packed=no_bits, codes=codes)
    n_kept = discount_duplicates(rows, pattern[firsts], outcome[firsts], sizes.astype(float))
    place_in_group = np.arange(table.n_rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    is_duplicate[np.argsort(group, kind="stable")] = place_in_group >= np.repeat(n_kept, sizes)
    return is_duplicate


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
