import numpy as np
import pytest
from naive_search import draw_bits, sample_of

from sklearn_noisy.search.kernels._column_space import find_column_space, shortest_equivalents


@pytest.mark.parametrize("n_columns", [40, 1200])
def test_elimination_finds_the_dependencies_and_the_short_form(n_columns):
    rng = np.random.default_rng(0)
    X = draw_bits("uniform", 1500, n_columns, rng)
    X[:, 0] = X[:, 5] ^ X[:, 6] ^ X[:, -1]
    X[:, 1] = X[:, 7] ^ X[:, 8] ^ 1
    space = find_column_space(sample_of(X, rng.integers(2, size=1500)), rng)
    assert len(space.rows_for_rank) - 1 == n_columns - 2
    assert len(space.null_basis) == 2
    long_form = (5, 6, 7, 8, 9, n_columns - 1)
    assert shortest_equivalents(long_form, space.null_basis, n_columns, rng) == [
        (0, 1, 9),
        (0, 7, 8, 9),
    ]
