"""The limits on a search: a budget of nominal effort, and the clock as a last resort."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from tqdm import tqdm

# A machine can be this many times slower than the cost model before the clock decides a result.
_SAFETY_FACTOR = 3


def effort_budget(max_time: float) -> float:
    """Return the nominal nanoseconds that a search may spend."""
    return max_time * 1e9 / _SAFETY_FACTOR


class Clock:
    """Time against `max_time`, less what numba spends on compiling."""

    def __init__(self, max_time: float) -> None:
        self.max_time = max_time
        self.compiling = event.TimingListener()
        self._start = time.perf_counter()

    @property
    def elapsed(self) -> float:
        paused = self.compiling.duration if self.compiling.done else 0.0
        return time.perf_counter() - self._start - paused

    @property
    def expired(self) -> bool:
        return self.elapsed > self.max_time


@contextmanager
def running_clock(max_time: float) -> Iterator[Clock]:
    """Start a clock, which can be shared by all the searches of one fit."""
    clock = Clock(max_time)
    with event.install_listener("numba:compiler_lock", clock.compiling):
        yield clock


@contextmanager
def progress_bar(budget: float, verbose: int) -> Iterator[tqdm | None]:
    """Show a bar that counts effort, if asked to."""
    if not verbose:
        yield None
        return
    layout = "Parity search: {percentage:3.0f}%|{bar}| {elapsed} gone, at most {remaining} left"
    with tqdm(total=min(budget, 1e18), bar_format=layout, smoothing=0.05) as bar:
        yield bar
        bar.total = bar.n = 1
