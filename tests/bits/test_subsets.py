import itertools
import math

import pytest

from sklearn_noisy._bits import list_subsets, nth_subset


@pytest.mark.parametrize("size", [1, 2, 4])
def test_subsets_follow_colex_order(size):
    expected = sorted(itertools.combinations(range(9), size), key=lambda subset: subset[::-1])
    for start in range(0, math.comb(9, size), 7):
        listed = list_subsets(nth_subset(size, start, 9), len(expected) - start)
        assert list(map(tuple, listed)) == expected[start:]
