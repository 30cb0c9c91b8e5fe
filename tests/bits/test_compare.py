import numpy as np
import pytest

from sklearn_noisy._bits import (
    PANEL,
    compare_panel,
    entry_point,
    fold,
    fold_panels,
    interleave,
    pack_columns,
    pick_rows,
    segment_by_group,
)


@entry_point
def compare_first_panel(left, seams, panels, out):
    compare_panel(left, seams, panels, 0, out)


@pytest.mark.parametrize("n_rows", [1, 33, 64, 9000])
def test_distances_equal_a_matrix_product(n_rows):
    rng = np.random.default_rng(n_rows)
    bits = rng.random((n_rows, PANEL)) < np.linspace(0, 1, PANEL)
    groups, weights = rng.integers(3, size=n_rows), np.array([[1, 0], [0, 70000], [3, 5]])
    segments = segment_by_group(groups, weights)
    packed = pick_rows(pack_columns(bits), segments.rows)
    panels = fold_panels(interleave(packed), segments)
    out = np.empty((2, PANEL, PANEL), np.int32)
    compare_first_panel(fold(packed).view(np.int32), panels.seams[0], panels, out)
    differ = bits[:, :, None] != bits[:, None, :]
    np.testing.assert_array_equal(out, np.einsum("ro,rij->oij", weights[groups], differ))
