"""Time every public estimator and function at four sizes, with peak memory, beside a baseline.

Each cell is milliseconds / peak MB of arrays. The baselines are what a user would otherwise reach
for; they do not give the same answer. Labels for the learners are a 3-bit parity with 10% noise,
which the baseline does not find. Name parts of operations to run only those.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
import zlib
from functools import cache, partial
from pathlib import Path

import bed_reader
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import KBinsDiscretizer
from threadpoolctl import threadpool_limits

import sklearn_noisy as noisy
from sklearn_noisy import datasets, metrics

SIZES = {
    "small": (300, 20),
    "usual": (3000, 100),
    "10x rows": (30000, 100),
    "10x columns": (3000, 1000),
}
EPS = 0.05
FOLDER = tempfile.TemporaryDirectory()


@cache
def parity_table(shape):
    return datasets.make_sparse_parity(*shape, r=3, eta=0.1, random_state=0)


@cache
def linear_table(shape):
    rng, X = np.random.default_rng(0), parity_table(shape)[0]
    score = (X - 0.5) @ rng.normal(size=shape[1]) / np.sqrt(shape[1])
    return X, (score + rng.normal(0, 0.2, shape[0]) > 0).astype(int)


@cache
def numeric_table(shape):
    return np.random.default_rng(0).normal(size=shape), None


@cache
def real_parity_table(shape):
    X, y = parity_table(shape)
    return X, y + np.random.default_rng(0).normal(0, 0.3, len(y))


@cache
def genotype_table(shape):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.1, 0.5, shape[1]), shape).astype(np.int8)
    return X, rng.normal(size=len(X)) + 20 / np.sqrt(len(X)) * X[:, 0] * X[:, 1]


@cache
def bed_file(shape):
    path = Path(FOLDER.name, "{}x{}.bed".format(*shape))
    bed_reader.to_bed(path, genotype_table(shape)[0])
    return path


@cache
def hex_frames(shape):
    """A row's bits and their CRC-32, with every tenth frame damaged."""
    payloads = map(bytes, np.packbits(parity_table(shape)[0], axis=1))
    checks = ((p, zlib.crc32(p) ^ (row % 10 == 0) << row % 32) for row, p in enumerate(payloads))
    return [(payload + check.to_bytes(4, "little")).hex() for payload, check in checks]


def calls(model, table, *methods):
    """Yield (name, set-up) for `fit` and other methods. A set-up returns the call to be timed."""

    @cache
    def fitted(shape):
        return model().fit(*table(shape))

    name = " ".join(repr(model()).split())
    yield f"{name}.fit", lambda shape: lambda: model().fit(*table(shape))
    for method in methods:
        yield f"{name}.{method}", lambda s, m=method: partial(getattr(fitted(s), m), table(s)[0])


@cache
def linear_model(shape, kind=LogisticRegression):
    return kind().fit(*linear_table(shape))


def on_model(function, kind=LogisticRegression):
    return lambda shape: partial(function, linear_model(shape, kind), *linear_table(shape))


def flip_and_predict(model, X, _, n_draws=100):
    rng, clean = np.random.default_rng(0), model.predict(X)
    draws = (X ^ (rng.random(X.shape, np.float32) < EPS) for _ in range(n_draws))
    return np.mean([model.predict(flipped) != clean for flipped in draws])


@cache
def allocator(shape):
    frozen = FrozenEstimator(linear_model(shape))
    return noisy.RedundancyAllocator(frozen, eps=EPS).fit(linear_table(shape)[0][:300], None)


def on_plan(function, prepare=lambda allocator, X: X):
    return lambda s: partial(function, allocator(s), prepare(allocator(s), linear_table(s)[0]))


def learner_operations():
    for kind in (
        noisy.SparseParityClassifier,
        noisy.NoisyJuntaClassifier,
        noisy.BoostedParityClassifier,
        partial(noisy.BoostedParityClassifier, booster="branching"),
        noisy.DNFClassifier,
    ):
        yield from calls(partial(kind, random_state=0), parity_table, "predict")
    yield from calls(partial(noisy.ParityFeatures, random_state=0), parity_table, "transform")
    regressor = partial(noisy.BoostedParityRegressor, random_state=0)
    yield from calls(regressor, real_parity_table, "predict")
    for name, call in calls(HistGradientBoostingRegressor, real_parity_table):
        yield f"  baseline: {name}", call
    yield "find_parities", lambda s: partial(noisy.find_parities, *parity_table(s), 3)
    yield (
        "estimate_search",
        lambda s: partial(noisy.estimate_search, *parity_table(s), r=3, eta=0.1),
    )
    yield "rows_needed", lambda shape: partial(noisy.rows_needed, shape[1], 3, 0.1)
    grid = GridSearchCV(noisy.SparseParityClassifier(), {"r": [2, 3], "eta": [0.1, 0.2]})
    yield "GridSearchCV over r and eta, 21 fits", lambda s: partial(grid.fit, *parity_table(s))
    for name, call in calls(HistGradientBoostingClassifier, parity_table, "predict"):
        yield f"  baseline: {name}", call
    for make in datasets.make_sparse_parity, datasets.make_junta, datasets.make_dnf:
        yield make.__name__, lambda shape, make=make: partial(make, *shape)


