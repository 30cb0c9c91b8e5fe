"""Every parity of a few columns at once, by the Walsh-Hadamard transform."""

import numpy as np

from sklearn_noisy._bits import Words, entry_point, lowest_bit, popcount, walsh_hadamard
from sklearn_noisy.search.kernels._sample import PackedColumns, Sample
from sklearn_noisy.search.kernels._significance import chi_square
from sklearn_noisy.search.kernels._top_k import TopK, judge

MAX_TRANSFORM_COLUMNS = 24


def transform(sample: Sample) -> Words:
    """Return the Walsh-Hadamard transform of the weighted rows, indexed by masks of columns."""
    rows = sample.rows
    # As in a tally, class 1 is counted in the high half of a word.
    weights = np.diff(rows.cumulative_weight, prepend=0)
    weights[rows.n_negatives :] <<= 32
    spectrum = np.zeros(1 << sample.n_columns, np.int64)
    np.add.at(spectrum, rows.words[rows.order, 0], weights)
    walsh_hadamard(spectrum)
    return spectrum


@entry_point
def scan_spectrum(
    columns: PackedColumns, top_k: TopK, spectrum: Words, start: int, stop: int
) -> None:
    """Judge the parities that stand out in a stretch of the transform."""
    for members in range(max(1, start), min(stop, len(spectrum))):
        size = popcount(members)
        # A coefficient is the weight where the parity is 0 less the weight where it is 1.
        counts = (spectrum[0] - spectrum[members]) >> 1
        if (
            size < len(top_k.min_chi2)
            and chi_square(columns.margins, counts) > top_k.min_chi2[size]
        ):
            for k in range(size):
                top_k.candidate[k] = lowest_bit(members)
                members &= members - 1
            judge(columns, top_k, size, counts)
