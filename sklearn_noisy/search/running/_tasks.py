"""Short, self-contained pieces of the search."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import list_subsets, nth_subset
from sklearn_noisy.search.kernels import (
    COST,
    LACKED_RANK,
    ROUND,
    Find,
    Goal,
    Prices,
    Rounds,
    Sample,
    cursor_at,
    draw_screen,
    new_top_k,
    offer_each,
    read_top_k,
    run_rounds,
    scan,
)
from sklearn_noisy.search.planning import Scan

TASK_COST = 1e8  # A task is planned to take at most this long, and pauses if it meters more.


class Task(NamedTuple):
    """Rounds, or a scan's prefixes, numbered from `start` to `stop`."""

    plan: Rounds | Scan
    start: int
    stop: int
    seed: int
    prices: Prices
    cost_limit: float = TASK_COST
    cursor: tuple[int, ...] = ()  # where to resume within round `start`


class Outcome(NamedTuple):
    """What a task did. It paused early if `reached` is short of its `stop`."""

    task: Task
    reached: int
    finds: list[Find]
    metered_cost: float
    cursor: tuple[int, ...] = ()
    biases: tuple[int, ...] = ()

    @property
    def lacked_rank(self) -> bool:
        return bool(self.cursor[LACKED_RANK])


def run_task(goal: Goal, sample: Sample, task: Task) -> Outcome:
    """Run one task. The outcome depends on nothing but the arguments."""
    top_k, plan = new_top_k(goal, sample.columns, task.cost_limit), task.plan
    if isinstance(plan, Rounds):
        cursor = np.array(task.cursor) if task.cursor else cursor_at(task.start)
        run_rounds(sample, top_k, plan, task.prices, task.seed, cursor, task.stop)
        reached, place = int(cursor[ROUND]), tuple(cursor.tolist())
        return Outcome(task, reached, read_top_k(top_k), float(top_k.state[COST]), place)
    if plan.size == 1 and not plan.n_words:  # Laying out a scan's panels would take longer.
        singles = np.arange(sample.n_columns)[:, None]
        offer_each(sample.columns, top_k, singles)
        biases = np.abs(2 * sample.tally(singles).T - sample.margins[:2]).max(axis=0)
        cost = float(top_k.state[COST])
        return Outcome(task, task.stop, read_top_k(top_k), cost, (), tuple(map(int, biases)))
    first = nth_subset(plan.size - 1, task.start, sample.n_columns)
    prefixes = list_subsets(first, task.stop - task.start)
    firsts = prefixes[:, -1] + 1 if plan.size > 1 else np.zeros(1, np.int64)
    screen = draw_screen(sample, plan.n_words, task.seed) if plan.n_words else None
    done, biases = scan(sample, top_k, prefixes, firsts, task.prices.check, screen, plan.floor)
    return Outcome(task, task.start + done, read_top_k(top_k), float(top_k.state[COST]), (), biases)
