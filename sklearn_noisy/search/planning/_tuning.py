"""Choosing a method's parameters: the most hazard for the cost."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, Words, count_words
from sklearn_noisy.search.kernels import MAX_TRANSFORM_COLUMNS, Bkw, Reals, Rounds
from sklearn_noisy.search.planning._bounds import Premises, decoding_bet, elimination_bet, hazard
from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._round_costs import MAX_KEY_BITS, RoundCosts
from sklearn_noisy.search.planning._steps import Sizes

MAX_MEMORY = 5e8  # bytes a worker
_MAX_JOIN_COST, _MAX_DRAW_COST = 1e8, 6e8  # They keep tasks short.
_HOPELESS_RATE = 1e-18  # one find in thirty years
MAX_JOIN_SIZE, _MAX_SIZE_AFTER_PIVOTS = 16, 8  # unknowns that are 1
# The fractions of the columns that elimination may leave
_REMAINING = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.13, 0.08, 0.04, 0.02, 0.01, 0.0])
# With these, a round on uniform bits has too many pivots to guess less than once in 10**11.
_SPARE_ROWS, _MAX_GUESSES = 5, 4
_SHORTLIST, _SHORTLIST_MARGIN = 3, 2.5
# The first guess at a signature test spends at most this much on checks, for each pair, and allows
# no more than so many standard deviations above the mean number of wrong labels.
_CHECKING_PER_PAIR, _AMPLE_DIFFERENCES = 0.01, 2.2
_MAX_BKW_LEVELS, _MAX_BKW_BLOCK = 5, 22
# Standard deviations by which BKW's peak should top all others: if rows are plenty, and at least
_BKW_MARGIN, _MIN_BKW_MARGIN = 3.0, -0.5


# The rows that it takes to reach each rank, for bits on which rounds often lack it; else None
Ranks = tuple[int, ...] | None

# Tuning takes as long as a small search, and boosting or cross-validation make many like searches.
_remembered = functools.lru_cache(4096)


class Tuned(NamedTuple):
    """A plan, its cost, and its hazard for a unit of that cost."""

    plan: Rounds | Bkw
    cost: float
    rate: float


NOTHING = Tuned(Rounds(0), math.inf, 0.0)


@_remembered
def tune_join(
    costs: RoundCosts, premises: Premises, sizes: Sizes, start: Rounds, error: float
) -> Tuned:
    """Choose the key, the slices and the signature test for rounds of this size and pivots."""
    n, half = start.count_unknowns(premises.n_columns), start.size // 2
    if n < start.size or (start.size - half) * math.log2(2 * (n + MAX_KEY_BITS) + 1) > 62:
        return NOTHING  # A half's id must fit in a word.
    log_halves, log_tails = (math.comb(n, k).bit_length() for k in (half, (start.size + 3) // 4))
    key_bits = np.arange(min(MAX_KEY_BITS, log_halves + 5) + 1)[-17:, None]
    slice_bits, n_slices = _slice_choices(min(log_tails + 2, MAX_KEY_BITS), start.size)
    collisions = costs.collisions[key_bits[:, 0]]
    affordable = collisions[:, -1:] * _CHECKING_PER_PAIR / costs.prices(start).check
    differences = (collisions[:, 1:] <= affordable).sum(axis=1, keepdims=True)
    mean = (64 - key_bits) * error
    ample = np.ceil(mean + _AMPLE_DIFFERENCES * np.sqrt(mean * (1 - error))).astype(int)
    differences = np.minimum(differences, ample)
    plan = start._replace(
        key_bits=key_bits, slice_bits=slice_bits, n_slices=n_slices, max_differences=differences
    )

    def rate(plans: Rounds) -> tuple[np.ndarray, np.ndarray]:
        cost = costs.round(plans)
        total = cost.total
        allowed = (total < _MAX_JOIN_COST + _MAX_DRAW_COST * (start.n_pivots > 0)) & (
            cost.memory < MAX_MEMORY
        )
        allowed &= plans.slice_bits <= plans.key_bits
        return allowed * hazard(premises, sizes, plans, error) / total, total

    rates, _ = rate(plan)
    row, column = divmod(int(rates.argmax()), len(slice_bits))
    if not rates[row, column] > _HOPELESS_RATE:
        return NOTHING
    plan = plan._replace(
        key_bits=int(key_bits[row, 0]),
        slice_bits=int(slice_bits[column]),
        n_slices=int(n_slices[column]),
        max_differences=np.arange(65),
    )
    rates, totals = rate(plan)
    best = int(rates.argmax())
    return Tuned(plan._replace(max_differences=best), float(totals[best]), float(rates[best]))


@functools.cache
def _slice_choices(max_bits: int, size: int) -> tuple[Words, Words]:
    """List slice bits and slices to visit: all, about one for each split, or far fewer."""
    per_split = round(math.log2(math.comb(size, size // 2)))
    skips = 0, max(0, per_split - 1), *(per_split + more for more in (0, 1, 2, 3, 5)), max_bits
    pairs = {(bits, 1 << max(0, bits - skip)) for bits in range(max_bits + 1) for skip in skips}
    slice_bits, n_slices = np.array(sorted(pairs)).T.copy()
    return slice_bits, n_slices


@_remembered
def best_promises(
    costs: RoundCosts,
    premises: Premises,
    sizes: Sizes,
    template: Rounds,
    errors: tuple[float, ...],
    ranks: Ranks,
) -> list[float]:
    """Return, for each error, the most that the rate of a method's rounds may come to."""
    _, rates = _rough_rates(
        costs, premises, sizes, template, np.array(errors)[:, None, None], ranks
    )
    return rates.max(axis=(1, 2)).tolist()


