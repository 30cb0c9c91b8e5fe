"""Models whose stored features may flip: adapting them, and protecting the bits that matter."""

from sklearn_noisy.robustness._arguments import N_DRAWS, resolve_loss
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import (
    FlipRates,
    check_rate_values,
    residual_rate,
    storage_rates,
)
from sklearn_noisy.robustness._rounding import rounding_loss
from sklearn_noisy.robustness._scores import noisy_score
from sklearn_noisy.robustness._storage import STORAGE_CONSTRAINT, find_storage
from sklearn_noisy.robustness.adaptation import NoiseAwareLinearModel
from sklearn_noisy.robustness.protection import RedundancyAllocator, RepetitionPlan, noisy_channel
from sklearn_noisy.robustness.readers import as_estimator
