"""Hashing and random numbers inside kernels."""

import numpy as np

from sklearn_noisy._bits._compile import inlined
from sklearn_noisy._bits._lanes import Words

GOLDEN = -0x61C8864680B583EB  # 2**64 over the golden ratio: odd, and its powers look random


@inlined
def scramble(value: int) -> np.uint64:
    """Hash a word: the SplitMix64 finaliser."""
    mixed = np.uint64(value)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@inlined
def uniform(state: Words) -> float:
    """Draw from [0, 1), advancing the one-word SplitMix64 `state`."""
    state[0] += GOLDEN
    return float(scramble(state[0]) >> np.uint64(11)) * 2.0**-53


@inlined
def pick_next(order: Words, position: int, state: Words) -> int:
    """Take one step of a Fisher-Yates shuffle, and return the item that it puts in place."""
    other = position + int(uniform(state) * (len(order) - position))
    order[position], order[other] = order[other], order[position]
    return order[position]
