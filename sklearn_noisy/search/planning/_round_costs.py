"""What a round costs. `kernels._draw`, `_join` and `_middles` describe what is priced."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, count_words
from sklearn_noisy.search.kernels import (
    BLOCK_OVERHEAD,
    MeteredCosts,
    Reals,
    RoundPlan,
    chunk_capacity,
    right_chunk_limit,
    skips_mirrors,
)
from sklearn_noisy.search.planning._timings import Timings

MAX_KEY_BITS = 32
# Random parities are sorted by how often they agree with the label or with its negation, and taken
# in groups of these sizes. The few that agree most cause most collisions.
PILOT_GROUPS = np.array([1, 2, 5, 16, 56, 176])
# At [k, d], the ways in which a signature beside a key of k bits can have d differences
_N_PATTERNS = special.binom(64 - np.arange(MAX_KEY_BITS + 1)[:, None], np.arange(65))

# Lists that outgrow a cache are slower. Each pair is a length, and the measured slowdown beyond it.
_CACHED_WORDS, _CHECK_SLOWDOWN = 1e5, 4.0  # all columns, which checks read at random
_NEAR_TAILS, _HEAD_SLOWDOWN = 3e4, 1.6  # the tails, which each head looks up
_CACHED_TAILS, _TAIL_SLOWDOWN = 1e5, 3.0  # the tails, while they are grouped
_CACHED_HALVES, _MAX_SORT_SLOWDOWN = 2e4, 3.2  # the halves of a slice; it grows as the cube root
_WRITING_A_HALF = 0.1  # times the cost of sorting it
_TAILS_A_GROUP = 1.5  # Each group of tails costs as much as so many tails.


class RoundCost(NamedTuple):
    """A round's cost. The kernel *meters* the part that depends on the data as it goes."""

    fixed: Any
    metered: Any  # expected
    memory: Any  # bytes

    @property
    def total(self) -> Any:
        return self.fixed + self.metered


