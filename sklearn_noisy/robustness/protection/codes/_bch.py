"""Shortened, systematic binary BCH codes. The Hamming codes are those of strength 1.

The kernels work on packed *words*: whole 64-bit words of data, padded with zeros in front, then
whole words of check bits, padded behind. Bytes are in reading order, and each has its first bit
highest. A word's first bit is the coefficient of its highest power.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import count_words
from sklearn_noisy._jit import kernel
from sklearn_noisy.robustness.protection.codes._field import (
    PRIMITIVE_POLYNOMIALS,
    Field,
    count_checks,
    generator_polynomial,
    make_field,
)

MAX_LENGTH = 2 ** max(PRIMITIVE_POLYNOMIALS) - 1
# Terms of an error locator up to this power are read from tables, as whole vectors. Words with
# more errors are rare at the rates where decoding speed matters, and each power costs a table.
_TABLED_POWERS = 12


class _Tables(NamedTuple):
    """What decoding one code needs."""

    field: Field
    length: int
    n_checks: int
    remainders: np.ndarray
    """As for `_divide`."""
    byte_logs: np.ndarray
    """``[i, byte]``: the log of the byte's polynomial at the power ``2 * i + 1`` of x."""
    terms: np.ndarray
    starts: np.ndarray
    """``terms[starts[k, c] + i]`` is ``c * x**(k * i)``."""


@dataclass(frozen=True)
class BCHCode:
    """The code in the smallest field that corrects ``strength`` errors in data and check bits."""

    n_data: int
    strength: int

    @cached_property
    def degree(self) -> int:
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

    @property
    def offset(self) -> int:
        """The zeros in front of a packed word's first data bit."""
        return -self.n_data % 64

    @property
    def n_words(self) -> int:
        return count_words(self.offset + self.length)

    @cached_property
    def miscorrection(self) -> float:
        """About the chance that a word with too many errors is taken for another codeword."""
        n_patterns = n_near = 1
        for n_errors in range(self.strength):
            n_patterns = n_patterns * (self.length - n_errors) // (n_errors + 1)
            n_near += n_patterns
        return n_near / 2**self.n_checks

    def pack(self, bits: np.ndarray) -> np.ndarray:
        """Make words of rows of data bits, with or without their check bits."""
        padding = self.offset, 64 * self.n_words - self.offset - bits.shape[1]
        octets = np.packbits(np.pad(bits, ((0, 0), padding)), axis=1)
        return np.ascontiguousarray(octets).view(np.int64)

    def unpack(self, words: np.ndarray) -> np.ndarray:
        return np.unpackbits(words.view(np.uint8), axis=1)[:, self.offset :][:, : self.length]

    def add_checks(self, words: np.ndarray) -> np.ndarray:
        """Fill in the check bits of the words, in place."""
        _add_checks(words, _remainder_table(self))
        return words

    def correct(self, words: np.ndarray) -> np.ndarray:
        """Replace each word by the codeword within ``strength`` flips, if any, in place."""
        _correct_words(words, _decoding_tables(self))
        return words


