"""The rank of the columns, and the other forms that dependent ones give to a parity."""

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
_SHORTENING_TRIES = 8  # for each column of the parity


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


def _as_bits(words: Words, n_columns: int) -> np.ndarray:
    return unpack_columns(words.view(np.uint64), n_columns).T


class ColumnSpace(NamedTuple):
    """The rank of the columns, and the parities that are constant on the training rows."""

    rows_for_rank: Words  # how many random rows it took to reach each rank, from 0 up
    wasted_rows: int  # the most by which the rows exceeded the pivots, from a tenth of them on
    null_basis: Words | None  # packed, a parity a row; None if there were too few rows to tell

    @property
    def has_dependencies(self) -> bool:
        return self.null_basis is not None and len(self.null_basis) > 0


def rows_to_survey(n_rows: int, n_columns: int) -> int:
    """Return the most rows that `survey_columns` reads."""
    n_rows = min(n_rows, 2 * n_columns + 8192)
    while _count_steps(n_rows, n_columns) > _MAX_STEPS:
        n_rows = n_rows * 7 // 8
    return n_rows


def count_survey_steps(n_rows: int, n_columns: int) -> int:
    """Return the most work that `survey_columns` takes."""
    return _count_steps(rows_to_survey(n_rows, n_columns), n_columns)


def survey_columns(sample: Sample, rng: np.random.Generator) -> ColumnSpace:
    """Eliminate on many rows in random order."""
    n_columns, n_rows = sample.n_columns, rows_to_survey(len(sample.rows.order), sample.n_columns)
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
    pivots, free = order[: len(pivot_rows)], order[len(pivot_rows) :]
    basis = np.zeros((len(free), n_columns), np.uint8)
    basis[:, pivots] = _as_bits(matrix[pivot_rows], n_columns)[:, free].T
    basis[np.arange(len(free)), free] = 1
    if n_rows < len(sample.rows.order):  # Some may be constant only on the surveyed rows.
        basis = basis[[not sample.tally(np.flatnonzero(row)[None]).any() for row in basis]]
    return ColumnSpace(rows_for_rank, wasted_rows, _as_words(basis))


def _as_words(bits: np.ndarray) -> Words:
    return pack_columns(bits.T).view(np.int64).reshape(len(bits), count_words(bits.shape[1]))


def equivalents(
    support: tuple[int, ...], null_basis: Words, n_columns: int, rng: np.random.Generator
) -> list[tuple[int, ...]]:
    """Return the two shortest forms found of a parity: column sets with the same values.

    The shortest form is hard to find in general. Each try clears a random set of columns from the
    parity, and then adds one constant parity, or none.
    """
    bits = np.zeros((1, n_columns), np.uint8)
    bits[0, list(support)] = 1
    words = np.concatenate([null_basis, _as_words(bits)])
    forms = {support}
    one_try = _count_steps(len(words), n_columns)
    for _ in range(int(np.clip(_MAX_STEPS / 10 / one_try, 1, _SHORTENING_TRIES * len(support)))):
        words, _ = _reduce(words, len(null_basis), rng.permutation(n_columns))
        options = np.concatenate([words[:-1] ^ words[-1], words[-1:]])
        shortest = np.argsort(np.bitwise_count(options.view(np.uint64)).sum(axis=1))[:2]
        forms |= {tuple(np.flatnonzero(r).tolist()) for r in _as_bits(options[shortest], n_columns)}
    return sorted(forms, key=lambda form: (len(form), form))[:2]
