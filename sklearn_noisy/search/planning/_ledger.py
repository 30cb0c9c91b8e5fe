"""The record of what a search has proved. Only this file can rule a size out."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_noisy.search._report import ANY_ERROR
from sklearn_noisy.search.kernels import Bkw, ColumnSpace, Margins, Reals, Rounds, frontier
from sklearn_noisy.search.planning._bounds import Premises, hazard, max_training_error
from sklearn_noisy.search.planning._steps import Scan, Sizes, size_ranges

ERROR_LEVELS = np.array([0, 1, 2, 5, 10, 20, 35, 50, 75, 100, 125, *range(150, 500, 50)]) / 1000
# Uniform bits need so many more rows than pivots once in 2**26 tries. Bits that do are too sparse
# for rounds to guess all the pivots that their window cannot serve.
_MAX_WASTED_ROWS = 26


class Table(NamedTuple):
    """The shape of the training rows."""

    n_columns: int
    n_rows: int
    n_words: int  # of a packed column
    margins: Margins
    max_weights: tuple[int, int]  # of one row, in each class
    counted_fraction: float = 1.0  # of the columns: a scan derives the others' counts


def mix(fits: Reals, positive_rate: float) -> Reals:
    """Return the error of each fit on rows of which `positive_rate` are drawn from class 1."""
    return (1 - positive_rate) * fits[0] + positive_rate * fits[1]


class Ledger:
    """Takes note of finished work, and says which parities that leaves open.

    A parity is *wanted* if its score is at most `cutoff` and its training error fits `eta`. A size
    closes once no wanted parity of it can have been missed, but for a chance of `delta`.
    """

    def __init__(
        self, table: Table, penalties: Reals, cutoff: float, eta: float | None, delta: float
    ) -> None:
        self.table, self.penalties, self.cutoff = table, penalties, cutoff
        self.eta, self.delta, self.needed = eta, delta, -math.log(delta)
        self.max_error = max_training_error(eta, table.margins.n_effective, delta)
        self.max_size = len(penalties) - 1
        self.open = size_ranges(self.max_size)
        self.prefixes_done: Counter[Scan] = Counter()
        self.rounds_run: Counter[Rounds] = Counter()
        self.biases: list[Reals] = [np.zeros(2)]  # by size: the most up to it, in each class
        self.space: ColumnSpace | None = None
        self.pivots_count = True  # Rounds with pivots prove nothing once one has lacked the rank.
        self.bkw_reach = -1.0  # BKW proves nothing, but need not be tried twice at one error.
        self._closed: dict[Sizes, float] = {}
        self._biases_seen: dict[int, Reals] = {}
        self._fits: dict[Sizes, Reals] = {}

    def record_cutoff(self, cutoff: float) -> None:
        """Note that only scores up to `cutoff` are still wanted."""
        if cutoff < self.cutoff:
            self.cutoff, self._fits = cutoff, {}

    def record_scan(self, scan: Scan, reached: int, biases: tuple[int, ...]) -> None:
        """Note that a scan has done `reached` prefixes, and the largest biases that it saw."""
        self.prefixes_done[scan] = reached
        if self._has_ended(scan):
            self._close(Sizes(scan.size, scan.size), exact=not scan.n_words)
        if not scan.n_words:
            seen = np.divide(biases, self.table.margins[:2]) / 2
            self._biases_seen[scan.size] = np.maximum(self._biases_seen.get(scan.size, 0), seen)
            while len(self.biases) in self._biases_seen and self._has_ended(Scan(len(self.biases))):
                self.biases.append(np.maximum(self.biases[-1], self._biases_seen[len(self.biases)]))

    def record_transform(self) -> None:
        """Note that every parity has been tried."""
        for sizes in list(self.open):
            self._close(sizes, exact=True)

    def record_rounds(self, plan: Rounds, count: int, lacked_rank: bool) -> None:
        """Note finished rounds, and whether one had more pivots to guess than it could try."""
        self.rounds_run[plan] += count
        self.pivots_count &= not lacked_rank

    def record_survey(self, space: ColumnSpace) -> None:
        """Note the columns' rank. Dependent or sparse ones would leave some round short of it."""
        self.space = space
        self.pivots_count &= not space.has_dependencies and space.wasted_rows < _MAX_WASTED_ROWS

    def record_bkw(self, plan: Bkw) -> None:
        """Note a run of BKW."""
        self.bkw_reach = max(self.bkw_reach, plan.error)

    def review(self, sizes: Sizes) -> None:
        """Close these sizes if the rounds so far have ruled them out."""
        if not len(self.shortfall(sizes)[1]):
            self._close(sizes, exact=False)

    def _close(self, sizes: Sizes, exact: bool) -> None:
        if sizes in self.open:
            self.open.remove(sizes)
        elif sizes not in self._closed:  # a scan that only bounds the bias
            return
        self._closed[sizes] = ANY_ERROR if exact else min(ANY_ERROR, self.max_error)

    def _has_ended(self, scan: Scan) -> bool:
        return self.prefixes_done[scan] == math.comb(self.table.n_columns - 1, scan.size - 1)

    def premises(self, positive_rate: float, heuristic: bool) -> Premises:
        """Return what bounds may assume about rows that are drawn from class 1 at this rate."""
        (negatives, positives, _), (most0, most1) = self.table.margins, self.table.max_weights
        least0, least1 = (1 - positive_rate) / negatives, positive_rate / positives  # at weight 1
        n_rows = 1 / max(least0 * most0, least1 * most1)
        evenness = min(least0, least1) * n_rows
        bias = float(mix(self.biases[-1], positive_rate))
        return Premises(
            self.table.n_columns, n_rows, evenness, len(self.biases) - 1, bias, heuristic
        )

    def fits(self, sizes: Sizes) -> Reals:
        """Return the outline of the error rates, by class, with which a parity is wanted."""
        if sizes not in self._fits:
            log_p = self.cutoff - self.penalties[sizes.low]
            self._fits[sizes] = frontier(self.table.margins, log_p, self.max_error)
        return self._fits[sizes]

    def shortfall(self, sizes: Sizes) -> tuple[Reals, Reals]:
        """Return the wanted fits that rounds have not ruled out, and the hazard that each lacks."""
        fits = self.fits(sizes)
        lacks = self.needed - self._hazard(sizes, lambda rate: mix(fits, rate), False)
        return fits[:, lacks > 0], lacks[lacks > 0]

    def unhunted(self, sizes: Sizes, errors: Reals, limit: float) -> list[tuple[float, float]]:
        """Return the wanted errors at which uniform bits could still hide a parity.

        They are among `errors`, up to `limit`. Each comes with the hazard that it lacks.
        """
        ceiling = min(limit, float(self.fits(sizes).min(axis=0).max(initial=-1.0)))
        errors = np.append(errors[errors < ceiling], ceiling)
        errors = errors[errors > self.bkw_reach]
        lacks = self.needed - self._hazard(sizes, lambda _: errors, True)
        return list(zip(errors[lacks > 0].tolist(), lacks[lacks > 0].tolist(), strict=True))

    def ruled_out(self) -> dict[int, float]:
        """Return, for each size, the training error up to which nothing was missed."""
        natural, covered = self.table.margins.positive_rate, dict(self._closed)
        proved: dict[tuple, Reals] = {}

        def worst_errors(rate: float) -> Reals:  # with all wrong labels in one class
            return ERROR_LEVELS * max(rate / natural, (1 - rate) / (1 - natural))

        for sizes in self.open:
            plans = self._plans_against(sizes, False)
            if not plans:
                continue
            key = plans, all(plan.decodes for plan in plans) or sizes  # Decoding ignores the size.
            if key not in proved:
                proved[key] = ERROR_LEVELS[self._hazard(sizes, worst_errors, False) >= self.needed]
            if len(proved[key]):
                covered[sizes] = float(proved[key][-1])
        return {
            size: error
            for (low, high), error in sorted(covered.items())
            for size in range(low, high + 1)
        }

    def _plans_against(self, sizes: Sizes, heuristic: bool) -> tuple[Rounds, ...]:
        """Return the kinds of rounds so far that count for these sizes."""
        pivots_count = heuristic or self.pivots_count
        return tuple(
            plan
            for plan in self.rounds_run
            if (pivots_count and plan.n_pivots and (plan.decodes or plan.size <= sizes.low))
            or (not plan.n_pivots and plan.size == sizes.high)
        )

    def _hazard(self, sizes: Sizes, errors_at: Callable[[float], Reals], heuristic: bool) -> Reals:
        """Add up the rounds that have run, at the errors that `errors_at(positive_rate)` gives."""
        total = np.zeros(len(errors_at(0.5)))
        for plan in self._plans_against(sizes, heuristic):
            premises, errors = (
                self.premises(plan.positive_rate, heuristic),
                errors_at(plan.positive_rate),
            )
            total += self.rounds_run[plan] * hazard(premises, sizes, plan, errors)
        return total
