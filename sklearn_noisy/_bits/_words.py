"""Small tools on packed bits: transposition, duplicates, subsets and random numbers."""

import bisect
import math

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._lanes import LANES, entry_point, inlined, load, store
from sklearn_noisy._bits._packing import count_words

Words = NDArray[np.int64]


def whole_lanes(count: int) -> int:
    """Round up to a multiple of the number of lanes."""
    return -(-count // LANES) * LANES


def padded(shape: int | tuple[int, ...]) -> Words:
    """Return zeros with room behind them, so that lanes can be read from any position."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    return np.zeros(size + LANES, np.int64)[:size].reshape(shape)


def new_tile() -> Words:
    """Return the scratch space that `transpose_into` needs."""
    return np.zeros((64, LANES), np.int64)


def transpose(matrix: Words, picks: Words, n_columns: int) -> Words:
    """Pack the picked rows of a bit matrix by column. A pick of -1 gives a row of zeros."""
    out = padded((n_columns, count_words(len(picks))))
    transpose_into(matrix, picks, out, new_tile())
    return out


@entry_point
def transpose_into(matrix: Words, picks: Words, out: Words, tile: Words) -> None:
    """Set bit ``i % 64`` of ``out[j, i // 64]`` to bit j of row ``picks[i]``."""
    for first_word in range(0, (len(out) + 63) // 64, LANES):
        width = min(LANES, matrix.shape[1] - first_word)
        for word in range(out.shape[1]):
            for i in range(64):
                row = picks[64 * word + i] if 64 * word + i < len(picks) else -1
                if width == LANES and row >= 0:  # Few instructions let many cache misses overlap.
                    store(tile, i * LANES, load(matrix, row * matrix.shape[1] + first_word))
                    continue
                for k in range(width):
                    tile[i, k] = matrix[row, first_word + k] if row >= 0 else 0
            # Swapping the off-diagonal quarters of ever smaller squares transposes each lane.
            half, mask = 32, 0xFFFFFFFF
            while half:
                for square in range(0, 64, 2 * half):
                    for i in range(square, square + half):
                        upper, lower = load(tile, i * LANES), load(tile, (i + half) * LANES)
                        swap = ((upper >> half) ^ lower) & mask
                        store(tile, i * LANES, upper ^ (swap << half))
                        store(tile, (i + half) * LANES, lower ^ swap)
                half >>= 1
                mask ^= mask << half
            for k in range(width):
                first = 64 * (first_word + k)
                for i in range(min(64, len(out) - first)):
                    out[np.uint64(first + i), word] = tile[i, k]


@inlined
def bit(matrix: Words, row: int, column: int) -> int:
    """Read one bit of a matrix that is packed by row."""
    return (matrix[row, column >> 6] >> (column & 63)) & 1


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
    state[0] += -0x61C8864680B583EB
    return float(scramble(state[0]) >> np.uint64(11)) * 2.0**-53


@inlined
def pick_next(order: Words, position: int, state: Words) -> int:
    """Take one step of a Fisher-Yates shuffle, and return the item that it puts in place."""
    other = position + int(uniform(state) * (len(order) - position))
    order[position], order[other] = order[other], order[position]
    return order[position]


def first_equal_rows(words: Words) -> Words:
    """Return for each row the index of the first row that equals it, or -1 if it is all zero."""
    firsts = np.empty(len(words), np.int64)
    _match_rows(words, np.full(1 << (2 * len(words)).bit_length(), -1), firsts)
    return firsts


@entry_point
def _match_rows(words: Words, table: Words, firsts: Words) -> None:
    for i in range(len(words)):
        digest, union = 0, 0
        for k in range(words.shape[1]):
            digest += np.int64(scramble(words[i, k] + k * 0x61C8864680B583EB))  # type: ignore[assignment]
            union |= words[i, k]
        firsts[i] = -1
        while union and firsts[i] < 0:
            slot = digest & (len(table) - 1)
            if table[slot] < 0:
                table[slot] = i
            difference = 0
            for k in range(words.shape[1]):
                difference |= words[i, k] ^ words[table[slot], k]
            if difference == 0:
                firsts[i] = table[slot]
            digest += 1


def nth_subset(size: int, rank: int, n: int) -> Words:
    """Return the subset of range(n) at `rank` in colex order, which sorts by largest member."""
    subset = np.empty(size, np.int64)
    for place in range(size, 0, -1):
        member = bisect.bisect_right(range(n), rank, key=lambda j: math.comb(j, place)) - 1
        subset[place - 1] = member
        rank -= math.comb(member, place)
    return subset


def list_subsets(first: Words, count: int) -> Words:
    """Return `count` subsets in colex order, one a row, from `first` on."""
    subsets = np.empty((count, len(first)), np.int64)
    subsets[:1] = first
    _fill_successors(subsets)
    return subsets


@entry_point
def _fill_successors(subsets: Words) -> None:
    size = subsets.shape[1]
    for i in range(1, len(subsets)):
        place = 0
        while place < size - 1 and subsets[i - 1, place] + 1 == subsets[i - 1, place + 1]:
            place += 1
        for k in range(size):
            subsets[i, k] = k if k < place else subsets[i - 1, k] + (k == place)
