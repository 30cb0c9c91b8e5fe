"""Fit the cost model's `Timings` to this machine, and print the record.

Each piece of work is timed alone. Its price is linear in the timings, so the prices at unit
timings are the rows of a least-squares problem in relative errors. The present timings are a weak
prior, which decides only what the measurements cannot tell apart.
"""

import itertools
import math
import time

import numpy as np
from scipy import optimize

from sklearn_noisy._bits import pack_columns
from sklearn_noisy.search import (
    BitMatrix,
    Sample,
    cost_model_for,
    find_column_space,
    size_penalties,
)
from sklearn_noisy.search.kernels import BkwPlan, Goal, RoundPlan, run_bkw, transform
from sklearn_noisy.search.planning import CostModel, Ledger, Planner, Scan, Sizes, Timings
from sklearn_noisy.search.running._tasks import Task, run_task

PRIOR_WEIGHT = 0.1
WORK_TIMED = 3e6  # nominal nanoseconds of each kind of rounds
# columns, size, rows
JOINS = [(30000, 2, 1000), (2000, 3, 4000), (300, 4, 2000), (2000, 4, 1000), (150, 5, 500)]
JOINS += [(600, 5, 2000), (200, 6, 1000)]
JOINS += [(64, 30, 500), (128, 14, 2000), (256, 8, 1000), (900, 10, 4000)]
SCANS = [(3000, 2, 256), (2000, 2, 4000), (200, 3, 1000), (60, 3, 30000), (50, 5, 500)]


def random_sample(n_columns, n_rows, rng):
    bits = rng.integers(2, size=(n_rows, n_columns), dtype=np.uint8)
    return Sample(BitMatrix(pack_columns(bits), n_rows), rng.random(n_rows) < 0.5)


def measure(sample, price, work):
    """Return the price of some work at each unit timing, and the least time that it takes."""
    table = cost_model_for(sample, np.random.default_rng(0)).table
    units = (Timings(*unit) for unit in np.eye(len(Timings._fields)))
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return [float(price(CostModel(table, None, unit))) for unit in units], 1e9 * min(seconds)


def measure_task(sample, size, plan, count):
    sizes, costs = Sizes(size, size), cost_model_for(sample, np.random.default_rng(0))
    goal = Goal(size_penalties(sample.n_columns, size), math.log(0.01), 1, False)
    is_scan = isinstance(plan, Scan)
    task = Task(
        plan,
        0,
        count,
        0,
        costs.for_draws(sizes).metered_costs(RoundPlan(size) if is_scan else plan),
        np.inf,
    )

    def price(model):
        work = (
            model.scan(plan, 0, count)
            if is_scan
            else count * model.for_rounds(sizes, plan).round(plan).total
        )
        return model.timings.task + work

    return measure(sample, price, lambda: run_task(goal, sample, task))


def measure_rounds(n_columns, size, n_rows, rng):
    """Time the plans that would be chosen, and ones with other keys and signature tests."""
    sample = random_sample(n_columns, n_rows, rng)
    costs, sizes = cost_model_for(sample, rng), Sizes(size, size)
    ledger = Ledger(costs.table, size_penalties(n_columns, size), 0.0, None, 0.01)
    for method, error in itertools.product(("collisions", "elimination", "decoding"), (0.01, 0.2)):
        plan, cost, _ = Planner(costs, ledger, method).best_rounds(
            sizes, 0.5, error, heuristic=True
        )
        if cost < WORK_TIMED:
            longer_key = plan._replace(key_bits=plan.key_bits + 2)
            for variant in (
                plan,
                longer_key,
                plan._replace(max_differences=plan.max_differences + 2),
            ):
                count = math.ceil(
                    WORK_TIMED / costs.for_rounds(sizes, variant).round(variant).total
                )
                yield method, *measure_task(sample, size, variant, count)


def measure_all(rng):
    for case in JOINS:
        yield from measure_rounds(*case, rng)
    for n_columns, size, n_rows in SCANS:
        sample = random_sample(n_columns, n_rows, rng)
        for count in 1, math.comb(n_columns - 1, size - 1):
            yield "scan", *measure_task(sample, size, Scan(size), count)
    for n_columns, n_rows in (300, 400), (1000, 1100), (1500, 1600):
        s = random_sample(n_columns, n_rows, rng)
        yield "rank check", *measure(s, CostModel.rank_check, lambda s=s: find_column_space(s, rng))
    for n, m in (12, 200_000), (18, 1000), (22, 1000):
        s = random_sample(n, m, rng)
        yield (
            "transform",
            *measure(s, lambda c, n=n, m=m: c.transform(n, m), lambda s=s: transform(s)),
        )
    sample = random_sample(48, 500_000, rng)
    for plan in BkwPlan(2, 14, 20, 100_000, 0.0), BkwPlan(2, 16, 16, 500_000, 0.0):
        yield (
            "bkw",
            *measure(sample, lambda c, p=plan: c.bkw(p), lambda p=plan: run_bkw(sample.rows, p)),
        )


if __name__ == "__main__":
    kinds, prices, times = map(np.array, zip(*measure_all(np.random.default_rng(0)), strict=True))
    present = np.array(Timings())
    relative = prices * present / times[:, None]
    system = np.vstack([relative, PRIOR_WEIGHT * np.eye(len(present))])
    wanted = np.concatenate([np.ones(len(times)), np.full(len(present), PRIOR_WEIGHT)])
    factors = optimize.lsq_linear(system, wanted, bounds=(0.1, 10)).x
    print("Price over time, least to most: with the present timings, and with the new ones")
    for kind in dict.fromkeys(kinds):
        old, new = (relative[kinds == kind] @ f for f in (np.ones(len(present)), factors))
        print(f"  {kind:12}{old.min():6.2f}{old.max():6.2f}{new.min():9.2f}{new.max():6.2f}")
    print(Timings(*(float(f"{timing:.2g}") for timing in present * factors)))
