"""The two methods that try every parity: a scan, and the Walsh-Hadamard transform."""

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    entry_point,
    load,
    lowest_bit,
    padded,
    popcount,
    store,
    transpose,
    whole_lanes,
    zeros,
)
from sklearn_noisy.search.kernels._sample import (
    PackedColumns,
    PackedRows,
    Sample,
    make_columns,
    row_at,
)
from sklearn_noisy.search.kernels._significance import Margins, Reals, stands_out
from sklearn_noisy.search.kernels._top_k import COST, TopK, judge, must_pause, offer

MAX_TRANSFORM_COLUMNS = 24
BATCH = 128  # prefixes that share one pass over the columns


def draw_screen(sample: Sample, n_words: int, seed: int) -> PackedColumns:
    """Draw `n_words` words of rows, half from each class, for a scan to reject parities early."""
    picks = np.empty(64 * n_words, np.int64)
    _draw_by_class(sample.rows, np.random.default_rng(seed).random(len(picks)), picks)
    words = transpose(sample.rows.words, sample.rows.order[picks], sample.n_columns)
    margins = Margins(len(picks) / 2, len(picks) / 2, 1.0)
    return make_columns(words, np.repeat([0, 32], n_words // 2), margins)


@entry_point
def _draw_by_class(rows: PackedRows, positions: Reals, picks: Words) -> None:
    for i in range(len(picks)):
        picks[i] = row_at(rows, 2 * i >= len(picks), positions[i])


def scan(
    sample: Sample,
    top_k: TopK,
    prefixes: Words,
    first_columns: Words,
    check_cost: float = 0.0,
    screen: PackedColumns | None = None,
    floor: float = 0.0,
) -> tuple[int, tuple[int, ...]]:
    """Extend each prefix by every column from its first one on. First columns do not descend.

    With a `screen`, a parity is offered if its chi-square statistic there exceeds `floor`.
    Without one, nothing that `top_k` wants is missed.

    Return the number of prefixes done and, for each class, the largest weight by which a parity
    that was seen favours one value, its bias: ``abs(ones - zeros)``.
    """
    screen = screen or sample.columns
    n_words = screen.words.shape[1]
    lanes = padded((n_words + 1, LANES))
    scratch = padded((min(BATCH, len(prefixes)), whole_lanes(n_words)))
    biases = np.zeros(2, np.int64)
    done = _scan(
        sample.columns, top_k, screen, lanes, floor, prefixes, first_columns, scratch, biases,
        check_cost,
    )  # fmt: skip
    return done, tuple(biases.tolist())


@entry_point
def _scan(
    columns: PackedColumns,
    top_k: TopK,
    screen: PackedColumns,
    lanes: Words,
    floor: float,
    prefixes: Words,
    first_columns: Words,
    scratch: Words,
    biases: Words,
    check_cost: float,
) -> int:
    n_columns, n_words = screen.words.shape
    size, stride = prefixes.shape[1] + 1, scratch.shape[1]
    weight0, weight1 = int(screen.margins.negatives), int(screen.margins.positives)
    bias0, bias1, done = 0, 0, 0
    while done < len(prefixes) and not must_pause(top_k):
        batch = min(BATCH, len(prefixes) - done)
        for p in range(batch):
            for word in range(0, n_words, LANES):
                parity = zeros()
                for k in range(size - 1):
                    parity = parity ^ load(screen.words, prefixes[done + p, k] * n_words + word)
                store(scratch, p * stride + word, parity)
        for block in range(first_columns[done] // LANES, (n_columns + LANES - 1) // LANES):
            cut = floor if floor else top_k.min_chi2[size]
            exists = (1 << min(LANES, n_columns - block * LANES)) - 1
            for lane in range(popcount(exists)):  # Each column of the block gets a lane.
                column = screen.words[block * LANES + lane]
                for word in range(n_words):
                    lanes[word, lane] = column[word]
            for p in range(batch):
                skipped = max(0, first_columns[done + p] - block * LANES)
                if skipped >= LANES:
                    break
                tallies = zeros()
                for word in range(n_words):
                    parity = load(lanes, word * LANES) ^ scratch[p, word]
                    tallies = tallies + (popcount(parity) << screen.shifts[word])
                wanted = exists & (-1 << skipped)
                ones0, ones1 = tallies & 0xFFFFFFFF, tallies >> 32
                ones0, ones1 = ones0 + ones0 - weight0, ones1 + ones1 - weight1
                more_biased = (
                    (ones0 > bias0) | (ones0 < -bias0) | (ones1 > bias1) | (ones1 < -bias1)
                )
                hits = stands_out(screen.margins, tallies, cut) & wanted
                if hits or more_biased & wanted:
                    store(lanes, n_words * LANES, tallies)
                if more_biased & wanted:
                    for lane in range(skipped, popcount(exists)):
                        counts = lanes[n_words, lane]
                        bias0 = max(bias0, abs(2 * (counts & 0xFFFFFFFF) - weight0))
                        bias1 = max(bias1, abs(2 * (counts >> 32) - weight1))
                while hits:
                    lane = lowest_bit(hits)
                    for k in range(size - 1):
                        top_k.candidate[k] = prefixes[done + p, k]
                    top_k.candidate[size - 1] = block * LANES + lane
                    hits &= hits - 1
                    if floor:
                        top_k.state[COST] += check_cost
                        offer(columns, top_k, size)
                    else:
                        judge(columns, top_k, size, lanes[n_words, lane])
        done += batch
    biases[0], biases[1] = bias0, bias1
    return done


def transform(sample: Sample) -> Words:
    """Return the Walsh-Hadamard transform of the weighted rows, indexed by masks of columns."""
    rows = sample.rows
    # As in a tally, class 1 is counted in the high half of a word.
    weights = np.diff(rows.cumulative_weight, prepend=0)
    weights[rows.n_negatives :] <<= 32
    spectrum = np.zeros(1 << sample.n_columns, np.int64)
    np.add.at(spectrum, rows.words[rows.order, 0], weights)
    _transform(spectrum)
    return spectrum


@entry_point
def _transform(spectrum: Words) -> None:
    half = 1
    while half < len(spectrum):
        for start in range(0, len(spectrum), 2 * half):
            for i in range(start, start + half, 1 if half < LANES else LANES):
                if half < LANES:
                    low, high = spectrum[np.uint64(i)], spectrum[np.uint64(i + half)]
                    spectrum[np.uint64(i)], spectrum[np.uint64(i + half)] = low + high, low - high
                else:
                    lows, highs = load(spectrum, i), load(spectrum, i + half)
                    store(spectrum, i, lows + highs)
                    store(spectrum, i + half, lows - highs)
        half *= 2


@entry_point
def scan_spectrum(
    columns: PackedColumns, top_k: TopK, spectrum: Words, start: int, stop: int
) -> None:
    """Judge the parities that stand out in a stretch of the transform."""
    for members in range(max(1, start), min(stop, len(spectrum))):
        size = popcount(members)
        # A coefficient is the weight where the parity is 0 less the weight where it is 1.
        counts = (spectrum[0] - spectrum[members]) >> 1
        if size < len(top_k.min_chi2) and stands_out(columns.margins, counts, top_k.min_chi2[size]):
            for k in range(size):
                top_k.candidate[k] = lowest_bit(members)
                members &= members - 1
            judge(columns, top_k, size, counts)
