"""What each method costs on one table, in nominal nanoseconds."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, count_words, nth_subset
from sklearn_noisy.search.kernels import (
    BLOCK_OVERHEAD,
    Bkw,
    Prices,
    Reals,
    Rounds,
    chunk_capacity,
    count_survey_steps,
    right_chunk_limit,
    skips_mirrors,
)
from sklearn_noisy.search.planning._ledger import Table, mix
from sklearn_noisy.search.planning._steps import Scan, Sizes
from sklearn_noisy.search.planning._timings import Timings

MAX_KEY_BITS = 32
N_PILOTS = 256
_PILOT_GROUPS = np.array([0, 1, 3, 8, 24, 80])  # The few most biased cause most collisions.
_MAX_PILOT_SIZE = 16  # Longer parities all look alike.
_CACHED_WORDS = 1e5  # Columns beyond this come from memory,
_UNCACHED = 4.0  # which takes so many times as long.
_DIFFERENCES = np.arange(65)
_SIGNATURES = special.binom(64 - np.arange(MAX_KEY_BITS + 1)[:, None], _DIFFERENCES)

Pilot = Callable[[int], Reals]


class RoundCost(NamedTuple):
    """A round's cost, of which its kernel meters the part that depends on the data."""

    fixed: Any
    metered: Any  # expected
    memory: Any  # bytes

    @property
    def total(self) -> Any:
        return self.fixed + self.metered


