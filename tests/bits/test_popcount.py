import numpy as np
import pytest

from sklearn_noisy._bits import (
    count_ones,
    count_overlaps,
    pack_columns,
    pick_rows,
    quantize,
    segment_by_group,
    segment_by_weight,
)


def overlaps(left, right, segments):
    laid_out = (pick_rows(pack_columns(bits), segments.rows) for bits in (left, right))
    return count_overlaps(*laid_out, segments)


def test_count_ones_ignores_the_sign_of_a_word():
    bits = np.random.default_rng(0).integers(2, size=(200, 5))
    assert count_ones(pack_columns(bits).view(np.int64)).tolist() == bits.sum(axis=0).tolist()


@pytest.mark.parametrize("shape", [(1, 1, 1), (100, 3, 70), (4500, 67, 33), (70, 0, 5)])
@pytest.mark.parametrize("density", [0.5, 1.0])
def test_overlaps_equal_a_matrix_product(shape, density):
    rng, (n_rows, *widths) = np.random.default_rng(0), shape
    left, right = (rng.random((n_rows, width)) < density for width in widths)
    groups = rng.integers(-1, 3, size=n_rows)
    weights = np.array([[1, 0.0, -2.5], [1, 4, 0.25], [1, 0, 0], [9, 9, 9]])
    of_rows = weights[groups] * (groups >= 0)[:, None]
    expected = [(left.T * column) @ right for column in of_rows.T]
    np.testing.assert_array_equal(
        overlaps(left, right, segment_by_group(groups, weights)), expected
    )


@pytest.mark.parametrize("most", [1, 2, 7, 300, 2**32])
def test_whole_weights_are_exact(most):
    rng = np.random.default_rng(0)
    bits, labels = rng.random((3000, 9)) < 0.5, rng.integers(3, size=3000)
    counts = rng.integers(most + 1, size=3000)
    expected = [(bits.T * counts * (labels == label)) @ bits for label in range(4)]
    segments = segment_by_weight(counts, labels, 4)
    np.testing.assert_array_equal(overlaps(bits, bits, segments), expected)


def test_few_distinct_weights_list_each_row_once():
    counts = np.random.default_rng(0).choice([255, 1023, 77777], size=3000)
    rows = segment_by_weight(counts, counts % 2, 2).rows
    assert sorted(rows[rows >= 0]) == list(range(3000))


@pytest.mark.parametrize(("n_levels", "loss"), [(4, 0.1175), (8, 0.0345), (16, 0.0095)])
def test_quantize_is_close_to_the_optimum_for_normal_values(n_levels, loss):
    values = np.random.default_rng(0).normal(size=20_000)
    level, means = quantize(values, n_levels)
    assert len(means) == n_levels
    assert np.mean((values - means[level]) ** 2) < 1.06 * loss  # The optima are Max's (1960).
    assert means[level].sum() == pytest.approx(values.sum())


@pytest.mark.parametrize("values", [[0.1], [0.1] * 7, [3, 0.1, 0.1, 1e9, 3, np.nextafter(3, 4)]])
def test_quantize_keeps_few_values_as_they_are(values):
    level, means = quantize(np.array(values), 4)
    assert means[level].tolist() == values


def test_quantize_gives_an_outlier_its_own_level():
    values = np.append(np.random.default_rng(0).random(1000), 1e4)
    level, means = quantize(values, 8)
    assert means[level[-1]] == 1e4
    assert np.abs(values - means[level]).max() < 0.12
