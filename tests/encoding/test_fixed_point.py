import naive_loss as naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_noisy.encoding import FixedPointEncoder


@parametrize_with_checks([FixedPointEncoder()])
@pytest.mark.filterwarnings("ignore:.*outside the stored range")
def test_estimator_checks(estimator, check):
    check(estimator)


def random_table(seed):
    rng = np.random.default_rng(seed)
    exact = [
        rng.integers(2, size=50),
        rng.choice([-0.3, 0.1], 50),
        rng.integers(-3, 4, 50) + 10**9,
        rng.integers(5, size=50) * (rng.random(50) < 0.5),
        np.full(50, rng.normal()),
        np.zeros(50),
    ]
    rounded = [rng.normal(size=50) * 10.0 ** rng.integers(-9, 9), rng.integers(2**40, size=50)]
    return np.column_stack([*exact, *rounded, rng.random(50) * (rng.random(50) < 0.3)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_round_trip(seed):
    X, n_bits = random_table(seed), [3, 8, 17, 32][seed % 4]
    encoder = FixedPointEncoder(n_bits).fit(X)
    assert_array_equal(encoder.widths_, [1, 1, 3, 3, 1, 1, n_bits, n_bits, n_bits])
    bits = encoder.transform(X)
    back = encoder.inverse_transform(bits)
    assert_array_equal(back[:, :6], X[:, :6])
    assert np.all(np.abs(back - X) <= encoder.step_ * 0.50001)
    assert_array_equal(encoder.transform(back), bits)

    for container in (sparse.csr_matrix, sparse.csc_array):
        other = FixedPointEncoder(n_bits).fit(container(X))
        sparse_bits = other.transform(container(X))
        assert isinstance(sparse_bits, sparse.spmatrix) == (container is sparse.csr_matrix)
        assert_array_equal(sparse_bits.toarray(), bits)
        assert_array_equal(other.inverse_transform(sparse_bits).toarray(), back)


def test_every_code_decodes_to_its_plain_value():
    encoder = FixedPointEncoder().fit([[10], [12], [14]])
    assert_array_equal(encoder.inverse_transform(naive.all_patterns(3))[:, 0], np.arange(10, 18))


def test_values_outside_the_range_saturate_with_a_count():
    encoder = FixedPointEncoder(3).fit([[0.0, 0], [0.5, 1], [0.7, 1]])
    for container in (np.array, sparse.csr_array):
        with pytest.warns(UserWarning, match="^3 of the values"):
            bits = encoder.transform(container([[-1e300, 2], [0.8, 0], [0.7, 1]]))
        assert_allclose(
            sparse.csr_array(encoder.inverse_transform(bits)).toarray(),
            [[0, 1], [0.7, 0], [0.7, 1]],
        )


def test_a_given_range():
    encoder = FixedPointEncoder(4, value_range=([0, np.nan], 15)).fit([[1, 0], [2, 1]])
    assert_array_equal(encoder.transform([[9, 1]]), [[1, 0, 0, 1, 1]])


def test_a_threshold():
    encoder = FixedPointEncoder(threshold=1).fit([[0, 1, 2, 9]])
    assert_array_equal(bits := encoder.transform([[0, 1, 1.01, 9]]), [[0, 0, 1, 1]])
    assert_array_equal(encoder.inverse_transform(bits), [[1, 1, 2, 2]])


@pytest.mark.parametrize("ends", [(-1, 1), (0, 1), (0, 255)])
def test_a_threshold_keeps_the_values_of_a_two_valued_table(ends):
    X = np.take(ends, [[0, 1, 1, 0], [1, 0, 1, 0]])
    encoder = FixedPointEncoder(threshold=0).fit(X)
    assert_array_equal(encoder.inverse_transform(encoder.transform(X)), X)


def test_constant_flags():
    encoder = FixedPointEncoder().fit([[-1, 0, 1, 0.5], [-1, 0, 1, 0.7]])
    assert_array_equal(encoder.low_[:3], [-1, 0, 0])
    assert_array_equal(encoder.high_[:3], 1)
    assert not np.signbit(encoder.low_[1:]).any()  # A plan would print "-0".


def test_names():
    frame = pd.DataFrame({"flag": [True, False, True], "size": [0, 1, 3]})
    bits = FixedPointEncoder().set_output(transform="pandas").fit_transform(frame)
    assert list(bits) == ["flag", "size_bit1", "size_bit0"]


def test_repeated_sparse_entries_are_summed_and_left_as_they_are():
    X = sparse.csr_array((np.ones(3), [0, 0, 0], [0, 2, 3, 3]), shape=(3, 1))
    assert_array_equal(FixedPointEncoder().fit_transform(X).toarray(), [[1, 0], [0, 1], [0, 0]])
    assert X.nnz == 3


def test_refusals():
    with pytest.raises(ValueError, match=r"n_bits.*\[1, 32\]"):
        FixedPointEncoder(1000).fit([[0]])
    with pytest.raises(ValueError, match="low < high"):
        FixedPointEncoder(value_range=(1, 0)).fit([[0]])
    with pytest.raises(ValueError, match="one for each of the 1 columns"):
        FixedPointEncoder(value_range=([0, 0], 1)).fit([[0]])
    with pytest.raises(ValueError, match="too large for a float"):
        FixedPointEncoder().fit([[-1e308], [1e308]])
    with pytest.raises(ValueError, match="wrong width"):
        FixedPointEncoder().fit([[0], [1]]).inverse_transform([[0, 1]])
    with pytest.raises(ValueError, match="other than 0 and 1"):
        FixedPointEncoder().fit([[0], [1]]).inverse_transform([[256]])
    with pytest.raises(ValueError, match="bits are not sparse"):
        FixedPointEncoder().fit_transform(-sparse.eye_array(20_000))


def test_moved_columns_are_not_decoded():
    X = pd.DataFrame({"flag": [0, 0, 1, 1], "count": [0, 1, 2, 3]})
    encoder = FixedPointEncoder().set_output(transform="pandas")
    bits = encoder.fit_transform(X)
    assert_array_equal(encoder.inverse_transform(bits), X)
    with pytest.raises(ValueError, match="'count_bit0' where transform writes 'flag'"):
        encoder.inverse_transform(bits.iloc[:, ::-1])


@pytest.mark.parametrize("spread", [2, 200, 50000])
def test_integers_that_floats_cannot_tell_apart_are_refused(spread):
    with pytest.raises(ValueError, match=r"Column 0 of X holds integers beyond 2\*\*53"):
        FixedPointEncoder().fit(2**60 + np.arange(spread)[:, None])


def test_huge_integers_that_are_far_apart_come_back_within_half_a_step():
    X = 2**60 + 10**9 * np.arange(1000)[:, None]
    encoder = FixedPointEncoder().fit(X)
    gaps = encoder.inverse_transform(encoder.transform(X)) - X
    assert np.abs(gaps).max() <= 999e9 / 255 / 2
