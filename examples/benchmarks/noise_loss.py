"""Time noise_loss_report on one thread, beside the paper's 50 buckets and beside sampling.

python examples/benchmarks/noise_loss.py
"""

import time
import tracemalloc
from functools import partial

import numba
import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from threadpoolctl import threadpool_limits

from sklearn_noisy import NativeEncoder
from sklearn_noisy.metrics import expected_noise_loss, noise_loss_report
from sklearn_noisy.robustness import Problem

# The baseline's time is linear in the rows, so it is measured on this many and scaled.
BASELINE_ROWS = 500


def bucket_losses(weights, bias, X, eps, n_buckets=50):
    """The paper's Algorithm 1: round the weights, then convolve once for each row."""
    unit = 2 * np.abs(weights).max() / (n_buckets - 1)
    scores = X @ weights + bias
    steps = -np.sign(scores)[:, None] * np.where(X, -1, 1) * np.rint(weights / unit)
    rates = np.broadcast_to(eps, len(weights)).astype(float)
    return _convolve(steps.astype(np.int64), rates, (np.abs(scores) // unit).astype(np.int64) + 1)


@numba.njit(fastmath=True)
def _convolve(steps, rates, gaps):
    losses = np.zeros(len(steps))
    for row in range(len(steps)):
        # Start with every backward step taken, so that the sum only rises and can be cut off.
        size = gaps[row] - np.minimum(steps[row], 0).sum()
        old, new = np.zeros(size), np.zeros(size)
        old[0] = 1.0
        for bit, step in enumerate(steps[row]):
            rise, width = rates[bit] if step > 0 else 1 - rates[bit], min(abs(step), size)
            losses[row] += rise * old[size - width :].sum()
            for at in range(width):
                new[at] = (1 - rise) * old[at]
            target, same = new[width:], old[width:]
            for at in range(size - width):
                target[at] = (1 - rise) * same[at] + rise * old[at]
            old, new = new, old
    return losses


def linear_model(weights, bias):
    model = LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = weights[None], np.array([bias]), np.arange(2)
    return model


def timed(function, *arguments):
    """The result, and the least seconds of the calls after the first, which may compile."""
    result, times = function(*arguments), []
    while sum(times) < 0.1:
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return result, min(times)


def dense_case(n_rows, n_bits, eps, law="normal"):
    rng = np.random.default_rng(0)
    weights = getattr(rng, law)(size=n_bits)
    X = rng.integers(2, size=(n_rows, n_bits), dtype=np.uint8)
    bias = -weights.sum() / 2
    report, seconds = timed(noise_loss_report, linear_model(weights, bias), X, eps)
    buckets, baseline = timed(bucket_losses, weights, bias, X[:BASELINE_ROWS], eps)
    baseline *= n_rows / len(buckets)
    ours = report.samples[: len(buckets)]
    bucket_error = np.max(np.abs(buckets - ours)[ours > 1e-12] / ours[ours > 1e-12])
    own_error = np.max(report.error / np.maximum(report.samples, 1e-12))
    print(
        f"{n_rows:6} {n_bits:6} {eps:6g} {seconds:9.4f} {own_error:8.2%} "
        f"{baseline:9.4f} {bucket_error:8.1%} {baseline / seconds:7.1f}x"
    )


def sparse_case(n_rows=20_000, n_bits=100_000, n_ones=100, eps=0.01):
    rng, stride = np.random.default_rng(0), n_bits // n_ones
    ones = rng.integers(stride, size=(n_rows, n_ones)) + stride * np.arange(n_ones)
    layout = np.ones(ones.size), ones.ravel(), n_ones * np.arange(n_rows + 1)
    arguments = linear_model(rng.normal(size=n_bits), 0), sparse.csr_array(layout, (n_rows, n_bits))
    _, seconds = timed(noise_loss_report, *arguments, eps)
    tracemalloc.start()
    noise_loss_report(*arguments, eps)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"sparse, {n_rows} x {n_bits}, eps={eps}: {seconds:.2f} s, {peak:.0f} MB at the peak")


def documents(n_words, n_classes, n_rows):
    """Naive Bayes on texts of 100 words, whose frequencies follow Zipf's law, and new texts."""
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(size=(n_classes, n_words)) / 2) / np.arange(1, n_words + 1)
    rates /= rates.sum(axis=1, keepdims=True)
    y = rng.integers(n_classes, size=600 + n_rows)
    X = sparse.csr_array(rng.multinomial(100, rates[y]) > 0, dtype=float)
    return MultinomialNB().fit(X[:600], y[:600]), X[600:]


