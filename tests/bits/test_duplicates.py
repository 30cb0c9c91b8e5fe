import numpy as np
import pytest

from sklearn_noisy._bits import first_equal_rows


@pytest.mark.parametrize("n_words", [1, 2, 5])
def test_rows_match_their_first_equal_even_where_hashes_collide(n_words):
    # Any two top bits cancel in the hash.
    words = np.random.default_rng(0).choice([0, 1, -(2**63)], size=(300, n_words))
    expected = [words.tolist().index(row) if any(row) else -1 for row in words.tolist()]
    assert first_equal_rows(words).tolist() == expected
