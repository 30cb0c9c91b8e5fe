"""A repetition code that can be saved, and applied to packed bytes without the model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sklearn_noisy._jit import kernel
from sklearn_noisy._tables import check_numbers, is_frame
from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.loss import chunks
from sklearn_noisy.robustness.protection._plan_format import read_plan, write_plan

MAX_ROW_BITS = 2**25
MAX_ENCODED_BYTES = 2**32
_CHUNK_BITS = 2**20
_SPARE = 7  # bytes behind the last row, so that its last word is whole


class _Runs(NamedTuple):
    """The copies of each bit, cut where a row's 64-bit words end."""

    first_bits: np.ndarray
    """The stored bit of each word's first run, and then the number of stored bits."""
    masks: np.ndarray
    bounds: np.ndarray
    """Word w holds the runs from ``bounds[w]`` up to ``bounds[w + 1]``."""


class RepetitionPlan:
    """How often each bit of each column is stored, and the coder for that.

    Get one from :attr:`RedundancyAllocator.plan_` or :meth:`from_json`. Printing it gives a table.

    Parameters
    ----------
    levels : object
        The ``levels_`` of a fitted :class:`FixedPointEncoder`.
    copies : array-like of shape (n_stored_bits,)
        The odd number of copies of each stored bit.
    feature_names : sequence of str, default=None
        The names of the columns.

    Attributes
    ----------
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
    """

    def __init__(
        self, levels: Levels, copies: ArrayLike, feature_names: Sequence[str] | None = None
    ) -> None:
        counts = np.asarray(copies)
        if counts.shape != (levels.n_bits,) or np.any((counts < 1) | (counts % 2 != 1)):
            raise ValueError(f"copies must be {levels.n_bits} odd, positive numbers; got {counts}.")
        if (total := counts.sum(dtype=float)) > MAX_ROW_BITS:
            raise ValueError(f"The plan has {total:.0f} bits a row; the limit is {MAX_ROW_BITS}.")
        if feature_names is not None and len(feature_names) != len(levels.widths):
            raise ValueError(f"There are {len(levels.widths)} columns to name.")
        self.levels, self.copies = levels, counts.astype(np.int64)
        self.copies.flags.writeable = False
        self.feature_names = None if feature_names is None else tuple(map(str, feature_names))
        self.row_bits = int(total)
        self.row_bytes = -(-self.row_bits // 8)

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
        data = np.empty(n_bytes + _SPARE, np.uint8)
        for part in chunks(cells.shape[0], _CHUNK_BITS // self.row_bits):
            bits, count = self.levels.to_bits(cells[part])
            bits = bits.toarray() if sparse.issparse(bits) else bits
            _write_copies(bits, self._runs, self.row_bytes, data[part.start * self.row_bytes :])
            n_outside += count
        if n_outside and not clip:
            raise ValueError(
                f"{n_outside} of the values in X lie outside the stored range. Pass clip=True to "
                "store the nearest end of it, or plan with a wider value_range."
            )
        return data[:n_bytes].tobytes()

    def decode(self, data: Any) -> np.ndarray:
        """Read packed bytes, taking each bit as the majority of its copies.

        Parameters
        ----------
        data : bytes-like or uint8 array of shape (n_samples, row_bytes)
            As from :meth:`encode`, perhaps with flips.

        Returns
        -------
        values : ndarray of shape (n_samples, n_features)
            As uint8 if all columns are 0/1, as int64 if all levels are whole, else as float64.
        """
        octets = self.split_rows(data)
        values: np.ndarray = np.empty((len(octets), len(self.levels.widths)), self.levels.dtype)
        halves = (self.copies // 2).astype(np.uint64)
        for part in chunks(len(octets), _CHUNK_BITS // self.row_bits):
            bits = np.empty((part.stop - part.start, len(halves)), np.uint8)
            _vote(np.append(octets[part], np.zeros(_SPARE, np.uint8)), self._runs, halves, bits)
            values[part] = self.levels.from_bits(bits)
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

    def to_json(self) -> str:
        """Write the plan as versioned JSON with a checksum.

        Returns
        -------
        text : str
            All that decoding needs.
        """
        return write_plan(self.levels, self.copies, self.feature_names)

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
        return cls(*read_plan(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RepetitionPlan) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __repr__(self) -> str:
        return f"<RepetitionPlan of {len(self.levels.widths)} columns: {self._summary()}>"

    def __str__(self) -> str:
        levels, table = self.levels, [["column", "low", "high", "copies, high bit first"]]
        for column, copies in enumerate(np.split(self.copies, levels.widths.cumsum()[:-1])):
            name = self.feature_names[column] if self.feature_names else f"x{column}"
            ends = (f"{end[column]:.6g}" for end in (levels.low, levels.high))
            table.append(
                [name if name.isprintable() else repr(name), *ends, " ".join(map(str, copies))]
            )
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        if levels.threshold is not None:
            lines.append(f"A value is stored as high if it is above {levels.threshold:g}.")
        return "\n".join([*lines, self._summary()])

    def _summary(self) -> str:
        sizes = self.levels.n_bits, self.row_bits, self.row_bytes
        return "{} stored bits in {} coded bits ({} bytes) a row".format(*sizes)

    def _check_rows(self, X: Any) -> Any:
        cells, n_columns = check_numbers(X), len(self.levels.widths)
        if cells.shape[1] != n_columns:
            raise ValueError(f"X has the wrong width: {cells.shape[1]} columns for {n_columns}.")
        if self.feature_names and is_frame(X):
            for given, planned in zip(X.columns, self.feature_names, strict=True):
                if given != planned:
                    raise ValueError(f"X has the column {given!r} where the plan has {planned!r}.")
        return cells

    @cached_property
    def _runs(self) -> _Runs:
        firsts, word_firsts = self.copies.cumsum() - self.copies, np.arange(0, self.row_bits, 64)
        starts = np.union1d(firsts, word_firsts)
        lengths = np.diff(starts, append=self.row_bits).astype(np.uint64)
        first_bits = np.searchsorted(firsts, word_firsts, side="right") - 1
        return _Runs(
            np.append(first_bits, len(firsts)).astype(np.uint64),
            # The first bit is the highest of the first byte, which is the highest of its word.
            ~np.uint64(0) << (64 - lengths) >> (starts % 64).astype(np.uint64),
            np.append(np.searchsorted(starts, word_firsts), len(starts)).astype(np.uint64),
        )


@kernel
def _write_copies(bits: np.ndarray, runs: _Runs, row_bytes: int, octets: np.ndarray) -> None:
    """Write whole words. What spills over a row's end is overwritten, or lands in `_SPARE`."""
    for row in range(len(bits)):
        for word in range(len(runs.bounds) - 1):
            value, bit = np.uint64(0), runs.first_bits[word]
            for run in range(runs.bounds[word], runs.bounds[word + 1]):
                value |= runs.masks[run] * np.uint64(bits[row, bit])
                bit += np.uint64(1)
            start = np.uint64(row * row_bytes + 8 * word)
            for k in range(np.uint64(8)):  # The compiler makes this one store.
                octets[start + k] = value >> np.uint64(56) - np.uint64(8) * k


@kernel
def _count_ones(word: np.uint64) -> np.uint64:
    # Sums over ever wider fields. The compiler knows the idiom and emits one instruction.
    word -= word >> np.uint64(1) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + (word >> np.uint64(2) & pairs)
    word = word + (word >> np.uint64(4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return word * np.uint64(0x0101010101010101) >> np.uint64(56)


@kernel
def _vote(octets: np.ndarray, runs: _Runs, halves: np.ndarray, bits: np.ndarray) -> None:
    """Read rows of coded bytes, which have `_SPARE` bytes behind them, into `bits`."""
    row_bytes = (len(octets) - _SPARE) // len(bits)
    for row in range(len(bits)):
        carried = np.uint64(0)  # the votes of a bit whose copies began in an earlier word
        for word in range(len(runs.bounds) - 1):
            value, start = np.uint64(0), np.uint64(row * row_bytes + 8 * word)
            for k in range(np.uint64(8)):  # The compiler makes this one load.
                value |= np.uint64(octets[start + k]) << np.uint64(56) - np.uint64(8) * k
            bit, first = runs.first_bits[word], runs.bounds[word]
            votes = carried + _count_ones(value & runs.masks[first])
            for run in range(first + np.uint64(1), runs.bounds[word + 1]):
                bits[row, bit] = votes > halves[bit]
                bit, votes = bit + np.uint64(1), _count_ones(value & runs.masks[run])
            bits[row, bit] = votes > halves[bit]
            carried = votes if runs.first_bits[word + 1] == bit else np.uint64(0)
