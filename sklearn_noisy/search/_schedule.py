"""The order in which a search spends its effort.

The search sweeps over the sizes with ever more effort. A size that can be ruled out for about the
effort of the sweep is *finished*. Any other gets a *hunt*: rounds against the highest error rate
at which that effort has a fair chance. So cheap things come first, whatever the truth is.
"""

import bisect
import math

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import survey_cost
from sklearn_noisy.search.planning import (
    Coverage,
    Route,
    Scan,
    Sizes,
    max_training_error,
    size_to_prove,
)
from sklearn_noisy.search.running import Executor

_FIRST_EFFORT = 1e6
_HEAD_START = 4
_GROWTH = 3
_FAR_BEYOND = 100
_MIN_HUNT = 2e5
_FINISHING_FACTOR = 6  # A size is finished once that costs at most this many hunts.
_WORTH_ROUTING = 5e6  # Before a find, smaller efforts only hunt: planning would cost as much.
_SMALL_SHARE = 0.02  # of the budget: what sizes that cannot be finished get after a find
_SHORTER_SHARE = 0.25  # of the budget: what sizes up to a find's get, if the end is out of reach
_STRONG_ERROR = 0.25
_IMPLAUSIBLE = 1e-5
_CLEARLY_LOWER = 2 / 3  # Error rates this far below a find's are hunted with the whole budget.


