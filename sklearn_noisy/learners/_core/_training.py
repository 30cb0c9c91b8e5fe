"""An encoded table with class labels."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core._cells import Reals, parity_values
from sklearn_noisy.learners._core._labels import encode_labels
from sklearn_noisy.learners._core._searcher import Contrast
from sklearn_noisy.learners._core._table import EncodedTable, encode_table

_HASH_BITS = 24  # Rows whose hashes collide are thinned in their given order, which does no harm.


class TrainingSet:
    """Labelled rows of bits. `labels` are positions in `classes`."""

    def __init__(self, X: EncodedTable, classes: NDArray, labels: NDArray[np.intp]) -> None:
        self.X, self.classes, self.labels, self.n_classes = X, classes, labels, len(classes)
        self.totals: NDArray = np.bincount(labels, X.counts, len(classes))
        present = np.flatnonzero(self.totals)
        # The classes to set against the rest. Of two classes, one is enough.
        self.scored_classes = present[1:] if len(present) == 2 else present

    def merged(self) -> Self:
        """Return the distinct labelled rows, sorted: see `EncodedTable.merged`."""
        X, rows = self.X.merged(self.labels)
        return type(self)(X, self.classes, self.labels[rows])

    def class_counts(self, groups: NDArray, n_groups: int, weights: Reals | None = None) -> Reals:
        """Add up the rows' counts, or other weights, by group and class."""
        places = groups.astype(np.intp, copy=False) * self.n_classes + self.labels
        weights = self.X.counts if weights is None else weights
        counts: NDArray = np.bincount(places, weights, n_groups * self.n_classes)
        return counts.reshape(n_groups, self.n_classes)

    def contrasts(self) -> Iterator[Contrast]:
        """Set each class against the rest."""
        return (Contrast(self.labels == label, self.X.counts) for label in self.scored_classes)

    def unexplained(
        self, cell: NDArray[np.intp], chances: Reals, portion: float = 1.0
    ) -> Iterator[Contrast]:
        """Set each class against the rest, on rows thinned until a model explains nothing.

        `chances` holds the model's class probabilities in each `cell`. Each cell keeps a `portion`
        of the rows of its less likely side, and as many of the other side. Unlike residuals as
        weights, these whole counts keep Fisher's test meaningful, and make a scan cheaper.
        """
        for label in self.scored_classes:
            members, chance = self.labels == label, chances[cell, label]
            kept = portion * self.X.counts * abs(members - chance) / np.maximum(chance, 1 - chance)
            order = np.argsort((2 * cell + members) << _HASH_BITS | self._row_hashes)
            # Rounding a running total keeps the right number of rows from each cell and side.
            # The odd constant keeps totals that are whole from being rounded either way.
            thinned = np.empty(len(order))
            thinned[order] = np.diff(np.floor(np.cumsum(kept[order]) + np.euler_gamma), prepend=0)
            yield Contrast(members, thinned)

    @cached_property
    def _row_hashes(self) -> NDArray[np.uint32]:
        """Fixed random parities, so that thinning depends on what rows hold, not on their order."""
        X = self.X
        subsets = np.random.default_rng(0).random((_HASH_BITS, len(X.usable))) < 0.5
        hashes = np.zeros(X.n_rows, np.uint32)
        for subset in subsets:
            hashes += hashes + parity_values(X.packed[X.usable[subset]], X.n_rows)
        return hashes


def encode_training_set(
    X: Any, y: Any, sample_weight: ArrayLike | None = None, encoder: BitEncoder | None = None
) -> TrainingSet:
    """Check the arguments of `fit`, and turn the table into bits and the labels into numbers."""
    classes, labels = encode_labels(y)
    training = TrainingSet(encode_table(X, sample_weight, encoder, labels), classes, labels)
    if np.count_nonzero(training.totals) < 2:
        raise ValueError("y has only one class with any weight; at least two are needed.")
    return training
