"""The probabilities on which the guarantee rests. Nothing here is fitted or tuned.

A round's *hazard* is a lower bound on the chance that it meets a given parity. After rounds whose
hazards add up to h, that parity has been missed with probability at most exp(-h). An `error` is
the chance that a drawn row has the wrong label for the parity. Errors and the fields of a plan may
be arrays, which broadcast. `kernels._draw` describes a round's window, key and signature.
"""

import functools
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search.kernels import RoundPlan, log_choose
from sklearn_noisy.search.planning._steps import Scan, Sizes

_MAX_WINDOW = 0.98  # of the rows: a signature needs some others
MAX_BIAS_SIZE = 9  # Bounding the bias for longer parities would cost more than it saves.
_SCREEN_WORDS = np.unique(2 * np.rint(1.4 ** np.arange(30)).astype(int))  # the sizes to choose from


class Assumptions(NamedTuple):
    """What a bound may assume about the table, for one way of drawing rows."""

    n_columns: int
    # Each row is drawn with a chance between ``evenness / n_rows`` and ``1 / n_rows``. With equal
    # weights, `n_rows` is thus the number of rows and `evenness` is 1.
    n_rows: float
    evenness: float
    # No parity of up to `scanned_size` bits has one value on over ``1/2 + bias`` of a class.
    scanned_size: int
    bias: float
    heuristic: bool  # Take the bits to be uniform and the rows alike, which proves nothing.


def max_training_error(eta: float | None, n_rows: float, delta: float) -> float:
    """Return the fraction of wrong labels that noise of rate `eta` exceeds with chance `delta`."""
    if eta is None:
        return 1.0
    if eta == 0:
        return 0.0
    most = special.bdtrik(1 - delta, math.ceil(n_rows), eta)
    return max(eta, float(np.ceil(most)) / n_rows)


