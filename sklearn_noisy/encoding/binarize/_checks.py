"""What a table, its weights and its declared categories must pass at fit."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from sklearn_noisy._sklearn_private import check_sample_weight
from sklearn_noisy._weights import are_counts
from sklearn_noisy.encoding.binarize._blocks import (
    Block,
    Dense,
    Sparse,
    refuse_infinity,
    sparse_blocks,
)
from sklearn_noisy.encoding.binarize._limits import MAX_PACKED_BITS, check_packed_size
from sklearn_noisy.encoding.binarize._numerals import refuse_numbers_as_text
from sklearn_noisy.encoding.binarize._reading import Reader
from sklearn_noisy.encoding.binarize._rules import Scale, choose_rules


def find_categorical(
    categorical: Iterable[Any] | None, n_columns: int, name_of: Callable[[int], str]
) -> NDArray[np.intp]:
    """Return the positions of the columns that are listed by name or position."""
    if categorical is None:
        return np.empty(0, np.intp)
    if isinstance(categorical, str):
        raise TypeError(f"categorical must be a list, as in categorical=[{categorical!r}].")
    places = {key: column for column in range(n_columns) for key in (column, name_of(column))}
    for column in categorical:
        if isinstance(column, bool | np.bool_) or column not in places:
            raise ValueError(f"categorical lists {column!r}, which is not a column of X.")
    return np.array([places[column] for column in categorical], np.intp)


def checked_blocks(reader: Reader) -> Iterator[Block]:
    """Read all columns, and refuse infinities and amounts that are held as text."""
    for block in reader.blocks(np.arange(reader.table.shape[1])):
        refuse_infinity(block, reader.name_of)
        texts, column = block.categories if isinstance(block, Dense) else None, block.columns[0]
        if texts and not reader.is_declared(column):
            refuse_numbers_as_text(texts, reader.name_of(column))
        yield block


def check_bits_fit(table: Any, weights: NDArray | None, max_bits: int, n_cuts: int) -> None:
    """Refuse too many bits before any are packed. Only a sparse table grows by being packed."""
    n_rows, n_columns = table.shape
    check_packed_size(n_rows, n_columns)
    may_pass_limit = n_rows * n_columns * (max_bits + 1) > MAX_PACKED_BITS
    if may_pass_limit and sparse.issparse(table) and not np.isin(table.data, (0, 1)).all():
        n_bits = sum(
            len(choose_rules(block.histogram(weights), Scale.NUMERIC, max_bits, n_cuts).kind)
            for block in sparse_blocks(table, np.arange(n_columns))
            if isinstance(block, Sparse)
        )
        check_packed_size(n_rows, n_bits)


def whole_weights(sample_weight: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    """Check row weights and make them whole, so that their sums are exact in any order."""
    weights = check_sample_weight(
        sample_weight, np.empty((n_rows, 0)), dtype=np.float64, ensure_non_negative=True
    )
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    if are_counts(weights):
        return weights
    return np.ceil(weights / weights.max() * 2**24)
