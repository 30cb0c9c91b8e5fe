"""The one parity search, which every learner calls."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_noisy.search._report import ANY_ERROR, Parity, SearchReport
from sklearn_noisy.search.kernels import (
    Find,
    Goal,
    Sample,
    is_small,
    rank_directly,
    size_penalties,
)
from sklearn_noisy.search.planning import (
    Ledger,
    Planner,
    SearchState,
    Sweep,
    cost_model_for,
    cost_to_complete,
    next_step,
)
from sklearn_noisy.search.running import (
    Clock,
    Executor,
    Meter,
    Progress,
    Workers,
    effort_budget,
    max_time_for,
)

_DIRECT_EFFORT = 5e5  # the nominal nanoseconds that are charged for a small table
_HUNTS_AND_PROOF = 2  # A search that completes takes up to this many times what its proof does.
_ENOUGH_TO_TIME = 1e8  # Less effort than this says little about the speed of the machine.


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
    keep_weak: bool = False  # seek one parity, but return the `top` that are met, however weak
    minimal: bool = False  # whether to pass over a parity that scores no better than a part of it


def search_parities(
    sample: Sample, settings: Settings, budget: float, clock: Clock, rng: np.random.Generator
) -> tuple[list[Parity], SearchReport]:
    """Return the best significant parities, best first, and what was ruled out.

    `budget` is in nominal nanoseconds: see `effort_budget`.
    """
    goal = _goal_for(settings, sample.n_columns)
    if settings.algorithm == "auto" and is_small(sample, goal):
        return _search_directly(sample, goal, settings.r, clock)
    start, costs = clock.elapsed, cost_model_for(sample, rng)
    cutoff = min(goal.cutoff, goal.stop_score)
    ledger = Ledger(costs.table, goal.penalties, cutoff, settings.eta, settings.delta)
    state = SearchState(Planner(costs, ledger, settings.algorithm), goal.stop_at_first, budget)
    with (
        Progress("Parity search", settings.verbose, bound=True) as progress,
        Workers(sample, settings.n_jobs) as workers,
    ):
        meter = Meter(budget, clock, progress)
        executor = Executor(workers, costs, ledger, goal, meter, rng)
        state = _take_steps(state, executor)

    finds, cut_short, unique = executor.finds, not state.has_enough, None
    if finds.best:
        executor.shorten_best()
        has_equivalent = finds.has_equivalent(ledger.column_space)
        unique = _is_unique(sample, finds.ranked[0].support, has_equivalent, settings.r)
    return _as_parities(sample, finds.ranked), SearchReport(
        complete=not ledger.open,
        ruled_out=ledger.ruled_out(),
        timed_out=meter.timed_out and cut_short,
        unique=unique,
        methods={name: cost / max(1, meter.spent) for name, cost in meter.by_method.most_common()},
        effort=meter.spent,
        seconds=clock.elapsed - start,
        max_time_needed=_max_time_needed(state, meter, start) if cut_short else None,
        rows=f"the {sample.n_rows} training rows",
        found=finds.best is not None,
    )


def _take_steps(state: SearchState, executor: Executor) -> SearchState:
    """Plan and take one step after another, until the schedule or the meter says to stop."""
    meter, (step, sweep) = executor.meter, next_step(state, Sweep())
    while step is not None:
        meter.expected_end = sweep.spent + sweep.cost_ahead
        executor.take(step)
        state = state._replace(spent=meter.spent, best=executor.finds.best)
        if not meter.may_go_on():
            break
        step, sweep = next_step(state, sweep)
    return state


def _search_directly(
    sample: Sample, goal: Goal, r: int | None, clock: Clock
) -> tuple[list[Parity], SearchReport]:
    """Try every parity of a small table, with no plan and no compiled code."""
    start, (finds, has_equivalent) = clock.elapsed, rank_directly(sample, goal)
    found = bool(finds) and finds[0].score <= goal.stop_score
    return _as_parities(sample, finds), SearchReport(
        complete=True,
        ruled_out=dict.fromkeys(range(1, goal.max_size + 1), ANY_ERROR),
        timed_out=False,
        unique=_is_unique(sample, finds[0].support, has_equivalent, r) if found else None,
        methods={"scan": 1.0},
        effort=_DIRECT_EFFORT,
        seconds=clock.elapsed - start,
        rows=f"the {sample.n_rows} training rows",
        found=found,
    )


def _as_parities(sample: Sample, finds: list[Find]) -> list[Parity]:
    return [Parity(tuple(sample.kept[list(support)].tolist()), score) for score, support in finds]


def _goal_for(settings: Settings, n_columns: int) -> Goal:
    penalties = size_penalties(n_columns, min(settings.r or n_columns, n_columns))
    cutoff, stop_score = math.log(settings.alpha), math.inf
    if settings.keep_weak:
        cutoff, stop_score = math.inf, cutoff
    if settings.minimal and len(penalties) > 1:  # Any worse parity loses to one of its own bits.
        cutoff = min(cutoff, penalties[1] + 1e-9)
    stops = settings.stop == "first"
    return Goal(penalties, cutoff, settings.top, stops, stop_score, settings.minimal)


def _max_time_needed(state: SearchState, meter: Meter, start: float) -> float:
    """Return a `max_time` with which a search that began at `start` should have completed."""
    effort = _HUNTS_AND_PROOF * (meter.spent + cost_to_complete(state.planner))
    if meter.timed_out:  # This machine is slower than the budget allows for.
        used = effort_budget(meter.clock.elapsed - start)
        effort *= max(1.0, used / max(_ENOUGH_TO_TIME, meter.spent))
    return max_time_for(effort + effort_budget(start))


def _is_unique(
    sample: Sample, support: tuple[int, ...], has_equivalent: bool | None, r: int | None
) -> bool | None:
    """Tell whether no other formula of at most `r` bits has the same values on the rows.

    Any parity that is constant on them can be added: a column, two duplicates, or a longer one.
    """
    room, n_rows = (r or math.inf) - len(support), sample.n_rows
    if sample.has_duplicate[sample.kept[list(support)]].any():
        return False
    if (room >= 1 and sample.has_constant) or (room >= 2 and sample.has_duplicate.any()):
        return False
    if sample.n_columns >= n_rows and room >= n_rows:  # So many columns are always dependent.
        return False
    return None if has_equivalent is None else not has_equivalent
