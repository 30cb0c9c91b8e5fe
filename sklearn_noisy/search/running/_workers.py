"""Running tasks on threads or on any joblib back end, with the outcomes of one worker."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from sklearn_noisy.search.kernels import Goal, Sample
from sklearn_noisy.search.running._tasks import Outcome, Task, run_task

# The nominal nanoseconds of work from which it pays to hand it out
_WORTH_THREADS = 8e6
_WORTH_PROCESSES = 2e7
_TASKS_A_MESSAGE = 4  # on a cluster, whose scheduler spends milliseconds on each
_TASKS_A_WAVE = 8  # for each worker

Take = Callable[[Outcome], bool]


class Workers:
    """Runs the tasks of one search where `n_jobs` and joblib's ``parallel_config`` say."""

    def __init__(self, sample: Sample, n_jobs: int | None) -> None:
        self.sample, self.n_jobs = sample, n_jobs
        self.threads: ThreadPoolExecutor | None = None
        self._remote_sample: Any = None

    def run(self, tasks: Iterable[Task], goal: Goal, take: Take, cost: float) -> None:
        """Pass outcomes, in order, to `take` until it returns False. Later ones are dropped."""
        n_jobs = effective_n_jobs(self.n_jobs) if cost > _WORTH_THREADS else 1
        if n_jobs > 1:
            back_end = get_active_backend(prefer="threads")[0]
            if getattr(back_end, "uses_threads", False):
                return self._run_on_threads(tasks, goal, take, n_jobs)
            if cost > _WORTH_PROCESSES:
                return self._run_on_processes(tasks, goal, take, n_jobs, back_end)
        for task in tasks:
            if not take(run_task(self.sample, goal, task)):
                break

    def _run_on_threads(self, tasks: Iterable[Task], goal: Goal, take: Take, n_jobs: int) -> None:
        """Stand in for joblib's threads, whose polling adds 10 ms to each of a search's calls."""
        self.threads = self.threads or ThreadPoolExecutor(n_jobs)
        submit = self.threads.submit
        futures = (submit(run_task, self.sample, goal, task) for task in tasks)
        pending: deque[Future[Outcome]] = deque(itertools.islice(futures, 2 * n_jobs))
        while pending and take(pending.popleft().result()):
            pending.extend(itertools.islice(futures, 1))
        for future in pending:
            future.cancel()

    def _run_on_processes(
        self, tasks: Iterable[Task], goal: Goal, take: Take, n_jobs: int, back_end: Any
    ) -> None:
        sample, batch, queued, wanted = self.sample, 1, n_jobs, True
        if hasattr(back_end, "client"):
            # Queued tasks delay the end, but hide the cluster's latency.
            batch, queued = _TASKS_A_MESSAGE, 2 * _TASKS_A_MESSAGE * n_jobs
            sample = self._sample_on(back_end.client)
        calls = (
            delayed(run_task)(sample, goal, task)
            for task in itertools.takewhile(lambda _: wanted, tasks)
        )
        streams = back_end.supports_return_generator  # Any other back end gets waves of tasks.
        return_as, wave = ("generator", None) if streams else ("list", _TASKS_A_WAVE * n_jobs)
        parallel = Parallel(n_jobs, return_as=return_as, batch_size=batch, pre_dispatch=queued)
        try:
            for first in calls:
                # The outcomes are drained, as closing a generator is slow and warns.
                for outcome in parallel(itertools.chain([first], itertools.islice(calls, wave))):
                    wanted = wanted and take(outcome)
        finally:
            wanted = False  # After Ctrl-C, too, the workers must get nothing more.

    def _sample_on(self, dask_client: Any) -> Any:
        """Return a future of the sample, which each worker fetches once for the whole search.

        joblib would scatter the sample again for every call, and lose it with a dead worker. A
        submitted value is recomputed from the scheduler instead.
        """
        if self._remote_sample is None:
            self._remote_sample = dask_client.submit(_identity, self.sample, pure=False)
        return self._remote_sample


@contextmanager
def workers_for(sample: Sample, n_jobs: int | None) -> Iterator[Workers]:
    """Provide workers, and leave no thread behind."""
    workers = Workers(sample, n_jobs)
    try:
        yield workers
    finally:
        if workers.threads is not None:
            workers.threads.shutdown(cancel_futures=True)


def _identity(sample: Sample) -> Sample:
    return sample
