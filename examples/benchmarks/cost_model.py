"""Does ``algorithm="auto"`` choose well, and does `estimate_search` foresee its time?

Every method fits the same planted tables, with `eta` given. A forced method that the cost model
expects to take over ten times as long as "auto" is not run, unless ``--all`` says so.
"""

import argparse
import time
import warnings

import numpy as np

from sklearn_noisy import SparseParityClassifier, estimate_search

METHODS = ("scan", "transform", "collisions", "elimination", "decoding")
GRID = [  # bits, rows, columns, r, eta
    ("uniform", 20000, 20, 10, 0.4),
    ("uniform", 1000, 60, 5, 0.35),
    ("uniform", 2000, 5000, 2, 0.4),
    ("uniform", 1000, 20000, 2, 0.1),
    ("uniform", 8000, 600, 3, 0.42),
    ("uniform", 50000, 400, 3, 0.35),
    ("uniform", 1000, 1500, 3, 0.2),
    ("uniform", 300, 1500, 4, 0.05),
    ("uniform", 2000, 200, 4, 0.3),
    ("uniform", 2000, 150, 6, 0.15),
    ("uniform", 2000, 80, 8, 0.1),
    ("uniform", 4000, 400, 6, 0.01),
    ("uniform", 2000, 100, 14, 0.03),
    ("sparse", 5000, 3000, 2, 0.05),
    ("sparse", 5000, 400, 3, 0.1),
    ("sparse", 5000, 150, 4, 0.01),
    ("sparse", 20000, 60, 5, 0.1),
    ("one-hot", 2000, 800, 3, 0.1),
    ("one-hot", 4000, 200, 4, 0.2),
    ("one-hot", 2000, 96, 6, 0.02),
    ("uniform", 1000, 3000, 4, 0.15),
    ("uniform", 4000, 500, 10, 0.01),
    ("sparse", 5000, 500, 4, 0.1),
    ("sparse", 5000, 300, 5, 0.005),
    ("one-hot", 2000, 1000, 4, 0.15),
    ("one-hot", 4000, 200, 8, 0.02),
]


def plant(kind, n_rows, n_columns, r, eta, seed):
    """Return bits and labels. A parity of one-hot bits takes each from a different block."""
    rng = np.random.default_rng(seed)
    if kind == "one-hot":
        X = np.eye(4, dtype=bool)[rng.integers(4, size=(n_rows, n_columns // 4))]
        X, support = X.reshape(n_rows, -1), 4 * rng.choice(n_columns // 4, r, replace=False)
    else:
        X = rng.random((n_rows, n_columns), np.float32) < (0.02 if kind == "sparse" else 0.5)
        support = rng.choice(n_columns, r, replace=False)
    return X, np.bitwise_xor.reduce(X[:, support], axis=1) ^ (rng.random(n_rows) < eta)


def mean_seconds(tables, **parameters):
    """Return the mean time of a fit, or infinity if one does not complete."""
    start = time.process_time()
    for seed, (X, y) in enumerate(tables):
        model = SparseParityClassifier(random_state=seed, **parameters).fit(X, y)
        if not model.search_.complete:
            return np.inf
    return (time.process_time() - start) / len(tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=int, default=range(len(GRID)))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--all", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for method in METHODS:  # Load the kernels.
        mean_seconds([plant("uniform", 500, 20, 4, 0.02, 0)], r=4, algorithm=method)

    print(f"{'case':34}{'auto':>8}{'estimate':>9}{'auto/best':>10}  forced")
    for case in (GRID[i] for i in arguments.cases):
        tables = [plant(*case, seed) for seed in range(arguments.seeds)]
        known = {"r": case[3], "eta": case[4]}
        auto, forced = mean_seconds(tables, **known), {}
        for method in METHODS:
            if method == "transform" and case[2] > 24:
                continue
            expected = estimate_search(*tables[0], algorithm=method, **known).seconds
            if arguments.all or expected < 10 * auto:
                forced[method] = mean_seconds(
                    tables, algorithm=method, max_time=1 + 30 * min(auto, 2), **known
                )
        print(
            f"{' '.join(map(str, case)):34}{auto:8.3f}"
            f"{estimate_search(*tables[0], **known).seconds:9.3f}"
            f"{auto / min(forced.values(), default=np.nan):10.2f}  "
            + ", ".join(f"{method} {seconds:.3f}" for method, seconds in forced.items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
