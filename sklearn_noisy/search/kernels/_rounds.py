"""Randomised rounds: bet that some drawn rows have the right label, and search under that bet.

A round draws rows and XORs each with one reference row, which makes a parity and its negation
look alike. Elimination on the first rows removes `n_pivots` columns (none, in a plain collision
search). The next rows give each remaining column its key, and further rows its signature. If the
rows that were bet on are all right, the two halves of what is left of the true parity share a key,
and their signatures differ only where labels are wrong.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    Words,
    bit,
    count_words,
    entry_point,
    inlined,
    lowest_bit,
    new_tile,
    padded,
    pick_next,
    scramble,
    transpose_into,
    uniform,
    whole_lanes,
)
from sklearn_noisy.search.kernels import _join
from sklearn_noisy.search.kernels._elimination import eliminate
from sklearn_noisy.search.kernels._join import Grouped, Half
from sklearn_noisy.search.kernels._sample import PackedColumns, PackedRows, Sample, row_at
from sklearn_noisy.search.kernels._top_k import COST, TopK, must_pause, offer

# Places in a cursor, which lets a paused task carry on exactly where it was.
ROUND, SLICE, LEFT, RIGHT, BLOCK, UNSOUND = range(6)

# Nominal nanoseconds to compare one signature with a set of lanes. It takes 0.5 with AVX-512 and
# 2 with AVX2; plans for this figure are close to the best on both.
COMPARISON_COST = 0.8
_HIT_COST = 8.0


class Rounds(NamedTuple):
    """One way to run rounds."""

    size: int  # of the parity among the columns that are not pivots
    n_pivots: int
    n_trusted: int  # rows that are bet on, besides the reference row
    slice_bits: int
    bucket_bits: int
    n_slices: int  # visited in a round, chosen at random
    max_differences: int  # between the signatures of a candidate's halves
    positive_rate: float  # the chance that a drawn row is of class 1

    @property
    def method(self) -> str:
        return "elimination" if self.n_pivots else "collisions"


class Draw(NamedTuple):
    """The rows of one round."""

    matrix: Words  # trusted rows, signature rows and a zero row; the label is the last column
    order: Words  # the columns, pivots first
    pivot_rows: Words
    spent: Words
    last_drawn_in: Words  # the round, for each training row
    picks: Words
    tile: Words
    words: Words  # (n_columns + 1, 1)
    remaining_words: Words
    hits: Words
    random_state: Words


def cursor_at(round_number: int) -> Words:
    """Return a cursor at the start of a round."""
    cursor = np.zeros(UNSOUND + 1, np.int64)
    cursor[ROUND] = round_number
    return cursor


@inlined
def n_subsets(n: int, size: int) -> float:
    """Return the binomial coefficient as a float."""
    count = 1.0
    for k in range(size):
        count *= (n - k) / (k + 1)
    return count


@inlined
def chunk_capacity(expected: float, limit: float) -> int:
    """Return room for a slice's halves that will seldom need a second chunk."""
    return int(min(1.25 * expected + 512, limit))


@inlined
def right_chunk_limit(bucket_bits: int) -> int:
    """Return a chunk size that stays in the cache yet fills the lanes of every bucket."""
    return max(2048, 256 << bucket_bits)


@inlined
def skips_mirrors(plan: Rounds) -> bool:
    """Tell whether a round visits all slices, and so needs only one of each mirrored pair.

    Where halves have one size, slices that differ by the label's key hold the same pairs, swapped.
    """
    return plan.size % 2 == 0 and plan.n_slices == 1 << plan.slice_bits


