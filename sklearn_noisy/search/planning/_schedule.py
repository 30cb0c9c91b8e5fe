"""The order in which a search spends its effort: a function from its state to its next step.

The search sweeps over the sizes with ever more effort. A size that can be ruled out for about the
effort of the sweep is *finished*. Any other gets a *hunt*: a try, with no proof, at the highest
error rate at which that effort has a fair chance. So cheap things come first, whatever is true.
"""

import bisect
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import Bkw
from sklearn_noisy.search.planning._bounds import max_training_error, size_to_prove
from sklearn_noisy.search.planning._planner import Planner, total_cost
from sklearn_noisy.search.planning._steps import Batches, Scan, Sizes, Step, Survey

_FIRST_EFFORT = 5e5
_HEAD_START = 24  # for a search that is aimed: turning to another size takes a millisecond
_GROWTH = 3
_FOR_OTHER_SIZES = 0.25  # of what the likeliest size gets; half as much if the search is aimed
_FOR_OTHER_SCANS = 2  # times what the likeliest size gets
_FAR_BEYOND = 100  # times the budget
_MIN_HUNT = 3e5  # Planning a smaller one would cost more than running it.
_FINISHING_FACTOR = 6  # A size is finished once that costs at most this many hunts,
_SCANNING_FACTOR = 18  # or this many if no proof beats a scan, which meets the parity as it goes,
_RANKING_FACTOR = 400  # or this many if it must rank insignificant parities, whatever hunts find.
_MISJUDGED = 4  # A hunt aims lower if it is this much slower than it promised, as on sparse bits.
_LEAST_CHANCE = 0.01  # A hunt must have this much, were it given all that is left.
_WORTH_ROUTING = 5e6  # Before a find, smaller efforts only hunt: planning would cost as much.
_STRONG_ERROR = 0.25  # A better parity than this is unlikely, so the proof starts at once.
_IMPLAUSIBLE = 1e-5  # A first find must not be too noisy to be the parity that `eta` describes.
# After a find, if the end is out of reach, these fractions of the budget go to
_FOR_UNFINISHABLE = 0.02  # sizes that cannot be finished,
_FOR_SHORTER = 0.25  # and sizes up to the find's.
_CLEARLY_LOWER = 2 / 3  # Error rates this far below a find's are hunted with the whole budget.


class Best(NamedTuple):
    """The best parity so far."""

    score: float
    size: int
    error: float


class State(NamedTuple):
    """Where a search stands. The planner's ledger holds what it has proved."""

    planner: Planner
    stop_at_first: bool
    budget: float
    spent: float = 0.0
    best: Best | None = None

    @property
    def left(self) -> float:
        return self.budget - self.spent

    @property
    def is_aimed(self) -> bool:
        """Tell whether there is a noise rate to go straight for, and no proof to follow."""
        return self.stop_at_first and self.planner.ledger.eta is not None

    @property
    def has_enough(self) -> bool:
        """Tell whether the search has all that was asked for."""
        ledger = self.planner.ledger
        if not self.stop_at_first or self.best is None or not ledger.open:
            return not ledger.open
        n_rows = ledger.table.margins.n_effective
        return self.best.error <= max_training_error(ledger.eta, n_rows, _IMPLAUSIBLE)


class Sweep(NamedTuple):
    """A search's place in its sweep. All but the routes are as they were when that began."""

    effort: float = 0.0
    waiting: tuple[Sizes, ...] = ()
    n_sizes: int = 0
    spent: float = 0.0
    best: Best | None = None
    ahead: float = math.inf  # After a find the end is in sight, and this is its cost.
    out_of_reach_since: float | None = None  # the effort spent when it first exceeded what is left
    routes: Mapping[Sizes, Step] = MappingProxyType({})  # after a find, those that have been priced
    priced_at: float = 0.0  # the effort spent by then: later work may have covered part of them


def next_step(state: State, sweep: Sweep) -> tuple[Step | None, Sweep]:
    """Return what to do next, or None to stop, and the sweep to pass in afterwards."""
    planner, ledger = state.planner, state.planner.ledger
    if Sizes(1, 1) in ledger.open:  # However small the budget is
        first = (
            planner.transform() if planner.algorithm == "transform" else planner.rest_of(Scan(1))
        )
        return first, sweep
    if state.has_enough or state.left <= 0:
        return None, sweep
    while True:
        if not sweep.waiting or state.best != sweep.best:
            if state.spent == sweep.spent and sweep.effort > _FAR_BEYOND * state.budget:
                return None, sweep
            sweep = _begin_sweep(state, sweep)
            if _transform_pays(state, sweep.effort):
                return planner.transform(), sweep
        sizes = sweep.waiting[0]
        if sweep.routes and sizes in ledger.open:
            sweep = _with_route(state, sweep, sizes)
        step = _take_turn(state, sweep, sizes) if sizes in ledger.open else None
        if step is not None and ledger.space is None and any(p.n_pivots for p in step.plans):
            step = Step(Survey(), planner.costs.survey())  # The plan took the rank for granted.
        if step is None or not _prepares(step, sizes):
            sweep = sweep._replace(waiting=sweep.waiting[1:])
        if step is not None:
            return step, sweep


