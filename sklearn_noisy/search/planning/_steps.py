"""The pieces of work that a search is made of."""

import math
from typing import NamedTuple

from sklearn_noisy.search.kernels import BkwPlan, RoundPlan

# Sizes up to this are searched singly. Longer parities are within reach only of methods for which
# neighbouring sizes hardly differ.
_MAX_SINGLE_SIZE = 32


class Sizes(NamedTuple):
    """A range of parity sizes that are searched together. It includes both ends."""

    low: int
    high: int


def size_ranges(max_size: int) -> list[Sizes]:
    """List the sizes singly at first, then in ranges that grow by a tenth."""
    ranges = [Sizes(size, size) for size in range(1, min(max_size, _MAX_SINGLE_SIZE) + 1)]
    while ranges and ranges[-1].high < max_size:
        low = ranges[-1].high + 1
        ranges.append(Sizes(low, min(max_size, int(1.1 * low))))
    return ranges


class Scan(NamedTuple):
    """Trying every parity of one size.

    An *exact* scan counts on all rows. A *screened* one counts on a random sample of them, and
    checks on all rows only the parities that look good there.
    """

    size: int
    screen_words: int = 0  # the size of that sample, in words of 64 rows; 0 for an exact scan
    min_chi2: float = 0.0  # the chi-square statistic on the sample that a parity must exceed

    def count_prefixes(self, n_columns: int) -> int:
        """Return the length of the scan. A prefix is a parity without its last column."""
        return math.comb(n_columns - 1, self.size - 1)


class Rounds(NamedTuple):
    """Randomised rounds against some sizes."""

    sizes: Sizes
    counts: tuple[tuple[RoundPlan, int], ...]  # how many of each plan
    is_proof: bool  # whether they should be enough to rule the sizes out


class Transform(NamedTuple):
    """The Walsh-Hadamard transform, which tries every parity at once."""


class RankCheck(NamedTuple):
    """Finding the columns' rank and dependencies, on which rounds with pivots depend."""


class Step(NamedTuple):
    """Some work, and the most effort that it should take."""

    work: Scan | Rounds | Transform | RankCheck | BkwPlan
    cost: float

    @property
    def round_counts(self) -> tuple[tuple[RoundPlan, int], ...]:
        return self.work.counts if isinstance(self.work, Rounds) else ()

    @property
    def method(self) -> str:
        if self.round_counts:
            return self.round_counts[0][0].method
        return {Transform: "transform", BkwPlan: "bkw"}.get(type(self.work), "scan")


IMPOSSIBLE = Step(Transform(), math.inf)