class RoundCostModel(NamedTuple):
    """Prices rounds. Like tables give equal records, and so share the plans that were tuned."""

    timings: Timings
    n_columns: int
    n_words: int
    max_size: int  # of the parities sought
    agreements: tuple[float, ...] = ()  # of each of the `PILOT_GROUPS`
    correction: float = 1.0  # a factor on the metered part

    @property
    def collision_chances(self) -> Reals:
        """At [k, d], the chance that wrong halves share k key bits and differ in at most d."""
        return _tabulate_collisions(self.agreements)

    def check(self, size: int) -> float:
        """Return the cost of checking one false candidate on all rows."""
        time = self.timings
        slowdown = 1 if self.n_columns * self.n_words < _CACHED_WORDS else _CHECK_SLOWDOWN
        per_block = time.check_block + size * slowdown * time.check_load
        return time.check + -(-self.n_words // LANES) * per_block

    def metered_costs(self, plan: RoundPlan) -> MeteredCosts:
        """Return what the kernel of these rounds should charge."""
        # With pivots a candidate takes in half of them, and is dropped unseen once it is too long.
        check = self.check(min(self.max_size, plan.size + plan.n_pivots // 2))
        solving = self.timings.check_load * min(plan.n_pivots, 4 * self.max_size)
        return MeteredCosts(self.timings.comparison, self.timings.hit, check + solving)

    def draw(self, plan: RoundPlan) -> Any:
        """Return the cost of drawing a round's rows and eliminating on them."""
        time, n_columns = self.timings, self.n_columns
        n_rows, n_words = plan.window + 64 - plan.key_bits, count_words(n_columns + 3)
        per_pivot = time.pivot + time.exchange * (n_words + 1) * (n_rows / LANES + 1)
        # With pivots each row is also written to the tableau, a cache line of 8 words at a time.
        drawing = time.drawn_row * n_rows * (1 + (plan.n_pivots > 0) * n_words / 8)
        return time.round + time.column * n_columns + drawing + plan.n_pivots * per_pivot

    def round(self, plan: RoundPlan) -> RoundCost:
        """Return the cost of one whole round."""
        time, join = self.timings, _count_join(plan, self.n_columns)
        tails = join.n_tails * (_TAIL_SLOWDOWN ** (join.n_tails > _CACHED_TAILS))
        grouping = time.tail * (tails + _TAILS_A_GROUP * join.n_slices)
        # The bytes of the tails, the slices, the tableau and the halves, in that order
        memory = 64 * join.n_tails + 24 * (join.n_slices + plan.count_unknowns(self.n_columns))
        memory = memory + (plan.window + 64) * self.n_columns / 8 + 40 * join.n_stored
        per_visit = self._write_slice(join)
        if plan.middle_size:
            grouping = grouping + time.tail * (self.n_columns + _TAILS_A_GROUP * join.n_slices)
            per_visit = per_visit + self._add_middles(join)
        return RoundCost(
            fixed=self.draw(plan) + grouping + join.n_visits * per_visit,
            metered=join.n_visits * self._compare_slice(plan, join) * self.correction,
            memory=memory,
        )

    def _write_slice(self, join: "_JoinCounts") -> Any:
        """Return the cost of writing out the halves of one slice, and sorting them into buckets."""
        time = self.timings
        heads = time.head * join.n_heads * _HEAD_SLOWDOWN ** (join.n_tails > _NEAR_TAILS)
        slowdown = np.cbrt(np.maximum(1.0, join.n_stored / _CACHED_HALVES))
        per_half = _WRITING_A_HALF + (join.n_buckets > 1) * np.minimum(_MAX_SORT_SLOWDOWN, slowdown)
        halves = time.sorted_half * (join.n_left + join.n_right) * per_half
        return time.slice + heads + time.bucket * join.n_buckets * join.n_chunks + halves

    def _add_middles(self, join: "_JoinCounts") -> Any:
        """Return the cost of giving each right half of one slice each middle of another."""
        time = self.timings
        writing = _WRITING_A_HALF * time.sorted_half * join.n_right
        return join.n_middles * (time.middle * join.n_buckets * join.n_chunks + writing)

    def _compare_slice(self, plan: RoundPlan, join: "_JoinCounts") -> Any:
        """Return the cost of comparing within the buckets of one slice, and checking the hits."""
        chances, costs = self.collision_chances, self.metered_costs(plan)
        n_right = join.n_right * join.n_middles
        n_pairs = join.n_left * n_right * join.n_slices  # The chances include the slice's.
        n_compared = n_pairs * chances[plan.key_bits, 64] + BLOCK_OVERHEAD * n_right
        part_filled = join.n_left * join.n_chunks * np.minimum(0.5, n_right / join.n_buckets)
        n_checks = n_pairs * chances[plan.key_bits, plan.max_differences]
        comparing = (n_compared / LANES + part_filled) * costs.comparison
        return comparing + n_checks * (costs.hit + costs.check)


class _JoinCounts(NamedTuple):
    """How many of each item a round's join is expected to handle."""

    n_tails: Any
    n_slices: Any
    n_visits: Any  # The others are for each slice that is visited.
    n_heads: Any
    n_left: Any  # halves
    n_right: Any
    n_middles: Any  # 1 where there are none
    n_buckets: Any
    n_chunks: Any  # of right halves
    n_stored: Any  # halves at one time


def _count_join(plan: RoundPlan, n_columns: int) -> _JoinCounts:
    n_unknowns, (left_size, right_size) = plan.count_unknowns(n_columns), plan.half_sizes
    n_subsets = [1.0]  # by size
    for size in range(right_size):
        n_subsets.append(n_subsets[-1] * (n_unknowns - size) / (size + 1))
    bucket_bits, n_slices = np.maximum(0, plan.key_bits - plan.slice_bits), 1 << plan.slice_bits
    n_left, n_right = n_subsets[left_size] / n_slices, n_subsets[right_size] / n_slices
    capacity = chunk_capacity(n_right, right_chunk_limit(bucket_bits))
    return _JoinCounts(
        n_tails=n_subsets[right_size - right_size // 2],
        n_slices=n_slices,
        n_visits=np.where(skips_mirrors(plan), (n_slices + 1) / 2, plan.n_slices),
        n_heads=n_subsets[left_size // 2] + n_subsets[right_size // 2],
        n_left=n_left,
        n_right=n_right,
        n_middles=n_unknowns / n_slices if plan.middle_size else 1,
        n_buckets=1 << bucket_bits,
        n_chunks=np.maximum(1.0, n_right / capacity),
        n_stored=n_left + capacity,
    )


@functools.lru_cache(64)
def _tabulate_collisions(agreements: tuple[float, ...]) -> Reals:
    # A word's 64 rows and the reference agree with the parity, or its negation, but for d of them.
    agree, differences = np.array(agreements)[:, None], np.arange(65)
    with_parity = agree ** (65 - differences) * (1 - agree) ** differences
    one_pattern = with_parity + (1 - agree) ** (65 - differences) * agree**differences
    return np.cumsum(_N_PATTERNS * (PILOT_GROUPS @ one_pattern / PILOT_GROUPS.sum()), axis=1)
