"""What a round costs, what it is worth, and the search for the best trade between the two.

Costs are nominal nanoseconds, fitted to one core of a recent server. They steer the search and
meter its budget, so that the result never depends on the clock.

A round's worth is its *hazard*: the chance that it meets a given parity. After rounds whose
hazards add up to h, that parity has been missed with probability at most exp(-h).
"""

import math
from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import LANES, Words, entry_point, subroutine
from sklearn_noisy.search.kernels import (
    BLOCK_OVERHEAD,
    COMPARISON_COST,
    MAX_COST,
    Reals,
    Rounds,
    chunk_capacity,
    elimination_cost,
    n_subsets,
    right_chunk_limit,
    skips_mirrors,
)

MAX_KEY_BITS = 32
MAX_MEMORY = 5e8  # bytes a worker
_MAX_ROUND_COST = 1e8  # besides elimination; keeps tasks short
_HOPELESS_RATE = 1e-18  # one find in thirty years
_MAX_REMAINING_SIZE = 8  # after elimination
# The shares of the columns that elimination may leave.
_REMAINING_SHARES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.13, 0.08, 0.04, 0.02, 0.01, 0.0)
# Changes to slice bits, bucket bits, log2 of the share of slices skipped, and differences.
_MOVES = (
    (0, 0, 0, 0),
    (1, 0, 0, 0),
    (0, 1, 0, 0),
    (0, 0, 1, 0),
    (0, 0, 0, 1),
    (1, -1, 0, 0),
    (1, 0, 1, 0),
    (1, -1, 1, 0),
    (0, 0, 0, 4),
)


class Drawing(NamedTuple):
    """What the costs depend on, for one way of drawing rows."""

    n_columns: int
    positive_rate: float
    max_row_share: float  # the largest chance of any one row in a draw
    check_cost: float
    rows_for_rank: Words
    collisions: Reals  # [k, d]: the chance that wrong halves share k key bits and differ in <= d
    surprise: Reals  # measured over predicted comparison cost, without and with elimination


class Target(NamedTuple):
    """The parities to be met, and what may be assumed about their splits into halves."""

    min_size: int
    max_size: int
    heuristic: bool  # assume uniform bits; otherwise use only what follows
    proved_size: int  # every parity of up to this many bits is known to be nearly unbiased:
    bias: float  # it takes either value on at most 1/2 + bias of the drawn rows of each class


@entry_point
def tabulate_collisions(agreements: Reals, shares: Reals, pmf: Reals, table: Reals) -> None:
    """Fill `Drawing.collisions` for wrong parities that agree with the label at these rates."""
    for i in range(len(agreements)):
        agree = agreements[i]
        for d in range(65):
            pmf[d] = d == 0
        for n_signature in range(1, 65):
            for d in range(n_signature, 0, -1):
                pmf[d] = pmf[d] * agree + pmf[d - 1] * (1 - agree)
            pmf[0] *= agree
            n_key = 64 - n_signature
            if n_key <= MAX_KEY_BITS:
                weight, at_most = shares[i] * agree ** (n_key + 1.0), 0.0
                for d in range(65):
                    at_most += pmf[d]
                    table[n_key, d] += weight * at_most


@subroutine
def _binomial_cdf(most: int, trials: int, rate: float) -> float:
    term = (1 - rate) ** float(trials)
    below = term
    for k in range(min(most, trials)):
        term *= (trials - k) / (k + 1) * rate / (1 - rate)
        below += term
    return min(1.0, below)


@subroutine
def _log_choose(n: float, k: float) -> float:
    if k < 0 or k > n:
        return -np.inf
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@subroutine
def _bet_chance(drawing: Drawing, target: Target, plan: Rounds, error: float) -> float:
    """Return the chance that the trusted rows are right and the pivots leave `plan.size` bits."""
    if plan.n_pivots == 0:
        fits = target.min_size == plan.size == target.max_size
        return fits * (1 - error) ** (plan.n_trusted + 1.0)
    # Rows are distinct here. Unequal weights do no worse than this many equal rows.
    n_rows, n_drawn = 1 / drawing.max_row_share, plan.n_trusted + 1.0
    if n_drawn > 0.98 * n_rows:
        return 0.0
    log_right = _log_choose(n_rows * (1 - error), n_drawn) - _log_choose(n_rows, n_drawn)
    n, n_pivots = float(drawing.n_columns), float(plan.n_pivots)
    log_left = 0.0
    for size in float(target.min_size), float(target.max_size):  # unimodal: an end is the worst
        ways = _log_choose(n - n_pivots, float(plan.size)) + _log_choose(n_pivots, size - plan.size)
        log_left = min(log_left, ways - _log_choose(n, size))
    return math.exp(log_right + log_left)


