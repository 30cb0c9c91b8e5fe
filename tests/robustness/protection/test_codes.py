from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_noisy.robustness.protection.codes import PRIMITIVE_POLYNOMIALS, BCHCode, Layout
from sklearn_noisy.robustness.protection.codes._field import make_field


def damage(words, n_errors, rng):
    return words ^ (rng.random(words.shape).argsort(axis=1) < n_errors[:, None])


@pytest.mark.parametrize("degree", PRIMITIVE_POLYNOMIALS)
def test_the_polynomials_are_primitive(degree):
    order, exp, _ = make_field(degree)
    assert_array_equal(np.sort(exp[:order]), np.arange(1, 2**degree))


@pytest.mark.parametrize(("n_data", "strength"), [(20, 1), (9, 2), (30, 4), (70, 3)])
def test_codewords_and_corrections_are_those_of_galois(n_data, strength):
    galois = pytest.importorskip("galois")
    code, rng = BCHCode(n_data, strength), np.random.default_rng(0)
    polynomial, plain = PRIMITIVE_POLYNOMIALS[code.degree], "python-calculate"
    options = {"irreducible_poly": polynomial, "primitive_element": 2, "verify": False}
    other = galois.BCH(
        2**code.degree - 1,
        d=2 * strength + 1,
        field=galois.GF(2, compile=plain),
        extension_field=galois.GF(2**code.degree, compile=plain, **options),
    )
    data = rng.integers(2, size=(10, n_data), dtype=np.uint8)
    assert_array_equal(words := code.encode(data), other.encode(data))
    noisy = damage(words, np.arange(10) % (strength + 1), rng)
    assert_array_equal(code.decode(noisy)[:, :n_data], other.decode(noisy))


@pytest.mark.parametrize(("n_data", "strength"), [(1, 1), (1, 3), (4, 1), (6, 1), (5, 2), (4, 3)])
def test_every_word_goes_to_the_codeword_in_reach_or_stays(n_data, strength):
    code = BCHCode(n_data, strength)
    words = (np.arange(2**code.length)[:, None] >> np.arange(code.length) & 1).astype(np.uint8)
    codewords = code.encode(words[: 2**n_data, :n_data])
    distances = (words[:, None] != codewords).sum(axis=2)
    is_near = distances.min(axis=1, keepdims=True) <= strength
    assert_array_equal(code.decode(words), np.where(is_near, codewords[distances.argmin(1)], words))
    assert code.miscorrection == is_near.mean()


@pytest.mark.parametrize(
    ("n_data", "strength"),
    [(57, 1), (64, 2), (16, 11), (240, 3), (100, 20), (2048, 21), (9000, 70)],
)
def test_up_to_the_strength_is_corrected_and_nothing_else_is_invented(n_data, strength):
    code, rng = BCHCode(n_data, strength), np.random.default_rng(0)
    words = code.encode(rng.integers(2, size=(150, n_data), dtype=np.uint8))
    n_errors = np.arange(150) % (strength + 4)
    found = code.decode(noisy := damage(words, n_errors, rng))
    assert_array_equal((found == words).all(axis=1), n_errors <= strength)
    changed = found[(found != noisy).any(axis=1)]
    assert_array_equal(changed, code.encode(changed[:, :n_data]))


@pytest.mark.parametrize(("n_data", "strength"), [(0, 1), (5, 0), (16380, 1), (1, 10**6)])
def test_impossible_codes_are_refused(n_data, strength):
    with pytest.raises(ValueError, match="No BCH block"):
        BCHCode(n_data, strength).encode(np.zeros((1, n_data), np.uint8))


def test_the_stride_keeps_copies_apart():
    for n_bits in range(40, 400):
        layout = Layout(np.append(5, np.ones(n_bits - 5, int)))
        places = np.arange(5) * layout.spreading_stride() % n_bits
        assert min(abs(a - b) for a, b in combinations(places, 2)) >= n_bits // 16
