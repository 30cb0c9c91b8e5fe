"""The one parity search, which every learner calls."""

import math
from typing import NamedTuple

import numpy as np

from sklearn_noisy.search._report import ANY_ERROR, Parity, SearchReport
from sklearn_noisy.search.kernels import (
    Find,
    Goal,
    Reals,
    Sample,
    is_small,
    rank_directly,
    size_penalties,
)
from sklearn_noisy.search.planning import (
    Ledger,
    Planner,
    State,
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

_DIRECT_EFFORT = 5e5  # nominal nanoseconds, for a small table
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
    start, n_columns = clock.elapsed, sample.n_columns
    penalties = size_penalties(n_columns, min(settings.r or n_columns, n_columns))
    goal = _goal_for(settings, penalties)
    if settings.algorithm == "auto" and is_small(sample, goal):
        return _search_directly(sample, goal, settings.r, clock)
    costs = cost_model_for(sample, rng)
    ledger = Ledger(
        costs.table, penalties, min(goal.cutoff, goal.stop_score), settings.eta, settings.delta
    )
    state = State(Planner(costs, ledger, settings.algorithm), goal.stop_at_first, budget)
    with (
        Progress("Parity search", settings.verbose, bound=True) as progress,
        Workers(sample, settings.n_jobs) as workers,
    ):
        meter = Meter(budget, clock, progress)
        executor = Executor(workers, costs, ledger, goal, meter, rng)
        step, sweep = next_step(state, Sweep())
        while step is not None:
            meter.expected_end = sweep.spent + sweep.ahead
            executor.take(step)
            state = state._replace(spent=meter.spent, best=executor.finds.best)
            step, sweep = next_step(state, sweep) if meter.may_go_on() else (None, sweep)

    finds, cut_short, unique = executor.finds, not state.has_enough, None
    if finds.best:
        executor.settle_form()
        support, has_other_form = finds.ranked[0].support, None
        if ledger.space is not None and ledger.space.null_basis is not None:
            forms = finds.forms(ledger.space)
            has_other_form = any(form != support and len(form) < len(penalties) for form in forms)
        unique = _is_unique(sample, support, has_other_form, settings.r)
    return _as_parities(sample, finds.ranked), SearchReport(
        complete=not ledger.open,
        ruled_out=ledger.ruled_out(),
        timed_out=meter.timed_out and cut_short,
        unique=unique,
        methods={name: cost / max(1, meter.spent) for name, cost in meter.by_method.most_common()},
        effort=meter.spent,
        seconds=clock.elapsed - start,
        max_time_needed=_max_time_needed(state, meter, start) if cut_short else None,
        rows=f"the {costs.table.n_rows} training rows",
        found=finds.best is not None,
    )


def _search_directly(
    sample: Sample, goal: Goal, r: int | None, clock: Clock
) -> tuple[list[Parity], SearchReport]:
    """Try every parity of a small table, with no plan and no compiled code."""
    start, (finds, has_other_form) = clock.elapsed, rank_directly(sample, goal)
    found = bool(finds) and finds[0].score <= goal.stop_score
    return _as_parities(sample, finds), SearchReport(
        complete=True,
        ruled_out=dict.fromkeys(range(1, len(goal.penalties)), ANY_ERROR),
        timed_out=False,
        unique=_is_unique(sample, finds[0].support, has_other_form, r) if found else None,
        methods={"scan": 1.0},
        effort=_DIRECT_EFFORT,
        seconds=clock.elapsed - start,
        rows=f"the {len(sample.rows.order)} training rows",
        found=found,
    )


def _as_parities(sample: Sample, finds: list[Find]) -> list[Parity]:
    return [Parity(tuple(sample.kept[list(support)].tolist()), score) for score, support in finds]


def _goal_for(settings: Settings, penalties: Reals) -> Goal:
    cutoff, stop_score = math.log(settings.alpha), math.inf
    if settings.keep_weak:
        cutoff, stop_score = math.inf, cutoff
    if settings.minimal and len(penalties) > 1:  # Any worse parity loses to one of its own bits.
        cutoff = min(cutoff, penalties[1] + 1e-9)
    stops = settings.stop == "first"
    return Goal(penalties, cutoff, settings.top, stops, stop_score, settings.minimal)


def _max_time_needed(state: State, meter: Meter, start: float) -> float:
    """Return a `max_time` with which a search that began at `start` should have completed."""
    effort = _HUNTS_AND_PROOF * (meter.spent + cost_to_complete(state.planner))
    if meter.timed_out:  # This machine is slower than the budget allows for.
        used = effort_budget(meter.clock.elapsed - start)
        effort *= max(1.0, used / max(_ENOUGH_TO_TIME, meter.spent))
    return max_time_for(effort + effort_budget(start))


def _is_unique(
    sample: Sample, support: tuple[int, ...], has_other_form: bool | None, r: int | None
) -> bool | None:
    """Tell whether no other formula of at most `r` bits has the same values on the rows.

    Any parity that is constant on them can be added: a column, a pair of twins, or a longer one.
    """
    room, n_rows = (r or math.inf) - len(support), len(sample.rows.order)
    if sample.has_twin[sample.kept[list(support)]].any():
        return False
    if (room >= 1 and sample.has_constant) or (room >= 2 and sample.has_twin.any()):
        return False
    if sample.n_columns >= n_rows and room >= n_rows:
        return False
    return None if has_other_form is None else not has_other_form
