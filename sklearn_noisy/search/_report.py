"""What a search found, and what it ruled out."""

import itertools
import math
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
    """What a parity search has shown. Printing it says so in words.

    Attributes
    ----------
    complete : bool
        Whether every size up to `r` is ruled out, up to the error rate that was asked for.
    ruled_out : dict of int to float
        For each size, a fraction of wrong training labels. With probability at least
        ``1 - delta``, no parity of that size with at most that error outranks the result or, if
        there is no result, is significant. 0.5 means any error. Sizes about which nothing is proved
        are left out.
    timed_out : bool
        Whether the clock ended the search. Only then can the result depend on the machine.
    unique : bool or None
        False if the training rows leave the formula open: another one of at most `r` bits has the
        same values on them, if only by taking in a column that is constant there. True if none was
        found. None if there is no result, or the check would have cost too much.
    methods : dict of str to float
        The fraction of the work that each method did, largest first.
    effort : float
        The work done, as the nanoseconds that it should take on one core of a recent machine. It
        is calculated, and so is the same on any machine.
    seconds : float
        The time that the search took.
    max_time_needed : float or None
        If the search was cut short, a `max_time` with which it should complete. It is infinite if
        no method could.
    rows : str
        The rows on which all this was shown, in words.
    found : bool
        Whether the search has a result, which other parities would have to outrank.

    Examples
    --------
    >>> from sklearn_noisy import SparseParityClassifier
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y = make_sparse_parity(500, random_state=0)
    >>> print(SparseParityClassifier(r=3).fit(X, y).search_)
    On the 500 training rows, no parity of 1 to 3 bits outranks the result.
    """

    complete: bool
    ruled_out: dict[int, float]
    timed_out: bool
    unique: bool | None
    methods: dict[str, float]
    effort: float
    seconds: float
    max_time_needed: float | None = None
    rows: str = "the training rows"
    found: bool = False

    def __str__(self) -> str:
        sentences = [self._describe_coverage()]
        if not self.complete and self.ruled_out:
            sentences.append("Other parities were not ruled out.")
        if self.max_time_needed == math.inf:
            sentences.append("No max_time would complete the search.")
        elif self.max_time_needed is not None:
            sentences.append(f"A complete search needs about max_time={self.max_time_needed:g}.")
        if self.unique is False:
            sentences.append(
                "The formula is not unique: others have the same values on these rows."
            )
        return " ".join(sentences)

    def _describe_coverage(self) -> str:
        kinds = []
        # Consecutive sizes have the same difference between size and position.
        runs = itertools.groupby(
            enumerate(self.ruled_out.items()), lambda item: (item[1][0] - item[0], item[1][1])
        )
        for (_, error), run in runs:
            sizes = [size for _, (size, _) in run]
            kinds.append(_name_sizes(sizes[0], sizes[-1]) + _name_error(error))
        if not kinds:
            return f"On {self.rows}, no size of parity was ruled out."
        claim = "outranks the result" if self.found else "is significant"
        others = "".join(f", nor one of {kind}" for kind in kinds[1:])
        return f"On {self.rows}, no parity of {kinds[0]} {claim}{others}."


def _name_sizes(low: int, high: int) -> str:
    if low == high:
        return "1 bit" if low == 1 else f"{low} bits"
    return f"{low} {'or' if high == low + 1 else 'to'} {high} bits"


def _name_error(error: float) -> str:
    if error >= ANY_ERROR:
        return ""
    return f" with at most {100 * error:.3g}% wrong labels" if error else " with no wrong label"
