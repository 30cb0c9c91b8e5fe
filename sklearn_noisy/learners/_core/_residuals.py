"""Repeated parity searches, under one budget, in what a model has left unexplained."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy.learners._core._account import Account
from sklearn_noisy.learners._core._cells import parity_values
from sklearn_noisy.learners._core._searcher import Contrast
from sklearn_noisy.learners._core._training import TrainingSet as Training
from sklearn_noisy.search import (
    Clock,
    Parity,
    Sample,
    SearchReport,
    Settings,
)

Reals = NDArray[np.float64]

_HASH_BITS = 24
_MAX_SPARE_CELLS = 256  # With more cells than this, the empty ones are dropped.


class Census:
    """What the searches of one fit need to know about its rows, bits and classes."""

    def __init__(self, training: Training) -> None:
        self.packed, self.labels, self.weights = training.packed, training.labels, training.weights
        self.column_of = training.encoder.bit_columns_
        self.rows = training.row_counts()
        self.totals: NDArray = np.bincount(self.labels, self.rows, len(training.classes))
        present = np.flatnonzero(self.totals)
        # The classes to set against the rest. Of two, one says it all.
        self.contrasted = present[1:] if len(present) == 2 else present
        # The bits that are not constant, and neither repeat nor negate an earlier one.
        counted = None if self.weights is None else (self.rows > 0).astype(float)
        self.usable = Sample(self.packed, self.labels == present[0], counted).kept

    def cells(self, bits: NDArray[np.uint64]) -> tuple[NDArray[np.intp], Reals, NDArray[np.bool_]]:
        """Group the rows by packed bits. Return each row's cell, and each cell's counts and XOR."""
        cell, odd = np.zeros(len(self.labels), np.intp), np.zeros(1, bool)
        for values in unpack_columns(bits, len(cell)).T:
            cell += cell
            cell += values
            odd = np.column_stack([odd, ~odd]).ravel()
            if len(odd) > _MAX_SPARE_CELLS:
                occupied = np.bincount(cell, minlength=len(odd)) > 0
                cell, odd = (np.cumsum(occupied) - 1)[cell], odd[occupied]
        n_classes = len(self.totals)
        counts: NDArray = np.bincount(
            cell * n_classes + self.labels, self.rows, len(odd) * n_classes
        )
        return cell, counts.reshape(-1, n_classes), odd

    def contrasts(self) -> Iterator[Contrast]:
        """Set each class against the rest."""
        return (Contrast(self.labels == label, self.weights) for label in self.contrasted)

    def unexplained(
        self, cell: NDArray[np.intp], chances: Reals, portion: float = 1.0
    ) -> Iterator[Contrast]:
        """Do so on rows thinned out until a model with these `chances` by cell knows nothing.

        The `portion` of the less likely side's rows stays, and as many of the other. Unlike
        residuals as weights, whole counts keep Fisher's test meaningful, and make a scan cheaper.
        """
        for label in self.contrasted:
            members, chance = self.labels == label, chances[cell, label]
            shares = portion * self.rows * np.abs(members - chance) / np.maximum(chance, 1 - chance)
            order = np.argsort((2 * cell + members) << _HASH_BITS | self._row_hashes)
            # Rounding a running total keeps the right number of rows from each cell and side.
            thinned = np.empty(len(order))
            thinned[order] = np.diff(np.floor(np.cumsum(shares[order]) + np.euler_gamma), prepend=0)
            yield Contrast(members, thinned)

    @cached_property
    def _row_hashes(self) -> NDArray[np.uint32]:
        """Fixed random parities, so that thinning depends on what rows hold, not on their order."""
        subsets = np.random.default_rng(0).random((_HASH_BITS, len(self.usable))) < 0.5
        hashes = np.zeros(len(self.labels), np.uint32)
        for subset in subsets:
            hashes += hashes + parity_values(self.packed[self.usable[subset]], len(hashes))
        return hashes


class Scout(Account):
    """Searches several contrasts at a time, and says what was ruled out in all of them."""

    def __init__(
        self, training: Training, settings: Settings, clock: Clock, rng: np.random.Generator
    ) -> None:
        super().__init__(settings, clock, rng)
        self.packed = training.packed
        self._costs: Counter[str] = Counter()
        self._latest: list[SearchReport] = []

    @property
    def exhausted(self) -> bool:
        """Tell whether the budget or the time is used up."""
        return self.left <= 0 or self.out_of_time()

    def search(
        self,
        contrasts: Iterable[Contrast],
        n_contrasts: int,
        effort: float,
        among: NDArray[np.intp] | None = None,
        **changes: Any,
    ) -> list[Parity]:
        """Share `effort` among the contrasts, and return all their finds, best first.

        Only the bits `among` are searched, if given. `changes` replace fields of the settings.
        """
        settings = self.settings._replace(**changes)
        packed = self.packed if among is None else self.packed[among]
        effort, self._latest = min(effort, self.left), []
        found: list[Parity] = []
        for done, (members, weights) in enumerate(contrasts):
            if weights is not None and not (weights[members].any() and weights[~members].any()):
                continue
            if self._latest and (self.exhausted or (found and settings.stop == "first")):
                self._latest.append(SearchReport(False, {}, self.timed_out, None, {}, 0.0, 0.0))
                break
            sample, share = Sample(packed, members, weights), effort / (n_contrasts - done)
            parities, report = self.spend(sample, settings, share)
            self._latest.append(report)
            self._costs.update(
                {name: part * report.effort for name, part in report.methods.items()}
            )
            effort -= report.effort
            found += parities
        if among is not None:
            found = [Parity(tuple(among[list(bits)].tolist()), log_p) for bits, log_p in found]
        return sorted(found, key=lambda parity: parity.log_p_value)

    def coverage(self) -> tuple[bool, dict[int, float]]:
        """Tell whether the latest `search` was complete, and what it ruled out for every class."""
        reports = [report.ruled_out for report in self._latest]
        if not reports:  # Nothing was left to explain.
            return True, dict.fromkeys(
                range(1, min(self.settings.r or 0, len(self.packed)) + 1), 0.5
            )
        sizes = [size for size in reports[0] if all(size in report for report in reports)]
        ruled_out = {size: min(report[size] for report in reports) for size in sizes}
        return all(report.complete for report in self._latest), ruled_out

    def report(self, complete: bool, ruled_out: dict[int, float]) -> SearchReport:
        """Report a `coverage` together with the effort of all searches."""
        effort = self.budget - self.left
        methods = {name: cost / max(1, effort) for name, cost in self._costs.most_common()}
        return SearchReport(
            complete, ruled_out, self.timed_out, None, methods, effort, self.clock.elapsed
        )
