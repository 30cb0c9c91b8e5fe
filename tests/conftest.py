import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """Idle BLAS threads slow parallel test workers down many times over."""
    with threadpool_limits(1):
        yield