@_remembered
def shortlist(
    costs: RoundCosts,
    premises: Premises,
    sizes: Sizes,
    template: Rounds,
    error: float,
    ranks: Ranks,
) -> list[tuple[float, Rounds]]:
    """Return a method's most promising plans, untuned, each after the most that its rate may be."""
    plans, rates = _rough_rates(costs, premises, sizes, template, error, ranks)
    if not np.ndim(plans.n_pivots):
        return [(float(rates.max()), plans._replace(key_bits=0))]
    best = []
    for place in np.argsort(-rates, axis=None)[:_SHORTLIST].tolist():
        row, size = divmod(place, rates.shape[1])
        pivots, window = int(plans.n_pivots[row, 0]), int(plans.min_window[row, 0])
        plan = plans._replace(size=size, key_bits=0, n_pivots=pivots, min_window=window)
        if rates[row, size] > max(_HOPELESS_RATE, rates.max() / _SHORTLIST_MARGIN):
            best.append((float(rates[row, size]), plan))
    return best


def _rough_rates(
    costs: RoundCosts,
    premises: Premises,
    sizes: Sizes,
    template: Rounds,
    error: Any,
    ranks: Ranks,
) -> tuple[Rounds, Reals]:
    """Return a method's untuned plans, by pivots and size, and the most that their rates may be."""
    n = premises.n_columns
    if template.method == "collisions":
        plan, cost = _rough_out(costs, template, True)
        return plan, (1 - error) ** plan.window / cost
    n_pivots = np.array([[n]]) if template.decodes else (n * (1 - _REMAINING[:, None])).astype(int)
    windows = n_pivots
    if ranks is not None:
        rows_for_rank = np.array(ranks)
        rank = len(rows_for_rank) - 1
        n_pivots = n_pivots if template.decodes else np.minimum(n_pivots, rank)
        windows = rows_for_rank[np.minimum(n_pivots, rank)] + np.maximum(0, n_pivots - rank)
    size = np.arange(min(_MAX_SIZE_AFTER_PIVOTS, n if template.decodes else sizes.low) + 1)
    plans = template._replace(
        size=size,
        n_pivots=n_pivots,
        min_window=windows + 1 + _SPARE_ROWS,
        max_guesses=_MAX_GUESSES if ranks is None else 0,
    )
    plans, cost = _rough_out(costs, plans, premises.heuristic)
    if template.decodes:
        bets = decoding_bet(premises, plans, error)
    else:
        bets = elimination_bet(premises, sizes, plans, error)
    return plans, bets / cost * (n_pivots > 0)


