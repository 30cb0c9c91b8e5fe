"""What a search will take: rows, time and memory."""

import bisect
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._bits import count_words
from sklearn_noisy.search.kernels import (
    Bkw,
    ColumnSpace,
    Margins,
    Reals,
    log_p_value,
    size_penalties,
)
from sklearn_noisy.search.planning._bounds import size_to_prove
from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._ledger import Ledger, Table
from sklearn_noisy.search.planning._planner import Planner, total_cost
from sklearn_noisy.search.planning._steps import Batches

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


def uniform_cost_model(n_rows: int, n_columns: int) -> CostModel:
    """Return the cost model for uniform bits and balanced labels."""
    margins = Margins(float(n_rows // 2), float(n_rows - n_rows // 2), 1.0)
    return CostModel(Table(n_columns, n_rows, n_rows // 64 + 1, margins, (1, 1)))


def forecast(
    costs: CostModel,
    space: ColumnSpace | None,
    r: int,
    eta: float,
    *,
    alpha: float,
    delta: float,
    stop: str,
    algorithm: str,
) -> Forecast:
    """Price the search for a parity of `r` bits whose labels are wrong at rate `eta`."""
    ledger = _imagine_ledger(costs, space, r, eta, alpha, delta, found=stop == "best")
    planner, largest = Planner(costs, ledger, algorithm), ledger.open[-1]
    plan, cost, rate = planner.quickest(largest, eta)
    hunt = Forecast("scan", math.inf, 0.0)
    if isinstance(plan, Bkw):
        rows = plan.n_rows * (3 + (plan.n_levels + 2) * count_words(costs.table.n_columns + 1))
        hunt = Forecast("bkw", _HUNTING_OVERHEAD * cost, 8 * (rows + 2 * 2**plan.last_bits))
    elif rate:
        hunt = Forecast(
            plan.method, _HUNTING_OVERHEAD / rate, costs.rounds(largest, plan).round(plan).memory
        )

    by_method: defaultdict[str, float] = defaultdict(float)
    memory = 0.0
    # A parity that could not be significant on so few rows ends no search.
    ends_early = stop == "first" and ledger.fits(largest).size > 0
    for sizes in [largest] if ends_early else reversed(ledger.open):
        route = planner.route(sizes)
        by_method[route.method] += route.cost
        for rounds, count in route.work.counts if isinstance(route.work, Batches) else ():
            ledger.record_rounds(rounds, count, lacked_rank=False)  # They serve other sizes too.
            memory = max(memory, costs.rounds(sizes, rounds).round(rounds).memory)
    main, proof = max(by_method, key=by_method.__getitem__), sum(by_method.values())
    if not ends_early:
        proof += min(hunt.cost, proof / 2)
    best = Forecast(main if proof < math.inf else hunt.method, proof, float(memory))
    if ends_early and hunt.cost < proof:
        best = hunt
    best = best._replace(cost=best.cost + _PLANNING_COST * min(len(ledger.open), best.cost / 1e6))
    transform = Forecast("transform", planner.transform().cost, 8 * 2**costs.table.n_columns)
    return transform if transform.cost < best.cost else best


def _imagine_ledger(
    costs: CostModel,
    space: ColumnSpace | None,
    r: int,
    eta: float,
    alpha: float,
    delta: float,
    found: bool,
) -> Ledger:
    """Return a ledger that knows what a search learns early on, with all sizes still open."""
    table, margins = costs.table, costs.table.margins
    ledger = Ledger(table, size_penalties(table.n_columns, r), math.log(alpha), eta, delta)
    if space is not None:
        ledger.record_survey(space)
    if found:  # The parity's own fraction of ones follows from the labels' and the noise.
        fraction = np.clip((margins.positive_rate - eta) / (1 - 2 * eta), 0, 1)
        ones = (margins.negatives + margins.positives) * fraction
        ones0, ones1 = min(ones * eta, margins.negatives), min(ones * (1 - eta), margins.positives)
        ledger.record_cutoff(ledger.penalties[-1] + log_p_value(margins, ones0, ones1, 0.0))
    # Among dependent columns some longer parity is constant, which bounds nothing.
    provable = size_to_prove(min(r, 9 if ledger.pivots_count else 6))
    ledger.biases += [_guess_bias(costs)] * provable
    return ledger


def _guess_bias(costs: CostModel) -> Reals:
    """Guess the largest bias, in each class, that an exact scan of all pairs would see."""
    margins = costs.table.margins
    by_chance = np.sqrt(np.log(costs.table.n_columns + 1) / margins.scale / np.array(margins[:2]))
    if costs.pilot is None:
        return by_chance
    return np.maximum(by_chance, np.abs(costs.pilot(2) - 0.5).max(axis=1))


def cost_to_complete(planner: Planner) -> float:
    """Return the cost of ruling out all that the ledger leaves open."""
    routes, transform = [], planner.transform().cost
    for sizes in reversed(planner.ledger.open):
        routes.append(planner.route(sizes))
        if routes[-1].cost == math.inf:
            break
    return min(transform, total_cost(routes))
