"""The many parity searches of one fit, under one budget and one clock."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from sklearn_noisy.learners._core._cells import Packed, Reals
from sklearn_noisy.search import (
    BitMatrix,
    Clock,
    Parity,
    Sample,
    SearchReport,
    Settings,
    effort_budget,
    max_time_for,
    search_parities,
)

# Fractions of the budget for one round of a learner that searches many times.
QUICK, THOROUGH, LAST_RESORT = 0.005, 0.04, 0.2
_MIN_EFFORT = 5e6  # Any search may take about what it costs to set up.


class Contrast(NamedTuple):
    """One class against the rest, on weighted rows."""

    members: NDArray[np.bool_]
    weights: Reals


class Coverage(NamedTuple):
    """What a search has shown. `SearchReport` documents the fields."""

    complete: bool
    ruled_out: dict[int, float]
    max_time_needed: float | None = None


class Searcher:
    """Runs searches, and keeps track of the effort and time left and of what was ruled out.

    Effort is in the cost model's nominal nanoseconds, so results do not depend on the machine. The
    clock only ends a fit that runs much slower than that model expects.
    """

    def __init__(self, settings: Settings, clock: Clock, rng: np.random.Generator) -> None:
        self.settings, self.clock, self.rng = settings, clock, rng
        self.budget = self.left = effort_budget(clock.max_time)
        self.timed_out = False
        self._costs: Counter[str] = Counter()
        # Of the latest search: each contrast's report, the bits, and a sufficient max_time.
        self._latest: list[SearchReport] = []
        self._n_bits = 0
        self._time_needed: float | None = None

    def out_of_time(self) -> bool:
        """Tell whether the clock has run out, in which case the caller must stop."""
        self.timed_out |= self.clock.expired
        return self.timed_out

    @property
    def exhausted(self) -> bool:
        """Whether the budget or the time is used up."""
        return self.out_of_time() or self.left <= 0

    @property
    def complete(self) -> bool:
        """Whether the latest `search` covered everything."""
        return all(report.complete for report in self._latest)

    def allowance(self, fraction: float) -> float:
        """Return a fraction of the budget, but never so much that later rounds would starve."""
        return max(min(fraction * self.budget, self.left / 4), _MIN_EFFORT)

    def rounds(self, n_rounds: int, name: str, verbose: int = 0) -> Iterator[int]:
        """Count rounds while there is time, under a progress bar if `verbose`."""
        indices = range(min(n_rounds, sys.maxsize))  # A progress bar needs the length.
        for index in tqdm(indices, desc=name) if verbose else indices:
            if index and self.out_of_time():
                return
            yield index

    def search(
        self,
        bits: BitMatrix | Packed,
        contrasts: Iterable[Contrast],
        effort: float,
        *,
        n_contrasts: int = 1,
        among: NDArray[np.intp] | None = None,
        coarse: bool = False,
        **changes: Any,
    ) -> list[Parity]:
        """Divide `effort` among the contrasts, and return all their finds, best first.

        Only the bits `among` are searched, if given. `coarse` rounds the weights, as in
        `Sample`. `changes` replace fields of the settings.
        """
        settings = self.settings._replace(**changes)
        packed = bits.packed if isinstance(bits, BitMatrix) else bits
        if among is not None:
            bits = packed = packed[among]
        effort = min(effort, max(self.left, _MIN_EFFORT))
        self._latest, self._n_bits, self._time_needed = [], len(packed), None
        found: list[Parity] = []
        for done, (members, weights) in enumerate(contrasts):
            if not (weights[members].any() and weights[~members].any()):
                continue
            has_first = settings.stop == "first" and any(report.found for report in self._latest)
            if self._latest and (self.exhausted or has_first):
                self._latest.append(self.report(complete=False, ruled_out={}))
                break
            if not isinstance(bits, BitMatrix):
                bits = BitMatrix(packed, len(members), weights > 0)
            sample = Sample(bits, members, weights, coarse)
            part = effort / (n_contrasts - done)
            parities, report = search_parities(sample, settings, part, self.clock, self.rng)
            self._charge(report, part)
            effort -= report.effort
            found += parities
        if among is not None:
            found = [Parity(tuple(among[list(some)].tolist()), log_p) for some, log_p in found]
        return sorted(found, key=lambda parity: parity.log_p_value)

    def _charge(self, report: SearchReport, allowed: float) -> None:
        self._latest.append(report)
        self._costs.update({name: part * report.effort for name, part in report.methods.items()})
        self.left -= report.effort
        self.timed_out |= bool(report.timed_out)
        if report.max_time_needed is not None:
            # The report supposes that the search has the whole budget, but it gets only a part.
            needed = report.max_time_needed * max(1, self.budget / max(allowed, 1))
            self._time_needed = max(self._time_needed or 0, max_time_for(needed * effort_budget(1)))

    def coverage(self) -> Coverage:
        """Tell whether the latest `search` was complete, and what it ruled out for every class."""
        reports = [report.ruled_out for report in self._latest]
        if not reports:  # Nothing was left to explain.
            longest = min(self.settings.r or 0, self._n_bits)
            return Coverage(True, dict.fromkeys(range(1, longest + 1), 0.5))
        sizes = [size for size in reports[0] if all(size in report for report in reports)]
        ruled_out = {size: min(report[size] for report in reports) for size in sizes}
        return Coverage(self.complete, ruled_out, self._time_needed)

    def report(
        self,
        complete: bool,
        ruled_out: dict[int, float],
        max_time_needed: float | None = None,
        *,
        rows: str = "the training rows",
    ) -> SearchReport:
        """Report a `coverage` of some `rows`, together with the effort of all searches."""
        effort = sum(self._costs.values())
        methods = {name: cost / max(1, effort) for name, cost in self._costs.most_common()}
        return SearchReport(
            complete=complete,
            ruled_out=ruled_out,
            timed_out=self.timed_out,
            unique=None,
            methods=methods,
            effort=effort,
            seconds=self.clock.elapsed,
            max_time_needed=max_time_needed,
            rows=rows,
        )

    def explain_nothing(self, sought: str, fallback: str = "prior") -> str:
        """Say that the fit found nothing, what the latest search showed, and what might help."""
        remedy = "r" if self.complete else "max_time"
        return (
            f"No significant {sought} of up to r={self.settings.r} bits was found, so the model "
            f"predicts the {fallback}. {self.report(*self.coverage())} Raise {remedy}, alpha or "
            "the number of rows."
        )

    def warn_if_cut_short(self, detail: str = "") -> None:
        """Say so if the clock, and not the search, ended the fit."""
        if self.timed_out:
            if not detail and self._time_needed is not None:
                detail = str(self.report(*self.coverage()))
            warn_out_of_time(self.clock.max_time, detail)


def warn_out_of_time(max_time: float, detail: str = "") -> None:
    """Say that the clock, and not the search, ended a fit."""
    warnings.warn(
        f"The search reached max_time={max_time:g} s and returned the best result so far, which "
        f"may differ from run to run. Raise max_time, which may be inf, or lower r or eta. "
        f"{detail}".rstrip(),
        ConvergenceWarning,
        stacklevel=5,
    )
