"""Models whose stored features may flip: adapting them, and protecting the bits that matter."""

from sklearn_noisy.robustness._rates import FlipRates, residual_rate
from sklearn_noisy.robustness.adaptation._noise_aware import NoiseAwareLinearModel
from sklearn_noisy.robustness.protection._allocator import RedundancyAllocator
from sklearn_noisy.robustness.protection._channel import noisy_channel
from sklearn_noisy.robustness.protection._plan import RepetitionPlan

__all__ = [
    "FlipRates",
    "NoiseAwareLinearModel",
    "RedundancyAllocator",
    "RepetitionPlan",
    "noisy_channel",
    "residual_rate",
]
