"""A plan's loss beside those of the baselines."""

from typing import NamedTuple, Self


class _Losses(NamedTuple):
    unprotected: float
    uniform: float
    optimised: float


class Comparison(_Losses):
    """The losses with no protection, with even copies and as planned, as a tuple.

    The loss with one BCH block over the row is the attribute ``bch``. It is no item of the
    tuple, so that ``unprotected, uniform, optimised = allocator.compare(X)`` works.
    """

    bch = float("nan")  # For `_make` and `_replace`, which know only the tuple.

    def __new__(cls, unprotected: float, uniform: float, optimised: float, bch: float) -> Self:
        self = super().__new__(cls, unprotected, uniform, optimised)
        self.bch = bch
        return self

    def __getnewargs__(self) -> tuple[float, ...]:
        return (*self, self.bch)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, bch={self.bch!r})"
