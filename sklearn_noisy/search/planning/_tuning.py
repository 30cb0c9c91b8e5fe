"""Choosing the parameters of rounds, for the highest *rate*: hazard for a unit of effort.

This takes two steps. `shortlist` chooses the pivots and the number of unknowns by a rough bound on
the rate, and `tune_join` then prices a grid of keys and slices for each of the best few.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, Words
from sklearn_noisy.search.kernels import BkwPlan, Reals, RoundPlan
from sklearn_noisy.search.planning._bounds import Assumptions, bet_chance, hazard
from sklearn_noisy.search.planning._round_costs import MAX_KEY_BITS, RoundCostModel
from sklearn_noisy.search.planning._steps import Sizes

MAX_MEMORY = 5e8  # bytes for each worker
_MAX_JOIN_COST, _MAX_DRAW_COST = 1e8, 6e8  # for one round, so that the clock is read often enough
_HOPELESS_RATE = 1e-18  # one find in thirty years
_MAX_ID_BITS = 62  # The columns of a half are written side by side in one word.

# The choices for rounds with pivots
_MAX_SIZE_AFTER_PIVOTS = 8
_FRACTIONS_LEFT = np.array([90, 80, 70, 60, 50, 40, 30, 20, 13, 8, 4, 2, 1, 0]) / 100  # of columns
# With these, a round on uniform bits has too many pivots to guess less than once in 10**11.
_SPARE_ROWS, _MAX_GUESSES = 5, 4
# At most so many plans are tuned, and only those whose bound is within this factor of the best.
_SHORTLIST, _SHORTLIST_MARGIN = 3, 2.5

# Keys are tried up to so many bits beyond the log of the number of halves, and so many lengths.
_EXTRA_KEY_BITS, _N_KEY_LENGTHS = 5, 17
# The first guess at a signature test spends at most this effort on checks, for each pair that is
# compared, and allows so many standard deviations above the mean number of wrong labels.
_CHECKING_PER_PAIR, _AMPLE_DIFFERENCES = 0.01, 2.2

# Tuning takes as long as a small search, and boosting or cross-validation make many like searches.
_remembered = functools.lru_cache(4096)


class RatedPlan(NamedTuple):
    """A plan, the cost of running it once, and its rate."""

    plan: RoundPlan | BkwPlan
    cost: float
    rate: float


NO_PLAN = RatedPlan(RoundPlan(0), math.inf, 0.0)


class Method(NamedTuple):
    """One method of running rounds, against some sizes of one table."""

    outline: RoundPlan  # It gives only the method and the positive rate, or a collision's size.
    sizes: Sizes
    costs: RoundCostModel
    assumptions: Assumptions
    # The rows that it takes to reach each rank, for bits on which rounds often lack it
    rows_for_rank: tuple[int, ...] | None


@_remembered
def rate_bounds(method: Method, errors: tuple[float, ...]) -> list[float]:
    """Return, for each error, the most that the rate of a method's rounds may come to."""
    _, bounds = _bound_rates(method, np.array(errors)[:, None, None])
    return bounds.max(axis=(1, 2)).tolist()


@_remembered
def shortlist(method: Method, error: float) -> list[tuple[float, RoundPlan]]:
    """Return a method's most promising plans, which have no key yet, after their rate bounds."""
    plans, bounds = _bound_rates(method, error)
    if plans.method == "collisions":
        middle_sizes = (1, 0) if plans.size % 2 and plans.size > 1 else (0,)
        return [(float(bounds), method.outline._replace(middle_size=n)) for n in middle_sizes]
    best, least = [], max(_HOPELESS_RATE, bounds.max() / _SHORTLIST_MARGIN)
    for place in np.argsort(-bounds, axis=None)[:_SHORTLIST].tolist():
        row, size = divmod(place, bounds.shape[1])
        pivots, window = int(plans.n_pivots[row, 0]), int(plans.min_window[row, 0])
        plan = plans._replace(size=size, key_bits=0, n_pivots=pivots, min_window=window)
        if bounds[row, size] > least:
            best.append((float(bounds[row, size]), plan))
    return best


def _bound_rates(method: Method, error: Any) -> tuple[RoundPlan, Reals]:
    """Return a method's plans, by pivots and size, and the most that their rates may be."""
    has_pivots = method.outline.method != "collisions"
    plans = _list_pivot_plans(method) if has_pivots else method.outline
    plans, cost = _guess_key(method.costs, plans, method.assumptions.heuristic or not has_pivots)
    bounds = bet_chance(method.assumptions, method.sizes, plans, error) / cost
    return plans, bounds * (plans.n_pivots > 0) if has_pivots else bounds


def _list_pivot_plans(method: Method) -> RoundPlan:
    """Return a grid of plans, with a row for each number of pivots and a column for each size."""
    n, decodes = method.assumptions.n_columns, method.outline.decodes
    n_pivots = np.array([[n]]) if decodes else (n * (1 - _FRACTIONS_LEFT[:, None])).astype(int)
    n_rows = n_pivots
    if method.rows_for_rank is not None:
        rank = len(method.rows_for_rank) - 1
        served = np.minimum(n_pivots, rank)
        n_pivots = n_pivots if decodes else served
        n_rows = np.array(method.rows_for_rank)[served] + n_pivots - served
    return method.outline._replace(
        size=np.arange(min(_MAX_SIZE_AFTER_PIVOTS, n if decodes else method.sizes.low) + 1),
        n_pivots=n_pivots,
        min_window=n_rows + 1 + _SPARE_ROWS,
        max_guesses=_MAX_GUESSES if method.rows_for_rank is None else 0,
    )


