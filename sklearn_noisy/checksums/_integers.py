"""Rows of bits as Python integers, which solve small problems with no wait for a compiler."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


class Hex(int):
    """An integer that prints in hexadecimal."""

    def __repr__(self) -> str:
        return hex(self)


def to_integers(bits: NDArray) -> list[int]:
    """Read each row of bits as a number, with the first bit highest."""
    padding, rows = -bits.shape[1] % 8, np.packbits(bits, axis=1)
    octets, size = rows.tobytes(), rows.shape[1]
    return [int.from_bytes(octets[k * size : (k + 1) * size]) >> padding for k in range(len(rows))]


def to_bits(numbers: Iterable[int], width: int) -> NDArray[np.uint8]:
    """Undo `to_integers`."""
    n_bytes = width // 8 + 1
    octets = np.frombuffer(b"".join(number.to_bytes(n_bytes) for number in numbers), np.uint8)
    return np.unpackbits(octets.reshape(-1, n_bytes), axis=1)[:, 8 * n_bytes - width :]


def to_mask(places: Iterable[int], width: int) -> int:
    """Return the number for a row of `width` bits that has its ones at these places."""
    return sum(1 << width - 1 - place for place in places)


def reflect(value: int, width: int) -> int:
    """Reverse the order of `width` bits."""
    return int(f"{value:0{width}b}"[::-1], 2)
