"""The Walsh-Hadamard transform."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._compile import entry_point
from sklearn_noisy._bits._lanes import LANES, load, store


@entry_point
def walsh_hadamard(values: NDArray[np.signedinteger]) -> None:
    """Transform 32-bit or 64-bit integers in place. Their number is a power of two."""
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
