import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from sklearn_noisy.learners._core import encode_training_set
from sklearn_noisy.learners.junta._candidates import Candidates
from sklearn_noisy.learners.junta._evidence import Evidence
from sklearn_noisy.learners.junta._likelihoods import (
    STRENGTHS,
    dirichlet_log_likelihoods,
    parity_log_ratio,
)


def evidence_of(X, y, weights=None):
    return Evidence(encode_training_set(X, y, weights))


def test_likelihoods_are_dirichlet_multinomial():
    counts, centres = np.array([[3, 0, 1], [0, 0, 0], [5, 2, 9]]), np.array([0.2, 0.3, 0.5])
    expected = [
        sum(
            stats.dirichlet_multinomial.logpmf(row, strength * centres, row.sum())
            - stats.multinomial.logpmf(row, row.sum(), [1 / 3] * 3)
            - row.sum() * np.log(3)
            for row in counts[[0, 2]]
        )
        for strength in STRENGTHS
    ]
    assert_allclose(dirichlet_log_likelihoods(counts, centres), expected)


def test_the_xor_test_is_fishers():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, 4))
    odd = X[:, 0] ^ X[:, 2]
    y = odd ^ (rng.random(200) < 0.3)
    table = stats.contingency.crosstab(odd, y).count
    two_sided = 2 * stats.fisher_exact(table, alternative="greater").pvalue
    correction = 2 * (2 * 3) * (4 + 6)
    assert np.exp(evidence_of(X, y).log_p(frozenset([0, 2]))) == pytest.approx(
        two_sided * correction
    )


def test_the_best_p_value_is_valid_over_all_orders_of_the_labels():
    X = np.array([[0, 0, 0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1, 2, 2, 2]]).T
    sets = [frozenset(s) for size in range(1, 5) for s in itertools.combinations(range(4), size)]
    best = []
    for ones in itertools.combinations(range(10), 5):
        evidence = evidence_of(X, np.isin(np.arange(10), ones))
        best.append(min(map(evidence.log_p, sets)))
    p_values = np.exp(np.sort(best))
    assert p_values[0] < 0.5
    assert (np.arange(1, len(best) + 1) / len(best) <= p_values).all()


@pytest.mark.parametrize("seed", range(5))
def test_additions_rank_bits_by_chi_square_within_cells(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(2, size=(333, 12)), rng.integers(3, size=333)
    evidence = evidence_of(X, y)
    evidence.training.X.counts = weights = rng.integers(4, size=333).astype(float)
    rows, labels = X.repeat(weights.astype(int), 0), y.repeat(weights.astype(int))
    gains = np.zeros(12)
    for bit, value in itertools.product(range(1, 12), (0, 1)):
        inside = rows[:, 0] == value
        table = stats.contingency.crosstab(rows[inside, bit], labels[inside]).count
        test = stats.chi2_contingency(table, correction=False)
        gains[bit] += test.statistic - test.dof
    assert Candidates(evidence).additions(frozenset([0])) == np.argsort(-gains)[:3].tolist()


def test_cells_of_many_bits_are_the_distinct_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(50, 70)).repeat(3, axis=0)
    (cell, _), counts = evidence_of(X, np.arange(150) % 3).cells_of(frozenset(range(70)))
    assert_array_equal(counts[cell], 1)


def test_thinning_balances_each_cell_whatever_the_order_of_the_rows():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(1000, 40))
    y = rng.random(1000) < 0.1 + 0.3 * X[:, 0] + 0.4 * X[:, 1]

    def thin(order):
        evidence = evidence_of(X[order], y[order])
        (cell, _), counts = evidence.cells_of(frozenset([0, 1]))
        (contrast,) = evidence.training.unexplained(
            cell, counts / counts.sum(axis=1, keepdims=True)
        )
        kept = np.bincount(2 * cell + y[order], contrast.weights).reshape(4, 2)
        assert_array_equal(kept, counts.min(axis=1, keepdims=True).repeat(2, axis=1))
        return contrast.weights

    order = rng.permutation(1000)
    assert_array_equal(thin(order), thin(np.arange(1000))[order])


def test_a_paritys_ratio_averages_at_most_1_over_shuffles_within_cells():
    counts, odd = np.array([[3.0, 3], [2, 4]]), [3, 2]
    ratios = {}
    for inside in itertools.product(range(4), range(3)):
        chance = np.prod(stats.hypergeom.pmf(inside, 6, counts[:, 1], odd))
        ones = np.column_stack([np.subtract(odd, inside), inside]).astype(float)
        ratios[inside] = chance, np.exp(parity_log_ratio(counts, ones, np.array([1])))
    assert sum(chance * ratio for chance, ratio in ratios.values()) <= 1


def test_a_parity_beside_a_table_costs_one_unknown():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 6))
    y = rng.random(2000) < special.expit((X[:, 0] ^ X[:, 1]) + X[:, 2:] @ [1, -1, 1, -1] - 0.5)
    evidence, bits, pair = evidence_of(X, y), frozenset(range(6)), frozenset([0, 1])
    as_table = evidence.log_p(bits)
    evidence.consider(pair)
    assert evidence.verdict(bits).parity == pair
    assert evidence.log_p(bits) < as_table - 20
