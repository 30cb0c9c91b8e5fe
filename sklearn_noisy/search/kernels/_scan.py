"""The scan: each of some prefixes, XORed with every later column.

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
    compare_panel,
    entry_point,
    inlined,
    load,
    lowest_bit,
    max_magnitude,
    segment_by_group,
    store,
    to_single,
)
from sklearn_noisy.search.kernels._batch import (
    N_SLOTS,
    Batch,
    derive_unions,
    fill_batch,
    new_batch,
)
from sklearn_noisy.search.kernels._panels import Panels, make_panels
from sklearn_noisy.search.kernels._sample import PackedColumns, Sample
from sklearn_noisy.search.kernels._significance import Margins
from sklearn_noisy.search.kernels._top_k import COST, TopK, must_pause, offer_each

# Hits are judged, which may raise the floor or end the search, once there are so many of them or
# once so many words have met a panel (a few milliseconds).
_ENOUGH_HITS, _ENOUGH_WORDS = 1024, 1 << 22
_ROUNDING = 5e-7  # bounds the error of a few single-precision steps on numbers up to 1


class ScreenRows(NamedTuple):
    """The columns on a random sample of the rows."""

    columns: PackedColumns
    panels: Panels


class _Filter(NamedTuple):
    """The constants of the test that `_filter_for` derives and `_apply` makes."""

    per0: np.float32  # 2 p is the ones in class 0 times this,
    per1: np.float32  # 2 q those in class 1 times this,
    slope: np.float32  # and 2 f root all ones times this.
    root: np.float32
    limit: np.float32  # a little less than root**2
    negatives: int
    positives: int
    imbalances: HalfWords  # the largest so far, by class and lane; empty if none are kept


def draw_screen(sample: Sample, n_words: int, seed: int) -> ScreenRows:
    """Draw `n_words` words of rows, half from each class, for a scan to reject parities early."""
    edges, n_drawn = np.cumsum([0, *sample.margins[:2]], dtype=np.int64)[:, None], 32 * n_words
    places = np.random.default_rng(seed).integers(edges[:2], edges[1:], (2, n_drawn))
    drawn = np.searchsorted(sample.rows.cumulative_weight, np.sort(places).ravel(), side="right")
    segments = segment_by_group(np.repeat([0, 1], n_drawn), np.eye(2))
    segments = segments._replace(rows=sample.rows.order[drawn])
    columns = sample.lay_out(segments, Margins(float(n_drawn), float(n_drawn), 1.0))
    return ScreenRows(columns, make_panels(columns.words, segments, sample.ternary))


def scan(
    sample: Sample,
    top_k: TopK,
    prefixes: Words,
    first_columns: Words,
    check_cost: float = 0.0,
    screen: ScreenRows | None = None,
    min_chi2: float = 0.0,
) -> tuple[int, tuple[int, ...]]:
    """Extend each prefix by every column from its first one on. First columns do not descend.

    With a `screen`, a parity is offered if its chi-square statistic there exceeds `min_chi2`.
    Without one, nothing that `top_k` wants is missed.

    Return the number of prefixes done and, for each class, a bound on the *imbalance* of the
    parities seen, ``abs(ones - zeros)``. It is exact where it is of use: if there is no screen,
    and `top_k` takes parities that are at least two columns longer.
    """
    columns, panels = screen or (sample.columns, sample.panels)
    size, batch = prefixes.shape[1] + 1, new_batch(len(columns.weights))
    hits = np.empty((_ENOUGH_HITS + min(len(prefixes), N_SLOTS) * 3 * LANES, size), np.int64)
    keeps_imbalances = screen is None and size + 1 < len(top_k.penalties)
    imbalances = np.zeros((2 * keeps_imbalances, LANES), np.int32)
    done = panel = 0
    while done < len(prefixes):
        floor = min_chi2 if screen else top_k.min_chi2[size]
        test = _filter_for(columns.margins, floor, imbalances)
        done, panel, n_hits = _scan_until_hits(
            columns, panels, prefixes, first_columns, done, panel, batch, test, hits
        )
        top_k.state[COST] += n_hits * check_cost
        offer_each(sample.columns, top_k, hits[:n_hits])
        if must_pause(top_k):  # A batch that has been begun is finished.
            prefixes = prefixes[: done + (N_SLOTS + 2 if panel else 0)]
    return done, tuple(map(int, imbalances.max(axis=1) if keeps_imbalances else sample.margins[:2]))


def _filter_for(margins: Margins, floor: float, imbalances: HalfWords) -> _Filter:
    """Restate ``chi-square > floor`` without a division, and leave room for rounding.

    If a parity is 1 on fractions p and q of the classes and f of all, chi-square exceeds the floor
    where ``(2 p - 2 q)**2 + (root * (2 f - 1))**2 > root**2``.
    """
    negatives, positives, scale = margins
    weight = negatives + positives
    root = math.sqrt(max(0.0, floor) * weight / (scale * negatives * positives))
    limit = root**2 - 2 * _ROUNDING * (root**2 + root + _ROUNDING)
    reals = np.array([2 / negatives, 2 / positives, 2 * root / weight, root, limit], np.float32)
    return _Filter._make([*reals, int(negatives), int(positives), imbalances])


@entry_point
def _scan_until_hits(
    columns: PackedColumns,
    panels: Panels,
    prefixes: Words,
    first_columns: Words,
    done: int,
    first_panel: int,
    batch: Batch,
    test: _Filter,
    hits: Words,
) -> tuple[int, int, int]:
    """Carry on until there are hits to judge. Return where to resume, and their number."""
    n_hits = n_words = 0
    while done < len(prefixes):
        n_prefixes, n_derived = fill_batch(columns, panels.unions, prefixes, done, batch)
        for panel in range(first_panel, len(panels.columns)):
            if n_hits >= _ENOUGH_HITS or (n_hits and n_words >= _ENOUGH_WORDS):
                return done, panel, n_hits
            if first_columns[done] > panels.last_columns[panel]:
                continue
            n_active = n_prefixes
            while first_columns[done + n_active - 1] > panels.last_columns[panel]:
                n_active -= 1
            left = batch.halves[: batch.n_counted[n_active - 1]]
            n_words += len(left) * len(columns.weights)
            compare_panel(left, batch.seams, panels.bits, panel, batch.ones)
            derive_unions(batch, n_derived)
            active = slice(done, done + n_active)
            n_hits = _test_panel(
                panels, panel, prefixes[active], first_columns[active], batch, test, hits, n_hits
            )
        done, first_panel = done + n_prefixes, 0
    return done, 0, n_hits


@inlined
def _test_panel(
    panels: Panels,
    panel: int,
    prefixes: Words,
    first_columns: Words,
    batch: Batch,
    test: _Filter,
    hits: Words,
    n_hits: int,
) -> int:
    """Add the parities that pass to `hits`, and return how many that then holds."""
    ones, own, columns = batch.ones, batch.own_ones, panels.columns[panel]
    us, vs, unions = load(columns, 0), load(columns, LANES), load(columns, PANEL)
    for p in range(len(prefixes)):
        slot0, slot1 = batch.slots[p], batch.slots[p] + N_SLOTS
        u0, v0 = load(ones, slot0 * PANEL), load(ones, slot0 * PANEL + LANES)
        u1, v1 = load(ones, slot1 * PANEL), load(ones, slot1 * PANEL + LANES)
        before = first_columns[p] - 1
        passed = _apply(test, u0, u1, us > before) | _apply(test, v0, v1, vs > before) << LANES
        if panel >= panels.n_plain:
            union0, union1 = u0 + v0 - own[np.uint64(slot0)], u1 + v1 - own[np.uint64(slot1)]
            passed |= _apply(test, union0, union1, unions > before) << PANEL
        while passed:
            for k in range(prefixes.shape[1]):
                hits[n_hits, k] = prefixes[p, k]
            hits[n_hits, -1] = columns[lowest_bit(passed) // LANES, lowest_bit(passed) % LANES]
            n_hits, passed = n_hits + 1, passed & (passed - 1)
    return n_hits


@inlined
def _apply(test: _Filter, ones0: Any, ones1: Any, wanted: int) -> int:
    """Return the mask of the `wanted` lanes that pass, and raise any kept imbalances."""
    if len(test.imbalances):
        excess0, excess1 = ones0 + ones0 - test.negatives, ones1 + ones1 - test.positives
        store(test.imbalances, 0, max_magnitude(load(test.imbalances, 0), excess0, wanted))
        store(test.imbalances, LANES, max_magnitude(load(test.imbalances, LANES), excess1, wanted))
    a, b = to_single(ones0), to_single(ones1)
    difference, lopsided = a * test.per0 - b * test.per1, (a + b) * test.slope - test.root
    return (difference * difference + lopsided * lopsided > test.limit) & wanted