def size_to_scan(size: int) -> int:
    """Return the size up to which the bias must be known for all partitions of a parity to count.

    Two partitions into halves differ in an even number of columns. Either those columns or the rest
    must be few enough to have been scanned: see `_chance_of_agreeing`.
    """
    return 2 * (size // 4) + (size % 4 == 3) if size <= MAX_BIAS_SIZE else 0


def list_screens(size: int, error: float, max_words: int, delta: float) -> list[Scan]:
    """List screened scans that miss a parity of this error with a chance of at most `delta`.

    A screen draws half of its rows from each class, and `error` is for such draws.
    """
    n_words = _SCREEN_WORDS[: np.searchsorted(_SCREEN_WORDS, max_words)]
    n_rows = 64 * n_words
    # Two half-sized binomials are more concentrated than one (Hoeffding, 1956), provided that the
    # limit is past the mean by 1.
    most_wrong = np.ceil(special.bdtrik(1 - delta, n_rows, max(error, 1e-9)))
    most_wrong = np.fmax(most_wrong, np.ceil(n_rows * error + 1))
    min_chi2 = (n_rows - 2 * most_wrong) ** 2 / n_rows * (1 - 1e-9)
    usable = most_wrong < n_rows / 2
    pairs = zip(n_words[usable].tolist(), min_chi2[usable].tolist(), strict=True)
    return [Scan(size, *pair) for pair in pairs]


def hazard(assumptions: Assumptions, sizes: Sizes, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that the bet holds, the signature passes and a partition is visited."""
    capped = np.minimum(error, 0.5)
    bet = bet_chance(assumptions, sizes, plan, capped)
    passes = _signature_chance(assumptions, plan, error)
    return (error <= 0.5) * bet * passes * _visit_chance(assumptions, plan, capped)


def bet_chance(assumptions: Assumptions, sizes: Sizes, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that a round's bet on the labels of its window holds."""
    if plan.method == "collisions":  # Its rows are drawn with replacement.
        return (sizes.low == plan.size == sizes.high) * (1 - error) ** plan.window
    has_room = plan.window <= _MAX_WINDOW * assumptions.n_rows
    if plan.decodes:
        return has_room * _decoding_bet(assumptions, plan, error)
    return has_room * _elimination_bet(assumptions, sizes, plan, error)


def _elimination_bet(assumptions: Assumptions, sizes: Sizes, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that the window is right and the pivots leave `plan.size` of the bits."""
    n, n_rows, n_pivots = assumptions.n_columns, assumptions.n_rows, plan.n_pivots
    at_ends = [  # The chance is unimodal in the size, so an end is the worst.
        log_choose(n_pivots, size - plan.size) - log_choose(n, size) for size in sizes
    ]
    leaves = np.exp(log_choose(n - n_pivots, plan.size) + np.minimum(*at_ends))
    return leaves * _all_right(n_rows, n_rows * (1 - error), plan.window)


def _decoding_bet(assumptions: Assumptions, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that at most `plan.size` rows of the window are wrong.

    That is the chance of so few wrong rows before the last of `n_right` right ones. At every step
    the next row is no likelier to be wrong than in an urn of equal rows, if that holds a few more
    wrong ones: drawing a light wrong row takes less than one of the urn's rows away.
    """
    n_right, n_wrong = plan.window - plan.size, error * assumptions.n_rows
    n_good = assumptions.n_rows - n_wrong
    if not assumptions.heuristic:
        n_wrong = np.ceil(n_wrong + plan.size * (1 - assumptions.evenness) - 1e-9)
    # Each term is the chance of one more wrong row, relative to that of none.
    n_urn, term, total = n_good + n_wrong, 1.0, 1.0
    for j in range(np.max(plan.size)):
        odds = np.maximum(0, n_wrong - j) / np.maximum(1, n_urn - n_right - j)
        term = term * (n_right + j) / (j + 1) * odds * (j < plan.size)
        total = total + term
    return _all_right(n_urn, n_good, n_right) * total


def _all_right(n_rows: Any, n_good: Any, n_drawn: Any) -> Any:
    """Bound the chance that distinct rows are right. Unequal weights do no worse than equal."""
    possible = n_drawn <= n_good
    n_drawn = n_drawn * possible
    return possible * np.exp(log_choose(n_good, n_drawn) - log_choose(n_rows, n_drawn))


def _signature_chance(assumptions: Assumptions, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that at most `plan.max_differences` labels of the signature are wrong."""
    if plan.n_pivots:  # The signature's rows are from outside the window, as all wrong rows may be.
        error = error / (1 - np.minimum(_MAX_WINDOW, plan.window / assumptions.n_rows))
    n_rows = 64 - plan.key_bits
    return special.bdtr(np.minimum(plan.max_differences, n_rows), n_rows, np.minimum(1, error))


def _visit_chance(assumptions: Assumptions, plan: RoundPlan, error: Any) -> Any:
    """Bound the chance that some partition of the unknowns into halves lies in a visited slice.

    This is the second-moment bound: the expected number of partitions that are visited, over the
    expected number given that one of them is.
    """
    agreeing = {
        n_swaps: np.minimum(1.0, _chance_of_agreeing(assumptions, plan, 2 * n_swaps, error))
        for n_swaps in range(1, plan.size // 2 + 1)
    }
    visited, n_partitions, given_one = plan.visited_fraction, 1, 1.0
    for swaps, n_others in list_other_partitions(*plan.half_sizes, plan.middle_size):
        agrees = agreeing[swaps[0]]
        if len(swaps) == 3:  # In one key bit, either all three parts agree or just one does.
            left, middle, right = (agreeing[n_swaps] for n_swaps in swaps)
            least = np.minimum(np.minimum(left, middle), right)
            agrees = np.minimum(least, (left + middle + right - 1) / 2)
        same_slice = agrees**plan.slice_bits
        given_one = given_one + n_others * (same_slice + (1 - same_slice) * visited)
        n_partitions += n_others
    return n_partitions * visited / given_one


@functools.cache
def list_other_partitions(left: int, right: int, middle: int) -> list[tuple[tuple[int, ...], int]]:
    """Count the other partitions into parts of these sizes, by how they differ from a given one.

    That is the number of unknowns swapped in each part that changes, ascending. A middle must
    stand between halves of one size.
    """
    counts: Counter[tuple[int, ...]] = Counter()
    for n in range(1, left + 1):
        counts[n, n] = math.comb(left, n) * math.comb(right, n)
    # One half gives up the new middle and n more. The old middle joins that half or the other one.
    for n in range(left * middle):
        n_ways = 2 * left * math.comb(left - 1, n)
        counts[(1, n, n + 1) if n else (1, 1)] += n_ways * math.comb(right, n)
        counts[1, n + 1, n + 1] += n_ways * math.comb(right, n + 1)
    return list(counts.items())


def _chance_of_agreeing(
    assumptions: Assumptions, plan: RoundPlan, n_differing: int, error: Any
) -> Any:
    """Bound the chance that two halves which differ in so many columns agree in one key bit.

    They do if the parity of those columns is the same on two rows that have the right label. On
    such rows that parity also equals the label XOR the parity of the rest of the columns.
    """
    n_rest, scanned, bias = plan.size - n_differing, assumptions.scanned_size, assumptions.bias
    if assumptions.heuristic:
        return 0.5
    if plan.n_pivots > 0 or min(n_differing, n_rest) > scanned:
        return 1.0
    if n_rest == 0:  # The parity is the label.
        return max(plan.positive_rate, 1 - plan.positive_rate) / (1 - error)
    if max(n_differing, n_rest) <= scanned:
        return 0.5 + bias / (1 - error)
    return (0.5 + bias) / (1 - error)
