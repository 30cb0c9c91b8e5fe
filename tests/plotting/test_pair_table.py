import numpy as np
import pytest
from matplotlib.figure import Figure

from sklearn_noisy import find_interactions
from sklearn_noisy.plotting import PairTableDisplay


@pytest.mark.parametrize("offset", [0, 170, 1e4])
def test_close_means_are_told_apart(offset):
    means = offset + np.array([[0.1, 0.2], [0.3, 0.4]])
    ax = Figure().subplots()
    PairTableDisplay([["a", "b"], ["c", "d"]], np.ones((2, 2), int), means).plot(ax)
    shown = [float(text.get_text().split()[0]) for text in ax.texts]
    assert shown == pytest.approx(means.ravel(), abs=0.01)


def test_the_label_of_the_cases_is_named():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, ["dead", "alive", "alive", "dead"] * 10
    display = PairTableDisplay.from_interactions(find_interactions(X, y), ax=Figure().subplots())
    assert display.label == "Fraction of “dead”"
