"""The scan: each of some prefixes, XORed with every later column.

Read a parity as +1 or -1 on each row, and let its *sums* be the weighted totals in the two classes.
If u and v never meet, then sum(P ^ u ^ v) = sum(P ^ u) + sum(P ^ v) - sum(P) for any parity P. So
the union of a ternary column is never counted, neither as the last column nor as a prefix's first:
four counts give all nine parities of two genotypes.

The kernel only filters, in single precision. What passes goes to `offer_each`, which is exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np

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
    to_single,
    total,
    zeros,
)
from sklearn_noisy.search.kernels._panels import Panels, make_panels
from sklearn_noisy.search.kernels._sample import PackedColumns, Sample
from sklearn_noisy.search.kernels._significance import Margins
from sklearn_noisy.search.kernels._top_k import COST, TopK, must_pause, offer_each

BATCH = 64  # prefixes that are counted in one pass over the panels
# Hits are judged, which may raise the floor or end the search, once there are so many of them or
# once so many words have met a panel (about a millisecond).
_ENOUGH_HITS, _ENOUGH_WORDS = 256, 1 << 20
_ROUNDING = 5e-7  # bounds the error of a few single-precision steps on numbers up to 1

Screen = tuple[PackedColumns, Panels]


class _Batch(NamedTuple):
    """The prefixes at hand. A *slot* holds a parity that is counted."""

    parities: Words  # by slot
    halves: HalfWords  # the same memory
    sums: HalfWords  # (2 classes, slot, lane): against one panel, less the class's weight
    slots: Words  # by prefix: its slot and -1, or the slots to add and the one to subtract
    n_slots: Words  # by prefix: how many slots it and the earlier ones need
    own_sums: Words  # (slot, 2 classes)


class _Filter(NamedTuple):
    """Sums pass if ``(s0 * per0 - s1 * per1)**2 + ((s0 + s1) * spread)**2 > limit``."""

    per0: np.float32
    per1: np.float32
    spread: np.float32
    limit: np.float32


def draw_screen(sample: Sample, n_words: int, seed: int) -> Screen:
    """Draw `n_words` words of rows, half from each class, for a scan to reject parities early."""
    (negatives, positives, _), n_drawn = sample.margins, 32 * n_words
    rng = np.random.default_rng(seed)
    places = rng.integers([[0], [negatives]], [[negatives], [negatives + positives]], (2, n_drawn))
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

    Return the number of prefixes done and, for each class, the largest weight by which a parity
    that was seen favours one value, its bias: ``abs(ones - zeros)``.
    """
    columns, panels = screen or (sample.columns, sample.panels)
    size, batch = prefixes.shape[1] + 1, _new_batch(len(columns.weights))
    hits = np.empty((_ENOUGH_HITS + len(batch.slots) * 3 * LANES, size), np.int64)
    biases = np.zeros((2, LANES), np.int32)
    done = panel = 0
    while done < len(prefixes):
        test = _filter_for(columns.margins, floor if screen else top_k.min_chi2[size])
        done, panel, n_hits = _scan(
            columns, panels, prefixes, first_columns, done, panel, batch, test, hits, biases
        )
        top_k.state[COST] += n_hits * check_cost
        offer_each(sample.columns, top_k, hits[:n_hits])
        if must_pause(top_k):  # A batch that has been begun is finished.
            prefixes = prefixes[: done + (len(batch.slots) if panel else 0)]
    return done, tuple(biases.max(axis=1).tolist())


def _new_batch(n_words: int) -> _Batch:
    parities = np.empty((BATCH, n_words), np.int64)
    return _Batch(
        parities=parities,
        halves=parities.view(np.int32),
        sums=aligned((2, BATCH, PANEL), np.int32),
        slots=np.empty((2 * BATCH, 3), np.int64),
        n_slots=np.empty(2 * BATCH, np.int64),
        own_sums=np.empty((BATCH, 2), np.int64),
    )


