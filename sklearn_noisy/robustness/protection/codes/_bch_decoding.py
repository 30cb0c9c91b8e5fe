"""From the syndromes of a damaged BCH word to the places of its errors.

Berlekamp's algorithm finds the shortest *locator* that explains the syndromes. Read from its last
coefficient to its first, that polynomial is 0 at ``x**e`` for each error that lies e places before
the end of the word. Chien's search finds those roots by trying every place.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import Words, entry_point, inlined
from sklearn_noisy.robustness.protection.codes._field import Field, make_field

# Terms of a locator up to this power are read from tables, as whole vectors. Words with more
# errors are rare at the rates where decoding speed matters, and each power costs a table.
_TABLED_POWERS = 12
# Chien's search looks for a root among this many places at once.
_RUN = 64


class _Terms(NamedTuple):
    """``values[starts[k, c] + e]`` is the term ``c * z**k`` at ``z = x**e``."""

    values: np.ndarray
    starts: np.ndarray


class _Scratch(NamedTuple):
    syndrome_logs: np.ndarray
    locator: np.ndarray
    previous: np.ndarray
    """The locator as it was before it last grew."""
    saved: np.ndarray
    errors: np.ndarray
    sums: np.ndarray
    """The locator's value at each place."""


def correct_words(
    planes: Words, picks: np.ndarray, syndromes: np.ndarray, strength: int, degree: int
) -> None:
    """Mend those of the words ``planes[picks]`` that have at most ``strength`` errors.

    ``syndromes`` has a row for each word, with its values at the odd powers of x.
    """
    sums = np.ones(-(-len(picks) // _RUN) * _RUN, np.uint16)
    scratch = _Scratch._make([*np.zeros((5, 2 * strength + 2), np.int64), sums])
    terms = _tabulate_terms(degree, len(picks), min(strength, _TABLED_POWERS))
    _correct_words(planes, picks, syndromes, strength, make_field(degree), terms, scratch)


@lru_cache(64)
def _tabulate_terms(degree: int, length: int, highest: int) -> _Terms:
    """A term steps through the field by a fixed factor, so many coefficients share a sequence."""
    order, exp, _ = make_field(degree)
    sequences, size = [np.zeros(length, np.uint16)], length  # The first is for the coefficient 0.
    starts = np.zeros((highest + 1, order + 1), np.uint32)
    for power in range(1, highest + 1):
        period = order // math.gcd(power, order)
        for first in range(order // period):
            sequences.append(exp[(first + power * np.arange(period + length)) % order])
            starts[power, sequences[-1][:period]] = size + np.arange(period)
            size += period + length
    return _Terms(np.concatenate(sequences), starts)


@entry_point
def _correct_words(
    planes: Words,
    picks: np.ndarray,
    syndromes: np.ndarray,
    strength: int,
    field: Field,
    terms: _Terms,
    scratch: _Scratch,
) -> None:
    for row in range(len(syndromes)):
        union = 0
        for step in range(strength):
            union |= syndromes[row, step]
        if not union:
            continue
        n_errors = _find_locator(syndromes, row, strength, field, scratch)
        if n_errors <= strength and _find_roots(n_errors, len(picks), field, terms, scratch):
            for k in range(n_errors):
                planes[picks[len(picks) - 1 - scratch.errors[k]], row >> 6] ^= 1 << (row & 63)


@inlined
def _find_locator(
    syndromes: np.ndarray, row: int, strength: int, field: Field, scratch: _Scratch
) -> int:
    """Berlekamp's algorithm, which for a binary code takes the syndromes in steps of two."""
    order, exp, log = field
    syndrome_logs, locator, previous, saved, _, _ = scratch
    for k in range(len(locator)):
        locator[k] = 0
    locator[0] = previous[0] = 1
    n_errors, n_previous, previous_log, gap = 0, 0, 0, 1
    for step in range(strength):
        at = np.uint64(2 * step + 1)
        discrepancy = syndromes[row, step]
        syndrome_logs[at] = log[discrepancy]
        # An even syndrome is the square of the one with half its number.
        syndrome_logs[2 * step + 2] = log[exp[np.uint64(2 * syndrome_logs[step + 1])]]
        for k in range(1, n_errors + 1):
            term = log[np.uint64(locator[k])] + syndrome_logs[at - np.uint64(k)]
            discrepancy ^= exp[np.uint64(term)]
        if discrepancy:
            scale = log[discrepancy] - previous_log
            scale += order if scale < 0 else 0
            for k in range(n_errors + 1):
                saved[k] = locator[k]
            for k in range(n_previous + 1):
                locator[k + gap] ^= exp[log[previous[k]] + scale]
            if n_errors <= step:
                for k in range(n_errors + 1):
                    previous[k] = saved[k]
                n_previous, n_errors = n_errors, 2 * step + 1 - n_errors
                previous_log, gap = log[discrepancy], 0
        gap += 2
    return n_errors


@inlined
def _find_roots(n_errors: int, length: int, field: Field, terms: _Terms, scratch: _Scratch) -> bool:
    """Chien's search. Fill in the errors, and tell whether all lie within the word."""
    order, exp, log = field
    _, locator, _, _, errors, sums = scratch
    if n_errors == 1:
        errors[0] = log[locator[1]]
        return errors[0] < length
    # Unsigned indices spare numba's check for negative ones, and so let these loops vectorise.
    constant = locator[n_errors]
    for at in range(np.uint64(length)):
        sums[at] = constant
    for power in range(1, n_errors + 1):
        coefficient = locator[n_errors - power]
        if power < len(terms.starts):
            start = np.uint64(terms.starts[power, coefficient])
            for at in range(np.uint64(length)):
                sums[at] ^= terms.values[start + at]
        elif coefficient:
            exponent = np.int64(log[coefficient])
            for at in range(np.uint64(length)):
                sums[at] ^= exp[np.uint64(exponent)]
                exponent += power - order if exponent + power >= order else power
    count = 0
    for first in range(0, len(sums), _RUN):
        has_root = False
        for k in range(_RUN):
            has_root |= sums[np.uint64(first + k)] == 0
        for place in range(first, first + _RUN * has_root):
            errors[count] = place
            count += sums[place] == 0
    return count == n_errors
