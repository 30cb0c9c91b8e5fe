"""Complete truth tables, which leave nothing to generalise to and so need no significance."""

import math

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import unpack_columns

_REPEATS = 32


def at_face_value(counts: NDArray) -> NDArray[np.float64]:
    """Count the rows of a truth table so often that no test or smoothing overrules one."""
    return np.ceil(counts) * float(_REPEATS)  # Only whole weights count as rows.


def deciding_bits(
    packed: NDArray[np.uint64], inputs: NDArray, labels: NDArray[np.intp], weights: NDArray | None
) -> NDArray[np.intp]:
    """Return the bits that the label depends on, or none unless the rows are a truth table.

    The rows with weight must hold every value of the bits `inputs`, each with only one label.
    """
    if len(inputs) > math.log2(len(labels)):
        return np.empty(0, np.intp)
    cell = np.zeros(len(labels), np.intp)
    for values in unpack_columns(packed[inputs], len(labels)).T:
        cell = 2 * cell + values
    if weights is not None:
        cell, labels = cell[weights > 0], labels[weights > 0]
    table = np.full(2 ** len(inputs), -1)
    table[cell] = labels
    if table.min() < 0 or (table[cell] != labels).any():
        return np.empty(0, np.intp)
    cube = table.reshape((2,) * len(inputs))
    return inputs[[np.diff(cube, axis=axis).any() for axis in range(cube.ndim)]]
