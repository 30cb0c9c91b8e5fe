import itertools

import numpy as np
import pandas as pd
import pytest

from sklearn_noisy import find_parity_checks, read_frames
from sklearn_noisy.checksums._integers import to_bits
from sklearn_noisy.checksums._span import Span


def planted(supports, n_columns, n_rows, eps, seed=0):
    rng = np.random.default_rng(seed)
    checks = Span(sum(1 << n_columns - 1 - column for column in some) for some in supports)
    draws = (int.from_bytes(rng.bytes(n_columns)) % 2**n_columns for _ in range(n_rows))
    words = to_bits(map(checks.orthogonal, draws), n_columns)
    return words ^ (rng.random(words.shape) < eps)


@pytest.mark.parametrize("seed", range(4))
def test_the_checks_span_what_trying_every_parity_finds(seed):
    rng = np.random.default_rng(seed)
    X = planted([rng.choice(11, 4, replace=False).tolist() for _ in range(3)], 11, 600, 0.01, seed)
    masks = np.arange(1, 2**11)
    rates = (X.astype(int) @ to_bits(masks.tolist(), 11).T % 2).mean(axis=0)
    expected = Span(masks[np.abs(rates - 0.5) >= 0.25].tolist())
    checks = find_parity_checks(X, random_state=seed)
    assert checks.search.complete
    assert len(checks) == len(expected) == 3
    for check in checks:
        assert check.mask in expected
        assert check.error == pytest.approx(rates[check.mask - 1])
        assert check.value == 0


def test_a_low_density_code_gives_its_own_checks():
    supports = {tuple(sorted((3 * k + tap) % 60 for tap in (0, 7, 17, 31, 44))) for k in range(20)}
    checks = find_parity_checks(planted(supports, 60, 800, 0.005), 5, max_time=6, random_state=0)
    assert {check.support for check in checks} == supports


def test_a_stream_gives_one_check_and_its_shifts():
    rng = np.random.default_rng(0)
    data = rng.integers(2, size=2000)
    stream = np.column_stack([np.convolve(data, taps) % 2 for taps in ([1, 1, 1], [1, 0, 1])])
    noisy = stream.reshape(1, -1) ^ (rng.random(stream.size) < 0.01)
    checks = find_parity_checks(read_frames(noisy, window=14, step=2), random_state=0)
    assert sorted(c.support for c in checks) == [
        tuple(shift + tap for tap in (0, 1, 3, 4, 5)) for shift in range(0, 10, 2)
    ]


def test_groups_leave_out_what_is_constant_overall():
    rng = np.random.default_rng(0)
    X = planted([(0, 1, 2)], 14, 900, 0)
    X[:, 13] = 1
    groups = np.array(list("abcd"))[2 * (X[:, 3] ^ X[:, 4] ^ X[:, 9]) + X[:, 5]]
    groups[:45] = rng.choice(list("abcd"), 45)
    checks = find_parity_checks(X, groups=groups, random_state=0)
    assert [(c.support, c.value) for c in checks] == [((5,), None), ((3, 4, 9), None)]


def test_rare_columns_neither_make_nor_hide_a_check():
    X = np.random.default_rng(0).random((3000, 12)) < np.linspace(0.04, 0.4, 12)
    assert not find_parity_checks(X, random_state=0)
    X[:, 4] = X[:, 1] ^ X[:, 2]
    for seed in range(4):
        assert [c.support for c in find_parity_checks(X, random_state=seed)] == [(1, 2, 4)]


@pytest.mark.parametrize("n_copies", [1, 20])
def test_random_rows_have_no_check_however_often_they_repeat(n_copies):
    for seed in range(5):
        X = np.random.default_rng(seed).integers(2, size=(40, 14)).repeat(n_copies, axis=0)
        assert not find_parity_checks(X, random_state=seed)


def test_a_small_code_keeps_the_evidence_of_its_repeats():
    X = planted([(0, 1, 2, 4), (0, 1, 3, 5), (0, 2, 3, 6)], 7, 500, 0.01)
    assert [len(check.support) for check in find_parity_checks(X, random_state=0)] == [4, 4, 4]


@pytest.mark.parametrize("n_idle", [1, 5])
def test_idle_frames_neither_hide_nor_make_a_check(n_idle):
    rng = np.random.default_rng(0)
    idle = rng.integers(2, size=(n_idle, 24)).repeat(1000, axis=0)
    X = np.vstack([planted([(2, 9, 20)], 24, 200, 0.01), idle])
    assert [check.support for check in find_parity_checks(X, random_state=0)] == [(2, 9, 20)]
    assert not find_parity_checks(
        np.vstack([rng.integers(2, size=(200, 24)), idle]), 4, random_state=0
    )


def test_a_code_of_few_words_keeps_its_low_error():
    words = planted([(k, k + 1, k + 6) for k in range(10)], 16, 4000, 0.005)
    checks = find_parity_checks(words, eta=0.04, random_state=0)
    assert len(checks) == 10
    assert max(check.error for check in checks) < 0.025


def test_tables_as_users_hold_them():
    X = np.array([[a, b, a ^ b] for a, b in itertools.product((0, 1), repeat=2)] * 30)
    frame = pd.DataFrame(
        {"a": X[:, 0] > 0, "b": 2 * X[:, 1] - 1, "c": np.array(["n", "y"])[X[:, 2]]}
    )
    table = pd.DataFrame(find_parity_checks(frame))
    assert table[["support", "mask", "error"]].values.tolist() == [[(0, 1, 2), 7, 0]]


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[0, 0], [1, 1], [0, 2]], {}, "Column 1.*more than two values"),
        ([[0, 1]], {}, "two different rows"),
        (np.eye(3), {"groups": [1, 2, 3]}, "beyond the first of each group"),
        (np.eye(3), {"groups": [1, 1, 1]}, "only one group"),
        (np.eye(3), {"groups": [1, None, 2]}, "none missing"),
        (np.eye(3), {"groups": [1, 2]}, "2 entries for 3 rows"),
        (np.zeros((2, 20000), bool), {}, "limit"),
    ],
)
def test_refusals_name_the_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        find_parity_checks(X, **options)
