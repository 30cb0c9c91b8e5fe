"""A smooth stand-in for the loss, up to a factor, which is quick and steers the searches.

It is the mean of ``(sum of size**power over the bits that flip) ** (1 / power)``, where a bit's
size is the loss from its flip alone. That is right for any model while flips are rare. Several
flips partly cancel in a linear score, which is the power 2, and add up in a tree, the power 1.

``u**g`` is a mixture of the functions ``1 - exp(-z u)`` over z. For one z, the mean of that is
``1 - exp(-h)``, and the *hazard* h is a sum over all that fails independently.
"""

import numpy as np
from scipy import special

from sklearn_noisy.robustness.protection.planning._effects import Effects

# The nodes z are this far apart in the logarithm, and reach this far beyond the sizes.
_SPACING, _REACH = 1.5, 6.0
# Bits that are smaller than this, beside the largest, are linear enough without nodes of their own.
_SMALLEST = 1e-12


class Surrogate:
    """``power`` must be above 1."""

    def __init__(self, effects: Effects, power: float) -> None:
        self.sizes, self.by_state, _ = effects
        terms = self.sizes**power
        first = -np.log(max(terms.sum(), 1)) - _REACH
        last = -np.log(terms.min(where=terms > _SMALLEST**power, initial=1)) + _REACH
        nodes, root = np.exp(np.arange(first, last, _SPACING)), 1 / power
        self.weights = _SPACING * root / special.gamma(1 - root) * nodes**-root
        # The nodes beyond either end are geometric series, which join the outermost ones.
        self.weights[[0, -1]] /= -np.expm1(-_SPACING * np.array([1 - root, root]))
        self.hazards = -np.expm1(-np.outer(terms, nodes))
        """Shape (n_bits, n_nodes): the hazard of each bit, for a unit of its flip rate."""

    def effective(self, rates: np.ndarray) -> np.ndarray:
        """One rate for each bit, from those of the two directions."""
        return (self.by_state * rates).sum(axis=0)

    def loss(self, hazard: np.ndarray) -> np.ndarray:
        return -np.expm1(-hazard) @ self.weights

    def slopes(self, hazard: np.ndarray) -> np.ndarray:
        """The gradient of `loss`."""
        return self.weights * np.exp(-hazard)

    def __call__(self, rates: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss from independent flips at these rates, and its gradient in them."""
        hazard = self.effective(rates) @ self.hazards
        return float(self.loss(hazard)), self.by_state * (self.hazards @ self.slopes(hazard))
