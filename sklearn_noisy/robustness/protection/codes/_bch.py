"""Shortened, systematic binary BCH codes. The Hamming codes are those of strength 1.

A *word* is a block's data bits followed by its check bits. It stands for the polynomial whose
highest coefficient is its first bit, and is a codeword if the code's generator divides that.

Words are held as planes (see `_planes`), so the division, which is most of the work, serves 1024
words at once. Only the words that turn out to be damaged are then looked at one by one.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    aligned,
    as_words,
    entry_point,
    load,
    pack_columns,
    store,
    transpose,
    unpack_columns,
    whole_lanes,
    zeros,
)
from sklearn_noisy.robustness.protection.codes._bch_decoding import correct_words
from sklearn_noisy.robustness.protection.codes._field import (
    PRIMITIVE_POLYNOMIALS,
    count_checks,
    generator_polynomial,
    make_field,
)

MAX_LENGTH = 2 ** max(PRIMITIVE_POLYNOMIALS) - 1
# The bits of the type that holds an element of a field.
_ELEMENT_BITS = 16


@dataclass(frozen=True)
class BCHCode:
    """The code in the smallest field that corrects ``strength`` errors in data and check bits."""

    n_data: int
    strength: int

    @cached_property
    def degree(self) -> int:
        """The m of the code's field, GF(2**m)."""
        for degree in PRIMITIVE_POLYNOMIALS:
            checks = count_checks(degree)
            if (
                0 < self.strength < len(checks)
                and 0 < self.n_data < 2**degree - checks[self.strength]
            ):
                return degree
        raise ValueError(
            f"No BCH block of at most {MAX_LENGTH} bits holds {self.n_data} bits and corrects "
            f"{self.strength} errors."
        )

    @property
    def n_checks(self) -> int:
        return int(count_checks(self.degree)[self.strength])

    @property
    def length(self) -> int:
        return self.n_data + self.n_checks

    @cached_property
    def miscorrection(self) -> float:
        """About the chance that a word with too many errors is taken for another codeword."""
        n_patterns = n_near = 1
        for n_errors in range(self.strength):
            n_patterns = n_patterns * (self.length - n_errors) // (n_errors + 1)
            n_near += n_patterns
        return n_near / 2**self.n_checks

    def encode(self, data: np.ndarray) -> np.ndarray:
        """Append the check bits to rows of zeros and ones."""
        checks = self.check_planes(as_words(pack_columns(data)), np.arange(self.n_data))
        return np.hstack([data, unpack_columns(checks.view(np.uint64), len(data))])

    def decode(self, words: np.ndarray) -> np.ndarray:
        """Replace each row of zeros and ones by the codeword within ``strength`` flips, if any."""
        planes = as_words(pack_columns(words))
        self.correct_planes(planes, np.arange(self.length))
        return unpack_columns(planes.view(np.uint64), len(words))

    def check_planes(self, planes: Words, picks: np.ndarray) -> Words:
        """Return the planes of the check bits for the data bits ``planes[picks]``."""
        return self._remainders(planes, picks)[:, : planes.shape[1]]

    def correct_planes(self, planes: Words, picks: np.ndarray) -> None:
        """Do what `decode` does to the words ``planes[picks]``, in place."""
        remainders, field = self._remainders(planes, picks), make_field(self.degree)
        if remainders.any():
            values = np.zeros((_ELEMENT_BITS * self.strength, remainders.shape[1]), np.int64)
            _evaluate(
                remainders, field.exp[: field.order], np.empty(self.n_checks, np.int64), values
            )
            syndromes = transpose(values, np.arange(len(values)), 64 * planes.shape[1])
            correct_words(planes, picks, syndromes.view(np.uint16), self.strength, self.degree)

    def _remainders(self, planes: Words, picks: np.ndarray) -> Words:
        """Divide words by the generator. Check bits that are not picked count as zeros."""
        if missing := whole_lanes(planes.shape[1]) - planes.shape[1]:
            planes = np.hstack([planes[picks], np.zeros((len(picks), missing), np.int64)])
            picks = np.arange(len(picks))
        quotient = aligned((self.n_checks + self.length, LANES), np.int64)
        quotient[: self.n_checks] = quotient[self.length :] = 0
        remainders = aligned((self.n_checks, planes.shape[1]), np.int64)
        _divide(planes, as_words(picks), _taps(self.degree, self.strength), quotient, remainders)
        return remainders


@lru_cache(64)
def _taps(degree: int, strength: int) -> np.ndarray:
    """Return the powers in the generator but the highest, as offsets into rows of lanes."""
    generator = generator_polynomial(degree, strength)
    return LANES * np.flatnonzero([generator >> k & 1 for k in range(generator.bit_length() - 1)])


@entry_point
def _divide(
    planes: Words, picks: np.ndarray, taps: np.ndarray, quotient: Words, remainders: Words
) -> None:
    """Long division: each bit of the result is the word's bit plus some earlier quotient bits.

    ``quotient`` is scratch space. It has as many rows of zeros at each end as there are check bits,
    so that the same sum gives first the quotient and then the remainder.
    """
    n_checks, width = remainders.shape
    n_data = len(quotient) - 2 * n_checks
    for first in range(0, width, LANES):
        for i in range(n_data + n_checks):
            bits = load(planes, picks[i] * width + first) if i < len(picks) else zeros()
            for k in range(len(taps)):
                bits = bits ^ load(quotient, i * LANES + taps[k])
            if i < n_data:
                store(quotient, (n_checks + i) * LANES, bits)
            else:
                store(remainders, (i - n_data) * width + first, bits)


@entry_point
def _evaluate(remainders: Words, exp: np.ndarray, powers: np.ndarray, syndromes: Words) -> None:
    """Write the bits of each remainder's values at x, x**3, x**5 and so on, its *syndromes*.

    ``powers`` is scratch space for the element by which each bit of a remainder is multiplied.
    """
    n_checks, width = remainders.shape
    for step in range(len(syndromes) // _ELEMENT_BITS):
        for i in range(n_checks):
            powers[i] = exp[(2 * step + 1) * (n_checks - 1 - i) % len(exp)]
        for first in range(0, width, LANES):
            bit = 0
            while len(exp) >> bit:
                bits = zeros()
                for i in range(n_checks):
                    mask = -(powers[i] >> bit & 1)  # All ones or all zeros, which spares a branch.
                    bits = bits ^ (load(remainders, i * width + first) & mask)
                store(syndromes, (_ELEMENT_BITS * step + bit) * width + first, bits)
                bit += 1
