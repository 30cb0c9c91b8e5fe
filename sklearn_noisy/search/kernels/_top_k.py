"""The best parities so far. Every method hands its candidates to `offer`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import Words, entry_point, inlined, subroutine
from sklearn_noisy.search.kernels._sample import PackedColumns, tally
from sklearn_noisy.search.kernels._significance import (
    Margins,
    Reals,
    chi_square,
    chi_square_floor,
    log_tail,
    split_tally,
)

# Places in TopK.state: the worst score that is kept and its place, the effort metered so far and
# that at which to pause, and the size and score of `TopK.part`
CUTOFF, WORST, COST, COST_LIMIT, PART_SIZE, PART_SCORE = range(6)
_JUDGING_COST, _COST_PER_PLACE = 130, 10  # nominal nanoseconds for a score, and for an insertion
_MAX_SIZE_FOR_ALL_PARTS = 8  # The number of parts doubles with each column.


class Find(NamedTuple):
    """A parity. Finds sort best first, with ties going to the earlier columns."""

    score: float
    support: tuple[int, ...]


class Goal(NamedTuple):
    """What a task is looking for."""

    penalties: Reals  # by size, up to the largest that may be kept
    cutoff: float  # the worst score that is still wanted
    top: int
    stop_at_first: bool
    stop_score: float = np.inf  # With `stop_at_first`, weaker finds are kept but stop nothing.
    minimal: bool = False  # whether to pass over a parity that scores no better than a part of it

    @property
    def max_size(self) -> int:
        return len(self.penalties) - 1


class TopK(NamedTuple):
    """One task's finds, unordered. An empty place has size 0 and the first cutoff as its score."""

    scores: Reals
    sizes: Words
    supports: Words
    penalties: Reals
    min_chi2: Reals  # by size, the chi-square statistic that the cutoff demands
    state: Reals
    candidate: Words  # scratch space for the parity on offer
    part: Words  # and for a part of it, which stays there if it scored better
    stop_score: float  # A find this good pauses the task.
    minimal: bool


def new_top_k(goal: Goal, columns: PackedColumns, cost_limit: float = np.inf) -> TopK:
    """Return an empty list. Kernels pause once their metered cost passes `cost_limit`."""
    max_size = goal.max_size
    min_chi2 = chi_square_floor(columns.margins, goal.cutoff - goal.penalties[1:])
    return TopK(
        scores=np.full(goal.top, goal.cutoff),
        sizes=np.zeros(goal.top, np.int64),
        supports=np.zeros((goal.top, max_size), np.int64),
        penalties=np.array(goal.penalties),
        min_chi2=np.append(0.0, min_chi2),
        state=np.array([goal.cutoff, 0.0, 0.0, cost_limit, 0.0, 0.0]),
        candidate=np.zeros(max_size + 1, np.int64),
        part=np.zeros(max_size, np.int64),
        stop_score=float(goal.stop_score) if goal.stop_at_first else -np.inf,
        minimal=bool(goal.minimal and goal.top > 1),
    )


def read_top_k(top_k: TopK) -> list[Find]:
    """Return the finds that are kept."""
    return [
        Find(float(top_k.scores[i]), tuple(top_k.supports[i, : top_k.sizes[i]].tolist()))
        for i in np.flatnonzero(top_k.sizes)
    ]


def metered_cost(top_k: TopK) -> float:
    """Return the effort that kernels have charged to this list."""
    return float(top_k.state[COST])


def best_of(finds: Iterable[Find], top: int) -> list[Find]:
    """Return the `top` best distinct finds, best first."""
    return sorted(set(finds))[:top]


@inlined
def must_pause(top_k: TopK) -> bool:
    """Tell whether the task has had its time, or has the first find that was asked for."""
    return top_k.state[COST] > top_k.state[COST_LIMIT]


@inlined
def offer(columns: PackedColumns, top_k: TopK, size: int) -> None:
    """Judge the parity of ``top_k.candidate[:size]`` on all rows, and keep it if it is good."""
    counts = tally(columns, top_k.candidate, size)
    if chi_square(columns.margins, counts) > top_k.min_chi2[size]:
        judge(columns, top_k, size, counts)


def offer_each(columns: PackedColumns, top_k: TopK, supports: Words) -> None:
    """Offer every row of `supports`."""
    _offer_rows(columns, top_k, supports, False)


def offer_extensions(columns: PackedColumns, top_k: TopK, prefixes: Words) -> None:
    """Offer every row of `prefixes` with each column."""
    _offer_rows(columns, top_k, prefixes, True)


@entry_point
def _offer_rows(columns: PackedColumns, top_k: TopK, rows: Words, extended: bool) -> None:
    """Serve both of the above, so that `judge` is compiled into one kernel only."""
    size = rows.shape[1]
    for column in range(len(columns.words) if extended else 1):
        for i in range(len(rows)):
            for k in range(size):
                top_k.candidate[k] = rows[i, k]
            top_k.candidate[size] = column
            offer(columns, top_k, size + extended)


