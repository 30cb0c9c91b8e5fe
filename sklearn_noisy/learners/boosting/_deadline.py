"""When the additive booster must stop, so that it has finished by `max_time`."""

from sklearn_noisy.learners._core import Searcher

# Finishing takes longer the more the booster has built, so it is measured against the time that
# the booster has taken so far, apart from searches. These parts of that time are kept back.
_TO_END_A_STEP = 0.4  # to test the candidates and fit them, and then to end the fit
_TO_END_THE_FIT = 0.15  # to apply the user's weights and describe the model


class Deadline:
    """Keeps back as much of a searcher's time as the booster needs to finish."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher, self._clock = searcher, searcher.clock
        self._start = self._clock.elapsed

    def is_near(self) -> bool:
        """Tell whether to stop looking for terms."""
        self._clock.reserved = _TO_END_A_STEP * self._own_seconds()
        return self._searcher.out_of_time()

    def is_due(self) -> bool:
        """Tell whether to stop fitting coefficients as well."""
        left = self._clock.max_time - self._clock.elapsed
        return self.is_near() and left < _TO_END_THE_FIT * self._own_seconds()

    def leave_out(self, seconds: float) -> None:
        """Note time that went into a search."""
        self._start += seconds

    def _own_seconds(self) -> float:
        return self._clock.elapsed - self._start
