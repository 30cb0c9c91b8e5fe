"""The Blum-Kalai-Wasserman method, for many rows at high noise.

Each stage XORs rows that agree on a block of columns, which cancels the block and compounds the
noise. The Walsh-Hadamard transform of what is left shows the parity's part in the last columns,
and each stage in turn then shows its part in one more block.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._bits import Words, count_words, walsh_hadamard
from sklearn_noisy.search.kernels._sample import PackedRows

# Each stage has the square root of the next one's bias, so going back through it takes far fewer
# rows: this many times the square root of all.
_ROWS_TO_SUBSTITUTE = 100


class BkwPlan(NamedTuple):
    """One way to run BKW. While it is tuned, the fields hold arrays of choices."""

    n_stages: Any
    block_bits: Any  # the columns that each stage cancels
    last_bits: Any  # the columns that are left after the last
    n_rows: Any
    error: float  # the highest for which that many rows were chosen


def run_bkw(rows: PackedRows, plan: BkwPlan) -> Words:
    """Return the columns of the likeliest parity. All rows with any weight count alike."""
    label = rows.n_columns  # It is kept as one more column.
    picks = _spread(len(rows.order), plan.n_rows)
    words = np.zeros((count_words(label + 1), plan.n_rows), np.uint64)
    words[: rows.words.shape[1]] = rows.words.take(rows.order[picks], axis=0).T
    words[-1] |= (picks >= rows.n_negatives).astype(np.uint64) << np.uint64(label % 64)

    stages = []
    for first in range(0, plan.n_stages * plan.block_bits, plan.block_bits):
        step = max(1, int(words.shape[1] / _ROWS_TO_SUBSTITUTE / math.sqrt(plan.n_rows)))
        stages.append((words[:, ::step].copy(), first, plan.block_bits))
        words = _cancel_block(words, first, plan.block_bits)
    stages.append((words, label - plan.last_bits, plan.last_bits))

    known = 1 << label
    for words, first, n_bits in reversed(stages):
        known |= _find_peak(words, known, first, n_bits) << first
    return np.array([column for column in range(label) if known >> column & 1], np.int64)


def _spread(n_rows: int, count: int) -> Words:
    """Pick distinct rows by golden-ratio steps, so that any run of picks mixes the classes."""
    step = int(n_rows * (math.sqrt(5) - 1) / 2)
    while math.gcd(step, n_rows) > 1:
        step += 1
    return np.arange(0, count * step, step) % n_rows


def _read_block(words: np.ndarray, first: int, n_bits: int) -> Words:
    """Return the `n_bits` columns from `first` on, as one number for each row."""
    word, shift = divmod(first, 64)
    block = words[word] >> np.uint64(shift)
    if shift + n_bits > 64:
        block |= words[word + 1] << np.uint64(64 - shift)
    block &= np.uint64((1 << n_bits) - 1)
    return block.view(np.int64)


def _cancel_block(words: np.ndarray, first: int, n_bits: int) -> np.ndarray:
    """XOR each row with one that stands for all rows with the same block, and drop those."""
    blocks, places = _read_block(words, first, n_bits), np.arange(words.shape[1])
    representatives = np.empty(1 << n_bits, np.intp)
    representatives[blocks] = places
    partners = representatives.take(blocks)
    words ^= words.take(partners, axis=1)
    return words.compress(partners != places, axis=1)


def _find_peak(words: np.ndarray, known: int, first: int, n_bits: int) -> int:
    """Return the mask of the block's columns that best explain the parity of the `known` ones."""
    masks = np.frombuffer(known.to_bytes(8 * len(words), "little"), "<u8")
    odd = np.bitwise_count(np.bitwise_xor.reduce(words & masks[:, None])) & 1
    counts = np.bincount(2 * _read_block(words, first, n_bits) + odd, minlength=2 << n_bits)
    spectrum = counts[::2] - counts[1::2]
    walsh_hadamard(spectrum)
    return int(np.abs(spectrum, out=spectrum).argmax())
