"""Find pairs of half-parities that agree on a key, without ever storing all the halves.

Each unknown, called a column here, is one word. The lowest `slice_bits` of a half's word name
its slice and the next `bucket_bits` its bucket; together they are the key. The rest is a signature.
Words are XOR-linear, so a slice can be written out directly: each half is a *head* plus a *tail*,
and for every head only one group of tails lands in the slice.

A subset's id holds its column numbers side by side, `id_bits` each, largest on top.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._bits import (
    LANES,
    Words,
    any_close,
    entry_point,
    inlined,
    load,
    padded,
    popcount,
    scramble,
    store,
    subroutine,
    zeros,
)

TYPED_ZERO: Any = np.int64(0)  # A literal 0 would compile the callee once more.
HIT_ROOM = 256  # `compare_buckets` returns once it has so many hits,
_MAX_COMPARISONS = 1 << 16  # or has made so many comparisons, so that its task can pause.
BLOCK_OVERHEAD = 7  # Turning to a new set of right lanes takes as long as this many comparisons.


class Entries(NamedTuple):
    """Subsets of columns: the XOR of their words, and their ids."""

    words: Words
    ids: Words


class Grouped(NamedTuple):
    """Entries in groups by some of their key bits. Group g is ``starts[g]:starts[g + 1]``."""

    entries: Entries
    starts: Words  # two more than there are groups


class Half(NamedTuple):
    """What it takes to write out one side of a slice, a chunk at a time."""

    heads: Entries  # the larger columns of each half
    unsorted_tails: Entries  # the smaller ones
    tails: Grouped  # by slice bits, and by id within a group
    head_size: int
    tail_size: int
    chunk: Entries  # the halves that have been written out
    buckets: Grouped  # the chunk again, by bucket bits


def new_entries(capacity: int) -> Entries:
    """Return room for `capacity` entries."""
    return Entries(padded(capacity), padded(capacity))


def new_grouped(capacity: int, n_bits: int) -> Grouped:
    """Return room for `capacity` entries in ``2**n_bits`` groups."""
    return Grouped(new_entries(capacity), np.zeros((1 << n_bits) + 2, np.int64))


def list_entries(n_columns: int, max_size: int, id_bits: int) -> list[Entries]:
    """Return, for each size, all subsets of the columns by ascending id."""
    lists = [new_entries(math.comb(n_columns, size)) for size in range(max_size + 1)]
    for size in range(max_size):
        _extend(lists[size].ids, size, id_bits, n_columns, lists[size + 1].ids)
    return lists


@entry_point
def _extend(shorter: Words, size: int, id_bits: int, n_columns: int, longer: Words) -> None:
    """Put each column on top of the subsets of `size` that lie below it, which come first."""
    n_below, done = 0, 0
    for column in range(n_columns):
        bound = column << (size - 1) * id_bits if size else 1
        while n_below < len(shorter) and shorter[n_below] < bound:
            n_below += 1
        for i in range(n_below):
            longer[np.uint64(done + i)] = shorter[i] | column << size * id_bits
        done += n_below


@inlined
def prepare(left: Half, right: Half, id_bits: int, column_words: Words) -> None:
    """Bring heads and tails up to date with new column words. Lists of one size are shared."""
    _evaluate(right.unsorted_tails, right.tail_size, id_bits, column_words)
    group(right.unsorted_tails, len(right.unsorted_tails.ids), TYPED_ZERO, right.tails)
    if left.head_size != right.tail_size:
        _evaluate(left.heads, left.head_size, id_bits, column_words)
    if left.tail_size != right.tail_size:
        group(left.unsorted_tails, len(left.unsorted_tails.ids), TYPED_ZERO, left.tails)


@subroutine
def _evaluate(subsets: Entries, size: int, id_bits: int, column_words: Words) -> None:
    """Set the word of each subset from its id."""
    mask = (1 << id_bits) - 1
    for i in range(len(subsets.ids)):
        word = 0
        for k in range(size):
            word ^= column_words[np.uint64((subsets.ids[i] >> (k * id_bits)) & mask)]
        subsets.words[i] = word


@subroutine
def group(entries: Entries, count: int, shift: int, out: Grouped) -> None:
    """Sort the first `count` entries, stably, by the key bits from `shift` up."""
    words, ids = entries
    starts, mask = out.starts, len(out.starts) - 3
    if mask == 0:  # With one group, every count would have to wait for the one before.
        for i in range(0, count, LANES):
            store(out.entries.words, i, load(words, i))
            store(out.entries.ids, i, load(ids, i))
        starts[1] = count
        return
    for g in range(len(starts)):
        starts[g] = 0
    # Counting two places up and filling from one place up leaves every start in its own place.
    for i in range(count):
        starts[np.uint64(((words[i] >> shift) & mask) + 2)] += 1
    running = 0
    for g in range(len(starts)):
        running += starts[g]
        starts[g] = running
    for i in range(count):
        word = words[i]
        slot = np.uint64(((word >> shift) & mask) + 1)
        place = starts[slot]
        starts[slot] = place + 1
        out.entries.words[np.uint64(place)], out.entries.ids[np.uint64(place)] = word, ids[i]


@subroutine
def fill(half: Half, id_bits: int, slice_key: int, offset: int, position: int) -> tuple[int, int]:
    """Write the next chunk of halves whose word, XORed with `offset`, lies in slice `slice_key`.

    `position` is 0 at first; it holds the head in its high half and the tails done in its low one.
    Return the number written and the next position, which is -1 at the end.
    """
    tails, starts = half.tails
    mask = len(starts) - 3
    room = len(half.chunk.words) - LANES - 4  # Left entries are compared four at a time.
    tail_bits = half.tail_size * id_bits
    # Every column of a tail lies below its head's lowest, so each subset is written once. That
    # bounds the tail's id, and ids ascend in a group: the wanted tails come first.
    id_mask, bound_shift = (1 << id_bits) - 1, max(0, tail_bits - id_bits)
    unbounded = 0 if half.head_size else 1 << 62
    count, skip = 0, position & 0xFFFFFFFF
    for i in range(position >> 32, len(half.heads.words)):
        word, head = half.heads.words[np.uint64(i)] ^ offset, half.heads.ids[np.uint64(i)]
        slot = np.uint64((word ^ slice_key) & mask)
        start, stop = starts[slot] + skip, starts[slot + np.uint64(1)]
        bound = ((head & id_mask) << bound_shift) + unbounded
        while True:
            if count > room:
                return count, (i << 32) + start - starts[slot]
            ids = load(tails.ids, start)
            store(half.chunk.words, count, load(tails.words, start) ^ word)
            store(half.chunk.ids, count, ids | (head << tail_bits))
            taken = popcount((ids < bound) & ((1 << min(stop - start, LANES)) - 1))
            count += taken
            if taken < LANES:
                break
            start += LANES
        skip = 0
    return count, -1


@inlined
def arrange(half: Half, count: int, slice_bits: int) -> Grouped:
    """Return the chunk by bucket."""
    starts = half.buckets.starts
    # Comparisons read past the end, where leftovers of an earlier task must not change their work.
    store(half.chunk.words, count, zeros())
    store(half.buckets.entries.words, count, zeros())
    if len(starts) == 3:  # a single bucket
        starts[1] = count
        return Grouped(half.chunk, starts)
    group(half.chunk, count, slice_bits, half.buckets)
    return half.buckets


@subroutine
def compare_buckets(
    lefts: Grouped, rights: Grouped, limit: int, bucket: int, resume_at: int, hits: Words
) -> tuple[int, int, int, int]:
    """Compare all pairs within each bucket, for a while, starting at right entry `resume_at`.

    Four left entries meet a set of right lanes at a time. If some pair differs in fewer than
    `limit` bits, the start and the bucket's end on both sides go to `hits`, which needs a row for
    every four left entries and `HIT_ROOM` more. Return the numbers of hits and comparisons, and
    the bucket and entry at which to resume.
    """
    words, n_hits, n_comparisons = lefts.entries.words, 0, 0
    for here in range(bucket, len(lefts.starts) - 2):
        first, last, stop = lefts.starts[here], lefts.starts[here + 1], rights.starts[here + 1]
        for block in range(max(resume_at, rights.starts[here]), stop, LANES):
            if n_hits >= HIT_ROOM or n_comparisons > _MAX_COMPARISONS:
                return n_hits, n_comparisons, here, block
            n_comparisons += last - first + BLOCK_OVERHEAD
            signatures = load(rights.entries.words, block)
            for four in range(first, last, 4):
                is_hit = any_close(signatures, words, four, limit)
                # Writing every time spares a branch that could not be predicted.
                hit = hits[np.uint64(n_hits)]
                hit[0], hit[1] = four | last << 32, block | stop << 32
                n_hits += is_hit
    return n_hits, n_comparisons, -1, -1


@inlined
def close_pairs(lefts: Grouped, rights: Grouped, limit: int, hit: Words) -> tuple[int, int, int]:
    """Return a hit's first left and right entries, and a mask with `LANES` bits for each left."""
    four, block = hit[0] & 0xFFFFFFFF, hit[1] & 0xFFFFFFFF
    signatures, mask = load(rights.entries.words, block), 0
    in_bucket = (1 << min((hit[1] >> 32) - block, LANES)) - 1
    for k in range(4):
        close = popcount(signatures ^ lefts.entries.words[np.uint64(four + k)]) < limit
        mask |= (close & in_bucket) * (four + k < hit[0] >> 32) << k * LANES
    return four, block, mask


@inlined
def unpack_pair(left_id: int, right_id: int, id_bits: int, out: Words) -> int:
    """Write the members of two halves to `out`. Return a hash of those that do not cancel."""
    digest, rest = 0, left_id
    for k in range(len(out)):
        if k == len(out) // 2:
            rest = right_id
        out[k], rest = rest & ((1 << id_bits) - 1), rest >> id_bits
        digest ^= np.int64(scramble(out[k] + 1))  # type: ignore[assignment]
    return digest
