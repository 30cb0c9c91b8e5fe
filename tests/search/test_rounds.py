"""The guarantee rests on this: rounds meet all that they should, and hazards are bounds."""

import math

import numpy as np
import pytest
from naive_search import KINDS, plant, rank_all, sample_of
from scipy import stats

from sklearn_noisy.search.kernels import _rounds
from sklearn_noisy.search.kernels._rounds import Rounds
from sklearn_noisy.search.kernels._significance import size_penalties
from sklearn_noisy.search.kernels._top_k import Goal, best_of
from sklearn_noisy.search.planning._planner import Scan, Sizes, planner_for
from sklearn_noisy.search.running._tasks import Task, run_task


def goal_for(sample, r, cutoff, top):
    return Goal(size_penalties(sample.n_columns, r), cutoff, top, False)


@pytest.mark.parametrize("size", range(1, 8))
def test_a_round_without_a_key_meets_every_parity(size):
    X, y, _ = plant("uniform", 100, 9, 2, 0.2, np.random.default_rng(size))
    sample, plan = sample_of(X, y), Rounds(size, 0, 0, 0, 0, 1, 64, 0.5)
    outcome = run_task(
        goal_for(sample, size, np.inf, 300), sample, Task(plan, 0, 1, 0, 1.0, np.inf)
    )
    met = {find.support: find.score for find in outcome.finds if len(find.support) == size}
    assert met == pytest.approx({s: score for score, s in rank_all(X, y, size) if len(s) == size})


@pytest.mark.parametrize("kind", ["uniform", "sparse", "one-hot"])
@pytest.mark.parametrize(("size", "n_columns"), [(2, 3000), (3, 200), (4, 90), (5, 40), (6, 30)])
def test_a_full_round_always_meets_a_noiseless_parity(kind, size, n_columns):
    rng = np.random.default_rng(0)
    for seed in range(4):
        X, y, support = plant(kind, 600, n_columns, size, 0.0, rng)
        sample, plan = sample_of(X, y), Rounds(size, 0, 7, 4, 3, 16, 0, 0.5)
        outcome = run_task(
            goal_for(sample, size, -50.0, 1), sample, Task(plan, 0, 1, seed, 1.0, np.inf)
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
            set(run_task(goal, sample, Task(plan, 0, 1, seed, 1.0, np.inf)).finds)
            for plan in (Rounds(size, 0, 3, 3, 0, 8, 64, 0.5), Rounds(size, 0, 3, 0, 3, 1, 64, 0.5))
        )
        assert sliced == bucketed
        assert sliced


def test_pausing_changes_nothing():
    X, y, _ = plant("sparse", 500, 90, 4, 0.05, np.random.default_rng(0))
    sample, plan = sample_of(X, y), Rounds(4, 0, 6, 3, 3, 8, 8, 0.5)
    goal, task = goal_for(sample, 4, np.inf, 20), Task(plan, 0, 12, 1, 1.0, np.inf)
    whole = run_task(goal, sample, task)
    finds, outcome, pauses = [], run_task(goal, sample, task._replace(cost_limit=1e4)), 0
    while outcome.reached < 12:
        finds, pauses = finds + outcome.finds, pauses + 1
        outcome = run_task(goal, sample, outcome.task._replace(cursor=outcome.cursor))
    assert pauses > 5
    assert best_of(finds + outcome.finds, 20) == best_of(whole.finds, 20)


def count_meetings(sample, support, plan, n_rounds):
    size, position = len(support), tuple(np.searchsorted(sample.kept, support).tolist())
    goal = goal_for(sample, size, -10.0, 200)
    outcomes = [
        run_task(goal, sample, Task(plan, i, i + 1, 7, 1.0, np.inf)) for i in range(n_rounds)
    ]
    met = sum(any(find.support == position for find in outcome.finds) for outcome in outcomes)
    return met, sum(outcome.cursor[_rounds.UNSOUND] for outcome in outcomes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "share"), [(3, 0.5), (4, 0.5), (4, 0.125), (6, 0.5)])
def test_hazard_bounds_the_rate_of_meeting_a_parity(kind, size, share):
    rng = np.random.default_rng(size)
    X, y, support = plant(kind, 2000, 16, size, 0.04, rng)
    weights = rng.integers(1, 4, size=len(y)).astype(float)
    sample, plan = sample_of(X, y, weights), Rounds(size, 0, 6, 5, 1, 2, 8, share)
    planner = planner_for(sample, 0.01, "auto", rng)
    for short in 1, 2:
        task = Task(Scan(short), 0, math.comb(sample.n_columns - 1, short - 1), 0, 1.0, np.inf)
        biases = run_task(goal_for(sample, 2, 0.0, 1), sample, task).biases
        biases = np.divide(biases, sample.margins[:2]) / 2
        planner.biases.append(np.maximum(planner.biases[-1], biases))
    wrong = np.bitwise_xor.reduce(X[:, support], axis=1) != y
    errors = [np.average(wrong[y == label], weights=weights[y == label]) for label in (0, 1)]
    error = (1 - share) * errors[0] + share * errors[1]
    bound = planner.hazards(Sizes(size, size), plan, np.array([min(error, 1 - error)]), False)[0]
    met, _ = count_meetings(sample, support, plan, 300)
    assert stats.binom.cdf(met, 300, bound) > 1e-3
    if kind == "uniform":  # The bound is close, and counts more than one split.
        assert bound > max(met / 300 / 2.2, 2 / 32)


@pytest.mark.parametrize("remaining", [0, 1, 2, 3, 4])
def test_hazard_bounds_the_rate_of_meeting_a_parity_after_elimination(remaining):
    rng = np.random.default_rng(remaining)
    X, y, support = plant("uniform", 400, 40, 8, 0.01, rng)
    n_pivots = 38 - 5 * remaining
    sample, plan = sample_of(X, y), Rounds(remaining, n_pivots, n_pivots + 26, 0, 3, 1, 3, 0.5)
    planner = planner_for(sample, 0.01, "auto", rng)
    bound = planner.hazards(Sizes(8, 8), plan, np.array([0.01]), False)[0]
    met, unsound = count_meetings(sample, support, plan, 400)
    assert bound > 0.1
    assert stats.binom.cdf(met, 400, bound) > 1e-3
    assert unsound == 0


def test_halves_that_share_a_slice_through_the_label_count_once():
    rng = np.random.default_rng(0)
    X, y, support = plant("uniform", 2000, 16, 2, 0.0, rng)
    sample, plan = sample_of(X, y), Rounds(2, 0, 1, 1, 0, 1, 0, 0.125)
    planner = planner_for(sample, 0.01, "auto", rng)
    planner.biases += [np.zeros(2)] * 2
    bound = planner.hazards(Sizes(2, 2), plan, np.zeros(1), False)[0]
    assert stats.binom.cdf(count_meetings(sample, support, plan, 2000)[0], 2000, bound) > 1e-3


def test_elimination_notices_dependent_pivots():
    X, y, support = plant("one-hot", 400, 40, 3, 0.0, np.random.default_rng(0))
    assert count_meetings(sample_of(X, y), support, Rounds(0, 35, 200, 0, 0, 1, 0, 0.5), 5)[1] == 5
