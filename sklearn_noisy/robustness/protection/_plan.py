"""A storage plan that can be saved, and applied to packed bytes without the model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import index
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_noisy._tables import column_names, to_dense
from sklearn_noisy.encoding.formats import Levels, read_cells
from sklearn_noisy.loss import chunks
from sklearn_noisy.robustness.protection._plan_format import read_plan, write_plan
from sklearn_noisy.robustness.protection.codes import Block, Layout, to_planes, to_rows

MAX_ROW_BITS = 2**25
MAX_ENCODED_BYTES = 2**32
# Rows are coded in chunks that stay in the cache, but that fill a word of each plane.
_CHUNK_BITS, _MIN_CHUNK_ROWS = 2**20, 64


class RepetitionPlan:
    """How each bit of each column is protected, by copies or in a BCH block, and the coder.

    Get one from :attr:`RedundancyAllocator.plan_` or :meth:`from_json`. Printing it gives a table.

    Parameters
    ----------
    levels : object
        The ``levels_`` of a fitted :class:`FixedPointEncoder` or other storage.
    copies : array-like of shape (n_stored_bits,)
        The odd number of copies of each stored bit.
    feature_names : sequence of str, default=None
        The names of the columns.
    blocks : sequence of (array-like of int, int), default=()
        For each BCH block, its stored bits and the number of flips that it corrects. No bit can
        be in two blocks.
    stride : int, default=1
        How far apart the copies of a bit are written, counting round the row. It must have no
        factor in common with `row_bits`.

    Attributes
    ----------
    bit_blocks : ndarray of shape (n_stored_bits,)
        The letter of each stored bit's block, or "" if it is in none.
    row_bits : int
        The coded bits of one row.
    row_bytes : int
        The bytes of one row, whose last is padded with zeros.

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
        self.bit_blocks = np.full(levels.n_bits, "", dtype=object)
        for number, block in enumerate(self.blocks):
            self.bit_blocks[block.bits] = block_label(number)
        self.row_bits = self._layout.row_bits
        self.row_bytes = -(-self.row_bits // 8)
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
            `row_bytes` for each row in turn.
        """
        cells, n_outside = self._check_rows(X), 0
        if (n_bytes := cells.shape[0] * self.row_bytes) > MAX_ENCODED_BYTES:
            raise ValueError(
                f"The rows would take {n_bytes} bytes, and the limit of one call is "
                f"{MAX_ENCODED_BYTES}. Encode them in batches, whose bytes can be joined."
            )
        data = np.empty((cells.shape[0], self.row_bytes), np.uint8)
        for part in self._chunks(len(data)):
            planes, count = self._to_planes(cells[part])
            data[part] = self._layout.encode(planes, len(data[part]))
            n_outside += count
        if n_outside and not clip:
            raise ValueError(
                f"{n_outside} of the values in X lie outside the stored range. Pass clip=True to "
                "store the nearest end of it, or plan with a wider value_range."
            )
        return data.tobytes()

    def decode(self, data: Any) -> np.ndarray:
        """Read packed bytes: take the majority of each bit's copies, then correct each block.

        A block with too many flips is left as it was read, unless it looks like another codeword
        with few.

        Parameters
        ----------
        data : bytes-like or uint8 array of shape (n_samples, row_bytes)
            As from :meth:`encode`, perhaps with flips.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features)
            As uint8 if all columns are 0/1, as integers if all levels are whole, as objects if a
            column holds text, else as floats.
        """
        octets = self.split_rows(data)
        values: np.ndarray = np.empty((len(octets), len(self.levels.widths)), self.levels.dtype)
        for part in self._chunks(len(octets)):
            values[part] = self._from_planes(self._layout.decode(octets[part]), len(values[part]))
        return values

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
        return f"<RepetitionPlan of {len(self.levels.widths)} columns: {self._summary()}>"

    def __str__(self) -> str:
        levels, marks = self.levels, self.copies.astype(str).astype(object) + self.bit_blocks
        marks = np.where((self.copies == 1) & (self.bit_blocks != ""), self.bit_blocks, marks)
        notes = [
            f"{block_label(number)}: a BCH block of {code.n_data} stored bits and {code.n_checks} "
            f"check bits, which corrects {code.strength} flip{'s' * (code.strength > 1)}"
            for number, code in enumerate(block.code for block in self.blocks)
        ]
        if levels.threshold is not None:
            notes.append(f"A value is stored as high if it is above {levels.threshold:g}.")
        heads = ["low", "high"] if levels.is_plain else ["stored as"]
        table = [["column", *heads, f"copies{' or block' * bool(self.blocks)}, high bit first"]]
        for column, own in enumerate(np.split(marks, levels.widths.cumsum()[:-1])):
            name = self.feature_names[column] if self.feature_names else f"x{column}"
            ends = (f"{end[column]:.6g}" for end in (levels.low, levels.high))
            storage = ends if levels.is_plain else [levels.describe(column)]
            table.append([name if name.isprintable() else repr(name), *storage, " ".join(own)])
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([*lines, *notes, self._summary()])

    def _summary(self) -> str:
        sizes = self.levels.n_bits, self.row_bits, self.row_bytes
        return "{} stored bits in {} coded bits ({} bytes) a row".format(*sizes)

    def _check_rows(self, X: Any) -> Any:
        cells, n_columns = read_cells(X), len(self.levels.widths)
        if cells.shape[1] != n_columns:
            raise ValueError(f"X has the wrong width: {cells.shape[1]} columns for {n_columns}.")
        if self.feature_names and (names := column_names(X)) is not None:
            for given, planned in zip(names, self.feature_names, strict=True):
                if given != planned:
                    raise ValueError(f"X has the column {given!r} where the plan has {planned!r}.")
        return cells

    def _chunks(self, n_rows: int) -> Iterator[slice]:
        return chunks(n_rows, max(_CHUNK_BITS // self.row_bits // 64 * 64, _MIN_CHUNK_ROWS))

    @cached_property
    def _packing(self) -> tuple[np.dtype | None, np.ndarray]:
        """The narrowest type for the codes, if they are not bits, and each stored bit's place."""
        levels = self.levels
        if levels.n_bits == len(levels.widths):
            return None, np.arange(levels.n_bits)
        dtype = np.min_scalar_type(levels.tops.max()).newbyteorder(">")
        return dtype, 8 * dtype.itemsize * (levels.bit_columns + 1) - 1 - levels.bit_places

    def _to_planes(self, cells: Any) -> tuple[np.ndarray, int]:
        dtype, places = self._packing
        if dtype is None:
            bits, n_outside = self.levels.to_bits(cells, self.feature_names)
            return to_planes(np.packbits(to_dense(bits), axis=1), places), n_outside
        codes, n_outside = self.levels.to_codes(to_dense(cells), self.feature_names)
        return to_planes(codes.astype(dtype), places), n_outside

    def _from_planes(self, planes: np.ndarray, n_rows: int) -> np.ndarray:
        dtype, places = self._packing
        octets = to_rows(planes, np.arange(len(places)), places, (n_rows, places[-1] // 8 + 1))
        if dtype is None:
            return self.levels.from_bits(np.unpackbits(octets, axis=1, count=len(places)))
        return self.levels.from_codes(octets.view(dtype).astype(np.uint64))


def block_label(number: int) -> str:
    """A, B, ..., Z, AA, AB and so on."""
    return (block_label(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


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