class CostModel:
    """Prices the methods on one table.

    `pilot(size)` gives the two classes' error rates of `N_PILOTS` random parities, which show how
    often wrong halves collide. Without it the bits are taken to be uniform.
    """

    def __init__(
        self, table: Table, pilot: Pilot | None = None, timings: Timings | None = None
    ) -> None:
        self.table, self.pilot, self.timings = table, pilot, timings or Timings()
        self.corrections = dict.fromkeys(("collisions", "elimination", "decoding"), 1.0)
        self._collisions: dict[tuple[int, float], Reals] = {}

    def check(self, size: int) -> float:
        """Return the cost of one false candidate."""
        table, time = self.table, self.timings
        slowdown = 1 if table.n_columns * table.n_words < _CACHED_WORDS else _UNCACHED
        per_block = time.check_block + size * slowdown * time.check_load
        return time.check + -(-table.n_words // LANES) * per_block

    def survey(self) -> float:
        return self.timings.survey_step * count_survey_steps(
            self.table.n_rows, self.table.n_columns
        )

    def transform(self, n_bits: Any, n_rows: Any) -> Any:
        time = self.timings
        entries = 2.0**n_bits * (time.spectrum_entry + time.butterfly * n_bits)
        return entries + time.spectrum_row * n_rows

    def bkw(self, plan: Bkw) -> Any:
        rows = plan.n_rows * (plan.n_levels + 1) * count_words(self.table.n_columns + 1)
        blocks = plan.n_levels * self.transform(plan.block_bits, 0)
        last = self.transform(plan.last_bits, plan.n_rows)
        return (plan.n_levels + 1) * self.timings.task + rows * self.timings.bkw_row + blocks + last

    def scan(self, scan: Scan, start: int = 0, stop: int | None = None) -> float:
        """Return the cost of a scan's prefixes from `start` to `stop`, or to the end."""
        n_columns = self.table.n_columns
        end = self._scan_columns(scan, n_columns - 1) if stop is None else self._scan_to(scan, stop)
        return end - self._scan_to(scan, start)

    def _scan_to(self, scan: Scan, rank: int) -> float:
        """Return the cost of the prefixes before `rank`. Those with one last column cost alike."""
        if rank == 0 or scan.size == 1:
            return rank and self.scan(scan)
        last = int(nth_subset(scan.size - 1, rank, self.table.n_columns)[-1])
        low, high = (self._scan_columns(scan, n) for n in (last, last + 1))
        fraction = (rank - math.comb(last, scan.size - 1)) / math.comb(last, scan.size - 2)
        return low + fraction * (high - low)

    def _scan_columns(self, scan: Scan, used: int) -> float:
        """Return the cost of the prefixes that end among the first `used` columns."""
        time, size, n_words = self.timings, scan.size, scan.n_words or self.table.n_words
        n_prefixes = _choose(used, size - 1)
        n_parities = _choose(used, size) + n_prefixes * (self.table.n_columns - used)
        per_block = time.scan_block + time.scan_word * n_words * self.table.counted_fraction**2
        if scan.n_words:
            # A screen's rows are drawn from the table's, so chance correlations add up.
            variance = 1 + 64 * n_words / self.table.margins.n_effective
            passing = math.erfc(math.sqrt(scan.floor / 2 / variance))
            per_block += LANES * passing * (self.check(size) + 3 * time.hit)
        per_prefix = time.scan_prefix + time.prefix_word * size * n_words + 1.2 * per_block
        return n_parities / LANES * per_block + n_prefixes * per_prefix

    def prices(self, sizes: Sizes, plan: Rounds) -> Prices:
        """Return what the kernel of these rounds should charge."""
        # With pivots a candidate takes in half of them, and is dropped unseen once it is too long.
        check = self.check(min(sizes.high, plan.size + plan.n_pivots // 2))
        solving = self.timings.check_load * min(plan.n_pivots, 4 * sizes.high)
        return Prices(self.timings.comparison, self.timings.hit, check + solving)

    def draw(self, plan: Rounds) -> Any:
        """Return the cost of drawing a round's rows and eliminating on them."""
        time, n_columns = self.timings, self.table.n_columns
        n_rows, n_words = plan.window + 64 - plan.key_bits, count_words(n_columns + 3)
        per_pivot = time.pivot + time.exchange * (n_words + 1) * (n_rows / LANES + 1)
        drawing = time.drawn_row * n_rows * (1 + (plan.n_pivots > 0) * n_words / 8)
        return time.round + time.column * n_columns + drawing + plan.n_pivots * per_pivot

    def round(self, sizes: Sizes, plan: Rounds) -> RoundCost:
        """Price one round. The slowdowns are for lists that outgrow the caches."""
        time, n, half = self.timings, plan.count_unknowns(self.table.n_columns), plan.size // 2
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

        collisions, prices = self.collisions(sizes, plan), self.prices(sizes, plan)
        n_pairs = n_left * n_right * n_slices  # were all keys equal, for each slice that is visited
        part_filled_lanes = n_left * n_chunks * np.minimum(0.5, n_right / n_buckets)
        n_comparisons = (n_pairs * collisions[plan.key_bits, 64] + BLOCK_OVERHEAD * n_right) / LANES
        n_checks = n_pairs * collisions[plan.key_bits, plan.max_differences]
        metered = (n_comparisons + part_filled_lanes) * prices.comparison
        metered = metered + n_checks * (prices.hit + prices.check)

        tableau = (plan.window + 64) * self.table.n_columns / 8
        return RoundCost(
            fixed=self.draw(plan) + tails + n_visits * one_slice,
            metered=n_visits * metered * self.corrections[plan.method],
            memory=64 * n_tails + 24 * (n_slices + n) + tableau + 40 * in_play,
        )

    def collisions(self, sizes: Sizes, plan: Rounds) -> Reals:
        """Return, at [k, d], the chance that wrong halves share k bits and differ in at most d."""
        key = _MAX_PILOT_SIZE if plan.decodes else min(sizes.high, _MAX_PILOT_SIZE)
        if (key, plan.positive_rate) not in self._collisions:
            agreements, fractions = np.array([0.5]), np.array([1.0])
            if self.pilot is not None:
                errors = mix(self.pilot(key), plan.positive_rate)
                ranked = np.sort(np.maximum(errors, 1 - errors))[::-1]
                counts = np.diff(_PILOT_GROUPS, append=N_PILOTS)
                agreements = np.add.reduceat(ranked, _PILOT_GROUPS) / counts
                fractions = counts / N_PILOTS
            # A word's 64 rows and the reference agree with the parity, or its negation, but for d.
            agree, differences = agreements[:, None], _DIFFERENCES
            one_pattern = agree ** (65 - differences) * (1 - agree) ** differences
            one_pattern += (1 - agree) ** (65 - differences) * agree**differences
            table = np.cumsum(_SIGNATURES * (fractions @ one_pattern), axis=1)
            self._collisions[key, plan.positive_rate] = table
        return self._collisions[key, plan.positive_rate]


def _choose(n: int, k: int) -> float:
    return float(min(math.comb(n, k), 10**100))
