import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba.core.compiler_lock import global_compiler_lock

from sklearn_noisy.search import Clock, effort_budget, max_time_for


def test_compiling_in_another_thread_stops_the_clock():
    def compile_for(seconds):
        with global_compiler_lock:
            time.sleep(seconds)
            return clock.elapsed

    clock = Clock(0.1)
    with ThreadPoolExecutor(1) as thread:
        early, late = thread.submit(compile_for, 0.0), thread.submit(compile_for, 0.3)
    assert late.result() - early.result() < 0.15


@pytest.mark.parametrize("effort", [1.0, 3.3e6, 1.234e9, 9.99e13])
def test_max_time_for_an_effort_is_enough_and_little_more(effort):
    assert effort <= effort_budget(max_time_for(effort)) <= 1.1 * effort


def test_no_max_time_is_a_finite_budget():
    assert math.isfinite(effort_budget(math.inf))
    assert not Clock(math.inf).expired
