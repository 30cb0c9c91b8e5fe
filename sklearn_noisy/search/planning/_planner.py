"""Which methods may serve some sizes, and which of them is best against one error rate."""

import bisect
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_noisy.search.kernels import MAX_TRANSFORM_COLUMNS, Reals, RoundPlan
from sklearn_noisy.search.planning._bkw_tuning import BkwTuner, max_bkw_columns
from sklearn_noisy.search.planning._bounds import Assumptions
from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._ledger import ERROR_GRID, Ledger
from sklearn_noisy.search.planning._steps import IMPOSSIBLE, Scan, Sizes, Step, Transform
from sklearn_noisy.search.planning._tuning import (
    NO_PLAN,
    Method,
    RatedPlan,
    rate_bounds,
    shortlist,
    tune_join,
)

ALGORITHMS = ("auto", "scan", "transform", "collisions", "elimination", "decoding", "bkw")

_MAX_COLLISION_SIZE = 16  # The halves of longer parities are too many to list on any table.
_MIN_SIZE_FOR_PIVOTS = 4  # Listing the halves of shorter parities is quicker than eliminating.
_BOUND_OVER_RATE = 2.2  # The bound on a plan's rate is at least so many times its tuned rate.
_WORTH_TUNING = 2e6  # Once a plan is this quick, looking for a better one costs more than it saves.


