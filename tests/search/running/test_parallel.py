import _thread
import threading

import numpy as np
import pytest
from joblib import parallel_config
from naive_search import plant, search

from sklearn_noisy.search.running import _executor, _workers


@pytest.fixture(autouse=True)
def spread_small_work(monkeypatch):
    monkeypatch.setattr(_workers, "_WORTH_PROCESSES", 1e7)


def outcome(n_jobs, stop="best"):
    X, y, support = plant("uniform", 1024, 400, 4, 0.27, np.random.default_rng(0))
    found, report = search(X, y, 4, top=1, n_jobs=n_jobs, stop=stop)
    assert found[0].bits == support
    return found, report.ruled_out, report.effort


@pytest.mark.parametrize("stop", ["best", "first"])
def test_threads_change_nothing(stop):
    assert outcome(2, stop) == outcome(3, stop) == outcome(1, stop)


@pytest.mark.parametrize("back_end", ["loky", "multiprocessing"])
def test_processes_change_nothing(back_end):
    with parallel_config(backend=back_end, max_nbytes=100):
        assert outcome(2) == outcome(1)


def test_dask_changes_nothing_and_gets_the_data_once(monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        submitted, submit = [], client.submit
        monkeypatch.setattr(
            client, "submit", lambda task, *a, **k: submitted.append(task) or submit(task, *a, **k)
        )
        monkeypatch.setattr(client, "scatter", None)
        with parallel_config(backend="dask"):
            assert outcome(None) == outcome(1)
    assert len(submitted) > 3
    assert [getattr(task, "__name__", "") for task in submitted].count("_identity") == 1


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_ends_an_endless_search(n_jobs):
    X, y, _ = plant("uniform", 1024, 2000, 8, 0.3, np.random.default_rng(0))
    search(X, y, 8, budget=1e8)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        search(X, y, 8, budget=1e15, n_jobs=n_jobs)


def test_threads_do_the_work_and_end_with_the_search(monkeypatch):
    used, run_task = set(), _executor.run_task
    monkeypatch.setattr(
        _executor, "run_task", lambda *a: used.add(threading.current_thread()) or run_task(*a)
    )
    with parallel_config(n_jobs=2):
        outcome(None)
    used.discard(threading.current_thread())
    assert len(used) == 2
    assert not any(thread.is_alive() for thread in used)
