"""Slow, obvious references for the noise loss and for the allocation of copies."""

from itertools import product
from math import comb

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

DISTANCES = {
    "change": lambda a, b: (a != b).astype(float),
    "absolute": lambda a, b: np.abs(a - b),
    "squared": lambda a, b: (a - b) ** 2,
}


def all_patterns(n_bits):
    return np.array(list(product((0, 1), repeat=n_bits)), dtype=np.uint8)


def both_ways(eps, n_bits):
    """Rates of shape (2, n_bits) from a number, an array or a pair of those."""
    pair = eps if isinstance(eps, tuple) else (eps, eps)
    return np.array([np.broadcast_to(each, n_bits) for each in pair], dtype=float)


def enumerated(predict, bits, eps, loss="change", targets=None):
    """Each row's loss, summed over everything that its bits can be read as."""
    n_bits = bits.shape[1]
    patterns, rates = all_patterns(n_bits), both_ways(eps, n_bits)
    outputs = predict(patterns)
    if targets is None:
        targets = outputs[bits.astype(int) @ 2 ** np.arange(n_bits)[::-1]]
    losses = []
    for row, target in zip(bits.astype(int), targets, strict=True):
        flip = rates[row, np.arange(n_bits)]
        chances = np.where(patterns != row, flip, 1 - flip).prod(axis=1)
        losses.append(np.mean(chances @ DISTANCES[loss](outputs, target)))
    return np.array(losses)


def enumerated_gradient(predict, bits, eps, loss="change"):
    """The mean loss is linear in each rate, so a difference is its exact derivative."""
    rates = both_ways(eps, bits.shape[1])
    gradient = np.empty_like(rates)
    for place in np.ndindex(rates.shape):
        ends = []
        for rate in (0.0, 1.0):
            changed = rates.copy()
            changed[place] = rate
            ends.append(enumerated(predict, bits, tuple(changed), loss).mean())
        gradient[place] = ends[1] - ends[0]
    return gradient


def convolved(weights, row, eps):
    """The values and chances of the shift of a score with whole weights."""
    rates, total = both_ways(eps, len(row)), int(np.abs(weights).sum())
    chances = np.zeros(2 * total + 1)
    chances[total] = 1
    for bit, (weight, state) in enumerate(zip(weights, row.astype(int), strict=True)):
        flip = rates[state, bit]
        chances = (1 - flip) * chances + flip * np.roll(chances, int(weight) * (1 - 2 * state))
    return np.arange(-total, total + 1), chances


def sampled(predict, bits, eps, n_draws, loss="change"):
    rng, clean = np.random.default_rng(0), predict(bits)
    noisy = (bits ^ (rng.random(bits.shape) < eps) for _ in range(n_draws))
    return sum(DISTANCES[loss](predict(each), clean) for each in noisy) / n_draws


def majority_fails(eps, copies):
    wrong = range(copies // 2 + 1, copies + 1)
    return sum(comb(copies, k) * eps**k * (1 - eps) ** (copies - k) for k in wrong)


def greedy_copies(loss_of, n_bits, n_pairs):
    """The paper's Algorithm 2: try two more copies on every bit, and keep the best."""
    copies = np.ones(n_bits, int)
    for _ in range(n_pairs):
        copies = min((copies + 2 * step for step in np.eye(n_bits, dtype=int)), key=loss_of)
    return copies


def best_copies(loss_of, n_bits, n_pairs):
    plans = (np.array(pairs) for pairs in product(range(n_pairs + 1), repeat=n_bits))
    return min((1 + 2 * pairs for pairs in plans if pairs.sum() <= n_pairs), key=loss_of)


def linear_classifier(weights, bias):
    model = LogisticRegression()
    model.coef_ = np.atleast_2d(weights).astype(float)
    model.intercept_ = np.atleast_1d(bias).astype(float)
    model.classes_ = np.arange(max(len(model.coef_), 2))
    model.n_features_in_ = model.coef_.shape[1]
    return model


def linear_regressor(weights, bias=0.0):
    model = LinearRegression()
    model.coef_, model.intercept_ = np.asarray(weights, dtype=float), bias
    model.n_features_in_ = len(weights)
    return model
