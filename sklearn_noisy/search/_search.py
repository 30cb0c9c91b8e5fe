"""The order in which a search spends its effort.

The search sweeps over the sizes with ever more effort. A size that can be ruled out for about the
effort of the sweep is *finished*. Any other gets a *hunt*: rounds against the highest error rate
at which that effort has a fair chance. So cheap things come first, whatever the truth is.
"""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search._board import Terms
from sklearn_noisy.search._clock import Clock, progress_bar
from sklearn_noisy.search._elimination import survey_cost
from sklearn_noisy.search._executor import Executor
from sklearn_noisy.search._exhaustive import MAX_TRANSFORM_COLUMNS
from sklearn_noisy.search._planner import Planner, Route, Scan, Sizes, size_ranges
from sklearn_noisy.search._report import Parity, SearchReport
from sklearn_noisy.search._sample import Sample
from sklearn_noisy.search._significance import Reals, frontier, size_penalties

ERROR_LADDER = np.array([0, 1, 2, 5, 10, 20, 35, 50, 75, 100, 125, *range(150, 500, 50)]) / 1000
_FIRST_EFFORT = 1e6
_GROWTH = 3
_MIN_HUNT = 2e5
_FINISHING_FACTOR = 6  # A size is finished once that costs at most this many hunts.
_WORTH_ROUTING = 5e6  # Before a find, smaller efforts only hunt: planning would cost as much.
_SMALL_SHARE = 0.02  # of the budget: what sizes that cannot be finished get after a find
_CLEARLY_LOWER = 2 / 3  # Error rates this far below a find's are hunted with the whole budget.


class Settings(NamedTuple):
    """What to search for, and how. The estimators document each of these."""

    r: int | None
    eta: float | None = None  # None covers every error rate
    delta: float = 0.01
    alpha: float = 0.01  # infinity keeps the best parities however weak
    top: int = 1
    stop: str = "best"
    algorithm: str = "auto"
    n_jobs: int | None = None
    verbose: int = 0


def search_parities(
    sample: Sample, settings: Settings, budget: float, clock: Clock, rng: np.random.Generator
) -> tuple[list[Parity], SearchReport]:
    """Return the best significant parities, best first, and what was ruled out.

    `budget` is in nominal nanoseconds: see `effort_budget`.
    """
    if settings.algorithm == "transform" and sample.n_columns > MAX_TRANSFORM_COLUMNS:
        raise ValueError(
            f"algorithm='transform' takes at most {MAX_TRANSFORM_COLUMNS} distinct bits, as it "
            f"stores every parity; X has {sample.n_columns}. Use algorithm='auto'."
        )
    start = clock.elapsed
    search = _Search(sample, settings, budget, clock, rng)
    try:
        search.run()
    finally:
        if search.bar is not None:
            search.bar.close()
    parities = [
        Parity(tuple(sample.kept[list(support)].tolist()), score)
        for score, support in search.executor.finds
    ]
    costs = search.executor.costs
    report = SearchReport(
        complete=not search.open,
        ruled_out=search.ruled_out(),
        timed_out=search.timed_out and bool(search.open),
        methods={method: cost / max(1, costs.total()) for method, cost in costs.most_common()},
        unique=search.is_unique(),
        effort=search.executor.spent,
        seconds=clock.elapsed - start,
    )
    return parities, report


def max_training_error(eta: float | None, n_rows: float, delta: float) -> float:
    """Return `eta` plus the slack that a sample's share of wrong labels may need."""
    if eta is None:
        return 1.0
    if eta == 0:
        return 0.0
    most = special.bdtrik(1 - delta, math.ceil(n_rows), eta)
    return max(eta, float(np.ceil(most)) / n_rows)


