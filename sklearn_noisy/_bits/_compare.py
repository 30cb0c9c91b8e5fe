"""The weight on which two columns differ, with one popcount for every two half-words.

This is a carry-save adder. Let a word of one column have the halves a and A, and that of another
b and B. Call the XOR of a word's halves its *seam*: s = a ^ A and t = b ^ B. At every place,

    (a ^ b) + (A ^ B) = 2 carry + s - t,    where carry = NOT s if a != B, and t otherwise.

A seam belongs to one column, so it is made and counted once. That leaves a pair four instructions
for 64 rows in place of six. A *folded* word holds (a, s) on the left, and (t, B) in a panel.
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._bits._compile import inlined
from sklearn_noisy._bits._lanes import LANES, Words, load, store
from sklearn_noisy._bits._popcount import HalfWords
from sklearn_noisy._bits._segments import Segments
from sklearn_noisy._bits._tile import PANEL, TILE_ROWS, add_carries


class FoldedPanels(NamedTuple):
    """Panels as `compare_panel` reads them."""

    lanes: HalfWords  # (n_panels, n_half_words, PANEL)
    seams: HalfWords  # (n_panels, n_outputs, PANEL): the weight of each column's seam
    bounds: Words  # of the segments, in words
    carry_weights: HalfWords  # twice those of the segments


def fold_panels(panels: HalfWords, segments: Segments) -> FoldedPanels:
    """Fold the result of `interleave` in place. The segments must have whole weights."""
    bounds, weights = (segments.bounds + 1) // 2, segments.weights.astype(np.int32)
    seams = panels.view(np.uint32)[:, ::2]
    seams ^= panels.view(np.uint32)[:, 1::2]
    counts = np.add.reduceat(np.bitwise_count(seams), bounds[:, 0], axis=1, dtype=np.int32)
    return FoldedPanels(panels, np.ascontiguousarray(weights.T @ counts), bounds, 2 * weights)


@inlined
def fold(words: Any) -> Any:
    """Fold lanes of a left column. The high half of each word is then its seam."""
    return words ^ (words << 32)


@inlined
def compare_panel(
    left: HalfWords, seams: HalfWords, panels: FoldedPanels, panel: int, out: HalfWords
) -> None:
    """Set ``out[o, i, lane]`` to the weight on which ``left[i]`` and a panel's column differ.

    `left` is folded, and ``seams[o, i]`` is the weight of its seam. Both `seams` and `out` need
    room for the rows of `left`, rounded up to a multiple of `TILE_ROWS`.
    """
    lanes, bounds, weights = panels.lanes[panel], panels.bounds, panels.carry_weights
    for row in range(0, len(left), TILE_ROWS):
        for output in range(len(out)):
            place = (panel * len(out) + output) * PANEL
            first, second = load(panels.seams, place), load(panels.seams, place + LANES)
            for i in range(TILE_ROWS):
                seam = seams[np.uint64(output), np.uint64(row + i)]
                place = (output * out.shape[1] + row + i) * PANEL
                store(out, place, seam - first)
                store(out, place + LANES, seam - second)
        for s in range(len(bounds)):
            add_carries(left, row, lanes, bounds[s, 0], bounds[s, 1], weights[s], out)
