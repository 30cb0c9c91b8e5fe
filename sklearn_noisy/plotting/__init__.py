"""Plots in the style of scikit-learn's displays. They need the ``plots`` extra, matplotlib."""

from sklearn_noisy.plotting._budget import BudgetDisplay
from sklearn_noisy.plotting._copies import CopiesDisplay
from sklearn_noisy.plotting._junta_table import JuntaTableDisplay
from sklearn_noisy.plotting._noise_loss import NoiseLossDisplay
from sklearn_noisy.plotting._pair_table import PairTableDisplay
from sklearn_noisy.plotting._qq import QQDisplay
from sklearn_noisy.plotting._ranking import InteractionDisplay
from sklearn_noisy.plotting._sensitivity import SensitivityDisplay

__all__ = [
    "BudgetDisplay",
    "CopiesDisplay",
    "InteractionDisplay",
    "JuntaTableDisplay",
    "NoiseLossDisplay",
    "PairTableDisplay",
    "QQDisplay",
    "SensitivityDisplay",
]
