"""The loss that is reached at every budget below that of a plan."""

import numpy as np

from sklearn_noisy.robustness.protection.planning._planner import LayoutPlanner, SearchResult

# The fractions of the budget at which a curve of surrogate losses is measured.
_ANCHORS = 1 / 16, 1 / 4, 1 / 2


def loss_curve(planner: LayoutPlanner, budgets: np.ndarray, budget: int, code: str) -> np.ndarray:
    """Estimate the loss of the best layout within each of ``budgets``, from 0 up to ``budget``."""
    curves = [
        _calibrate(planner, found)[np.searchsorted(found.budgets, budgets, "right") - 1]
        for found in planner.search(budget, code)
    ]
    lowest = planner.best(budget, code).loss
    curve = np.maximum(np.min(curves, axis=0), lowest)
    curve[0], curve[-1] = planner.measure(planner.even(0)), lowest
    return np.minimum.accumulate(curve)


def _calibrate(planner: LayoutPlanner, found: SearchResult) -> np.ndarray:
    """Scale a search's surrogate losses by a factor that runs smoothly through a few true ones."""
    if found.layout_at is None:
        return found.losses
    last = len(found.budgets) - 1
    losses = {last: planner.measure(found.layout), 0: planner.measure(planner.even(0))}
    for step in {int(fraction * last) for fraction in _ANCHORS} - losses.keys():
        losses[step] = planner.measure(found.layout_at(step), rough=True)
    steps = [step for step in sorted(losses) if losses[step] > 0 and found.losses[step] > 0]
    if not steps:
        return np.zeros_like(found.losses)
    log_factors = [np.log(losses[step]) - np.log(found.losses[step]) for step in steps]
    return found.losses * np.exp(np.interp(np.arange(last + 1), steps, log_factors))
