"""What a search will take, before it runs: rows, time and memory."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search.kernels import Margins, log_p_value, size_penalties
from sklearn_noisy.search.planning._coverage import Coverage
from sklearn_noisy.search.planning._planner import Planner, size_to_prove

_PLANNING_COST = 1e6  # for each range of sizes that is searched on its own
_MAX_ROWS = 2**50
_HUNTING_OVERHEAD = 1.7  # effort that the other sizes get meanwhile, and unlucky rounds


class Forecast(NamedTuple):
    """The main method of a search, its nominal cost, and the bytes that a worker needs."""

    method: str
    cost: float
    memory: float


def count_rows_needed(n_columns: int, r: int, eta: float, delta: float, alpha: float) -> int:
    """Return the rows with which a parity of uniform bits wins, but for a chance of `delta`.

    A third of `delta` each is for too many wrong labels, for lopsided classes, and for a wrong
    parity that fits by chance.
    """
    wanted = math.log(min(alpha, delta / 3)) - size_penalties(n_columns, r)[-1]

    def suffices(n_rows: int) -> bool:
        wrong = math.ceil(special.bdtrik(1 - delta / 3, n_rows, eta)) if eta and n_rows else 0
        fewer = n_rows / 2 + special.ndtri(delta / 6) * math.sqrt(n_rows) / 2
        if fewer <= 0 or 2 * wrong >= n_rows:
            return False
        margins, error = Margins(n_rows - fewer, fewer, 1.0), wrong / n_rows
        return log_p_value(margins, error * (n_rows - fewer), (1 - error) * fewer, wanted) <= wanted

    most = 16
    while most < _MAX_ROWS and not suffices(most):
        most *= 2
    return bisect.bisect(range(most), False, key=suffices)


def forecast(planner: Planner, r: int, eta: float, alpha: float, stop: str) -> Forecast:
    """Price the search for a parity of `r` bits whose labels are wrong at rate `eta`."""
    margins, natural = planner.margins, planner.margins.positive_rate
    penalties = size_penalties(planner.n_columns, r)
    coverage = Coverage(planner, penalties, eta)
    largest = coverage.open[-1]

    plan, rate = planner.tune(largest, natural, eta, True)
    memory = planner.round_cost(largest, plan)[2] if rate else 0.0
    hunt = _HUNTING_OVERHEAD / rate if rate else math.inf

    # The parity's own share of ones follows from the labels' share and the noise.
    ones = margins.n_effective / margins.scale * np.clip((natural - eta) / (1 - 2 * eta), 0, 1)
    ones0, ones1 = min(ones * eta, margins.negatives), min(ones * (1 - eta), margins.positives)
    cutoff = min(math.log(alpha), penalties[-1] + log_p_value(margins, ones0, ones1, 0.0))
    # Among dependent columns some longer parity is constant, which bounds nothing.
    provable = size_to_prove(min(r, 9 if planner.elimination_is_sound else 6))
    planner.biases += [planner.typical_bias()] * provable
    if stop == "first":
        route = planner.route(largest, coverage.fits(largest, math.log(alpha)))
        options = [Forecast(plan.method, hunt, memory), Forecast(route.method, route.cost, memory)]
    else:
        routes = [planner.route(sizes, coverage.fits(sizes, cutoff)) for sizes in coverage.open]
        main = max(routes, key=lambda route: route.cost)
        # Elimination for the main size does most of the work of elimination for the others.
        shares = (0.3 if way is not main and way.method == "elimination" else 1 for way in routes)
        proof = sum(share * route.cost for share, route in zip(shares, routes, strict=True))
        options = [
            Forecast(main.method, proof + min(hunt, proof / 2), memory if main.rounds else 0)
        ]
    planning = _PLANNING_COST * len(coverage.open)
    options = [option._replace(cost=option.cost + planning) for option in options]
    if math.isfinite(planner.transform_cost()):
        options.append(Forecast("transform", planner.transform_cost(), 8 * 2**planner.n_columns))
    return min(options, key=lambda option: option.cost)