class Planner:
    """Weighs the costs of the methods against what the ledger leaves open. It changes neither."""

    def __init__(self, costs: CostModel, ledger: Ledger, algorithm: str) -> None:
        n_columns = costs.table.n_columns
        if algorithm == "transform" and n_columns > MAX_TRANSFORM_COLUMNS:
            raise ValueError(
                f"algorithm='transform' takes at most {MAX_TRANSFORM_COLUMNS} distinct bits, as it "
                f"stores every parity; X has {n_columns}. Use algorithm='auto'."
            )
        self.costs, self.ledger, self.algorithm = costs, ledger, algorithm

    def transform(self) -> Step:
        """Return the step that tries every parity at once."""
        table = self.costs.table
        if table.n_columns > MAX_TRANSFORM_COLUMNS or not self._allows("transform"):
            return IMPOSSIBLE
        return Step(Transform(), self.costs.transform(table.n_columns, table.n_rows))

    def rest_of(self, scan: Scan) -> Step:
        """Return the step that carries a scan on to its end."""
        return Step(scan, self.costs.scan(scan, self.ledger.prefixes_done[scan]))

    def exact_scan(self, sizes: Sizes) -> Step:
        """Return the step that tries every parity of a single size on all rows."""
        allowed = sizes.low == sizes.high and (self._allows("scan") or sizes.high == 1)
        return self.rest_of(Scan(sizes.high)) if allowed else IMPOSSIBLE

    @functools.cached_property
    def hunted_errors(self) -> Reals:
        """The errors at which hunts aim: a fixed series, `eta`, and the most that BKW can bear."""
        most = max(0.0, self._bkw.max_error) if self._bkw else 0.0
        return np.array(sorted({*ERROR_GRID.tolist(), self.ledger.eta or 0.0, most}))

    def quickest(self, sizes: Sizes, error: float, min_rate: float = 0.0) -> RatedPlan:
        """Return the rounds, or the run of BKW, that would soonest meet a parity of uniform bits.

        Rounds that cannot reach `min_rate` are not looked into.
        """
        bkw, natural = self._tune_bkw(error), self.costs.table.margins.positive_rate
        min_rate = max(min_rate, bkw.rate)
        rounds = self.best_rounds(sizes, natural, error, min_rate, heuristic=True)
        return bkw if bkw.rate > rounds.rate else rounds

    def guess_rate(self, sizes: Sizes, error: float) -> float:
        """Guess, cheaply, the rate of `quickest` at the first hunted error from this one on."""
        errors, natural = tuple(self.hunted_errors.tolist()), self.costs.table.margins.positive_rate
        place = bisect.bisect_left(errors, error, hi=len(errors) - 1)
        guess = self._tune_bkw(error).rate
        for method in self._methods(sizes, natural, heuristic=True):
            guess = max(guess, rate_bounds(method, errors)[place] / _BOUND_OVER_RATE)
        return guess

    def best_rounds(
        self,
        sizes: Sizes,
        positive_rate: float,
        error: float,
        min_rate: float = 0.0,
        heuristic: bool = False,
    ) -> RatedPlan:
        """Return the best rounds against one error, for rows drawn from class 1 at this rate.

        Plans that cannot reach `min_rate` are not looked into.
        """
        best = NO_PLAN
        quick_enough = (1 if heuristic else self.ledger.needed_hazard) / _WORTH_TUNING
        for method in self._methods(sizes, positive_rate, heuristic):
            for bound, start in shortlist(method, error):
                if bound > max(min_rate, _BOUND_OVER_RATE * best.rate):
                    tuned = self._tune_join(method, start, positive_rate, error)
                    best = tuned if tuned.rate > best.rate else best
                if best.rate > quick_enough:
                    return best
        return best

    def _tune_join(
        self, method: Method, start: RoundPlan, positive_rate: float, error: float
    ) -> RatedPlan:
        """Tune with the pilots' costs, and put the exact positive rate back into the plan."""
        costs = self.costs.for_rounds(method.sizes, start._replace(positive_rate=positive_rate))
        tuned = tune_join(method._replace(costs=costs), start, error)
        assert isinstance(tuned.plan, RoundPlan)
        return tuned._replace(plan=tuned.plan._replace(positive_rate=positive_rate))

    def _methods(self, sizes: Sizes, positive_rate: float, heuristic: bool) -> Iterator[Method]:
        """Yield each method of running rounds that may serve."""
        ledger, table = self.ledger, self.costs.table
        assumptions, rows_for_rank = self._rounded_assumptions(positive_rate, heuristic), None
        if ledger.column_space is not None and not ledger.pivots_count:
            rows_for_rank = tuple(ledger.column_space.rows_for_rank.tolist())

        def method(served: Sizes, **fields: Any) -> Method:
            outline = RoundPlan(sizes.high, positive_rate=round(8 * positive_rate) / 8)
            costs = self.costs.for_draws(served)
            return Method(outline._replace(**fields), served, costs, assumptions, rows_for_rank)

        if self._allows("collisions") and sizes.low == sizes.high <= _MAX_COLLISION_SIZE:
            yield method(sizes)
        is_short = self.algorithm == "auto" and sizes.high < _MIN_SIZE_FOR_PIVOTS
        if is_short or not (heuristic or ledger.pivots_count):
            return
        if self._allows("decoding") and table.n_rows > table.n_columns:
            yield method(Sizes(1, ledger.max_size), size=0, decodes=True)
        if self._allows("elimination"):
            yield method(sizes, n_pivots=1)

    def _rounded_assumptions(self, positive_rate: float, heuristic: bool) -> Assumptions:
        """Round the ledger's assumptions, so that like tables share plans. These prove nothing."""
        exact = self.ledger.assumptions(positive_rate, heuristic)
        rounded = exact._replace(n_rows=round(exact.n_rows))
        if heuristic:
            return rounded._replace(evenness=1.0, scanned_size=0, bias=0.0)
        bias = math.ceil(50 * exact.bias) / 50
        return rounded._replace(evenness=round(exact.evenness, 1), bias=bias)

    def _allows(self, method: str) -> bool:
        return self.algorithm in ("auto", method)

    @functools.cached_property
    def _bkw(self) -> BkwTuner | None:
        table = self.costs.table
        may_serve = self._allows("bkw") and table.n_columns <= max_bkw_columns(table.n_rows)
        return BkwTuner(self.costs) if may_serve else None

    def _tune_bkw(self, error: float) -> RatedPlan:
        return self._bkw.tune(error) if self._bkw else NO_PLAN
