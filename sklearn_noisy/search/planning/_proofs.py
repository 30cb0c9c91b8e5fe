"""Proofs: the cheapest work after which the ledger should rule some sizes out."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from sklearn_noisy.search.kernels import Reals, RoundPlan
from sklearn_noisy.search.planning._bounds import hazard, size_to_scan
from sklearn_noisy.search.planning._planner import Planner
from sklearn_noisy.search.planning._steps import IMPOSSIBLE, Rounds, Scan, Sizes, Step
from sklearn_noisy.search.planning._table import mean_of_draws
from sklearn_noisy.search.planning._tuning import RatedPlan

_QUICK_SCAN = 1.5e6  # A quicker scan takes no longer than planning anything else.
_MAX_COST = 1e18  # thirty years
_ONE_SIDED_RATES = 0.125, 0.875  # the positive rates of rounds that favour one class
_NEARLY_BALANCED = 0.05  # Classes within this of half the weight are drawn in their own proportion.
_ONE_SIDED_OVERHEAD = 1e6  # Such rounds are planned only if they may save this much.
_ERROR_STEP = 1.04  # Proofs are tuned for powers of this, so that sizes can share plans.
_RETUNING_LOSS = 1.5  # A plan is tuned anew for other draws only if it does this much worse there.
# The efforts to try for one-sided rounds, as fractions of the most that any plan could need
_EFFORT_GRID = np.array([0, 0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.75, 1.001])
_MAX_BIAS_SCAN = 1 / 5  # of the proof that it is to cheapen, and of what the budget has left


def cheapest_proof(planner: Planner, sizes: Sizes, limit: float = math.inf) -> Step:
    """Return the cheapest step that rules these sizes out.

    Rounds are not looked into if they would cost over `limit`, even after a `bias_scan`.
    """
    exact = planner.exact_scan(sizes)
    if exact.cost < _QUICK_SCAN:
        return exact
    if not planner.ledger.shortfall(sizes).any():
        return Step(Rounds(sizes, (), is_proof=True), 0.0)
    proofs = [exact]
    if exact is not IMPOSSIBLE:
        proofs += map(planner.rest_of, planner.ledger.screens(sizes))
    limit = min(limit * _most_saved_by_bias_scan(sizes), *(proof.cost for proof in proofs))
    proofs.append(_proof_by_rounds(planner, sizes, limit))
    return min(proofs, key=lambda proof: proof.cost)


def bias_scan(
    planner: Planner, sizes: Sizes, proof: Step, limit: float, left: float
) -> Step | None:
    """Return an exact scan of short parities, up to `limit`, if it would cheapen a proof.

    Once they are known to be nearly unbiased, more of a parity's partitions count in each round.
    """
    size = len(planner.ledger.biases)
    if not proof.round_counts or proof.method == "decoding" or size > size_to_scan(sizes.high):
        return None
    if proof.cost > _most_saved_by_bias_scan(sizes) * left:
        return None
    scan = planner.rest_of(Scan(size))
    return scan if scan.cost <= min(limit, _MAX_BIAS_SCAN * min(proof.cost, left)) else None


def _most_saved_by_bias_scan(sizes: Sizes) -> int:
    """Return the most that a bias scan can divide a proof's cost by: the number of partitions."""
    return math.comb(sizes.high, sizes.high // 2) if size_to_scan(sizes.high) else 1


def total_cost(proofs: Iterable[Step]) -> float:
    """Return the cost of all these proofs. Decoding for one size serves every other."""
    proofs = list(proofs)
    decoding = max((proof.cost for proof in proofs if proof.method == "decoding"), default=0.0)
    return decoding + sum(proof.cost for proof in proofs if proof.method != "decoding")


def cost_to_complete(planner: Planner) -> float:
    """Return the cost of ruling out all that the ledger leaves open."""
    proofs = []
    for sizes in reversed(planner.ledger.open):
        proofs.append(cheapest_proof(planner, sizes))
        if proofs[-1].cost == math.inf:
            break
    return min(planner.transform().cost, total_cost(proofs))


def _proof_by_rounds(planner: Planner, sizes: Sizes, limit: float) -> Step:
    """Make up the ledger's shortfall with rounds that draw from both classes or favour one.

    A parity that is seldom 1 can be significant with nearly half of all labels wrong, but then it
    is almost always right in one class. Drawing mostly from that class meets it cheaply.
    """
    ledger, shortfall = planner.ledger, planner.ledger.shortfall(sizes)
    class_errors, missing = ledger.wanted_errors(sizes)[:, shortfall > 0], shortfall[shortfall > 0]
    natural = ledger.table.margins.positive_rate
    positive_rates = natural if abs(natural - 0.5) < _NEARLY_BALANCED else 0.5, *_ONE_SIDED_RATES
    drawn_errors = np.array([mean_of_draws(class_errors, rate) for rate in positive_rates])
    # All plans are tuned for the parity that is hardest even with the draws that suit it best.
    hardest = drawn_errors.min(axis=0).argmax()
    error, min_rate = _round_error(drawn_errors[:, hardest].min()), missing[hardest] / limit
    balanced = planner.best_rounds(sizes, positive_rates[0], error, min_rate)
    plans, costs, rates = [], [], []
    for positive_rate in positive_rates:
        plan, cost, rate = _with_positive_rate(planner, sizes, balanced, positive_rate, error)
        if rate * _RETUNING_LOSS <= balanced.rate:
            plan, cost, rate = planner.best_rounds(sizes, positive_rate, error, min_rate)
        if isinstance(plan, RoundPlan) and rate > 0:
            plans.append(plan)
            costs.append(cost)
            rates.append(ledger.wanted_hazard(sizes, plan)[shortfall > 0] / cost)
            least_cost = missing[hardest] / rate  # of any proof, whatever its draws
            if (rates[0] * (least_cost + _ONE_SIDED_OVERHEAD) > missing).all():
                break
    if not plans:
        return IMPOSSIBLE
    efforts = _divide_effort(np.array(rates), missing)
    if efforts.sum() > _MAX_COST:
        return IMPOSSIBLE
    counts = np.ceil(efforts / costs * (1 + 1e-9))  # Rounding must not leave the proof short.
    needed = tuple((plan, int(n)) for plan, n in zip(plans, counts, strict=True) if n)
    return Step(Rounds(sizes, needed, is_proof=True), float(counts @ costs))


def _round_error(error: float) -> float:
    return min(0.5, _ERROR_STEP ** round(math.log(error, _ERROR_STEP))) if error else 0.0


def _with_positive_rate(
    planner: Planner, sizes: Sizes, rated: RatedPlan, positive_rate: float, error: float
) -> RatedPlan:
    """Return the same rounds on rows that are drawn from class 1 at another rate."""
    plan = rated.plan
    if not isinstance(plan, RoundPlan) or not rated.rate or plan.positive_rate == positive_rate:
        return rated
    plan = plan._replace(positive_rate=positive_rate)
    cost = float(planner.costs.for_rounds(sizes, plan).round(plan).total)
    chance = hazard(planner.ledger.assumptions(positive_rate), sizes, plan, error)
    return RatedPlan(plan, cost, float(chance) / cost)


def _divide_effort(rates: Reals, missing: Reals) -> Reals:
    """Return small efforts for the plans such that ``efforts @ rates >= missing``.

    All plans but the first try efforts on a grid, and the first makes up the rest.
    """
    rates = rates + 1e-100  # A rate of 0 then needs a huge effort, and not an undefined one.
    grid = _EFFORT_GRID * (missing / rates.max(axis=0)).max()
    others = np.array(list(itertools.product(grid, repeat=len(rates) - 1)))
    first = ((missing - others @ rates[1:]) / rates[0]).max(axis=1, initial=0)
    efforts = np.column_stack([first, others])
    return efforts[efforts.sum(axis=1).argmin()]
