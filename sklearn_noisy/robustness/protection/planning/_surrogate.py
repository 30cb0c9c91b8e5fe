"""A smooth stand-in for the loss, up to a factor, which is quick enough to steer the searches.

A bit's *size* is the loss from its flip alone. The surrogate is the expected value of
``(sum of size**power over the bits that flip) ** (1 / power)``. While flips are rare, that is right
for any model and any power. Several flips partly cancel in a linear score, which is the power 2,
and they add up in a tree, which is the power 1.

The mean needs no sampling. The root of a sum u is a weighted sum of the terms ``1 - exp(-z * u)``
over some *nodes* z, and the mean of each term is ``1 - exp(-hazard)``, where the *hazard* is a
plain sum over the bits or blocks that fail independently.
"""

import numpy as np
from scipy import special

from sklearn_noisy.robustness.protection.planning._effects import Effects

# The nodes z are this far apart in the logarithm, and reach this far beyond the sizes.
_SPACING, _REACH = 1.5, 6.0
# Bits that are smaller than this, beside the largest, are linear enough without nodes of their own.
_SMALLEST = 1e-12


class Surrogate:
    """The surrogate loss for these effects. ``power`` must be above 1."""

    def __init__(self, effects: Effects, power: float) -> None:
        self.sizes, self.by_state = effects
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
        """Merge the rates of the two directions, weighted by the loss that each causes."""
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