@subroutine
def judge(columns: PackedColumns, top_k: TopK, size: int, counts: int) -> None:
    """Keep ``top_k.candidate[:size]``, whose tally is `counts`, if it beats the worst so far."""
    top_k.state[COST] += _JUDGING_COST
    size, worst = _sort_and_cancel(top_k.candidate, size), int(top_k.state[WORST])
    if size == 0:
        return
    margins, penalty, to_beat = (
        columns.margins,
        top_k.penalties[size],
        _known_part_score(top_k, size),
    )
    if chi_square(margins, counts) <= chi_square_floor(margins, to_beat - penalty):
        return
    score = _score(margins, counts, penalty, min(to_beat, top_k.state[CUTOFF]))
    if score >= to_beat or _order(top_k, worst, score, top_k.candidate, size) >= 0:
        return
    if top_k.minimal and _has_better_part(columns, top_k, size, score):
        return
    _insert(margins, top_k, size, score)


@inlined
def _insert(margins: Margins, top_k: TopK, size: int, score: float) -> None:
    """Put the candidate in place of the worst find, unless it is listed, and tighten the cutoff."""
    top_k.state[COST] += _COST_PER_PLACE * len(top_k.scores)
    worst = int(top_k.state[WORST])
    for i in range(len(top_k.scores)):
        if _order(top_k, i, score, top_k.candidate, size) == 0:
            return
    top_k.scores[worst], top_k.sizes[worst] = score, size
    for k in range(size):
        top_k.supports[worst, k] = top_k.candidate[k]
    for i in range(len(top_k.scores)):
        if _order(top_k, worst, top_k.scores[i], top_k.supports[i], top_k.sizes[i]) > 0:
            worst = i
    top_k.state[CUTOFF], top_k.state[WORST] = top_k.scores[worst], worst
    for k in range(1, len(top_k.min_chi2)):
        top_k.min_chi2[k] = chi_square_floor(margins, top_k.state[CUTOFF] - top_k.penalties[k])
    if score <= top_k.stop_score:
        top_k.state[COST_LIMIT] = -1.0


@inlined
def _score(margins: Margins, counts: int, penalty: float, cutoff: float) -> float:
    """Return the score of a tally, or else some value above `cutoff`."""
    ones0, ones1 = split_tally(counts)
    return penalty + log_tail(margins, float(ones0), float(ones1), cutoff - penalty + 1e-6, np.inf)


@inlined
def _known_part_score(top_k: TopK, size: int) -> float:
    """Return the score of the part that beat an earlier candidate, if it is part of this one.

    A strong column gives a good score to thousands of parities, and then beats nearly all of them.
    """
    part_size, n_shared = int(top_k.state[PART_SIZE]), 0
    for k in range(size):
        n_shared += n_shared < part_size and top_k.part[n_shared] == top_k.candidate[k]
    is_part = 0 < n_shared == part_size < size <= _MAX_SIZE_FOR_ALL_PARTS
    return top_k.state[PART_SCORE] if is_part else np.inf


@subroutine
def _has_better_part(columns: PackedColumns, top_k: TopK, size: int, score: float) -> bool:
    """Tell whether the parity of some of the candidate's columns scores at least as well.

    A long candidate is only compared with its single columns, and with itself less one column.
    """
    tries_all = size <= _MAX_SIZE_FOR_ALL_PARTS
    for choice in range(1, (1 << size) - 1 if tries_all else 2 * size + 1):
        n_chosen = 0
        for k in range(size):
            top_k.part[n_chosen] = top_k.candidate[k]
            n_chosen += choice >> k & 1 if tries_all else (k == choice % size) ^ (choice > size)
        top_k.state[COST] += _JUDGING_COST
        counts = tally(columns, top_k.part, n_chosen)
        part_score = _score(columns.margins, counts, top_k.penalties[n_chosen], score)
        if part_score <= score:
            top_k.state[PART_SIZE], top_k.state[PART_SCORE] = n_chosen, part_score
            return True
    top_k.state[PART_SIZE] = 0
    return False


@subroutine
def _order(top_k: TopK, place: int, score: float, support: Words, size: int) -> int:
    """Return -1, 0 or 1 as a parity is better than the one at `place`, the same, or worse."""
    if score != top_k.scores[place]:
        return 1 if score > top_k.scores[place] else -1
    if size == 0 or top_k.sizes[place] == 0:
        return int(size == 0) - int(top_k.sizes[place] == 0)
    for k in range(min(size, top_k.sizes[place])):
        if support[k] != top_k.supports[place, k]:
            return 1 if support[k] > top_k.supports[place, k] else -1
    return int(size > top_k.sizes[place]) - int(size < top_k.sizes[place])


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