def planner_for(sample: Sample, delta: float, algorithm: str, rng: np.random.Generator) -> Planner:
    """Return a planner that learns from random parities how often wrong halves collide."""

    def pilot(size: int, count: int) -> Reals:
        # Steps of at most n / size round a circle give distinct columns.
        steps = rng.integers(max(1, sample.n_columns // size), size=(count, size)) + 1
        starts = rng.integers(sample.n_columns, size=(count, 1))
        ones = sample.tally((starts + steps.cumsum(axis=1)) % sample.n_columns)
        return np.stack(
            [ones[0] / sample.margins.negatives, 1 - ones[1] / sample.margins.positives]
        )

    n_words = sample.columns.words.shape[1]
    return Planner(
        sample.n_columns, n_words, sample.margins, sample.max_weights, delta, algorithm, pilot
    )


class _Search:
    def __init__(
        self,
        sample: Sample,
        settings: Settings,
        budget: float,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self.sample, self.settings, self.budget, self.clock = sample, settings, budget, clock
        self.max_size = min(settings.r or sample.n_columns, sample.n_columns)
        self.max_error = max_training_error(
            settings.eta, sample.margins.n_effective, settings.delta
        )
        self.planner = planner_for(sample, settings.delta, settings.algorithm, rng)
        penalties = size_penalties(sample.n_columns, self.max_size)
        terms = Terms(penalties, math.log(settings.alpha), settings.top, settings.stop == "first")
        self.executor = Executor(sample, self.planner, terms, rng, settings.n_jobs, self._on_task)
        self.open = size_ranges(self.max_size)
        self.covered: dict[Sizes, float] = {}
        self.small_share = _SMALL_SHARE * budget
        self.timed_out = False
        self.bar = progress_bar(budget) if settings.verbose else None
        self._fits: dict[Sizes, tuple[float, Reals]] = {}

    @property
    def left(self) -> float:
        return self.budget - self.executor.spent

    def _on_task(self, spent: float) -> bool:
        if self.bar is not None:
            self.bar.total = max(self.bar.total, spent)
            self.bar.update(spent - self.bar.n)
        self.timed_out = self.clock.expired
        return not self.timed_out and spent < self.budget

    def _must_stop(self) -> bool:
        has_first = self.settings.stop == "first" and bool(self.executor.finds)
        return not self._on_task(self.executor.spent) or has_first or not self.open

    def run(self) -> None:
        effort = _FIRST_EFFORT
        if self.open and self.settings.algorithm != "transform":
            self._follow(self.open[0], Route(0.0, Scan(1)))
        while not self._must_stop():
            best, spent = self.executor.best, self.executor.spent
            self._sweep(effort)
            if effort > 100 * self.budget and self.executor.spent == spent:
                break
            if self.executor.best == best:
                effort *= _GROWTH if self.executor.spent > spent else _GROWTH**2
        if self.bar is not None:
            self.bar.total = self.bar.n = max(1, self.executor.spent)

    def _sweep(self, effort: float) -> None:
        """Give each open size its share of `effort`. A new best parity ends the sweep."""
        executor, best = self.executor, self.executor.best
        if self._transform_pays(effort):
            executor.transform()
            for sizes in list(self.open):
                self._close(sizes, 0.5)
            return
        routes = self._routes_after_find(effort)
        out_of_reach = sum(route.cost for route in routes.values()) > self.left
        # Most parities have the largest size, so it gets about half of the effort.
        lesser_share = 1 / max(4, len(self.open))
        for sizes in list(self.open):
            if executor.best != best or self._must_stop():
                return
            if sizes not in self.open:
                continue
            share = effort if sizes.high == self.max_size else effort * lesser_share
            allowance = max(_FINISHING_FACTOR * (effort if routes else share), executor.spent)
            self._advance(sizes, share, min(allowance, self.left), routes.get(sizes), out_of_reach)

    def _transform_pays(self, effort: float) -> bool:
        cost = self.planner.transform_cost()
        if self.settings.algorithm == "transform":
            return True
        return cost <= min(_FINISHING_FACTOR * effort, self.left) and cost < sum(
            self.planner.scan_cost(Scan(sizes.high)) for sizes in self.open
        )

    def _routes_after_find(self, effort: float) -> dict[Sizes, Route]:
        if not self.executor.finds:
            return {}
        routes = {sizes: self._route(sizes) for sizes in self.open}
        if self.bar is not None:
            ahead = sum(route.cost for route in routes.values())
            self.bar.total = min(self.budget, self.executor.spent + ahead)
            self.bar.set_postfix_str(f"best has {len(self.executor.finds[0].support)} bits")
        return routes

    def _advance(
        self, sizes: Sizes, share: float, allowance: float, route: Route | None, out_of_reach: bool
    ) -> None:
        """Finish these sizes if `allowance` suffices, or else hunt in them for `share`."""
        found = route is not None
        if route is None:
            route = self._route(sizes) if share >= _WORTH_ROUTING else self._exact_scan(sizes)
        ceiling = self._ceiling(sizes) if route.cost > allowance or out_of_reach else 0.0
        # Where the whole search cannot be completed, a long proof of what hunts have already
        # covered gains nothing.
        idle = out_of_reach and route.cost > self.small_share and not self._rungs(sizes, ceiling)
        if route.cost <= allowance and not idle:
            spent = self.executor.spent
            self._follow(sizes, route)
            self.small_share -= out_of_reach * (self.executor.spent - spent)
            return
        share = min(share, self.left / 2 + _MIN_HUNT)
        if found and route.cost > self.left:
            if self.small_share > _MIN_HUNT:
                spent = self.executor.spent
                self._hunt(sizes, min(share, self.small_share), ceiling)
                self.small_share -= self.executor.spent - spent
            else:
                self._hunt(sizes, share, min(ceiling, _CLEARLY_LOWER * self._best_error()))
        elif share >= _MIN_HUNT and not self._hunt(sizes, share, ceiling):
            if share < _WORTH_ROUTING:
                return
            if route.scan and not found and self.left < route.cost < 100 * self.left:
                self._follow(sizes, route, share)  # It cannot end, but may well meet the parity.

    def _fits_to_beat(self, sizes: Sizes) -> Reals:
        """Return the outline of the error rates with which these sizes would still be wanted."""
        terms = self.executor.terms
        if sizes not in self._fits or self._fits[sizes][0] != terms.bar:
            log_p = terms.bar - terms.penalties[sizes.low]
            self._fits[sizes] = terms.bar, frontier(self.sample.margins, log_p, self.max_error)
        return self._fits[sizes][1]

    def _ceiling(self, sizes: Sizes) -> float:
        """Return the highest noise rate worth a hunt, which is negative if there is none."""
        fits = self._fits_to_beat(sizes)
        ceiling = float(fits.min(axis=0).max(initial=-1.0))
        return ceiling if self.settings.eta is None else min(ceiling, self.settings.eta)

    def _best_error(self) -> float:
        ones0, ones1 = self.sample.tally(np.array([self.executor.finds[0].support]))[:, 0]
        negatives, positives, _ = self.sample.margins
        error = (ones0 + positives - ones1) / (negatives + positives)
        return float(min(error, 1 - error))

    def _exact_scan(self, sizes: Sizes) -> Route:
        if sizes.low < sizes.high or not (self.planner.allows("scan") or sizes.high == 1):
            return Route(math.inf)
        return Route(self.executor.scan_cost_left(Scan(sizes.high)), Scan(sizes.high))

    def _route(self, sizes: Sizes) -> Route:
        exact = self._exact_scan(sizes)
        if exact.cost < _FIRST_EFFORT:
            return exact
        route = self.planner.route(sizes, self._fits_to_beat(sizes))
        begun = [
            Route(self.executor.scan_cost_left(scan), scan)
            for scan in self.executor.prefixes_done
            if scan.size == sizes.low == sizes.high and self.planner.allows("scan")
        ]
        # Exact scans of short parities bound their bias, which lets a round count several splits.
        short = Scan(len(self.planner.leans))
        if short.size <= 2 * (sizes.high // 4) + (sizes.high % 4 == 3) and route.rounds:
            cost = self.executor.scan_cost_left(short)
            worth_it = cost < 0.2 * min(route.cost, self.left) and not route.rounds[0][0].n_pivots
            if worth_it:
                if self.executor.scan(short) and Sizes(short.size, short.size) in self.open:
                    self._close(Sizes(short.size, short.size), 0.5)
                if not self._must_stop():
                    return self._route(sizes)
        return min([route, *begun], key=lambda option: option.cost)

    def _follow(self, sizes: Sizes, route: Route, effort: float = math.inf) -> None:
        if route.scan is not None:
            if self.executor.scan(route.scan, effort):
                self._close(sizes, self.max_error if route.scan.n_words else 0.5)
            return
        for plan, count in route.rounds:
            if plan.n_pivots and self.executor.space is None:
                self.executor.survey()
                return
            before = self.planner.rounds_run[plan]
            self.executor.rounds(sizes, plan, count)
            if self.planner.rounds_run[plan] < before + count or not self.planner.is_sound(plan):
                return
        self._close(sizes, self.max_error)

    def _close(self, sizes: Sizes, error: float) -> None:
        self.open.remove(sizes)
        self.covered[sizes] = min(0.5, error)

    def _rungs(self, sizes: Sizes, ceiling: float) -> list[tuple[float, float]]:
        """Return the noise rates up to `ceiling` that hunts have yet to cover, with their needs."""
        if ceiling < 0:
            return []
        errors = np.append(ERROR_LADDER[ceiling > ERROR_LADDER], ceiling)
        needs = self.planner.needed - self.planner.hazard_so_far(sizes, lambda _: errors, True)
        return list(zip(errors[needs > 0].tolist(), needs[needs > 0].tolist(), strict=True))

    def _hunt(self, sizes: Sizes, effort: float, ceiling: float) -> bool:
        """Spend about `effort` on rounds, and tell whether any are worth running."""
        planner, share = self.planner, self.sample.margins.positive_share
        rungs = self._rungs(sizes, ceiling)
        if not rungs:
            return False

        def too_hard(rung: tuple[float, float], reach: float) -> bool:
            return planner.tune(sizes, share, rung[0], True)[1] * reach < 1

        if self.settings.eta is not None and not too_hard(rungs[-1], self.left):
            error, need = rungs[-1]
        else:
            beyond = bisect.bisect(rungs, False, key=lambda rung: too_hard(rung, effort))
            error, need = rungs[max(0, beyond - 1)]
        plan, rate = planner.tune(sizes, share, error, True)
        if rate * self.left < 0.01:
            return False
        if plan.n_pivots and self.executor.space is None:
            if survey_cost(self.sample) > _FINISHING_FACTOR * effort:
                return True
            self.executor.survey()
            return self._hunt(sizes, effort, ceiling)
        cost = sum(planner.round_cost(sizes, plan)[:2])
        if cost <= 2 * effort:
            self.executor.rounds(sizes, plan, math.ceil(min(effort, need / rate) / cost))
        return True

    def ruled_out(self) -> dict[int, float]:
        """Return, for each size, the training error up to which nothing was missed."""
        covered, natural = dict(self.covered), self.sample.margins.positive_share

        def worst_errors(share: float) -> Reals:  # with all wrong labels in one class
            return ERROR_LADDER * max(share / natural, (1 - share) / (1 - natural))

        for sizes in self.open:
            proved = self.planner.hazard_so_far(sizes, worst_errors, False) >= self.planner.needed
            if proved.any():
                covered[sizes] = float(ERROR_LADDER[proved].max())
        return {
            size: error
            for (low, high), error in sorted(covered.items())
            for size in range(low, high + 1)
        }

    def is_unique(self) -> bool | None:
        executor, best = self.executor, self.executor.best
        if best is None:
            return None
        if self.sample.has_twin[self.sample.kept[list(best.support)]].any():
            return False
        affordable = survey_cost(self.sample) < max(_MIN_HUNT, executor.spent / 10)
        if (executor.space is None and not affordable) or executor.survey().null_basis is None:
            return None
        forms = executor.forms(best.support)
        return not any(form != best.support and len(form) <= self.max_size for form in forms)
