"""Complete truth tables, which leave nothing to generalise to and so need no significance."""

import math
import warnings

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core._cells import group_rows
from sklearn_noisy.learners._core._searcher import Searcher
from sklearn_noisy.learners._core._training import TrainingSet

_REPEATS = 32  # Even a table of four rows is then significant at any usual alpha.
_SMALL_TABLE = 32  # rows; in a larger truth table, a short rule is significant anyway


class TruthTableWarning(UserWarning):
    """The rows are a complete truth table, which the model follows although it is not significant.

    Such a table has every combination of its columns' values, each with one label. If the labels
    are exact, the model is right. If they are noisy, it may be fitted to chance.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_noisy.learners import TruthTableWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", TruthTableWarning)
    """


def warn_truth_table(alpha: float) -> None:
    """Say that the model follows a truth table that is not significant."""
    warnings.warn(
        "The rows are a complete truth table, so the model follows their labels although no "
        f"pattern in them is significant at alpha={alpha:g}. Random labels would be followed just "
        "as well: trust the model only if the labels are exact.",
        TruthTableWarning,
        stacklevel=5,
    )


def at_face_value(counts: NDArray) -> NDArray[np.float64]:
    """Count the rows of a truth table so often that no test or smoothing overrules one."""
    return np.ceil(counts) * float(_REPEATS)  # Only whole weights count as rows.


def take_at_face_value(merged: TrainingSet, searcher: Searcher, alpha: float) -> TrainingSet:
    """Make the rows of a small truth table significant, with a warning unless a parity is."""
    X = merged.X
    if X.n_rows > _SMALL_TABLE or not len(truth_table_bits(merged)):
        return merged
    n_scored = len(merged.scored_classes)
    found = searcher.search(
        X.bit_matrix,
        merged.contrasts(),
        searcher.allowance(0),
        n_contrasts=n_scored,
        r=None,
        alpha=alpha / n_scored,
    )
    if not found:
        warn_truth_table(alpha)
    X.counts = X.weights = at_face_value(X.counts)
    return TrainingSet(X, merged.classes, merged.labels)


def truth_table_bits(training: TrainingSet) -> NDArray[np.intp]:
    """Return the bits that the label depends on, or none unless the rows are a truth table."""
    X, inputs = training.X, training.X.usable
    if len(inputs) > math.log2(X.n_rows) or len(X.refiner.lossy_columns):
        return inputs[:0]
    cells = group_rows(X.packed[inputs], X.n_rows)
    seen = training.class_counts(*cells) > 0
    # Every pattern must occur, each with one label.
    if not np.count_nonzero(seen.any(axis=1)) == seen.sum() == 2 ** len(inputs):
        return inputs[:0]
    cube = np.empty((2,) * len(inputs), np.intp)
    cube[tuple(cells.patterns(X.packed[inputs]).T)] = seen.argmax(axis=1)
    return inputs[[np.diff(cube, axis=axis).any() for axis in range(cube.ndim)]]
