"""Telling a sum with carries from a linear rule.

A sum equals an XOR wherever nothing carries. While the payload changes little, some linear rule
therefore fits many frames of a sum, and then fails on the next ones.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._frames import Frames
from sklearn_noisy.checksums._rules import Cyclic, Rule

_DIGIT_SIZES = (8, 4)  # Sums are of bytes or of nibbles.
_LOG_CHANCE = math.log(1e-6)  # that frames fit one sum by luck; some hundreds of sums are tried
_ENOUGH_FRAMES = 500  # to compare two rules


def is_outdone_by_sum(rule: Rule, frames: Frames) -> bool:
    """Tell whether a sum that takes in the rule's field fits more of these frames than the rule.

    The frames are distinct, and have one length. A tie goes to the simpler of the two: a sum has
    fewer parameters than a linear map, and about as many as a cyclic rule.
    """
    frames = frames[:: 1 + len(frames) // _ENOUGH_FRAMES]
    bits, n_needed = frames.bits, int(rule.verify(frames).sum()) + isinstance(rule, Cyclic)
    if not rule.applies_to(bits.shape[1]):
        return False
    field = rule.layout.field(bits.shape[1])
    last_varying = field[np.ptp(bits[:, field], axis=0) > 0].max(initial=-1)
    for size in _DIGIT_SIZES:
        n_digits = bits.shape[1] // size
        digits = bits[:, : n_digits * size].reshape(len(bits), n_digits, size)
        if 0 <= last_varying < n_digits * size:
            n_fitting = _most_fitting(digits @ (1 << np.arange(size)[::-1]), last_varying, size)
            if n_fitting >= n_needed and (1 - n_fitting) * size * math.log(2) < _LOG_CHANCE:
                return True
    return False


def _most_fitting(digits: NDArray[np.int64], bit: int, size: int) -> int:
    """Count the frames in which some digit is a sum of others, in a relation that includes `bit`.

    The sum may be negated or offset, and its carry may be dropped or added back in.
    """
    running, first = np.cumsum(digits, axis=1), bit // size
    sums_and_checks = (
        (running[:, -1:] - digits, digits),  # of all other digits
        ((running - digits)[:, first:], digits[:, first:]),  # of the digits before
        (running[:, max(0, first - 2) : -2], digits[:, max(2, first) :]),  # the same, in two digits
    )
    return max(
        _most_equal((sums + sign * checks) % modulus, modulus)
        for (sums, checks), sign, modulus in itertools.product(
            sums_and_checks, (1, -1), (2**size, 2**size - 1)
        )
    )


def _most_equal(values: NDArray[np.int64], modulus: int) -> int:
    """Return how often the commonest value of any column occurs."""
    return int(np.bincount((values + modulus * np.arange(values.shape[1])).ravel()).max(initial=0))
