"""What a search found, and what it ruled out."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

ANY_ERROR = 0.5


class Parity(NamedTuple):
    """A parity of the packed columns.

    The p-value is corrected for all parities tried. Its logarithm is kept because the value itself
    underflows, and exceeds 0 where the corrected bound exceeds 1.
    """

    bits: tuple[int, ...]
    log_p_value: float


@dataclass(frozen=True)
class SearchReport:
    """What a parity search covered.

    Attributes
    ----------
    complete : bool
        Whether every size up to `r` was covered, up to the error rate asked for.
    ruled_out : dict of int to float
        For each size, a training error. With probability at least ``1 - delta``, no parity of that
        size with at most that error outranks the result or, if there is none, is significant. 0.5
        means any error. Sizes about which nothing is proved are left out.
    timed_out : bool
        Whether the clock ended the search. Only then can the result depend on the machine.
    unique : bool or None
        False if other columns, at most `r` of them, give the same parity on the training rows. True
        if none were found. None if there is no result, or the check would have cost too much.
    methods : dict of str to float
        The share of the effort that each method took, largest first.
    effort : float
        What the search spent of its budget, in the cost model's nominal nanoseconds.
    seconds : float
        The time that the search took.

    Examples
    --------
    >>> from sklearn_noisy import SparseParityClassifier
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y = make_sparse_parity(random_state=0)
    >>> print(SparseParityClassifier(r=3).fit(X, y).search_)
    Ruled out: sizes 1 to 3 at any error.
    """

    complete: bool
    ruled_out: dict[int, float]
    timed_out: bool
    unique: bool | None
    methods: dict[str, float]
    effort: float
    seconds: float

    def __str__(self) -> str:
        parts = []
        # Consecutive sizes have the same difference between size and position.
        runs = itertools.groupby(
            enumerate(self.ruled_out.items()), lambda item: (item[1][0] - item[0], item[1][1])
        )
        for (_, error), run in runs:
            sizes = [size for _, (size, _) in run]
            name = f"size {sizes[0]}" if len(sizes) == 1 else f"sizes {sizes[0]} to {sizes[-1]}"
            parts.append(
                f"{name} at any error" if error >= ANY_ERROR else f"{name} up to error {error:.3g}"
            )
        text = f"Ruled out: {'; '.join(parts) or 'nothing'}."
        if self.unique is False:
            text += " The parity is not unique: other columns give the same values."
        return text
