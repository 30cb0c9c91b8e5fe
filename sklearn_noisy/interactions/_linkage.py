"""Correlated columns, and the clumping of sets that carry one signal."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions._levels import MISSING, PackedLevels, column_batches

_CLOSELY_LINKED = 0.2  # From this r^2 on, two columns are taken to stand for one another.
_BEYOND_CHANCE = 20  # r^2 times the number of rows, which independent columns pass once in 100000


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
    members, rest = np.arange(sets.shape[1]), np.arange(len(sets))
    clumps: list[Clump] = []
    while len(rest) and len(clumps) != top:
        best, rest = rest[0], rest[1:]
        columns, places = np.unique(sets[rest], return_inverse=True)
        r2_by_column = correlations(table, sets[best], columns) ** 2
        r2 = r2_by_column[:, places.reshape(-1, len(members))]  # (r, len(rest), r)
        is_explained = np.zeros(len(rest), bool)
        for matching in itertools.permutations(members):
            links = r2[members, :, matching]
            weakest, shared = links.min(axis=0), np.minimum(links.prod(axis=0), 1)
            is_predicted = z[rest] - np.sqrt(shared) * z[best] < z_needed * np.sqrt(1 - shared)
            is_explained |= weakest > _CLOSELY_LINKED
            is_explained |= is_predicted & (weakest * table.n_rows > _BEYOND_CHANCE)
        clumps.append(Clump(int(best), rest[is_explained]))
        rest = rest[~is_explained]
    return clumps
