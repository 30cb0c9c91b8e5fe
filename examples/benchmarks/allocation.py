"""Time RedundancyAllocator beside the paper's Algorithm 2, and a plan's coder, on one thread.

python examples/benchmarks/allocation.py
"""

import time

import numpy as np
from noise_loss import bucket_losses, linear_model, timed
from sklearn.datasets import load_breast_cancer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sklearn_noisy.robustness import RedundancyAllocator, residual_rate

EPS = 0.1


def greedy_seconds(weights, bias, X, n_pairs):
    """Algorithm 2 evaluates every bit for every pair. Time some evaluations, and scale."""
    rates, count = np.full(len(weights), residual_rate(EPS, 3)), max(2000 // len(weights), 2)
    bucket_losses(weights, bias, X[:1], rates)
    start = time.perf_counter()
    for _ in range(count):
        bucket_losses(weights, bias, X, rates)
    return (time.perf_counter() - start) / count * len(weights) * n_pairs


def coder_speeds(plan, X):
    data, encoding = timed(plan.encode, X)
    _, decoding = timed(plan.decode, data)
    return f"encode {len(data) / encoding / 1e6:.0f}, decode {len(data) / decoding / 1e6:.0f} MB/s"


def random_case(n_bits, n_rows=250):
    rng = np.random.default_rng(0)
    weights, X = rng.laplace(size=n_bits), rng.integers(2, size=(n_rows, n_bits), dtype=np.uint8)
    bias = -weights.sum() / 2
    allocator = RedundancyAllocator(FrozenEstimator(linear_model(weights, bias)), eps=EPS)
    _, seconds = timed(allocator.fit, X)
    baseline = greedy_seconds(weights, bias, X, n_bits)
    print(
        f"{n_rows} x {n_bits}: {allocator.uniform_loss_ / allocator.loss_:.2f}x below uniform in "
        f"{seconds:.3f} s; Algorithm 2 takes {baseline:.1f} s ({baseline / seconds:.0f}x); "
        + coder_speeds(allocator.plan_, np.tile(X, (100_000 // n_bits, 1)))
    )


def cancer_case():
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    found, seconds = timed(RedundancyAllocator(model, eps=EPS).fit, X, y)
    thrifty = RedundancyAllocator(model, eps=EPS, target_loss=found.uniform_loss_).fit(X, y)
    print(
        f"breast cancer: {found.uniform_loss_ / found.loss_:.2f}x below uniform; {seconds:.3f} s; "
        f"{thrifty.budget_} extra bits match uniform's {found.budget_}; "
        + coder_speeds(found.plan_, np.tile(X, (400, 1)))
    )


if __name__ == "__main__":
    threadpool_limits(1)
    for n_bits in (20, 100, 1000):
        random_case(n_bits)
    cancer_case()
