"""The schedule and the ledger, on tables that exist only as a shape: no kernel searches."""

import copy
import math

import numpy as np
import pytest

from sklearn_noisy.search.kernels import BkwPlan, ColumnSpace, log_p_value, size_penalties
from sklearn_noisy.search.planning import (
    BestFind,
    Ledger,
    Planner,
    RankCheck,
    Rounds,
    Scan,
    SearchState,
    Sizes,
    Sweep,
    Transform,
    _schedule,
    next_step,
    uniform_cost_model,
)
from sklearn_noisy.search.planning._proofs import cheapest_proof
from sklearn_noisy.search.planning._steps import size_ranges


def new_state(n_rows, n_columns, r, eta=None, stop_at_first=False, budget=2e10):
    costs = uniform_cost_model(n_rows, n_columns)
    ledger = Ledger(costs.table, size_penalties(n_columns, r), math.log(0.01), eta, 0.01)
    return SearchState(Planner(costs, ledger, "auto"), stop_at_first, budget)


def with_find(state, size, error):
    ledger, margins = state.planner.ledger, state.planner.ledger.table.margins
    ones = error * margins.negatives, (1 - error) * margins.positives
    score = ledger.penalties[size] + log_p_value(margins, *ones, 0.0)
    ledger.record_cutoff(score)
    return state._replace(best=BestFind(score, size, error))


def pretend(ledger, step):
    """Record a step as if it had run to its end and found nothing."""
    n_columns = ledger.table.n_columns
    match step.work:
        case Scan() as scan:
            ledger.record_scan(scan, scan.count_prefixes(n_columns), (60, 60))
        case Rounds(sizes, counts, is_proof):
            for plan, count in counts:
                ledger.record_rounds(plan, count, False)
            if is_proof:
                ledger.close_if_proved(sizes)
        case RankCheck():
            ledger.record_column_space(
                ColumnSpace(np.arange(n_columns + 1), 0, np.zeros((0, 1), int))
            )
        case Transform():
            ledger.record_transform()
        case BkwPlan() as plan:
            ledger.record_bkw(plan)


def play(state, limit=500):
    steps, (step, sweep) = [], next_step(state, Sweep())
    while step is not None and len(steps) < limit:
        steps.append(step)
        pretend(state.planner.ledger, step)
        state = state._replace(spent=state.spent + step.cost + 1)
        step, sweep = next_step(state, sweep)
    return steps


def test_the_next_step_depends_on_the_state_alone_and_changes_nothing():
    state, sweep = new_state(1000, 300, 5), Sweep()
    ledger = state.planner.ledger
    for _ in range(12):
        before = copy.deepcopy((ledger.open, ledger.rounds_run, ledger.prefixes_done))
        fresh = state._replace(planner=Planner(state.planner.costs, ledger, "auto"))
        assert next_step(fresh, sweep) == next_step(state, sweep)
        step, sweep = next_step(state, sweep)
        assert (ledger.open, ledger.rounds_run, ledger.prefixes_done) == before
        pretend(ledger, step)
        state = state._replace(spent=state.spent + step.cost)


def test_a_small_table_is_scanned_size_by_size():
    assert [step.work for step in play(new_state(1000, 60, 3))] == [Scan(1), Scan(2), Scan(3)]


def test_few_columns_and_long_parities_take_the_transform():
    state = new_state(100_000, 18, 18)
    assert play(state)[-1].work == Transform()
    assert state.planner.ledger.ruled_out() == dict.fromkeys(range(1, 19), 0.5)


def test_hunts_before_a_long_scan_take_little():
    *earlier, last = play(new_state(20_000, 400, 3))
    assert last.work.size == 3
    assert sum(step.cost for step in earlier) < 0.1 * last.cost


def test_a_find_makes_the_proof_cheaper():
    def cost(state):
        total = sum(step.cost for step in play(state))
        assert not state.planner.ledger.open
        return total

    assert cost(with_find(new_state(1000, 400, 4), 4, 0.1)) < cost(new_state(1000, 400, 4)) / 10


