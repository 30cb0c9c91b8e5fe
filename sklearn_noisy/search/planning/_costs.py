"""What each method costs on one table."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from sklearn_noisy._bits import LANES, count_words, nth_subset
from sklearn_noisy.search.kernels import (
    BkwPlan,
    Margins,
    Reals,
    RoundPlan,
    Sample,
    count_elimination_steps,
)
from sklearn_noisy.search.planning._round_costs import PILOT_GROUPS, RoundCostModel
from sklearn_noisy.search.planning._steps import Scan, Sizes
from sklearn_noisy.search.planning._table import TableSummary, mean_of_draws
from sklearn_noisy.search.planning._timings import Timings

_N_PILOTS = int(PILOT_GROUPS.sum())
_MAX_PILOT_SIZE = 16  # Longer parities all look alike.
# The bias of each group of pilots on uniform bits, in standard deviations
_BIAS_BY_CHANCE = -special.ndtri((PILOT_GROUPS.cumsum() - PILOT_GROUPS / 2) / _N_PILOTS / 2)
_BEYOND_CHANCE = 1.4  # A group with so many times that bias shows that the bits are not uniform.
_WASTED_BLOCKS = 1.2  # for each prefix of a scan: lanes that lie before its first column
_HITS_A_PASS = 3  # Listing a parity that passes a screen costs as much as so many hits of a round.


class CostModel:
    """Predicts the effort of each method on one table.

    On biased bits many wrong parities are close to the label, and checking them takes most of a
    round. A *pilot* sample of random parities shows how many: ``pilot_errors(size)`` gives their
    error rates, with shape (2 classes, n_pilots). Without it the bits are taken to be uniform.
    """

    def __init__(
        self,
        table: TableSummary,
        pilot_errors: Callable[[int], Reals] | None = None,
        timings: Timings | None = None,
    ) -> None:
        self.table, self.pilot_errors, self.timings = table, pilot_errors, timings or Timings()
        # By method, the metered cost of rounds over the predicted one, where that was far too low
        self.corrections = dict.fromkeys(("collisions", "elimination", "decoding"), 1.0)
        self._agreements: dict[tuple[int, float], tuple[float, ...]] = {}

    def rank_check(self) -> float:
        n_steps = count_elimination_steps(self.table.n_rows, self.table.n_columns)
        return self.timings.elimination_step * n_steps

    def transform(self, n_bits: Any, n_rows: Any) -> Any:
        time = self.timings
        entries = 2.0**n_bits * (time.spectrum_entry + time.butterfly * n_bits)
        return entries + time.spectrum_row * n_rows

    def bkw(self, plan: BkwPlan) -> Any:
        rows = plan.n_rows * (plan.n_stages + 1) * count_words(self.table.n_columns + 1)
        blocks = plan.n_stages * self.transform(plan.block_bits, 0)
        last = self.transform(plan.last_bits, plan.n_rows)
        return (plan.n_stages + 1) * self.timings.task + rows * self.timings.bkw_row + blocks + last

    def scan(self, scan: Scan, start: int = 0, stop: int | None = None) -> float:
        """Return the cost of a scan's prefixes from `start` to `stop`, or to the end."""
        n_columns = self.table.n_columns
        end = self._scan_columns(scan, n_columns - 1) if stop is None else self._scan_to(scan, stop)
        return end - self._scan_to(scan, start)

    def _scan_to(self, scan: Scan, stop: int) -> float:
        """Return the cost of the prefixes before `stop`. Those with one last column cost alike."""
        if stop == 0:
            return 0.0
        if scan.size == 1:  # Its only prefix is the empty one.
            return self.scan(scan)
        last = int(nth_subset(scan.size - 1, stop, self.table.n_columns)[-1])
        low, high = (self._scan_columns(scan, n) for n in (last, last + 1))
        fraction = (stop - math.comb(last, scan.size - 1)) / math.comb(last, scan.size - 2)
        return low + fraction * (high - low)

    def _scan_columns(self, scan: Scan, n_used: int) -> float:
        """Return the cost of the prefixes that lie within the first `n_used` columns."""
        time, size, n_words = self.timings, scan.size, scan.screen_words or self.table.n_words
        n_prefixes = _choose(n_used, size - 1)
        n_parities = _choose(n_used, size) + n_prefixes * (self.table.n_columns - n_used)
        per_block = time.scan_block + time.scan_word * n_words * self.table.counted_fraction**2
        if scan.screen_words:
            # A screen's rows are drawn from the table's, so chance correlations add up.
            variance = 1 + 64 * n_words / self.table.margins.n_effective
            passing = math.erfc(math.sqrt(scan.min_chi2 / 2 / variance))
            per_block += LANES * passing * (self.check(size) + _HITS_A_PASS * time.hit)
        per_prefix = time.scan_prefix + time.prefix_word * size * n_words
        per_prefix += _WASTED_BLOCKS * per_block
        return n_parities / LANES * per_block + n_prefixes * per_prefix

    def check(self, size: int) -> float:
        """Return the cost of checking one false candidate of this size on all rows."""
        return self.for_draws(Sizes(size, size)).check(size)

    def for_draws(self, sizes: Sizes) -> RoundCostModel:
        """Return a model that needs no pilot, and so cannot price a whole round."""
        return RoundCostModel(self.timings, self.table.n_columns, self.table.n_words, sizes.high)

    def for_rounds(self, sizes: Sizes, plan: RoundPlan) -> RoundCostModel:
        """Return the model for rounds that have the method and the positive rate of `plan`."""
        size = _MAX_PILOT_SIZE if plan.decodes else min(sizes.high, _MAX_PILOT_SIZE)
        key = size, plan.positive_rate
        if key not in self._agreements:
            self._agreements[key] = tuple(self._measure_agreements(*key).tolist())
        return self.for_draws(sizes)._replace(
            agreements=self._agreements[key], correction=self.corrections[plan.method]
        )

    def _measure_agreements(self, size: int, positive_rate: float) -> Reals:
        """Return how often each of the `PILOT_GROUPS` agrees with the label or its negation."""
        negatives, positives, scale = self.table.margins
        n_rows = scale / ((1 - positive_rate) ** 2 / negatives + positive_rate**2 / positives)
        deviation = float(f"{0.5 / math.sqrt(n_rows):.2g}")  # Rounding lets tables share plans.
        if self.pilot_errors is not None:
            errors = mean_of_draws(self.pilot_errors(size), positive_rate)
            biases = np.sort(np.abs(errors - 0.5))[::-1]
            means = np.add.reduceat(biases, PILOT_GROUPS.cumsum() - PILOT_GROUPS) / PILOT_GROUPS
            if (means > _BEYOND_CHANCE * deviation * _BIAS_BY_CHANCE).any():
                return 0.5 + means
        return np.minimum(1.0, 0.5 + deviation * _BIAS_BY_CHANCE)


