"""The screen's kernel: interaction scores for all pairs of two runs of three-level columns.

Four AND-popcounts and the margins give a pair's 3 x 3 table of row counts and of residual sums.
Both scores are taken after fitting the two main effects to that table by least squares, so linked
and rare columns need no special care. The left column picks the table's row, and its main effect is
removed by centring each row. The right column's is then a regression on two flags, for its levels 1
and 2. Everything is written out in scalars, so that the loop over the right columns vectorises.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import PANEL, HalfWords, Words, count_panel, inlined
from sklearn_noisy._jit import kernel

WIDTH = PANEL // 2  # The columns of a panel: first all their bits for level 1, then for level 2.
# Far in the tail, a chi-square needs this much more for each further degree of freedom.
PENALTY_PER_TERM = np.float32(3)

Singles = NDArray[np.float32]
_ZERO, _ONE, _TWO, _FOUR, _TINY = map(np.float32, (0, 1, 2, 4, 1e-3))  # Literals would be doubles.


@kernel(fastmath=True, _nrt=False)
def score_pairs(
    left: HalfWords,
    left_margins: Singles,
    panels: HalfWords,
    right_margins: Singles,
    bounds: Words,
    weights: Singles,
    damping: tuple[np.float32, np.float32],
    joint: Singles,
    scores: Singles,
) -> None:
    """Set ``scores[:, i, j]`` to the product's score, and to the table's less its penalty.

    `left` holds the columns of some panels as rows. Margins have the shape (n_panels, 2, 3, WIDTH):
    the row count and the residual sum of each level. `joint` is scratch space.
    """
    for k in range(len(panels)):
        count_panel(left, panels[k], bounds, weights, joint)
        right = right_margins[k]
        for i in range(len(left_margins) * WIDTH):
            own, lane = left_margins[i // WIDTH], i % WIDTH
            sizes = own[0, 0, lane], own[0, 1, lane], own[0, 2, lane]
            sums = own[1, 0, lane], own[1, 1, lane], own[1, 2, lane]
            # The counts and the sums of the left column's levels 1 and 2, with each right level
            first = i // WIDTH * PANEL + lane
            n1, n2 = joint[0, first], joint[0, first + WIDTH]
            s1, s2 = joint[1, first], joint[1, first + WIDTH]
            products, tables = scores[0, i, k * WIDTH :], scores[1, i, k * WIDTH :]
            for j in range(WIDTH):
                m = j + WIDTH  # Lane j is the right column's level 1, and lane m its level 2.
                n01, n02 = right[0, 1, j] - n1[j] - n2[j], right[0, 2, j] - n1[m] - n2[m]
                s01, s02 = right[1, 1, j] - s1[j] - s2[j], right[1, 2, j] - s1[m] - s2[m]
                rows = (
                    _centre(sizes[0], sums[0], n01, n02, s01, s02),
                    _centre(sizes[1], sums[1], n1[j], n1[m], s1[j], s1[m]),
                    _centre(sizes[2], sums[2], n2[j], n2[m], s2[j], s2[m]),
                )
                products[j], table = _score_table(rows, sizes[0] + sizes[1] + sizes[2], damping)
                # The right column's main effect has used up some of the degrees of freedom.
                n_used = _n_free(right[0, 0, j], right[0, 1, j], right[0, 2, j])
                tables[j] = table + PENALTY_PER_TERM * n_used


class _TableRow(NamedTuple):
    """One row of a table: the count at each level, and the fractions and centred sums of two."""

    n0: Any
    n1: Any
    n2: Any
    p1: Any
    p2: Any
    s1: Any
    s2: Any


@inlined
def _centre(size: Any, total: Any, n1: Any, n2: Any, s1: Any, s2: Any) -> _TableRow:
    per_row = _ONE / max(size, _ONE)
    p1, p2 = n1 * per_row, n2 * per_row
    return _TableRow(size - n1 - n2, n1, n2, p1, p2, s1 - p1 * total, s2 - p2 * total)


@inlined
def _score_table(rows: tuple, n_rows: Any, damping: tuple) -> tuple:
    """Fit the right column's main effect to centred rows, and score what is left."""
    a, b, c = rows
    ridge = np.float32(0.01) + np.float32(1e-6) * n_rows  # Above the rounding error of the counts.
    (a11, a12, a22), (b11, b12, b22), (c11, c12, c22) = _gram(a), _gram(b), _gram(c)
    g11, g12, g22 = a11 + b11 + c11 + ridge, a12 + b12 + c12, a22 + b22 + c22 + ridge
    inverse = _ONE / (g11 * g22 - g12 * g12)
    s1, s2 = a.s1 + b.s1 + c.s1, a.s2 + b.s2 + c.s2
    slopes = (g22 * s1 - g12 * s2) * inverse, (g11 * s2 - g12 * s1) * inverse

    table_a, _ = _score_row(a, slopes, damping)
    table_b, trend_b = _score_row(b, slopes, damping)
    table_c, trend_c = _score_row(c, slopes, damping)
    table, trend = table_a + table_b + table_c, trend_b + _TWO * trend_c
    n_free = _n_free(a.n0, a.n1, a.n2) + _n_free(b.n0, b.n1, b.n2) + _n_free(c.n0, c.n1, c.n2)

    # The product's covariances with the two flags, and its variance given them
    b1, b2, c1, c2 = b11 + _TWO * b12, b12 + _TWO * b22, c11 + _TWO * c12, c12 + _TWO * c22
    v1, v2 = b1 + _TWO * c1, b2 + _TWO * c2
    variance = b1 + _TWO * b2 + _FOUR * (c1 + _TWO * c2)
    variance -= (g22 * v1 * v1 - _TWO * g12 * v1 * v2 + g11 * v2 * v2) * inverse
    # The product is one of the table's terms, so the table's damped score bounds it.
    return min(trend * trend / max(variance, ridge), table), table - PENALTY_PER_TERM * n_free


@inlined
def _gram(row: _TableRow) -> tuple:
    """Return the entries 11, 12 and 22 of the Gram matrix of a row's two centred flags."""
    return row.n1 - row.n1 * row.p1, -row.n1 * row.p2, row.n2 - row.n2 * row.p2


@inlined
def _score_row(row: _TableRow, slopes: tuple, damping: tuple) -> tuple:
    """Return the squares of a row's cells about the fit, and their trend along the row."""
    n0, n1, n2, p1, p2, s1, s2 = row
    mean = p1 * slopes[0] + p2 * slopes[1]
    e1, e2 = s1 - n1 * (slopes[0] - mean), s2 - n2 * (slopes[1] - mean)
    squares = _square(-e1 - e2, n0, damping) + _square(e1, n1, damping) + _square(e2, n2, damping)
    return squares, e1 + _TWO * e2


@inlined
def _square(excess: Any, count: Any, damping: tuple) -> Any:
    """Return a cell's part of the score. The damping discounts a few rows from a long tail."""
    return excess * excess / (count + max(damping[0] * excess, damping[1] * excess) + _TINY)


@inlined
def _n_free(n0: Any, n1: Any, n2: Any) -> Any:
    """Return the degrees of freedom among three cells: one less than are filled, or 0."""
    return max(min(n0, _ONE) + min(n1, _ONE) + min(n2, _ONE) - _ONE, _ZERO)
