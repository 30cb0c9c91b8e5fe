import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_noisy.encoding import NativeEncoder

INTEGERS = [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]


@parametrize_with_checks([NativeEncoder()])
@pytest.mark.filterwarnings("ignore:.*outside the stored range")
def test_estimator_checks(estimator, check):
    check(estimator)


def random_cells(dtype, seed=0):
    """Any bit patterns, as bits and as the values that numpy reads from them."""
    dtype = np.dtype(dtype)
    octets = np.random.default_rng(seed).integers(256, size=(200, 3 * dtype.itemsize), dtype="u1")
    octets[0], octets[1] = 0, 255
    return np.unpackbits(octets, axis=1), octets.view(dtype.newbyteorder(">")).astype(dtype)


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "float64"])
@pytest.mark.filterwarnings("error::UserWarning", "ignore:invalid value")
def test_the_bits_are_those_in_memory(dtype):
    bits, X = random_cells(dtype)
    encoder, is_number = NativeEncoder().fit(X), (X == X).all(axis=1)
    assert encoder.inverse_transform(bits).dtype == dtype
    assert_array_equal(encoder.inverse_transform(bits), X)
    assert_array_equal(encoder.transform(X[is_number]), bits[is_number])
    assert_array_equal(encoder.levels_.can_be_nonfinite, "float" in dtype)
    if dtype != "float16":
        assert_array_equal(encoder.inverse_transform(sparse.csr_array(bits)).toarray(), X)
        stored = encoder.transform(sparse.csr_array(X[is_number]))
        assert_array_equal(stored.toarray(), bits[is_number])


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint16"])
def test_integers_are_affine_in_their_bits(dtype):
    bits, X = random_cells(dtype)
    levels = NativeEncoder().fit(X).levels_
    assert levels.is_affine.all()
    assert_array_equal(levels.origin + bits @ levels.spread(levels.bit_values), X)


def test_bfloat16_is_the_rounded_half_of_a_float32():
    encoder = NativeEncoder("bfloat16").fit([[0.0]])
    ties = [[1 + 2**-8], [1 + 3 * 2**-8], [1 + 2**-8 + 2**-20], [-np.inf], [np.nan]]
    stored = encoder.inverse_transform(encoder.transform(ties))
    assert_array_equal(stored[:, 0], [1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.nan])
    assert np.packbits(encoder.transform([[-2.5]])).tobytes().hex() == "c020"


@pytest.mark.parametrize(
    ("dtype", "ends"),
    [("int8", [-128, 127]), ("uint64", [0, 2**64 - 1]), ("float16", [-65504, 65504])],
)
def test_values_beyond_a_type_saturate(dtype, ends):
    with pytest.warns(UserWarning, match="^2 of the values"):
        bits = (encoder := NativeEncoder(dtype)).fit_transform([[-1e30], [1e30], [6.9999]])
    assert encoder.inverse_transform(bits)[:, 0].tolist() == [*ends, 7]


@pytest.mark.parametrize("library", [pd, pl])
def test_each_column_of_a_frame_has_its_own_type(library):
    frame = pd.DataFrame(
        {
            "small": np.array([-3, 0, 5], np.int8),
            "huge": [2**62 + 1, -1, 0],
            "gaps": pd.array([1, None, 7], "UInt16"),
            "real": np.array([0.1, np.inf, 2], np.float32),
            "flag": [True, False, True],
            "town": ["b", "a", "c"],
        }
    )
    encoder = NativeEncoder()
    bits = encoder.fit_transform(frame if library is pd else pl.from_pandas(frame))
    assert_array_equal(encoder.widths_, [8, 64, 16, 32, 1, 2])
    back = encoder.inverse_transform(bits)
    for column, name in enumerate(frame):
        assert pd.Series(back[:, column]).dropna().tolist() == frame[name].dropna().tolist()
    bits[0, -2:] = 1  # There is no fourth town.
    assert_array_equal(np.argwhere(pd.isna(encoder.inverse_transform(bits))), [[0, 5], [1, 2]])


def test_refusals():
    with pytest.raises(ValueError, match="one for each of the 2 columns"):
        NativeEncoder(["int8"]).fit([[0, 1]])
    with pytest.raises(ValueError, match="Column 1 of X has the type 'int7'"):
        NativeEncoder([None, "int7"]).fit([[0, 1]])
    with pytest.raises(ValueError, match="Column 0 of X holds missing cells"):
        NativeEncoder().fit([[1]]).transform([[np.nan]])
    with pytest.raises(ValueError, match="Column 0 cannot be stored in 4 bits"):
        NativeEncoder().fit([[1]]).with_widths(4)
