"""What the boosters and the DNF learner share: their rows, and the search as a weak learner."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from sklearn_noisy.learners._core._account import Account
from sklearn_noisy.learners._core._training import TrainingSet as Training
from sklearn_noisy.learners._core._truth_table import at_face_value, deciding_bits
from sklearn_noisy.search import Clock, Parity, Sample, Settings, transpose

Bits = frozenset[int]
Packed = NDArray[np.uint64]
Reals = NDArray[np.float64]

_MIN_EFFORT = 5e6
_SMALL_TRUTH_TABLE = 32  # rows
_RESOLUTION = 4  # Steps of boosting weight: coarse weights keep scans quick, and only nominate.

# Shares of the fit's budget for one round of searches.
QUICK, THOROUGH, LAST_RESORT = 0.005, 0.04, 0.2


class Rows(NamedTuple):
    """The distinct labelled rows in sorted order, so that a weight is the same as repeats."""

    packed: Packed
    labels: NDArray[np.intp]
    counts: Reals  # how many rows each counts as in a significance test
    starts: NDArray[np.intp]  # the first of each run of rows that differ only in their label
    n_classes: int

    def class_counts(self, groups: NDArray, n_groups: int) -> Reals:
        """Return the counts by group and class."""
        cells = groups.astype(np.intp) * self.n_classes + self.labels
        counts: NDArray = np.bincount(cells, self.counts, n_groups * self.n_classes)
        return counts.reshape(n_groups, self.n_classes)

    @property
    def scored_classes(self) -> range:
        """The classes to set against the rest. Of two, the second says it all."""
        return range(self.n_classes == 2, self.n_classes)


def distinct_rows(training: Training) -> Rows:
    """Merge equal rows, and drop those without weight."""
    n_rows, n_bits, n_classes = len(training.labels), len(training.packed), len(training.classes)
    weights = training.row_counts()
    used = np.flatnonzero(weights)
    by_row = transpose(training.packed.view(np.int64), np.arange(n_bits), n_rows)[used]
    keys = by_row.view(f"V{by_row[0].nbytes}") if by_row.shape[1] > 1 else by_row
    _, firsts, inputs = np.unique(keys[:, 0], return_index=True, return_inverse=True)
    cells, members = np.unique(inputs * n_classes + training.labels[used], return_inverse=True)
    inputs, labels = np.divmod(cells, n_classes)
    packed = transpose(by_row, firsts[inputs], n_bits).view(np.uint64)
    counts: NDArray = np.bincount(members, weights[used])
    if len(cells) <= _SMALL_TRUTH_TABLE:
        varying = Sample(packed, labels == labels[0]).kept
        if len(deciding_bits(packed, varying, labels, None)):
            counts = at_face_value(counts)
    return Rows(packed, labels, counts, np.flatnonzero(np.diff(inputs, prepend=-1)), n_classes)


def bits_of_same_columns(parities: Sequence[Bits], bit_columns: NDArray) -> NDArray[np.intp]:
    """Return all bits of the input columns that these parities read."""
    columns = bit_columns[list(frozenset().union(*parities))]
    return np.flatnonzero(np.isin(bit_columns, columns))


class WeakLearner(Account):
    """The parity search, called once or more in each round of boosting."""

    def __init__(
        self, r: int, n_jobs: int | None, verbose: int, clock: Clock, rng: np.random.Generator
    ) -> None:
        super().__init__(Settings(r, n_jobs=n_jobs), clock, rng)
        self.r, self.verbose = r, verbose
        self.complete = True  # whether the latest search covered everything

    def rounds(self, n_rounds: int, name: str) -> Iterator[int]:
        """Count rounds, under a progress bar, while there is time."""
        indices = range(min(n_rounds, sys.maxsize))  # A progress bar needs the length.
        for index in tqdm(indices, desc=name) if self.verbose else indices:
            if index and self.out_of_time():
                return
            yield index

    def explain_nothing(self, sought: str) -> str:
        """Say that the fit found nothing, and what might help."""
        remedy = "r" if self.complete else "max_time (the search was not complete)"
        return (
            f"No {sought} of up to r={self.r} bits is significant, so the model predicts the "
            f"prior. Raise {remedy}, alpha or the number of rows."
        )

    def search(
        self,
        packed: Packed,
        labels: NDArray[np.bool_],
        weights: Reals,
        share: float,
        *,
        top: int = 1,
        alpha: float = math.inf,
        r: int | None = None,
    ) -> list[Parity]:
        """Return the best parities that this share of the budget finds."""
        self.complete = True
        if not (weights[labels].any() and weights[~labels].any()):
            return []
        sample = Sample(packed, labels, weights, _RESOLUTION)
        settings = self.settings._replace(r=min(self.r, r or self.r), alpha=alpha, top=top)
        # No search takes more than a quarter of what is left, so later rounds are never starved.
        budget = max(min(share * self.budget, self.left / 4), _MIN_EFFORT)
        found, report = self.spend(sample, settings, budget)
        self.complete = report.complete
        return found
