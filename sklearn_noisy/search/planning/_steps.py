"""The pieces of work that a search is made of."""

from typing import NamedTuple

from sklearn_noisy.search.kernels import Bkw, Rounds

# Sizes up to this are searched singly. Longer parities are within reach only of methods for which
# neighbouring sizes hardly differ.
_MAX_SINGLE_SIZE = 32


class Sizes(NamedTuple):
    """A range of parity sizes that are searched together."""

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
    """A scan of one size: exact, or after a screen of `n_words` words of drawn rows."""

    size: int
    n_words: int = 0
    floor: float = 0.0  # the chi-square statistic that passes the screen


class Batches(NamedTuple):
    """So many rounds of each kind, against some sizes. A proof is meant to rule them out."""

    sizes: Sizes
    counts: tuple[tuple[Rounds, int], ...]
    is_proof: bool


class Transform(NamedTuple):
    """The Walsh-Hadamard transform, which tries every parity at once."""


class Survey(NamedTuple):
    """Finding the columns' rank and dependencies, on which plans with pivots depend."""


class Step(NamedTuple):
    """Some work, and the most effort that it should take."""

    work: Scan | Batches | Transform | Survey | Bkw
    cost: float

    @property
    def plans(self) -> list[Rounds]:
        return [plan for plan, _ in self.work.counts] if isinstance(self.work, Batches) else []

    @property
    def method(self) -> str:
        if self.plans:
            return self.plans[0].method
        return {Transform: "transform", Bkw: "bkw"}.get(type(self.work), "scan")
