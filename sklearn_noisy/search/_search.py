"""The one parity search, which every learner calls."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_noisy.search._report import Parity, SearchReport
from sklearn_noisy.search._schedule import Schedule
from sklearn_noisy.search.kernels import Goal, Sample, size_penalties
from sklearn_noisy.search.planning import Coverage, planner_for
from sklearn_noisy.search.running import Clock, Executor, Progress, Workers


class Settings(NamedTuple):
    """What to search for, and how. `SparseParityClassifier` documents each of these."""

    r: int | None
    eta: float | None = None  # None covers every error rate
    delta: float = 0.01
    alpha: float = 0.01  # infinity keeps the best parities however weak
    top: int = 1
    stop: str = "best"
    algorithm: str = "auto"
    n_jobs: int | None = None
    verbose: int = 0


def search_parities(
    sample: Sample, settings: Settings, budget: float, clock: Clock, rng: np.random.Generator
) -> tuple[list[Parity], SearchReport]:
    """Return the best significant parities, best first, and what was ruled out.

    `budget` is in nominal nanoseconds: see `effort_budget`.
    """
    start, n_columns = clock.elapsed, sample.n_columns
    planner = planner_for(sample, settings.delta, settings.algorithm, rng)
    penalties = size_penalties(n_columns, min(settings.r or n_columns, n_columns))
    goal = Goal(penalties, math.log(settings.alpha), settings.top, settings.stop == "first")
    coverage = Coverage(planner, penalties, settings.eta)
    with (
        Progress("Parity search", settings.verbose, bound=True) as progress,
        Workers(sample, settings.n_jobs) as workers,
    ):
        executor = Executor(workers, planner, goal, rng, budget, clock, progress)
        Schedule(executor, coverage).run()

    unique, costs = executor.settle_form(), executor.costs
    parities = [
        Parity(tuple(sample.kept[list(support)].tolist()), score)
        for score, support in executor.finds
    ]
    return parities, SearchReport(
        complete=not coverage.open,
        ruled_out=coverage.ruled_out(),
        timed_out=executor.timed_out and bool(coverage.open),
        unique=unique,
        methods={method: cost / max(1, costs.total()) for method, cost in costs.most_common()},
        effort=executor.spent,
        seconds=clock.elapsed - start,
        rows=f"the {len(sample.rows.order)} training rows",
        found=bool(parities),
    )
