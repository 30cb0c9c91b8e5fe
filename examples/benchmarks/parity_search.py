"""Time the parity search on planted parities of uniform bits.

race       against a nearest-neighbour index of all half-parities (needs faiss-cpu)
long       parities of 10 to 500 bits at low noise
dense      parities of half the columns, with r=None, from few rows and from very many
large      very many subsets, with peak memory
exponents  how the time of a complete search grows with the number of columns
workers    one thread against two, and against two dask workers
"""

import argparse
import importlib.util
import itertools
import math
import os
import resource
import signal
import threading
import time

import numpy as np
from joblib import parallel_config

from sklearn_noisy import SparseParityClassifier
from sklearn_noisy.datasets import make_sparse_parity

# columns, r, eta, rows
RACE = [
    (50000, 2, 0.2, 1024),
    (3000, 3, 0.1, 1024),
    (1000, 4, 0.1, 1024),
    (2000, 4, 0.1, 1024),
    (500, 4, 0.3, 2048),
    (200, 5, 0.2, 1024),
    (300, 6, 0.1, 1024),
]
LONG = [
    (128, 16, 0.05, 4096),
    (256, 10, 0.05, 4096),
    (512, 12, 0.01, 4096),
    (1000, 10, 0.005, 4096),
    (2000, 500, 0.0, 4096),
]
DENSE = [
    (256, 128, 0.01, 1000),
    (64, 32, 0.125, 500),
    (128, 64, 0.05, 500),
    (80, 40, 0.125, 500),
    (256, 128, 0.025, 760),
    (128, 64, 0.07, 500),
    (48, 24, 0.3, 200_000),
    (48, 24, 0.35, 2_000_000),
]
# By r and eta, the middle of three numbers of columns: enough for fixed costs not to matter.
EXPONENT_COLUMNS = {
    2: {0.05: 100000, 0.15: 100000, 0.25: 60000},
    4: {0.05: 3000, 0.15: 1600, 0.25: 800},
    6: {0.05: 450, 0.15: 250, 0.25: 140},
}


def plant(case, seed):
    n_columns, r, eta, n_rows = case
    X, y, truth = make_sparse_parity(
        n_rows, n_columns, r, eta=eta, return_truth=True, random_state=seed
    )
    return X, y, truth.support.tolist()


def first_find(X, y, r, eta, **options):
    model = SparseParityClassifier(r, eta=eta, stop="first", random_state=0, **options)
    return model.fit(X, y).support_.tolist()


def default_fit(X, y, r, eta):
    return SparseParityClassifier(r, random_state=0).fit(X, y).support_.tolist()


