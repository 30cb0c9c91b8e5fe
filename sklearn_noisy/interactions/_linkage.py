"""Correlated columns, and the clumping of sets that carry one signal."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions._levels import MISSING, PackedLevels, slabs

_LINKED = 0.2  # r^2 from which two columns are taken to stand for one another
_BEYOND_CHANCE = 20  # r^2 times the number of rows


def correlations(table: PackedLevels, few: NDArray, many: NDArray) -> NDArray[np.float32]:
    """Return the correlations between the levels of two lists of columns."""
    found, left = np.empty((len(few), len(many)), np.float32), _standardised(table.read(few))
    for part in slabs(table.n_rows, len(many)):
        found[:, part] = left @ _standardised(table.read(many[part])).T
    return found


def _standardised(levels: NDArray[np.int8]) -> NDArray[np.float32]:
    present = levels != MISSING
    values = np.maximum(levels, 0).astype(np.float32)
    values -= values.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    values *= present
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + np.float32(1e-6))


def clump(
    table: PackedLevels, sets: NDArray[np.intp], log_p: NDArray, log_level: float, top: int | None
) -> list[tuple[int, NDArray[np.intp]]]:
    """Let each of the sets, which come best first, take in the later ones that echo it.

    A set echoes another if its columns match that one's, each to each, and either all are closely
    linked, or what the linkage does not predict of its signal would not pass `log_level` alone.
    Return the place of each leading set, with the places of those that it stands for.
    """
    z, z_needed = -special.ndtri_exp(log_p - np.log(2)), -special.ndtri_exp(log_level - np.log(2))
    members, waiting = np.arange(sets.shape[1]), np.arange(len(sets))
    clumps: list[tuple[int, NDArray[np.intp]]] = []
    while len(waiting) and len(clumps) != top:
        lead, waiting = waiting[0], waiting[1:]
        columns, places = np.unique(sets[waiting], return_inverse=True)
        squares = (correlations(table, sets[lead], columns) ** 2)[
            :, places.reshape(-1, len(members))
        ]
        echoes = np.zeros(len(waiting), bool)
        for matching in itertools.permutations(members):
            matched = squares[members, :, matching]
            shared = np.minimum(matched.prod(axis=0), 1)
            is_predicted = z[waiting] - np.sqrt(shared) * z[lead] < z_needed * np.sqrt(1 - shared)
            weakest = matched.min(axis=0)
            echoes |= (weakest > _LINKED) | is_predicted & (weakest * table.n_rows > _BEYOND_CHANCE)
        clumps.append((int(lead), waiting[echoes]))
        waiting = waiting[~echoes]
    return clumps
