"""Rows that repeat another in every column, in the trait and in the covariates."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions._levels import PackedLevels, slabs
from sklearn_noisy.interactions._trait import Trait
from sklearn_noisy.learners import DistinctRows, discount_copies

_HARMLESS = 0.005  # Up to this fraction of repeats, such as a few twins, hardly moves a p-value.


def find_copies(table: PackedLevels, trait: Trait) -> NDArray[np.bool_]:
    """Mark the repeats that are no further evidence, by the learners' rule.

    Every test takes its rows as independent, so copies would turn chance into findings.
    """
    _, representatives, pattern = np.unique(_hashes(table), return_index=True, return_inverse=True)
    is_copy = np.zeros(table.n_rows, bool)
    if len(representatives) >= (1 - _HARMLESS) * table.n_rows:
        return is_copy
    outcomes = np.column_stack([trait.values, trait.covariates])
    outcome = np.unique(outcomes, axis=0, return_inverse=True)[1].ravel()
    keys = pattern * table.n_rows + outcome
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    distinct = DistinctRows(
        n_rows=len(representatives),
        is_complete=False,
        packed=np.empty((0, 1), np.uint64),
        codes=lambda: (
            levels[representatives].astype(np.intp) + 1
            for part in slabs(table.n_rows, table.n_columns)
            for levels in table.read(part)
        ),
    )
    kept = discount_copies(distinct, pattern[firsts], outcome[firsts], counts.astype(float))
    ends_of_kept = np.repeat(np.cumsum(counts) - counts + kept, counts)
    is_copy[np.argsort(keys, kind="stable")] = np.arange(table.n_rows) >= ends_of_kept
    return is_copy


def _hashes(table: PackedLevels) -> NDArray[np.int64]:
    """Give equal rows, and only those, one number. A row is read until it differs from all."""
    rng = np.random.default_rng(0)
    hashes, tied = np.zeros(table.n_rows, np.int64), np.arange(table.n_rows)
    for part in slabs(table.n_rows, table.n_columns):
        levels = table.read(part)[:, tied]
        hashes[tied] += rng.integers(1 << 63, size=len(levels)) @ levels  # It wraps around.
        _, place, counts = np.unique(hashes[tied], return_inverse=True, return_counts=True)
        tied = tied[counts[place] > 1]
        if not len(tied):
            break
    return hashes
