import naive_loss as naive
import numpy as np
import pandas as pd
import polars as pl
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
    with pytest.raises(ValueError, match="'count_bit0' where 'flag' belongs"):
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


def round_trip(encoder, X):
    return encoder.inverse_transform(encoder.fit_transform(X))


def test_a_width_for_each_column():
    X = np.random.default_rng(0).normal(size=(50, 3))
    encoder = FixedPointEncoder([2, 12, 5]).fit(X)
    assert_array_equal(encoder.widths_, [2, 12, 5])
    resized = FixedPointEncoder().fit(X).with_widths([2, 12, 5])
    assert_array_equal(resized.transform(X), encoder.transform(X))
    with pytest.raises(ValueError, match="one for each of the 3 columns"):
        FixedPointEncoder([2, 12]).fit(X)


@pytest.mark.parametrize("n_bits", [3, 32])
def test_neighbouring_gray_levels_differ_in_one_bit(n_bits):
    codes = np.random.default_rng(0).integers(2**n_bits - 1, size=(100, 1))
    encoder = FixedPointEncoder(n_bits, value_range=(0, 2**n_bits - 1), gray=True).fit(codes)
    assert_array_equal((encoder.transform(codes) ^ encoder.transform(codes + 1)).sum(axis=1), 1)
    assert_array_equal(round_trip(encoder, codes), codes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("outlier", "kind"), [(60, "even"), (99999, "even"), (3e38, "uneven")])
def test_an_outlier_does_not_blur_the_other_values(outlier, kind, container):
    X = np.append(np.random.default_rng(0).normal(50, 5, 2000), outlier)[:, None]
    back = sparse.csr_array(round_trip(encoder := FixedPointEncoder(), container(X))).toarray()
    assert encoder.kinds_[0] == kind
    assert (encoder.widths_[0] > 8) == (outlier == 99999)
    assert np.abs(back - X)[:-1].mean() < 0.06
    assert back[-1, 0] == pytest.approx(outlier, 1e-2)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_few_repeated_values_are_kept_exactly(container):
    X = np.resize([[101, 0.25, 0], [205, 0.5, 0.1], [990, 1.5, 0.7]], (30, 3))
    back = round_trip(encoder := FixedPointEncoder(), container(X))
    assert_array_equal(sparse.csr_array(back).toarray(), X)
    assert encoder.kinds_.tolist() == ["table", "even", "table"]
    assert encoder.levels_.code_values(0).tolist() == [101, 205, 990, 205]
    with pytest.warns(UserWarning, match="^1 of the values"):
        encoder.transform(container([[102, 0.5, 0]]))


def test_columns_can_be_declared_categorical():
    X = pd.DataFrame({"a": [1, 2, 9], "b": [1, 2, 9], "c": pd.Categorical([1, 1, 9], [1, 2, 9])})
    for choice in ["b"], [1], [False, True, False]:
        assert_array_equal(FixedPointEncoder(categorical=choice).fit(X).widths_, [4, 2, 2])
    with pytest.raises(ValueError, match="categorical must give columns"):
        FixedPointEncoder(categorical=["d"]).fit(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("library", ["pandas", "polars", "list"])
def test_a_mixed_table_comes_back_and_no_flip_leaves_its_values(library):
    rows = [["b", 1, 0.5, True], [None, 4, None, False], ["7", None, 2.0, None], ["b", 2, 1, True]]
    X = {
        "pandas": lambda: pd.DataFrame(rows).convert_dtypes(),
        "polars": lambda: pl.DataFrame(rows, orient="row", strict=False),
        "list": lambda: rows,
    }[library]()
    back = pd.DataFrame(round_trip(encoder := FixedPointEncoder(), X))
    assert_array_equal(encoder.widths_, [2, 3, 8, 2])
    assert_array_equal(back.isna(), pd.DataFrame(rows).isna())
    assert back[0].dropna().tolist() == ["b", "7", "b"]
    assert_allclose(back.iloc[:, 1:].astype(float), np.array(rows)[:, 1:].astype(float), atol=3e-3)
    assert set(pd.Series(encoder.levels_.code_values(0)).dropna()) == {"b", "7"}


def test_cells_without_a_code_are_refused_by_name():
    encoder = FixedPointEncoder().fit(pd.DataFrame({"age": [1.5, 2, 3]}))
    for cell, words in [(np.nan, "missing cells"), (np.inf, "infinity"), ("old", "text")]:
        with pytest.raises(ValueError, match=f"Column 'age' of X holds {words}"):
            encoder.transform(pd.DataFrame({"age": [cell]}))


def test_the_rare_values_of_sparse_columns_are_not_taken_for_codes():
    X = sparse.csr_array(np.maximum(np.random.default_rng(0).random((1000, 300)) - 0.99, 0))
    assert FixedPointEncoder().fit(X).levels_.is_plain
