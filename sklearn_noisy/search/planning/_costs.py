"""What each method costs on one table, in nominal nanoseconds."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, count_words, nth_subset
from sklearn_noisy.search.kernels import (
    Bkw,
    Reals,
    Rounds,
    count_survey_steps,
)
from sklearn_noisy.search.planning._ledger import Table, mix
from sklearn_noisy.search.planning._round_costs import PILOT_GROUPS, RoundCosts
from sklearn_noisy.search.planning._steps import Scan, Sizes
from sklearn_noisy.search.planning._timings import Timings

N_PILOTS = int(PILOT_GROUPS.sum())
_MAX_PILOT_SIZE = 16  # Longer parities all look alike.
# The bias of each group of pilots on uniform bits, in standard deviations, and how many times that
# shows the bits not to be uniform
_BY_CHANCE = -special.ndtri((PILOT_GROUPS.cumsum() - PILOT_GROUPS / 2) / N_PILOTS / 2)
_BEYOND_CHANCE = 1.4

Pilot = Callable[[int], Reals]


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
        self._agreements: dict[tuple[int, float], tuple[float, ...]] = {}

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
            per_block += (
                LANES * passing * (self.rough(Sizes(size, size)).check(size) + 3 * time.hit)
            )
        per_prefix = time.scan_prefix + time.prefix_word * size * n_words + 1.2 * per_block
        return n_parities / LANES * per_block + n_prefixes * per_prefix

    def rough(self, sizes: Sizes) -> RoundCosts:
        """Return what prices the drawing of rows and the checking of candidates."""
        return RoundCosts(self.timings, self.table.n_columns, self.table.n_words, sizes.high)

    def rounds(self, sizes: Sizes, plan: Rounds) -> RoundCosts:
        """Return what prices rounds of this method that draw rows as `plan` does."""
        key = (
            _MAX_PILOT_SIZE if plan.decodes else min(sizes.high, _MAX_PILOT_SIZE),
            plan.positive_rate,
        )
        if key not in self._agreements:
            self._agreements[key] = tuple(self._measure_agreements(*key).tolist())
        return self.rough(sizes)._replace(
            agreements=self._agreements[key], correction=self.corrections[plan.method]
        )

    def _measure_agreements(self, size: int, positive_rate: float) -> Reals:
        negatives, positives, scale = self.table.margins
        n_rows = scale / ((1 - positive_rate) ** 2 / negatives + positive_rate**2 / positives)
        deviation = float(f"{0.5 / math.sqrt(n_rows):.2g}")
        if self.pilot is not None:
            biases = np.sort(np.abs(mix(self.pilot(size), positive_rate) - 0.5))[::-1]
            means = np.add.reduceat(biases, PILOT_GROUPS.cumsum() - PILOT_GROUPS) / PILOT_GROUPS
            if (means > _BEYOND_CHANCE * deviation * _BY_CHANCE).any():
                return 0.5 + means
        return np.minimum(1.0, 0.5 + deviation * _BY_CHANCE)


def _choose(n: int, k: int) -> float:
    return float(min(math.comb(n, k), 10**100))
