"""The smallest budget that reaches a target loss."""

import numpy as np

from sklearn_noisy.robustness.protection.codes import Layout
from sklearn_noisy.robustness.protection.planning._copies import MAX_PAIRS_A_BIT
from sklearn_noisy.robustness.protection.planning._planner import REPETITION, LayoutPlanner

# The budget is searched for to this relative precision.
_PRECISION = 3e-3


def smallest_budget(planner: LayoutPlanner, target: float, limit: int, code: str) -> int:
    """Find the smallest budget, up to ``limit``, whose best layout loses at most the target."""
    if (low_loss := planner.measure(planner.even(0))) <= target:
        return 0
    if target == 0:
        raise ValueError(
            "target_loss=0 cannot be reached: protection makes flips rare but never impossible."
        )
    refusal = f"target_loss={target} cannot be reached within {limit} extra bits"
    n_copies = 2 * min(limit // 2, MAX_PAIRS_A_BIT) + 1
    if (lowest := planner.measure(Layout(np.full(planner.n_bits, n_copies)))) > target:
        raise ValueError(
            f"{refusal}: even {n_copies} copies of every bit leave a loss of {lowest:.3g}."
        )

    # The budget `low` always misses the target. Raise `high` until it does not.
    low, high = 0, min(2 * (planner.n_bits // 4 + 1), limit)
    while (high_loss := planner.best(high, code).loss) > target:
        if high == limit:
            raise ValueError(f"{refusal}: the best plan found has a loss of {high_loss:.3g}.")
        low, low_loss, high = high, high_loss, min(4 * high, limit)

    unit = 2 if code == REPETITION else 1
    high, width = high // unit * unit, np.inf
    while high - low > max(unit, _PRECISION * high):
        # The log of the loss is nearly straight, so interpolate it. If that gained little, bisect.
        logs = np.log(np.maximum([low_loss, target, high_loss], np.finfo(float).tiny))
        fraction = (logs[0] - logs[1]) / (logs[0] - logs[2]) if 2 * (high - low) <= width else 0.5
        width = high - low
        middle = low + int(np.clip(unit * np.rint(fraction * width / unit), unit, width - unit))
        if (loss := planner.best(middle, code).loss) <= target:
            high, high_loss = middle, loss
        else:
            low, low_loss = middle, loss
    return high
