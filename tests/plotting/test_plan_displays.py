import matplotlib.pyplot as plt
import numpy as np
import pytest

from sklearn_noisy import FixedPointEncoder, RedundancyAllocator, RepetitionPlan
from sklearn_noisy.plotting import BudgetDisplay, CopiesDisplay


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_the_block_baseline_is_drawn_without_flattening_the_plan():
    X = np.random.default_rng(0).integers(2, size=(100, 30))
    found = RedundancyAllocator(eps=1e-3).fit(X, X.sum(axis=1) > 15)
    display = BudgetDisplay.from_estimator(found, X, n_points=3)
    losses = display.bch_line_.get_ydata()
    assert losses[0] == found.unprotected_loss_
    assert losses[-1] < display.ax_.get_ylim()[0] == pytest.approx(1e-3 * found.loss_)


def test_bits_in_blocks_are_hatched_and_lettered():
    levels = FixedPointEncoder().fit([[0, 0], [1, 1], [1, 3]]).levels_
    display = CopiesDisplay.from_plan(RepetitionPlan(levels, [3, 1, 1], blocks=[([1], 1)]))
    assert [bool(bar.get_hatch()) for bars in display.bars_ for bar in bars] == [False, True, False]
    assert [text.get_text() for text in display.ax_.texts] == ["3", "A", "1"]
