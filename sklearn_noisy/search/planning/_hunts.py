"""Hunts: work that should soon meet a parity, if the bits are uniform. They need prove nothing.

A hunt aims at one error rate: `eta` if that is within reach, or else the highest at which its
effort has a fair chance. The ledger still counts whatever its rounds happen to prove.
"""

import bisect
import math

import numpy as np

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import BkwPlan
from sklearn_noisy.search.planning._planner import Planner
from sklearn_noisy.search.planning._steps import Rounds, Sizes, Step

MIN_HUNT = 3e5  # Planning a smaller one would cost more than running it.
_MAX_OVERRUN = 6  # times its effort: what a hunt may spend on one round, or on a rank check
_MIN_CHANCE = 0.01  # A hunt must have this chance of success, were it given all that is left.
_MISJUDGED = 4  # A hunt aims lower if it is this much slower than guessed, as on sparse bits.


def plan_hunt(
    planner: Planner, sizes: Sizes, effort: float, left: float, max_error: float = ANY_ERROR
) -> Step | None:
    """Return a hunt of about this effort, if any is worth it. `left` is what the budget has."""
    missing = unhunted_errors(planner, sizes, max_error) if effort >= MIN_HUNT else {}
    if not missing:
        return None
    effort = min(effort, left / 2 + MIN_HUNT)
    error = _choose_error(planner, sizes, list(missing), effort, left)
    plan, cost, rate = planner.quickest(sizes, error, _MIN_CHANCE / left)
    if rate * left < _MIN_CHANCE or cost > min(_MAX_OVERRUN * effort, left):
        return None
    if isinstance(plan, BkwPlan):
        return Step(plan, cost)
    needs_rank = plan.n_pivots and planner.ledger.column_space is None
    if needs_rank and planner.costs.rank_check() > _MAX_OVERRUN * effort:
        return None
    count = math.ceil(min(effort, missing[error] / rate) / cost)
    return Step(Rounds(sizes, ((plan, count),), is_proof=False), count * cost)


def unhunted_errors(
    planner: Planner, sizes: Sizes, max_error: float = ANY_ERROR
) -> dict[float, float]:
    """Map the errors at which uniform bits could still hide a wanted parity to the hazard lacking.

    They ascend, and go no higher than `max_error`.
    """
    ledger, grid = planner.ledger, planner.hunted_errors
    highest = min(max_error, float(ledger.wanted_errors(sizes).min(axis=0).max(initial=-1.0)))
    errors = np.append(grid[grid < highest], highest)
    errors = errors[errors > ledger.bkw_error]
    missing = np.full(len(errors), ledger.needed_hazard)
    for plan in ledger.plans_against(sizes, heuristic=True):
        missing -= ledger.rounds_run[plan] * ledger.hazard(sizes, plan, errors, heuristic=True)
    return dict(zip(errors[missing > 0].tolist(), missing[missing > 0].tolist(), strict=True))


def can_meet(planner: Planner, sizes: Sizes, error: float, effort: float) -> bool:
    """Tell whether this effort is expected to meet a parity with this error."""
    return planner.quickest(sizes, error, 1 / effort).rate * effort >= 1


def _choose_error(
    planner: Planner, sizes: Sizes, errors: list[float], effort: float, left: float
) -> float:
    """Return which of these ascending errors to aim at."""
    if (eta := planner.ledger.eta) is not None:
        nearest = next((error for error in errors if error >= eta), errors[-1])
        if can_meet(planner, sizes, nearest, left):
            return nearest
    n_likely = bisect.bisect(errors, False, key=lambda e: planner.guess_rate(sizes, e) * effort < 1)
    for error in reversed(errors[:n_likely]):
        if can_meet(planner, sizes, error, _MISJUDGED * effort):
            return error
    return errors[0]
