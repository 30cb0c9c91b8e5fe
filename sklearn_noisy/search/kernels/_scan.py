"""The scan: each of some prefixes, XORed with every later column.

If u and v never meet, then ones(P ^ u ^ v) = ones(P ^ u) + ones(P ^ v) - ones(P) for any parity P,
on any weighted rows. So the union of a ternary column is never counted, neither as the last column
nor as a prefix's first: four counts give all nine parities of two genotypes.

The kernel only filters, in single precision. What passes goes to `offer_each`, which is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import (
    LANES,
    PANEL,
    HalfWords,
    Words,
    aligned,
    compare_panel,
    entry_point,
    inlined,
    load,
    lowest_bit,
    max_magnitude,
    popcount,
    segment_by_group,
    store,
    subroutine,
    to_single,
    total,
    zeros,
)
from sklearn_noisy.search.kernels._panels import Panels, make_panels
from sklearn_noisy.search.kernels._sample import PackedColumns, Sample
from sklearn_noisy.search.kernels._significance import Margins
from sklearn_noisy.search.kernels._top_k import COST, TopK, must_pause, offer_each

BATCH = 256  # prefixes that are counted in one pass over the panels
# Hits are judged, which may raise the floor or end the search, once there are so many of them or
# once so many words have met a panel (a few milliseconds).
_ENOUGH_HITS, _ENOUGH_WORDS = 256, 1 << 22
_MAX_PREFIXES = BATCH + BATCH // 2  # with those that are derived
_ROUNDING = 5e-7  # bounds the error of a few single-precision steps on numbers up to 1

Screen = tuple[PackedColumns, Panels]


class _Batch(NamedTuple):
    """The prefixes at hand. Each has a *slot*: below `BATCH` if it is counted, else if derived."""

    parities: Words  # by counted slot
    halves: HalfWords  # the same memory
    ones: HalfWords  # (2 classes, slot, lane): the weight on which it differs from a panel's column
    own_ones: HalfWords  # (2 classes * slot), of the slot's parity alone
    slots: NDArray[np.uint64]  # by prefix
    n_counted: Words  # by prefix: how many slots it and the earlier ones need counted
    sources: Words  # by derived slot: the first of the two slots to add, and the one to subtract


class _Filter(NamedTuple):
    """The constants of the test in `_apply`."""

    per0: np.float32
    per1: np.float32
    slope: np.float32
    root: np.float32
    limit: np.float32


def draw_screen(sample: Sample, n_words: int, seed: int) -> Screen:
    """Draw `n_words` words of rows, half from each class, for a scan to reject parities early."""
    edges, n_drawn = np.cumsum([0, *sample.margins[:2]], dtype=np.int64)[:, None], 32 * n_words
    places = np.random.default_rng(seed).integers(edges[:2], edges[1:], (2, n_drawn))
    drawn = np.searchsorted(sample.rows.cumulative_weight, np.sort(places).ravel(), side="right")
    segments = segment_by_group(np.repeat([0, 1], n_drawn), np.eye(2))
    segments = segments._replace(rows=sample.rows.order[drawn])
    columns = sample.lay_out(segments, Margins(float(n_drawn), float(n_drawn), 1.0))
    return columns, make_panels(columns.words, segments, sample.ternary)


def scan(
    sample: Sample,
    top_k: TopK,
    prefixes: Words,
    first_columns: Words,
    check_cost: float = 0.0,
    screen: Screen | None = None,
    floor: float = 0.0,
) -> tuple[int, tuple[int, ...]]:
    """Extend each prefix by every column from its first one on. First columns do not descend.

    With a `screen`, a parity is offered if its chi-square statistic there exceeds `floor`.
    Without one, nothing that `top_k` wants is missed.

    Return the number of prefixes done and, for each class, a bound on the bias of the parities
    seen, ``abs(ones - zeros)``. It is exact where it is of use: if there is no screen, and `top_k`
    takes longer parities.
    """
    columns, panels = screen or (sample.columns, sample.panels)
    size, batch = prefixes.shape[1] + 1, _new_batch(len(columns.weights))
    hits = np.empty((_ENOUGH_HITS + _MAX_PREFIXES * 3 * LANES, size), np.int64)
    seeks_bias = screen is None and size + 1 < len(top_k.penalties)
    biases = np.zeros((2 * seeks_bias, LANES), np.int32)
    done = panel = 0
    while done < len(prefixes):
        test = _filter_for(columns.margins, floor if screen else top_k.min_chi2[size])
        done, panel, n_hits = _scan(
            columns, panels, prefixes, first_columns, done, panel, batch, test, hits, biases
        )
        top_k.state[COST] += n_hits * check_cost
        offer_each(sample.columns, top_k, hits[:n_hits])
        if must_pause(top_k):  # A batch that has been begun is finished.
            prefixes = prefixes[: done + (_MAX_PREFIXES + 2 if panel else 0)]
    return done, tuple(map(int, biases.max(axis=1) if seeks_bias else sample.margins[:2]))


def _new_batch(n_words: int) -> _Batch:
    parities = np.empty((BATCH, n_words), np.int64)
    return _Batch(
        parities=parities,
        halves=parities.view(np.int32),
        ones=aligned((2, _MAX_PREFIXES, PANEL), np.int32),
        own_ones=np.empty(2 * _MAX_PREFIXES, np.int32),
        slots=np.empty(_MAX_PREFIXES, np.uint64),
        n_counted=np.empty(_MAX_PREFIXES, np.int64),
        sources=np.empty((_MAX_PREFIXES - BATCH, 2), np.int64),
    )


def _filter_for(margins: Margins, floor: float) -> _Filter:
    """Restate ``chi-square > floor`` without a division, and leave room for rounding."""
    negatives, positives, scale = margins
    weight = negatives + positives
    root = math.sqrt(max(0.0, floor) * weight / (scale * negatives * positives))
    limit = root**2 - 2 * _ROUNDING * (root**2 + root + _ROUNDING)
    return _Filter(*map(np.float32, (2 / negatives, 2 / positives, 2 * root / weight, root, limit)))


@entry_point
def _scan(
    columns: PackedColumns,
    panels: Panels,
    prefixes: Words,
    first_columns: Words,
    done: int,
    first_panel: int,
    batch: _Batch,
    test: _Filter,
    hits: Words,
    biases: HalfWords,
) -> tuple[int, int, int]:
    """Carry on until there are hits to judge. Return where to resume, and their number."""
    ones, class1, n_hits, n_words = batch.ones, _MAX_PREFIXES * PANEL, 0, 0
    while done < len(prefixes):
        n_prefixes, n_derived = _fill_batch(columns, panels.unions, prefixes, done, batch)
        for panel in range(first_panel, len(panels.lanes)):
            if n_hits >= _ENOUGH_HITS or (n_hits and n_words >= _ENOUGH_WORDS):
                return done, panel, n_hits
            if first_columns[done] > panels.last_columns[panel]:
                continue
            n_active = n_prefixes
            while first_columns[done + n_active - 1] > panels.last_columns[panel]:
                n_active -= 1
            left = batch.halves[: batch.n_counted[n_active - 1]]
            n_words += len(left) * len(columns.weights)
            compare_panel(left, panels.lanes[panel], panels.bounds, panels.weights, ones)
            _derive(ones, batch.sources, n_derived)
            at = panel * 3 * LANES
            ids = (
                load(panels.columns, at),
                load(panels.columns, at + LANES),
                load(panels.columns, at + PANEL),
            )
            for p in range(n_active):
                slot, before = batch.slots[p], first_columns[np.uint64(done + p)] - 1
                at = int(np.int64(slot)) * PANEL
                u0, v0 = load(ones, at), load(ones, at + LANES)
                u1, v1 = load(ones, class1 + at), load(ones, class1 + at + LANES)
                passed = _apply(test, u0, u1, ids[0] > before, columns.margins, biases)
                passed |= _apply(test, v0, v1, ids[1] > before, columns.margins, biases) << LANES
                if panel >= panels.n_plain:
                    w0 = u0 + v0 - batch.own_ones[slot]
                    w1 = u1 + v1 - batch.own_ones[slot + np.uint64(_MAX_PREFIXES)]
                    passed |= (
                        _apply(test, w0, w1, ids[2] > before, columns.margins, biases) << PANEL
                    )
                if passed:
                    n_hits = _list_hits(
                        prefixes[done + p], panels.columns[panel], passed, hits, n_hits
                    )
        done, first_panel = done + n_prefixes, 0
    return done, 0, n_hits


@inlined
def _derive(ones: HalfWords, sources: Words, n_derived: int) -> None:
    for k in range(n_derived):
        added, taken, target = sources[k, 0] * PANEL, sources[k, 1] * PANEL, (BATCH + k) * PANEL
        for part in range(4):  # both halves of the panel, in both classes
            at = (part >> 1) * _MAX_PREFIXES * PANEL + (part & 1) * LANES
            both = load(ones, added + at) + load(ones, added + PANEL + at)
            store(ones, target + at, both - load(ones, taken + at))


@inlined
def _apply(
    test: _Filter, ones0: Any, ones1: Any, wanted: int, margins: Margins, biases: HalfWords
) -> int:
    """Return the mask of the `wanted` lanes that pass, and raise the `biases`, if there are any."""
    if len(biases):
        bias0, bias1 = ones0 + ones0 - margins.negatives, ones1 + ones1 - margins.positives
        store(biases, 0, max_magnitude(load(biases, 0), bias0, wanted))
        store(biases, LANES, max_magnitude(load(biases, LANES), bias1, wanted))
    a, b = to_single(ones0), to_single(ones1)
    difference, imbalance = a * test.per0 - b * test.per1, (a + b) * test.slope - test.root
    return (difference * difference + imbalance * imbalance > test.limit) & wanted


@subroutine
def _list_hits(prefix: Words, last_columns: HalfWords, mask: int, hits: Words, n_hits: int) -> int:
    while mask:
        for k in range(len(prefix)):
            hits[n_hits, k] = prefix[k]
        hits[n_hits, -1] = last_columns[lowest_bit(mask) // LANES, lowest_bit(mask) % LANES]
        n_hits, mask = n_hits + 1, mask & (mask - 1)
    return n_hits


@subroutine
def _fill_batch(
    columns: PackedColumns, unions: Words, prefixes: Words, start: int, batch: _Batch
) -> tuple[int, int]:
    """Give slots to prefixes from `start` on. Return how many fit, and how many are derived.

    Three that share a *stem*, all but their first column, and run through a ternary column need
    two counted slots and one for the stem. Later ones with that stem use the same slot for it.
    """
    p, n_counted, n_derived, stem, stem_slot = start, 0, 0, -1, -1
    while p < len(prefixes) and n_counted < BATCH:
        union = _union_among_three(unions, prefixes, p)
        new_stem = union >= 0 and (stem < 0 or not _share_stem(prefixes, stem, p))
        if union >= 0 and n_counted + 2 + new_stem > BATCH:
            break
        if new_stem:
            stem, stem_slot = p, n_counted
            _fill_slot(columns, prefixes[p, 1:], batch, stem_slot)
            n_counted += 1
        first = n_counted
        for k in range(3 if union >= 0 else 1):
            batch.slots[p - start] = BATCH + n_derived if k == union else n_counted
            batch.n_counted[p - start] = first + 1 + (union >= 0)
            if k != union:
                _fill_slot(columns, prefixes[p], batch, n_counted)
                n_counted += 1
            p += 1
        if union >= 0:
            batch.sources[n_derived, 0], batch.sources[n_derived, 1] = first, stem_slot
            for at in 0, _MAX_PREFIXES:
                own = batch.own_ones[at:]
                own[BATCH + n_derived] = own[first] + own[first + 1] - own[stem_slot]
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
def _fill_slot(columns: PackedColumns, support: Words, batch: _Batch, slot: int) -> None:
    n_words, counts = columns.words.shape[1], zeros()
    for word in range(0, n_words, LANES):
        parity = zeros()
        for k in range(len(support)):
            parity = parity ^ load(columns.words, support[k] * n_words + word)
        store(batch.parities, slot * len(columns.weights) + word, parity)
        counts = counts + popcount(parity) * load(columns.weights, word)
    ones = total(counts)
    batch.own_ones[slot], batch.own_ones[_MAX_PREFIXES + slot] = ones & 0xFFFFFFFF, ones >> 32