class Schedule:
    """Drives an executor until all is covered, or until it has had enough."""

    def __init__(self, executor: Executor, coverage: Coverage) -> None:
        self.executor, self.coverage, self.planner = executor, coverage, executor.planner
        # With a noise rate to aim at and no proof to follow, there is nothing to feel the way for.
        self.is_aimed = executor.goal.stop_at_first and coverage.eta is not None
        self.small_share = _SMALL_SHARE * executor.budget
        # A first find must not be too noisy to be the parity that `eta` describes.
        n_rows = self.planner.margins.n_effective
        self.first_error = max_training_error(coverage.eta, n_rows, _IMPLAUSIBLE)

    def run(self) -> None:
        executor = self.executor
        effort = _FIRST_EFFORT * (_HEAD_START if self.is_aimed else 1)
        if self.coverage.open and self.planner.algorithm != "transform":
            self._follow(Sizes(1, 1), Route(0.0, Scan(1)))
        while not self._is_over():
            best, spent = executor.best, executor.spent
            self._sweep(effort)
            idle = executor.spent == spent
            if idle and effort > _FAR_BEYOND * executor.budget:
                break
            if executor.best == best:
                effort *= _GROWTH**2 if idle else _GROWTH

    def _is_over(self) -> bool:
        executor = self.executor
        wants_first = executor.goal.stop_at_first and executor.best is not None
        has_first = wants_first and executor.best_error() <= self.first_error
        return has_first or not self.coverage.open or not executor.may_go_on()

    def _sweep(self, effort: float) -> None:
        """Give each open size its share of `effort`. A new best parity ends the sweep."""
        executor, best, still_open = self.executor, self.executor.best, list(self.coverage.open)
        if self._transform_pays(effort):
            for sizes in still_open if executor.transform() else ():
                self.coverage.close(sizes, exact=True)
            return
        # After a find the end is in sight, so all sizes are priced, and finished on equal terms.
        routes = {sizes: self._route(sizes) for sizes in still_open if best is not None}
        ahead = sum(route.cost for route in routes.values())
        out_of_reach, priced_at = ahead > executor.left, executor.spent
        executor.expect(ahead if routes else math.inf)
        if routes and not out_of_reach and executor.best_error() < _STRONG_ERROR:
            effort = max(effort, ahead)  # A better parity is unlikely, so go straight to the proof.
            still_open.reverse()  # Elimination for long parities covers much of the shorter ones.
        elif self.is_aimed:
            still_open.reverse()  # A find in the likeliest size spares the planning of the others.
        # Most parities have the largest size, so it gets most of the effort. The others' shares
        # shrink more slowly than their number grows, as a large `r` says little about the size.
        lesser_share = (1 / 8 if self.is_aimed else 1 / 4) / max(1, len(still_open) - 1) ** 0.7
        for sizes in still_open:
            if executor.best != best or self._is_over():
                return
            if sizes not in self.coverage.open:
                continue
            portion = 1 if sizes.high == executor.max_size else lesser_share
            share = effort * portion
            allowance = _FINISHING_FACTOR * (effort if routes else share)
            if executor.spent > executor.budget / 10:  # Hunts must not crowd out what can be done.
                allowance = max(allowance, executor.spent)
            allowance = min(allowance, executor.left)
            if routes:
                # Work earlier in this sweep may have covered part of the route.
                route = routes[sizes] if executor.spent == priced_at else self._route(sizes)
                self._advance_after_find(sizes, route, share, allowance, out_of_reach)
            else:
                # As the budget runs out, the hunts keep their proportions.
                self._advance(sizes, share, allowance, portion * executor.left / 2 + _MIN_HUNT)

    def _transform_pays(self, effort: float) -> bool:
        if self.planner.algorithm == "transform":
            return True
        cost = self.planner.transform_cost()
        allowance = max(_FINISHING_FACTOR * effort, self.executor.spent)
        return cost <= min(allowance, self.executor.left) and cost < sum(
            self.planner.scan_cost(Scan(sizes.high)) for sizes in self.coverage.open
        )

    def _advance(self, sizes: Sizes, share: float, allowance: float, cap: float) -> None:
        """Finish these sizes if `allowance` suffices, or else hunt for `share`, up to `cap`."""
        route, hunt = self._exact_scan(sizes), min(share, cap)
        if self.is_aimed and self._hunting_is_quicker(sizes, route) and self._hunt(sizes, hunt):
            return
        if share >= _WORTH_ROUTING:
            route = self._cheapen(sizes, self._route(sizes), share)
        if route.cost <= allowance:
            self._follow(sizes, route)
        elif share >= _MIN_HUNT and not self._hunt(sizes, hunt):
            left = self.executor.left
            if (
                route.scan is not None
                and share >= _WORTH_ROUTING
                and left < route.cost < _FAR_BEYOND * left
            ):
                self._follow(sizes, route, share)  # It cannot end, but may well meet the parity.

    def _hunting_is_quicker(self, sizes: Sizes, exact: Route) -> bool:
        if exact.cost < _MIN_HUNT:
            return False
        natural, eta = self.planner.margins.positive_rate, self.coverage.eta or 0.0
        rate = self.planner.tune(sizes, natural, eta, True)[1]
        # A scan meets the parity half way through, and is quicker still with a screen.
        return rate * min(exact.cost / 4, self.executor.left) > 1

    def _advance_after_find(
        self, sizes: Sizes, route: Route, share: float, allowance: float, out_of_reach: bool
    ) -> None:
        """As `_advance`, but thrifty where the search cannot be completed anyway."""
        executor, spent = self.executor, self.executor.spent
        route = self._cheapen(sizes, route, allowance)
        # Then a long proof of what hunts have already covered gains nothing.
        costly = out_of_reach and route.cost > _SMALL_SHARE * executor.budget
        if costly and not self.coverage.levels(sizes, executor.goal.cutoff):
            return
        # A weak short parity often precedes the true long one, but seldom the other way round.
        room = executor.left
        if out_of_reach and sizes.high <= len(executor.finds[0].support):
            room = _SHORTER_SHARE * executor.budget - spent
        if route.cost <= min(allowance, room):
            self._follow(sizes, route)
        elif route.cost <= room:
            self._hunt(sizes, share)
        elif self.small_share > _MIN_HUNT:
            self._hunt(sizes, min(share, self.small_share))
        else:
            self._hunt(sizes, share, _CLEARLY_LOWER * executor.best_error())
        if out_of_reach:
            self.small_share = max(0.0, self.small_share - (executor.spent - spent))

    def _exact_scan(self, sizes: Sizes) -> Route:
        if sizes.low < sizes.high or not self.planner.allows("scan"):
            return Route(math.inf)
        return Route(self.executor.scan_cost_left(Scan(sizes.high)), Scan(sizes.high))

    def _route(self, sizes: Sizes) -> Route:
        """Return the cheapest way to finish these sizes."""
        executor, exact = self.executor, self._exact_scan(sizes)
        if exact.cost < _FIRST_EFFORT:
            return exact
        routes = [self.planner.route(sizes, self.coverage.fits(sizes, executor.goal.cutoff))]
        routes += [
            Route(executor.scan_cost_left(begun), begun)
            for begun in executor.prefixes_done
            if (begun.size, begun.size) == sizes
        ]
        return min(routes, key=lambda route: route.cost)

    def _cheapen(self, sizes: Sizes, route: Route, limit: float) -> Route:
        """Scan short parities exactly where bounding their bias pays: rounds then count more."""
        while route.rounds and len(self.planner.biases) <= size_to_prove(sizes.high):
            short, best = len(self.planner.biases), self.executor.best
            cost = self.executor.scan_cost_left(Scan(short))
            if cost > min(limit, route.cost / 5, self.executor.left / 5):
                break
            self._follow(Sizes(short, short), Route(cost, Scan(short)))
            if self.executor.best != best or self._is_over():
                return Route(math.inf)
            route = self._route(sizes)
        return route

    def _follow(self, sizes: Sizes, route: Route, effort: float = math.inf) -> None:
        """Take a route, and close the sizes if nothing cuts it short."""
        if route.scan is not None and not self.executor.scan(route.scan, effort):
            return
        for plan, count in route.rounds:
            if plan.n_pivots and self.executor.space is None:
                self.executor.survey()  # The route assumed independent columns: plan again.
                return
            if self.executor.rounds(sizes, plan, count) < count or not self.planner.is_sound(plan):
                return
        self.coverage.close(sizes, exact=route.scan is not None and not route.scan.n_words)

    def _hunt(self, sizes: Sizes, effort: float, max_error: float = ANY_ERROR) -> bool:
        """Spend about `effort` on rounds, and tell whether any are worth running."""
        executor, planner = self.executor, self.planner
        levels = self.coverage.levels(sizes, executor.goal.cutoff, max_error)
        if not levels or self._is_over():
            return False
        effort, natural = min(effort, executor.left / 2 + _MIN_HUNT), planner.margins.positive_rate

        def too_hard(level: tuple[float, float], reach: float) -> bool:
            return planner.tune(sizes, natural, level[0], True)[1] * reach < 1

        eta = self.coverage.eta
        at_eta = next(
            (level for level in levels if eta is not None and level[0] >= eta), levels[-1]
        )
        if eta is not None and not too_hard(at_eta, executor.left):
            error, need = at_eta
        else:
            beyond = bisect.bisect(levels, False, key=lambda level: too_hard(level, effort))
            error, need = levels[max(0, beyond - 1)]
        plan, rate = planner.tune(sizes, natural, error, True)
        if rate * executor.left < 0.01:
            return False
        if plan.n_pivots and executor.space is None:
            if survey_cost(executor.sample) > _FINISHING_FACTOR * effort:
                return True
            executor.survey()
            return self._hunt(sizes, effort, max_error)
        cost = sum(planner.round_cost(sizes, plan)[:2])
        if cost <= 2 * effort:
            executor.rounds(sizes, plan, math.ceil(min(effort, need / rate) / cost))
        return True
