"""How much work a loss is worth. Sampling sets the bar, as it is always possible.

Costs are nanoseconds by formula, not by the clock, so results are the same on every machine.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_noisy.loss._rows import BitRows

# Sampling one noisy row of a linear model: the call, and each of its ones. Dense rows cost more,
# but a result must not depend on the container.
_A_DRAW, _A_ONE = 300.0, 10.0
# How many times the cost of sampling a more accurate method may take.
_PREMIUM = 1.5
# Nobody would trade accuracy for less time than this.
_IMPERCEPTIBLE = 2e7


class Effort(NamedTuple):
    """The draws for each row where a method samples, and the time that one evaluation may take."""

    n_draws: int = 1000
    seed: int = 0
    budget: float = np.inf

    @classmethod
    def like_sampling(cls, rows: BitRows, n_draws: int, seed: int) -> Self:
        sampling = n_draws * (_A_DRAW * rows.n_rows + _A_ONE * rows.n_ones)
        return cls(n_draws, seed, max(_PREMIUM * sampling, _IMPERCEPTIBLE))

    def part(self, fraction: float) -> Self:
        return self._replace(budget=self.budget * fraction)
