"""Checks of the arguments that the noise metrics and the estimators share."""

from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy.loss import ABSOLUTE, CHANGE, SQUARED

# The default of `n_draws`.
N_DRAWS = 1000


def resolve_loss(model: Any, loss: str) -> str:
    """Replace "auto" by the model's usual loss, and refuse a loss that does not suit it."""
    suitable = (CHANGE,) if is_classifier(model) else (ABSOLUTE, SQUARED)
    if loss not in ("auto", *suitable):
        kind = "classifier" if is_classifier(model) else "regressor"
        raise ValueError(f"loss={loss!r} does not suit a {kind}; use one of {suitable}.")
    return suitable[0] if loss == "auto" else loss


def check_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weights = check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def draw_seed(random_state: Any) -> int:
    """A seed for numpy's generators, from what scikit-learn takes as a ``random_state``."""
    draw = _cached_draw if isinstance(random_state, int) else _draw
    return draw(random_state)


def _draw(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31)


_cached_draw = lru_cache(64)(_draw)  # Seeding a RandomState takes as long as a small problem.
