"""Which parities could still be wanted, and which of them have been ruled out."""

import math

import numpy as np
from scipy import special

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import Reals, frontier
from sklearn_noisy.search.planning._planner import Planner, Sizes, size_ranges

_ERROR_LEVELS = np.array([0, 1, 2, 5, 10, 20, 35, 50, 75, 100, 125, *range(150, 500, 50)]) / 1000


def max_training_error(eta: float | None, n_rows: float, delta: float) -> float:
    """Return `eta` plus the slack that a sample's share of wrong labels may need."""
    if eta is None:
        return 1.0
    if eta == 0:
        return 0.0
    most = special.bdtrik(1 - delta, math.ceil(n_rows), eta)
    return max(eta, float(np.ceil(most)) / n_rows)


class Coverage:
    """The sizes that are still open, and the error rates within them.

    Methods take `cutoff`, the worst score that is still wanted.
    """

    def __init__(self, planner: Planner, penalties: Reals, eta: float | None) -> None:
        self.planner, self.penalties, self.eta = planner, penalties, eta
        self.max_error = max_training_error(eta, planner.margins.n_effective, planner.delta)
        self.open = size_ranges(len(penalties) - 1)
        self._levels = np.union1d(_ERROR_LEVELS, [eta or 0.0])
        self._closed: dict[Sizes, float] = {}
        self._fits: dict[Sizes, tuple[float, Reals]] = {}

    def close(self, sizes: Sizes, exact: bool) -> None:
        """Record that these sizes are covered: exactly, or up to the error rate asked for."""
        if sizes in self.open:
            self.open.remove(sizes)
        self._closed[sizes] = ANY_ERROR if exact else min(ANY_ERROR, self.max_error)

    def fits(self, sizes: Sizes, cutoff: float) -> Reals:
        """Return the outline of the error rates, by class, with which a parity is still wanted."""
        if sizes not in self._fits or self._fits[sizes][0] != cutoff:
            log_p = cutoff - self.penalties[sizes.low]
            self._fits[sizes] = cutoff, frontier(self.planner.margins, log_p, self.max_error)
        return self._fits[sizes][1]

    def levels(
        self, sizes: Sizes, cutoff: float, limit: float = ANY_ERROR
    ) -> list[tuple[float, float]]:
        """Return the noise rates that hunts have yet to cover, each with the hazard it lacks."""
        ceiling = min(limit, float(self.fits(sizes, cutoff).min(axis=0).max(initial=-1.0)))
        if ceiling < 0:
            return []
        errors = np.append(self._levels[self._levels < ceiling], ceiling)
        needs = self.planner.needed - self.planner.hazard_so_far(sizes, lambda _: errors, True)
        return list(zip(errors[needs > 0].tolist(), needs[needs > 0].tolist(), strict=True))

    def ruled_out(self) -> dict[int, float]:
        """Return, for each size, the training error up to which nothing was missed."""
        planner, covered = self.planner, dict(self._closed)
        natural = planner.margins.positive_rate

        def worst_errors(share: float) -> Reals:  # with all wrong labels in one class
            return _ERROR_LEVELS * max(share / natural, (1 - share) / (1 - natural))

        for sizes in self.open:
            proved = planner.hazard_so_far(sizes, worst_errors, False) >= planner.needed
            if proved.any():
                covered[sizes] = float(_ERROR_LEVELS[proved].max())
        return {
            size: error
            for (low, high), error in sorted(covered.items())
            for size in range(low, high + 1)
        }