def gene_and_frame_operations():
    def scan(shape, binary):
        X, y = genotype_table(shape)
        return partial(noisy.find_interactions, X, y > np.median(y) if binary else y)

    yield "find_interactions, a disease", partial(scan, binary=True)
    yield "find_interactions, a measurement", partial(scan, binary=False)
    yield "read_plink", lambda shape: partial(noisy.read_plink, bed_file(shape))

    def on_checksum(method):
        def set_up(shape):
            frames = noisy.read_frames(hex_frames(shape))
            given = frames[:, :-32] if method == "compute" else frames
            return partial(getattr(noisy.find_checksum(frames), method), given)

        return set_up

    yield "read_frames", lambda shape: partial(noisy.read_frames, hex_frames(shape))
    yield "find_checksum", lambda shape: partial(noisy.find_checksum, hex_frames(shape))
    for method in "verify", "determined", "compute":
        yield f"Checksum.{method}", on_checksum(method)

    def checks(shape):
        X = np.column_stack(parity_table(shape))
        return partial(noisy.find_parity_checks, X, 4, random_state=0)

    yield "find_parity_checks", checks


def storage_operations():
    for kind in noisy.BitEncoder, noisy.FixedPointEncoder, noisy.NativeEncoder:
        yield from calls(kind, numeric_table, "transform")
    binning = partial(KBinsDiscretizer, 4, encode="ordinal")
    for name, call in calls(binning, numeric_table, "transform"):
        yield f"  baseline: KBinsDiscretizer.{name.rpartition('.')[2]}", call

    def loss(model, X, _):
        return metrics.expected_noise_loss(model, X, EPS)

    yield "expected_noise_loss, logistic", on_model(loss)
    yield "expected_noise_loss, ridge", on_model(loss, Ridge)

    def native(model, X, _, dtype):
        return metrics.expected_noise_loss(model, X.astype(dtype), 1e-3, storage="native")

    yield "expected_noise_loss, logistic on int8", on_model(partial(native, dtype="int8"))
    yield "expected_noise_loss, logistic on float16", on_model(partial(native, dtype="float16"))
    yield (
        "noise_loss_report with sensitivity",
        on_model(lambda model, X, _: metrics.noise_loss_report(model, X, EPS).sensitivity),
    )
    yield "make_noise_scorer", on_model(metrics.make_noise_scorer(EPS))
    yield "  baseline: flip and predict 100 times", on_model(flip_and_predict)

    yield from calls(noisy.NoiseAwareLinearModel, linear_table, "predict", "expected_noise_loss")
    for kind in LogisticRegression, Ridge, BernoulliNB:
        yield from calls(partial(noisy.NoiseAwareLinearModel, kind(), adapt=True), linear_table)
    for name, call in calls(LogisticRegression, linear_table, "predict"):
        yield f"  baseline: {name}", call

    yield from calls(noisy.RedundancyAllocator, linear_table)
    with_blocks = partial(noisy.RedundancyAllocator, eps=0.01, budget=0.25, code="auto")
    yield from calls(with_blocks, linear_table, "transform")
    yield "RedundancyAllocator.transform", on_plan(noisy.RedundancyAllocator.transform)
    yield (
        "RedundancyAllocator.inverse_transform",
        on_plan(noisy.RedundancyAllocator.inverse_transform, noisy.RedundancyAllocator.transform),
    )

    def encode(allocator, X):
        return allocator.plan_.encode(X)

    yield "RepetitionPlan.encode", on_plan(encode)
    yield "RepetitionPlan.decode", on_plan(lambda a, data: a.plan_.decode(data), encode)
    yield "noisy_channel", on_plan(lambda _, data: noisy.noisy_channel(data, EPS), encode)
    bursts = partial(noisy.noisy_channel, eps=EPS, burst_length=4)
    yield "noisy_channel with bursts", on_plan(lambda _, data: bursts(data), encode)
    yield (
        "  baseline: numpy repeat and packbits",
        on_plan(lambda a, X: np.packbits(np.repeat(X, a.copies_, axis=1), axis=1)),
    )


def measure(call):
    """Return the best time of a few runs, and the peak memory of one."""
    call()  # Loading a kernel takes memory once.
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    while len(times) < 5 and sum(times) < 0.3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return f"{1e3 * min(times):.1f} / {peak / 1e6:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    names = parser.parse_args().names
    warnings.simplefilter("ignore")
    print("| Operation |", " | ".join(f"{name} {m} x {n}" for name, (m, n) in SIZES.items()), "|")
    print("| --- " * 5 + "|")
    operations = [*learner_operations(), *gene_and_frame_operations(), *storage_operations()]
    for name, set_up in operations:
        if any(part in name for part in names):
            cells = [measure(set_up(shape)) for shape in SIZES.values()]
            label = name.replace("random_state=0", "").replace(", )", ")").replace("()", "")
            print(f"| {label} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
