"""What row weights mean: whole numbers are row counts, and any others are scale-free."""

import numpy as np
from numpy.typing import NDArray


def are_counts(weights: NDArray[np.floating]) -> bool:
    """Tell whether weights are row counts. Very large floats are whole whatever they meant."""
    return bool(weights.max() <= 2**32 and (weights == np.rint(weights)).all())


def row_counts(weights: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return how many rows each row counts as in a significance test.

    Scale-free weights add up to the effective size, ``sum(w)**2 / sum(w**2)``.
    """
    if are_counts(weights):
        return np.array(weights, np.float64)
    relative = weights / weights.max()
    return relative * (relative.sum() / (relative**2).sum())
