"""The rows that a plan is made for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_noisy._tables import take_rows
from sklearn_noisy.loss import MAX_TABLE_BITS
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import storage_rates
from sklearn_noisy.robustness.protection.planning._effects import Effects
from sklearn_noisy.robustness.protection.planning._new_rows import make_new_rows
from sklearn_noisy.robustness.protection.planning._planner import LayoutPlanner
from sklearn_noisy.robustness.protection.planning._responses import Responses, row_size
from sklearn_noisy.robustness.protection.planning._simulation import Simulation

# The search for neighbours is quadratic, and more given rows than this hardly change a plan.
_MAX_GIVEN_ROWS = 3000
# As many new rows are made as hold _MAX_NEW_BITS, within these limits.
_MIN_NEW_ROWS, _MAX_NEW_ROWS, _MAX_NEW_BITS = 2048, 16384, 2**23


class Workload:
    """A model with the rows ``X``, or with new rows like them if ``smoothing`` is above 0.

    Every loss counts from the model's outputs on these rows as ``storage`` holds them.
    ``make_problem`` takes rows and a fitted storage, and ``on_step`` is called after each loss.
    """

    def __init__(
        self,
        make_problem: Callable[[Any, Any], Problem],
        X: Any,
        storage: Any,
        eps: Any,
        smoothing: float = 0.0,
        seed: int = 0,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        rng = np.random.default_rng([seed, 0])
        if smoothing and X.shape[0] > _MAX_GIVEN_ROWS:
            X = take_rows(X, np.sort(rng.choice(X.shape[0], _MAX_GIVEN_ROWS, replace=False)))
        self._make_problem, self._X, self.storage = make_problem, X, storage
        self._eps, self._seed, self._on_step = eps, seed, on_step
        problem = make_problem(X, storage)
        self._cells, bits = problem.cells, problem.bits
        if smoothing:
            count = int(np.clip(_MAX_NEW_BITS / row_size(bits), _MIN_NEW_ROWS, _MAX_NEW_ROWS))
            self._cells = make_new_rows(self._cells, bits, problem.levels, count, smoothing, rng)
            bits = problem.levels.to_bits(self._cells)[0]
        self._responses = Responses(problem, bits, is_smoothed=smoothing > 0)
        self._is_exact = not smoothing and _has_exact_loss(problem)

    def planner(self, storage: Any, effects: Effects | None = None) -> LayoutPlanner:
        """Return a planner for the workload's own storage, or for the same with other widths."""
        responses, is_own = self._responses, storage is self.storage
        if not is_own:
            problem = self._make_problem(self._X, storage)
            responses = responses.stored_as(problem, problem.levels.to_bits(self._cells)[0])
        simulation = Simulation(responses, storage_rates(self._eps, storage), self._seed, effects)
        return LayoutPlanner(simulation, self._is_exact and is_own, self._on_step)


def _has_exact_loss(problem: Problem) -> bool:
    """Tell whether the problem computes its loss. If it samples, a `Simulation` is far quicker."""
    has_many_scores = problem.affine is not None and problem.model.n_classes > 2
    is_partly_sampled = has_many_scores and len(problem.used_bits) > MAX_TABLE_BITS
    return not (problem.is_sampled or is_partly_sampled)
