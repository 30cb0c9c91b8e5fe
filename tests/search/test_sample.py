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
    assert sample.has_twin.tolist() == [True, False, False, False]
