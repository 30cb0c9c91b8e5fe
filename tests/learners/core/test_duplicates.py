import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2_contingency

from sklearn_noisy import (
    BoostedParityClassifier,
    DNFClassifier,
    NoisyJuntaClassifier,
    SparseParityClassifier,
)
from sklearn_noisy.learners._core import encode_table
from sklearn_noisy.learners._core._dispersion import _interactions
from sklearn_noisy.learners._core._variety import rows_by_chance

TABLES = {
    "bits": lambda rng: rng.integers(2, size=(400, 20)),
    "few bits": lambda rng: rng.integers(2, size=(400, 11)),
    "genotypes": lambda rng: rng.binomial(2, 0.3, (400, 12)),
    "rare bits": lambda rng: rng.random((400, 200)) < 0.02,
    "measurements": lambda rng: rng.normal(size=(400, 2)),
}
REPEATS = {
    "class weights": lambda y, rng: 1 + 3 * y,
    "twice": lambda y, rng: np.full(len(y), 2),
    "bootstrap": lambda y, rng: rng.multinomial(len(y), np.full(len(y), 1 / len(y))),
    "one row often": lambda y, rng: 1 + 1000 * (np.arange(len(y)) == 0),
}


def counts(X, y, weights=None):
    return encode_table(X, weights, target=y).counts


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("repeats", REPEATS)
def test_duplicates_are_not_evidence_and_weights_equal_repeats(table, repeats):
    rng = np.random.default_rng(0)
    X, y = TABLES[table](rng), rng.integers(2, size=400)
    weights = REPEATS[repeats](y, rng)
    weighted = encode_table(X, weights, target=y)
    assert 0.9 <= weighted.counts.sum() / np.count_nonzero(weights) <= 1.02
    assert_allclose(weighted.weights, weights * weighted.counts.sum() / weights.sum())
    assert counts(X.repeat(weights, axis=0), y.repeat(weights)).sum() == weighted.counts.sum()


def oversampled(y, rng):
    """Weights that draw rows of class 1 again until it is as large as class 0."""
    extra = rng.choice(np.flatnonzero(y), len(y) - 2 * y.sum())
    return 1 + np.bincount(extra, minlength=len(y))


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.parametrize(
    "table",
    [
        lambda rng: rng.integers(2, size=(400, 6)),
        lambda rng: rng.integers(2, size=(400, 8)),
        lambda rng: rng.binomial(2, 0.3, (400, 5)),
        lambda rng: rng.random((400, 10)) < 0.2,
        lambda rng: rng.random((400, 200)) < 0.003,
        lambda rng: np.eye(4)[rng.integers(4, size=(400, 4))].reshape(400, -1),
    ],
    ids=["6 bits", "8 bits", "genotypes", "skewed", "sparse", "one-hot"],
)
def test_oversampling_a_narrow_or_sparse_table_gives_no_columns(table):
    n_found = 0
    for rng in map(np.random.default_rng, range(10)):
        X, y = table(rng), (rng.random(400) < 0.1).astype(int)
        model = NoisyJuntaClassifier(r=3, random_state=0).fit(X, y, oversampled(y, rng))
        n_found += len(model.support_) > 0
    assert n_found <= 1


@pytest.mark.parametrize("rule", [np.logical_xor.reduce, np.all])
@pytest.mark.parametrize("n_columns", [3, 4])
def test_cases_and_controls_are_not_taken_for_oversampling(rule, n_columns):
    rng = np.random.default_rng(0)
    people = rng.binomial(2, 0.3, (20000, n_columns))
    risks = 1 + 4 * rule(people[:, :3] > 0, axis=1)
    X = np.vstack([people[:1000], rng.choice(people, 1000, p=risks / risks.sum())])
    model = NoisyJuntaClassifier(random_state=0).fit(X, np.arange(2000) >= 1000)
    assert model.support_.tolist() == [0, 1, 2]
    assert model.p_value_ < 1e-10


def one_hot(rng, n_rows):
    return np.hstack([np.eye(size)[rng.integers(size, size=n_rows)] for size in (12, 7)])


def linked(rng, n_rows):
    return rng.integers(2, size=(30, 40))[rng.integers(30, size=n_rows)]


@pytest.mark.parametrize(
    ("table", "eta"),
    [
        (lambda rng, n: rng.integers(2, size=(n, 4)), 0),
        (lambda rng, n: rng.integers(2, size=(n, 10)), 0),
        (lambda rng, n: rng.integers(2, size=(n, 16)), 0),
        (lambda rng, n: rng.random((n, 12)) < 0.1, 0),
        (lambda rng, n: rng.integers(30, size=(n, 2)), 0),
        (lambda rng, n: rng.random((n, 30)) < 0.02, 0),
        (lambda rng, n: rng.random((n, 200)) < 0.003, 0.5),
        (one_hot, 0),
        (linked, 0.03),
    ],
)
def test_rows_that_repeat_by_chance_all_count(table, eta):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = table(rng, 3000)
        assert_array_equal(counts(X, (X[:, 0] > 0) ^ (rng.random(3000) < eta)), 1)


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.5])
@pytest.mark.parametrize("n_snps", [4, 6, 8])
def test_linked_columns_with_independent_labels_keep_their_rows(n_snps, rate):
    for rng in map(np.random.default_rng, range(5)):
        X = rng.binomial(2, 0.3, (1000, n_snps)).repeat(5, axis=1)
        assert counts(X, rng.random(1000) < rate).sum() == 1000


