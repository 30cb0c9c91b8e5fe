import math

import numpy as np
import pytest
from naive_search import KINDS, draw_bits, is_plausible, plant, rank_all, search

from sklearn_noisy.search import ALGORITHMS, effort_budget


@pytest.mark.parametrize("algorithm", ["auto", "scan", "transform", "collisions"])
@pytest.mark.parametrize("kind", KINDS)
def test_best_parity_equals_brute_force(kind, algorithm):
    rng = np.random.default_rng(0)
    for seed in range(6):
        n_rows, n_columns, r = rng.integers(150, 300), rng.integers(8, 12), rng.integers(1, 6)
        X, y, _ = plant(
            kind, n_rows, n_columns, rng.integers(1, r + 1), rng.uniform(0.01, 0.3), rng
        )
        found, report = search(X, y, r, seed, algorithm=algorithm, delta=1e-6)
        score, support = rank_all(X, y, r)[0]
        assert report.complete
        assert found == ([(support, pytest.approx(score))] if score <= math.log(0.01) else [])


@pytest.mark.parametrize("algorithm", ["scan", "transform"])
@pytest.mark.parametrize("kind", KINDS)
def test_ranking_equals_brute_force(kind, algorithm):
    X, y, _ = plant(kind, 120, 19 if algorithm == "scan" else 10, 2, 0.2, np.random.default_rng(1))
    found, _ = search(X, y, 3, top=25, alpha=math.inf, algorithm=algorithm)
    expected = rank_all(X, y, 3)
    assert [score for _, score in found] == pytest.approx([score for score, _ in expected[:25]])
    assert dict(found) == pytest.approx({s: score for score, s in expected if s in dict(found)})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_whole_weights_are_row_counts(algorithm):
    rng = np.random.default_rng(0)
    X, y, support = plant("uniform", 600, 14, 4, 0.05, rng)
    counts = rng.integers(4, size=600)
    weighted, _ = search(X, y, 5, weights=counts.astype(float), algorithm=algorithm)
    repeated, _ = search(X.repeat(counts, axis=0), y.repeat(counts), 5, algorithm=algorithm)
    assert weighted == repeated
    assert weighted[0].bits == support


def test_other_weights_are_scale_free():
    rng = np.random.default_rng(0)
    X, y, _ = plant("uniform", 300, 14, 3, 0.2, rng)
    weights = rng.exponential(size=300)
    (small,), _ = search(X, y, 3, weights=weights * 1e-200)
    (large,), _ = search(X, y, 3, weights=weights * 1e200)
    assert small == (large.bits, pytest.approx(large.log_p_value))
    assert small.log_p_value > search(X, y, 3)[0][0].log_p_value


@pytest.mark.parametrize("kind", KINDS[:5])
def test_misses_are_consistent_with_delta(kind):
    rng, misses, delta, trials = np.random.default_rng(0), 0, 0.2, 30
    for seed in range(trials):
        X, y, _ = plant(kind, 800, 24, 4, 0.08, rng)
        found, report = search(X, y, 4, seed, algorithm="collisions", delta=delta)
        assert report.complete
        misses += found != search(X, y, 4, algorithm="scan", delta=1e-9)[0]
    assert is_plausible(misses, trials, delta)


def test_a_rare_parity_with_one_sided_errors_outranks_an_earlier_find():
    rng = np.random.default_rng(0)
    X = draw_bits("uniform", 2000, 300, rng)
    y = X[:, 0] ^ (rng.random(2000) < 0.3)
    rare = y & (rng.random(2000) < 0.3)  # wrong on 35% of the rows, but on none of class 0
    X[:, 40] = X[:, 10] ^ X[:, 20] ^ X[:, 30] ^ rare
    found, report = search(X, y.astype(np.uint8), 4, algorithm="collisions")
    assert found[0].bits == (10, 20, 30, 40)
    assert report.complete


def test_a_screened_scan_finds_a_parity_in_many_rows():
    X, y, support = plant("uniform", 40_000, 150, 3, 0.25, np.random.default_rng(0))
    found, report = search(X, y, 3, algorithm="scan", eta=0.25)
    assert found[0].bits == support
    assert report.complete
    assert report.effort < 0.5 * math.comb(150, 3) / 16 * 625


@pytest.mark.parametrize(
    ("n_columns", "r", "eta"), [(60, 12, 0.03), (300, 150, 0.0), (100, 100, 0.01)]
)
@pytest.mark.parametrize("stop", ["first", "best"])
def test_long_parities_at_low_noise(n_columns, r, eta, stop):
    X, y, support = plant("uniform", 1500, n_columns, r, eta, np.random.default_rng(0))
    found, _ = search(X, y, None, budget=6e8, stop=stop)
    assert found[0].bits == support


def test_dependent_columns_give_a_short_form_that_is_not_unique():
    rng = np.random.default_rng(0)
    X, y, support = plant("uniform", 1500, 90, 30, 0.005, rng)
    shortcut = np.bitwise_xor.reduce(X[:, support[:10]], axis=1)
    found, report = search(np.column_stack([X, shortcut]), y, None, budget=6e8)
    assert found[0].bits == (*support[10:], 90)
    assert report.unique is False
    assert "not unique" in str(report)