def test_a_first_find_ends_the_search_only_if_it_fits_eta():
    for size, error, n_steps in (4, 0.11, 1), (2, 0.3, 2):  # Single bits are always scanned.
        state = with_find(new_state(1000, 400, 4, 0.1, True), size, error)
        assert len(play(state, limit=2)) == n_steps


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "r", "eta", "method"),
    [
        (1024, 2000, 4, 0.1, "collisions"),
        (2000, 504, 5, 0.03, "elimination"),
        (500, 128, 128, 0.07, "decoding"),
        (5000, 23, 23, 0.45, "transform"),
        (200_000, 48, 48, 0.3, "bkw"),
    ],
)
def test_a_race_starts_with_the_quickest_method(n_rows, n_columns, r, eta, method):
    steps = play(new_state(n_rows, n_columns, r, eta, True), limit=3)
    assert next(step.method for step in steps if step.method != "scan") == method


def test_a_race_at_low_noise_hunts_before_it_pays_for_the_transform():
    steps = play(new_state(1000, 23, 23, 0.1, True), limit=3)
    assert sum(step.cost for step in steps) < 5e6
    assert Transform() not in [step.work for step in steps]


def test_pivots_wait_for_the_rank_check():
    steps = play(new_state(500, 128, 128, 0.07, True), limit=3)
    assert [type(step.work) for step in steps] == [Scan, RankCheck, Rounds]


def test_a_hopeless_search_keeps_to_its_budget():
    state = new_state(512, 2000, 12, budget=1e9)
    assert sum(step.cost for step in play(state)) < 1.1e9
    assert Sizes(12, 12) in state.planner.ledger.open


def test_a_size_closes_only_when_its_whole_proof_has_run():
    planner = with_find(new_state(1000, 1000, 4), 4, 0.1).planner
    ledger, sizes = planner.ledger, Sizes(4, 4)
    counts = cheapest_proof(planner, sizes).work.counts
    for still_open in True, False:
        for plan, count in counts:
            ledger.record_rounds(plan, (count + 1) // 2, False)
        ledger.close_if_proved(sizes)
        assert (sizes in ledger.open) == still_open


def test_decoding_counts_for_every_size_until_a_round_lacks_the_rank():
    planner = new_state(500, 64, 64, 0.1).planner
    ledger = planner.ledger
    plan = planner.best_rounds(ledger.open[-2], 0.5, 0.1).plan
    ledger.record_rounds(plan, 10_000, False)
    assert plan.decodes
    assert ledger.ruled_out().keys() == set(range(1, 65))
    ledger.record_rounds(plan, 1, True)
    assert not ledger.ruled_out()


@pytest.mark.parametrize("algorithm", ["decoding", "elimination"])
def test_a_proof_closes_only_the_longer_sizes_that_it_has_ruled_out(algorithm):
    state = with_find(new_state(1000, 60, 40), 20, 0.05)
    ledger = state.planner.ledger
    pretend(ledger, cheapest_proof(Planner(state.planner.costs, ledger, algorithm), Sizes(9, 9)))
    closed = set(size_ranges(40)) - set(ledger.open)
    assert closed == set(size_ranges(40)[8:] if algorithm == "decoding" else [Sizes(9, 9)])
    assert not any(ledger.shortfall(sizes).any() for sizes in closed)


def test_many_sizes_are_ruled_out_in_a_few_steps():
    state = with_find(new_state(1500, 60, 60), 20, 0.05)
    assert len(play(state)) < 12
    assert not state.planner.ledger.open


def test_bkw_proves_nothing():
    planner = new_state(200_000, 48, 48).planner
    plan = planner.quickest(planner.ledger.open[-2], 0.3).plan
    planner.ledger.record_bkw(plan)
    for sizes in list(planner.ledger.open):
        planner.ledger.close_if_proved(sizes)
    assert not planner.ledger.ruled_out()


def test_sweeps_that_find_nothing_to_do_price_each_size_once(monkeypatch):
    state = with_find(new_state(1000, 400, 60, budget=1e7), 60, 0.0)
    planner, priced = state.planner, []
    monkeypatch.setattr(
        _schedule, "cheapest_proof", lambda *args: priced.append(args[1]) or cheapest_proof(*args)
    )
    step, sweep = next_step(state, Sweep())
    while step is not None:
        pretend(planner.ledger, step)
        state = state._replace(spent=state.spent + step.cost + 1)
        priced.clear()
        step, sweep = next_step(state, sweep)
    assert len(priced) == len(set(priced)) > 30
