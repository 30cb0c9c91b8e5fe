"""Running tasks on threads or on any joblib back end.

Outcomes are taken in the order of their tasks, so the result is that of a single worker.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, Self, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

# It pays to hand out work that takes at least so many nanoseconds.
_WORTH_THREADS = 8e6
_WORTH_PROCESSES = 2e7
_TASKS_A_MESSAGE = 4  # on a cluster, whose scheduler spends milliseconds on each
_TASKS_A_CALL = 8  # for each worker, on a back end that returns nothing until a call has ended

_Data = TypeVar("_Data")
_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")


class Workers(Generic[_Data]):
    """Runs tasks on shared `data`, where `n_jobs` and joblib's ``parallel_config`` say.

    As a context manager it leaves no thread behind.
    """

    def __init__(self, data: _Data, n_jobs: int | None) -> None:
        self.data, self.n_jobs = data, n_jobs
        self._threads: ThreadPoolExecutor | None = None
        self._remote_data: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)

    def run(
        self,
        work: Callable[[_Data, _Task], _Outcome],
        tasks: Iterable[_Task],
        take: Callable[[_Outcome], bool],
        cost: float,
    ) -> None:
        """Pass each ``work(data, task)``, in order, to `take` until that returns False.

        `cost` is the nanoseconds that all tasks should take. Little work is not handed out.
        """
        n_jobs = effective_n_jobs(self.n_jobs) if cost > _WORTH_THREADS else 1
        if n_jobs > 1:
            back_end = get_active_backend(prefer="threads")[0]
            if getattr(back_end, "uses_threads", False):
                return self._run_on_threads(work, tasks, take, n_jobs)
            if cost > _WORTH_PROCESSES:
                return self._run_on_processes(work, tasks, take, n_jobs, back_end)
        for task in tasks:
            if not take(work(self.data, task)):
                break

    def _run_on_threads(self, work: Callable, tasks: Iterable, take: Callable, n_jobs: int) -> None:
        """Stand in for joblib's threads, whose polling adds 10 ms to each of a search's calls."""
        self._threads = threads = self._threads or ThreadPoolExecutor(n_jobs)
        futures = (threads.submit(work, self.data, task) for task in tasks)
        pending = deque(itertools.islice(futures, 2 * n_jobs))
        while pending and take(pending.popleft().result()):
            pending.extend(itertools.islice(futures, 1))
        for future in pending:
            future.cancel()

    def _run_on_processes(
        self, work: Callable, tasks: Iterable, take: Callable, n_jobs: int, back_end: Any
    ) -> None:
        data, batch, queued, wanted = self.data, 1, n_jobs, True
        if hasattr(back_end, "client"):  # dask
            # Queued tasks delay the end, but hide the cluster's latency.
            batch, queued = _TASKS_A_MESSAGE, 2 * _TASKS_A_MESSAGE * n_jobs
            data = self._data_on(back_end.client)
        calls = (delayed(work)(data, task) for task in itertools.takewhile(lambda _: wanted, tasks))
        streams = back_end.supports_return_generator
        return_as, n_more = ("generator", None) if streams else ("list", _TASKS_A_CALL * n_jobs)
        parallel = Parallel(n_jobs, return_as=return_as, batch_size=batch, pre_dispatch=queued)
        try:
            for first in calls:
                some_calls = itertools.chain([first], itertools.islice(calls, n_more))
                # All outcomes are read, as closing the generator early is slow and warns.
                for outcome in parallel(some_calls):
                    wanted = wanted and take(outcome)
        finally:
            wanted = False  # After Ctrl-C, too, the workers must get nothing more.

    def _data_on(self, dask_client: Any) -> Any:
        """Return a future of the data, which each worker fetches once for all runs.

        joblib would scatter the data again for every call, and lose it with a dead worker. A
        submitted value is recomputed from the scheduler instead.
        """
        if self._remote_data is None:
            self._remote_data = dask_client.submit(_identity, self.data, pure=False)
        return self._remote_data


def _identity(data: _Data) -> _Data:
    return data
