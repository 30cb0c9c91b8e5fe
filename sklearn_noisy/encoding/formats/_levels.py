"""How each column of a row is stored: values as whole-number codes, and codes as bits."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sklearn_noisy._chunks import chunks
from sklearn_noisy.encoding.formats import _code_bits, _records
from sklearn_noisy.encoding.formats._cells import has_text, is_missing, name_column
from sklearn_noisy.encoding.formats._codecs import (
    EVEN_KINDS,
    FLOAT_KINDS,
    INTEGER_KINDS,
    MAX_WIDTH,
    Codec,
    EvenCodec,
    FloatCodec,
    IntegerCodec,
    TableCodec,
)

# Cells that are converted at once, so that their codes stay in the cache.
_CHUNK_CELLS = 2**15
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Levels:
    """The values that each column can be stored as, and their codes.

    A cell of column c is stored as a code: an unsigned number of ``widths[c]`` bits. The value of
    each code depends on ``kinds[c]``:

    - ``"even"``: evenly spaced levels from ``low[c]`` to ``high[c]``. If ``missing[c]``, the top
      code is a missing cell, and the others span the range.
    - ``"gray"``: the same levels, numbered so that neighbours differ in one bit.
    - ``"table"``: the values ``tables[c]``. A code past their end is a missing cell.
    - ``"uneven"``: such a table, to whose nearest value any number in its range is rounded.
    - The name of a native integer or float type: that type's own bits.

    With a ``threshold``, every column is one bit that tells whether the value is above it.
    """

    low: np.ndarray
    high: np.ndarray
    widths: np.ndarray
    threshold: float | None = None
    kinds: np.ndarray = field(default_factory=lambda: np.array("even"))
    missing: np.ndarray = field(default_factory=lambda: np.array(False))
    tables: Mapping[int, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in "kinds", "missing":  # One value stands for all columns.
            object.__setattr__(self, name, np.full(len(self.widths), getattr(self, name)))

    @cached_property
    def n_bits(self) -> int:
        """The number of stored bits in a row."""
        return int(self.widths.sum())

    @cached_property
    def tops(self) -> np.ndarray:
        """The highest code of each column, unsigned if int64 cannot hold one of them."""
        tops = ~np.uint64(0) >> (64 - self.widths).astype(np.uint64)
        return tops if self.widths.max() == 64 else tops.astype(np.int64)

    @cached_property
    def steps(self) -> np.ndarray:
        """The distance between levels, or NaN where they are not evenly spaced."""
        even, steps = self.is_resizable, np.where(np.isin(self.kinds, INTEGER_KINDS), 1.0, np.nan)
        steps[even] = (self.high[even] - self.low[even]) / (self.tops - self.missing)[even]
        return steps

    @cached_property
    def bit_columns(self) -> np.ndarray:
        """The column of each stored bit."""
        return np.arange(len(self.widths)).repeat(self.widths)

    @cached_property
    def bit_places(self) -> np.ndarray:
        """The power of two that each bit stands for in its column's code."""
        return self.widths.cumsum()[self.bit_columns] - 1 - np.arange(self.n_bits)

    @cached_property
    def bit_depths(self) -> np.ndarray:
        """How far each bit lies below the highest of its column."""
        return self.widths[self.bit_columns] - 1 - self.bit_places

    @cached_property
    def dtype(self) -> type:
        """The type of decoded values: object for text, or for 64-bit integers beside floats."""
        dtype = np.result_type(*(codec.dtype for codec, _ in self._codecs))
        is_rounded = dtype.kind == "f" and np.isin(self.kinds, ("int64", "uint64")).any()
        return np.object_ if is_rounded else dtype.type

    @cached_property
    def is_plain(self) -> bool:
        """Whether all columns have even levels in plain binary, and no code for a missing cell."""
        return bool(np.all(self.kinds == "even") and not self.missing.any())

    @cached_property
    def is_bits(self) -> bool:
        """Whether the values are the bits themselves."""
        return self.is_plain and self.dtype is np.uint8

    @cached_property
    def is_flag(self) -> np.ndarray:
        """Which columns are one bit for 0/1 or for -1/+1."""
        has_ends = (self.high == 1) & ((self.low == 0) | (self.low == -1))
        return has_ends & (self.widths == 1) & (self.kinds == "even")

    @cached_property
    def is_resizable(self) -> np.ndarray:
        """Which columns have even levels, and so could take another width."""
        return np.isin(self.kinds, EVEN_KINDS)

    @cached_property
    def is_affine(self) -> np.ndarray:
        """Which columns are their `origin` plus the `bit_values` of their ones."""
        return np.isin(self.kinds, ("even", *INTEGER_KINDS)) & ~self.missing

    @cached_property
    def origin(self) -> np.ndarray:
        """The value of each column's code 0."""
        return self.values(np.arange(len(self.widths)), 0)

    @cached_property
    def bit_values(self) -> np.ndarray:
        """What each bit adds to an affine column; NaN for the bits of other columns."""
        columns = self.bit_columns
        values = np.where(self.is_affine, self.steps, np.nan)[columns] * 2.0**self.bit_places
        is_sign = np.char.startswith(self.kinds, "int")[columns] & (self.bit_depths == 0)
        return np.where(is_sign, -values, values)

    @cached_property
    def can_be_nonfinite(self) -> np.ndarray:
        """Which columns have a code for a missing cell or for infinity."""
        result = self.missing | np.isin(self.kinds, FLOAT_KINDS)
        for column, values in self.tables.items():
            result[column] = len(values) <= self.tops[column] or is_missing(values).any()
        return result

    def encode(self, cells: Any, names: Any = None) -> Any:
        """Return the bits of `to_bits`, with a warning if some values could not be stored."""
        bits, n_outside = self.to_bits(cells, names)
        if n_outside:
            warnings.warn(
                f"{n_outside} of the values in X lie outside the stored range, or are not in their "
                "column's table, and are stored as the nearest value that is. Fit the storage on "
                "rows that hold them, or give a FixedPointEncoder a wider value_range.",
                stacklevel=3,
            )
        return bits

    def to_bits(self, cells: Any, names: Any = None) -> tuple[Any, int]:
        """Encode what `read_cells` returns, and count the values outside what can be stored."""
        if sparse.issparse(cells):
            return self._sparse_to_bits(cells, names)
        low = None if cells.dtype == object else self._flag_low
        if low is not None and (flags := _code_bits.match_flags(cells, low)) is not None:
            return flags, 0
        bits, n_outside = np.empty((len(cells), self.n_bits), np.uint8), 0
        for part in chunks(len(cells), _CHUNK_CELLS // cells.shape[1]):
            codes, count = self.to_codes(cells[part], names)
            bits[part] = _code_bits.write_bits(codes, self.widths)
            n_outside += count
        return bits, n_outside

    def from_bits(self, bits: Any) -> Any:
        """Decode a uint8 array or CSR matrix of bits."""
        if self.is_bits:
            return bits
        if sparse.issparse(bits):
            codes = bits @ self.spread(np.uint64(1) << self.bit_places.astype(np.uint64))
            rows, columns, codes_at = _code_bits.sparse_entries(codes, self.origin != 0)
            values = self._decode_at(columns, codes_at, self._sparse_dtype)
            return _code_bits.to_csr(values, rows, columns, codes.shape)
        values = np.empty((len(bits), len(self.widths)), self.dtype)
        for part in chunks(len(bits), _CHUNK_CELLS // len(self.widths)):
            values[part] = self.from_codes(_code_bits.read_codes(bits[part], self.widths))
        return values

    def to_codes(self, cells: np.ndarray, names: Any = None) -> tuple[np.ndarray, int]:
        """Encode dense cells as uint64 codes, and count the values outside what can be stored."""
        self._check_storable(cells, np.arange(len(self.widths)), names)
        if len(self._codecs) == 1:
            codes, is_outside = self._codecs[0][0].encode(cells, _ALL)
            return np.ascontiguousarray(codes), int(np.count_nonzero(is_outside))
        codes, n_outside = np.empty(cells.shape, np.uint64), 0
        for codec, columns in self._codecs:
            codes[:, columns], is_outside = codec.encode(cells[:, columns], _ALL)
            n_outside += int(np.count_nonzero(is_outside))
        return codes, n_outside

    def from_codes(self, codes: np.ndarray) -> np.ndarray:
        """Decode a dense table of uint64 codes."""
        if len(self._codecs) == 1:
            return self._codecs[0][0].decode(codes, _ALL).astype(self.dtype, copy=False)
        values: np.ndarray = np.empty(codes.shape, self.dtype)
        for codec, columns in self._codecs:
            values[:, columns] = codec.decode(codes[:, columns], _ALL).astype(codec.dtype)
        return values

    def values(self, columns: ArrayLike, codes: ArrayLike) -> np.ndarray:
        """The value of each pair of column and code as a float, which is NaN for text."""
        at, numbers = np.broadcast_arrays(columns, np.asarray(codes, np.uint64))
        return self._decode_at(at.flatten(), numbers.flatten(), np.float64).reshape(at.shape)

    def code_values(self, column: int) -> np.ndarray:
        """The value of every code of one column, which must be narrow enough to list them."""
        codes = np.arange(2 ** int(self.widths[column]), dtype=np.uint64)
        codec, _, which = next(self._by_codec(np.full(len(codes), column)))
        return codec.decode(codes[None], which)[0]

    def spread(self, by_bit: np.ndarray) -> sparse.csr_array:
        """The (n_bits, n_columns) matrix that adds up each column's bits with these weights."""
        layout = by_bit, self.bit_columns, np.arange(self.n_bits + 1)
        return sparse.csr_array(layout, shape=(self.n_bits, len(self.widths)))

    def with_widths(self, widths: ArrayLike) -> Self:
        """The same ranges in other numbers of bits. Only resizable columns may change."""
        new = np.full(len(self.widths), widths, np.int64)
        is_valid = self.is_resizable & (new > self.missing) & (new <= MAX_WIDTH)
        if (faults := (new != self.widths) & ~(is_valid & (self.threshold is None))).any():
            column = faults.argmax()
            raise ValueError(f"Column {column} cannot be stored in {new[column]} bits.")
        return replace(self, widths=new)

    def bit_names(self, column_names: Any) -> np.ndarray:
        """Name a column's only bit as the column, and others as in ``age_bit7``."""
        names = [
            f"{column_names[column]}" + (f"_bit{place}" if self.widths[column] > 1 else "")
            for column, place in zip(self.bit_columns, self.bit_places, strict=True)
        ]
        return np.array(names, dtype=object)

    def describe(self, column: int) -> str:
        """Say in a few words how a column is stored."""
        kind = str(self.kinds[column])
        if column in self.tables:
            n_values = len(set(_records.write_record(self, column)["values"]))
            return f"{n_values} {'values in a table' if kind == 'table' else 'uneven levels'}"
        words = f"{self.low[column]:.6g} to {self.high[column]:.6g}" if kind in EVEN_KINDS else kind
        if self.missing[column]:
            words += " or missing"
        return f"{words}, Gray code" if kind == "gray" else words

    def to_records(self) -> list[dict[str, Any]]:
        """One dictionary a column, which JSON can hold."""
        return [_records.write_record(self, column) for column in range(len(self.widths))]

    @classmethod
    def from_records(cls, records: Any, threshold: float | None = None) -> Self:
        """Read what `to_records` wrote. Anything else raises a ValueError."""
        return cls(threshold=threshold, **_records.read_records(records, threshold))

    @cached_property
    def _codecs(self) -> list[tuple[Codec, np.ndarray]]:
        """Each codec, and the columns that it serves."""
        codecs: list[tuple[Codec, np.ndarray]] = [
            (TableCodec(values, self.kinds[column] == "table"), np.array([column]))
            for column, values in self.tables.items()
        ]
        if len(even := np.flatnonzero(self.is_resizable)):
            codec = EvenCodec(
                self.low[even],
                self.high[even],
                self.steps[even],
                (self.tops - self.missing)[even],
                self.kinds[even] == "gray",
                self.missing[even],
                self.threshold,
            )
            codecs.append((codec, even))
        others = ~self.is_resizable
        for kind, missing in set(zip(self.kinds[others], self.missing[others], strict=True)):
            columns = np.flatnonzero((self.kinds == kind) & (self.missing == missing))
            if kind in INTEGER_KINDS:
                codecs.append((IntegerCodec(str(kind), bool(missing)), columns))
            elif kind in FLOAT_KINDS:
                codecs.append((FloatCodec(str(kind)), columns))
        return codecs

    @cached_property
    def _codec_places(self) -> np.ndarray:
        """For each column, the number of its codec and its place among that codec's columns."""
        places = np.empty((2, len(self.widths)), np.intp)
        for number, (_, columns) in enumerate(self._codecs):
            places[0, columns], places[1, columns] = number, np.arange(len(columns))
        return places

    @cached_property
    def _flag_low(self) -> int | None:
        """0 if every column is one bit for 0/1, -1 if it is for -1/+1, and else None."""
        is_alike = self.is_flag.all() and self.threshold is None and np.ptp(self.low) == 0
        return int(self.low[0]) if is_alike else None

    @property
    def _sparse_dtype(self) -> type:
        """Sparse matrices can hold neither objects nor float16."""
        return np.float64 if self.dtype in (np.object_, np.float16) else self.dtype

    def _by_codec(self, columns: np.ndarray) -> Iterator[tuple[Codec, Any, np.ndarray]]:
        """Group a list of columns: yield a codec, its entries in the list, and their `which`."""
        if len(self._codecs) == 1:
            for part in chunks(len(columns), _CHUNK_CELLS):
                yield self._codecs[0][0], part, columns[part]
            return
        numbers, places = self._codec_places[:, columns]
        order = numbers.argsort(kind="stable")
        for entries in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            if len(entries):
                yield self._codecs[numbers[entries[0]]][0], entries, places[entries]

    def _decode_at(self, columns: np.ndarray, codes: np.ndarray, dtype: type) -> np.ndarray:
        """Decode a flat list of codes, each of its own column. Text becomes NaN."""
        values: np.ndarray = np.empty(len(columns), dtype)
        for codec, entries, which in self._by_codec(columns):
            decoded = codec.decode(codes[None, entries], which)
            if decoded.dtype == object:
                decoded = np.where(has_text(decoded), np.nan, decoded)
            values[entries] = decoded[0]
        return values

    def _encode_at(self, columns: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Encode a flat list of cells, each of its own column."""
        codes, is_outside = np.empty(len(columns), np.uint64), np.empty(len(columns), bool)
        for codec, entries, which in self._by_codec(columns):
            codes[entries], is_outside[entries] = codec.encode(cells[None, entries], which)
        return codes, is_outside

    def _sparse_to_bits(self, cells: Any, names: Any) -> tuple[sparse.csr_array, int]:
        n_rows, n_columns = cells.shape
        zero_codes, is_zero_outside = self._encode_at(np.arange(n_columns), np.zeros(n_columns))
        rows, columns, values = _code_bits.sparse_entries(cells, (zero_codes > 0) | is_zero_outside)
        self._check_storable(values[None], columns, names)
        codes, is_outside = self._encode_at(columns, values)
        return _code_bits.sparse_bits(rows, columns, codes, self.widths, n_rows), int(
            is_outside.sum()
        )

    def _check_storable(self, cells: np.ndarray, columns: np.ndarray, names: Any) -> None:
        """Refuse cells that have no nearest level to stand in for them."""
        if cells.dtype.kind in "biu" or (cells.dtype.kind == "f" and np.isfinite(cells).all()):
            return
        takes_text = [c for c, values in self.tables.items() if values.dtype == object]
        is_infinite = ((cells == np.inf) | (cells == -np.inf)).any(axis=0)
        for what, is_held, has_code in [
            ("text", has_text(cells), np.isin(columns, takes_text)),
            ("missing cells (NaN)", is_missing(cells).any(axis=0), self.can_be_nonfinite[columns]),
            ("infinity", is_infinite, np.isin(self.kinds, FLOAT_KINDS)[columns]),
        ]:
            if (faults := is_held & ~has_code).any():
                raise ValueError(
                    f"{name_column(columns[faults.argmax()], names)} holds {what}, for which its "
                    "storage has no code. Replace those cells, or fit a storage that has one."
                )
