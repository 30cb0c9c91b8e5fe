"""The screen's kernel: interaction scores for all pairs of two runs of three-level columns.

Four AND-popcounts give a pair's 3 x 3 table of row counts and of residual sums. Both scores are
taken after fitting the two main effects to that table, so linked and rare columns need no care.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import PANEL, HalfWords, Words, count_panel, inlined
from sklearn_noisy._jit import kernel

WIDTH = PANEL // 2  # The columns of a panel: first all their planes for level 1, then for level 2.
PRICE_OF_A_TERM = 3.0  # Far in the tail, a chi-square needs this much more for each further term.

Singles = NDArray[np.float32]
_ZERO, _ONE, _TWO, _FOUR, _TINY = map(np.float32, (0, 1, 2, 4, 1e-3))
_PRICE = np.float32(PRICE_OF_A_TERM)


@kernel(fastmath=True, _nrt=False)
def score_pairs(
    left: HalfWords,
    left_margins: Singles,
    panels: HalfWords,
    margins: Singles,
    bounds: Words,
    weights: Singles,
    damping: tuple[np.float32, np.float32],
    joint: Singles,
    scores: Singles,
) -> None:
    """Set ``scores[:, i, j]`` to the product's score, and the table's less the price of its terms.

    `left` holds the columns of some panels as rows. Margins have the shape (n_panels, 2, 3, WIDTH):
    the row count and the residual sum of each level. `joint` is scratch space.
    """
    for k in range(len(panels)):
        count_panel(left, panels[k], bounds, weights, joint)
        right = margins[k]
        for i in range(len(left_margins) * WIDTH):
            own, place = left_margins[i // WIDTH], i % WIDTH
            sizes = own[0, 0, place], own[0, 1, place], own[0, 2, place]
            sums = own[1, 0, place], own[1, 1, place], own[1, 2, place]
            row = i // WIDTH * PANEL + place
            n1, n2, s1, s2 = (
                joint[0, row],
                joint[0, row + WIDTH],
                joint[1, row],
                joint[1, row + WIDTH],
            )
            products, tables = scores[0, i, k * WIDTH :], scores[1, i, k * WIDTH :]
            for j in range(WIDTH):
                m = j + WIDTH
                rows = (
                    _centred_row(
                        sizes[0],
                        sums[0],
                        right[0, 1, j] - n1[j] - n2[j],
                        right[0, 2, j] - n1[m] - n2[m],
                        right[1, 1, j] - s1[j] - s2[j],
                        right[1, 2, j] - s1[m] - s2[m],
                    ),
                    _centred_row(sizes[1], sums[1], n1[j], n1[m], s1[j], s1[m]),
                    _centred_row(sizes[2], sums[2], n2[j], n2[m], s2[j], s2[m]),
                )
                product, table = _score_table(rows, sizes[0] + sizes[1] + sizes[2], damping)
                n_right = (
                    _filled(right[0, 0, j]) + _filled(right[0, 1, j]) + _filled(right[0, 2, j])
                )
                products[j], tables[j] = product, table + _PRICE * (n_right - _ONE)


@inlined
def _centred_row(size: Any, total: Any, n1: Any, n2: Any, s1: Any, s2: Any) -> tuple:
    """Return a row's three counts, the fractions at levels 1 and 2, and their centred sums."""
    per_row = _ONE / max(size, _ONE)
    p1, p2 = n1 * per_row, n2 * per_row
    return size - n1 - n2, n1, n2, p1, p2, s1 - p1 * total, s2 - p2 * total


@inlined
def _score_table(rows: tuple, n_rows: Any, damping: tuple) -> tuple:
    """Fit the right column's main effect to centred rows, and score what is left."""
    a, b, c = rows
    ridge = np.float32(0.01) + np.float32(1e-6) * n_rows  # Above the rounding error of the counts.
    # The normal equations of the flags for levels 1 and 2, row by row
    (a11, a12, a22), (b11, b12, b22), (c11, c12, c22) = _spread(a), _spread(b), _spread(c)
    g11, g12, g22 = a11 + b11 + c11 + ridge, a12 + b12 + c12, a22 + b22 + c22 + ridge
    inverse = _ONE / (g11 * g22 - g12 * g12)
    q1, q2 = a[5] + b[5] + c[5], a[6] + b[6] + c[6]
    slopes = (g22 * q1 - g12 * q2) * inverse, (g11 * q2 - g12 * q1) * inverse

    table_a, _ = _score_row(a, slopes, damping)
    table_b, trend_b = _score_row(b, slopes, damping)
    table_c, trend_c = _score_row(c, slopes, damping)
    n_cells = _count_filled(a) + _count_filled(b) + _count_filled(c)
    table = table_a + table_b + table_c

    # The product's covariances with the two flags, and its variance given them
    b1, b2, c1, c2 = b11 + _TWO * b12, b12 + _TWO * b22, c11 + _TWO * c12, c12 + _TWO * c22
    v1, v2 = b1 + _TWO * c1, b2 + _TWO * c2
    variance = b1 + _TWO * b2 + _FOUR * (c1 + _TWO * c2)
    variance -= (g22 * v1 * v1 - _TWO * g12 * v1 * v2 + g11 * v2 * v2) * inverse
    trend = trend_b + _TWO * trend_c
    return min(trend * trend / max(variance, ridge), table), table - _PRICE * n_cells


@inlined
def _spread(row: tuple) -> tuple:
    _, n1, n2, p1, p2, _, _ = row
    return n1 - n1 * p1, -n1 * p2, n2 - n2 * p2


@inlined
def _score_row(row: tuple, slopes: tuple, damping: tuple) -> tuple:
    """Return the squares of a row's cells about the fit, and their trend along the row."""
    n0, n1, n2, p1, p2, s1, s2 = row
    mean = p1 * slopes[0] + p2 * slopes[1]
    e1, e2 = s1 - n1 * (slopes[0] - mean), s2 - n2 * (slopes[1] - mean)
    squares = _square(-e1 - e2, n0, damping) + _square(e1, n1, damping) + _square(e2, n2, damping)
    return squares, e1 + _TWO * e2


@inlined
def _square(excess: Any, count: Any, damping: tuple) -> Any:
    """A cell's part of the score. Damping discounts a few rows from a long tail."""
    return excess * excess / (count + max(damping[0] * excess, damping[1] * excess) + _TINY)


@inlined
def _count_filled(row: tuple) -> Any:
    """The filled cells of a row, less one if there are any."""
    return max(_filled(row[0]) + _filled(row[1]) + _filled(row[2]) - _ONE, _ZERO)


@inlined
def _filled(count: Any) -> Any:
    return min(count, _ONE)
