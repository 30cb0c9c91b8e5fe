"""Packed bits: their layout, vector lanes, popcounts and transposes."""

from sklearn_noisy._bits._gf2 import bit, eliminate, first_equal_rows
from sklearn_noisy._bits._lanes import (
    LANES,
    Words,
    entry_point,
    inlined,
    load,
    lowest_bit,
    minimum,
    padded,
    popcount,
    store,
    subroutine,
    to_real,
    total,
    whole_lanes,
    zeros,
)
from sklearn_noisy._bits._packing import (
    count_words,
    pack_columns,
    pack_matches,
    unpack_columns,
    unpack_sparse,
)
from sklearn_noisy._bits._random import pick_next, scramble, uniform
from sklearn_noisy._bits._subsets import list_subsets, nth_subset
from sklearn_noisy._bits._transpose import new_tile, transpose, transpose_into
