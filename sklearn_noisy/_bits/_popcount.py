"""Counting ones: of packed columns, and of all pairs from two sets of them."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._compile import entry_point, inlined
from sklearn_noisy._bits._lanes import Words, aligned
from sklearn_noisy._bits._packing import as_words
from sklearn_noisy._bits._segments import Segments
from sklearn_noisy._bits._tile import PANEL, TILE_ROWS, add_common

HalfWords = NDArray[np.int32]

_STRIP = 128  # Half-words that are interleaved together, so that their panel stays in the cache.
_BLOCK_ROWS = 64  # Left columns that share a pass over the panels. Their counts stay in the cache.


def count_ones(packed: NDArray) -> Words:
    """Count the set bits along the last axis of an array of 64-bit words."""
    return np.bitwise_count(packed.view(np.uint64)).sum(axis=-1, dtype=np.int64)


def count_overlaps(left: NDArray, right: NDArray, segments: Segments) -> NDArray:
    """Return the weight of the rows on which both a left and a right column are 1.

    Both sets are packed in the order of ``segments.rows``. The result has the dtype of the weights,
    and the shape (n_outputs, len(left), len(right)).
    """
    if len(right) > len(left):  # Interleaving costs more than counting against a few columns.
        return count_overlaps(right, left, segments).transpose(0, 2, 1)
    _, bounds, weights = segments
    n_outputs, panels = weights.shape[1], interleave(right)
    out = np.empty((n_outputs, len(left), len(panels) * PANEL), weights.dtype)
    block = aligned((n_outputs, _BLOCK_ROWS, PANEL), weights.dtype)
    halves = as_words(left).view(np.int32)
    _count_blocks(halves, panels, bounds, weights, block, out)
    return out[..., : len(right)]


def interleave(packed: NDArray, picks: NDArray | None = None) -> HalfWords:
    """Give each packed column, or each picked one, a lane of a panel. A pick of -1 gives zeros.

    The result has the shape (n_panels, n_half_words, PANEL).
    """
    picks = np.arange(len(packed)) if picks is None else picks.ravel().astype(np.int64)
    panels = aligned((-(-len(picks) // PANEL), 2 * packed.shape[1], PANEL), np.int32)
    _interleave(as_words(packed).view(np.int32), picks, panels)
    return panels


@entry_point
def _interleave(columns: HalfWords, picks: Words, panels: HalfWords) -> None:
    width = columns.shape[1]
    for panel in range(len(panels)):
        for start in range(0, width, _STRIP):
            for lane in range(PANEL):
                place = panel * PANEL + lane
                column = picks[place] if place < len(picks) else -1
                for word in range(start, min(start + _STRIP, width)):
                    k = np.uint64(word)
                    panels[panel, k, lane] = columns[column, k] if column >= 0 else 0


@inlined
def count_panel(
    left: HalfWords, panel: HalfWords, bounds: Words, weights: NDArray, out: NDArray
) -> None:
    """Set ``out[o, i, lane]`` to the weight on which ``left[i]`` and a panel's column are both 1.

    `bounds` and `weights` are those of the `Segments`. `out` needs room for the rows of `left`,
    rounded up to a multiple of `TILE_ROWS`.
    """
    for row in range(0, len(left), TILE_ROWS):
        for output in range(len(out)):
            for i in range(TILE_ROWS):
                for lane in range(PANEL):
                    out[output, np.uint64(row + i), lane] = 0
        for s in range(len(bounds)):
            add_common(left, row, panel, bounds[s, 0], bounds[s, 1], weights[s], out)


@entry_point
def _count_blocks(
    left: HalfWords,
    panels: HalfWords,
    bounds: Words,
    weights: NDArray,
    block: NDArray,
    out: NDArray,
) -> None:
    for start in range(0, len(left), _BLOCK_ROWS):
        some = left[start : start + _BLOCK_ROWS]
        for panel in range(len(panels)):
            count_panel(some, panels[panel], bounds, weights, block)
            for output in range(len(out)):
                for i in range(len(some)):
                    for lane in range(PANEL):
                        column = np.uint64(panel * PANEL + lane)
                        out[output, np.uint64(start + i), column] = block[output, i, lane]
