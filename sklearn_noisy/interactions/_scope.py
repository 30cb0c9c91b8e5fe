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

    The lists may overlap, so columns are put into `groups` by the lists that they are in. Each of
    the `blocks` names the groups of a set's members, in order, and no set lies in two blocks.
    """

    def __init__(self, lists: NDArray[np.bool_]) -> None:
        self.r = r = len(lists)
        patterns = (1 << np.arange(r)) @ lists
        kinds = np.unique(patterns[patterns > 0])
        self.groups = [np.flatnonzero(patterns == kind) for kind in kinds]
        self.blocks = [
            block
            for block in itertools.combinations_with_replacement(range(len(kinds)), r)
            if any(
                all(kinds[group] >> place & 1 for place, group in enumerate(order))
                for order in itertools.permutations(block)
            )
        ]
        self._sizes = [
            math.prod(math.comb(len(group), k) for group, k in self._picks(block))
            for block in self.blocks
        ]
        self.n_sets = sum(self._sizes)

    def every_set(self) -> NDArray[np.intp]:
        """List the sets, one a row."""
        sets = [
            sum(parts, ())
            for block, size in zip(self.blocks, self._sizes, strict=True)
            if size
            for parts in itertools.product(
                *(itertools.combinations(*p) for p in self._picks(block))
            )
        ]
        return np.sort(np.array(sets, np.intp).reshape(-1, self.r))

    def sample(self, size: int, rng: np.random.Generator) -> NDArray[np.intp]:
        """Draw sets at random, with replacement."""
        chances = [block_size / self.n_sets for block_size in self._sizes]
        sets = [
            np.concatenate(
                [rng.choice(*pick, replace=False) for pick in self._picks(self.blocks[b])]
            )
            for b in rng.choice(len(chances), size, p=chances)
        ]
        return np.sort(sets)

    def _picks(self, block: tuple[int, ...]) -> list[tuple[NDArray[np.intp], int]]:
        return [(self.groups[group], k) for group, k in Counter(block).items()]


def read_among(among: Any, r: int, names: NDArray) -> NDArray[np.bool_]:
    """Return, for each of the r members of a set, the columns that it may be."""
    has_lists = isinstance(among, tuple | list) and any(map(_is_selection, among))
    if has_lists and len(among) != r:
        raise ValueError(f"among must be one list of columns, or r={r} lists, not {len(among)}.")
    return np.array([_select(part, names) for part in (among if has_lists else [among] * r)])


def _is_selection(part: Any) -> bool:
    return part is None or (isinstance(part, slice | Collection) and not isinstance(part, str))


def _select(part: Any, names: NDArray) -> NDArray[np.bool_]:
    chosen = np.zeros(len(names), bool)
    if part is None or isinstance(part, slice):
        chosen[part or slice(None)] = True
        return chosen
    items = list(part) if _is_selection(part) else [part]
    if not items:
        raise ValueError("among has a list with no columns.")
    if all(isinstance(item, str) for item in items):
        if unknown := sorted((wanted := set(items)).difference(names)):
            raise ValueError(f"among names columns that X lacks, such as {unknown[0]!r}.")
        return np.array([name in wanted for name in names])
    try:
        chosen[np.array(items)] = True
    except IndexError as error:
        raise ValueError(
            f"among must give the names, the indices or a mask of X's {len(names)} columns: {error}"
        ) from None
    return chosen
