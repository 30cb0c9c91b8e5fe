"""Coded rows as a table, with one column for each copy and then for each check bit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection._printing import block_label
from sklearn_noisy.robustness.protection.codes import Layout

# The most entries that a table of coded bits may have, at a byte each.
_MAX_ENTRIES = 2**32
# Sparse rows with blocks are decoded as dense ones, this many entries at a time.
_CHUNK_ENTRIES = 2**24


def to_columns(layout: Layout, levels: Levels, cells: Any, names: Sequence[str] | None) -> Any:
    """Store and encode cells. The copies of sparse ones stay sparse."""
    is_sparse, n_rows = sparse.issparse(cells), cells.shape[0]
    _check_size(n_rows * (layout.n_checks if is_sparse else layout.row_bits))
    bits = levels.encode(cells, names)
    if is_sparse:
        _check_size(n_rows * layout.n_checks + layout.copies[bits.indices].sum())
    checks = [block.encode(bits)[:, len(block.bits) :] for block in layout.blocks]
    if is_sparse:
        parts = [bits @ _copy_matrix(layout, np.uint8), *map(sparse.csr_array, checks)]
        return sparse.csr_array(sparse.hstack(parts))
    copies = bits.repeat(layout.copies, axis=1)
    return np.hstack([copies, *checks]) if checks else copies


def from_columns(layout: Layout, coded: Any) -> Any:
    """Decode coded bits, dense or sparse, to stored bits of the same kind."""
    if not sparse.issparse(coded):
        planes = layout.decode(np.packbits(coded, axis=1))
        return np.ascontiguousarray(unpack_columns(planes, len(coded)))
    if layout.blocks:
        parts = chunks(coded.shape[0], _CHUNK_ENTRIES // layout.row_bits)
        decoded = [sparse.csr_array(from_columns(layout, coded[part].toarray())) for part in parts]
        return sparse.vstack(decoded, format="csr")
    votes = sparse.csr_array(coded @ _copy_matrix(layout, np.int32).T)
    votes.data = (votes.data > layout.copies[votes.indices] // 2).astype(np.uint8)
    votes.eliminate_zeros()
    return votes


def name_columns(layout: Layout, bit_names: np.ndarray) -> np.ndarray:
    """Name each copy after its stored bit, and each check bit after its block."""
    counts = zip(bit_names, layout.copies, strict=True)
    names = [f"{bit}_copy{i}" for bit, count in counts for i in range(count)]
    for number, block in enumerate(layout.blocks):
        names += [f"block{block_label(number)}_check{i}" for i in range(block.code.n_checks)]
    return np.array(names, dtype=object)


def _check_size(n_entries: int) -> None:
    if n_entries > _MAX_ENTRIES:
        raise ValueError(
            f"The copies would fill {n_entries} cells, and the limit is {_MAX_ENTRIES}. "
            "Pass fewer rows, or use plan_.encode, which packs them into bytes."
        )


def _copy_matrix(layout: Layout, dtype: type) -> sparse.csr_array:
    """Row i has ones at the copies of bit i."""
    bounds = np.append(0, layout.copies.cumsum()).astype(np.int32)
    return sparse.csr_array(
        (np.ones(bounds[-1], dtype), np.arange(bounds[-1], dtype=np.int32), bounds)
    )
