"""Finding parities that are nearly constant, with the search for parities that explain a label.

Each row gets a random label, and the rows with label 1 are XORed with one random vector. A constant
parity then equals the label, if it has an odd overlap with that vector. The vector is drawn to have
an even overlap with all that is known, so every find is new, and each unknown parity shows in half
of the draws.
"""

import math
import random
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import pack_mask
from sklearn_noisy.checksums._integers import to_bits, to_mask
from sklearn_noisy.checksums._span import Span
from sklearn_noisy.search import (
    BitMatrix,
    Clock,
    Progress,
    Sample,
    SearchReport,
    Settings,
    effort_budget,
    search_parities,
)

_MISS = 0.1  # The chance that one search misses a parity that it could see. More draws are cheaper.
_N_PROBES = 2  # Fruitless searches, cut short, after which more effort is better than more draws.
_FIRST_EFFORT = 1e7  # nominal nanoseconds: twice what it takes to plan a search
_GROWTH = 4  # All earlier rounds together then cost a third of the last.
_PLANNING_COST = 5e6  # The nominal nanoseconds that a search takes beside its effort.
_N_ALIKE = 4  # So many finds suggest a code, whose other checks are of their size and error,
_ERROR_SPREAD = 1.5  # give or take this factor.
_MAX_FINDS = 128  # The most parities that one search then returns.
# A ceiling is the error rate up to which one search looks. Clean parities are cheap to find, so
# these fractions of the error rate that was asked for take turns.
_CEILINGS = (1 / 16, 1 / 4, 1)
_AFTER_LAST_FIND = 0.1  # The fraction of the budget that goes on a search that cannot be completed.
_LONG_BUDGET = 1e12  # nominal nanoseconds; stands in for a budget without a limit


class PackedBits:
    """Packed columns. A parity is a mask, in which the first column is the highest bit."""

    def __init__(self, packed: NDArray[np.uint64], n_rows: int) -> None:
        self.packed, self.n_rows, self.n_columns = packed, n_rows, len(packed)

    def support(self, mask: int) -> NDArray[np.intp]:
        return np.flatnonzero(to_bits([mask], self.n_columns))

    def values(self, mask: int) -> NDArray[np.uint64]:
        return np.bitwise_xor.reduce(self.packed[self.support(mask)])

    def error(self, mask: int) -> float:
        """Return the fraction of the rows on which a parity takes its rarer value."""
        rate = int(np.bitwise_count(self.values(mask)).sum()) / self.n_rows
        return min(rate, 1 - rate)

    def rare_columns(self, max_error: float) -> list[int]:
        """Return the mask of each column that is nearly constant by itself."""
        columns = np.flatnonzero(self.column_errors() <= max_error).tolist()
        return [to_mask([column], self.n_columns) for column in columns]

    def column_errors(self) -> NDArray[np.float64]:
        rates = np.bitwise_count(self.packed).sum(axis=1) / self.n_rows
        return np.minimum(rates, 1 - rates)


