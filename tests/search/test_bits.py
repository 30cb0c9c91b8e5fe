import itertools
import math
import pickle

import numpy as np
import pytest
from naive_search import KINDS, distinct_columns, draw_bits, sample_of
from sklearn_noisy.search.kernels._elimination import equivalents, survey_columns

from sklearn_noisy import _bits
from sklearn_noisy._bits._packing import pack_columns


@pytest.mark.parametrize("shape", [(1, 1), (63, 65), (130, 1100), (2100, 7)])
def test_transpose_packs_the_picked_rows(shape):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=shape, dtype=np.uint8)
    picks = rng.integers(-1, shape[0], size=150)
    expected = pack_columns(bits[picks] * (picks >= 0)[:, None].astype(np.uint8))
    actual = _bits.transpose(pack_columns(bits.T).view(np.int64), picks, shape[1])
    np.testing.assert_array_equal(actual.view(np.uint64), expected)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_subsets_follow_colex_order(size):
    expected = sorted(itertools.combinations(range(9), size), key=lambda subset: subset[::-1])
    for start in range(0, math.comb(9, size), 7):
        listed = _bits.list_subsets(_bits.nth_subset(size, start, 9), len(expected) - start)
        assert list(map(tuple, listed)) == expected[start:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_weight", [1, 300])
def test_tallies_match_weighted_counts(kind, max_weight):
    rng = np.random.default_rng(0)
    X, y = draw_bits(kind, 1500, 24, rng), rng.integers(2, size=1500)
    weights = rng.integers(max_weight + 1, size=1500)
    sample = pickle.loads(pickle.dumps(sample_of(X, y, weights.astype(float))))
    assert sample.kept.tolist() == distinct_columns(X[weights > 0])
    supports = rng.integers(sample.n_columns, size=(20, 3))
    first = np.flatnonzero(weights)[0]
    values = np.bitwise_xor.reduce((X ^ X[first])[:, sample.kept[supports]], axis=2)
    expected = [weights[y == label] @ values[y == label] for label in (0, 1)]
    np.testing.assert_array_equal(sample.tally(supports), expected)


@pytest.mark.parametrize("n_columns", [40, 1200])
def test_survey_finds_the_dependencies_and_the_short_form(n_columns):
    rng = np.random.default_rng(0)
    X = draw_bits("uniform", 1500, n_columns, rng)
    X[:, 0] = X[:, 5] ^ X[:, 6] ^ X[:, -1]
    X[:, 1] = X[:, 7] ^ X[:, 8] ^ 1
    space = survey_columns(sample_of(X, rng.integers(2, size=1500)), rng)
    assert len(space.rows_for_rank) - 1 == n_columns - 2
    assert len(space.null_basis) == 2
    long_form = (5, 6, 7, 8, 9, n_columns - 1)
    assert equivalents(long_form, space.null_basis, n_columns, rng) == [(0, 1, 9), (0, 7, 8, 9)]
