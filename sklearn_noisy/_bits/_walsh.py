"""The Walsh-Hadamard transform."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._compile import entry_point
from sklearn_noisy._bits._lanes import LANES, load, store

_FEW_VALUES = 1 << 14  # Numpy transforms so many in 0.2 ms, which is not worth compiling for.


def walsh_hadamard(values: NDArray[np.signedinteger]) -> None:
    """Transform 32-bit or 64-bit integers in place. Their number is a power of two."""
    if len(values) > _FEW_VALUES:
        _butterflies(values)
        return
    for _ in range(len(values).bit_length() - 1):
        even, odd = values[::2], values[1::2]
        values[:] = np.concatenate([even + odd, even - odd])


@entry_point
def _butterflies(values: NDArray[np.signedinteger]) -> None:
    half = 1
    while half < len(values):
        for start in range(0, len(values), 2 * half):
            for i in range(start, start + half, 1 if half < LANES else LANES):
                if half < LANES:
                    low, high = values[np.uint64(i)], values[np.uint64(i + half)]
                    values[np.uint64(i)], values[np.uint64(i + half)] = low + high, low - high
                else:
                    lows, highs = load(values, i), load(values, i + half)
                    store(values, i, lows + highs)
                    store(values, i + half, lows - highs)
        half *= 2
