"""Short, self-contained pieces of the search, which any worker can run."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import list_subsets, nth_subset
from sklearn_noisy.search.kernels import (
    LACKED_RANK,
    ROUND,
    Find,
    Goal,
    MeteredCosts,
    RoundPlan,
    Sample,
    TopK,
    cursor_at,
    draw_screen,
    metered_cost,
    new_top_k,
    offer_each,
    read_top_k,
    run_rounds,
    scan,
)
from sklearn_noisy.search.planning import Scan

MAX_TASK_COST = 1e8  # A task is planned to take at most this long, and pauses if it meters more.


class Task(NamedTuple):
    """Rounds, or a scan's prefixes, numbered from `start` to `stop`."""

    plan: RoundPlan | Scan
    start: int
    stop: int
    seed: int
    metered_costs: MeteredCosts
    cost_limit: float = MAX_TASK_COST
    cursor: tuple[int, ...] = ()  # where to resume within round `start`


class Outcome(NamedTuple):
    """What a task did."""

    task: Task
    reached: int  # the first round or prefix that is not finished
    finds: list[Find]
    metered_cost: float
    cursor: tuple[int, ...] = ()  # of rounds: where they paused
    imbalances: tuple[int, ...] = ()  # of a scan: see `kernels.scan`

    @property
    def has_ended(self) -> bool:
        """Whether the task ran to its end, and did not pause."""
        return self.reached == self.task.stop

    @property
    def lacked_rank(self) -> bool:
        """Whether some round had more pivots to guess than it could try."""
        return bool(self.cursor[LACKED_RANK])


def run_task(goal: Goal, sample: Sample, task: Task) -> Outcome:
    """Run one task. The outcome depends on nothing but the arguments."""
    top_k, plan = new_top_k(goal, sample.columns, task.cost_limit), task.plan
    if isinstance(plan, RoundPlan):
        cursor = np.array(task.cursor) if task.cursor else cursor_at(task.start)
        run_rounds(sample, top_k, plan, task.metered_costs, task.seed, cursor, task.stop)
        reached, place = int(cursor[ROUND]), tuple(cursor.tolist())
        return Outcome(task, reached, read_top_k(top_k), metered_cost(top_k), cursor=place)
    if plan == Scan(1):
        n_done, imbalances = 1, _try_single_columns(sample, top_k)
    else:
        n_done, imbalances = _scan_prefixes(sample, top_k, plan, task)
    finds, cost = read_top_k(top_k), metered_cost(top_k)
    return Outcome(task, task.start + n_done, finds, cost, imbalances=imbalances)


def _try_single_columns(sample: Sample, top_k: TopK) -> tuple[int, ...]:
    """Do the work of a scan of size 1, in less time than laying out its panels would take."""
    singles = np.arange(sample.n_columns)[:, None]
    offer_each(sample.columns, top_k, singles)
    by_class = zip(sample.tally(singles), sample.margins[:2], strict=True)
    return tuple(int(max(2 * ones.max() - n, n - 2 * ones.min())) for ones, n in by_class)


def _scan_prefixes(
    sample: Sample, top_k: TopK, plan: Scan, task: Task
) -> tuple[int, tuple[int, ...]]:
    first = nth_subset(plan.size - 1, task.start, sample.n_columns)
    prefixes = list_subsets(first, task.stop - task.start)
    first_columns = prefixes[:, -1] + 1 if plan.size > 1 else np.zeros(1, np.int64)
    screen = draw_screen(sample, plan.screen_words, task.seed) if plan.screen_words else None
    check_cost = task.metered_costs.check
    return scan(sample, top_k, prefixes, first_columns, check_cost, screen, plan.min_chi2)
