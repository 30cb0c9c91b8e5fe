import math

import numpy as np
import pytest

from sklearn_noisy import SparseParityClassifier, estimate_search, rows_needed
from sklearn_noisy.datasets import make_sparse_parity


@pytest.mark.parametrize("r", [None, 2])
def test_a_table_without_a_varying_column_is_refused(r):
    with pytest.raises(ValueError, match="No column of X varies"):
        estimate_search(np.ones((50, 4)), np.arange(50) % 2, r=r, eta=0.1)


def test_a_table_needs_its_labels():
    with pytest.raises(ValueError, match="shape as a tuple"):
        estimate_search([1000, 50], r=2, eta=0.1)


def test_rows_grow_with_the_inverse_square_of_the_bias_until_they_are_refused():
    assert rows_needed(50, 3, 0.49999) / rows_needed(50, 3, 0.499) == pytest.approx(1e4, rel=0.01)
    with pytest.raises(ValueError, match="so close to"):
        rows_needed(50, 3, 0.499999999)


def test_a_forced_method_that_cannot_serve_takes_forever():
    estimate = estimate_search((40, 50), r=3, eta=0.01, algorithm="decoding")
    assert (estimate.method, estimate.seconds, estimate.max_time) == ("decoding", *[math.inf] * 2)


def test_the_suggested_max_time_completes_a_small_fit():
    X, y = make_sparse_parity(1000, 60, r=8, eta=0.05, random_state=0)
    max_time = estimate_search(X.shape, r=8, eta=0.05).max_time
    assert max_time >= 1
    model = SparseParityClassifier(8, eta=0.05, max_time=max_time, random_state=0)
    assert model.fit(X, y).search_.complete