@pytest.mark.parametrize(
    "table",
    [
        lambda rng: np.rint(rng.normal(size=(4000, 1)) + 0.7 * rng.normal(size=(4000, 3))),
        lambda rng: np.eye(4)[rng.integers(4, size=(4000, 3))].reshape(4000, -1, order="F"),
    ],
    ids=["correlated scores", "scattered one-hot columns"],
)
def test_a_rare_outcome_of_dependent_columns_keeps_its_evidence(table):
    for rng in map(np.random.default_rng, range(10)):
        X = table(rng).clip(-2, 2)
        assert_array_equal(counts(X, rng.random(4000) < np.where(X[:, 0] > 0, 0.03, 0.004)), 1)


@pytest.mark.parametrize(
    "target",
    [lambda rng: rng.integers(3, size=1900), lambda rng: rng.normal(size=1900).round(1)],
    ids=["three classes", "a rounded measurement"],
)
@pytest.mark.parametrize("n_snps", [4, 10])
def test_haplotypes_with_many_targets_keep_their_rows(n_snps, target):
    for rng in map(np.random.default_rng, range(20)):
        haplotypes = rng.integers(2, size=(6, n_snps))
        X = haplotypes[rng.choice(6, (2, 1900), p=rng.dirichlet(np.ones(6)))].sum(axis=0)
        assert_array_equal(counts(X, target(rng)), 1)


def test_rows_by_chance_is_the_mean_over_all_shuffles():
    row, target = np.array([0, 0, 0, 0, 1, 1, 2]), [0, 0, 0, 0, 1, 1, 2]
    shuffles = map(np.array, set(itertools.permutations(target)))
    seen = [[len(set(row[shuffled == k])) for k in range(3)] for shuffled in shuffles]
    assert_allclose(rows_by_chance(np.bincount(row), np.bincount(target)), np.mean(seen, axis=0))


def test_interactions_add_up_to_the_chi_square_of_independence():
    table = np.random.default_rng(0).poisson(1e4 * np.outer([1, 2, 7], [5, 1, 1, 3]))
    interactions = _interactions(table.astype(float))
    assert len(interactions) == 6
    assert interactions.sum() == pytest.approx(chi2_contingency(table).statistic, rel=1e-3)


@pytest.mark.parametrize("n_rows", [8, 7])
def test_a_narrow_table_of_counts_keeps_its_evidence(n_rows):
    X = np.array(list(itertools.product([0, 1], repeat=3)))[:n_rows]
    assert_array_equal(counts(X, X[:, 0] ^ X[:, 1], np.full(n_rows, 50)), 50)


def test_round_counts_of_a_planned_design_are_evidence():
    X = np.array(list(itertools.product([0, 1], repeat=5))).repeat(2, axis=0)
    y = np.arange(64) % 2
    weights = np.where(y == X[:, 0], 60, 40)
    assert_array_equal(counts(X, y, weights), weights)


@pytest.mark.parametrize("n_columns", [4, 6, 8])
@pytest.mark.parametrize("repeats", ["class weights", "twice"])
def test_a_common_factor_is_no_evidence_in_a_narrow_table(n_columns, repeats):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(400, n_columns)), rng.integers(2, size=400)
    assert counts(X, y, REPEATS[repeats](y, rng)).sum() == 400


def test_duplicates_are_seen_beside_weights_that_are_not_whole():
    rng = np.random.default_rng(0)
    X, y = TABLES["bits"](rng), rng.integers(2, size=400)
    once = counts(X, y, 0.7 + y).sum()
    assert counts(*(each.repeat(2, axis=0) for each in (X, y, 0.7 + y))).sum() == pytest.approx(
        once
    )


@pytest.mark.filterwarnings("ignore::sklearn_noisy.NothingFoundWarning")
@pytest.mark.parametrize("repeats", list(REPEATS)[:3])
@pytest.mark.parametrize(
    "cls", [SparseParityClassifier, NoisyJuntaClassifier, BoostedParityClassifier, DNFClassifier]
)
def test_random_labels_give_no_columns(cls, repeats):
    n_found = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = TABLES["bits"](rng), rng.integers(2, size=400)
        model = cls(r=3, alpha=0.01, random_state=0).fit(X, y, REPEATS[repeats](y, rng))
        n_found += len(model.support_) > 0
    assert n_found == 0