def with_faiss(X, y, r, eta, max_time=5):
    """Index every smaller half by hash, and look up every larger half XOR the label."""
    import faiss

    faiss.omp_set_num_threads(1)
    rng, deadline = np.random.default_rng(0), time.perf_counter() + max_time
    small, large = (
        np.array(list(itertools.combinations(range(X.shape[1]), size)), np.int32)
        for size in (r // 2, (r + 1) // 2)
    )
    n_bits = 128 if eta < 0.25 else 384
    while time.perf_counter() < deadline:
        rows = rng.permutation(len(y))[:n_bits]
        codes = np.ascontiguousarray(np.packbits(X[rows].T, axis=1)).view(np.uint64)
        label = np.packbits(y[rows]).view(np.uint64)
        index = faiss.IndexBinaryHash(n_bits, len(small).bit_length())
        index.add(np.bitwise_xor.reduce(codes[small], axis=1).view(np.uint8))
        for halves in np.array_split(large, 1 + len(large) // 20000):
            queries = np.bitwise_xor.reduce(codes[halves], axis=1) ^ label
            distances, partners = index.search(queries.view(np.uint8), 1)
            closest = distances.argmin()
            support = sorted([*small[partners[closest, 0]].tolist(), *halves[closest].tolist()])
            if np.mean(np.bitwise_xor.reduce(X[:, support], axis=1) != y) < eta + 0.06:
                return support
    return None


def mean_time(solver, case, n_seeds, **options):
    """Return the mean seconds as text, marked with ">" if some runs gave up or erred."""
    seconds, missed = 0.0, False
    for seed in range(n_seeds):
        X, y, support = plant(case, seed)
        start = time.perf_counter()
        missed |= solver(X, y, *case[1:3], **options) != support
        seconds += time.perf_counter() - start
    return f"{'>' * missed}{seconds / n_seeds:.4f}"


def compare(cases, n_seeds, rival):
    print(f"{'columns, r, eta, rows':26}{'first find':>12}{'only r set':>12}{'FAISS':>10}")
    for case in cases:
        few = max(1, n_seeds // 8)
        times = mean_time(first_find, case, n_seeds), mean_time(default_fit, case, few)
        other = mean_time(with_faiss, case, few) if rival else "-"
        print(f"{case!s:26}{times[0]:>12}{times[1]:>12}{other:>10}", flush=True)


def race(n_seeds):
    compare(RACE, n_seeds, importlib.util.find_spec("faiss"))


def long(n_seeds):
    compare(LONG, n_seeds, None)


def dense(n_seeds):
    def any_first(X, y, _, eta):
        return first_find(X, y, None, eta)

    def any_best(X, y, _, eta):
        return default_fit(X, y, None, eta)

    print(f"{'columns, bits, eta, rows':28}{'first find':>12}{'r=None only':>12}")
    for case in DENSE:
        many = n_seeds if case[3] < 10_000 else max(1, n_seeds // 8)
        times = mean_time(any_first, case, many), mean_time(any_best, case, 1)
        print(f"{case!s:28}{times[0]:>12}{times[1]:>12}", flush=True)


def large(n_seeds):
    case = 10000, 4, 0.1, 1024
    print(case, "only r set:", mean_time(default_fit, case, 1), "s,", end=" ")
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB in all")
    case = 1000, 6, 0.1, 1024
    print(
        case, "first find, two threads:", mean_time(first_find, case, n_seeds // 2, n_jobs=2), "s"
    )


def exponents(_):
    print("  r   eta  measured  bit sampling  bucketing bound  paper")
    for r, eta in itertools.product(EXPONENT_COLUMNS, (0.05, 0.15, 0.25)):
        widths = np.rint(EXPONENT_COLUMNS[r][eta] * 2.0 ** (np.arange(-1, 2) * 3 / r)).astype(int)
        seconds = []
        for n_columns in widths:
            X, y, _ = plant((n_columns, r, 0.0, 1024), 0)
            y[: round(eta * len(y))] ^= 1
            model = SparseParityClassifier(r, eta=eta, algorithm="collisions")
            fits = (model.set_params(random_state=seed).fit(X, y) for seed in range(3))
            seconds.append(np.median([fit.search_.seconds for fit in fits]))
        slope = np.polyfit(np.log(widths), np.log(seconds), 1)[0]
        theory = r / 2 * np.array([1 - math.log2(1 - eta), 1 / (1 - eta), 1 + (2 * eta) ** 2])
        print(
            f"{r:3}{eta:6}{slope:10.2f}{theory[0]:14.2f}{theory[1]:17.2f}{theory[2]:7.2f}",
            flush=True,
        )


def workers(_):
    from distributed import Client, LocalCluster

    def timed(name, case, n_jobs):
        X, y, support = plant(case, 0)
        model = SparseParityClassifier(case[1], max_time=600, n_jobs=n_jobs, random_state=0)
        start = time.perf_counter()
        report = model.fit(X, y).search_
        print(
            f"{case} {name:22}{time.perf_counter() - start:7.2f} s, effort {report.effort:.0f}, "
            f"right: {model.support_.tolist() == support}",
            flush=True,
        )

    short, lengthy = (6000, 4, 0.1, 1024), (2100, 4, 0.3, 2048)
    for case in short, lengthy:
        timed("one thread", case, 1)
        timed("two threads", case, 2)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(load_kernels)
        with parallel_config(backend="dask"):
            timed("two dask workers", lengthy, None)
            threading.Timer(4, os.kill, (cluster.workers[0].pid, signal.SIGKILL)).start()
            timed("one of them killed", lengthy, None)


def load_kernels():
    for algorithm in "auto", "collisions", "elimination", "transform", "scan":
        first_find(*plant((20, 4, 0.01, 500), 0)[:2], 4, 0.01, algorithm=algorithm)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (race, long, dense, large, exponents, workers)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    load_kernels()
    parts[arguments.part](arguments.seeds)
