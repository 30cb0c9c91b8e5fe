"""The guarantee rests on this: rounds meet all that they should, and hazards are bounds."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from naive_search import KINDS, plant, rank_all, sample_of
from scipy import stats

from sklearn_noisy.search.kernels import Goal, MeteredCosts, RoundPlan, best_of, size_penalties
from sklearn_noisy.search.planning import Ledger, Scan, Sizes, cost_model_for
from sklearn_noisy.search.planning._bounds import (
    Assumptions,
    bet_chance,
    hazard,
    list_other_partitions,
)
from sklearn_noisy.search.running._tasks import Task, run_task

METERED = MeteredCosts(1.0, 1.0, 1.0)


def goal_for(sample, r, cutoff, top):
    return Goal(size_penalties(sample.n_columns, r), cutoff, top, False)


def run(goal, sample, plan, start=0, stop=1, seed=0):
    return run_task(goal, sample, Task(plan, start, stop, seed, METERED, np.inf))


def ledger_for(sample):
    table = cost_model_for(sample, np.random.default_rng(0)).table
    return Ledger(table, size_penalties(sample.n_columns, 2), 0.0, None, 0.01)


def bound(ledger, size, plan, error):
    return hazard(ledger.assumptions(plan.positive_rate), Sizes(size, size), plan, error)


def drawn_error(X, y, support, weights, positive_rate):
    wrong = np.bitwise_xor.reduce(X[:, support], axis=1) != y
    errors = [np.average(wrong[y == label], weights=weights[y == label]) for label in (0, 1)]
    error = (1 - positive_rate) * errors[0] + positive_rate * errors[1]
    return min(error, 1 - error)


def count_meetings(sample, support, plan, n_rounds):
    """Count the rounds that meet the parity, and those that lack the rank."""
    position = tuple(np.searchsorted(sample.kept, support).tolist())
    goal = goal_for(sample, len(support), -10.0, 200)
    outcomes = [run(goal, sample, plan, i, i + 1, 7) for i in range(n_rounds)]
    met = sum(any(find.support == position for find in outcome.finds) for outcome in outcomes)
    return met, sum(outcome.lacked_rank for outcome in outcomes)


@pytest.mark.parametrize(
    ("size", "middle"), [*((n, 0) for n in range(1, 8)), (3, 1), (5, 1), (7, 1)]
)
def test_a_round_without_a_key_meets_every_parity(size, middle):
    X, y, _ = plant("uniform", 100, 9, 2, 0.2, np.random.default_rng(size))
    sample = sample_of(X, y)
    plan = RoundPlan(size, max_differences=64, middle_size=middle)
    outcome = run(goal_for(sample, size, np.inf, 300), sample, plan)
    met = {find.support: find.score for find in outcome.finds if len(find.support) == size}
    assert met == pytest.approx({s: score for score, s in rank_all(X, y, size) if len(s) == size})


@pytest.mark.parametrize("kind", ["uniform", "sparse", "one-hot"])
@pytest.mark.parametrize(("size", "n_columns"), [(2, 3000), (3, 200), (4, 90), (5, 40), (6, 30)])
def test_a_full_round_always_meets_a_noiseless_parity(kind, size, n_columns):
    rng = np.random.default_rng(0)
    for seed in range(4):
        X, y, support = plant(kind, 600, n_columns, size, 0.0, rng)
        sample = sample_of(X, y)
        outcome = run(
            goal_for(sample, size, -50.0, 1), sample, RoundPlan(size, 7, 4, 16), seed=seed
        )
        found = sample.kept[list(outcome.finds[0].support)]
        assert len(np.unique(np.bitwise_xor.reduce(X[:, [*found, *support]], axis=1))) == 1


@pytest.mark.parametrize("size", [2, 4])
def test_skipping_mirrored_slices_loses_no_parity(size):
    X, y, _ = plant("uniform", 100, 12, 2, 0.2, np.random.default_rng(size))
    sample = sample_of(X, y)
    goal = goal_for(sample, size, np.inf, 600)
    for seed in range(10):  # The same three key rows, as slices or as buckets.
        sliced, bucketed = (
            set(run(goal, sample, plan, seed=seed).finds)
            for plan in (RoundPlan(size, 3, 3, 8, 64), RoundPlan(size, 3, 0, 1, 64))
        )
        assert sliced == bucketed
        assert sliced


@pytest.mark.parametrize("kind", ["uniform", "sparse"])
@pytest.mark.parametrize(("size", "n_columns", "key_bits"), [(3, 60, 1), (3, 60, 6), (5, 20, 3)])
def test_a_middle_changes_nothing_that_a_full_round_meets(kind, size, n_columns, key_bits):
    X, y, _ = plant(kind, 300, n_columns, size, 0.1, np.random.default_rng(size))
    sample = sample_of(X, y)
    cutoff = rank_all(X, y, size)[1500][0]
    goal = goal_for(sample, size, cutoff, 1600)

    def meet(slice_bits, middle_size):  # All plans draw the same rows.
        plan = RoundPlan(size, key_bits, slice_bits, 1, 28, middle_size=middle_size)
        finds = run(goal, sample, plan, stop=6).finds
        return {find for find in finds if len(find.support) == size}

    without = meet(0, 0)
    assert meet(0, 1) == without
    assert set() < meet(1, 1) <= without


@pytest.mark.parametrize(
    "sizes", [(1, 1, 0), (2, 3, 0), (3, 3, 0), (1, 1, 1), (2, 2, 1), (3, 3, 1)]
)
def test_other_partitions_are_counted_as_listing_them_would(sizes):
    parts = tuple(part for part, size in enumerate(sizes) for _ in range(size))
    listed = Counter()
    for other in set(itertools.permutations(parts)) - {parts}:
        swaps = Counter(old for old, new in zip(parts, other, strict=True) if old != new)
        listed[tuple(sorted(swaps.values()))] += 1
    assert {swaps: count for swaps, count in list_other_partitions(*sizes) if count} == listed


@pytest.mark.parametrize(
    ("kind", "plan"),
    [
        ("sparse", RoundPlan(3, 4, 1, 2, 12, middle_size=1)),
        ("uniform", RoundPlan(5, 8, 4, 2, 14, middle_size=1)),
        ("sparse", RoundPlan(4, 6, 3, 8, 8)),
        ("uniform", RoundPlan(2, 1, 1, 2, 26, n_pivots=90, max_guesses=4, decodes=True)),
    ],
)
def test_pausing_changes_nothing(kind, plan):
    X, y, _ = plant(kind, 500, 90, 4, 0.05, np.random.default_rng(0))
    sample = sample_of(X, y)
    goal = goal_for(sample, 90 if plan.decodes else plan.size, np.inf, 20)
    finds, outcome, pauses = [], run_task(goal, sample, Task(plan, 0, 12, 0, METERED, 500.0)), 0
    while outcome.reached < 12:
        finds, pauses = finds + outcome.finds, pauses + 1
        outcome = run_task(goal, sample, outcome.task._replace(cursor=outcome.cursor))
    assert pauses > 5
    assert best_of(finds + outcome.finds, 20) == best_of(run(goal, sample, plan, 0, 12).finds, 20)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("plan", "visited"),
    [
        *((RoundPlan(size, 6, 5, 2, 8), 2 / 32) for size in (3, 4, 6)),
        (RoundPlan(4, 6, 5, 2, 8, positive_rate=0.125), 2 / 32),
        (RoundPlan(3, 5, 3, 3, 8, middle_size=1), 3 / 64),
        (RoundPlan(5, 6, 4, 8, 8, middle_size=1), 8 / 256),
        (RoundPlan(5, 6, 4, 8, 8, positive_rate=0.125, middle_size=1), 8 / 256),
    ],
)
def test_hazard_bounds_the_rate_of_meeting_a_parity(kind, plan, visited):
    size, positive_rate, rng = plan.size, plan.positive_rate, np.random.default_rng(plan.size)
    X, y, support = plant(kind, 2000, 16, size, 0.04, rng)
    weights = rng.integers(1, 4, size=len(y)).astype(float)
    sample = sample_of(X, y, weights)
    ledger = ledger_for(sample)
    for scan in Scan(1), Scan(2):
        n_prefixes = math.comb(sample.n_columns - 1, scan.size - 1)
        outcome = run(goal_for(sample, size, 0.0, 1), sample, scan, 0, n_prefixes)
        ledger.record_scan(scan, outcome.reached, outcome.imbalances)
    chance = bound(ledger, size, plan, drawn_error(X, y, support, weights, positive_rate))
    met, _ = count_meetings(sample, support, plan, 300)
    assert stats.binom.cdf(met, 300, chance) > 1e-3
    if kind == "uniform":  # The bound is close, and counts more than one partition.
        assert chance > max(met / 300 / 2.2, visited)


@pytest.mark.parametrize("remaining", [0, 1, 2, 3, 4])
def test_hazard_bounds_the_rate_of_meeting_a_parity_after_elimination(remaining):
    X, y, support = plant("uniform", 400, 40, 8, 0.01, np.random.default_rng(remaining))
    sample = sample_of(X, y)
    plan = RoundPlan(remaining, 3, 0, 1, 3, n_pivots=38 - 5 * remaining, max_guesses=4)
    chance = bound(ledger_for(sample), 8, plan, 0.01)
    met, lacked_rank = count_meetings(sample, support, plan, 400)
    assert chance > 0.1
    assert stats.binom.cdf(met, 400, chance) > 1e-3
    assert lacked_rank == 0


@pytest.mark.parametrize("size", range(7))
@pytest.mark.parametrize(("max_weight", "positive_rate"), [(1, 0.5), (3, 0.5), (1, 0.125)])
def test_hazard_bounds_the_rate_of_decoding_a_parity(size, max_weight, positive_rate):
    rng = np.random.default_rng(size)
    X, y, support = plant("uniform", 300, 24, 12, 0.04 + 0.02 * size, rng)
    weights = rng.integers(1, max_weight + 1, size=len(y)).astype(float)
    sample = sample_of(X, y, weights)
    plan = RoundPlan(size, 6, 1, 2, 14, positive_rate, n_pivots=24, max_guesses=4, decodes=True)
    chance = bound(ledger_for(sample), 12, plan, drawn_error(X, y, support, weights, positive_rate))
    met, lacked_rank = count_meetings(sample, support, plan, 300)
    assert stats.binom.cdf(met, 300, chance) > 1e-3
    assert chance > met / 300 / 2
    assert lacked_rank == 0


def test_the_decoding_bet_on_equal_rows_is_the_hypergeometric_chance():
    errors = np.arange(0, 101, 5)
    for size, n_pivots in (0, 20), (2, 20), (4, 100), (8, 150):
        plan = RoundPlan(size, 9, n_pivots=n_pivots, decodes=True)
        exact = stats.hypergeom.cdf(size, 200, errors, plan.window)
        assumptions = Assumptions(n_pivots, 200.0, 1.0, 0, 0.0, False)
        bet = bet_chance(assumptions, Sizes(1, 1), plan, errors / 200)
        assert bet == pytest.approx(exact, rel=1e-6, abs=1e-300)


@pytest.mark.parametrize("wrong_weight", [1, 4])
def test_the_decoding_bet_holds_whichever_rows_are_heavy(wrong_weight):
    wrong = np.arange(120) < 12
    weights = np.where(wrong, wrong_weight, 5 - wrong_weight)
    plan, total = RoundPlan(3, 5, n_pivots=10, decodes=True), weights.sum()
    # The first arrivals of an exponential race are a weighted draw without replacement.
    arrivals = np.random.default_rng(0).exponential(1 / weights, (20_000, 120)).argsort(axis=1)
    held = (wrong[arrivals[:, : plan.window]].sum(axis=1) <= 3).sum()
    assumptions = Assumptions(10, total / 4, 1 / 4, 0, 0.0, False)
    bet = bet_chance(assumptions, Sizes(1, 1), plan, weights[wrong].sum() / total)
    assert bet > 0
    assert stats.binom.cdf(held, 20_000, bet) > 1e-3


def test_pivots_that_the_window_cannot_serve_are_guessed_both_ways():
    rng = np.random.default_rng(0)
    X, y, support = plant("uniform", 2000, 30, 30, 0.0, rng)
    rare = (rng.random((2000, 3)) < 0.005).astype(np.uint8)  # all 0 in most windows
    sample = sample_of(np.column_stack([X, rare]), y ^ rare[:, 0] ^ rare[:, 2])
    plan = RoundPlan(0, 12, n_pivots=33, max_guesses=4, decodes=True)
    assert count_meetings(sample, (*support, 30, 32), plan, 50) == (50, 0)
    assert count_meetings(sample, (*support, 30, 32), plan._replace(max_guesses=1), 50)[1] > 25


def test_halves_that_share_a_slice_through_the_label_count_once():
    X, y, support = plant("uniform", 2000, 16, 2, 0.0, np.random.default_rng(0))
    sample, plan = sample_of(X, y), RoundPlan(2, 1, 1, 1, 0, 0.125)
    ledger = ledger_for(sample)
    ledger.biases += [np.zeros(2)] * 2
    met, _ = count_meetings(sample, support, plan, 2000)
    assert stats.binom.cdf(met, 2000, bound(ledger, 2, plan, 0.0)) > 1e-3


def test_elimination_notices_dependent_pivots():
    X, y, support = plant("one-hot", 400, 40, 3, 0.0, np.random.default_rng(0))
    plan = RoundPlan(0, n_pivots=35, min_window=200, max_guesses=4)
    assert count_meetings(sample_of(X, y), support, plan, 5)[1] == 5
