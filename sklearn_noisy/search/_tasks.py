"""Short, self-contained pieces of the search, and running them in order on any joblib back end."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from sklearn_noisy.search import _rounds
from sklearn_noisy.search._bits import list_subsets, nth_subset
from sklearn_noisy.search._board import COST, Find, Terms, new_board, read_board
from sklearn_noisy.search._exhaustive import draw_screen, scan
from sklearn_noisy.search._planner import Scan
from sklearn_noisy.search._rounds import Rounds
from sklearn_noisy.search._sample import Sample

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
        cursor = np.array(task.cursor or (task.start, 0, 0, 0, 0, 0))
        _rounds.run_rounds(sample, board, plan, task.seed, cursor, task.stop, task.check_cost)
        reached, place = int(cursor[_rounds.ROUND]), tuple(cursor.tolist())
        return Outcome(task, reached, read_board(board), float(board.state[COST]), place)
    first = nth_subset(plan.size - 1, task.start, sample.n_columns)
    prefixes = list_subsets(first, task.stop - task.start)
    first_columns = prefixes[:, -1] + 1 if plan.size > 1 else np.zeros(1, np.int64)
    screen = draw_screen(sample, plan.n_words, task.seed) if plan.n_words else None
    done, leans = scan(sample, board, prefixes, first_columns, task.check_cost, screen, plan.floor)
    return Outcome(task, task.start + done, read_board(board), float(board.state[COST]), (), leans)


class Workers:
    """Runs tasks on `n_jobs` workers, and hands back their outcomes as one worker would."""

    def __init__(self, sample: Sample, n_jobs: int | None) -> None:
        self.sample, self.n_jobs = sample, n_jobs
        self._remote_sample: Any = None

    def run(
        self, tasks: Iterable[Task], terms: Terms, take: Callable[[Outcome], bool], spread: bool
    ) -> None:
        """Pass outcomes, in order, to `take` until it returns False. Later ones are dropped."""
        n_jobs = effective_n_jobs(self.n_jobs) if spread else 1
        if n_jobs == 1:
            for task in tasks:
                if not take(run_task(self.sample, terms, task)):
                    break
            return
        wanted, sample = True, self._sample_for_back_end()
        calls = (
            delayed(run_task)(sample, terms, task)
            for task in itertools.takewhile(lambda _: wanted, tasks)
        )
        # Queued tasks delay the end, but on a cluster they hide latency and share its overhead.
        batch, queued = (1, n_jobs) if sample is self.sample else (4, 8 * n_jobs)
        parallel = Parallel(
            n_jobs, prefer="threads", return_as="generator", batch_size=batch, pre_dispatch=queued
        )
        try:
            for outcome in parallel(calls):  # Drained, as closing the generator is slow and warns.
                wanted = wanted and take(outcome)
        finally:
            wanted = False  # After Ctrl-C, too, the workers must get nothing more.

    def _sample_for_back_end(self) -> Any:
        """Under dask, return a future, which each worker fetches once for the whole search.

        joblib would scatter the sample again for every call, and lose it with a dead worker. A
        submitted value is recomputed from the scheduler instead.
        """
        client = getattr(get_active_backend(prefer="threads")[0], "client", None)
        if client is None:
            return self.sample
        if self._remote_sample is None:
            self._remote_sample = client.submit(_identity, self.sample, pure=False)
        return self._remote_sample


def _identity(sample: Sample) -> Sample:
    return sample
