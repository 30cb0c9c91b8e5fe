"""One budget and one clock for the many searches of a fit."""

import numpy as np

from sklearn_noisy.search import (
    Clock,
    Parity,
    Sample,
    SearchReport,
    Settings,
    effort_budget,
    search_parities,
)


class Account:
    """Runs searches, and keeps track of the effort and time that are left."""

    def __init__(self, settings: Settings, clock: Clock, rng: np.random.Generator) -> None:
        self.settings, self.clock, self.rng = settings, clock, rng
        self.budget = self.left = effort_budget(clock.max_time)
        self.timed_out = False

    def out_of_time(self) -> bool:
        """Tell whether the clock has run out, in which case the caller must stop."""
        self.timed_out |= self.clock.expired
        return self.timed_out

    def spend(
        self, sample: Sample, settings: Settings, effort: float
    ) -> tuple[list[Parity], SearchReport]:
        """Search with up to this much effort, and charge what it took."""
        found, report = search_parities(sample, settings, effort, self.clock, self.rng)
        self.left -= report.effort
        self.timed_out |= report.timed_out
        return found, report
