"""Parities on rows with missing cells.

To the search, a missing cell sets all bits of its column to 0, apart from the bit that says "is
missing". A parity that includes this bit says openly what it makes of such a cell. Any other
parity of the column has no value there, and must not owe its significance to those rows.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from sklearn_noisy.learners._core import Contrast, EncodedTable, Reals, fisher_log_p, xor_columns
from sklearn_noisy.learners._counting import ClassCounter
from sklearn_noisy.learners.parity._cuts import log_correction
from sklearn_noisy.search import Parity

# If missing cells explain a find away, the search is repeated for this many more.
N_RUNNERS_UP = 256
_BATCH = 256  # The values of this many parities are held at a time.


def gap_bits(X: EncodedTable, parity: Sequence[int]) -> list[int]:
    """Return the "is missing" bits that, where one is set, leave a parity without a value."""
    missing = X.missing_bits[X.column_of[list(parity)]].tolist()
    return [bit for bit in missing if bit >= 0 and bit not in parity]


def count_where_defined(
    X: EncodedTable, contrast: Contrast, parities: Sequence[Sequence[int]]
) -> Reals:
    """Add up weights by parity, by its value and by class, on the rows where it has a value."""
    gaps = [gap_bits(X, parity) for parity in parities]
    used = np.array(sorted(set().union(*parities, *gaps)), np.intp)
    counter, tables = ClassCounter(*contrast), np.empty((len(parities), 2, 2))
    columns = counter.lay_out(X.packed[used])
    for start in range(0, len(parities), _BATCH):
        batch = slice(start, start + _BATCH)
        values = xor_columns(columns, [used.searchsorted(bits) for bits in parities[batch]])
        missing = [np.bitwise_or.reduce(columns[used.searchsorted(bits)]) for bits in gaps[batch]]
        defined = counter.every_row & ~np.array(missing)
        tables[batch] = np.stack([counter.count(defined & v) for v in (~values, values)], axis=1)
    return tables


def retest_where_defined(
    X: EncodedTable, contrasts: Iterable[Contrast], found: list[Parity], r: int | None
) -> list[Parity]:
    """Give each parity its p-value on the rows where it has a value, for the best of `contrasts`.

    A parity also loses "is missing" bits if it does better without them. The search likes to add
    them, because one way of filling the gaps always fits a little better than the other.
    """
    if X.missing_bits.max() < 0:
        return found
    forms = [[parity.bits, *_without_missing_bits(X, parity.bits)] for parity in found]
    with_gaps = list(dict.fromkeys(bits for bits in chain(*forms) if gap_bits(X, bits)))
    if not with_gaps:
        return found
    by_contrast = [_log_p_values(X, contrast, with_gaps) for contrast in contrasts]
    retested = np.min(by_contrast, axis=0) + math.log(len(by_contrast))
    retested += [log_correction(X, r, bits) for bits in with_gaps]
    log_ps = dict(found) | dict(zip(with_gaps, retested.tolist(), strict=True))
    best = (min(own, key=lambda bits: log_ps.get(bits, math.inf)) for own in forms)
    return [Parity(bits, log_ps[bits]) for bits in best]


def _without_missing_bits(X: EncodedTable, parity: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return a parity without each of its "is missing" bits, and without all of them."""
    missing = [bit for bit in parity if bit == X.missing_bits[X.column_of[bit]]]
    drops = [*([bit] for bit in missing), missing] if missing else []
    return [tuple(bit for bit in parity if bit not in dropped) for dropped in drops]


def _log_p_values(X: EncodedTable, contrast: Contrast, parities: list[tuple[int, ...]]) -> Reals:
    log_ps = np.zeros(len(parities))
    if contrast.weights.any():
        for i, table in enumerate(count_where_defined(X, contrast, parities)):
            if (totals := table.sum(axis=0)).all():
                log_ps[i] = fisher_log_p(totals, table[1], 1)
    return log_ps
