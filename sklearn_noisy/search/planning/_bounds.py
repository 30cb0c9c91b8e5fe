"""The probabilities on which the guarantee rests. Nothing here is fitted or tuned.

A round's *hazard* is a lower bound on the chance that it meets a given parity. After rounds whose
hazards add up to h, that parity has been missed with probability at most exp(-h). An `error` is
the chance that a drawn row has the wrong label for the parity. Errors and the fields of a plan may
be arrays, which broadcast.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy.search.kernels import Rounds, log_choose
from sklearn_noisy.search.planning._steps import Scan, Sizes

_MAX_WINDOW = 0.98  # of the rows: a signature needs some others
_MAX_SPLIT_SIZE = 9  # Bounding the bias for longer parities would cost more than it saves.


class Premises(NamedTuple):
    """What may be assumed about the table, for one way of drawing rows."""

    n_columns: int
    n_rows: float  # no row is drawn with a chance of more than 1 / n_rows,
    evenness: float  # or of less than this times that
    proved_size: int  # every parity of up to this many bits is known to be nearly unbiased:
    bias: float  # it takes either value on at most 1/2 + bias of the drawn rows of each class
    heuristic: bool  # take the bits to be uniform and the rows alike, which proves nothing


def max_training_error(eta: float | None, n_rows: float, delta: float) -> float:
    """Return `eta` plus the slack that a sample's fraction of wrong labels may need."""
    if eta is None:
        return 1.0
    if eta == 0:
        return 0.0
    most = special.bdtrik(1 - delta, math.ceil(n_rows), eta)
    return max(eta, float(np.ceil(most)) / n_rows)


def size_to_prove(size: int) -> int:
    """Return the size up to which bias must be bounded for all splits of a parity to count."""
    return 2 * (size // 4) + (size % 4 == 3) if size <= _MAX_SPLIT_SIZE else 0


def list_screens(size: int, error: float, max_words: int, delta: float) -> list[Scan]:
    """List scans whose screen passes a parity of this balanced error, but for `delta`."""
    n_words = np.unique(2 * np.rint(1.4 ** np.arange(30)).astype(int))
    n_words = n_words[n_words < max_words]
    n_rows = 64 * n_words
    # Two half-sized binomials are more concentrated than one (Hoeffding, 1956), provided that the
    # limit is past the mean by 1.
    most = np.ceil(special.bdtrik(1 - delta, n_rows, max(error, 1e-9)))
    most = np.fmax(most, np.ceil(n_rows * error + 1))
    floors = (n_rows - 2 * most) ** 2 / n_rows * (1 - 1e-9)
    usable = most < n_rows / 2
    pairs = zip(n_words[usable].tolist(), floors[usable].tolist(), strict=True)
    return [Scan(size, *pair) for pair in pairs]


def hazard(premises: Premises, sizes: Sizes, plan: Rounds, error: Any) -> Any:
    """Bound the chance that the bet holds, the signature passes and a split's slice is visited."""
    capped = np.minimum(error, 0.5)
    if plan.decodes:
        bet = decoding_bet(premises, plan, capped)
    elif plan.n_pivots:
        bet = elimination_bet(premises, sizes, plan, capped)
    else:
        bet = (sizes.low == plan.size == sizes.high) * (1 - capped) ** plan.window
    # With pivots, signatures come from outside the window, where all wrong rows may be.
    used = np.minimum(_MAX_WINDOW, plan.window / premises.n_rows) if plan.n_pivots else 0.0
    n_signature = 64 - plan.key_bits
    passes = special.bdtr(
        np.minimum(plan.max_differences, n_signature),
        n_signature,
        np.minimum(1, error / (1 - used)),
    )
    return (error <= 0.5) * bet * passes * _visit_chance(premises, plan, capped)


def elimination_bet(premises: Premises, sizes: Sizes, plan: Rounds, error: Any) -> Any:
    """Bound the chance that the window is right and the pivots leave `plan.size` of the bits."""
    n, n_pivots = premises.n_columns, plan.n_pivots
    at_ends = [  # The chance is unimodal in the size, so an end is the worst.
        log_choose(n_pivots, size - plan.size) - log_choose(n, size) for size in sizes
    ]
    leaves = np.exp(log_choose(n - n_pivots, plan.size) + np.minimum(*at_ends))
    right = _all_right(premises.n_rows, premises.n_rows * (1 - error), plan.window)
    return _fits_in(premises, plan) * leaves * right


def decoding_bet(premises: Premises, plan: Rounds, error: Any) -> Any:
    """Bound the chance that at most `plan.size` rows of the window are wrong.

    That is the chance of so few wrong rows before the last of `n_right` right ones. At every step
    the next row is no likelier to be wrong than in an urn of equal rows, if that holds a few more
    wrong ones: drawing a light wrong row takes less than one of the urn's rows away.
    """
    n_right, n_wrong = plan.window - plan.size, error * premises.n_rows
    n_good = premises.n_rows - n_wrong
    if not premises.heuristic:
        n_wrong = np.ceil(n_wrong + plan.size * (1 - premises.evenness) - 1e-9)
    n_urn, term, total = n_good + n_wrong, 1.0, 1.0
    for j in range(np.max(plan.size)):
        odds = np.maximum(0, n_wrong - j) / np.maximum(1, n_urn - n_right - j)
        term = term * (n_right + j) / (j + 1) * odds * (j < plan.size)
        total = total + term
    return _fits_in(premises, plan) * _all_right(n_urn, n_good, n_right) * total


def _fits_in(premises: Premises, plan: Rounds) -> Any:
    return plan.window <= _MAX_WINDOW * premises.n_rows


def _all_right(n_rows: Any, n_good: Any, n_drawn: Any) -> Any:
    """Bound the chance that distinct rows are right. Unequal weights do no worse than equal."""
    possible = n_drawn <= n_good
    n_drawn = n_drawn * possible
    return possible * np.exp(log_choose(n_good, n_drawn) - log_choose(n_rows, n_drawn))


def _visit_chance(premises: Premises, plan: Rounds, error: Any) -> Any:
    """Bound the chance that some split of the unknowns into halves lies in a visited slice.

    This is the second-moment bound. Two splits that differ in d columns share a slice when the
    parity of those d is constant on the slice's rows, all of which have the right label.
    """
    visited, size, half = plan.n_slices / (1 << plan.slice_bits), plan.size, plan.size // 2
    crowding = 1.0
    for swaps in range(1, half + 1):
        differ, rest, proved = 2 * swaps, size - 2 * swaps, premises.proved_size
        if premises.heuristic:
            agree = 0.5
        elif plan.n_pivots > 0 or min(differ, rest) > proved:
            agree = 1.0
        elif rest == 0:  # It is the label.
            agree = max(plan.positive_rate, 1 - plan.positive_rate) / (1 - error)
        elif max(differ, rest) <= proved:  # On right rows it also equals the label XOR the rest.
            agree = 0.5 + premises.bias / (1 - error)
        else:
            agree = (0.5 + premises.bias) / (1 - error)
        shared = np.minimum(1.0, agree) ** plan.slice_bits
        others = math.comb(half, swaps) * math.comb(size - half, swaps)
        crowding = crowding + others * (shared + (1 - shared) * visited)
    return math.comb(size, half) * visited / crowding