class ConstantParitySearch:
    """Collects independent parities whose error is at most ``settings.eta``, under one budget."""

    def __init__(
        self, bits: PackedBits, settings: Settings, clock: Clock, rng: np.random.Generator
    ) -> None:
        self.masks: list[int] = []
        self._bits, self._clock, self._rng = bits, clock, rng
        self._settings = settings._replace(delta=_MISS, stop="first", verbose=0)
        self._n_draws = math.ceil(math.log(settings.delta) / math.log((1 + _MISS) / 2))
        self._budget, self._spent = effort_budget(clock.max_time), 0.0
        self._spent_at_find: float | None = None
        self._progress = Progress("Parity checks", settings.verbose, bound=True)
        self._random = random.Random(int(rng.integers(2**63)))

    def run(self) -> SearchReport:
        """Search with ever more effort, and return what the last searches have ruled out."""
        ceilings = [fraction * (self._settings.eta or 0.0) for fraction in _CEILINGS]
        reports: dict[float, SearchReport] = {}
        effort = min(_FIRST_EFFORT, self._budget / 8)
        with self._progress:
            while ceilings:
                reports |= {
                    ceiling: self._exhaust(ceiling, effort, _N_PROBES) for ceiling in ceilings
                }
                ceilings = [ceiling for ceiling in ceilings if not reports[ceiling].complete]
                effort *= _GROWTH
                if ceilings and not self._goes_on(effort, len(ceilings), reports[ceilings[0]]):
                    break
            report = reports[highest := max(reports)]
            if not report.complete:  # Enough cheap draws to rule out at least the short parities.
                report = self._exhaust(highest, effort / _GROWTH**3, self._n_draws)
        needed = report.max_time_needed
        return replace(
            report,
            timed_out=not report.complete and self._clock.expired,
            unique=None,
            effort=self._spent,
            seconds=self._clock.elapsed,
            max_time_needed=needed and needed * len(_CEILINGS) * self._n_draws,
            rows="these rows, apart from sums of the results",
            found=False,
        )

    def _goes_on(self, effort: float, n_ceilings: int, easiest: SearchReport) -> bool:
        """Tell whether another pass is worth its effort. After a find, it must be likely to pay."""
        left, cost = self._budget - self._spent, _N_PROBES * n_ceilings * effort
        if cost > left or self._clock.expired:
            return False
        if self._spent_at_find is None:
            return True
        to_complete = self._n_draws * effort_budget(easiest.max_time_needed or math.inf)
        allowance = max(self._spent_at_find, _AFTER_LAST_FIND * min(self._budget, _LONG_BUDGET))
        return to_complete <= left or self._spent + cost <= self._spent_at_find + allowance

    def _exhaust(self, ceiling: float, effort: float, n_probes: int) -> SearchReport:
        """Search up to one error rate until several draws in a row find nothing."""
        bits, settings = self._bits, self._settings._replace(eta=ceiling)
        misses: list[SearchReport] = []
        # A rare column is known from the start. Where it counts, a lower ceiling sees through it.
        known = Span([*bits.rare_columns(ceiling), *self.masks])
        while True:
            n_found, report = self._draw_and_search(known, settings, ceiling, effort)
            misses = [] if n_found else [*misses, report]
            if n_found and len(self.masks) >= _N_ALIKE:
                self._find_alike(known, ceiling, effort)
            if len(misses) >= self._n_draws:
                return _least_of(misses)
            is_cut_short = not report.complete and len(misses) >= n_probes
            if is_cut_short or self._is_spent():
                return replace(report, complete=False, ruled_out={})

    def _find_alike(self, known: Span, ceiling: float, effort: float) -> None:
        """Look for many more parities like the last ones, as a code has, in each search."""
        latest = self.masks[-_N_ALIKE:]
        eta = min(ceiling, _ERROR_SPREAD * max(map(self._bits.error, latest)))
        size, n_misses = min(mask.bit_count() for mask in latest), 0
        settings = self._settings._replace(r=size, eta=eta, top=_MAX_FINDS, stop="best")
        while n_misses < self._n_draws and not self._is_spent():
            n_found, _ = self._draw_and_search(known, settings, ceiling, effort)
            n_misses = 0 if n_found else n_misses + 1
            if 0 < n_found < _N_ALIKE and effort < self._spent / 8:
                effort *= 2  # Planning a search takes longer than a small one runs.

    def _is_spent(self) -> bool:
        return self._clock.expired or self._spent > self._budget

    def _draw_and_search(
        self, known: Span, settings: Settings, ceiling: float, effort: float
    ) -> tuple[int, SearchReport]:
        """Run one search, and return how many new parities it has found."""
        bits, n_before = self._bits, len(self.masks)
        labels = self._rng.permutation(bits.n_rows) % 2 == 1
        vector = known.orthogonal(self._random.getrandbits(bits.n_columns))
        shifted = bits.packed.copy()
        shifted[bits.support(vector)] ^= pack_mask(labels)
        sample = Sample(BitMatrix(shifted, bits.n_rows), labels)
        parities, report = search_parities(sample, settings, effort, self._clock, self._rng)
        self._spent += report.effort + _PLANNING_COST
        self._progress.show(self._spent, self._budget)
        for mask in (to_mask(parity.bits, bits.n_columns) for parity in parities):
            if bits.error(mask) <= ceiling and known.add(mask):
                self.masks.append(mask)
                self._spent_at_find = self._spent
        return len(self.masks) - n_before, report


def _least_of(reports: list[SearchReport]) -> SearchReport:
    """Return what all of these searches have shown."""
    ruled_out = {
        size: min(report.ruled_out[size] for report in reports)
        for size in reports[0].ruled_out
        if all(size in report.ruled_out for report in reports)
    }
    return replace(min(reports, key=lambda report: report.complete), ruled_out=ruled_out)
