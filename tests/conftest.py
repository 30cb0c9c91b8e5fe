import signal
import threading

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Idle BLAS threads slow parallel test workers down many times over."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and some tests press it."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
