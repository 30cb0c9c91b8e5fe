"""The best parities so far. Every method hands its candidates to `offer`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import Words, entry_point, inlined, subroutine, to_real
from sklearn_noisy.search.kernels._sample import Columns, tally
from sklearn_noisy.search.kernels._significance import (
    Reals,
    chi_square_floor,
    log_p_value,
    stands_out,
)

# Places in Board.state
BAR, WORST, COST, COST_LIMIT = range(4)
_JUDGING_COST = 130  # nominal nanoseconds


class Find(NamedTuple):
    """A parity. Finds sort best first, with ties going to the earlier columns."""

    score: float
    support: tuple[int, ...]


class Terms(NamedTuple):
    """What a task is looking for."""

    penalties: Reals  # by size, up to the largest that may be kept
    bar: float  # the worst score that is still wanted
    top: int
    stop_at_first: bool


class Board(NamedTuple):
    """One task's finds, unordered. An empty place has size 0 and the starting bar as its score."""

    scores: Reals
    sizes: Words
    supports: Words
    penalties: Reals
    floors: Reals  # by size, the chi-square statistic that the starting bar demands
    state: Reals
    candidate: Words  # scratch space for the parity on offer
    stop_at_first: bool


def new_board(terms: Terms, columns: Columns, cost_limit: float = np.inf) -> Board:
    """Return an empty board. Kernels pause once their metered cost passes `cost_limit`."""
    max_size = len(terms.penalties) - 1
    floors = chi_square_floor(columns.margins, terms.bar - terms.penalties[1:])
    return Board(
        scores=np.full(terms.top, terms.bar),
        sizes=np.zeros(terms.top, np.int64),
        supports=np.zeros((terms.top, max_size), np.int64),
        penalties=np.array(terms.penalties),
        floors=np.append(0.0, floors),
        state=np.array([terms.bar, 0.0, 0.0, cost_limit]),
        candidate=np.zeros(max_size + 1, np.int64),
        stop_at_first=terms.stop_at_first,
    )


def read_board(board: Board) -> list[Find]:
    """Return the finds on a board."""
    return [
        Find(float(board.scores[i]), tuple(board.supports[i, : board.sizes[i]].tolist()))
        for i in np.flatnonzero(board.sizes)
    ]


def best_of(finds: Iterable[Find], top: int) -> list[Find]:
    """Return the `top` best distinct finds, best first."""
    return sorted(set(finds))[:top]


@inlined
def must_pause(board: Board) -> bool:
    """Tell whether the task has had its time, or has the first find that was asked for."""
    return board.state[COST] > board.state[COST_LIMIT]


@inlined
def offer(columns: Columns, board: Board, size: int) -> None:
    """Judge the parity of ``board.candidate[:size]`` on all rows, and keep it if it is good."""
    counts = tally(columns, board.candidate, size)
    if stands_out(columns.margins, counts, board.floors[size]):
        judge(columns, board, size, counts)


@entry_point
def offer_each(columns: Columns, board: Board, supports: Words) -> None:
    """Offer every row of `supports`."""
    for i in range(len(supports)):
        for k in range(supports.shape[1]):
            board.candidate[k] = supports[i, k]
        offer(columns, board, supports.shape[1])


@entry_point
def judge(columns: Columns, board: Board, size: int, counts: int) -> None:
    """Keep ``board.candidate[:size]``, whose tally is `counts`, if it beats the worst so far."""
    board.state[COST] += _JUDGING_COST
    size, worst = _sort_and_cancel(board.candidate, size), int(board.state[WORST])
    if size == 0:
        return
    ones0, ones1, penalty = to_real(counts), to_real(counts >> 32), board.penalties[size]
    score = penalty + log_p_value(columns.margins, ones0, ones1, board.state[BAR] - penalty + 1e-6)
    if _compare(board, worst, score, board.candidate, size) >= 0:
        return
    board.state[COST] += 10 * len(board.scores)
    for i in range(len(board.scores)):
        if _compare(board, i, score, board.candidate, size) == 0:
            return
    board.scores[worst], board.sizes[worst] = score, size
    for k in range(size):
        board.supports[worst, k] = board.candidate[k]
    for i in range(len(board.scores)):
        if _compare(board, worst, board.scores[i], board.supports[i], board.sizes[i]) > 0:
            worst = i
    board.state[BAR], board.state[WORST] = board.scores[worst], worst
    for k in range(1, len(board.floors)):
        board.floors[k] = chi_square_floor(columns.margins, board.state[BAR] - board.penalties[k])
    if board.stop_at_first:
        board.state[COST_LIMIT] = -1.0


@subroutine
def _compare(board: Board, place: int, score: float, support: Words, size: int) -> int:
    """Return -1, 0 or 1 as a parity is better than the one at `place`, the same, or worse."""
    if score != board.scores[place]:
        return 1 if score > board.scores[place] else -1
    if size == 0 or board.sizes[place] == 0:
        return int(size == 0) - int(board.sizes[place] == 0)
    for k in range(min(size, board.sizes[place])):
        if support[k] != board.supports[place, k]:
            return 1 if support[k] > board.supports[place, k] else -1
    return int(size > board.sizes[place]) - int(size < board.sizes[place])


@inlined
def _sort_and_cancel(support: Words, size: int) -> int:
    """Sort in place, drop columns that occur twice, and return how many are left."""
    for i in range(1, size):
        while i > 0 and support[i] < support[i - 1]:
            support[i], support[i - 1] = support[i - 1], support[i]
            i -= 1
    kept = 0
    for i in range(size):
        if kept > 0 and support[kept - 1] == support[i]:
            kept -= 1
        else:
            support[kept] = support[i]
            kept += 1
    return kept
