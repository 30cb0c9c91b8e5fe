"""The limits on a search: a budget of nominal effort, and the clock as a last resort."""

import time
from contextlib import nullcontext

from sklearn_noisy._jit import compile_seconds

# A machine can be this many times slower than the cost model before the clock decides a result.
_SAFETY_FACTOR = 3
_ENDLESS = 1e18  # Thirty years stand for `max_time=inf`, so that parts of a budget are numbers.


def effort_budget(max_time: float) -> float:
    """Return the nominal nanoseconds that a search may spend."""
    return min(max_time * 1e9 / _SAFETY_FACTOR, _ENDLESS)


class Clock:
    """Time against `max_time`, less what numba spends on compiling in any thread.

    It starts when it is made, and can be shared by all the searches of one fit.
    """

    def __init__(self, max_time: float) -> None:
        self.max_time = max_time
        self._start = time.perf_counter() - compile_seconds()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - compile_seconds() - self._start

    @property
    def expired(self) -> bool:
        return self.elapsed > self.max_time


def running_clock(max_time: float) -> nullcontext[Clock]:
    """Start a clock."""
    return nullcontext(Clock(max_time))