def run_rounds(
    sample: Sample,
    top_k: TopK,
    plan: Rounds,
    seed: int,
    cursor: Words,
    stop: int,
    check_cost: float,
) -> None:
    """Run rounds from `cursor` until round `stop`, or until `top_k` says to pause."""
    rows, columns, scratch = sample.rows, sample.columns, sample.scratch
    n_columns, n_remaining = rows.n_columns, rows.n_columns - plan.n_pivots
    n_signature = 64 - plan.slice_bits - plan.bucket_bits
    width = whole_lanes(count_words(n_columns + 1))
    id_bits = n_remaining.bit_length()
    if getattr(scratch, "plan", None) != plan:
        scratch.plan = scratch.halves = None  # Free the old lists first.
        scratch.plan, scratch.halves = plan, _new_halves(plan, n_remaining, id_bits)
    left, right = scratch.halves
    draw = Draw(
        matrix=np.zeros((plan.n_trusted + n_signature + 1, width), np.int64),
        order=np.arange(n_columns),
        pivot_rows=np.zeros(plan.n_pivots, np.int64),
        spent=np.zeros(plan.n_trusted, np.int64),
        last_drawn_in=np.full(len(rows.order) if plan.n_pivots else 0, -1),
        picks=np.zeros(64, np.int64),
        tile=new_tile(),
        words=padded((n_columns + 1, 1)),
        remaining_words=padded(n_remaining),
        hits=np.empty((len(left.chunk.ids) + _join.HIT_ROOM, 3), np.int64),
        random_state=np.zeros(1, np.int64),
    )
    slices = np.arange(1 << plan.slice_bits)
    _run(
        rows, columns, top_k, plan, draw, left, right, slices, id_bits, seed, cursor, stop,
        check_cost,
    )  # fmt: skip


