"""Reading a fitted model's structure, as a function of the stored bits."""

from sklearn_noisy.robustness.readers._affine import Affine, read_affine
from sklearn_noisy.robustness.readers._kinds import only_scales
from sklearn_noisy.robustness.readers._logic import Logic, predict_patterns, read_logic, used_bits
from sklearn_noisy.robustness.readers._models import StoredModel, has_frozen_final, unwrap
