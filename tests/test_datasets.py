import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_noisy.datasets import make_dnf, make_junta, make_sparse_parity

every_maker = pytest.mark.parametrize("make", [make_sparse_parity, make_junta, make_dnf])


@every_maker
@pytest.mark.parametrize("p", [0.5, 0.1, np.linspace(0, 1, 21)])
def test_rates(make, p):
    X, y, truth = make(20001, 21, eta=0.2, p=p, return_truth=True, random_state=0)
    assert (X.shape, X.dtype) == ((20001, 21), np.uint8)
    assert_allclose(X.mean(axis=0), p, atol=0.015)
    assert np.mean(y != truth.y_clean) == pytest.approx(0.2, abs=0.01)
    assert (np.diff(truth.support) > 0).all()


@every_maker
def test_a_seed_fixes_the_data(make):
    X, y = make(random_state=1)
    again = make(random_state=1, return_truth=True)
    assert_array_equal(X, again[0])
    assert_array_equal(y, again[1])
    assert (make(random_state=2)[0] != X).any()


def test_parity_labels():
    X, y, truth = make_sparse_parity(r=5, eta=0, return_truth=True, random_state=0)
    assert y.tolist() == [sum(row[truth.support]) % 2 for row in X]


def test_junta_with_a_given_table_of_three_classes():
    X, y, truth = make_junta(9000, r=2, table=[*"abcc"], eta=0.3, return_truth=True, random_state=0)
    assert truth.y_clean.tolist() == ["abcc"[2 * a + b] for a, b in X[:, truth.support]]
    shares = np.unique(y[truth.y_clean == "c"], return_counts=True)[1] / sum(truth.y_clean == "c")
    assert_allclose(shares, [0.15, 0.15, 0.7], atol=0.02)


def test_random_tables_depend_on_every_column():
    truths = [make_junta(1, r=2, return_truth=True, random_state=seed)[2] for seed in range(100)]
    tables = {"".join(map(str, truth.table.ravel())) for truth in truths}
    assert len(tables) == 10
    assert not tables & {"0000", "1111", "0011", "1100", "0101", "1010"}


@pytest.mark.parametrize("negations", [True, False])
def test_dnf_labels(negations):
    X, y, truth = make_dnf(n_terms=4, negations=negations, eta=0, return_truth=True, random_state=0)
    terms = list(zip(truth.terms, truth.negated, strict=True))
    assert y.tolist() == [any(all(row[term] == ~neg) for term, neg in terms) for row in X]
    assert truth.negated.any() == negations
    assert_array_equal(np.sort(truth.terms, axis=None), truth.support)


@pytest.mark.parametrize(
    ("make", "params", "message"),
    [
        (make_sparse_parity, {"r": 51}, "needs 51 columns"),
        (make_sparse_parity, {"eta": 0.6}, "'eta'"),
        (make_sparse_parity, {"p": [0.5]}, "one for each of 50"),
        (make_junta, {"r": 40}, "'r'"),
        (make_junta, {"table": [0, 1]}, "needs shape"),
        (make_junta, {"table": [1] * 8}, "two classes"),
        (make_dnf, {"n_terms": 20}, "needs 60 columns"),
    ],
)
def test_bad_parameters(make, params, message):
    with pytest.raises(ValueError, match=message):
        make(**params)


@pytest.mark.parametrize("make", [make_sparse_parity, make_junta, make_dnf])
def test_sizes(make):
    for shape in (10**6, 10**6), (1, 10**10), (10**10, 9):
        with pytest.raises(ValueError, match=r"n_samples|n_features"):
            make(*shape)
    assert make(np.int16(1000), np.int16(50))[0].shape == (1000, 50)
