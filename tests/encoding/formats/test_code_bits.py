import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_noisy.encoding.formats._code_bits import read_codes, write_bits


@pytest.mark.parametrize(
    "widths", [[1, 1], [8, 8], [16] * 3, [32], [64, 64], [5, 5], [3, 64, 8, 1]]
)
@pytest.mark.parametrize("order", "CF")
def test_codes_are_written_as_their_binary_digits(widths, order):
    rng, widths = np.random.default_rng(0), np.array(widths)
    codes = np.array([rng.integers(2 ** int(w), size=9, dtype=np.uint64) for w in widths]).T
    digits = ("".join(f"{c:0{w}b}" for c, w in zip(row, widths, strict=True)) for row in codes)
    bits = np.array([list(map(int, row)) for row in digits], np.uint8, order=order)
    assert_array_equal(write_bits(np.array(codes, order=order), widths), bits)
    assert_array_equal(read_codes(bits, widths), codes)
