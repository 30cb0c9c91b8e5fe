import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_noisy._bits import pack_columns, unpack_columns
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import encode_table, group_rows


def frame(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "load": rng.normal(size=n_rows),
            "month": rng.integers(1, 13, n_rows),
            "stars": rng.integers(1, 6, n_rows),
            "city": rng.choice(list("abcdefghijkl"), n_rows),
        }
    )
    return table.mask(rng.random(table.shape) < 0.05)


@pytest.mark.parametrize("n_bits", [0, 3, 16, 17, 70])
@pytest.mark.parametrize("in_order", [False, True])
def test_cells_are_the_distinct_rows(n_bits, in_order):
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(40, n_bits), dtype=np.uint8)[rng.integers(40, size=200)]
    bits[:3] = 0
    packed = pack_columns(bits)
    cells = group_rows(packed, 200, in_order)
    assert cells.n_cells == len({row.tobytes() for row in bits})
    assert_array_equal(cells.patterns(packed)[cells.of_row], bits)


@pytest.mark.parametrize("column", range(4))
def test_every_split_becomes_a_bit_that_the_encoder_repeats(column):
    table = frame()
    X = encode_table(table)
    splits = X.splits(column)
    bits = X.add_splits(splits, range(len(splits)))
    assert_array_equal(X.encoder.transform_packed(table)[0], X.packed)
    assert_array_equal(X.add_splits(splits, range(len(splits))), bits)
    assert len(set(bits)) == len(splits) == [table.load.nunique() - 1, 21, 7, 12][column]
    assert_allclose(X.surcharges[bits], np.log(len(splits)) * (bits >= X.n_first_bits))

    weights, groups = np.random.default_rng(0).random(300), np.arange(300) % 3
    expected = unpack_columns(X.packed[bits], 300).T @ (np.eye(3)[groups] * weights[:, None])
    assert_allclose(splits.sums(weights, groups, 3), expected)


def test_added_bits_are_worded():
    X = encode_table(frame().dropna())
    months = X.splits(1)
    june, late = X.add_splits(months, [months.n_cuts + 4, months.n_cuts - 1])
    assert X.encoder.bit_names([june, late]) == ["month=6", "month>11.5"]
    free = [-1] * 3
    assert X.encoder.describe(1, [*free, 1, 0]) == "month=6"
    assert X.encoder.describe(1, [*free, 0, -1]) == "month!=6"
    assert X.encoder.describe(1, [*free, 0, 0]) == "month<=5.5 or 6.5<month<=11.5"


def test_which_columns_are_coarse():
    X = encode_table(frame())
    assert (X.coarse_columns.tolist(), X.level_columns.tolist()) == ([0, 1, 3], [1, 3])
    fixed = encode_table(frame(), encoder=BitEncoder(refine=False))
    assert not len(fixed.coarse_columns) + len(fixed.level_columns)


def test_merging_keeps_rows_apart_that_differ_only_between_cuts():
    table, rng = frame()[["load", "month"]], np.random.default_rng(0)
    weights, y = rng.integers(3, size=300), rng.integers(2, size=300)
    rows = rng.permutation(np.arange(300).repeat(weights))
    source = encode_table(table, weights, target=y)
    weighted, _ = source.merged(y)
    repeated, _ = encode_table(table.iloc[rows], target=y[rows]).merged(y[rows])
    assert weighted.n_rows == len(table.assign(y=y)[weights > 0].drop_duplicates())
    for X in weighted, repeated:
        X.add_split(X.splits(0), 7)
    assert_array_equal(weighted.packed, repeated.packed)
    assert_array_equal(weighted.counts, repeated.counts)
    assert len(source.packed) == len(weighted.packed) == source.n_first_bits + 1