def _prepares(step: Step, sizes: Sizes) -> bool:
    """Tell whether a step only learns about the table, after which the turn is planned anew."""
    work = step.work
    return isinstance(work, Survey) or (isinstance(work, Scan) and work.size < sizes.low)


def _begin_sweep(state: State, last: Sweep) -> Sweep:
    planner, effort = state.planner, last.effort or _FIRST_EFFORT * (_HEAD_START**state.is_aimed)
    if last.effort and state.best == last.best:
        effort *= _GROWTH**2 if state.spent == last.spent else _GROWTH
    order = tuple(planner.ledger.open)
    sweep = Sweep(effort, order, len(order), state.spent, state.best)
    # A single bit that is too noisy for `eta` must not hold up the first hunt of an aimed search.
    if state.best is not None and (last.effort or not state.is_aimed):
        sweep = _look_ahead(state, sweep._replace(routes=last.routes, priced_at=last.priced_at))
        if sweep.ahead > state.left:
            sweep = sweep._replace(out_of_reach_since=last.out_of_reach_since or state.spent)
        elif state.best.error < _STRONG_ERROR:  # Pivots for long parities cover shorter ones too.
            return sweep._replace(effort=max(effort, sweep.ahead), waiting=order[::-1])
    if state.is_aimed:  # A find in the likeliest size spares the planning of the others.
        likeliest = _likeliest_size(state)
        order = tuple(sorted(order, key=lambda sizes: (sizes.low > likeliest, -sizes.low)))
    return sweep._replace(waiting=order)


def _look_ahead(state: State, sweep: Sweep) -> Sweep:
    """Price the waiting sizes, or just enough of them to show that the end is out of reach."""
    routes = []
    for sizes in sweep.waiting:
        sweep = _with_route(state, sweep, sizes)
        routes.append(sweep.routes[sizes])
        if total_cost(routes) > state.left:
            break
    return sweep._replace(ahead=total_cost(routes))


def _with_route(state: State, sweep: Sweep, sizes: Sizes) -> Sweep:
    """Return the sweep with a route for these sizes that is up to date."""
    routes = sweep.routes if sweep.priced_at == state.spent else {}
    route = routes.get(sizes) or _route(state, sizes, state.left)
    return sweep._replace(routes={**routes, sizes: route}, priced_at=state.spent)


