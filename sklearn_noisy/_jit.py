"""The one way in which this package compiles a kernel, caches it, and times the compiler."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event

from sklearn_noisy._numba_private import CONFIG, pause_collection_to_compile, use_package_cache


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile lazily with numba: no GIL, no zero-division checks, cached where possible.

    Use as ``@kernel`` or ``@kernel(inline="always")``.
    """
    if function is None:
        return partial(kernel, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(function, **options)
    if not CONFIG.DISABLE_JIT:
        pause_collection_to_compile(dispatcher)
        use_package_cache(dispatcher)
    return dispatcher


def compile_seconds() -> float:
    """Return for how long this process has compiled or loaded kernels so far, in any thread."""
    return _COMPILE_TIMER.seconds()


class _CompileTimer(event.Listener):
    """Adds up the time during which any thread holds, or waits for, the compiler's lock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders, self._since, self._total = 0, 0.0, 0.0

    def seconds(self, new_holders: int = 0) -> float:
        with self._lock:
            now = time.perf_counter()
            if self._n_holders > 0:
                self._total += now - self._since
            self._n_holders, self._since = max(0, self._n_holders + new_holders), now
            return self._total

    def on_start(self, event: Any) -> None:
        self.seconds(new_holders=1)

    def on_end(self, event: Any) -> None:
        self.seconds(new_holders=-1)


_COMPILE_TIMER = _CompileTimer()
event.register("numba:compiler_lock", _COMPILE_TIMER)
