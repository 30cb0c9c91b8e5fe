"""The rows of a round, and the 64-bit word that they give to each unknown.

A round bets that few or none of the rows in a *window* have the wrong label. The lowest bits of a
word, its key, come from the window, and the others, its signature, from further rows. If the bet
holds, the words of a few unknowns XOR to the label's word on the key, and differ from it on the
signature only where labels are wrong.

=========== ======================= ==============================================
Method      The bet                 The unknowns
=========== ======================= ==============================================
collisions  no wrong label          which columns are in the parity
elimination no wrong label          the same, among the columns that are no pivots
decoding    at most `size` of them  which labels of the window are wrong
=========== ======================= ==============================================
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    aligned,
    count_words,
    inlined,
    load,
    new_tile,
    padded,
    pick_next,
    store,
    subroutine,
    transpose_into,
    uniform,
    whole_lanes,
    zeros,
)
from sklearn_noisy.search.kernels._sample import PackedRows, row_at

# A tableau's columns after the table's own: the label, all ones, and all zeros
LABEL, CONSTANT, ZERO = range(3)


class RoundPlan(NamedTuple):
    """One way to run rounds. While it is tuned, the fields hold arrays of choices."""

    size: Any  # how many of the unknowns are 1
    key_bits: Any = 0  # The other bits of a word are the signature.
    slice_bits: Any = 0  # The first key bits name a slice, and the others a bucket within it.
    n_slices: Any = 1  # visited in a round, chosen at random
    max_differences: Any = 0  # between the signatures of a candidate's halves
    positive_rate: float = 0.5  # the chance that a drawn row is of class 1
    n_pivots: Any = 0  # columns that are eliminated
    min_window: Any = 0  # rows, where the pivots and the key alone would lack the rank
    max_guesses: int = 0  # Up to this many pivots that no row can serve are tried both ways.
    decodes: bool = False
    middle_size: int = 0  # 1 keeps an unknown out of both halves: see `_middles`.

    @property
    def method(self) -> str:
        if self.decodes:
            return "decoding"
        return "elimination" if np.ndim(self.n_pivots) or self.n_pivots else "collisions"

    @property
    def window(self) -> Any:
        """The number of rows that are bet on. One of them tells a parity from its negation."""
        return np.maximum(self.min_window, 1 + self.n_pivots + self.key_bits)

    @property
    def half_sizes(self) -> tuple[Any, Any]:
        """The numbers of unknowns in the left half and in the right one."""
        return self.size // 2, self.size - self.size // 2 - self.middle_size

    @property
    def visited_fraction(self) -> Any:
        """The chance that a round visits a given partition. A middle's slice must be drawn too."""
        return self.n_slices / 2.0 ** (self.slice_bits * (1 + self.middle_size))

    def count_unknowns(self, n_columns: int) -> Any:
        """Decoding has one for each row in use, and a dummy that stands for no wrong label."""
        return n_columns + self.key_bits + 2 if self.decodes else n_columns - self.n_pivots


class Draw(NamedTuple):
    """Room for the words of one round."""

    words: Words  # of the unknowns
    by_column: Words  # (n_columns, 1): `words` itself, unless there is a tableau
    picks: Words  # the 64 rows that make the words
    tile: Words
    random_state: Words


class Tableau(NamedTuple):
    """Room to eliminate. Row i starts as the equation that says whether its label is wrong.

    Exchanging column ``order[i]`` on row i swaps their roles: the row then says whether the column
    is in the parity, and the column stands for the row's label being wrong.
    """

    matrix: Words  # (n_words, n_rows)
    order: Words  # the columns: the constant, the pivots, the others
    unknowns: Words  # the column of each
    flags: Words  # scratch space, one for each row
    picked: Words  # (64, n_words): the rows that make the key and the signature
    drawn_in: Words  # for each training row, the last draw that had it; at the end, the count
    window: int


def new_draw(plan: RoundPlan, rows: PackedRows) -> tuple[Draw, Tableau | None]:
    """Make room for rounds. Those without pivots have no tableau, and compile none of its code."""
    n_columns = rows.n_columns
    words = padded(plan.count_unknowns(n_columns))
    by_column = padded((n_columns + ZERO + 1, 1)) if plan.n_pivots else words.reshape(-1, 1)
    draw = Draw(words, by_column, np.arange(64), new_tile(), np.zeros(1, np.int64))
    if not plan.n_pivots:
        return draw, None
    n_words, n_rows = count_words(len(by_column)), whole_lanes(plan.window + 64 - plan.key_bits)
    return draw, Tableau(
        matrix=aligned((n_words, n_rows), np.int64),
        order=np.zeros(n_columns + 1, np.int64),
        unknowns=np.full(len(words), n_columns + ZERO),
        flags=aligned((n_rows,), np.int64),
        picked=padded((64, n_words)),
        drawn_in=np.zeros(len(rows.order) + 1, np.int64),
        window=int(plan.window),
    )


@inlined
def _draw_row(rows: PackedRows, positive_rate: float, state: Words) -> int:
    return row_at(rows, uniform(state) < positive_rate, uniform(state))