def _likeliest_size(state: State) -> int:
    """Return the size that most parities have."""
    ledger = state.planner.ledger
    return min(ledger.max_size, (ledger.table.n_columns + 1) // 2)


def _transform_pays(state: State, effort: float) -> bool:
    planner, cost = state.planner, state.planner.transform().cost
    if cost > min(max(_FINISHING_FACTOR * effort, state.spent), state.left):
        return False
    return cost < sum(planner.costs.scan(Scan(sizes.high)) for sizes in planner.ledger.open)


def _take_turn(state: State, sweep: Sweep, sizes: Sizes) -> Step | None:
    """Finish these sizes if that is affordable, or else hunt in them."""
    # The likeliest size gets most of the effort. The others' fractions shrink more slowly than
    # their number grows, as a large `r` says little about the size.
    fraction = 1.0
    if not sizes.low <= _likeliest_size(state) <= sizes.high:
        fraction = _FOR_OTHER_SIZES / (1 + state.is_aimed) / max(1, sweep.n_sizes - 1) ** 0.7
    effort = sweep.effort * fraction
    allowance = _FINISHING_FACTOR * (sweep.effort if sweep.routes else effort)
    if state.spent > state.budget / 10:  # Hunts must not crowd out what can be done.
        allowance = max(allowance, state.spent)
    allowance = min(allowance, state.left)
    if sweep.routes:
        return _turn_after_find(state, sweep, sizes, sweep.routes[sizes], effort, allowance)
    # As the budget runs out, the hunts keep their proportions.
    hunted = min(effort, fraction * state.left / 2 + _MIN_HUNT)
    longest_scan = _SCANNING_FACTOR * effort
    if fraction < 1:  # A find in the likeliest size would make this scan needless.
        longest_scan = min(longest_scan, _FOR_OTHER_SCANS * sweep.effort)
    return _turn_before_find(state, sizes, effort, hunted, allowance, longest_scan)


def _turn_before_find(
    state: State, sizes: Sizes, effort: float, hunted: float, allowance: float, longest_scan: float
) -> Step | None:
    """Finish these sizes for up to `allowance`, or hunt for `hunted`, or scan on for `effort`.

    If no route beats a scan, that may cost up to `longest_scan`.
    """
    route = state.planner.exact_scan(sizes)
    hunts_first = state.is_aimed and _hunting_is_quicker(state, sizes, route, hunted)
    if hunts_first and (hunt := _hunt(state, sizes, hunted)):
        return hunt
    may_scan = effort > _FIRST_EFFORT and route.cost <= min(longest_scan, state.left)
    if effort >= _WORTH_ROUTING or (may_scan and route.cost > allowance):
        route = _route(state, sizes, allowance)
        if bias_scan := _bias_scan(state, sizes, route, effort):
            return bias_scan
    if route.cost <= allowance or (may_scan and isinstance(route.work, Scan)):
        return route
    if hunt := _hunt(state, sizes, hunted):
        return hunt
    too_long = state.left < route.cost < _FAR_BEYOND * state.left
    if too_long and effort >= _WORTH_ROUTING and isinstance(route.work, Scan):
        return route._replace(cost=effort)  # It cannot end, but may well meet the parity.
    return None


def _hunting_is_quicker(state: State, sizes: Sizes, exact: Step, effort: float) -> bool:
    if min(exact.cost, effort) < _MIN_HUNT:
        return False
    # A scan meets the parity half way through, and is quicker still with a screen.
    planner, min_rate = state.planner, 1 / min(exact.cost / 4, state.left)
    return planner.quickest(sizes, planner.ledger.eta or 0.0, min_rate).rate > min_rate


def _turn_after_find(
    state: State, sweep: Sweep, sizes: Sizes, route: Step, effort: float, allowance: float
) -> Step | None:
    """Take a turn, thriftily if the search cannot be completed anyway."""
    planner, best, since = state.planner, state.best, sweep.out_of_reach_since
    if bias_scan := _bias_scan(state, sizes, route, allowance):
        return bias_scan
    if since is None or best is None:
        if isinstance(route.work, Scan):
            factor = _RANKING_FACTOR if planner.ledger.cutoff > 0 else _SCANNING_FACTOR
            allowance = max(allowance, factor * sweep.effort)
        return route if route.cost <= allowance else _hunt(state, sizes, effort)
    # A long proof of what hunts have already covered gains nothing.
    small = _FOR_UNFINISHABLE * state.budget
    if route.cost > small and not planner.ledger.unhunted(sizes, planner.hunted_errors, ANY_ERROR):
        return None
    # A weak short parity often precedes the true long one, but seldom the other way round.
    room = _FOR_SHORTER * state.budget - state.spent if sizes.high <= best.size else state.left
    if route.cost <= room:
        return route if route.cost <= allowance else _hunt(state, sizes, effort)
    if since + small - state.spent > _MIN_HUNT:
        return _hunt(state, sizes, min(effort, since + small - state.spent))
    return _hunt(state, sizes, effort, _CLEARLY_LOWER * best.error)


def _route(state: State, sizes: Sizes, limit: float) -> Step:
    """Return the cheapest route, unless it would exceed `limit` even after a bias scan."""
    return state.planner.route(sizes, limit * _most_splits(sizes))


def _most_splits(sizes: Sizes) -> int:
    """Return the most by which bounding the bias can cheapen a route."""
    return math.comb(sizes.high, sizes.high // 2) if size_to_prove(sizes.high) else 1


def _bias_scan(state: State, sizes: Sizes, route: Step, limit: float) -> Step | None:
    """Return an exact scan of short parities, if bounding their bias pays: rounds count more."""
    size = len(state.planner.ledger.biases)
    if not route.plans or route.method == "decoding" or size > size_to_prove(sizes.high):
        return None
    if route.cost > _most_splits(sizes) * state.left:
        return None
    step = state.planner.rest_of(Scan(size))
    return step if step.cost <= min(limit, route.cost / 5, state.left / 5) else None


def _hunt(state: State, sizes: Sizes, effort: float, max_error: float = ANY_ERROR) -> Step | None:
    """Return a hunt of about this effort, if any is worth it."""
    planner, ledger = state.planner, state.planner.ledger
    levels = ledger.unhunted(sizes, planner.hunted_errors, max_error) if effort >= _MIN_HUNT else []
    if not levels:
        return None
    effort, eta = min(effort, state.left / 2 + _MIN_HUNT), ledger.eta

    def looks_too_hard(level: tuple[float, float]) -> bool:
        return planner.guess_rate(sizes, level[0]) * effort < 1

    def too_hard(level: tuple[float, float], reach: float) -> bool:
        return planner.quickest(sizes, level[0], 1 / reach).rate * reach < 1

    error, lack = next((level for level in levels if level[0] >= (eta or 0.0)), levels[-1])
    if eta is None or too_hard((error, lack), state.left):
        in_reach = reversed(levels[: bisect.bisect(levels, False, key=looks_too_hard)])
        confirmed = (level for level in in_reach if not too_hard(level, _MISJUDGED * effort))
        error, lack = next(confirmed, levels[0])
    plan, cost, rate = planner.quickest(sizes, error, _LEAST_CHANCE / state.left)
    if rate * state.left < _LEAST_CHANCE or cost > min(_FINISHING_FACTOR * effort, state.left):
        return None
    if isinstance(plan, Bkw):
        return Step(plan, cost)
    if plan.n_pivots and not ledger.space and planner.costs.survey() > _FINISHING_FACTOR * effort:
        return None
    count = math.ceil(min(effort, lack / rate) / cost)
    return Step(Batches(sizes, ((plan, count),), is_proof=False), count * cost)
