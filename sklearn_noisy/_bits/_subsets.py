"""Subsets in colex order, which sorts by the largest member."""

import bisect
import math

import numpy as np

from sklearn_noisy._bits._compile import entry_point
from sklearn_noisy._bits._lanes import Words


def nth_subset(size: int, rank: int, n: int) -> Words:
    """Return the subset of range(n) at `rank` in colex order."""
    subset = np.empty(size, np.int64)
    for place in range(size, 0, -1):
        member = bisect.bisect_right(range(n), rank, key=lambda j: math.comb(j, place)) - 1
        subset[place - 1] = member
        rank -= math.comb(member, place)
    return subset


def list_subsets(first: Words, count: int) -> Words:
    """Return `count` subsets in colex order, one a row, from `first` on."""
    subsets = np.empty((count, len(first)), np.int64)
    subsets[:1] = first
    _fill_successors(subsets)
    return subsets


@entry_point
def _fill_successors(subsets: Words) -> None:
    size = subsets.shape[1]
    for i in range(1, len(subsets)):
        place = 0
        while place < size - 1 and subsets[i - 1, place] + 1 == subsets[i - 1, place + 1]:
            place += 1
        for k in range(size):
            subsets[i, k] = k if k < place else subsets[i - 1, k] + (k == place)
