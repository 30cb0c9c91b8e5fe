"""Packed bits: their layout, vector lanes, popcounts and transposes."""

from sklearn_noisy._bits._lanes import (
    LANES,
    entry_point,
    inlined,
    load,
    lowest_bit,
    minimum,
    popcount,
    store,
    subroutine,
    to_real,
    total,
    zeros,
)
from sklearn_noisy._bits._packing import (
    count_words,
    pack_columns,
    pack_matches,
    unpack_columns,
    unpack_sparse,
)
from sklearn_noisy._bits._words import (
    Words,
    bit,
    first_equal_rows,
    list_subsets,
    new_tile,
    nth_subset,
    padded,
    pick_next,
    scramble,
    transpose,
    transpose_into,
    uniform,
    whole_lanes,
)
