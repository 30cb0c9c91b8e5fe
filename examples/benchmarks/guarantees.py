"""Count what `delta` and `alpha` promise to keep rare: missed parities, and parities in noise."""

import argparse
import warnings

import numpy as np

from sklearn_noisy import NothingFoundWarning, SparseParityClassifier


def parity(X, columns):
    return np.bitwise_xor.reduce(X[:, columns], axis=1)


def planted_table(kind, rng, n_rows=1000, n_columns=48):
    """Return bits and labels for a parity of the first four columns, in shuffled order."""
    X = rng.random((n_rows, n_columns)) < {"p=0.1": 0.1, "p=0.02": 0.02}.get(kind, 0.5)
    if kind == "correlated, duplicated":
        X = np.bitwise_xor.accumulate(rng.random(X.shape) < 0.15, axis=1)
        X = rng.permutation(np.column_stack([X, X[:, :12]]), axis=1)
    y = parity(X, [0, 1, 2, 3])
    wrong = rng.random(n_rows) < 0.1
    if kind == "labels favour a rival":  # The rival ends up only 4% of the rows behind.
        disagree = np.flatnonzero(y != parity(X, [4, 5, 6, 7]))
        wrong = np.isin(np.arange(n_rows), disagree[: len(disagree) // 2 - n_rows // 50])
    return rng.permutation(X, axis=1), y ^ wrong


def count_misses(n_trials):
    print(f"Fits of {n_trials} in which collisions miss the best parity, for delta = 0.01 and 0.2")
    for kind in "uniform", "p=0.1", "p=0.02", "correlated, duplicated", "labels favour a rival":
        misses = np.zeros(2, int)
        for seed in range(n_trials):
            X, y = planted_table(kind, np.random.default_rng(seed))
            best = SparseParityClassifier(4, algorithm="scan", delta=1e-12).fit(X, y).p_value_
            for i, delta in enumerate((0.01, 0.2)):
                model = SparseParityClassifier(
                    4, delta=delta, algorithm="collisions", random_state=seed
                )
                misses[i] += model.fit(X, y).p_value_ > best * (1 + 1e-9)
        print(f"  {kind:28}{misses[0]:4}{misses[1]:4}", flush=True)


def count_misses_of_long_parities(n_trials):
    print(f"Fits of {n_trials} that miss a planted parity, for delta = 0.01 and 0.2")
    for algorithm, kind, n_rows, r, eta in [
        ("elimination", "uniform", 400, 8, 0.08),
        ("decoding", "uniform", 400, 20, 0.12),
        ("decoding", "p=0.3, weighted", 1000, 20, 0.1),
        ("decoding", "wrong labels in one class", 400, 20, 0.1),
        ("bkw", "uniform", 40_000, 20, 0.25),
    ]:
        misses = np.zeros(2, int)
        for seed in range(n_trials):
            rng, weighted = np.random.default_rng(seed), "weighted" in kind
            X = rng.random((n_rows, 40), np.float32) < (0.3 if weighted else 0.5)
            y, order = parity(X, np.arange(r)), rng.permutation(n_rows)
            if "one class" in kind:
                order = order[y[order]]
            y[order[: round(eta * n_rows)]] ^= True
            weights = rng.integers(1, 3, n_rows) if weighted else None
            for i, delta in enumerate((0.01, 0.2)):
                model = SparseParityClassifier(
                    r, eta=eta, delta=delta, stop="first", algorithm=algorithm, random_state=seed
                )
                misses[i] += model.fit(X, y, weights).support_.tolist() != list(range(r))
        print(f"  {f'{algorithm}, {kind}':40}{misses[0]:4}{misses[1]:4}", flush=True)


def count_false_finds(n_trials):
    print(f"Fits of {n_trials} to random labels that report a parity, for alpha = 0.01")
    for name, n_rows, n_columns, r, positive_rate, draw_weights in [
        ("balanced", 500, 30, 3, 0.5, None),
        ("90:10", 500, 30, 3, 0.1, None),
        ("r = n = 14", 500, 14, 14, 0.5, None),
        ("r = n = 14, 90:10", 500, 14, 14, 0.1, None),
        ("25 rows of 1000 columns", 25, 1000, 3, 0.5, None),
        ("uniform weights x 1e-9", 500, 30, 3, 0.5, lambda rng, n: 1e-9 * rng.random(n)),
        ("exponential weights x 1e20", 500, 30, 3, 0.1, lambda rng, n: rng.exponential(1e20, n)),
        ("log-normal weights, 90:10", 500, 30, 3, 0.1, lambda rng, n: rng.lognormal(0, 1.5, n)),
    ]:
        reported = 0
        for seed in range(n_trials):
            rng = np.random.default_rng(seed)
            X, y = (
                rng.random((n_rows, n_columns)) < 0.5,
                rng.permutation(n_rows) < positive_rate * n_rows,
            )
            weights = draw_weights and draw_weights(rng, n_rows)
            model = SparseParityClassifier(r, random_state=seed).fit(X, y, weights)
            reported += len(model.support_) > 0
        print(f"  {name:28}{reported:4}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    n_trials = parser.parse_args().trials
    warnings.simplefilter("ignore", NothingFoundWarning)
    count_false_finds(n_trials)
    count_misses(n_trials)
    count_misses_of_long_parities(n_trials)
