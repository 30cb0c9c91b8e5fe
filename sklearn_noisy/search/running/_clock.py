"""The limits on a search: a budget of nominal effort, and the clock as a last resort."""

import math
import time
from collections import Counter

from sklearn_noisy._jit import compile_seconds
from sklearn_noisy.search.running._progress import Progress

# A machine can be this many times slower than the cost model before the clock decides a result.
_SAFETY_FACTOR = 3
_ENDLESS = 1e18  # Thirty years stand for `max_time=inf`, so that fractions of it are finite.


def effort_budget(max_time: float) -> float:
    """Return the nominal nanoseconds that a search may spend."""
    return min(max_time * 1e9 / _SAFETY_FACTOR, _ENDLESS)


def max_time_for(effort: float) -> float:
    """Return a `max_time` whose budget covers `effort`, rounded up to two digits."""
    seconds = max(effort, 1.0) / effort_budget(1.0)
    if seconds == math.inf:
        return seconds
    unit = 10.0 ** (math.floor(math.log10(seconds)) - 1)
    return float(f"{math.ceil(seconds / unit) * unit:.2g}")


class Clock:
    """Time against `max_time`, less what numba spends on compiling in any thread.

    It starts when it is made, and can be shared by all the searches of one fit.
    """

    def __init__(self, max_time: float) -> None:
        self.max_time = max_time
        self.reserved = 0.0  # seconds kept back for what the fit must do after its last search
        self._start = time.perf_counter() - compile_seconds()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - compile_seconds() - self._start

    @property
    def expired(self) -> bool:
        return self.elapsed + self.reserved > self.max_time


class Meter:
    """The effort that one search has spent, against its budget and the clock."""

    def __init__(self, budget: float, clock: Clock, progress: Progress) -> None:
        self.budget, self.clock, self._progress = budget, clock, progress
        self.by_method: Counter[str] = Counter()
        self.expected_end = budget  # the effort at which the progress bar is full
        self.timed_out = False

    @property
    def spent(self) -> float:
        return self.by_method.total()

    def charge(self, method: str, cost: float) -> None:
        self.by_method[method] += int(cost)

    def may_go_on(self) -> bool:
        """Show progress, and tell whether budget and time are left."""
        self._progress.show(self.spent, min(self.budget, self.expected_end))
        self.timed_out = self.spent < self.budget and self.clock.expired
        return self.spent < self.budget and not self.timed_out
