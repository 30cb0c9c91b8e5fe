"""Reading frames from text, bytes, integers and tables."""

import os
import re
from io import BufferedIOBase, IOBase, RawIOBase
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from sklearn_noisy._sklearn_private import Interval, Options, validate_params
from sklearn_noisy._tables import column_names, is_frame, to_dense
from sklearn_noisy.checksums._frames import Frames
from sklearn_noisy.checksums._hex import parse_lines
from sklearn_noisy.checksums._integers import to_bits
from sklearn_noisy.encoding.formats import read_cells

MAX_BITS = 2**31  # Each takes a byte.
_BIT_COUNT = [Interval(Integral, 1, None, closed="left"), None]
_FILE_NAME = re.compile(r"[^\s#]*\.[a-z]*[g-z][a-z]*")  # Its suffix is not hexadecimal.
_BYTES = bytes | bytearray | memoryview


@validate_params(
    {
        "width": _BIT_COUNT,
        "window": _BIT_COUNT,
        "step": _BIT_COUNT,
        "base": [Options(Integral, {2, 16}), None],
    },
    prefer_skip_nested_validation=True,
)
def read_frames(
    source: Any,
    *,
    width: int | None = None,
    window: int | None = None,
    step: int | None = None,
    base: int | None = None,
) -> Frames:
    r"""Turn hex text, bytes or integers into a table of named bits.

    The columns run from the first, most significant bit to the last. They are named as in C:
    ``byte3.bit5`` is ``frame[3] >> 5 & 1``, and ``bit14`` of an integer is ``value >> 14 & 1``.
    The bits of a window are ``t0``, ``t1`` and so on.

    Parameters
    ----------
    source : str, path, text file, bytes or sequence
        Text with one frame a line, a UTF-8 file of such text, one frame as bytes, or a sequence of
        lines, of bytes or of integers. A table of bits, or of byte values, is also taken. Lines may
        have spaces, colons, commas, ``0x``, comments after ``#`` or ``//``, and a bit count in
        front, as in ``{25}fb2dd58``.
    width : int, default=None
        The number of bits of each integer. With text or bytes, each frame is read as one integer
        of this width, so that leading zeros may be left out.
    window : int, default=None
        If given, the frames are joined into one stream, and each row is this many bits of it.
    step : int, default=None
        The number of bits from one window to the next. By default, windows do not overlap.
    base : {2, 16}, default=None
        The base of the text. By default it is 16, and text that looks binary is refused.

    Returns
    -------
    frames : Frames
        One row for each frame or window, at most 2**31 bits in all.

    Examples
    --------
    >>> from sklearn_noisy import read_frames
    >>> read_frames("0xA1, 0x07  # the first\na1:0f\n")
    <2 frames of 16 bits>
    >>> read_frames([0b1011_0010], width=8, window=4, step=2).bits.tolist()
    [[1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 1, 0]]
    """
    if isinstance(source, Frames):
        frames = source
    elif is_table(source):
        frames = _from_table(source)
    else:
        frames = _from_numbers(_read_numbers(source, width, base), width)
    if window is not None:
        return _cut_windows(frames, window, step or window)
    if step is not None:
        raise ValueError("step is the distance between windows, so it needs a window.")
    return frames


def is_table(source: Any) -> bool:
    """Tell a table of cells from text, bytes or integers."""
    if is_frame(source) or sparse.issparse(source):
        return True
    if isinstance(source, list | tuple):
        return bool(source) and isinstance(source[0], list | tuple | np.ndarray)
    return isinstance(source, np.ndarray) and source.ndim == 2


def _from_table(table: Any) -> Frames:
    if isinstance(table, list | tuple) and len(set(map(len, table))) > 1:
        raise ValueError("The rows differ in length. Pass each frame as bytes, as in bytes(row).")
    cells = read_cells(table)
    _check_bit_count(*cells.shape)
    cells = to_dense(cells)
    is_one = cells == 1
    if np.all(is_one | (cells == 0)) or np.all(is_one | (cells == -1)):
        bits, names = is_one.view(np.uint8), column_names(table)
    elif np.isin(cells, np.arange(256)).all():
        bits, names = np.unpackbits(cells.astype(np.uint8), axis=1), None
    else:
        raise ValueError("A table of frames must hold bits, or bytes from 0 to 255.")
    names = None if names is None else list(map(str, names))
    return Frames(bits, np.full(len(bits), bits.shape[1]), names)


def _read_numbers(source: Any, width: int | None, base: int | None) -> list[tuple[int, int]]:
    """Return the value and the number of bits of each frame."""
    is_name = isinstance(source, str) and (_FILE_NAME.fullmatch(source) or os.path.isfile(source))
    if is_name or isinstance(source, os.PathLike):
        source = Path(source).read_text(encoding="utf-8-sig", errors="replace")
    elif isinstance(source, BufferedIOBase | RawIOBase):
        raise TypeError("The file is binary. Open it as text, or pass the bytes of its frames.")
    elif isinstance(source, IOBase):
        source = source.read()
    if isinstance(source, str):
        return parse_lines(source.splitlines(), base)
    items: list[Any] = [source] if isinstance(source, _BYTES | Integral) else list(source)
    if all(isinstance(item, str) for item in items):
        return parse_lines("\n".join(item.rstrip() for item in items).splitlines(), base)
    if isinstance(source, np.ndarray) and source.dtype.kind == "S":
        raise TypeError("numpy drops the final zeros of bytes. Pass a list of the bytes instead.")
    if all(isinstance(item, _BYTES) for item in items):
        return [(int.from_bytes(item), 8 * len(bytes(item))) for item in items]
    kind = str | _BYTES if isinstance(items[0], str | _BYTES) else Integral
    for place, item in enumerate(items):
        if not isinstance(item, kind) or isinstance(item, str) != isinstance(items[0], str):
            raise TypeError(
                f"Frames must be all text, bytes or integers, but frame {place} is {item!r}."
            )
    if width is None:
        raise ValueError("Integers do not say how many bits they have. Pass width.")
    return [(int(item), width) for item in items]


def _from_numbers(numbers: list[tuple[int, int]], width: int | None) -> Frames:
    if width is not None:
        for place, (value, _) in enumerate(numbers):
            if value < 0 or value.bit_length() > width:
                raise ValueError(f"Frame {place}, {value:#x}, does not fit in width={width} bits.")
        numbers = [(value, width) for value, _ in numbers]
    lengths = np.array([length for _, length in numbers], np.intp)
    if not len(numbers):
        raise ValueError("There are no frames in the source.")
    longest = int(lengths.max())
    _check_bit_count(len(numbers), longest)
    bits = to_bits((value << longest - length for value, length in numbers), longest)
    names = None if width is None else [f"bit{k}" for k in range(width)][::-1]
    return Frames(bits, lengths, names)


def _cut_windows(frames: Frames, window: int, step: int) -> Frames:
    stream = frames.bits[np.arange(frames.shape[1]) < frames.lengths[:, None]]
    if window > len(stream):
        raise ValueError(f"window={window} is longer than the stream of {len(stream)} bits.")
    bits = sliding_window_view(stream, window)[::step]
    _check_bit_count(*bits.shape)
    return Frames(bits.copy(), np.full(len(bits), window), [f"t{k}" for k in range(window)])


def _check_bit_count(n_frames: int, n_bits: int) -> None:
    if n_frames * n_bits > MAX_BITS:
        raise ValueError(
            f"{n_frames} frames of {n_bits} bits are more than the limit of {MAX_BITS} bits in "
            "all. Pass fewer frames, or a larger step."
        )
