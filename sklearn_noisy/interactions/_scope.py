"""Which sets of columns a scan covers."""

import itertools
import math
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Scope:
    """All sets of r different columns that can take one member from each of r lists.

    Parameters
    ----------
    lists : ndarray of bool, of shape (r, n_columns)
        The columns of each list. The lists may overlap.

    Attributes
    ----------
    groups : list of ndarray
        The columns, split by which of the lists they are in.
    blocks : list of tuple
        Each names r groups, in rising order, and stands for the sets with one member from each.
        Every set lies in exactly one block.
    """

    def __init__(self, lists: NDArray[np.bool_]) -> None:
        self.r = r = len(lists)
        membership = (1 << np.arange(r)) @ lists  # Bit k tells whether a column is in list k.
        masks = np.unique(membership[membership > 0])
        self.groups = [np.flatnonzero(membership == mask) for mask in masks]

        def fills_lists(order: tuple[int, ...]) -> bool:
            return all(masks[group] >> k & 1 for k, group in enumerate(order))

        blocks = itertools.combinations_with_replacement(range(len(masks)), r)
        self.blocks = [
            block
            for block in blocks
            if self._n_sets(block) and any(map(fills_lists, itertools.permutations(block)))
        ]
        self.n_sets = sum(map(self._n_sets, self.blocks))

    def every_set(self) -> NDArray[np.intp]:
        """List the sets, one a row."""
        sets: list[tuple] = []
        for block in self.blocks:
            choices = (itertools.combinations(group, k) for group, k in self._picks(block))
            sets += (sum(parts, ()) for parts in itertools.product(*choices))
        return np.sort(sets)

    def sample(self, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Draw sets at random, with replacement."""
        sizes = rng.multinomial(size, [self._n_sets(block) / self.n_sets for block in self.blocks])
        sets = [
            np.hstack([_draw_subsets(group, k, n, rng) for group, k in self._picks(block)])
            for block, n in zip(self.blocks, sizes, strict=True)
        ]
        return np.sort(np.concatenate(sets))

    def _picks(self, block: tuple[int, ...]) -> list[tuple[NDArray[np.intp], int]]:
        """Return each group of a block, with the number of members that a set takes from it."""
        return [(self.groups[group], k) for group, k in Counter(block).items()]

    def _n_sets(self, block: tuple[int, ...]) -> int:
        return math.prod(math.comb(len(group), k) for group, k in self._picks(block))


def _draw_subsets(items: NDArray, k: int, n_subsets: int, rng: np.random.Generator) -> NDArray:
    """Draw subsets of k different items, one a row, by Floyd's method."""
    places = np.empty((n_subsets, 0), np.intp)
    for last in range(len(items) - k, len(items)):
        drawn = rng.integers(last + 1, size=(n_subsets, 1))
        is_taken = (places == drawn).any(axis=1, keepdims=True)
        places = np.hstack([places, np.where(is_taken, last, drawn)])
    return items[places]


def read_among(among: Any, r: int, names: NDArray) -> NDArray[np.bool_]:
    """Return, for each of the r members of a set, the columns that it may be."""
    has_lists = isinstance(among, tuple | list) and any(map(_is_selection, among))
    if has_lists and len(among) != r:
        raise ValueError(f"among must be one list of columns, or r={r} lists, not {len(among)}.")
    lists = np.array([_select(part, names) for part in (among if has_lists else [among] * r)])
    if not lists.any(axis=1).all():
        raise ValueError("among has a list or a mask that selects no columns.")
    return lists


def _is_selection(part: Any) -> bool:
    return part is None or (isinstance(part, slice | Collection) and not isinstance(part, str))


def _select(part: Any, names: NDArray) -> NDArray[np.bool_]:
    """Turn one of the lists of `among`, or a single column, into a mask."""
    chosen = np.zeros(len(names), bool)
    if part is None or isinstance(part, slice):
        chosen[part or slice(None)] = True
        return chosen
    items = list(part) if _is_selection(part) else [part]
    if all(isinstance(item, str) for item in items):
        if unknown := sorted((wanted := set(items)).difference(names)):
            raise ValueError(f"among names columns that X lacks, such as {unknown[0]!r}.")
        return np.array([name in wanted for name in names])
    if len(items) == len(names) > 2 and set(items) <= {0, 1}:  # A mask may be written in numbers.
        return np.array(items, bool)
    try:
        chosen[np.array(items)] = True
    except IndexError as error:
        raise ValueError(
            f"among must give the names, the indices or a mask of X's {len(names)} columns: {error}"
        ) from None
    return chosen
