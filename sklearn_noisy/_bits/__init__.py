"""Packed bits: their layout, vector lanes, popcounts and transposes."""

from sklearn_noisy._bits._compare import FoldedPanels, compare_panel, fold, fold_panels
from sklearn_noisy._bits._compile import entry_point, inlined, subroutine
from sklearn_noisy._bits._distance import any_close
from sklearn_noisy._bits._duplicates import digest_rows, first_equal_rows
from sklearn_noisy._bits._gf2 import eliminate
from sklearn_noisy._bits._lanes import (
    LANES,
    Words,
    aligned,
    load,
    lowest_bit,
    max_magnitude,
    padded,
    popcount,
    store,
    to_single,
    total,
    whole_lanes,
    zeros,
)
from sklearn_noisy._bits._packing import (
    as_words,
    count_words,
    pack_columns,
    pack_mask,
    pack_matches,
    unpack_columns,
    unpack_sparse,
)
from sklearn_noisy._bits._popcount import (
    HalfWords,
    count_ones,
    count_overlaps,
    count_panel,
    interleave,
)
from sklearn_noisy._bits._quantize import quantize
from sklearn_noisy._bits._random import pick_next, scramble, uniform
from sklearn_noisy._bits._segments import Segments, segment_by_group, segment_by_weight
from sklearn_noisy._bits._subsets import list_subsets, nth_subset
from sklearn_noisy._bits._tile import PANEL
from sklearn_noisy._bits._transpose import new_tile, pick_rows, transpose, transpose_into
from sklearn_noisy._bits._walsh import walsh_hadamard
