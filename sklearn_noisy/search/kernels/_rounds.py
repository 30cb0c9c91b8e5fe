"""Randomised rounds: draw rows, join the halves that collide on them, and offer the parities."""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    entry_point,
    inlined,
    lowest_bit,
    pick_next,
    scramble,
    uniform,
)
from sklearn_noisy.search.kernels import _join
from sklearn_noisy.search.kernels._draw import (
    Draw,
    RoundPlan,
    Tableau,
    draw_eliminated_words,
    draw_words,
    new_draw,
    solve_pivots,
)
from sklearn_noisy.search.kernels._join import Grouped, Half
from sklearn_noisy.search.kernels._middles import Middles, add_middles, new_middles, prepare_middles
from sklearn_noisy.search.kernels._sample import PackedColumns, PackedRows, Sample
from sklearn_noisy.search.kernels._top_k import COST, TopK, must_pause, offer

# Places in a cursor, which lets a paused task carry on exactly where it was. LACKED_RANK tells
# that some round had more pivots to guess than it may try.
ROUND, GUESS, SLICE, LEFT, RIGHT, MIDDLE, BLOCK, LACKED_RANK = range(8)


class MeteredCosts(NamedTuple):
    """The nominal nanoseconds with which rounds meter the work that depends on the data."""

    comparison: float  # of one signature with a set of lanes
    hit: float  # a comparison that finds a close pair
    check: float  # of a candidate on all rows


class _Workspace(NamedTuple):
    left: Half
    middles: Middles  # none, unless the plan has a middle
    right: Half
    id_bits: int
    slices: Words  # their keys, shuffled as they are visited
    hits: Words
    chosen: Words  # the unknowns of the pair in hand


def cursor_at(round_number: int) -> Words:
    """Return a cursor at the start of a round."""
    cursor = np.zeros(LACKED_RANK + 1, np.int64)
    cursor[ROUND] = round_number
    return cursor


def chunk_capacity(expected: Any, limit: Any) -> Any:
    """Return room for a slice's halves that will seldom need a second chunk."""
    return np.minimum(1.25 * expected + 512, limit)


def right_chunk_limit(bucket_bits: Any) -> Any:
    """Return a chunk size that stays in the cache yet fills the lanes of every bucket."""
    return np.maximum(2048, 256 << bucket_bits)


@inlined
def skips_mirrors(plan: RoundPlan) -> Any:
    """Tell whether a round visits all slices, and so needs only one of each mirrored pair.

    Where halves have one size, slices that differ by the label's key hold the same pairs, swapped.
    """
    return (plan.size % 2 == 0) & (plan.n_slices == 1 << plan.slice_bits)


def run_rounds(
    sample: Sample,
    top_k: TopK,
    plan: RoundPlan,
    costs: MeteredCosts,
    seed: int,
    cursor: Words,
    stop: int,
) -> None:
    """Run rounds from `cursor` until round `stop`, or until `top_k` says to pause."""
    scratch, shape = sample.scratch, plan._replace(positive_rate=0.5, max_differences=0)
    if getattr(scratch, "shape", None) != shape:
        scratch.shape = scratch.room = None  # Free the old lists first.
        workspace = _new_workspace(plan, plan.count_unknowns(sample.n_columns))
        scratch.shape, scratch.room = shape, (workspace, *new_draw(plan, sample.rows))
    _run(sample.rows, sample.columns, top_k, plan, costs, *scratch.room, seed, cursor, stop)


