import pickle

import numpy as np
import pytest
from naive_search import KINDS, distinct_columns, draw_bits, sample_of

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.search import BitMatrix, Sample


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


def test_rows_without_weight_make_no_column_distinct():
    X = np.array([[0, 0, 1, 1], [1, 1, 1, 0], [0, 1, 0, 0], [1, 1, 1, 1]], np.uint8)
    bits, y = BitMatrix(pack_columns(X), 4), np.arange(4) % 2 == 0
    assert bits.kept.tolist() == [0, 1, 2, 3]
    sample = Sample(bits, y, np.array([1.0, 2, 0, 1]))
    assert sample.kept.tolist() == [0, 3]
    assert sample.has_duplicate.tolist() == [True, False, False, False]


def test_three_columns_whose_digests_add_up_by_a_carry_are_not_ternary():
    X = np.zeros((64, 6), np.uint8)
    X[[1, 2], 0] = X[[1, 4], 1] = X[[3, 4], 2] = 1  # 6 + 18 = 24
    X[10, 3] = X[20, 5] = X[[10, 20], 4] = 1
    assert BitMatrix(pack_columns(X), 64).ternary.tolist() == [[3, 5, 4]]
