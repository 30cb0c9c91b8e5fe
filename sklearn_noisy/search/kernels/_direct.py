"""Small searches in plain numpy, which takes a millisecond where compiling would take seconds."""

import math

import numpy as np

from sklearn_noisy._bits import Words, nth_subset
from sklearn_noisy.search.kernels._sample import Sample, tally_values
from sklearn_noisy.search.kernels._significance import chi_square
from sklearn_noisy.search.kernels._top_k import Find, Goal, judge, new_top_k, read_top_k

# Up to these limits numpy is about as quick as a planned search with compiled kernels.
_MAX_WORDS = 300_000  # in all parities together
_WORDS_A_PARITY = 8  # what its statistic costs
_MAX_TOP = 10  # Each find is judged in Python.


def is_small(sample: Sample, goal: Goal) -> bool:
    """Tell whether `rank_directly` is the way to search."""
    room = _MAX_WORDS // (sample.columns.words.shape[1] + _WORDS_A_PARITY)
    for size in range(1, goal.max_size + 1):
        room -= math.comb(sample.n_columns, size)
        if room < 0:
            return False
    return goal.top <= _MAX_TOP


def rank_directly(sample: Sample, goal: Goal) -> tuple[list[Find], bool]:
    """Return the best parities, and whether another one has the same values as the very best."""
    columns, n_columns = sample.columns, sample.n_columns
    top_k, by_size = new_top_k(goal, columns), _list_values(columns.words, goal.max_size)
    for size, values in enumerate(by_size, 1):
        tallies = tally_values(columns, values)
        with np.errstate(invalid="ignore"):
            statistics = chi_square(columns.margins, tallies)
        ranks = np.flatnonzero(statistics > top_k.min_chi2[size])
        for rank in ranks[np.argsort(-statistics[ranks], kind="stable")]:
            if statistics[rank] <= top_k.min_chi2[size]:
                break
            top_k.candidate[:size] = nth_subset(size, rank, n_columns)
            judge(columns, top_k, size, int(tallies[rank]))
    finds = sorted(read_top_k(top_k))
    if not finds:
        return [], False
    best = np.bitwise_xor.reduce(columns.words[list(finds[0].support)])
    return finds, sum(int((values == best).all(axis=1).sum()) for values in by_size) > 1


def _list_values(words: Words, max_size: int) -> list[Words]:
    """Return, for each size from 1 on, the packed values of all parities in colex order."""
    by_size = [words][:max_size]
    for size in range(1, max_size):
        # Each column goes on top of the parities that lie below it, and those come first.
        below = (by_size[-1][: math.comb(j, size)] ^ words[j] for j in range(size, len(words)))
        by_size.append(np.concatenate(list(below)))
    return by_size