@subroutine
def _visit_chance(target: Target, plan: Rounds, error: float) -> float:
    """Bound the chance that some split of the parity lies in a slice that is visited.

    This is the second-moment bound. Two splits that differ in d columns share a slice when the
    parity of those d is constant on the slice's rows, all of which have the right label.
    """
    visited, size, half = plan.n_slices / 2.0**plan.slice_bits, plan.size, plan.size // 2
    crowding = 1.0
    for swaps in range(1, half + 1):
        differ, rest, proved = 2 * swaps, size - 2 * swaps, target.proved_size
        if target.heuristic:
            agree = 0.5
        elif plan.n_pivots > 0 or min(differ, rest) > proved:
            agree = 1.0
        elif rest == 0:  # It is the label.
            agree = max(plan.positive_rate, 1 - plan.positive_rate) / (1 - error)
        elif max(differ, rest) <= proved:  # On right rows it also equals the label XOR the rest.
            agree = 0.5 + target.bias / (1 - error)
        else:
            agree = (0.5 + target.bias) / (1 - error)
        shared = min(1.0, agree) ** float(plan.slice_bits)
        others = n_subsets(half, swaps) * n_subsets(size - half, swaps)
        crowding += others * (shared + (1 - shared) * visited)
    return n_subsets(size, half) * visited / crowding


@entry_point
def hazard(drawing: Drawing, target: Target, plan: Rounds, error: float) -> float:
    """Bound the chance that a round meets a parity that is wrong on `error` of the drawn rows."""
    if error > 0.5:
        return 0.0
    chance = _bet_chance(drawing, target, plan, error)
    if chance == 0:
        return 0.0
    # With elimination, signatures come from the rows that are left, where all wrong ones are.
    used = (plan.n_trusted + 1) * drawing.max_row_share if plan.n_pivots else 0.0
    n_signature = 64 - plan.slice_bits - plan.bucket_bits
    passes = _binomial_cdf(plan.max_differences, n_signature, min(0.99, error / (1 - used)))
    return chance * passes * _visit_chance(target, plan, error)


@entry_point
def hazards(drawing: Drawing, target: Target, plan: Rounds, errors: Reals, out: Reals) -> None:
    """Apply `hazard` to each error rate."""
    for i in range(len(errors)):
        out[i] = hazard(drawing, target, plan, errors[i])


@subroutine
def check_cost(drawing: Drawing, plan: Rounds) -> float:
    """Return the cost of putting one candidate together and judging it."""
    return drawing.check_cost + 0.5 * plan.n_pivots * (plan.size + 2)


