"""The packed layout of a bit matrix: one array row a column, 64 table rows a word.

Bit ``i % 64`` of ``packed[j, i // 64]`` is ``bits[i, j]``. Padding bits are 0.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sklearn_noisy._jit import kernel

FEW_BITS = 1 << 16  # Numpy handles so many in 0.1 ms, which is not worth compiling a kernel for.
_STRIP = 4096  # Columns packed together, so that their words stay in the cache.
_SLAB = 1 << 18  # Entries that numpy compares at a time, for the same reason.


def count_words(n_rows: int) -> int:
    """Return the number of words that hold one bit for each of `n_rows` rows."""
    return -(-n_rows // 64)


def as_words(packed: NDArray) -> NDArray[np.int64]:
    """Return 64-bit words as the one array type that kernels are compiled for."""
    return np.require(packed, requirements=["C", "W"]).view(np.int64)


def pack_columns(bits: NDArray) -> NDArray[np.uint64]:
    """Pack an (n_rows, n_columns) array of 0 and 1 into (n_columns, n_words) words."""
    entries = bits if bits.itemsize == 1 else bits.astype(np.uint8)
    return pack_matches(entries.view(np.uint8), 1)[0]


def pack_mask(mask: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack a single column."""
    return pack_columns(mask[:, None])[0]


def unpack_columns(packed: NDArray[np.uint64], n_rows: int) -> NDArray[np.uint8]:
    """Undo `pack_columns`. The result is in Fortran order."""
    octets = np.ascontiguousarray(packed).view(np.uint8)
    return np.unpackbits(octets, axis=1, count=n_rows, bitorder="little").T


def unpack_sparse(packed: NDArray[np.uint64], n_rows: int) -> sparse.csr_array:
    """Undo `pack_columns` into a sparse matrix, unpacking only the bytes that hold a 1."""
    octets = np.ascontiguousarray(packed).view(np.uint8)
    column, octet = np.nonzero(octets)
    ones = np.flatnonzero(np.unpackbits(octets[column, octet], bitorder="little"))
    places = 8 * octet[ones >> 3] + (ones & 7), column[ones >> 3]
    # Unlike csr_array, csr_matrix narrows its indices to the 32 bits that many estimators need.
    bits = sparse.csr_matrix((np.ones(len(ones), np.uint8), places), shape=(n_rows, len(packed)))
    return sparse.csr_array(bits)


def pack_matches(entries: NDArray[np.uint8], value: int) -> tuple[NDArray[np.uint64], bool]:
    """Pack ``entries == value``, and tell from the same pass whether every entry is 0 or 1."""
    n_rows, n_columns = entries.shape
    if (
        abs(entries.strides[0]) <= abs(entries.strides[1])
        or n_columns == 1
        or entries.size <= FEW_BITS
    ):
        return _pack_column_major(entries.T, value)
    # Always C-ordered and read-only, so that the kernel is compiled once.
    entries = np.ascontiguousarray(entries).view()
    entries.flags.writeable = False
    packed = np.empty((n_columns, count_words(n_rows)), np.uint64)
    octets = np.empty((8, min(n_columns, _STRIP)), np.uint8)
    union = _pack_row_major(entries, np.uint8(value), octets, packed)
    if n_rows % 64:
        packed[:, -1] &= np.uint64((1 << n_rows % 64) - 1)
    return packed, union <= 1


def _pack_column_major(columns: NDArray[np.uint8], value: int) -> tuple[NDArray[np.uint64], bool]:
    n_columns, n_rows = columns.shape
    packed = np.zeros((n_columns, count_words(n_rows)), np.uint64)
    octets = packed.view(np.uint8)[:, : -(-n_rows // 8)]
    step = 1 + _SLAB // max(n_rows, 1)
    binary = True
    for start in range(0, n_columns, step):
        slab = columns[start : start + step]
        binary = binary and bool(slab.max(initial=0) <= 1)
        matches = slab if binary and value == 1 else slab == value
        octets[start : start + step] = np.packbits(matches, axis=1, bitorder="little")
    return packed, binary


@kernel
def _pack_row_major(
    entries: NDArray[np.uint8],
    value: np.uint8,
    octets: NDArray[np.uint8],
    packed: NDArray[np.uint64],
) -> np.uint8:
    """Fill `packed`, with the last row repeated as padding, and return the OR of all entries.

    Eight rows fold into a byte a column, then eight bytes into a word. Both loops run along the
    rows of `entries`, with unsigned indices and byte-wide values, so that they vectorise.
    """
    n_rows, n_columns = entries.shape
    union = np.uint8(0)
    for start in range(0, n_columns, _STRIP):
        width = min(_STRIP, n_columns - start)
        for word in range(packed.shape[1]):
            for group in range(8):
                first = 64 * word + 8 * group
                for j in range(width):
                    octet = np.uint8(0)
                    for k in range(8):
                        entry = entries[np.uint64(min(first + k, n_rows - 1)), np.uint64(start + j)]
                        union = np.uint8(union | entry)
                        octet = np.uint8(octet | np.uint8(entry == value) << k)
                    octets[group, j] = octet
            for j in range(width):
                bits = np.uint64(0)
                for group in range(8):
                    bits |= np.uint64(octets[group, j]) << np.uint64(8 * group)
                packed[np.uint64(start + j), word] = bits
    return union
