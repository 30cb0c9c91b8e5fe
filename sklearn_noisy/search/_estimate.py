"""What a search will take, before it runs: rows, time and memory."""

import bisect
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search._coverage import Coverage
from sklearn_noisy.search._planner import Planner
from sklearn_noisy.search._significance import Margins, log_p_value, size_penalties

_MAX_ROWS = 2**50
_HUNTING_OVERHEAD = 1.7  # effort that the other sizes get meanwhile, and unlucky rounds


class Forecast(NamedTuple):
    """The main method of a search, its nominal cost, and the bytes that a worker needs."""

    method: str
    cost: float
    memory: float


def count_rows_needed(n_columns: int, r: int, eta: float, delta: float, alpha: float) -> int:
    """Return the rows with which a parity of uniform bits wins, but for a chance of `delta`.

    Half of `delta` is for too many wrong labels, and half for a wrong parity that fits by chance.
    """
    wanted = math.log(min(alpha, delta / 2)) - size_penalties(n_columns, r)[-1]

    def suffices(n_rows: int) -> bool:
        wrong = math.ceil(special.bdtrik(1 - delta / 2, n_rows, eta)) if eta and n_rows else 0
        margins = Margins(n_rows / 2, n_rows / 2, 1.0)
        fits = 2 * wrong < n_rows
        return fits and log_p_value(margins, wrong / 2, (n_rows - wrong) / 2, wanted) <= wanted

    most = 16
    while most < _MAX_ROWS and not suffices(most):
        most *= 2
    return bisect.bisect(range(most), False, key=suffices)


def forecast(planner: Planner, r: int, eta: float, alpha: float, stop: str) -> Forecast:
    """Price the search for a parity of `r` bits whose labels are wrong at rate `eta`."""
    margins, natural = planner.margins, planner.margins.positive_share
    penalties = size_penalties(planner.n_columns, r)
    coverage = Coverage(planner, penalties, eta)
    largest = coverage.open[-1]

    plan, rate = planner.tune(largest, natural, eta, True)
    memory = planner.round_cost(largest, plan)[2] if rate else 0.0
    hunt = _HUNTING_OVERHEAD / rate if rate else math.inf

    # The parity's own share of ones follows from the labels' share and the noise.
    ones = margins.n_effective / margins.scale * np.clip((natural - eta) / (1 - 2 * eta), 0, 1)
    ones0, ones1 = min(ones * eta, margins.negatives), min(ones * (1 - eta), margins.positives)
    bar = min(math.log(alpha), penalties[-1] + log_p_value(margins, ones0, ones1, 0.0))
    planner.leans += [planner.typical_lean()] * 2
    costs: Counter[str] = Counter()
    for sizes in coverage.open if stop == "best" else [largest]:
        route = planner.route(
            sizes, coverage.fits(sizes, bar if stop == "best" else math.log(alpha))
        )
        costs[route.method] += min(route.cost, 1e300)  # type: ignore[assignment]
    if stop == "first" and hunt < costs.total():
        options = [Forecast(plan.method, hunt, memory)]
    else:
        main = costs.most_common(1)[0][0]
        options = [Forecast(main, costs.total(), memory if main != "scan" else 0.0)]
    options.append(
        Forecast("transform", planner.transform_cost(), 8.0 * 2 ** min(planner.n_columns, 64))
    )
    return min(options, key=lambda option: option.cost)
