"""Transposing a bit matrix, and picking rows on the way."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._compile import entry_point, inlined
from sklearn_noisy._bits._lanes import LANES, Words, load, padded, store
from sklearn_noisy._bits._packing import (
    FEW_BITS,
    as_words,
    count_words,
    pack_columns,
    unpack_columns,
)


def new_tile() -> Words:
    """Return the scratch space that `transpose_into` needs."""
    return np.zeros((64, LANES), np.int64)


def pick_rows(packed: NDArray, rows: Words) -> NDArray:
    """Return packed columns with only these table rows, in this order. -1 gives a row of zeros."""
    words = as_words(packed)
    by_row = transpose(words, np.arange(len(words)), int(rows.max(initial=0)) + 1)
    return transpose(by_row, rows, len(words)).view(packed.dtype)


def transpose(matrix: Words, picks: Words, n_columns: int) -> Words:
    """Pack the picked rows of a bit matrix by column. A pick of -1 gives a row of zeros."""
    out = padded((n_columns, count_words(len(picks))))
    if 0 < max(len(matrix), len(picks)) * n_columns <= FEW_BITS:
        bits = unpack_columns(matrix.view(np.uint64), n_columns)[:, picks] & (picks >= 0)
        out[:] = pack_columns(bits.T).view(np.int64)
    else:
        transpose_into(matrix, picks, out, new_tile())
    return out


@entry_point
def transpose_into(matrix: Words, picks: Words, out: Words, tile: Words) -> None:
    """Set bit ``i % 64`` of ``out[j, i // 64]`` to bit j of row ``picks[i]``."""
    n_words = (len(out) + 63) // 64
    for first_word in range(0, n_words, LANES):
        # Each lane holds a square of 64 x 64 bits. Where rows are short, further rows fill lanes.
        width = min(LANES, n_words - first_word)
        for start in range(0, out.shape[1], LANES // width):
            stop = min(start + LANES // width, out.shape[1])
            for word in range(start, stop):
                _gather(matrix, picks, word, first_word, width, tile, (word - start) * width)
            _transpose_lanes(tile)
            for k in range(width):
                first = 64 * (first_word + k)
                for word in range(start, stop):
                    lane = np.uint64((word - start) * width + k)
                    for i in range(min(64, len(out) - first)):
                        out[np.uint64(first + i), word] = tile[i, lane]


@inlined
def _gather(
    matrix: Words, picks: Words, word: int, first_word: int, width: int, tile: Words, lane: int
) -> None:
    """Copy `width` words of the 64 rows that make one `word` of the result, from `lane` on."""
    for i in range(64):
        row = picks[np.uint64(64 * word + i)] if 64 * word + i < len(picks) else -1
        if width == LANES and row >= 0:  # Few instructions let many cache misses overlap.
            store(tile, i * LANES, load(matrix, row * matrix.shape[1] + first_word))
        elif width == 1:  # Setting up the loop below would take longer than the copy.
            tile[i, np.uint64(lane)] = matrix[row, first_word] if row >= 0 else 0
        else:
            for k in range(width):
                tile[i, np.uint64(lane + k)] = matrix[row, first_word + k] if row >= 0 else 0


@inlined
def _transpose_lanes(tile: Words) -> None:
    """Transpose each lane's square, by swapping the off-diagonal quarters of ever smaller ones."""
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
