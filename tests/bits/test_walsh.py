import numpy as np
import pytest

from sklearn_noisy._bits import walsh_hadamard


@pytest.mark.parametrize("n_bits", [0, 1, 6, 14, 15])
def test_the_transform_equals_its_definition(n_bits):
    rng = np.random.default_rng(n_bits)
    values, masks = rng.integers(-99, 99, 1 << n_bits), rng.integers(1 << n_bits, size=20)
    is_odd = np.bitwise_count(masks[:, None] & np.arange(len(values))) % 2
    expected = np.where(is_odd, -values, values).sum(axis=1)
    walsh_hadamard(values)
    np.testing.assert_array_equal(values[masks], expected)
