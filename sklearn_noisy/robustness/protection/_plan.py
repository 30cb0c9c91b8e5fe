"""A storage plan that can be saved, and applied to packed bytes without the model."""

import math
from collections.abc import Sequence
from dataclasses import replace
from operator import index
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_noisy._tables import column_names
from sklearn_noisy.encoding.formats import Levels, read_cells
from sklearn_noisy.robustness.protection._coder import RowCoder
from sklearn_noisy.robustness.protection._plan_format import read_plan, write_plan
from sklearn_noisy.robustness.protection._printing import describe_size, format_plan, label_bits
from sklearn_noisy.robustness.protection.codes import Block, Layout

MAX_ROW_BITS = 2**25
MAX_ENCODED_BYTES = 2**32


class RepetitionPlan:
    """A storage plan: it writes rows as protected bytes, and reads them back.

    The plan says how each column becomes bits, and how each bit is protected: by copies, by the
    check bits of a BCH block, or not at all. It needs no model. Get one from
    :attr:`RedundancyAllocator.plan_` or :meth:`from_json`, and print it to see it as a table.

    Parameters
    ----------
    levels : object
        The ``levels_`` of a fitted :class:`FixedPointEncoder` or :class:`NativeEncoder`.
    copies : array-like of shape (n_stored_bits,)
        The odd number of copies of each stored bit.
    feature_names : sequence of str, default=None
        The names of the columns.
    blocks : sequence of (array-like of int, int), default=()
        For each BCH block, its stored bits and the number of flips that it corrects. No bit can
        be in two blocks.
    stride : int, default=1
        How many bits apart the copies of a bit are written, wrapping round at the end of the row.
        It must have no factor in common with `row_bits`.

    Attributes
    ----------
    bit_blocks : ndarray of shape (n_stored_bits,)
        The letter of each stored bit's block, or "" if it is in none.
    row_bits : int
        The number of bits in a row, with its copies and check bits.
    row_bytes : int
        The number of bytes in a row. The last one is padded with zeros.

    Examples
    --------
    >>> from sklearn_noisy import FixedPointEncoder, RepetitionPlan
    >>> storage = FixedPointEncoder().fit([[0, 0], [1, 1], [1, 3]])
    >>> plan = RepetitionPlan(storage.levels_, [3, 3, 1], ["flag", "count"])
    >>> print(plan)
    column  low  high  copies, high bit first
    flag    0    1     3
    count   0    3     3 1
    3 stored bits in 7 coded bits (1 bytes) a row
    >>> f"{plan.encode([[1, 1]])[0]:08b}"
    '11100010'
    >>> RepetitionPlan.from_json(plan.to_json()).decode(bytes([0b10101010]))
    array([[1, 1]])

    A Hamming code on all three bits takes one bit less:

    >>> print(RepetitionPlan(storage.levels_, [1, 1, 1], blocks=[([0, 1, 2], 1)]))
    column  low  high  copies or block, high bit first
    x0      0    1     A
    x1      0    3     A A
    A: a BCH block of 3 stored bits and 3 check bits, which corrects 1 flip
    3 stored bits in 6 coded bits (1 bytes) a row
    """

    def __init__(
        self,
        levels: Levels,
        copies: ArrayLike,
        feature_names: Sequence[str] | None = None,
        *,
        blocks: Sequence[tuple[Any, int]] = (),
        stride: int = 1,
    ) -> None:
        if feature_names is not None and len(feature_names) != len(levels.widths):
            raise ValueError(f"There are {len(levels.widths)} columns to name.")
        self.feature_names = None if feature_names is None else tuple(map(str, feature_names))
        self.levels, self.copies = levels, _check_copies(copies, levels.n_bits)
        self.blocks, self.stride = _check_blocks(blocks, levels.n_bits), index(stride)
        self._layout = Layout(self.copies, self.blocks, self.stride)
        self._coder = RowCoder(levels, self._layout, self.feature_names)
        self.bit_blocks = label_bits(self._layout)
        self.row_bits, self.row_bytes = self._layout.row_bits, self._layout.row_bytes
        if not 0 < stride <= self.row_bits or math.gcd(stride, self.row_bits) > 1:
            raise ValueError(
                f"stride={stride} does not visit each of the plan's {self.row_bits} bits."
            )

    def encode(self, X: Any, *, clip: bool = False) -> bytes:
        """Write rows as packed bytes.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows.
        clip : bool, default=False
            Store a value outside its column's range as the nearest end of it. By default such a
            value is refused.

        Returns
        -------
        data : bytes
            The rows in turn, each of `row_bytes` bytes.
        """
        cells = self._check_rows(X)
        if (n_bytes := cells.shape[0] * self.row_bytes) > MAX_ENCODED_BYTES:
            raise ValueError(
                f"The rows would take {n_bytes} bytes, and the limit of one call is "
                f"{MAX_ENCODED_BYTES}. Encode them in batches, whose bytes can be joined."
            )
        octets, n_outside = self._coder.encode(cells)
        if n_outside and not clip:
            raise ValueError(
                f"{n_outside} of the values in X lie outside the stored range. Pass clip=True to "
                "store the nearest end of it, or plan with a wider value_range."
            )
        return octets.tobytes()

    def decode(self, data: Any) -> np.ndarray:
        """Read packed bytes: take the majority of each bit's copies, then correct each block.

        A block with more flips than it can correct is usually left as it was read. It can also be
        mistaken for other data with few flips. Neither case raises an error.

        Parameters
        ----------
        data : bytes-like or uint8 array of shape (n_samples, row_bytes)
            As from :meth:`encode`, perhaps with flips.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features)
            The type is uint8 if all columns are 0/1, an integer type if all stored values are
            whole, object if a column holds text, and otherwise a float type.
        """
        return self._coder.decode(self.split_rows(data))

    def split_rows(self, data: Any) -> np.ndarray:
        """View packed bytes as a table with one row for each coded row.

        Parameters
        ----------
        data : bytes-like or uint8 array
            As from :meth:`encode`.

        Returns
        -------
        octets : ndarray of shape (n_samples, row_bytes)
            A view of `data`.
        """
        octets = data if isinstance(data, np.ndarray) else np.frombuffer(data, np.uint8)
        if octets.dtype != np.uint8:
            raise TypeError(f"Packed data must be bytes or uint8, not {octets.dtype}.")
        if octets.size % self.row_bytes or octets.shape[1:] not in ((), (self.row_bytes,)):
            raise ValueError(
                f"The data have the wrong width or are truncated: bytes of shape {octets.shape} "
                f"are not whole rows of {self.row_bytes} bytes."
            )
        return octets.reshape(-1, self.row_bytes)

    def coded_rates(self, rates: np.ndarray, packed: bool = True) -> np.ndarray:
        """Give each coded bit its flip rates. A check bit gets the highest of its block.

        Parameters
        ----------
        rates : ndarray of shape (2, n_stored_bits)
            The chances that a stored 0 and a stored 1 flip.
        packed : bool, default=True
            Follow the order of :meth:`encode`, or else that of
            :meth:`RedundancyAllocator.transform`, which has no stride.

        Returns
        -------
        rates : ndarray of shape (2, row_bits)
            The same for each coded bit.
        """
        return (self._layout if packed else replace(self._layout, stride=1)).coded_rates(rates)

    def to_json(self) -> str:
        """Write the plan as JSON with a checksum, in the lowest format version that holds it.

        Returns
        -------
        text : str
            All that decoding needs.
        """
        return write_plan(self.levels, self._layout, self.feature_names)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a plan, refusing one that is truncated, edited or from a later format version.

        Parameters
        ----------
        text : str or bytes
            As from :meth:`to_json`.

        Returns
        -------
        plan : RepetitionPlan
            The plan.
        """
        return cls(**read_plan(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RepetitionPlan) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        return (
            f"<RepetitionPlan of {len(self.levels.widths)} columns: {describe_size(self._layout)}>"
        )

    def __str__(self) -> str:
        return format_plan(self.levels, self._layout, self.feature_names)

    def _check_rows(self, X: Any) -> Any:
        cells, n_columns = read_cells(X), len(self.levels.widths)
        if cells.shape[1] != n_columns:
            raise ValueError(f"X has the wrong width: {cells.shape[1]} columns for {n_columns}.")
        if self.feature_names and (names := column_names(X)) is not None:
            for given, planned in zip(names, self.feature_names, strict=True):
                if given != planned:
                    raise ValueError(f"X has the column {given!r} where the plan has {planned!r}.")
        return cells


def _check_copies(copies: ArrayLike, n_bits: int) -> np.ndarray:
    counts = np.asarray(copies)
    if counts.shape != (n_bits,) or np.any((counts < 1) | (counts % 2 != 1)):
        raise ValueError(f"A plan's copies must be {n_bits} odd, positive numbers; got {counts}.")
    if (total := counts.sum(dtype=float)) > MAX_ROW_BITS:
        raise ValueError(f"The plan has {total:.0f} bits a row; the limit is {MAX_ROW_BITS}.")
    counts = counts.astype(np.int64)
    counts.flags.writeable = False
    return counts


def _check_blocks(given: Sequence[tuple[Any, int]], n_bits: int) -> tuple[Block, ...]:
    blocks = tuple(Block(np.array([*map(index, bits)], np.int64), index(t)) for bits, t in given)
    members = np.concatenate([np.zeros(0, np.int64), *(block.bits for block in blocks)])
    if len(np.intersect1d(members, np.arange(n_bits))) < len(members):
        raise ValueError(f"A plan's blocks must hold distinct stored bits, from 0 to {n_bits - 1}.")
    if (total := sum(block.code.n_checks for block in blocks)) > MAX_ROW_BITS:
        raise ValueError(f"The plan has {total} check bits a row; the limit is {MAX_ROW_BITS}.")
    for block in blocks:
        block.bits.flags.writeable = False
    return blocks