def _guess_key(
    costs: RoundCostModel, plan: RoundPlan, all_partitions: bool
) -> tuple[RoundPlan, Any]:
    """Give a plan about the right key, and return the least cost of meeting a partition with it.

    Unless `all_partitions` count, only a partition and its mirror image do.
    """
    n, size = plan.count_unknowns(costs.n_columns), plan.size
    n_left, n_right = special.binom(n, size // 2), special.binom(n, size - size // 2)
    n_partitions = special.binom(size, size // 2) if all_partitions else 2 - size % 2
    drawing, per_half = costs.draw(plan), 2 * costs.timings.sorted_half
    # A half that is far longer than the other need not be sorted.
    cost = drawing + per_half * (n_left + n_right / (1 + size % 2)) / n_partitions
    # The key is as long as it takes for comparisons to cost no more than all the rest.
    comparing = n_left * n_right / n_partitions * costs.timings.comparison / LANES
    plan = plan._replace(key_bits=np.log2(1 + comparing / cost))
    return plan, np.where(drawing < _MAX_DRAW_COST, cost, np.inf)


@_remembered
def tune_join(method: Method, start: RoundPlan, error: float) -> RatedPlan:
    """Choose the key, the slices and the signature test for a plan from the `shortlist`."""
    n_unknowns = start.count_unknowns(method.assumptions.n_columns)
    id_bits = math.log2(2 * (n_unknowns + MAX_KEY_BITS) + 1)
    if n_unknowns < start.size or (start.size - start.size // 2) * id_bits > _MAX_ID_BITS:
        return NO_PLAN
    grid = _list_join_plans(method.costs, start, n_unknowns, error)
    rates, _ = _rate(method, grid, error)
    row, column = divmod(int(rates.argmax()), rates.shape[1])
    if not rates[row, column] > _HOPELESS_RATE:
        return NO_PLAN
    plans = grid._replace(
        key_bits=int(grid.key_bits[row, 0]),
        slice_bits=int(grid.slice_bits[column]),
        n_slices=int(grid.n_slices[column]),
        max_differences=np.arange(65),
    )
    rates, costs = _rate(method, plans, error)
    best = int(rates.argmax())
    return RatedPlan(plans._replace(max_differences=best), float(costs[best]), float(rates[best]))


def _list_join_plans(
    costs: RoundCostModel, start: RoundPlan, n_unknowns: int, error: float
) -> RoundPlan:
    """Return a grid of plans, with a row for each key and a column for each choice of slices."""
    log_halves = math.comb(n_unknowns, start.size // 2).bit_length()
    log_tails = math.comb(n_unknowns, (start.half_sizes[1] + 1) // 2).bit_length()
    longest_key = min(MAX_KEY_BITS, log_halves + _EXTRA_KEY_BITS)
    key_bits = np.arange(longest_key + 1)[-_N_KEY_LENGTHS:, None]
    # With many more slices than tails, most heads would find their group of tails empty.
    max_bits = min(log_tails + 2, MAX_KEY_BITS)
    slice_bits, n_slices = _slice_choices(max_bits, start.size, start.middle_size)
    chances = costs.collision_chances[key_bits[:, 0]]
    max_chance = chances[:, -1:] * _CHECKING_PER_PAIR / costs.metered_costs(start).check
    affordable = (chances[:, 1:] <= max_chance).sum(axis=1, keepdims=True)
    mean = (64 - key_bits) * error
    ample = np.ceil(mean + _AMPLE_DIFFERENCES * np.sqrt(mean * (1 - error))).astype(int)
    return start._replace(
        key_bits=key_bits,
        slice_bits=slice_bits,
        n_slices=n_slices,
        max_differences=np.minimum(affordable, ample),
    )


@functools.cache
def _slice_choices(max_bits: int, size: int, middle_size: int) -> tuple[Words, Words]:
    """List slice bits and slices to visit: all, about one for each partition, or far fewer."""
    n_partitions = math.comb(size, size // 2) * (size - size // 2) ** middle_size
    for_one = round(math.log2(n_partitions))  # the bits to skip for about one partition a round
    skips = 0, max(0, for_one - 1), *(for_one + more for more in (0, 1, 2, 3, 5)), 2 * max_bits
    n_keys = 1 + middle_size  # that a visit draws
    pairs = {
        (bits, 1 << min(bits, max(0, n_keys * bits - skip)))
        for bits in range(max_bits + 1)
        for skip in skips
    }
    slice_bits, n_slices = np.array(sorted(pairs)).T.copy()
    return slice_bits, n_slices


def _rate(method: Method, plans: RoundPlan, error: float) -> tuple[Reals, Reals]:
    """Return the rates of some plans, or 0 where they break a limit, and their costs."""
    cost = method.costs.round(plans)
    total, max_cost = cost.total, _MAX_JOIN_COST + _MAX_DRAW_COST * (plans.n_pivots > 0)
    allowed = (total < max_cost) & (cost.memory < MAX_MEMORY) & (plans.slice_bits <= plans.key_bits)
    return allowed * hazard(method.assumptions, method.sizes, plans, error) / total, total