def many_classes(n_bits, n_classes, n_rows):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=3000 + n_rows)
    X = rng.random((len(y), n_bits)) < rng.uniform(0.3, 0.7, (n_classes, n_bits))[y]
    return BernoulliNB().fit(X[:3000], y[:3000]), X[3000:]


def against_sampling(name, model, X, eps):
    line = f"{name:34}"
    for method in "auto", "sampled":
        report, seconds = timed(partial(noise_loss_report, method=method), model, X, eps)
        line += f"{seconds:9.3f} {report.mean:8.4f} +- {report.mean_error:.4f}"
    print(line)


def flip_and_predict(model, X, eps, n_draws):
    """Whether the class changes in each draw of each row. Only the flips cost random numbers."""
    rng, clean, changes = np.random.default_rng(0), model.predict(X), []
    for _ in range(n_draws):
        noisy = X.copy()
        octets = noisy.view(np.uint8).ravel()
        places = rng.integers(8 * octets.size, size=rng.binomial(8 * octets.size, eps))
        np.bitwise_xor.at(octets, places >> 3, (1 << (places & 7)).astype(np.uint8))
        is_refused = ~np.isfinite(noisy).all(axis=1)
        noisy[is_refused] = 0
        changes.append(is_refused | (model.predict(noisy) != clean))
    return np.array(changes)


def native_case(dtype, n_rows=3000, n_columns=100, n_draws=30):
    """The mean alone, and how much longer flipping the real bytes takes to be as precise."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, n_columns))
    y = values @ rng.normal(size=n_columns) + rng.normal(0, 3, n_rows) > 0
    X = ((30 * values).clip(-127, 127) if "int" in dtype else values).astype(dtype)
    model, storage, line = LogisticRegression().fit(X, y), NativeEncoder().fit(X), f"{dtype:8}"
    for eps in 1e-2, 1e-3, 1e-5:
        problem, rates = Problem(model, X, storage), np.full((2, 8 * X[0].nbytes), eps)
        estimate = problem.evaluate(rates, mean_only=True)
        loss, seconds = timed(partial(expected_noise_loss, storage=storage), model, X, eps)
        error = estimate.mean_error if estimate.method == "sampled" else 1e-3 * loss
        with np.errstate(all="ignore"):
            changes, baseline = timed(flip_and_predict, model, X, eps, n_draws)
        # Its 99.9% interval reaches 3.29 standard errors to each side.
        plain_error = 3.29 * np.sqrt(changes.var(axis=0, ddof=1).mean() / changes.size)
        speed_up = baseline * (plain_error / error) ** 2 / seconds
        line += f"{seconds:9.3f} {error / loss:7.2%} {speed_up:8.1f}x"
    print(line)


if __name__ == "__main__":
    threadpool_limits(1)
    print("                        this library        50 buckets")
    print("  rows   bits    eps   seconds    error   seconds    error  speed-up")
    for case in (250, 20, 0.2), (2000, 100, 0.1), (10_000, 1000, 0.05), (10_000, 1000, 0.001):
        dense_case(*case)
    dense_case(10_000, 1200, 0.001, "laplace")
    sparse_case()
    print(f"{'':36}default: seconds, loss      sampled: seconds, loss")
    against_sampling("2 classes, 20000 words, 40 rows", *documents(20_000, 2, 40), 0.001)
    against_sampling("4 classes, 5000 words, 20 rows", *documents(5000, 4, 20), 0.001)
    against_sampling("30 classes, 200 bits, 100 rows", *many_classes(200, 30, 100), 0.01)
    print("native   seconds, error, speed-up at equal error, for eps=1e-2, 1e-3 and 1e-5")
    for dtype in "int8", "int32", "float16", "float32", "float64":
        native_case(dtype)
