import numpy as np
import pytest

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.learners._core._distinct_rows import DistinctRows


@pytest.mark.parametrize("seed", range(5))
def test_the_chance_of_a_row_is_the_product_of_its_values_frequencies(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.integers(4, size=(300, 4)), rng.integers(1, 9, 300).astype(float)
    codings = np.greater, np.equal, np.less_equal, np.not_equal  # steps and one-hot, and negated
    bits = [coding(values[:, [j]], np.arange(4)) for j, coding in enumerate(codings)]
    rows = DistinctRows(300, pack_columns(np.hstack(bits)), lambda: iter(()))
    frequencies = [np.bincount(column, counts)[column] / counts.sum() for column in values.T]
    np.testing.assert_allclose(rows.chances(counts), np.prod(frequencies, axis=0))
