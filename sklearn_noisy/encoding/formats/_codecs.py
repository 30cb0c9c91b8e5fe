"""Values to whole-number codes and back, with one codec for each family of formats.

A codec serves some columns of a table. Its methods take a 2D block of cells or codes, and `which`:
for each column of the block, its place among the codec's own columns.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.encoding.formats._cells import MAX_EXACT_INTEGER, is_missing

EVEN_KINDS = "even", "gray"
TABLE_KINDS = "table", "uneven"
INTEGER_KINDS = tuple(f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64))
FLOAT_KINDS = "float16", "bfloat16", "float32", "float64"
NATIVE_WIDTHS = {kind: int(kind.rpartition("t")[2]) for kind in INTEGER_KINDS + FLOAT_KINDS}
# The most bits of a column that is not native.
MAX_WIDTH = 32
# The relative error that is forgiven, so that a value which went through float32 stays in range.
_FLOAT32_SLACK = 1e-7


class Codec(Protocol):
    """What `Levels` needs of a format."""

    @property
    def dtype(self) -> np.dtype:
        """A type that holds the value of every code."""

    def encode(self, cells: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes as uint64, and which cells were outside what can be stored."""

    def decode(self, codes: np.ndarray, which: Any) -> np.ndarray:
        """Return the values of uint64 codes."""


