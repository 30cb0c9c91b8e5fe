"""A model and its rows, ready to be planned for in one storage or in narrower ones."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._tables import take_rows
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import MAX_TABLE_BITS
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import storage_rates
from sklearn_noisy.robustness.protection.planning._new_rows import (
    MAX_SOURCE_ROWS,
    bit_depths,
    make_new_rows,
)
from sklearn_noisy.robustness.protection.planning._planner import Planner
from sklearn_noisy.robustness.protection.planning._responses import Responses
from sklearn_noisy.robustness.protection.planning._simulation import Simulation

# Rounding to this many bits stands for no rounding.
FINE_WIDTH = 16
# The search for the number of stored bits starts with this many, then halves its step this often.
_N_FIRST_SIZES, _N_HALVINGS = 4, 3


class Study:
    """Every loss counts from the model's outputs on the rows as ``storage`` holds them.

    ``make_problem`` takes rows and a fitted encoder.
    """

    def __init__(
        self,
        make_problem: Callable[[Any, Any], Problem],
        X: Any,
        storage: Any,
        eps: Any,
        smoothing: float,
        seed: int,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        rng = np.random.default_rng([seed, 0])
        if smoothing and X.shape[0] > MAX_SOURCE_ROWS:
            X = take_rows(X, np.sort(rng.choice(X.shape[0], MAX_SOURCE_ROWS, replace=False)))
        self._make_problem, self._X, self._storage = make_problem, X, storage
        self._eps, self._seed, self._on_step = eps, seed, on_step
        problem = make_problem(X, storage)
        self._cells, bits = problem.cells, problem.bits
        if smoothing:
            self._cells = make_new_rows(self._cells, bits, problem.levels, smoothing, rng)
            bits = problem.levels.to_bits(self._cells)[0]
        self._responses = Responses(problem, bits, smooth=smoothing > 0)
        self._is_exact = not smoothing and _has_exact_loss(problem)

    def planner(self, storage: Any) -> Planner:
        """For the study's own storage, or for the same with other widths."""
        responses, is_own = self._responses, storage is self._storage
        if not is_own:
            problem = self._make_problem(self._X, storage)
            responses = responses.stored_as(problem, problem.levels.to_bits(self._cells)[0])
        simulation = Simulation(responses, storage_rates(self._eps, storage), self._seed)
        return Planner(simulation, self._is_exact and is_own, self._on_step)

    def choose_widths(self, total_bits: int, code: str) -> tuple[Any, Planner]:
        """The narrower storage that does best when what it leaves of the total protects it."""
        levels = self._storage.levels_
        depths, columns = bit_depths(levels), levels.bit_columns
        is_needed = (depths <= levels.missing[columns]) | ~levels.is_resizable[columns]
        fewest, most = int(is_needed.sum()), min(total_bits, levels.n_bits)
        if total_bits < fewest:
            raise ValueError(f"total_bits={total_bits} is too few: the columns need {fewest} bits.")
        # Each further bit halves a column's rounding error. A large flip can do less harm than its
        # size suggests, as a class changes only once, so a column is judged by its upper half.
        sizes = self.planner(self._storage).simulation.effects.sizes * 2.0**depths
        is_upper = 2 * depths < levels.widths[columns]
        slopes = np.bincount(columns, sizes * is_upper) / np.bincount(columns, is_upper)
        worths = np.where(is_needed, np.inf, slopes[columns] / 2.0**depths)
        order = np.argsort(-worths, kind="stable")

        @cache
        def attempt(n_bits: int) -> tuple[float, Any, Planner]:
            storage = self._storage.with_widths(np.bincount(columns[order[:n_bits]]))
            planner = self.planner(storage)
            return planner.best(total_bits - n_bits, code).loss, storage, planner

        step = (most - fewest) / _N_FIRST_SIZES
        tried = most - step * np.arange(_N_FIRST_SIZES)
        for _ in range(1 + _N_HALVINGS):
            within = np.clip(np.rint(tried), fewest, most).astype(int).tolist()
            best = min(within, key=lambda n_bits: attempt(n_bits)[0])
            tried = best + (step := step / 2) * np.array([0, -1, 1])
        return attempt(best)[1:]


def _has_exact_loss(problem: Problem) -> bool:
    """The loss of many linear scores is partly sampled, and the simulation is far quicker."""
    has_many_scores = problem.affine is not None and problem.model.n_classes > 2
    is_pairwise = has_many_scores and len(problem.used_bits) > MAX_TABLE_BITS
    return not (problem.is_sampled or is_pairwise)


def finest_widths(levels: Levels, cells: Any, most: int) -> np.ndarray:
    """``most`` bits for each column that the levels round, and its present width for any other."""
    stored = levels.from_bits(levels.to_bits(cells)[0])
    differs = stored != cells if sparse.issparse(cells) else (stored != cells) & (cells == cells)
    is_rounded = (np.ravel(differs.sum(axis=0)) > 0) & levels.is_resizable
    return np.maximum(levels.widths, most * is_rounded * (levels.threshold is None))
