"""What a search will take: rows, time and memory."""

import bisect
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search.kernels import (
    BkwPlan,
    ColumnSpace,
    Margins,
    Reals,
    log_p_value,
    size_penalties,
)
from sklearn_noisy.search.planning._bkw_tuning import bkw_bytes_a_row
from sklearn_noisy.search.planning._bounds import MAX_BIAS_SIZE, size_to_scan
from sklearn_noisy.search.planning._costs import CostModel
from sklearn_noisy.search.planning._ledger import Ledger
from sklearn_noisy.search.planning._planner import Planner
from sklearn_noisy.search.planning._proofs import cheapest_proof
from sklearn_noisy.search.planning._steps import Sizes

_MAX_ROWS = 2**50
_PLANNING_COST = 1e6  # for each range of sizes, though it never outweighs the work that is planned
_HUNTING_OVERHEAD = 1.7  # for the effort that the other sizes get meanwhile, and for unlucky rounds
_MAX_UNBIASED_SIZE = 2  # Among dependent columns some longer parity is constant.


class Forecast(NamedTuple):
    """The main method of a search, its effort, and the bytes that a worker needs."""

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
    while not suffices(most):
        most *= 2
        if most > _MAX_ROWS:
            raise ValueError(f"eta={eta} is so close to 0.5 that over 10**15 rows would be needed.")
    return bisect.bisect(range(most), False, key=suffices)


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
    table = costs.table
    ledger = Ledger(table, size_penalties(table.n_columns, r), math.log(alpha), eta, delta)
    _imagine_first_steps(ledger, costs, space)
    if stop == "best":
        ledger.record_cutoff(ledger.penalties[-1] + _expected_log_p(table.margins, eta))
    planner, largest = Planner(costs, ledger, algorithm), ledger.open[-1]
    hunt = _forecast_hunt(planner, largest, eta)
    # A parity that could not be significant on so few rows ends no search.
    if stop == "first" and ledger.wanted_errors(largest).size:
        proof = _forecast_proofs(planner, [largest])
        best = hunt if hunt.cost < proof.cost else proof
    else:
        proof = _forecast_proofs(planner, ledger.open[::-1])
        best = proof._replace(cost=proof.cost + min(hunt.cost, proof.cost / 2))
    if best.cost == math.inf:
        best = best._replace(method=hunt.method)
    best = best._replace(cost=best.cost + min(_PLANNING_COST * len(ledger.open), best.cost))
    transform = Forecast("transform", planner.transform().cost, 8 * 2**table.n_columns)
    return transform if transform.cost < best.cost else best


def _forecast_hunt(planner: Planner, sizes: Sizes, eta: float) -> Forecast:
    costs, (plan, cost, rate) = planner.costs, planner.quickest(sizes, eta)
    if isinstance(plan, BkwPlan):
        rows = plan.n_rows * bkw_bytes_a_row(costs.table.n_columns, plan.n_stages)
        return Forecast("bkw", _HUNTING_OVERHEAD * cost, rows + 16 * 2**plan.last_bits)
    if not rate:
        return Forecast("scan" if planner.algorithm == "auto" else planner.algorithm, math.inf, 0.0)
    memory = costs.for_rounds(sizes, plan).round(plan).memory
    return Forecast(plan.method, _HUNTING_OVERHEAD / rate, memory)


def _forecast_proofs(planner: Planner, ranges: list[Sizes]) -> Forecast:
    """Price the proofs in this order. Their rounds are recorded, as they serve later sizes too."""
    by_method: defaultdict[str, float] = defaultdict(float)
    memory = 0.0
    for sizes in ranges:
        proof = cheapest_proof(planner, sizes)
        by_method[proof.method] += proof.cost
        for plan, count in proof.round_counts:
            planner.ledger.record_rounds(plan, count, lacked_rank=False)
            memory = max(memory, float(planner.costs.for_rounds(sizes, plan).round(plan).memory))
    return Forecast(max(by_method, key=by_method.__getitem__), sum(by_method.values()), memory)


def _imagine_first_steps(ledger: Ledger, costs: CostModel, space: ColumnSpace | None) -> None:
    """Record what a search learns early on, the rank and the biases, but leave all sizes open."""
    if space is not None:
        ledger.record_column_space(space)
    n_scanned = size_to_scan(min(ledger.max_size, MAX_BIAS_SIZE))
    if not ledger.pivots_count:
        n_scanned = min(n_scanned, _MAX_UNBIASED_SIZE)
    ledger.biases += [_guess_bias(costs)] * n_scanned


def _guess_bias(costs: CostModel) -> Reals:
    """Guess the largest bias, in each class, that an exact scan of all pairs would see."""
    margins = costs.table.margins
    by_chance = np.sqrt(np.log(costs.table.n_columns + 1) / margins.scale / np.array(margins[:2]))
    if costs.pilot_errors is None:
        return by_chance
    return np.maximum(by_chance, np.abs(costs.pilot_errors(2) - 0.5).max(axis=1))


def _expected_log_p(margins: Margins, eta: float) -> float:
    """Return the log p-value of a parity whose labels are wrong at rate `eta`."""
    # The fraction of rows on which it is 1 follows from that of the labels and the noise.
    fraction = np.clip((margins.positive_rate - eta) / (1 - 2 * eta), 0, 1)
    ones = (margins.negatives + margins.positives) * fraction
    ones0, ones1 = min(ones * eta, margins.negatives), min(ones * (1 - eta), margins.positives)
    return log_p_value(margins, ones0, ones1, 0.0)