def _new_halves(plan: Rounds, n_columns: int, id_bits: int) -> tuple[Half, Half]:
    """Allocate both sides of the join. Heads and tails of the same size share their lists."""
    sizes = plan.size // 2, plan.size - plan.size // 2
    tail_sizes = {size - size // 2 for size in sizes}
    subsets = _join.list_entries(n_columns, max(tail_sizes), id_bits)
    grouped = {
        size: _join.new_grouped(len(subsets[size].ids), plan.slice_bits) for size in tail_sizes
    }
    halves = []
    for size, limit in zip(sizes, (np.inf, right_chunk_limit(plan.bucket_bits)), strict=True):
        capacity = chunk_capacity(n_subsets(n_columns, size) / 2**plan.slice_bits, limit)
        head, tail = size // 2, size - size // 2
        chunk, buckets = _join.new_entries(capacity), _join.new_grouped(capacity, plan.bucket_bits)
        halves.append(Half(subsets[head], subsets[tail], grouped[tail], head, tail, chunk, buckets))
    return halves[0], halves[1]


@entry_point
def _run(
    rows: PackedRows,
    columns: PackedColumns,
    top_k: TopK,
    plan: Rounds,
    draw: Draw,
    left: Half,
    right: Half,
    slices: Words,
    id_bits: int,
    seed: int,
    cursor: Words,
    stop: int,
    check_cost: float,
) -> None:
    while cursor[ROUND] < stop:
        draw.random_state[0] = scramble(seed + cursor[ROUND])
        cursor[UNSOUND] |= not _draw_words(rows, plan, draw, cursor[ROUND])
        _join.prepare(left, right, id_bits, draw.remaining_words)
        label_word = draw.words[rows.n_columns, 0]
        mirror = label_word & (len(slices) - 1) if skips_mirrors(plan) else 0
        for i in range(len(slices)):
            slices[i] = i
        for visit in range(plan.n_slices):
            top = pick_next(slices, visit, draw.random_state)
            if top ^ mirror < top:
                cursor[SLICE] = max(cursor[SLICE], visit + 1)
            while cursor[SLICE] == visit:
                count, next_left = _join.fill(left, id_bits, top, label_word, cursor[LEFT])
                lefts = _join.arrange(left, count, plan.slice_bits)
                while count and cursor[RIGHT] >= 0:
                    n_right, next_right = _join.fill(
                        right, id_bits, top, np.int64(0), cursor[RIGHT]
                    )
                    rights = _join.arrange(right, n_right, plan.slice_bits)
                    cursor[BLOCK] = _compare(
                        columns,
                        top_k,
                        plan,
                        draw,
                        lefts,
                        rights,
                        id_bits,
                        cursor[BLOCK],
                        check_cost,
                    )
                    if cursor[BLOCK] >= 0:
                        return
                    cursor[RIGHT], cursor[BLOCK] = next_right, 0
                cursor[LEFT], cursor[RIGHT] = max(0, next_left), 0
                cursor[SLICE] += next_left < 0
        cursor[ROUND] += 1
        cursor[SLICE] = 0


@entry_point
def _draw_words(rows: PackedRows, plan: Rounds, draw: Draw, round_number: int) -> bool:
    """Draw rows, eliminate, and set the words. Tell whether the pivots are a uniform draw."""
    matrix, n_columns, state = draw.matrix, rows.n_columns, draw.random_state
    reference = 0
    for i in range(-1, len(matrix) - 1):
        while True:
            row = row_at(rows, uniform(state) < plan.positive_rate, uniform(state))
            # Elimination uses rows up, so it needs new ones each time.
            if plan.n_pivots == 0 or draw.last_drawn_in[row] != round_number:
                break
        if plan.n_pivots and i < plan.n_trusted:
            draw.last_drawn_in[row] = round_number
        if i < 0:
            reference = row
            continue
        matrix[i, n_columns >> 6] = 0
        drawn, base = rows.words[rows.order[row]], rows.words[rows.order[reference]]
        for k in range(rows.words.shape[1]):
            matrix[i, k] = drawn[k] ^ base[k]
        differs = (row >= rows.n_negatives) != (reference >= rows.n_negatives)
        matrix[i, n_columns >> 6] |= np.int64(differs) << (n_columns & 63)

    sound = True
    for i in range(plan.n_trusted):
        draw.spent[i] = 0
    if plan.n_pivots:
        for j in range(n_columns):
            draw.order[j] = j
        for j in range(n_columns):
            pick_next(draw.order, j, state)
        last = draw.order[plan.n_pivots - 1]
        found = eliminate(matrix, plan.n_trusted, draw.order, draw.pivot_rows, draw.spent)
        # Any column that was passed over shifts the later pivots forward.
        sound = found == plan.n_pivots and draw.order[found - 1] == last
        for i in range(found, plan.n_pivots):
            draw.pivot_rows[i] = len(matrix) - 1

    n_key, row = plan.slice_bits + plan.bucket_bits, 0
    for i in range(n_key):
        while draw.spent[row]:
            row += 1
        draw.picks[i] = row
        row += 1
    for i in range(n_key, 64):
        draw.picks[i] = plan.n_trusted + i - n_key
    transpose_into(matrix, draw.picks, draw.words, draw.tile)
    for j in range(len(draw.remaining_words)):
        draw.remaining_words[j] = draw.words[np.uint64(draw.order[plan.n_pivots + j]), 0]
    return sound


@entry_point
def _compare(
    columns: PackedColumns,
    top_k: TopK,
    plan: Rounds,
    draw: Draw,
    lefts: Grouped,
    rights: Grouped,
    id_bits: int,
    resume_at: int,
    check_cost: float,
) -> int:
    """Offer the close pairs of each bucket. Return where to resume, or -1 when done."""
    bucket, limit = np.int64(0), plan.max_differences + 1
    while resume_at >= 0 and not must_pause(top_k):
        n_hits, n_comparisons, bucket, resume_at = _join.compare(
            lefts, rights, limit, bucket, resume_at, draw.hits
        )
        top_k.state[COST] += n_comparisons * COMPARISON_COST
        for k in range(n_hits):
            i, block, near = draw.hits[k, 0], draw.hits[k, 1], draw.hits[k, 2]
            while near:
                pair = lefts.entries.ids[i], rights.entries.ids[block + lowest_bit(near)]
                near &= near - 1
                # Where the drawn labels are nearly all equal, every half meets itself.
                is_itself = pair[0] == pair[1] and plan.size > 0 and plan.size % 2 == 0
                top_k.state[COST] += _HIT_COST if is_itself else check_cost
                if not is_itself:
                    _check(columns, top_k, plan, draw, pair, id_bits)
    return resume_at


@inlined
def _check(
    columns: PackedColumns,
    top_k: TopK,
    plan: Rounds,
    draw: Draw,
    pair: tuple[int, int],
    id_bits: int,
) -> None:
    """Put two halves together, add the pivots that they imply, and offer the result."""
    support, size = top_k.candidate, plan.size
    _join.unpack_id(pair[0], size // 2, id_bits, support, 0)
    _join.unpack_id(pair[1], size - size // 2, id_bits, support, size // 2)
    for k in range(size):
        support[k] = draw.order[plan.n_pivots + support[k]]
    for i in range(plan.n_pivots):
        # A pivot is in the parity exactly if its own row would otherwise get the wrong label.
        wrong = bit(draw.matrix, draw.pivot_rows[i], len(draw.order))
        for k in range(plan.size):
            wrong ^= bit(draw.matrix, draw.pivot_rows[i], support[k])
        support[size] = draw.order[i]
        size += wrong
        if size == len(support):
            return
    offer(columns, top_k, size)
