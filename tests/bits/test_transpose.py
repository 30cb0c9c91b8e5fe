import numpy as np
import pytest

from sklearn_noisy._bits import pack_columns, transpose


@pytest.mark.parametrize(
    "shape", [(1, 1), (63, 65), (130, 1100), (2100, 7), (2100, 64), (500, 300)]
)
def test_transpose_packs_the_picked_rows(shape):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=shape, dtype=np.uint8)
    picks = rng.integers(-1, shape[0], size=1150)
    expected = pack_columns(bits[picks] * (picks >= 0)[:, None].astype(np.uint8))
    actual = transpose(pack_columns(bits.T).view(np.int64), picks, shape[1])
    np.testing.assert_array_equal(actual.view(np.uint64), expected)
