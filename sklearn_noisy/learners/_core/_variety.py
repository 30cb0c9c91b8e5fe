"""Whether equal rows differ in their targets, as independent rows do and duplicates do not."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.learners._core._cells import Reals

# Equal rows are independent if their targets show this much of the variety that chance gives.
# Weak effects take a little of it away, and doubling a class nearly half.
_MIN_VARIETY = 0.8


def rows_by_chance(row_sizes: NDArray, target_sizes: NDArray) -> Reals:
    """Return how many distinct rows each target would have, were the targets shuffled."""
    (a, n_with_a), (b, of_target) = np.unique_counts(row_sizes), np.unique_inverse(target_sizes)
    # The hypergeometric chance that none of a row's a occurrences is among a target's b
    a, n, log_gamma = a[:, None], row_sizes.sum() + 1, special.gammaln
    log_apart = log_gamma(n - a) + log_gamma(n - b) - log_gamma(n) - log_gamma(n - a - b)
    return (n_with_a @ -np.expm1(log_apart))[of_target]


def is_varied(n_rows: int, n_pairs: int, by_chance: float) -> bool:
    """Tell whether distinct rows form about as many pairs with the targets as they do by chance."""
    # The 1 allows for very few rows.
    return n_pairs > n_rows and n_pairs - n_rows + 1 >= _MIN_VARIETY * (by_chance - n_rows)
