"""Packed rows as *planes*, each of which holds one bit of all rows.

Copying, moving and voting on a bit then serve 64 rows an instruction. A *place* in a packed row
counts from the highest bit of its first byte, so within a word it is bit ``place ^ 7``.
"""

import numpy as np

from sklearn_noisy._bits import count_words, transpose
from sklearn_noisy._jit import kernel


def to_planes(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the planes of the bits at these places, in rows of bytes or of wider numbers."""
    octets = np.require(rows, requirements=["C", "W"]).view(np.uint8)
    if octets.shape[1] % 8:
        octets = np.hstack([octets, np.zeros((len(rows), -octets.shape[1] % 8), np.uint8)])
    return transpose(octets.view(np.int64), np.arange(len(rows)), 8 * octets.shape[1])[places ^ 7]


def to_rows(
    planes: np.ndarray, picks: np.ndarray, places: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return rows of bytes that hold the picked planes at these places, and otherwise zeros."""
    order = np.full(64 * count_words(8 * shape[1]), -1)
    order[places ^ 7] = picks
    return transpose(planes, order, shape[0]).view(np.uint8)[:, : shape[1]]


@kernel
def vote(planes: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Return the majority of each bit's copies, which are successive planes.

    Each row's ones are counted in binary, with a plane for each digit. The counter starts so high
    that it overflows once more than half of the copies are ones.
    """
    n_words = planes.shape[1]
    majorities = np.zeros((len(copies), n_words), np.int64)
    digits, carries = np.empty((32, n_words), np.int64), np.empty(n_words, np.int64)
    at = 0
    for bit, count in enumerate(copies):
        n_digits = 0
        while count // 2 >> n_digits:
            digits[n_digits] = (count // 2 >> n_digits & 1) - 1  # The complement of half the count.
            n_digits += 1
        for _ in range(count):
            for word in range(n_words):
                carries[word] = planes[at, word]
            for digit in range(n_digits):
                for word in range(n_words):
                    digits[digit, word] ^= carries[word]
                    carries[word] &= ~digits[digit, word]
            for word in range(n_words):
                majorities[bit, word] |= carries[word]
            at += 1
    return majorities
