"""The scan, against a tally of every parity."""

import itertools
import math

import numpy as np
import pytest
from naive_search import draw_bits

from sklearn_noisy._bits import list_subsets, nth_subset, pack_columns
from sklearn_noisy.search.kernels import (
    BitMatrix,
    Goal,
    Sample,
    draw_screen,
    log_p_value,
    new_top_k,
    read_top_k,
    scan,
    size_penalties,
)


def mixed_bits(n_rows, n_columns, ternary_rate, rng):
    """Return the three splits of some genotypes, in any order and sign, among plain bits."""
    bits = []
    for is_ternary in rng.random(n_columns) < ternary_rate:
        x = rng.binomial(2, rng.uniform(0.3, 0.5), n_rows)
        splits = rng.permutation([x >= 1, x >= 2, x == 1]) ^ (rng.random((3, 1)) < 0.5)
        bits += list(splits[: 3 if is_ternary else 1])
    return np.column_stack(bits)


def sample_of(X, y, weights=None, coarse=False):
    return Sample(BitMatrix(pack_columns(X), len(X)), y, weights, coarse)


def scan_all(sample, size, goal, pieces=1, **screening):
    n = sample.n_columns
    prefixes = list_subsets(nth_subset(size - 1, 0, n), math.comb(n - 1, size - 1))
    top_k, biases = new_top_k(goal, sample.columns), []
    for piece in np.array_split(prefixes, min(pieces, len(prefixes))):
        first = piece[:, -1] + 1 if size > 1 else np.zeros(1, np.int64)
        done, bias = scan(sample, top_k, piece, first, **screening)
        assert done == len(piece)
        biases.append(bias)
    return sorted(read_top_k(top_k)), np.max(biases, axis=0).tolist()


def score_all(sample, size):
    supports = np.array(list(itertools.combinations(range(sample.n_columns), size)))
    ones = sample.tally(supports)
    penalty = size_penalties(sample.n_columns, size)[size]
    scores = [penalty + log_p_value(sample.margins, *pair, np.inf) for pair in ones.T * 1.0]
    biases = np.abs(2 * ones - np.array(sample.margins[:2])[:, None]).max(axis=1)
    return sorted(zip(scores, map(tuple, supports.tolist()), strict=True)), biases.tolist()


def goal_for(sample, size, top, **fields):
    return Goal(size_penalties(sample.n_columns, size + 1), np.inf, top, False, **fields)


@pytest.mark.parametrize(("size", "n_columns"), [(1, 90), (2, 70), (3, 19), (4, 9)])
@pytest.mark.parametrize("ternary_rate", [0, 0.5, 1])
@pytest.mark.parametrize(("max_weight", "positive_rate"), [(1, 0.5), (1, 0.1), (2**20, 0.3)])
def test_scan_ranks_as_tallies_do(size, n_columns, ternary_rate, max_weight, positive_rate):
    rng = np.random.default_rng(size)
    X = mixed_bits(333, n_columns, ternary_rate, rng)
    weights = rng.integers(1, max_weight + 1, 333) * (1.0 if max_weight == 1 else 0.3)
    sample = sample_of(X, rng.random(333) < positive_rate, weights)
    assert len(sample.ternary) == (X.shape[1] - n_columns) // 2
    expected, biases = score_all(sample, size)
    for pieces in 1, 7:
        assert scan_all(sample, size, goal_for(sample, size, 40), pieces) == (expected[:40], biases)


def test_single_precision_loses_no_rare_parity_among_huge_counts():
    rng = np.random.default_rng(0)
    X, weights = draw_bits("sparse", 400, 40, rng), np.ones(400)
    X[:2], weights[:2] = 0, 5e8
    X[0, ::2] = X[1, ::2] = 1
    sample = sample_of(X, np.arange(400) % 2 == 1, weights)
    assert scan_all(sample, 2, goal_for(sample, 2, 20))[0] == score_all(sample, 2)[0][:20]


def test_a_screen_passes_the_union_of_a_ternary_column():
    rng = np.random.default_rng(0)
    X = mixed_bits(5000, 20, 1, rng)
    pair = tuple(BitMatrix(pack_columns(X), 5000).ternary[[3, 17], 2].tolist())
    sample = sample_of(X, X[:, pair[0]] ^ X[:, pair[1]] ^ (rng.random(5000) < 0.1))
    screening = {"screen": draw_screen(sample, 4, 0), "min_chi2": 100.0}
    assert scan_all(sample, 2, goal_for(sample, 2, 1), **screening)[0][0].support == pair


@pytest.mark.parametrize(("stop_score", "stops"), [(np.inf, True), (-50, True), (-1e4, False)])
def test_scan_pauses_at_a_find_that_is_good_enough(stop_score, stops):
    X = draw_bits("uniform", 300, 6000, np.random.default_rng(0))
    sample = sample_of(X, X[:, 70] != X[:, 900])
    goal = Goal(size_penalties(6000, 2), 0.0, 1, True, stop_score)
    top_k, prefixes = new_top_k(goal, sample.columns), np.arange(5999)[:, None]
    done, _ = scan(sample, top_k, prefixes, np.arange(1, 6000))
    assert (done < 3000) == stops
    assert read_top_k(top_k)[0].support == (70, 900)


@pytest.mark.parametrize("main_effect", [0.0, 0.3, 0.45])
def test_minimal_parities_score_better_than_all_their_parts(main_effect):
    rng = np.random.default_rng(0)
    X = draw_bits("biased", 500, 14, rng)
    y = (X[:, 0] == 1) ^ (rng.random(500) < 0.1) ^ (X[:, 5] != X[:, 6])
    sample = sample_of(X, np.where(rng.random(500) < main_effect, X[:, 5] == 1, y))
    scores = {support: score for size in (1, 2, 3) for score, support in score_all(sample, size)[0]}
    expected = [
        (score, support)
        for score, support in score_all(sample, 3)[0]
        if all(scores[part] > score for k in (1, 2) for part in itertools.combinations(support, k))
    ]
    found, _ = scan_all(sample, 3, goal_for(sample, 3, 100, minimal=True))
    assert 0 < len(expected) < 100
    assert found == expected


def test_a_real_target_with_coarse_weights_reads_each_row_once_and_keeps_its_evidence():
    rng = np.random.default_rng(0)
    X = draw_bits("uniform", 4000, 40, rng)
    target = rng.normal(size=4000) + 0.6 * (X[:, 3] ^ X[:, 9]) - 0.3
    exact, rounded = (sample_of(X, target > 0, abs(target), coarse) for coarse in (False, True))
    assert rounded.columns.words.shape[1] <= 4000 // 64 + 8
    (best,), (near,) = (scan_all(s, 2, goal_for(s, 2, 1))[0] for s in (exact, rounded))
    assert near == (pytest.approx(best.score, rel=0.1), (3, 9))