@subroutine
def draw_words(rows: PackedRows, plan: RoundPlan, draw: Draw) -> int:
    """Set the columns' words, and return the label's.

    Every row is XORed with one reference row, which makes a parity and its negation look alike.
    """
    reference, label = 0, 0
    for i in range(-1, 64):
        row = _draw_row(rows, plan.positive_rate, draw.random_state)
        if i < 0:
            reference = row
        else:
            draw.picks[i] = rows.order[row]
            label |= ((row >= rows.n_negatives) != (reference >= rows.n_negatives)) << i
    transpose_into(rows.words, draw.picks, draw.by_column, draw.tile)
    for first in range(0, len(draw.words), 64):
        bits = rows.words[rows.order[reference], first >> 6]
        for k in range(min(64, len(draw.words) - first)):
            draw.words[np.uint64(first + k)] ^= -((bits >> k) & 1)
    return label


@subroutine
def draw_eliminated_words(
    rows: PackedRows, plan: RoundPlan, draw: Draw, tableau: Tableau, guess: int
) -> tuple[int, int]:
    """Eliminate, and set the unknowns' words. Return the label's, and the number of guesses.

    The k-th pivot that no row of the window can serve is taken to be in the parity if bit k of
    `guess` is set. Which pivots those are does not depend on `guess`.
    """
    matrix, order, n_columns = tableau.matrix, tableau.order, rows.n_columns
    _fill_tableau(rows, plan, tableau, draw.random_state)
    for j in range(len(order)):
        order[j] = j - 1 if j else n_columns + CONSTANT
    for j in range(1, len(order)):
        pick_next(order, j, draw.random_state)

    n_guesses = 0
    for i in range(plan.n_pivots + 1):
        word, mask, row = order[i] >> 6, 1 << (order[i] & 63), i
        while row < tableau.window and not matrix[word, row] & mask:
            row += 1
        if row == tableau.window:  # Row i gives way to an equation that states the guess.
            for k in range(len(matrix)):
                matrix[k, i] = mask if k == word else 0
            matrix[n_columns >> 6, i] |= (guess & 1) << (n_columns & 63)
            row, guess, n_guesses = i, guess >> 1, n_guesses + 1
        _exchange(matrix, tableau.flags, order[i], row, i)

    for i in range(64):
        row = i + (1 + plan.n_pivots if i < plan.key_bits else tableau.window - plan.key_bits)
        for k in range(len(matrix)):
            tableau.picked[i, k] = matrix[k, row]
    transpose_into(tableau.picked, draw.picks, draw.by_column, draw.tile)
    first = 0 if plan.decodes else 1 + plan.n_pivots
    for j in range(len(order) - first):
        tableau.unknowns[j] = order[first + j]
        draw.words[j] = draw.by_column[order[first + j], 0]
    for i in range(plan.key_bits if plan.decodes else 0):  # A key row's label changes just its bit.
        draw.words[len(order) + i] = 1 << i
    return draw.by_column[n_columns + LABEL, 0], n_guesses


@inlined
def _fill_tableau(rows: PackedRows, plan: RoundPlan, tableau: Tableau, state: Words) -> None:
    """Draw distinct rows for the window, and any others for the signature."""
    matrix, label, constant = tableau.matrix, rows.n_columns + LABEL, rows.n_columns + CONSTANT
    stamp, i = tableau.drawn_in[-1] + 1, 0
    tableau.drawn_in[-1] = stamp
    while i < tableau.window + 64 - plan.key_bits:
        row = _draw_row(rows, plan.positive_rate, state)
        if tableau.drawn_in[row] == stamp:
            continue
        if i < tableau.window:
            tableau.drawn_in[row] = stamp
        for k in range(len(matrix)):
            matrix[k, i] = rows.words[rows.order[row], k] if k < rows.words.shape[1] else 0
        matrix[label >> 6, i] |= np.int64(row >= rows.n_negatives) << (label & 63)
        matrix[constant >> 6, i] |= 1 << (constant & 63)
        i += 1


@inlined
def _exchange(matrix: Words, flags: Words, column: int, row: int, place: int) -> None:
    """Move `row` to `place`, and add it to every other row that has `column`, but for that bit."""
    n_rows = matrix.shape[1]
    for k in range(len(matrix)):
        matrix[k, row], matrix[k, place] = matrix[k, place], matrix[k, row]
    for i in range(0, n_rows, LANES):
        has_bit = (load(matrix, (column >> 6) * n_rows + i) >> (column & 63)) & 1
        store(flags, i, zeros() - has_bit)
    for k in range(len(matrix)):
        own = matrix[k, place]
        added = own & ~(np.int64(k == column >> 6) << (column & 63))
        for i in range(0, n_rows, LANES):
            store(matrix, k * n_rows + i, load(matrix, k * n_rows + i) ^ (load(flags, i) & added))
        matrix[k, place] = own


@subroutine
def solve_pivots(plan: RoundPlan, tableau: Tableau, chosen: Words, support: Words) -> int:
    """Write the parity in which the `chosen` unknowns are 1, and return its size.

    A parity that would fill `support` is cut short there.
    """
    matrix, flags, n_rows = tableau.matrix, tableau.flags, tableau.matrix.shape[1]
    label = len(tableau.order) - 1 + LABEL
    for k in range(-1, plan.size):
        column = label if k < 0 else tableau.unknowns[chosen[k]]
        for i in range(0, plan.n_pivots + 1, LANES):
            bits = load(matrix, (column >> 6) * n_rows + i) >> (column & 63)
            store(flags, i, bits if k < 0 else bits ^ load(flags, i))
    size = 0 if plan.decodes else plan.size
    for k in range(size):
        support[k] = tableau.unknowns[chosen[k]]
    for i in range(1, plan.n_pivots + 1):
        support[size] = tableau.order[i]
        size += flags[i] & 1
        if size == len(support):
            break
    return size