@dataclass(eq=False)
class EvenCodec:
    """Evenly spaced levels, numbered in plain binary or in Gray code."""

    low: np.ndarray
    high: np.ndarray
    steps: np.ndarray
    last: np.ndarray
    """The number of the level `high`. The next number, if there is one, is a missing cell."""
    is_gray: np.ndarray
    missing: np.ndarray
    threshold: float | None

    @cached_property
    def dtype(self) -> np.dtype:
        parts = np.concatenate([self.low, self.steps, self.high])
        if self.missing.any() or np.any((parts % 1 != 0) | (np.abs(parts) > MAX_EXACT_INTEGER)):
            return np.dtype(np.float64)
        is_bits = not self.low.any() and np.all((self.high == 1) & (self.last == 1))
        return np.dtype(np.uint8 if is_bits else np.int64)

    def encode(self, cells: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
        rules = np.ascontiguousarray(self._rules[:, which])
        codes, is_outside = _nearest_levels(np.require(cells, np.float64, ["C", "W"]), rules)
        if self.is_gray.any():
            codes ^= (codes >> 1) * self.is_gray[which]
        return codes, is_outside

    def decode(self, codes: np.ndarray, which: Any) -> np.ndarray:
        if self.is_gray.any():  # Each plain bit is the XOR of the Gray bits from it upwards.
            for shift in 1, 2, 4, 8, 16:
                codes = codes ^ (codes >> shift) * self.is_gray[which]
        scales = np.ascontiguousarray(self._scales[:, which])
        return _level_values(np.require(codes, np.uint64, ["C", "W"]), scales)

    @cached_property
    def _scales(self) -> np.ndarray:
        """The rows that `_level_values` unpacks, with one entry for each column."""
        return np.array([self.low, self.steps, self.high, self.last], dtype=float)

    @cached_property
    def _rules(self) -> np.ndarray:
        """The rows that `_nearest_levels` unpacks, with one entry for each column."""
        if self.threshold is not None:
            return np.outer([self.threshold, 1, 1, -np.inf, np.inf], np.ones(len(self.low)))
        slack = _FLOAT32_SLACK * np.maximum(np.abs(self.low), np.abs(self.high))
        slack = np.where(self.steps > 0, np.minimum(slack, self.steps / 2), slack)
        cuts = np.where(self.steps > 0, self.low + self.steps / 2, np.inf)
        scales = 1 / np.where(self.steps > 0, self.steps, 1)
        return np.stack([cuts, scales, self.last, self.low - slack, self.high + slack])


@kernel
def _nearest_levels(cells: np.ndarray, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Level 0 ends at `cuts`, and `scales` levels follow in each unit. NaN comes after `last`."""
    codes, is_outside = np.empty(cells.shape, np.uint64), np.empty(cells.shape, np.bool_)
    cuts, scales, last, lowest, highest = rules[0], rules[1], rules[2], rules[3], rules[4]
    for row in range(len(cells)):
        for c in range(len(cuts)):
            value = cells[row, c]
            level = min(max(np.ceil((value - cuts[c]) * scales[c]), 0.0), last[c])
            codes[row, c] = np.int64(level if value == value else last[c] + 1)
        for c in range(len(cuts)):  # A loop of its own, so that both vectorise.
            is_outside[row, c] = (cells[row, c] < lowest[c]) | (cells[row, c] > highest[c])
    return codes, is_outside


@kernel
def _level_values(codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The last level is `high` itself, free of rounding."""
    values = np.empty(codes.shape)
    low, steps, high, last = scales[0], scales[1], scales[2], scales[3]
    for row in range(len(codes)):
        for c in range(len(low)):
            level = np.float64(np.int64(codes[row, c]))
            end = high[c] if level == last[c] else np.nan
            values[row, c] = low[c] + steps[c] * level if level < last[c] else end
    return values


@dataclass(eq=False)
class TableCodec:
    """One column whose codes are places in a list of values. Codes past its end are missing."""

    values: np.ndarray
    is_exact: bool
    """Whether a number between two of the values counts as outside, rather than as rounded."""

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def encode(self, cells: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
        blanks = is_missing(cells)
        if self.dtype == object:
            found = (self._codes.get(cell, -1) for cell in cells.flat)
            codes = np.fromiter(found, np.int64).reshape(cells.shape)
            is_outside = codes < 0
            codes[is_outside] = self._missing_code if self._missing_code < len(self.values) else 0
        else:
            codes, is_outside = self._nearest(cells.astype(float))
        codes[blanks] = self._missing_code
        return codes.astype(np.uint64), is_outside & ~blanks

    def decode(self, codes: np.ndarray, which: Any) -> np.ndarray:
        return self._values_and_nan[np.minimum(codes, len(self.values))]

    def _nearest(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known, codes = np.unique(self.values[: self._missing_code], return_index=True)
        if not len(known):
            return np.zeros(numbers.shape, np.int64), np.ones(numbers.shape, bool)
        places = np.searchsorted(known[:-1] / 2 + known[1:] / 2, numbers)
        allowed = known[places] if self.is_exact else numbers.clip(known[0], known[-1])
        return codes[places], np.abs(numbers - allowed) > _FLOAT32_SLACK * np.abs(allowed)

    @cached_property
    def _values_and_nan(self) -> np.ndarray:
        return np.append(self.values, np.array([np.nan], self.dtype))

    @cached_property
    def _missing_code(self) -> int:
        return int(is_missing(self._values_and_nan).argmax())

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """The first code of each value."""
        return {value: code for code, value in reversed(list(enumerate(self.values)))}


@dataclass(eq=False)
class IntegerCodec:
    """Two's complement or unsigned integers.

    If `missing` is set, the value furthest from 0 stands for a missing cell.
    """

    kind: str
    missing: bool

    @property
    def dtype(self) -> np.dtype:
        if not self.missing:
            return np.dtype(self.kind)
        return np.dtype(np.float64 if NATIVE_WIDTHS[self.kind] < 64 else object)

    def encode(self, cells: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype == self.kind and not self.missing:
            return cells.view(self._unsigned).astype(np.uint64), np.zeros(cells.shape, bool)
        lowest, highest = native_range(self.kind, self.missing)
        blanks = is_missing(cells)
        if cells.dtype == object:
            cells = np.frompyfunc(round, 1, 1)(np.where(blanks, 0, cells))
        elif cells.dtype.kind in "bf":
            cells = np.rint(np.where(blanks, 0, cells).astype(float))
        if cells.dtype.kind in "iu":  # numpy 2.1 crashes on a bound that the cells' type lacks.
            own = np.iinfo(cells.dtype)
            is_low, is_high = cells < max(lowest, own.min), cells > min(highest, own.max)
        else:  # A float may not hold `highest`.
            is_low, is_high = cells < lowest, cells >= highest + 1
        numbers = np.where(is_low | is_high, 0, cells).astype(self.kind)
        numbers[is_low], numbers[is_high] = lowest, highest
        numbers[blanks] = self._missing_value
        return numbers.view(self._unsigned).astype(np.uint64), is_low | is_high

    def decode(self, codes: np.ndarray, which: Any) -> np.ndarray:
        numbers = codes.astype(self._unsigned).view(self.kind)
        if not self.missing:
            return numbers
        return np.where(numbers == self._missing_value, np.nan, numbers.astype(self.dtype))

    @property
    def _missing_value(self) -> int:
        return max(native_range(self.kind), key=abs)

    @property
    def _unsigned(self) -> str:
        return f"uint{NATIVE_WIDTHS[self.kind]}"


@dataclass(eq=False)
class FloatCodec:
    """IEEE 754 floats, and bfloat16: the upper half of a float32."""

    kind: str

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.kind.replace("bfloat16", "float32"))

    def encode(self, cells: np.ndarray, which: Any) -> tuple[np.ndarray, np.ndarray]:
        numbers, is_outside = cells, np.zeros(cells.shape, bool)
        if cells.dtype.name != self.kind:
            numbers, largest = cells.astype(float), native_range(self.kind)[1]
            is_outside = np.isfinite(numbers) & (np.abs(numbers) > largest)
            numbers[is_outside] = np.copysign(largest, numbers[is_outside])
        codes = numbers.astype(self.dtype).view(f"u{self.dtype.itemsize}").astype(np.uint64)
        if self.kind == "bfloat16":  # Round to nearest, ties to even. That could carry out of NaN.
            codes = np.where(np.isnan(numbers), 0x7FC0, (codes + 0x7FFF + (codes >> 16 & 1)) >> 16)
        return codes, is_outside

    def decode(self, codes: np.ndarray, which: Any) -> np.ndarray:
        codes = codes << 16 if self.kind == "bfloat16" else codes
        values = codes.astype(f"u{self.dtype.itemsize}").view(self.dtype)
        values[np.isnan(values)] = np.nan  # A signalling NaN would warn wherever it is cast.
        return values


def native_range(kind: str, missing: bool = False) -> tuple[Any, Any]:
    """The lowest and the highest finite value of a native format."""
    if kind in FLOAT_KINDS:
        largest = (2 - 2**-7) * 2.0**127 if kind == "bfloat16" else float(np.finfo(kind).max)
        return -largest, largest
    limits = np.iinfo(kind)
    return (limits.min + missing, limits.max) if limits.min else (0, limits.max - missing)


def as_table(values: list[Any]) -> np.ndarray:
    """Values as floats if none of them changes by that, and as objects if one does."""
    is_numeric = all(
        isinstance(value, float) or (isinstance(value, int) and abs(value) <= MAX_EXACT_INTEGER)
        for value in values
    )
    return np.array(values, float if is_numeric else object)


def table_range(values: np.ndarray) -> tuple[float, float]:
    """The lowest and the highest value of a table of numbers, or else NaN."""
    numbers = () if values.dtype == object else values[~np.isnan(values)]
    return min(numbers, default=np.nan), max(numbers, default=np.nan)