def _new_workspace(plan: RoundPlan, n_unknowns: int) -> _Workspace:
    """Allocate both sides of the join. Heads and tails of the same size share their lists."""
    id_bits, bucket_bits = n_unknowns.bit_length(), plan.key_bits - plan.slice_bits
    tail_sizes = {size - size // 2 for size in plan.half_sizes}
    subsets = _join.list_entries(n_unknowns, max(tail_sizes), id_bits)
    grouped = {
        size: _join.new_grouped(len(subsets[size].ids), plan.slice_bits) for size in tail_sizes
    }
    halves = []
    for size, limit in zip(plan.half_sizes, (np.inf, right_chunk_limit(bucket_bits)), strict=True):
        capacity = int(chunk_capacity(math.comb(n_unknowns, size) / 2**plan.slice_bits, limit))
        head, tail = size // 2, size - size // 2
        chunk, buckets = _join.new_entries(capacity), _join.new_grouped(capacity, bucket_bits)
        halves.append(Half(subsets[head], subsets[tail], grouped[tail], head, tail, chunk, buckets))
    left, right = halves
    middles = new_middles(0, 0, 0, id_bits)
    if plan.middle_size:
        middles = new_middles(n_unknowns, plan.slice_bits, len(right.chunk.ids), id_bits)
    hits = np.empty((len(left.chunk.ids) // 4 + 1 + _join.HIT_ROOM, 2), np.int64)
    slices = np.arange(1 << plan.slice_bits)
    return _Workspace(left, middles, right, id_bits, slices, hits, np.zeros(plan.size, np.int64))


@entry_point
def _run(
    rows: PackedRows,
    columns: PackedColumns,
    top_k: TopK,
    plan: RoundPlan,
    costs: MeteredCosts,
    work: _Workspace,
    draw: Draw,
    tableau: Tableau | None,
    seed: int,
    cursor: Words,
    stop: int,
) -> None:
    left, middles, right, id_bits, slices, _, _ = work
    while cursor[ROUND] < stop:
        draw.random_state[0] = scramble(seed + cursor[ROUND])
        if tableau is None:
            label, n_guesses = draw_words(rows, plan, draw), _join.TYPED_ZERO
        else:
            label, n_guesses = draw_eliminated_words(rows, plan, draw, tableau, cursor[GUESS])
        _join.prepare(left, right, id_bits, draw.words)
        prepare_middles(middles, draw.words)
        mirror = label & (len(slices) - 1) if skips_mirrors(plan) else 0
        for i in range(len(slices)):
            slices[i] = i
        for visit in range(plan.n_slices):  # A resumed round repeats the draws up to its cursor.
            slice_key = pick_next(slices, visit, draw.random_state)
            middle_key = int(uniform(draw.random_state) * len(slices)) if plan.middle_size else 0
            if cursor[SLICE] == visit and slice_key ^ mirror < slice_key:
                cursor[SLICE] += 1
            if cursor[SLICE] == visit:
                keys = slice_key, middle_key
                _join_slice(columns, top_k, plan, costs, work, tableau, keys, label, cursor)
                if cursor[SLICE] == visit:  # The task has paused.
                    return
        # A round with pivots to guess is drawn again for each guess.
        cursor[SLICE], cursor[GUESS] = 0, cursor[GUESS] + 1
        cursor[LACKED_RANK] |= n_guesses > plan.max_guesses
        if n_guesses > plan.max_guesses or cursor[GUESS] >> n_guesses:
            cursor[ROUND], cursor[GUESS] = cursor[ROUND] + 1, 0


@inlined
def _join_slice(
    columns: PackedColumns,
    top_k: TopK,
    plan: RoundPlan,
    costs: MeteredCosts,
    work: _Workspace,
    tableau: Tableau | None,
    keys: tuple[int, int],
    label: int,
    cursor: Words,
) -> None:
    """Compare each chunk of left halves with each of right ones, and move on to the next slice.

    `keys` name the slices of the left halves and of the middles. The right ones make up the rest.
    """
    (left_key, middle_key), right_key = keys, keys[0] ^ keys[1]
    left, right, id_bits, zero = work.left, work.right, work.id_bits, _join.TYPED_ZERO
    while cursor[LEFT] >= 0:
        n_left, next_left = _join.fill(left, id_bits, left_key, label, cursor[LEFT])
        lefts = _join.arrange(left, n_left, plan.slice_bits)
        while n_left and cursor[RIGHT] >= 0:
            n_right, next_right = _join.fill(right, id_bits, right_key, zero, cursor[RIGHT])
            rights = _join.arrange(right, n_right, plan.slice_bits)
            while cursor[MIDDLE] >= 0:
                chunks, at, next_middle = (lefts, rights), cursor[MIDDLE], -1
                if plan.middle_size:
                    chunks, next_middle = add_middles(work.middles, middle_key, lefts, rights, at)
                _join_chunks(columns, top_k, plan, costs, work, tableau, chunks, cursor)
                if cursor[BLOCK] >= 0:
                    return
                cursor[MIDDLE], cursor[BLOCK] = next_middle, 0
            cursor[RIGHT], cursor[MIDDLE] = next_right, 0
        cursor[LEFT], cursor[RIGHT] = next_left, 0
    cursor[SLICE], cursor[LEFT] = cursor[SLICE] + 1, 0


@inlined
def _join_chunks(
    columns: PackedColumns,
    top_k: TopK,
    plan: RoundPlan,
    costs: MeteredCosts,
    work: _Workspace,
    tableau: Tableau | None,
    chunks: tuple[Grouped, Grouped],
    cursor: Words,
) -> None:
    """Check the close pairs of two chunks. ``cursor[BLOCK]`` ends as -1, unless the task pauses."""
    (lefts, rights), limit = chunks, plan.max_differences + 1
    bucket, last_checked = _join.TYPED_ZERO, -1
    while cursor[BLOCK] >= 0 and not must_pause(top_k):
        n_hits, n_comparisons, bucket, cursor[BLOCK] = _join.compare_buckets(
            lefts, rights, limit, bucket, cursor[BLOCK], work.hits
        )
        top_k.state[COST] += n_comparisons * costs.comparison + n_hits * costs.hit
        for k in range(n_hits):
            four, block, close = _join.close_pairs(lefts, rights, limit, work.hits[k])
            while close:
                i, close = lowest_bit(close), close & (close - 1)
                left_id = lefts.entries.ids[np.uint64(four + i // LANES)]
                right_id = rights.entries.ids[np.uint64(block + i % LANES)]
                # Halves that share unknowns give one parity over and over.
                digest = _join.unpack_pair(left_id, right_id, work.id_bits, work.chosen)
                if digest != last_checked:
                    last_checked = digest
                    top_k.state[COST] += costs.check
                    _check(columns, top_k, plan, tableau, work.chosen)
                else:
                    top_k.state[COST] += costs.hit


@inlined
def _check(
    columns: PackedColumns, top_k: TopK, plan: RoundPlan, tableau: Tableau | None, chosen: Words
) -> None:
    """Offer the parity in which the `chosen` unknowns are 1."""
    size = plan.size
    if tableau is None:
        for k in range(size):
            top_k.candidate[k] = chosen[k]
    else:
        size = solve_pivots(plan, tableau, chosen, top_k.candidate)
    if size < len(top_k.candidate):
        offer(columns, top_k, size)
