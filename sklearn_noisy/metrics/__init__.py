"""How often, and by how much, flips of the stored bits change a fitted model's output."""

from sklearn_noisy.metrics._noise_loss import (
    NoiseLossReport,
    expected_noise_loss,
    noise_loss_report,
)
from sklearn_noisy.metrics._scorer import make_noise_scorer
from sklearn_noisy.robustness import FlipRates

__all__ = [
    "FlipRates",
    "NoiseLossReport",
    "expected_noise_loss",
    "make_noise_scorer",
    "noise_loss_report",
]