@entry_point
def round_cost(drawing: Drawing, plan: Rounds) -> tuple[float, float, float]:
    """Return a round's fixed cost, the expected cost that its kernel meters, and its bytes."""
    n, n_remaining = drawing.n_columns, drawing.n_columns - plan.n_pivots
    n_key = plan.slice_bits + plan.bucket_bits
    n_slices, n_buckets = 2.0**plan.slice_bits, 2.0**plan.bucket_bits
    n_rows, half = plan.n_trusted + 64.0 - n_key, plan.size // 2

    fixed = 600 + n_rows * (8 + n / 200) + 2.4 * n
    if plan.n_pivots:
        fixed += 3 * n + elimination_cost(float(plan.n_pivots), n_rows, n)
    n_tails = n_subsets(n_remaining, (plan.size + 3) // 4)
    fixed += n_tails * (2.0 if n_tails < 1e5 else 6.0) + 3 * n_slices

    n_left = n_subsets(n_remaining, half) / n_slices
    n_right = n_subsets(n_remaining, plan.size - half) / n_slices
    n_heads = n_subsets(n_remaining, half // 2) + n_subsets(n_remaining, (plan.size - half) // 2)
    capacity = chunk_capacity(n_right, float(right_chunk_limit(plan.bucket_bits)))
    n_chunks = max(1.0, n_right / capacity)
    in_play = n_left + capacity  # Sorting slows down as the entries outgrow the caches.
    sorting = min(3.5, 1.1 * max(1.0, in_play / 2e4) ** 0.35)
    one_slice = 60 + n_heads * (4.3 if n_tails < 3e4 else 7.0) + 10 * n_buckets * n_chunks
    one_slice += (0.1 + (plan.bucket_bits > 0) * sorting) * (n_left + n_right)
    n_visits = (n_slices + 1) / 2 if skips_mirrors(plan) else float(plan.n_slices)
    fixed += n_visits * one_slice

    n_pairs = n_left * n_right * n_slices  # were all keys equal, for each slice that is visited
    part_filled_lanes = 0.5 * n_left * n_chunks * min(1.0, 2 * n_right / n_buckets)
    comparisons = n_pairs * drawing.collisions[n_key, 64] / LANES + part_filled_lanes
    comparisons += BLOCK_OVERHEAD * n_right / LANES
    checks = n_pairs * drawing.collisions[n_key, plan.max_differences]
    metered = comparisons * COMPARISON_COST + checks * check_cost(drawing, plan)
    metered *= n_visits * drawing.surprise[int(plan.n_pivots > 0)]

    memory = 64 * n_tails + 40 * (n_left + capacity) + 24 * n_slices + n_rows * n / 8 + 24 * n
    return fixed, metered, memory


@entry_point
def tune(
    drawing: Drawing, target: Target, error: float, spare_rows: int, plain: bool, eliminating: bool
) -> tuple[Rounds, float]:
    """Return the rounds with the most hazard for their cost, and that ratio.

    Elimination gets at least `spare_rows` more trusted rows than its pivots need.
    """
    n, share = drawing.n_columns, drawing.positive_rate
    best, best_rate = Rounds(0, 0, 0, 0, 0, 1, 0, share), 0.0
    if plain:
        start = Rounds(target.max_size, 0, 0, 0, 0, 1, 0, share)
        # When one half is far longer, it can pay not to sort it at all: a separate summit.
        for unsorted in range(1 + target.max_size % 2):
            plan, rate = _climb(drawing, target, error, start, spare_rows, unsorted == 1)
            if rate > best_rate:
                best, best_rate = plan, rate
    if not eliminating:
        return best, best_rate
    previous = 0
    for remaining in _REMAINING_SHARES:
        n_pivots = min(int(n * (1 - remaining)), len(drawing.rows_for_rank) - 1)
        n_trusted = drawing.rows_for_rank[n_pivots] + spare_rows
        floor = 1000 + elimination_cost(float(n_pivots), n_trusted + 48.0, n)
        if n_pivots == previous or floor > 2 * MAX_COST:
            continue
        previous = n_pivots
        for size in range(min(target.min_size, _MAX_REMAINING_SIZE) + 1):
            start = Rounds(size, n_pivots, n_trusted, 0, 0, 1, 0, share)
            # No round finds a parity without listing a fair share of one half's subsets.
            listing = n_subsets(n - n_pivots, size - size // 2) / n_subsets(size, size // 2)
            at_best = _bet_chance(drawing, target, start, error) / max(floor, listing)
            if at_best > max(best_rate, _HOPELESS_RATE):
                plan, rate = _climb(drawing, target, error, start, spare_rows, size % 2 == 1)
                if rate > best_rate:
                    best, best_rate = plan, rate
    return best, best_rate


@subroutine
def _climb(
    drawing: Drawing, target: Target, error: float, start: Rounds, spare_rows: int, unsorted: bool
) -> tuple[Rounds, float]:
    """Tune key, slices and signature test, by steps from a fair guess."""
    n_remaining, half = drawing.n_columns - start.n_pivots, start.size // 2
    n_left = n_subsets(n_remaining, half)
    if n_left == 0 or (start.size - half) * math.log2(2.0 * n_remaining + 1) > 62:
        return start, 0.0
    n_key = min(MAX_KEY_BITS, max(0, int(math.log2(n_left)) - 3))
    n_tails = n_subsets(n_remaining, (start.size + 3) // 4)
    slice_bits = min(n_key, max(0, int(math.log2(n_tails + 1)) - 3)) if half > 1 else min(n_key, 1)
    if unsorted:
        slice_bits = n_key
    skip = int(math.log2(n_subsets(start.size, half)))
    here = (slice_bits, n_key - slice_bits, min(skip, slice_bits), 10)
    best, best_rate, moved = start, -np.inf, True
    while moved:
        moved, centre = False, here
        for move in range(17):
            step = _MOVES[(move + 1) // 2]
            sign = 1 if move % 2 else -1
            slice_bits, bucket_bits = centre[0] + sign * step[0], centre[1] + sign * step[1]
            skip, differences = centre[2] + sign * step[2], centre[3] + sign * step[3]
            n_key = slice_bits + bucket_bits
            if min(bucket_bits, skip, differences, slice_bits - skip) < 0:
                continue
            if n_key > MAX_KEY_BITS or differences > 64:
                continue
            n_trusted = n_key
            if start.n_pivots:
                n_trusted = start.n_trusted + max(0, n_key - spare_rows)
            plan = Rounds(
                start.size, start.n_pivots, n_trusted, slice_bits, bucket_bits,
                1 << (slice_bits - skip), differences, start.positive_rate,
            )  # fmt: skip
            fixed, metered, memory = round_cost(drawing, plan)
            cost = fixed + metered
            allowed = _MAX_ROUND_COST + (2 * MAX_COST if start.n_pivots else 0.0)
            # Rounds past a limit rank below all others, but still lead back towards the limit.
            excess = max(cost / allowed, memory / MAX_MEMORY)
            rate = hazard(drawing, target, plan, error) / cost if excess <= 1 else -excess
            if rate > best_rate * (1.01 if best_rate > 0 else 0.99):
                best, best_rate, moved = plan, rate, True
                here = (slice_bits, bucket_bits, skip, differences)
    return best, max(0.0, best_rate)
