"""The finite fields GF(2**m), and the polynomials over GF(2) that BCH codes are built from.

A polynomial over GF(2) is a Python integer whose bit i is the coefficient of x**i.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sklearn_noisy._polynomials import multiply

# The smallest primitive polynomial of each degree. They are part of the plan format.
PRIMITIVE_POLYNOMIALS = {
    2: 0x7,
    3: 0xB,
    4: 0x13,
    5: 0x25,
    6: 0x43,
    7: 0x83,
    8: 0x11D,
    9: 0x211,
    10: 0x409,
    11: 0x805,
    12: 0x1053,
    13: 0x201B,
    14: 0x402B,
}


class Field(NamedTuple):
    """``exp[log[a] + log[b]]`` is the product of a and b, also where one of them is 0."""

    order: int
    """The number of elements other than 0."""
    exp: np.ndarray
    log: np.ndarray


@cache
def make_field(degree: int) -> Field:
    order, element = 2**degree - 1, 1
    exp, log = np.zeros(4 * order + 1, np.uint16), np.full(order + 1, 2 * order, np.uint16)
    for power in range(order):
        exp[power] = exp[power + order] = element
        log[element] = power
        element <<= 1
        if element > order:
            element ^= PRIMITIVE_POLYNOMIALS[degree]
    return Field(order, exp, log)


@cache
def count_checks(degree: int) -> np.ndarray:
    """The check bits of the BCH code in this field that corrects 0, 1, 2, ... errors."""
    order = 2**degree - 1
    odd = np.arange(1, order, 2)[:, None]
    # Each odd power adds its conjugates to the generator's roots, unless a smaller power has.
    conjugates = (odd << np.arange(degree)) % order
    n_added = (conjugates.min(axis=1) == odd[:, 0]) * (degree // (conjugates == odd).sum(axis=1))
    return np.append(0, n_added.cumsum())


def generator_polynomial(degree: int, strength: int) -> int:
    """The lowest polynomial that has the first ``2 * strength`` powers of x as roots."""
    (order, exp, log), generator = make_field(degree), 1
    for step, n_roots in enumerate(np.diff(count_checks(degree)[: strength + 1])):
        minimal = np.ones(1, int)
        for root in (2 * step + 1 << np.arange(n_roots)) % order:
            minimal = np.append(0, minimal) ^ np.append(exp[log[minimal] + root], 0)
        generator = multiply(generator, sum(1 << k for k in np.flatnonzero(minimal).tolist()))
    return generator
