"""Columns side by side in vector lanes, as a scan reads them."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    PANEL,
    FoldedPanels,
    HalfWords,
    Segments,
    Words,
    fold_panels,
    interleave,
)


class Panels(NamedTuple):
    """Sets of `PANEL` columns that are counted together.

    A plain panel holds any columns. A ternary one holds the u and the v of 16 entries of
    `BitMatrix.ternary`, and stands for their unions as well.
    """

    bits: FoldedPanels
    columns: HalfWords  # (n_panels, 3, LANES): the two halves and the unions, or -1 for none
    last_columns: Words  # the largest in each panel
    n_plain: int  # Plain panels come first.
    unions: Words  # for the first of three ternary columns, 0, 1 or 2 to their union; else -1


def make_panels(words: Words, segments: Segments, ternary: Words) -> Panels:
    """Arrange columns that are packed in the order of `segments`."""
    is_plain = np.ones(len(words), bool)
    is_plain[ternary] = False
    plain = _fill_in_front(np.flatnonzero(is_plain), PANEL).reshape(-1, 2, LANES)
    columns = np.full((len(plain) + -(-len(ternary) // LANES), 3, LANES), -1, np.int32)
    columns[: len(plain), :2] = plain
    for role in range(3):
        columns[len(plain) :, role] = _fill_in_front(ternary[:, role], LANES)
    unions, firsts = np.full(len(words), -1), ternary.min(axis=1)
    unions[firsts] = ternary[:, 2] - firsts
    return Panels(
        bits=fold_panels(interleave(words, columns[:, :2]), segments),
        columns=columns,
        last_columns=columns.max(axis=(1, 2)).astype(np.int64),
        n_plain=len(plain),
        unions=unions,
    )


def _fill_in_front(columns: Words, width: int) -> Words:
    """Make rows of this width. Every prefix meets the last columns, so the gaps go first."""
    return np.append(np.full(-len(columns) % width, -1), columns).reshape(-1, width)
