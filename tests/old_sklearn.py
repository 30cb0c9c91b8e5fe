"""Faults of the estimator checks in the oldest supported scikit-learn."""

import pytest
import sklearn


def skip_if_broken_for_two_classes(check):
    name = getattr(check, "func", check).__name__
    if sklearn.__version__.startswith("1.6.") and "sample_weight_equivalence" in name:
        pytest.skip("It merges classes by the first row, so the two fits get different labels.")
