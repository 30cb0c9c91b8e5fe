"""Reading a fitted model's structure, as a function of the stored bits."""

from sklearn_noisy.robustness.readers._base import Cases, Request
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._linear import LinearReading
from sklearn_noisy.robustness.readers._order import read_model
from sklearn_noisy.robustness.readers._stored_model import StoredModel
from sklearn_noisy.robustness.readers._wrappers import (
    as_estimator,
    has_frozen_final,
    own_storage,
    unwrap,
)
