"""Join two halves of one size around a *middle*, the column that an odd parity has left over.

Without a middle, the right half is one column longer, and so are its tails or heads. Their lists
then outgrow the cache. With one, a slice of short right halves is sorted once, and serves for each
middle of one slice: XORing a middle onto a bucket only moves it, whole, to another bucket.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._bits import LANES, Words, inlined, load, padded, store, zeros
from sklearn_noisy.search.kernels._join import TYPED_ZERO, Entries, Grouped, group, new_grouped

_FULL_CHUNK = 1024  # Past so many entries, the chunk would leave the first-level cache.


class Middles(NamedTuple):
    """The columns as middles, and room for the right halves that have been given one."""

    columns: Words  # their numbers
    by_slice: Grouped
    chunk: Grouped  # of a single bucket
    slice_bits: int
    id_bits: int


def new_middles(n_columns: int, slice_bits: int, max_rights: int, id_bits: int) -> Middles:
    """Make room for so many middles, and for chunks of up to `max_rights` right halves."""
    columns = padded(n_columns)
    columns[:] = np.arange(n_columns)
    by_slice, chunk = new_grouped(n_columns, slice_bits), new_grouped(_FULL_CHUNK + max_rights, 0)
    return Middles(columns, by_slice, chunk, slice_bits, id_bits)


@inlined
def prepare_middles(middles: Middles, column_words: Words) -> None:
    """Bring the middles up to date with new column words."""
    group(
        Entries(column_words, middles.columns), len(middles.columns), TYPED_ZERO, middles.by_slice
    )


@inlined
def add_middles(
    middles: Middles, slice_key: int, lefts: Grouped, rights: Grouped, position: int
) -> tuple[tuple[Grouped, Grouped], int]:
    """Give right halves the middles of slice `slice_key` that take them to one left bucket.

    `position` is 0 at first; it holds the bucket in its high half and the middles done in its low
    one. Return that bucket and the longer halves, and the next position, which is -1 at the end.
    """
    (words, ids), starts = rights
    (middle_words, middle_ids), slices = middles.by_slice
    chunk, mask, bucket = middles.chunk.entries, len(starts) - 3, position >> 32
    count, i, stop = 0, slices[slice_key] + (position & 0xFFFFFFFF), slices[slice_key + 1]
    while i < stop and count < _FULL_CHUNK:
        word, middle = middle_words[np.uint64(i)], middle_ids[np.uint64(i)]
        source = np.uint64(((word >> middles.slice_bits) & mask) ^ bucket)
        start, end = starts[source], starts[source + np.uint64(1)]
        while True:  # Copying even an empty bucket spares a branch that could not be predicted.
            store(chunk.words, count, load(words, start) ^ word)
            store(chunk.ids, count, (load(ids, start) << middles.id_bits) | middle)
            count += min(end - start, LANES)
            start += LANES
            if start >= end:
                break
        i += 1
    store(chunk.words, count, zeros())  # as in `_join.arrange`
    middles.chunk.starts[1] = count
    chunks = Grouped(lefts.entries, lefts.starts[bucket : bucket + 3]), middles.chunk
    if i < stop:
        return chunks, (bucket << 32) + i - slices[slice_key]
    return chunks, (bucket + 1) << 32 if bucket < mask else -1
