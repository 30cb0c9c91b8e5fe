"""The label as one XOR, and ranked lists of XORs."""

from sklearn_noisy.learners.parity._classifier import SparseParityClassifier
from sklearn_noisy.learners.parity._cuts import CutSearch
from sklearn_noisy.learners.parity._estimate import SearchEstimate, estimate_search, rows_needed
from sklearn_noisy.learners.parity._find import MAX_TOP, RankedParity, find_parities
from sklearn_noisy.learners.parity._missing import (
    N_RUNNERS_UP,
    count_where_defined,
    gap_bits,
    retest_where_defined,
)
