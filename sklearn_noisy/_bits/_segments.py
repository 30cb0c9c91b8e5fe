"""Row weights at the price of popcounts: sort the rows by weight, and multiply once a run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits._lanes import Words

_DIGIT_BITS = (1, 2, 4, 6)  # Weights are split into digits of whichever width is cheapest.
_SEGMENT_COST = 50  # in rows: the padding of a segment, and its multiplication
_FEW_GROUPS = 4  # A pass over the rows for each of so many is quicker than a sort.


class Segments(NamedTuple):
    """An order of the rows in which each run, a *segment*, has one vector of weights.

    A segment starts on a word. A row may stand in several, and then has the sum of their weights.
    """

    rows: Words  # the table row at each place, or -1 for padding
    bounds: Words  # (n_segments, 2): where each starts and stops, in half-words of 32 rows
    weights: NDArray  # (n_segments, n_outputs)


def segment_by_group(groups: NDArray[np.integer], weights: NDArray) -> Segments:
    """Give the rows of group g the weights ``weights[g]``, and leave out those of group -1."""
    return _lay_out(_list_members(groups, len(weights)), weights)


def segment_by_weight(counts: Words, labels: NDArray, n_classes: int) -> Segments:
    """Count row i ``counts[i]`` times, exactly, in the output ``labels[i]``. Weights are float64.

    Rows are grouped by weight where weights are few, and otherwise by each digit of it.
    """
    most = counts.max()
    if most == counts.min() == 1:
        return segment_by_group(labels, np.eye(n_classes))
    if most < len(counts):  # Counting is then quicker than sorting.
        values, codes = np.arange(most + 1), counts
    else:
        values, codes = np.unique(counts, return_inverse=True)
    frequencies = np.bincount(codes)
    values = values * (frequencies > 0)

    def split(digit_bits: int) -> Words:
        shifts = np.arange(0, int(values[-1]).bit_length(), digit_bits)[:, None]
        return (values >> shifts & (1 << digit_bits) - 1) << shifts

    def cost(digits: Words) -> int:
        n_rows = int(np.count_nonzero(digits, axis=0) @ frequencies)
        return n_rows + _SEGMENT_COST * n_classes * len(np.unique(digits[digits > 0]))

    digits = values[None]  # Each row holds one digit of each value, at its full worth.
    if np.count_nonzero(values) > 2:
        digits = min(digits, *map(split, _DIGIT_BITS), key=cost)
    members, weights, kinds = [], [], codes * n_classes + labels
    for digit in digits:
        worths = np.unique(digit[digit > 0])
        groups = np.searchsorted(worths, digit)[:, None] * n_classes + np.arange(n_classes)
        groups[digit == 0] = -1
        members += _list_members(groups.ravel()[kinds], len(worths) * n_classes)
        weights.append((worths[:, None, None] * np.eye(n_classes)).reshape(-1, n_classes))
    return _lay_out(members, np.concatenate(weights))


def _list_members(groups: NDArray[np.integer], n_groups: int) -> list[Words]:
    keys = groups.astype(np.min_scalar_type(-n_groups - 1))  # Numpy sorts narrow ones by radix.
    if n_groups <= _FEW_GROUPS:
        return [np.flatnonzero(keys == group) for group in range(n_groups)]
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], np.arange(n_groups, dtype=keys.dtype)))[1:]


def _lay_out(members: list[Words], weights: NDArray) -> Segments:
    sizes = np.array([len(rows) for rows in members], np.int64)
    n_words = -(-sizes // 64)
    starts = np.cumsum(n_words) - n_words
    laid_out = np.full(64 * n_words.sum(), -1)
    for start, rows in zip(64 * starts, members, strict=True):
        laid_out[start : start + len(rows)] = rows
    bounds = np.column_stack([2 * starts, 2 * starts - (-sizes // 32)])
    return Segments(laid_out, bounds[sizes > 0], np.ascontiguousarray(weights[sizes > 0]))
