"""Reading a fitted model's structure, as a function of the stored bits.

A *reader* recognises one kind of model and returns a `Reading`, which knows the method for its
loss. ``_order`` lists the readers. All of them see the model through a `StoredModel`.
"""

from sklearn_noisy.robustness.readers._base import Cases, Reading, Request
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._linear import LinearReading
from sklearn_noisy.robustness.readers._order import read_model
from sklearn_noisy.robustness.readers._predictor import as_estimator
from sklearn_noisy.robustness.readers._stored_model import StoredModel
from sklearn_noisy.robustness.readers._wrappers import (
    has_frozen_final,
    own_storage,
    unwrap,
)
