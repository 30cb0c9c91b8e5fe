"""Slow, obvious versions of the parity search, and tables that are awkward for the fast one."""

import itertools
import math

import numpy as np
from scipy import stats

from sklearn_noisy._bits._packing import pack_columns
from sklearn_noisy.search import BitMatrix, Clock, Sample, Settings, search_parities


def distinct_columns(X):
    """Return the first of each kind of non-constant column, taking complements as equal."""
    seen = {bytes(len(X)): None}
    for j, column in enumerate((X ^ X[0]).T):
        seen.setdefault(column.tobytes(), j)
    return [j for j in seen.values() if j is not None]


def log_p_value(values, y):
    """Return the log of twice the smaller tail of Fisher's exact test, at most 0."""
    n, positives, ones, both = len(y), int(y.sum()), int(values.sum()), int((values & y).sum())
    terms = [math.comb(positives, k) * math.comb(n - positives, ones - k) for k in range(ones + 1)]
    tail = min(sum(terms[: both + 1]), sum(terms[both:]))
    return min(0.0, math.log(2 * tail) - math.log(math.comb(n, ones)))


def rank_all(X, y, r):
    """Return (score, support) for every parity of at most r bits, best first."""
    columns, ranking = distinct_columns(X), []
    for size in range(1, min(r, len(columns)) + 1):
        factor = size * (size + 1) * sum(math.comb(len(columns), s) for s in range(1, size + 1))
        for support in itertools.combinations(columns, size):
            values = np.bitwise_xor.reduce(X[:, support], axis=1)
            ranking.append((log_p_value(values, y) + math.log(factor), support))
    return sorted(ranking, key=lambda item: (round(item[0], 7), item[1]))


def draw_bits(kind, n_rows, n_columns, rng):
    """Draw a table of one of the kinds in `KINDS`."""
    p = {"biased": 0.1, "sparse": 0.02}.get(kind, 0.5)
    X = (rng.random((n_rows, n_columns)) < p).astype(np.uint8)
    if kind == "correlated":  # Each column copies the one before, but for a fifth of the rows.
        X = np.bitwise_xor.accumulate(rng.random(X.shape) < 0.2, axis=1).astype(np.uint8)
    if kind == "duplicated":
        X[:, -n_columns // 4 :] = X[:, : -(-n_columns // 4)]
        X[:, n_columns // 2] = 1
    if kind == "one-hot":
        levels = rng.integers(4, size=(n_rows, -(-n_columns // 4)))
        X = np.eye(4, dtype=np.uint8)[levels].reshape(n_rows, -1)[:, :n_columns]
    return np.ascontiguousarray(X)


KINDS = ("uniform", "biased", "sparse", "correlated", "duplicated", "one-hot")


def plant(kind, n_rows, n_columns, r, eta, rng):
    """Return bits, labels with exactly `eta` of them wrong, and the parity's columns."""
    X = draw_bits(kind, n_rows, n_columns, rng)
    support = np.sort(rng.choice(distinct_columns(X), r, replace=False))
    y = np.bitwise_xor.reduce(X[:, support], axis=1) ^ np.uint8(rng.integers(2))
    y[rng.choice(n_rows, round(eta * n_rows), replace=False)] ^= 1
    return X, y, tuple(support.tolist())


def sample_of(X, y, weights=None):
    return Sample(BitMatrix(pack_columns(X), len(X)), y == 1, weights)


def search(X, y, r, seed=0, weights=None, budget=1e10, **settings):
    sample, rng = sample_of(X, y, weights), np.random.default_rng(seed)
    return search_parities(sample, Settings(r, **settings), budget, Clock(600), rng)


def is_plausible(count, trials, rate):
    """Tell whether `count` events could come from a chance of at most `rate`."""
    return stats.binom.sf(count - 1, trials, rate) > 1e-3
