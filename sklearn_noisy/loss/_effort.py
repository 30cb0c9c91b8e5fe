"""How much work a loss is worth. Sampling sets the bar, as it is always possible.

Costs are nanoseconds by formula, not by the clock, so results are the same on every machine.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_noisy.loss._rows import BitRows

# The cost of sampling one noisy row of a linear model, and what each cell that is not 0 adds. The
# container is left out, as a result must not depend on it.
_COST_A_DRAW, _COST_A_CELL = 300.0, 10.0
# A more accurate method may take this many times the cost of sampling.
_ACCURACY_FACTOR = 1.5
# Any method may take this long, as nobody would trade accuracy for less.
_SMALLEST_BUDGET = 2e7


class Effort(NamedTuple):
    """The draws for each row where a method samples, and the time that one evaluation may take."""

    n_draws: int = 1000
    seed: int = 0
    budget: float = np.inf

    @classmethod
    def like_sampling(cls, rows: BitRows, n_columns: int, n_draws: int, seed: int) -> Self:
        n_cells = min(rows.n_ones, rows.n_rows * n_columns)
        sampling = n_draws * (_COST_A_DRAW * rows.n_rows + _COST_A_CELL * n_cells)
        return cls(n_draws, seed, max(_ACCURACY_FACTOR * sampling, _SMALLEST_BUDGET))

    def part(self, fraction: float) -> Self:
        """The same draws, and a part of the budget."""
        return self._replace(budget=self.budget * fraction)