def _choose(n: int, k: int) -> float:
    return float(min(math.comb(n, k), 10**100))  # The cap keeps sums and products finite.


def cost_model_for(sample: Sample, rng: np.random.Generator) -> CostModel:
    """Return the cost model for a table, which draws its pilots when they are first needed."""
    n_columns, margins = sample.n_columns, sample.margins

    @functools.cache
    def pilot_errors(size: int) -> Reals:
        # Steps of at most n / size round a circle give distinct columns.
        size = min(size, (n_columns + 1) // 2)
        steps = rng.integers(n_columns // size, size=(_N_PILOTS, size)) + 1
        starts = rng.integers(n_columns, size=(_N_PILOTS, 1))
        ones0, ones1 = sample.tally((starts + steps.cumsum(axis=1)) % n_columns)
        return np.stack([ones0 / margins.negatives, 1 - ones1 / margins.positives])

    n_words = sample.columns.words.shape[1]
    table = TableSummary(
        n_columns, sample.n_rows, n_words, margins, sample.max_weights, sample.counted_fraction
    )
    return CostModel(table, pilot_errors)


def uniform_cost_model(n_rows: int, n_columns: int) -> CostModel:
    """Return the cost model for uniform bits and balanced labels."""
    margins = Margins(float(n_rows // 2), float(n_rows - n_rows // 2), 1.0)
    return CostModel(TableSummary(n_columns, n_rows, n_rows // 64 + 1, margins, (1, 1)))
