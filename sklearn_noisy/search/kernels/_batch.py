"""The prefixes that a scan has at hand, and which of them need counting.

If u and v never meet, then ones(P ^ u ^ v) = ones(P ^ u) + ones(P ^ v) - ones(P) for any parity P,
on any weighted rows. So the union of a ternary column is never counted, neither as the last column
nor as a prefix's first: four counts give all nine parities of two genotypes. `_bits._compare`
explains folded words and seams.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    PANEL,
    HalfWords,
    Words,
    aligned,
    fold,
    inlined,
    load,
    popcount,
    store,
    subroutine,
    total,
    zeros,
)
from sklearn_noisy.search.kernels._sample import PackedColumns, parity_lanes
from sklearn_noisy.search.kernels._significance import split_tally

BATCH_SIZE = 128  # Enough prefixes to hide a panel's way from memory; more would crowd the cache.
N_SLOTS = BATCH_SIZE + BATCH_SIZE // 2  # with those that are derived


class Batch(NamedTuple):
    """The prefixes at hand. Each has a *slot*, below `BATCH_SIZE` unless it is derived."""

    parities: Words  # the folded words of each counted slot
    halves: HalfWords  # the same memory, as half-words
    seams: HalfWords  # (2 classes, counted slot): the weight of its seam
    ones: HalfWords  # (2 classes, slot, lane): the weight on which it differs from a panel's column
    own_ones: HalfWords  # by class and slot, flat: the weight on which the parity itself is 1
    slots: Words  # by prefix
    n_counted: Words  # by prefix: how many slots it and the earlier ones need counted
    sources: Words  # by derived slot: the first of the two slots to add, and the one to subtract


def new_batch(n_words: int) -> Batch:
    """Return room for prefixes of `n_words` words, a multiple of `LANES`."""
    parities = np.empty((BATCH_SIZE, n_words), np.int64)
    return Batch(
        parities=parities,
        halves=parities.view(np.int32),
        seams=np.zeros((2, BATCH_SIZE), np.int32),
        ones=aligned((2, N_SLOTS, PANEL), np.int32),
        own_ones=np.empty(2 * N_SLOTS, np.int32),
        slots=np.empty(N_SLOTS, np.int64),
        n_counted=np.empty(N_SLOTS, np.int64),
        sources=np.empty((N_SLOTS - BATCH_SIZE, 2), np.int64),
    )


@subroutine
def fill_batch(
    columns: PackedColumns, unions: Words, prefixes: Words, start: int, batch: Batch
) -> tuple[int, int]:
    """Give slots to prefixes from `start` on. Return how many fit, and how many are derived.

    Three that share a *stem*, all but their first column, and run through a ternary column need
    two counted slots and one for the stem. Later ones with that stem use the same slot for it.
    """
    p, n_counted, n_derived, stem, stem_slot = start, 0, 0, -1, -1
    while p < len(prefixes) and n_counted < BATCH_SIZE:
        union = _union_among_three(unions, prefixes, p)
        new_stem = union >= 0 and (stem < 0 or not _share_stem(prefixes, stem, p))
        if union >= 0 and n_counted + 2 + new_stem > BATCH_SIZE:
            break
        if new_stem:
            stem, stem_slot = p, n_counted
            _fill_slot(columns, prefixes[p, 1:], batch, stem_slot)
            n_counted += 1
        first = n_counted
        for k in range(3 if union >= 0 else 1):
            batch.slots[p - start] = BATCH_SIZE + n_derived if k == union else n_counted
            batch.n_counted[p - start] = first + 1 + (union >= 0)
            if k != union:
                _fill_slot(columns, prefixes[p], batch, n_counted)
                n_counted += 1
            p += 1
        if union >= 0:
            batch.sources[n_derived, 0], batch.sources[n_derived, 1] = first, stem_slot
            for at in 0, N_SLOTS:
                own = batch.own_ones[at:]
                own[BATCH_SIZE + n_derived] = own[first] + own[first + 1] - own[stem_slot]
            n_derived += 1
    return p - start, n_derived


@inlined
def _union_among_three(unions: Words, prefixes: Words, p: int) -> int:
    """Return which of three prefixes from `p` on follows from the others, or -1 if none does."""
    if prefixes.shape[1] == 0 or p + 2 >= len(prefixes) or unions[prefixes[p, 0]] < 0:
        return -1
    for k in range(1, 3):
        if prefixes[p + k, 0] != prefixes[p, 0] + k or not _share_stem(prefixes, p, p + k):
            return -1
    return unions[prefixes[p, 0]]


@inlined
def _share_stem(prefixes: Words, p: int, q: int) -> bool:
    difference = 0
    for k in range(1, prefixes.shape[1]):
        difference |= prefixes[p, k] ^ prefixes[q, k]
    return difference == 0


@inlined
def _fill_slot(columns: PackedColumns, support: Words, batch: Batch, slot: int) -> None:
    counts = seams = zeros()
    for word in range(0, len(columns.weights), LANES):
        parity = parity_lanes(columns, support, len(support), word)
        folded, weights = fold(parity), load(columns.weights, word)
        store(batch.parities, slot * len(columns.weights) + word, folded)
        counts = counts + popcount(parity) * weights
        seams = seams + popcount(folded >> 32) * weights
    batch.seams[0, slot], batch.seams[1, slot] = split_tally(total(seams))
    batch.own_ones[slot], batch.own_ones[N_SLOTS + slot] = split_tally(total(counts))


@inlined
def derive_unions(batch: Batch, n_derived: int) -> None:
    """Fill the derived slots of ``batch.ones`` from the counted ones."""
    ones, sources = batch.ones, batch.sources
    for k in range(n_derived):
        added, taken, target = (
            sources[k, 0] * PANEL,
            sources[k, 1] * PANEL,
            (BATCH_SIZE + k) * PANEL,
        )
        for part in range(4):  # both halves of the panel, in both classes
            at = (part >> 1) * N_SLOTS * PANEL + (part & 1) * LANES
            both = load(ones, added + at) + load(ones, added + PANEL + at)
            store(ones, target + at, both - load(ones, taken + at))
