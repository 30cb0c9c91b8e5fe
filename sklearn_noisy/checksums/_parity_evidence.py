"""How far a parity's error is below chance, overall or within groups."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import pack_columns, unpack_columns
from sklearn_noisy.checksums._constant_parities import PackedBits
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.search import size_penalties

# No row counts more than a few times as often as the row with this rank. That thins out idle
# frames, but not chance duplicates, nor the words of a code that has enough to be significant.
_CAPPING_RANK, _CAPPING_FACTOR = 16, 3


class ParityEvidence:
    """Compares parities with chance. A check is nearly constant on the rows in `searched`."""

    def __init__(
        self,
        bits: PackedBits,
        groups: NDArray[np.intp] | None,
        r: int | None,
        rng: np.random.Generator,
    ) -> None:
        if groups is not None and len(groups) != bits.n_rows:
            raise ValueError(f"groups has {len(groups)} entries for {bits.n_rows} rows of X.")
        cells = unpack_columns(bits.packed, bits.n_rows)
        kept, self._effective_fraction = _thin_duplicates(cells)
        if not kept.all():
            cells, groups = cells[kept], None if groups is None else groups[kept]
            bits = PackedBits(pack_columns(cells), len(cells))
        self._bits, self._groups, self._biases = bits, groups, 1 - 2 * bits.column_errors()
        self._penalties = size_penalties(bits.n_columns, min(r or bits.n_columns, bits.n_columns))
        self.searched = bits
        if groups is not None:  # A check is 0 on the XOR of two rows of one group.
            rows = np.lexsort([rng.random(bits.n_rows), groups])
            pairs = np.flatnonzero(np.diff(groups[rows]) == 0)
            cells = cells[rows[pairs]] ^ cells[rows[pairs + 1]]
            self.searched = PackedBits(pack_columns(cells), len(cells))
        if len(cells) < 2 or not bits.n_columns:
            within = "" if groups is None else " beyond the first of each group"
            raise ValueError(f"X needs at least two different rows{within}.")

    def searched_error(self, error: float) -> float:
        """Turn an error on the given rows into one on the searched rows."""
        return error if self._groups is None else 2 * error * (1 - error)  # One of two rows fails.

    def errors(self, mask: int) -> tuple[float, float, int | None]:
        """Return a parity's error, the error that it would have by chance, and its usual value."""
        bits, groups = self._bits, self._groups
        values = unpack_columns(bits.values(mask)[None], bits.n_rows)[:, 0]
        if groups is None:
            by_chance = (1 - self._biases[bits.support(mask)].prod()) / 2
            return bits.error(mask), float(by_chance), int(values.mean() > 0.5)
        ones = np.bincount(groups, values)
        n_wrong = np.minimum(ones, np.bincount(groups) - ones).sum()
        return float(n_wrong / bits.n_rows), bits.error(mask), None

    def p_value(self, mask: int, baseline: float) -> float:
        """Return the corrected chance of so low an error, if the true one is `baseline`."""
        n_rows = self.searched.n_rows * self._effective_fraction
        n_wrong = self.searched.error(mask) * n_rows
        by_chance = self.searched_error(baseline)
        tail = special.betainc(n_rows - n_wrong, n_wrong + 1, 1 - by_chance)  # of the binomial
        log_p = math.log(2 * tail) + self._penalties[mask.bit_count()] if tail else -math.inf
        return math.exp(min(0.0, log_p))


def _thin_duplicates(cells: NDArray[np.uint8]) -> tuple[NDArray[np.bool_], float]:
    """Tell which rows to keep, and what fraction of those counts as independent.

    The learners discount duplicates beyond what independent columns explain. That would not do
    here, as a code makes just such duplicates. With more rows than patterns, all rows count.
    """
    if cells.shape[1] <= math.log2(len(cells)):
        return np.ones(len(cells), bool), 1.0
    seen: Counter[int] = Counter()
    n_before = np.empty(len(cells), np.intp)
    for place, row in enumerate(to_integers(cells)):
        n_before[place], seen[row] = seen[row], seen[row] + 1
    cap = _CAPPING_FACTOR * seen.most_common(_CAPPING_RANK)[-1][1]
    counts = np.minimum(np.fromiter(seen.values(), float), cap)
    return n_before < cap, float(counts.sum() / (counts**2).sum())
