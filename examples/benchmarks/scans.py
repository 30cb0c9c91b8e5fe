"""Time complete scans of tables in which there is nothing to find, on one thread.

    python examples/benchmarks/scans.py [bits] [genotypes] [--shrink 1]

Whole calls are timed, from an array to the result. A *bit product* is one row of one parity.
"""

import argparse
import time
import warnings

import numpy as np

from sklearn_noisy import NoisyJuntaClassifier, NothingFoundWarning, find_parities

BITS = [(50000, 2048), (50000, 512)]  # columns and rows
GENOTYPES = [(6000, 2048, 2), (2000, 32768, 2), (300, 2048, 3), (150, 32768, 3)]  # and r


def draw_genotypes(n_columns, n_rows):
    """Return genotypes with allele frequencies from 0.05 to 0.5, and unrelated cases."""
    rng = np.random.default_rng(0)
    frequencies = rng.integers(13, 128, n_columns, np.uint8)  # in 256ths
    alleles = rng.integers(256, size=(2, n_rows, n_columns), dtype=np.uint8) < frequencies
    return alleles.sum(axis=0, dtype=np.uint8), rng.integers(2, size=n_rows)


def rank(X, y, r, algorithm="auto"):
    return find_parities(X, y, r, algorithm=algorithm, random_state=0).search


def fit_junta(X, y, r):
    return NoisyJuntaClassifier(r, random_state=0).fit(X, y).search_


def seconds(search, *arguments):
    """Return the best of two times of a search. The first also pays for fresh memory."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        report = search(*arguments)
        times.append(time.perf_counter() - start)
        assert report.complete, report
    return min(times)


def time_bits(shrink):
    rng = np.random.default_rng(0)
    for n_columns, n_rows in BITS:
        X = rng.integers(2, size=(n_rows, n_columns // shrink), dtype=np.uint8)
        elapsed = seconds(rank, X, rng.integers(2, size=n_rows), 2, "scan")
        rate = X.size * (X.shape[1] - 1) / 2 / elapsed
        print(f"bits {X.shape[1]} x {n_rows}: {elapsed:.3f} s, {rate:.2e} bit products a second")


def time_genotypes(shrink):
    for n_columns, n_rows, r in GENOTYPES:
        X, y = draw_genotypes(n_columns // shrink, n_rows)
        ranking, junta = (seconds(search, X, y, r) for search in (rank, fit_junta))
        print(f"r={r}, {X.shape[1]} x {n_rows}: find_parities {ranking:.3f} s, junta {junta:.3f} s")


JOBS = {"bits": time_bits, "genotypes": time_genotypes}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help="bits, genotypes or both")
    parser.add_argument("--shrink", type=int, default=1, help="divide the columns by this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", NothingFoundWarning)
    for search in rank, fit_junta:  # Loads or compiles the kernels.
        search(*draw_genotypes(200, 1000), 3)
    for job in arguments.jobs:
        JOBS[job](arguments.shrink)


if __name__ == "__main__":
    main()
