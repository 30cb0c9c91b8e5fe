"""Short, self-contained pieces of the search."""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import list_subsets, nth_subset
from sklearn_noisy.search.kernels import (
    COST,
    ROUND,
    Find,
    Rounds,
    Sample,
    Terms,
    cursor_at,
    draw_screen,
    new_board,
    read_board,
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
    check_cost: float
    cost_limit: float
    cursor: tuple[int, ...] = ()  # where to resume within round `start`


class Outcome(NamedTuple):
    """What a task did. It paused early if `reached` is short of its `stop`."""

    task: Task
    reached: int
    finds: list[Find]
    metered_cost: float
    cursor: tuple[int, ...] = ()
    leans: tuple[int, ...] = ()


def run_task(sample: Sample, terms: Terms, task: Task) -> Outcome:
    """Run one task. The outcome depends on nothing but the arguments."""
    board, plan = new_board(terms, sample.columns, task.cost_limit), task.plan
    if isinstance(plan, Rounds):
        cursor = np.array(task.cursor) if task.cursor else cursor_at(task.start)
        run_rounds(sample, board, plan, task.seed, cursor, task.stop, task.check_cost)
        reached, place = int(cursor[ROUND]), tuple(cursor.tolist())
        return Outcome(task, reached, read_board(board), float(board.state[COST]), place)
    first = nth_subset(plan.size - 1, task.start, sample.n_columns)
    prefixes = list_subsets(first, task.stop - task.start)
    first_columns = prefixes[:, -1] + 1 if plan.size > 1 else np.zeros(1, np.int64)
    screen = draw_screen(sample, plan.n_words, task.seed) if plan.n_words else None
    done, leans = scan(sample, board, prefixes, first_columns, task.check_cost, screen, plan.floor)
    return Outcome(task, task.start + done, read_board(board), float(board.state[COST]), (), leans)
