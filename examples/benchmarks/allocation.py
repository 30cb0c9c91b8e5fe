"""Time RedundancyAllocator beside the paper's Algorithm 2, and a plan's coder, on one thread.

    python examples/benchmarks/allocation.py

If bchlib is installed, it codes the same blocks, both from floats and from ready bytes.
"""

import time
from importlib.util import find_spec

import numpy as np
from noise_loss import bucket_losses, linear_model, timed
from plan_quality import embeddings
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from sklearn_noisy import (
    FixedPointEncoder,
    NativeEncoder,
    RedundancyAllocator,
    RepetitionPlan,
    noisy_channel,
    residual_rate,
)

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


def coder_seconds(plan, X):
    data, encoding = timed(plan.encode, X)
    _, decoding = timed(plan.decode, noisy_channel(data, RARE_EPS, random_state=0))
    return np.array([encoding, decoding])


def coder_speeds(plan, X):
    return speeds(len(X) * plan.row_bytes, *coder_seconds(plan, X))


def bchlib_seconds(code, n_rows):
    """Encode and decode one block of each row, a call for each, as bchlib's interface demands."""
    import bchlib

    rng, size = np.random.default_rng(0), code.n_data // 8
    peer = bchlib.BCH(code.strength, m=max(code.degree, 5))
    rows = [rng.bytes(size) for _ in range(n_rows)]
    checks, encoding = timed(lambda: [peer.encode(row) for row in rows])
    data = noisy_channel(b"".join(map(bytes.__add__, rows, checks)), RARE_EPS, random_state=0)
    words = np.frombuffer(data, np.uint8).reshape(n_rows, -1)
    read = [(bytearray(word[:size]), bytearray(word[size:])) for word in words]
    start = time.perf_counter()
    for row, check in read:
        if peer.decode(row, check) > 0:
            peer.correct(row, check)
    return np.array([encoding, time.perf_counter() - start])


def numpy_conversion(X):
    """Return floats as bytes, and the seconds to convert each way, in parts that fit the cache."""
    low, step = X.min(axis=0), np.ptp(X, axis=0) / 255
    parts = list(gen_batches(len(X), 2**15 // X.shape[1]))

    def convert(function, table, dtype):
        converted = np.empty(table.shape, dtype)
        for part in parts:
            converted[part] = function(table[part])
        return converted

    codes, encoding = timed(convert, lambda x: ((x - low) / step + 0.5).clip(0, 255), X, np.uint8)
    _, decoding = timed(convert, lambda x: low + step * x, codes, float)
    return codes, np.array([encoding, decoding])


def race_bchlib(plan, X):
    codes, conversion = numpy_conversion(X)
    levels = NativeEncoder().fit(codes).levels_
    on_bytes = RepetitionPlan(levels, plan.copies, blocks=plan.blocks, stride=plan.stride)
    peer, n_bytes = (
        sum(bchlib_seconds(b.code, len(X)) for b in plan.blocks),
        len(X) * plan.row_bytes,
    )
    for name, ours, theirs in [
        ("floats", coder_seconds(plan, X), peer + conversion),
        ("bytes", coder_seconds(on_bytes, codes), peer),
    ]:
        ratios = " and ".join(f"{ratio:.1f}x" for ratio in theirs / ours)
        print(f"  {name}: {speeds(n_bytes, *ours)}; bchlib {speeds(n_bytes, *theirs)} ({ratios})")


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
        race_bchlib(plan, rows)


def slow_cases(X, y):
    """Models that have to be asked about every flip, and the search for widths."""
    linear = FrozenEstimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y))
    forest = FrozenEstimator(RandomForestClassifier(random_state=0).fit(X, y))
    for name, model, options in [
        ("logistic, native floats", linear, {"storage": "native", "eps": 1e-4, "budget": 0.25}),
        ("logistic, total_bits", linear, {"eps": EPS, "total_bits": 270}),
        ("forest", forest, {"eps": EPS}),
        ("forest, total_bits", forest, {"eps": EPS, "total_bits": 270}),
    ]:
        start = time.perf_counter()
        RedundancyAllocator(model, **options).fit(X)
        print(f"breast cancer, {name}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    threadpool_limits(1)
    for shape in (20, 250), (100, 250), (1000, 250), (100, 30_000), (1000, 3000):
        random_case(*shape)
    cancer, (pixels, digits) = load_breast_cancer(return_X_y=True), load_digits(return_X_y=True)
    rare, bytes_ = {"eps": RARE_EPS, "budget": 0.125}, FixedPointEncoder(8, value_range=(0, 16))
    table_case("breast cancer, copies", *cancer, eps=EPS)
    table_case("breast cancer, blocks", *cancer, code="auto", n_bits=8, **rare)
    table_case("ten digits, copies", pixels[:500], digits[:500], storage=bytes_, **rare)
    table_case("embeddings, blocks", *embeddings(500), code="auto", n_bits=8, **rare)
    slow_cases(*cancer)