@lru_cache(64)
def _remainder_table(code: BCHCode) -> np.ndarray:
    """``[k, byte]``: the check words of 64 data bits whose only ones are in byte k."""
    generator, n_words = (
        generator_polynomial(code.degree, code.strength),
        count_words(code.n_checks),
    )
    table, remainder = np.zeros((8, 256, n_words), np.int64), 1 << code.n_checks
    for power in range(64):
        remainder = min(remainder, remainder ^ generator)
        aligned = (remainder << -code.n_checks % 64).to_bytes(8 * n_words)
        of_byte, bit = table[7 - power // 8], 1 << power % 8
        of_byte[bit : 2 * bit] = of_byte[:bit] ^ np.frombuffer(aligned, np.int64)
        remainder <<= 1
    return table


@lru_cache(64)
def _decoding_tables(code: BCHCode) -> _Tables:
    order, exp, log = field = make_field(code.degree)
    values = np.zeros((code.strength, 1), np.uint16)
    for bit in range(8):
        powers = exp[np.arange(1, 2 * code.strength, 2) * bit % order]
        values = np.hstack([values, values ^ powers[:, None]])

    terms = [np.zeros(code.length, np.uint16)]
    starts = np.zeros((min(code.strength, _TABLED_POWERS) + 1, order + 1), np.uint32)
    for power in range(1, len(starts)):
        period = order // math.gcd(power, order)
        for first in range(order // period):
            sequence = exp[(first + power * np.arange(period + code.length)) % order]
            starts[power, sequence[:period]] = sum(map(len, terms)) + np.arange(period)
            terms.append(sequence)
    sizes = code.length, code.n_checks
    return _Tables(
        field, *sizes, _remainder_table(code), log[values], np.concatenate(terms), starts
    )


@kernel
def _divide(words: np.ndarray, row: int, table: np.ndarray, remainder: np.ndarray) -> None:
    """The check words for a row's data, 64 bits a step. ``remainder`` has a spare word, of 0."""
    n_words = table.shape[2]
    remainder[:] = 0
    for at in range(words.shape[1] - n_words):
        top = remainder[0] ^ words[row, at]
        for word in range(n_words):
            total = remainder[word + 1]
            for k in range(8):
                total ^= table[k, top >> 8 * k & 255, word]
            remainder[word] = total


@kernel
def _add_checks(words: np.ndarray, table: np.ndarray) -> None:
    n_words = table.shape[2]
    remainder = np.zeros(n_words + 1, np.int64)
    for row in range(len(words)):
        _divide(words, row, table, remainder)
        for word in range(n_words):
            words[row, word - n_words] = remainder[word]


@kernel(inline="always")
def _is_codeword(words: np.ndarray, row: int, table: np.ndarray, remainder: np.ndarray) -> bool:
    """Leaves in ``remainder`` that of the whole word, which is that of its errors."""
    _divide(words, row, table, remainder)
    n_words, union = table.shape[2], 0
    for word in range(n_words):
        remainder[word] ^= words[row, word - n_words]
        union |= remainder[word]
    return union == 0


@kernel(inline="always")
def _syndrome(remainder: np.ndarray, step: int, tables: _Tables) -> int:
    """The remainder's value at the power ``2 * step + 1`` of x."""
    order, exp, _ = tables.field
    power, stride = (2 * step + 1) * (tables.n_checks - 8) % order, 8 * (2 * step + 1) % order
    value = 0
    for at in range((tables.n_checks + 7) >> 3):
        byte = remainder[at >> 3] >> 8 * (at & 7) & 255
        value ^= exp[np.uint64(tables.byte_logs[step, byte] + power)]
        power += order - stride if power < stride else -stride
    return value


@kernel
def _find_errors(
    locator: np.ndarray, n_errors: int, tables: _Tables, sums: np.ndarray, errors: np.ndarray
) -> bool:
    """Chien's search: try the locator at every place. Tell whether it has all its roots there."""
    order, exp, log = tables.field
    if n_errors == 1:
        errors[0] = log[locator[1]]
        return errors[0] < tables.length
    sums[:] = locator[n_errors]
    for power in range(1, n_errors + 1):
        coefficient = locator[n_errors - power]
        if power < len(tables.starts):
            start = np.uint64(tables.starts[power, coefficient])
            for at in range(np.uint64(tables.length)):
                sums[at] ^= tables.terms[start + at]
        elif coefficient:
            exponent = np.int64(log[coefficient])
            for at in range(tables.length):
                sums[at] ^= exp[np.uint64(exponent)]
                exponent += power - order if exponent + power >= order else power
    sums[tables.length :] = 1
    count = 0
    for first in range(0, len(sums), 64):
        has_root = False
        for at in range(64):  # This loop vectorises, and nearly always spares the next.
            has_root |= sums[np.uint64(first + at)] == 0
        for at in range(first, first + 64 * has_root):
            errors[count] = at
            count += sums[at] == 0
    return count == n_errors


@kernel(inline="always")
def _flip(words: np.ndarray, row: int, last: int, errors: np.ndarray, n_errors: int) -> None:
    for k in range(n_errors):
        at = last - errors[k] ^ 7
        words[row, at >> 6] ^= 1 << (at & 63)


@kernel
def _correct_words(words: np.ndarray, tables: _Tables) -> None:
    """Berlekamp's algorithm, stopped as soon as its locator mends the word.

    The work therefore follows the number of errors, not the strength of the code.
    """
    _, exp, log = tables.field
    strength, table = len(tables.byte_logs), tables.remainders
    last = 64 * (words.shape[1] - table.shape[2]) + tables.n_checks - 1
    remainder, left_over = (
        np.zeros(table.shape[2] + 1, np.int64),
        np.zeros(table.shape[2] + 1, np.int64),
    )
    scratch = np.zeros((5, 2 * strength + 2), np.int64)
    syndrome_logs, locator, previous = scratch[0], scratch[1], scratch[2]
    saved, errors = scratch[3], scratch[4]
    sums = np.empty((tables.length + 63) // 64 * 64, np.uint16)
    for row in range(len(words)):
        if _is_codeword(words, row, table, remainder):
            continue
        locator[:] = 0
        locator[0] = previous[0] = 1
        n_errors, n_previous, previous_log, gap, is_new = 0, 0, 0, 1, False
        for step in range(strength):
            at = 2 * step + 1
            discrepancy = _syndrome(remainder, step, tables)
            syndrome_logs[at] = log[discrepancy]
            syndrome_logs[at + 1] = log[exp[2 * syndrome_logs[step + 1]]]
            for k in range(1, n_errors + 1):
                discrepancy ^= exp[log[locator[k]] + syndrome_logs[at - k]]
            if discrepancy:
                scale = (log[discrepancy] - previous_log) % tables.field.order
                for k in range(n_errors + 1):
                    saved[k] = locator[k]
                for k in range(n_previous + 1):
                    locator[k + gap] ^= exp[log[previous[k]] + scale]
                if n_errors <= step:
                    for k in range(n_errors + 1):
                        previous[k] = saved[k]
                    n_previous, n_errors = n_errors, at - n_errors
                    previous_log, gap = log[discrepancy], 0
                is_new = True
            gap += 2
            if is_new and n_errors <= strength and (not discrepancy or step == strength - 1):
                is_new = False
                if _find_errors(locator, n_errors, tables, sums, errors):
                    _flip(words, row, last, errors, n_errors)
                    if _is_codeword(words, row, table, left_over):
                        break
                    _flip(words, row, last, errors, n_errors)
