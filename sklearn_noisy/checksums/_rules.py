"""The three kinds of rule. Each gives every bit of a frame a key, and XORs the keys of the ones."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._chunks import chunks
from sklearn_noisy._polynomials import remainder, shifts
from sklearn_noisy.checksums._frames import Frames, by_length
from sklearn_noisy.checksums._layout import FrameLayout

Keys = NDArray[np.uint64]
_CHUNK_BITS = 2**15  # Their keys stay in the cache.


@dataclass(frozen=True)
class Rule(ABC):
    """An affine map from a frame's payload to its check."""

    kind: ClassVar[str]
    layout: FrameLayout
    xorout: int

    @abstractmethod
    def applies_to(self, length: int) -> bool:
        """Tell whether the rule gives a check for frames of this length."""

    @abstractmethod
    def keys(self, length: int) -> tuple[Keys, int]:
        """Return the key of each bit of a frame, and the check of a payload of zeros."""

    def compute(self, bits: NDArray[np.uint8]) -> Keys:
        """Return the check that each of these frames, of one length, should have."""
        keys, offset = self.keys(bits.shape[1])
        return xor_keys(bits, keys) ^ np.uint64(offset)

    def verify(self, frames: Frames) -> NDArray[np.bool_]:
        passes = np.zeros(len(frames), bool)
        for rows, bits in by_length(frames):
            if self.applies_to(bits.shape[1]):
                passes[rows] = self.compute(bits) == read_checks(self.layout, bits)
        return passes


@dataclass(frozen=True)
class Cyclic(Rule):
    """A rule whose keys follow from each other by multiplying by x, modulo a polynomial."""

    modulus: int

    @property
    def poly(self) -> int:
        """The polynomial without its top bit."""
        return self.modulus ^ 1 << self.layout.width

    def _shifted_keys(self, length: int, last_key: int) -> Keys:
        layout = self.layout
        message, keys = layout.message(length), np.zeros(length, np.uint64)
        keys[message[::-1]] = [*map(layout.as_check, shifts(last_key, self.modulus, len(message)))]
        return keys


@dataclass(frozen=True)
class CRC(Cyclic):
    """A cyclic redundancy check, with the parameters that catalogues give."""

    kind = "crc"
    init: int

    def applies_to(self, length: int) -> bool:
        return self.layout.fits(length)

    def keys(self, length: int) -> tuple[Keys, int]:
        register = remainder(self.init << len(self.layout.message(length)), self.modulus)
        return self._shifted_keys(length, self.poly), self.layout.as_check(register) ^ self.xorout


@dataclass(frozen=True)
class Digest(Cyclic):
    """An LFSR digest: the message times a key, modulo a polynomial. A CRC has the key x**width."""

    kind = "lfsr"
    length: int
    last_key: int  # of the message's last bit

    def applies_to(self, length: int) -> bool:
        return length == self.length

    def keys(self, length: int) -> tuple[Keys, int]:
        return self._shifted_keys(length, self.last_key), self.xorout


@dataclass(frozen=True)
class LinearMap(Rule):
    """Any keys at all."""

    kind = "linear"
    frame_keys: tuple[int, ...]

    def applies_to(self, length: int) -> bool:
        return length == len(self.frame_keys)

    def keys(self, length: int) -> tuple[Keys, int]:
        return np.array(self.frame_keys, np.uint64), self.xorout


def xor_keys(bits: NDArray[np.uint8], keys: Keys) -> Keys:
    """Return, for each row, the XOR of the keys of its ones."""
    sums = np.empty(len(bits), np.uint64)
    for rows in chunks(len(bits), _CHUNK_BITS // len(keys)):
        sums[rows] = np.bitwise_xor.reduce(bits[rows] * keys, axis=1)
    return sums


def read_checks(layout: FrameLayout, bits: NDArray[np.uint8]) -> Keys:
    """Return the checks that frames of one length carry."""
    place_values = np.uint64(1) << np.arange(layout.width, dtype=np.uint64)[::-1]
    return xor_keys(bits[:, layout.check(bits.shape[1])], place_values)