def _rough_out(costs: RoundCosts, plan: Rounds, all_splits: bool) -> tuple[Rounds, Any]:
    """Give a plan about the right key, and return the least cost of meeting a split with it."""
    n, size = plan.count_unknowns(costs.n_columns), plan.size
    n_left, n_right = special.binom(n, size // 2), special.binom(n, size - size // 2)
    n_splits = special.binom(size, size // 2) if all_splits else 2 - size % 2
    drawing, per_half = costs.draw(plan), 2 * costs.timings.sorted_half
    # A half that is far longer than the other need not be sorted.
    cost = drawing + per_half * (n_left + n_right / (1 + size % 2)) / n_splits
    # The key is as long as it takes for comparisons to cost no more than all the rest.
    comparing = n_left * n_right / n_splits * costs.timings.comparison / LANES
    plan = plan._replace(key_bits=np.log2(1 + comparing / cost))
    return plan, np.where(drawing < _MAX_DRAW_COST, cost, np.inf)


def max_bkw_columns(n_rows: int) -> int:
    """Bound the columns that BKW can take: a block has fewer values than there are rows."""
    return _MAX_BKW_LEVELS * n_rows.bit_length() + MAX_TRANSFORM_COLUMNS


class BkwChoices:
    """The ways to cut a table's columns into blocks for BKW.

    Each level squares the labels' bias, ``1 - 2 * error``, and uses up a row for each value of its
    block. The true peak of the last transform then has a mean of the bias times the root of the
    rows, in units in which the largest other peak is about ``sqrt(2 * log(2**last_bits))``.
    """

    def __init__(self, costs: CostModel) -> None:
        n_columns = costs.table.n_columns
        n_levels = np.arange(1, _MAX_BKW_LEVELS + 1)[:, None]
        block_bits = np.arange(1, _MAX_BKW_BLOCK + 1)
        n_levels, block_bits = np.broadcast_arrays(n_levels, block_bits)
        last_bits = n_columns - n_levels * block_bits
        bytes_a_row = 8 * (3 + count_words(n_columns + 1) * (n_levels + 2))
        max_rows = np.minimum(costs.table.n_rows, MAX_MEMORY // bytes_a_row)
        used_up = n_levels << block_bits
        usable = (last_bits >= 1) & (last_bits <= MAX_TRANSFORM_COLUMNS) & (used_up < max_rows)
        self._costs, self._max_rows, self._used_up = costs, max_rows[usable], used_up[usable]
        self._plans = Bkw(n_levels[usable], block_bits[usable], last_bits[usable], 0, 0.0)
        self._other_peaks = np.sqrt(2 * math.log(2) * self._plans.last_bits)
        weakest = (self._other_peaks + _MIN_BKW_MARGIN) / np.sqrt(self._max_rows - self._used_up)
        self._max_errors = (1 - weakest ** (0.5**self._plans.n_levels)) / 2
        self.max_error = float(self._max_errors.max(initial=-1.0))

    def tune(self, error: float) -> Tuned:
        """Return the cheapest plan with rows enough for this error, or else the likeliest."""
        if error > self.max_error:
            return NOTHING
        bias = (1 - 2 * error) ** (2**self._plans.n_levels)
        wanted = self._used_up + ((self._other_peaks + _BKW_MARGIN) / bias) ** 2
        plans = self._plans._replace(n_rows=np.ceil(np.minimum(wanted, self._max_rows)))
        costs, enough = self._costs.bkw(plans), wanted <= self._max_rows
        margins = bias * np.sqrt(plans.n_rows - self._used_up) - self._other_peaks
        best = np.where(enough, costs, np.inf).argmin() if enough.any() else margins.argmax()
        n_levels, block_bits, last_bits, n_rows = (int(field[best]) for field in plans[:4])
        plan, cost = Bkw(n_levels, block_bits, last_bits, n_rows, error), float(costs[best])
        return Tuned(plan, cost, 1 / cost)