def _filter_for(margins: Margins, floor: float) -> _Filter:
    """Restate ``chi-square > floor`` in sums, and leave room for rounding."""
    negatives, positives, scale = margins
    weight = negatives + positives
    limit = max(0.0, floor) * weight / (scale * negatives * positives)
    lowered = limit - 2 * _ROUNDING * (limit + math.sqrt(limit) + _ROUNDING)
    return _Filter(*np.float32([1 / negatives, 1 / positives, math.sqrt(limit) / weight, lowered]))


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
    weight0, weight1 = int(columns.margins.negatives), int(columns.margins.positives)
    sums, n_hits, n_words = batch.sums, 0, 0
    while done < len(prefixes):
        n_prefixes = _fill_batch(columns, panels.unions, prefixes, done, batch)
        for panel in range(first_panel, len(panels.lanes)):
            if n_hits >= _ENOUGH_HITS or (n_hits and n_words >= _ENOUGH_WORDS):
                return done, panel, n_hits
            n_active = n_prefixes
            while n_active and first_columns[done + n_active - 1] > panels.last_columns[panel]:
                n_active -= 1
            if n_active == 0:
                continue
            left = batch.halves[: batch.n_slots[n_active - 1]]
            n_words += len(left) * len(columns.weights)
            compare_panel(left, panels.lanes[panel], panels.bounds, panels.weights, sums)
            ids = panels.columns[panel]
            bias = load(biases, 0), load(biases, LANES)
            for p in range(n_active):
                slot, plus, minus = batch.slots[p, 0], batch.slots[p, 1], batch.slots[p, 2]
                u0, v0, own0 = _read(sums, batch.own_sums, 0, slot, plus, minus, weight0)
                u1, v1, own1 = _read(sums, batch.own_sums, 1, slot, plus, minus, weight1)
                before = first_columns[done + p] - 1
                passed, bias = _apply(test, u0, u1, load(ids, 0) > before, bias)
                more, bias = _apply(test, v0, v1, load(ids, LANES) > before, bias)
                passed |= more << LANES
                if panel >= panels.n_plain:
                    wanted = load(ids, PANEL) > before
                    more, bias = _apply(test, u0 + v0 - own0, u1 + v1 - own1, wanted, bias)
                    passed |= more << PANEL
                while passed:
                    for k in range(prefixes.shape[1]):
                        hits[n_hits, k] = prefixes[done + p, k]
                    hits[n_hits, -1] = ids[lowest_bit(passed) // LANES, lowest_bit(passed) % LANES]
                    n_hits += 1
                    passed &= passed - 1
            store(biases, 0, bias[0])
            store(biases, LANES, bias[1])
        done, first_panel = done + n_prefixes, 0
    return done, 0, n_hits


@inlined
def _read(
    sums: HalfWords, own_sums: Words, label: int, slot: int, plus: int, minus: int, weight: int
) -> tuple[Any, Any, int]:
    """Return a prefix's sums in one class: with each half of the panel, and alone."""
    at = (label * BATCH + slot) * PANEL
    first, second = load(sums, at) + weight, load(sums, at + LANES) + weight
    own = own_sums[np.uint64(slot), label]
    if plus >= 0:
        up, down = (label * BATCH + plus) * PANEL, (label * BATCH + minus) * PANEL
        first = first + load(sums, up) - load(sums, down)
        second = second + load(sums, up + LANES) - load(sums, down + LANES)
        own += own_sums[np.uint64(plus), label] - own_sums[np.uint64(minus), label]
    return first, second, own


@inlined
def _apply(test: _Filter, sums0: Any, sums1: Any, wanted: int, bias: Any) -> tuple[int, Any]:
    """Return the mask of the `wanted` lanes that pass, and the largest biases so far."""
    s0, s1 = to_single(sums0), to_single(sums1)
    difference, imbalance = s0 * test.per0 - s1 * test.per1, (s0 + s1) * test.spread
    passed = difference * difference + imbalance * imbalance > test.limit
    bias = max_magnitude(bias[0], sums0, wanted), max_magnitude(bias[1], sums1, wanted)
    return passed & wanted, bias


@inlined
def _fill_batch(
    columns: PackedColumns, unions: Words, prefixes: Words, start: int, batch: _Batch
) -> int:
    """Give slots to as many prefixes from `start` on as there is room for, and count them.

    Three that share a *stem*, all but their first column, and run through a ternary column need
    two slots and one for the stem. Later ones with that stem use the same slot for it.
    """
    p, n_slots, stem, stem_slot = start, 0, -1, -1
    while p < len(prefixes) and n_slots < BATCH:
        union = _union_among_three(unions, prefixes, p)
        new_stem = union >= 0 and (stem < 0 or not _share_stem(prefixes, stem, p))
        if union >= 0 and n_slots + 2 + new_stem > BATCH:
            break
        if new_stem:
            stem, stem_slot = p, n_slots
            _fill_slot(columns, prefixes[p, 1:], batch, stem_slot)
            n_slots += 1
        first_slot = n_slots
        for k in range(3 if union >= 0 else 1):
            slots = batch.slots[p - start]
            if k == union:
                slots[0], slots[1], slots[2] = first_slot, first_slot + 1, stem_slot
            else:
                slots[0], slots[1] = n_slots, -1
                _fill_slot(columns, prefixes[p], batch, n_slots)
                n_slots += 1
            batch.n_slots[p - start] = first_slot + 1 + (union >= 0)
            p += 1
    return p - start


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
    batch.own_sums[slot, 0] = int(columns.margins.negatives) - 2 * (ones & 0xFFFFFFFF)
    batch.own_sums[slot, 1] = int(columns.margins.positives) - 2 * (ones >> 32)
