"""The record of what a search has proved. Only this file can rule a size out."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import BkwPlan, ColumnSpace, Reals, RoundPlan, error_frontier
from sklearn_noisy.search.planning._bounds import (
    Assumptions,
    hazard,
    list_screens,
    max_training_error,
)
from sklearn_noisy.search.planning._steps import Scan, Sizes, size_ranges
from sklearn_noisy.search.planning._table import TableSummary, mean_of_draws

# The errors up to which a size that is still open can be reported as ruled out
ERROR_GRID = np.array([0, 1, 2, 5, 10, 20, 35, 50, 75, 100, 125, *range(150, 500, 50)]) / 1000
# Uniform bits need so many more rows than pivots once in 2**26 tries. Bits that do are too sparse
# for rounds to guess all the pivots that their window cannot serve.
_MAX_WASTED_ROWS = 26


class Ledger:
    """Takes note of finished work, and says which parities that leaves open.

    A parity is *wanted* if its score is at most `cutoff` and its training error is plausible for
    `eta`. A size is closed once each wanted parity of it has been met, but for a chance of `delta`.

    Attributes
    ----------
    open : list of Sizes
        The sizes that are not closed yet, ascending.
    needed_hazard : float
        The total hazard at which a parity is missed with a chance of `delta`.
    biases : list of ndarray of shape (2,)
        At index s, the largest bias in each class of any parity of up to s bits.
    pivots_count : bool
        Whether rounds with pivots prove anything. They do not once one may have lacked the rank.
    bkw_error : float
        The highest error that BKW was run for. That proves nothing, but need not be repeated.
    """

    def __init__(
        self, table: TableSummary, penalties: Reals, cutoff: float, eta: float | None, delta: float
    ) -> None:
        self.table, self.penalties, self.cutoff = table, penalties, cutoff
        self.eta, self.delta, self.needed_hazard = eta, delta, -math.log(delta)
        self.max_error = max_training_error(eta, table.margins.n_effective, delta)
        self.max_size = len(penalties) - 1
        self.open = size_ranges(self.max_size)
        self.prefixes_done: Counter[Scan] = Counter()
        self.rounds_run: Counter[RoundPlan] = Counter()
        self.biases: list[Reals] = [np.zeros(2)]
        self.column_space: ColumnSpace | None = None
        self.pivots_count = True
        self.bkw_error = -1.0
        self._closed: dict[Sizes, float] = {}  # the training error up to which each is ruled out
        self._biases_seen: dict[int, Reals] = {}  # by size, in scans that may not have ended
        self._wanted_errors: dict[Sizes, Reals] = {}
        self._hazards: dict[tuple, Reals] = {}

    def record_cutoff(self, cutoff: float) -> None:
        """Note that only scores up to `cutoff` are still wanted."""
        if cutoff < self.cutoff:
            self.cutoff, self._wanted_errors = cutoff, {}

    def record_scan(self, scan: Scan, n_done: int, imbalances: tuple[int, ...]) -> None:
        """Note that a scan has done `n_done` prefixes.

        `imbalances` holds, for each class, the largest ``abs(ones - zeros)`` of a parity in them.
        """
        self.prefixes_done[scan] = n_done
        if self._has_ended(scan):
            self._close(Sizes(scan.size, scan.size), exact=not scan.screen_words)
        if not scan.screen_words:
            seen = np.divide(imbalances, self.table.margins[:2]) / 2
            self._biases_seen[scan.size] = np.maximum(self._biases_seen.get(scan.size, 0), seen)
            while (size := len(self.biases)) in self._biases_seen and self._has_ended(Scan(size)):
                self.biases.append(np.maximum(self.biases[-1], self._biases_seen[size]))

    def record_transform(self) -> None:
        """Note that every parity has been tried."""
        for sizes in list(self.open):
            self._close(sizes, exact=True)

    def record_rounds(self, plan: RoundPlan, count: int, lacked_rank: bool) -> None:
        """Note finished rounds, and whether one had more pivots to guess than it could try."""
        self.rounds_run[plan] += count
        self.pivots_count &= not lacked_rank

    def record_column_space(self, space: ColumnSpace) -> None:
        """Note the columns' rank. Dependent or sparse ones would leave some round short of it."""
        self.column_space = space
        self.pivots_count &= not space.has_dependencies and space.wasted_rows < _MAX_WASTED_ROWS

    def record_bkw(self, plan: BkwPlan) -> None:
        """Note a run of BKW."""
        self.bkw_error = max(self.bkw_error, plan.error)

    def close_if_proved(self, sizes: Sizes) -> None:
        """Close these sizes if the rounds so far have ruled them out, and perhaps longer ones.

        A longer parity has a larger penalty, so it is wanted only at errors at which these are. If
        decoding, whose hazard ignores the size, has ruled those errors out, it is ruled out too.
        """
        plans = self.plans_against(sizes)
        if (self._shortfall(sizes, plans) > 0).any():
            return
        closes_longer = (self._shortfall(sizes, [p for p in plans if p.decodes]) <= 0).all()
        for other in list(self.open):
            if other == sizes or (closes_longer and other > sizes):
                self._close(other, exact=False)

    def _close(self, sizes: Sizes, exact: bool) -> None:
        if sizes in self.open:
            self.open.remove(sizes)
        elif sizes not in self._closed:  # a scan that only bounds the bias
            return
        self._closed[sizes] = ANY_ERROR if exact else min(ANY_ERROR, self.max_error)

    def _has_ended(self, scan: Scan) -> bool:
        return self.prefixes_done[scan] == scan.count_prefixes(self.table.n_columns)

    def assumptions(self, positive_rate: float, heuristic: bool = False) -> Assumptions:
        """Return what bounds may assume about rows that are drawn from class 1 at this rate."""
        (negatives, positives, _), (most0, most1) = self.table.margins, self.table.max_weights
        # In each class, the chance of drawing a given row of weight 1
        chance0, chance1 = (1 - positive_rate) / negatives, positive_rate / positives
        n_rows = 1 / max(chance0 * most0, chance1 * most1)
        return Assumptions(
            n_columns=self.table.n_columns,
            n_rows=n_rows,
            evenness=min(chance0, chance1) * n_rows,
            scanned_size=len(self.biases) - 1,
            bias=float(mean_of_draws(self.biases[-1], positive_rate)),
            heuristic=heuristic,
        )

    def wanted_errors(self, sizes: Sizes) -> Reals:
        """Return the worst error rates, by class, of a wanted parity: see `error_frontier`."""
        if sizes not in self._wanted_errors:
            log_p = self.cutoff - self.penalties[sizes.low]
            self._wanted_errors[sizes] = error_frontier(self.table.margins, log_p, self.max_error)
        return self._wanted_errors[sizes]

    def hazard(
        self, sizes: Sizes, plan: RoundPlan, errors: Reals, heuristic: bool = False
    ) -> Reals:
        """Return the hazard of one round, at these errors of its drawn rows."""
        assumptions = self.assumptions(plan.positive_rate, heuristic)
        key = assumptions, plan.decodes or sizes, plan, errors.tobytes()  # Decoding ignores sizes.
        if key not in self._hazards:  # Every sweep asks again about every plan so far.
            self._hazards[key] = hazard(assumptions, sizes, plan, errors)
        return self._hazards[key]

    def wanted_hazard(self, sizes: Sizes, plan: RoundPlan) -> Reals:
        """Return the hazard of one round, at each of the `wanted_errors`."""
        return self.hazard(
            sizes, plan, mean_of_draws(self.wanted_errors(sizes), plan.positive_rate)
        )

    def shortfall(self, sizes: Sizes) -> Reals:
        """Return the hazard that is still missing, or 0, at each of the `wanted_errors`."""
        return np.maximum(0.0, self._shortfall(sizes, self.plans_against(sizes)))

    def _shortfall(self, sizes: Sizes, plans: Iterable[RoundPlan]) -> Reals:
        missing = np.full(self.wanted_errors(sizes).shape[1], self.needed_hazard)
        for plan in plans:
            missing -= self.rounds_run[plan] * self.wanted_hazard(sizes, plan)
        return missing

    def screens(self, sizes: Sizes) -> list[Scan]:
        """List the screened scans that would close a single size, which rounds have left open."""
        errors = self.wanted_errors(sizes)[:, self.shortfall(sizes) > 0]
        worst = float(mean_of_draws(errors, 0.5).max())
        begun = [scan for scan in self.prefixes_done if scan.size == sizes.high]
        return list_screens(sizes.high, worst, self.table.n_words, self.delta) + begun

    def plans_against(self, sizes: Sizes, heuristic: bool = False) -> tuple[RoundPlan, ...]:
        """Return the plans of the rounds so far that count for these sizes."""
        pivots_count = heuristic or self.pivots_count
        return tuple(
            plan
            for plan in self.rounds_run
            if (pivots_count and plan.n_pivots and (plan.decodes or plan.size <= sizes.low))
            or (not plan.n_pivots and plan.size == sizes.high)
        )

    def ruled_out(self) -> dict[int, float]:
        """Return, for each size, the training error up to which nothing was missed."""
        by_range = dict(self._closed)
        known: dict[tuple, float | None] = {}
        for sizes in self.open if self.rounds_run else ():
            plans = self.plans_against(sizes)
            key = plans, all(plan.decodes for plan in plans) or sizes  # Decoding ignores the size.
            if key not in known:
                known[key] = self._error_ruled_out(sizes, plans)
            if (error := known[key]) is not None:
                by_range[sizes] = error
        return {
            size: error
            for (low, high), error in sorted(by_range.items())
            for size in range(low, high + 1)
        }

    def _error_ruled_out(self, sizes: Sizes, plans: tuple[RoundPlan, ...]) -> float | None:
        """Return the highest training error of `ERROR_GRID` that these plans' rounds rule out."""
        natural, total = self.table.margins.positive_rate, np.zeros(len(ERROR_GRID))
        for plan in plans:
            # At worst, all wrong labels are in the class that the plan draws too often.
            excess = max(plan.positive_rate / natural, (1 - plan.positive_rate) / (1 - natural))
            total += self.rounds_run[plan] * self.hazard(sizes, plan, ERROR_GRID * excess)
        proved = ERROR_GRID[total >= self.needed_hazard]
        return float(proved[-1]) if len(proved) else None
