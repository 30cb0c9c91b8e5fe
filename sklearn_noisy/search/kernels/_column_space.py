"""The rank of the columns, and the equivalents that dependent ones give to a parity."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    count_words,
    eliminate,
    pack_columns,
    unpack_columns,
    whole_lanes,
)
from sklearn_noisy.search.kernels._sample import Sample

_MAX_STEPS = 2e8  # One elimination cannot be interrupted, so it stays this short.
_SHORTENING_TRIES = 8  # for each column of the parity, within a tenth of `_MAX_STEPS`
_EXTRA_ROWS = 8192  # beyond twice the columns: enough for rare bits to show their rank


def _count_steps(n_rows: int, n_columns: int) -> int:
    """Return the most operations on a set of lanes that eliminating such a matrix takes."""
    return min(n_rows, n_columns) * n_rows * (n_columns // (64 * LANES) + 1)


def _reduce(words: Words, n_usable: int, order: Words) -> tuple[Words, Words]:
    """Eliminate on a copy, as far as it goes. Return the copy and the pivot rows."""
    matrix = np.zeros((len(words), whole_lanes(words.shape[1])), np.int64)
    matrix[:, : words.shape[1]] = words
    pivot_rows = np.empty(min(n_usable, len(order)), np.int64)
    rank = eliminate(matrix, n_usable, order, pivot_rows, np.zeros(n_usable, np.int64))
    return matrix[:, : words.shape[1]], pivot_rows[:rank]


def _unpack_rows(words: Words, n_columns: int) -> np.ndarray:
    return unpack_columns(words.view(np.uint64), n_columns).T


class ColumnSpace(NamedTuple):
    """The rank of the columns, and the parities that are constant on the training rows."""

    rows_for_rank: Words  # how many random rows it took to reach each rank, from 0 up
    wasted_rows: int  # the most by which the rows exceeded the pivots, from a tenth of them on
    null_basis: Words | None  # packed, a parity a row; None if there were too few rows to tell

    @property
    def has_dependencies(self) -> bool:
        return self.null_basis is not None and len(self.null_basis) > 0


def count_rows_to_eliminate(n_rows: int, n_columns: int) -> int:
    """Return the most rows that `find_column_space` reads."""
    n_rows = min(n_rows, 2 * n_columns + _EXTRA_ROWS)
    while _count_steps(n_rows, n_columns) > _MAX_STEPS:
        n_rows = n_rows * 7 // 8
    return n_rows


def count_elimination_steps(n_rows: int, n_columns: int) -> int:
    """Return the most work that `find_column_space` takes."""
    return _count_steps(count_rows_to_eliminate(n_rows, n_columns), n_columns)


def find_column_space(sample: Sample, rng: np.random.Generator) -> ColumnSpace:
    """Eliminate on many rows in random order."""
    n_columns, n_rows = (
        sample.n_columns,
        count_rows_to_eliminate(sample.n_rows, sample.n_columns),
    )
    picks = rng.choice(sample.rows.order, n_rows, replace=False)
    for some in picks[: n_columns + 64], picks:  # Uniform bits reach their rank in the first few.
        order = np.arange(n_columns)
        matrix, pivot_rows = _reduce(sample.rows.words[some], len(some), order)
        if len(pivot_rows) == n_columns or len(some) == n_rows:
            break
    rows_for_rank = np.concatenate([[0], np.sort(pivot_rows) + 1])
    waste = np.maximum.accumulate(pivot_rows) - np.arange(len(pivot_rows))
    wasted_rows = int(waste[len(waste) // 10 :].max(initial=0))
    if n_columns >= n_rows:
        return ColumnSpace(rows_for_rank, wasted_rows, None)
    # Each column that is no pivot equals the XOR of the pivots whose rows still have it.
    pivots, free = order[: len(pivot_rows)], order[len(pivot_rows) :]
    basis = np.zeros((len(free), n_columns), np.uint8)
    basis[:, pivots] = _unpack_rows(matrix[pivot_rows], n_columns)[:, free].T
    basis[np.arange(len(free)), free] = 1
    if n_rows < sample.n_rows:  # Some may be constant only on the rows that were read.
        basis = basis[[not sample.tally(np.flatnonzero(row)[None]).any() for row in basis]]
    return ColumnSpace(rows_for_rank, wasted_rows, _pack_rows(basis))


def _pack_rows(bits: np.ndarray) -> Words:
    return pack_columns(bits.T).view(np.int64).reshape(len(bits), count_words(bits.shape[1]))


def shortest_equivalents(
    support: tuple[int, ...], null_basis: Words, n_columns: int, rng: np.random.Generator
) -> list[tuple[int, ...]]:
    """Return the two shortest column sets found that have the same values as a parity.

    The shortest is hard to find in general. Each try clears a random set of columns from the
    parity, and then adds one constant parity, or none.
    """
    bits = np.zeros((1, n_columns), np.uint8)
    bits[0, list(support)] = 1
    words = np.concatenate([null_basis, _pack_rows(bits)])
    forms = {support}
    one_try = _count_steps(len(words), n_columns)
    for _ in range(int(np.clip(_MAX_STEPS / 10 / one_try, 1, _SHORTENING_TRIES * len(support)))):
        words, _ = _reduce(words, len(null_basis), rng.permutation(n_columns))
        options = np.concatenate([words[:-1] ^ words[-1], words[-1:]])
        shortest = np.argsort(np.bitwise_count(options.view(np.uint64)).sum(axis=1))[:2]
        forms |= {
            tuple(np.flatnonzero(r).tolist()) for r in _unpack_rows(options[shortest], n_columns)
        }
    return sorted(forms, key=lambda form: (len(form), form))[:2]
