"""Correlated columns, and the clumping of sets that carry one signal."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions._levels import MISSING, PackedLevels, column_batches

_CLOSELY_LINKED = 0.2  # From this r^2 on, two columns are taken to stand for one another.
_BEYOND_CHANCE = 20  # r^2 times the number of rows, which independent columns pass once in 100000
_BATCH_SETS = 32  # So many share one pass over the columns, which costs more than their products.


def correlations(table: PackedLevels, few: NDArray, many: NDArray) -> NDArray[np.float32]:
    """Return the correlations between the levels of two lists of columns."""
    found, left = np.empty((len(few), len(many)), np.float32), _unit_vectors(table.read(few))
    for batch in column_batches(table.n_rows, len(many)):
        found[:, batch] = left @ _unit_vectors(table.read(many[batch])).T
    return found


def _unit_vectors(levels: NDArray[np.int8]) -> NDArray[np.float32]:
    """Centre each column and scale it to length 1. Missing entries get the mean, 0."""
    present = levels != MISSING
    values = np.maximum(levels, 0).astype(np.float32)
    values -= values.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    values *= present
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + np.float32(1e-6))


class Clump(NamedTuple):
    """The places, in a list of sets, of one set and of the weaker ones that it stands for."""

    best: int
    linked: NDArray[np.intp]


def clump(
    table: PackedLevels, sets: NDArray[np.intp], log_p: NDArray, log_alpha: float, top: int | None
) -> list[Clump]:
    """Let each of the sets, which come best first, take in the later ones that it explains.

    The columns of the two sets must be linked, one to one. Either all links are close, or the part
    of the later set's signal that the links do not predict would not reach `log_alpha` alone.
    """
    z, z_needed = (-special.ndtri_exp(log - np.log(2)) for log in (log_p, log_alpha))
    columns, places = np.unique(sets.T, return_inverse=True)
    places, min_r2 = (
        places.reshape(sets.T.shape),
        min(_BEYOND_CHANCE / table.n_rows, _CLOSELY_LINKED),
    )
    is_free = np.ones(len(sets), bool)
    clumps: list[Clump] = []
    while len(clumps) != top and len(batch := np.flatnonzero(is_free)[:_BATCH_SETS]):
        all_r2 = correlations(table, sets[batch].ravel(), columns) ** 2
        for best, r2 in zip(batch.tolist(), np.split(all_r2, len(batch)), strict=True):
            if not is_free[best] or len(clumps) == top:
                continue
            is_free[best] = False
            is_near = r2.max(axis=0) > min_r2
            near = np.flatnonzero(is_free & is_near[places].all(axis=0))
            is_explained = np.zeros(len(near), bool)
            for order in itertools.permutations(range(len(r2))):
                links = r2[np.array(order)[:, None], places[:, near]]
                weakest, shared = links.min(axis=0), np.minimum(links.prod(axis=0), 1)
                is_predicted = z[near] - np.sqrt(shared) * z[best] < z_needed * np.sqrt(1 - shared)
                is_explained |= (weakest > _CLOSELY_LINKED) | is_predicted & (weakest > min_r2)
            is_free[near[is_explained]] = False
            clumps.append(Clump(best, near[is_explained]))
    return clumps
