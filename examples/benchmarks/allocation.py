"""Time RedundancyAllocator beside the paper's Algorithm 2, and a plan's coder, on one thread.

    python examples/benchmarks/allocation.py

If bchlib is installed, it is timed on the same blocks. It only adds and checks bytes, while a plan
also converts the floats.
"""

import time
from importlib.util import find_spec

import numpy as np
from noise_loss import bucket_losses, linear_model, timed
from plan_quality import embeddings
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from sklearn_noisy import FixedPointEncoder, RedundancyAllocator, noisy_channel, residual_rate

EPS, RARE_EPS = 0.1, 1e-3


def greedy_seconds(weights, bias, X, n_pairs):
    """Algorithm 2 evaluates every bit for every pair. Time some evaluations, and scale."""
    rates, count = np.full(len(weights), residual_rate(EPS, 3)), max(2000 // len(weights), 2)
    bucket_losses(weights, bias, X[:1], rates)
    some = X[:250]
    start = time.perf_counter()
    for _ in range(count):
        bucket_losses(weights, bias, some, rates)
    return (time.perf_counter() - start) / count * len(weights) * n_pairs * len(X) / len(some)


def speeds(n_bytes, encoding, decoding):
    return f"encode {n_bytes / encoding / 1e6:.0f}, decode {n_bytes / decoding / 1e6:.0f} MB/s"


def coder_speeds(plan, X):
    data, encoding = timed(plan.encode, X)
    _, decoding = timed(plan.decode, noisy_channel(data, RARE_EPS, random_state=0))
    return speeds(len(data), encoding, decoding)


def bchlib_speeds(plan, n_rows):
    """One call a block, as its interface demands."""
    import bchlib

    rng, n_bytes, encoding, decoding = np.random.default_rng(0), 0, 0, 0
    for code in (block.code for block in plan.blocks):
        size = code.n_data // 8
        peer = bchlib.BCH(code.strength, m=max(code.degree, 5))
        rows = [rng.bytes(size) for _ in range(n_rows)]
        start = time.perf_counter()
        checks = [peer.encode(row) for row in rows]
        encoding += time.perf_counter() - start
        data = noisy_channel(b"".join(map(bytes.__add__, rows, checks)), RARE_EPS, random_state=0)
        words = np.frombuffer(data, np.uint8).reshape(n_rows, -1)
        read = [(bytearray(word[:size]), bytearray(word[size:])) for word in words]
        start = time.perf_counter()
        for row, check in read:
            if peer.decode(row, check) > 0:
                peer.correct(row, check)
        decoding += time.perf_counter() - start
        n_bytes += len(data)
    return speeds(n_bytes, encoding, decoding)


def random_case(n_bits, n_rows=250):
    rng = np.random.default_rng(0)
    weights, X = rng.laplace(size=n_bits), rng.integers(2, size=(n_rows, n_bits), dtype=np.uint8)
    bias = -weights.sum() / 2
    allocator = RedundancyAllocator(FrozenEstimator(linear_model(weights, bias)), eps=EPS)
    _, seconds = timed(allocator.fit, X)
    baseline = greedy_seconds(weights, bias, X, n_bits)
    print(
        f"{n_rows} x {n_bits}: "
        f"{seconds:.3f} s; Algorithm 2 takes {baseline:.1f} s ({baseline / seconds:.0f}x); "
        + coder_speeds(allocator.plan_, np.tile(X[:250], (100_000 // n_bits, 1)))
    )


def table_case(name, X, y, **options):
    model = FrozenEstimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y))
    found, seconds = timed(RedundancyAllocator(model, **options).fit, X)
    plan, rows = found.plan_, np.tile(X, (2_000_000 // X.size, 1))
    print(f"{name}, {plan.levels.n_bits} bits: {seconds:.2f} s; {coder_speeds(plan, rows)}")
    if plan.blocks and find_spec("bchlib"):
        print(f"  bchlib: {bchlib_speeds(plan, len(rows))}")


if __name__ == "__main__":
    threadpool_limits(1)
    for shape in (20, 250), (100, 250), (1000, 250), (100, 30_000):
        random_case(*shape)
    cancer, (pixels, digits) = load_breast_cancer(return_X_y=True), load_digits(return_X_y=True)
    rare, bytes_ = {"eps": RARE_EPS, "budget": 0.125}, FixedPointEncoder(8, value_range=(0, 16))
    table_case("breast cancer, copies", *cancer, eps=EPS)
    table_case("breast cancer, blocks", *cancer, code="auto", n_bits=8, **rare)
    table_case("ten digits, copies", pixels[:500], digits[:500], storage=bytes_, **rare)
    table_case("embeddings, blocks", *embeddings(500), code="auto", n_bits=8, **rare)
