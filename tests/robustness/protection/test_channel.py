import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_noisy import FlipRates, noisy_channel


@pytest.mark.parametrize("burst_length", [1, 4])
def test_the_stored_zeros_of_a_sparse_matrix_stay_zeros(burst_length):
    bits = sparse.csr_array(([0, 1, 0], [0, 1, 2], [0, 2, 3]), shape=(2, 3))
    noisy = noisy_channel(bits, 0, burst_length=burst_length)
    assert_array_equal(noisy.toarray(), [[0, 1, 0], [0, 0, 0]])
    assert bits.nnz == 3


@pytest.mark.parametrize(("eps", "length"), [(0.01, 4), (0.4, 3), (0.1, 20)])
def test_bursts_keep_the_rate_and_flip_neighbours(eps, length):
    data = noisy_channel(bytes(60_000), eps, burst_length=length, random_state=0)
    flips = np.unpackbits(np.frombuffer(data, np.uint8))
    assert flips.mean() == pytest.approx(eps, rel=0.1)
    edges = np.flatnonzero(np.diff(flips, prepend=0, append=0))
    assert np.diff(edges)[::2][1:-1].min() == length


def test_bursts_follow_each_column_and_direction_in_any_container():
    bits, rates = np.resize([[0, 0, 0], [1, 1, 1]], (40_000, 3)), FlipRates([0, 0.1, 0.2], 0.05)
    flips = bits ^ (noisy := noisy_channel(bits, rates, burst_length=4, random_state=0))
    assert_allclose(flips[::2].mean(axis=0), [0, 0.1, 0.2], rtol=0.1)
    assert_allclose(flips[1::2].mean(axis=0), 0.05, rtol=0.1)
    same = noisy_channel(sparse.csr_array(bits), rates, burst_length=4, random_state=0)
    assert_array_equal(same.toarray(), noisy)


@pytest.mark.parametrize("length", [0, 1.5])
def test_a_burst_is_a_whole_number_of_bits(length):
    with pytest.raises((TypeError, ValueError), match="burst_length"):
        noisy_channel(b"ab", 0.1, burst_length=length)
