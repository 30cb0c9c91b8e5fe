"""What a round costs, in nominal nanoseconds."""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, count_words
from sklearn_noisy.search.kernels import (
    BLOCK_OVERHEAD,
    Prices,
    Reals,
    Rounds,
    chunk_capacity,
    right_chunk_limit,
    skips_mirrors,
)
from sklearn_noisy.search.planning._timings import Timings

MAX_KEY_BITS = 32
# Random parities are taken in groups of these sizes, by how often they agree with the label or with
# its negation. The few that agree most cause most collisions.
PILOT_GROUPS = np.array([1, 2, 5, 16, 56, 176])
_CACHED_WORDS = 1e5  # Columns beyond this come from memory,
_UNCACHED = 4.0  # which takes so many times as long.
_N_PATTERNS = special.binom(64 - np.arange(MAX_KEY_BITS + 1)[:, None], np.arange(65))


class RoundCost(NamedTuple):
    """A round's cost, of which its kernel meters the part that depends on the data."""

    fixed: Any
    metered: Any  # expected
    memory: Any  # bytes

    @property
    def total(self) -> Any:
        return self.fixed + self.metered


class RoundCosts(NamedTuple):
    """Prices rounds. Like tables give equal records, and so share the plans that were tuned."""

    timings: Timings
    n_columns: int
    n_words: int
    max_size: int  # of the parities sought
    agreements: tuple[float, ...] = ()  # of each of the `PILOT_GROUPS`
    correction: float = 1.0  # measured over predicted cost of the metered part

    @property
    def collisions(self) -> Reals:
        """At [k, d], the chance that wrong halves share k key bits and differ in at most d."""
        return _tabulate_collisions(self.agreements)

    def check(self, size: int) -> float:
        """Return the cost of one false candidate."""
        time = self.timings
        slowdown = 1 if self.n_columns * self.n_words < _CACHED_WORDS else _UNCACHED
        per_block = time.check_block + size * slowdown * time.check_load
        return time.check + -(-self.n_words // LANES) * per_block

    def prices(self, plan: Rounds) -> Prices:
        """Return what the kernel of these rounds should charge."""
        # With pivots a candidate takes in half of them, and is dropped unseen once it is too long.
        check = self.check(min(self.max_size, plan.size + plan.n_pivots // 2))
        solving = self.timings.check_load * min(plan.n_pivots, 4 * self.max_size)
        return Prices(self.timings.comparison, self.timings.hit, check + solving)

    def draw(self, plan: Rounds) -> Any:
        """Return the cost of drawing a round's rows and eliminating on them."""
        time, n_columns = self.timings, self.n_columns
        n_rows, n_words = plan.window + 64 - plan.key_bits, count_words(n_columns + 3)
        per_pivot = time.pivot + time.exchange * (n_words + 1) * (n_rows / LANES + 1)
        drawing = time.drawn_row * n_rows * (1 + (plan.n_pivots > 0) * n_words / 8)
        return time.round + time.column * n_columns + drawing + plan.n_pivots * per_pivot

    def round(self, plan: Rounds) -> RoundCost:
        """Price one round. The slowdowns are for lists that outgrow the caches."""
        time, n, half = self.timings, plan.count_unknowns(self.n_columns), plan.size // 2
        subsets = [1.0]
        for k in range(plan.size - half):
            subsets.append(subsets[-1] * (n - k) / (k + 1))
        n_tails = subsets[(plan.size + 3) // 4]
        n_heads = subsets[half // 2] + subsets[(plan.size - half) // 2]
        bucket_bits = np.maximum(0, plan.key_bits - plan.slice_bits)
        n_slices, n_buckets = 1 << plan.slice_bits, 1 << bucket_bits
        n_left, n_right = subsets[half] / n_slices, subsets[-1] / n_slices
        n_visits = np.where(skips_mirrors(plan), (n_slices + 1) / 2, plan.n_slices)

        capacity = chunk_capacity(n_right, right_chunk_limit(bucket_bits))
        n_chunks, in_play = np.maximum(1.0, n_right / capacity), n_left + capacity
        slowdown = np.minimum(3.2, np.cbrt(np.maximum(1.0, in_play / 2e4)))
        one_slice = time.slice + time.head * n_heads * (1 + 0.6 * (n_tails > 3e4))
        one_slice = one_slice + time.bucket * n_buckets * n_chunks
        one_slice += time.sorted_half * (n_left + n_right) * (0.1 + (bucket_bits > 0) * slowdown)
        tails = time.tail * (n_tails * (1 + 2 * (n_tails > 1e5)) + 1.5 * n_slices)

        collisions, prices = self.collisions, self.prices(plan)
        n_pairs = n_left * n_right * n_slices  # were all keys equal, for each slice that is visited
        part_filled_lanes = n_left * n_chunks * np.minimum(0.5, n_right / n_buckets)
        n_comparisons = (n_pairs * collisions[plan.key_bits, 64] + BLOCK_OVERHEAD * n_right) / LANES
        n_checks = n_pairs * collisions[plan.key_bits, plan.max_differences]
        metered = (n_comparisons + part_filled_lanes) * prices.comparison
        metered = metered + n_checks * (prices.hit + prices.check)

        tableau = (plan.window + 64) * self.n_columns / 8
        return RoundCost(
            fixed=self.draw(plan) + tails + n_visits * one_slice,
            metered=n_visits * metered * self.correction,
            memory=64 * n_tails + 24 * (n_slices + n) + tableau + 40 * in_play,
        )


@functools.lru_cache(64)
def _tabulate_collisions(agreements: tuple[float, ...]) -> Reals:
    # A word's 64 rows and the reference agree with the parity, or its negation, but for d of them.
    agree, differences = np.array(agreements)[:, None], np.arange(65)
    one_pattern = agree ** (65 - differences) * (1 - agree) ** differences
    one_pattern += (1 - agree) ** (65 - differences) * agree**differences
    return np.cumsum(_N_PATTERNS * np.average(one_pattern, 0, PILOT_GROUPS), axis=1)