def test_a_weak_short_parity_does_not_hide_the_true_long_one():
    rng = np.random.default_rng(0)
    X, y, support = plant("uniform", 2000, 100, 14, 0.02, rng)
    hint = y ^ (rng.random(2000) < 0.35)
    found, _ = search(np.column_stack([X, hint]).astype(np.uint8), y, 14, budget=1e9)
    assert found[0].bits == support


def test_a_hopeless_search_keeps_to_its_budget_and_says_what_it_ruled_out():
    rng = np.random.default_rng(0)
    X, y = draw_bits("uniform", 512, 2000, rng), rng.integers(2, size=512)
    found, report = search(X, y, 12, budget=3e8)
    assert not found
    assert not report.complete
    assert report.effort < 1.5 * 3e8
    assert report.ruled_out[2] == 0.5
    assert 0 < report.ruled_out[3] < 0.5
    assert 12 not in report.ruled_out
    assert str(report).startswith(
        "On the 512 training rows, no parity of 1 or 2 bits is significant, nor one of 3 bits with "
    )


@pytest.mark.parametrize(("kind", "r"), [("uniform", 20), ("uniform", 3), ("correlated", 20)])
def test_decoding_misses_are_consistent_with_delta(kind, r):
    rng, misses, delta, trials = np.random.default_rng(0), 0, 0.2, 12
    for seed in range(trials):
        X, y, support = plant(kind, 400, 40, r, 0.1, rng)
        found, report = search(X, y, r, seed, algorithm="decoding", eta=0.1, delta=delta)
        assert report.complete
        misses += [parity.bits for parity in found] != [support]
    assert is_plausible(misses, trials, delta)


@pytest.mark.parametrize(("n_columns", "r", "eta"), [(40, 20, 0.3), (40, 5, 0.3), (66, 33, 0.1)])
def test_bkw_finds_a_parity_in_many_rows_and_claims_nothing(n_columns, r, eta):
    X, y, support = plant("uniform", 150_000, n_columns, r, eta, np.random.default_rng(0))
    by_label = np.argsort(y)
    found, report = search(X[by_label], y[by_label], None, algorithm="bkw", stop="first")
    assert found[0].bits == support
    assert list(report.ruled_out) == [1]


@pytest.mark.parametrize(("n_columns", "r", "eta"), [(200, 4, None), (400, 4, 0.15), (60, 30, 0.1)])
def test_a_search_that_is_cut_short_names_a_max_time_that_completes_it(n_columns, r, eta):
    rng = np.random.default_rng(0)
    X, y = draw_bits("uniform", 600, n_columns, rng), rng.integers(2, size=600)
    _, short = search(X, y, r, eta=eta, budget=1e6)
    assert f"max_time={short.max_time_needed:g}." in str(short)
    _, full = search(X, y, r, eta=eta, budget=effort_budget(short.max_time_needed))
    assert (full.complete, full.max_time_needed) == (True, None)
    assert full.effort > effort_budget(short.max_time_needed) / 20


def test_an_endless_budget_ends_when_all_is_done_or_nothing_can_be():
    X, y, support = plant("uniform", 600, 200, 4, 0.1, np.random.default_rng(0))
    found, report = search(X, y, 4, budget=effort_budget(math.inf))
    assert (found[0].bits, report.complete) == (support, True)
    _, report = search(X, y, 4, budget=effort_budget(math.inf), algorithm="bkw")
    assert report.max_time_needed == math.inf


@pytest.mark.parametrize("algorithm", ["auto", "scan"])
@pytest.mark.parametrize(
    ("extra", "r", "unique"),
    [
        ("nothing", None, True),
        ("constant", 2, True),
        ("constant", 3, False),
        ("twin", 3, True),
        ("twin", 4, False),
        ("dependent", 4, True),
        ("dependent", 5, False),
    ],
)
def test_a_formula_is_unique_unless_another_of_r_bits_has_its_values(extra, r, unique, algorithm):
    X = draw_bits("uniform", 200, 8, np.random.default_rng(0))
    columns = {"constant": [np.ones(200)], "twin": [1 - X[:, 5]], "dependent": [X[:, 5] ^ X[:, 6]]}
    X = np.column_stack([X, *columns.get(extra, [])]).astype(np.uint8)
    found, report = search(X, X[:, 0] ^ X[:, 1], r, algorithm=algorithm)
    assert (found[0].bits, report.unique) == ((0, 1), unique)


def test_weak_parities_can_be_kept_without_counting_as_found():
    rng = np.random.default_rng(0)
    X, y = draw_bits("uniform", 200, 14, rng), rng.integers(2, size=200)
    found, report = search(X, y, 2, top=4, keep_weak=True, stop="first", algorithm="scan")
    assert [bits for bits, _ in found] == [support for _, support in rank_all(X, y, 2)[:4]]
    assert (report.found, report.complete) == (False, True)
