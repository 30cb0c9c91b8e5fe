"""Where a check lies in a frame and what it covers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._integers import reflect

MAX_WIDTH = 64


class FrameLayout(NamedTuple):
    """The field of a check, and the message that it covers. Positions count bits."""

    start: int  # of the field; negative if counted from the end of the frame
    size: int
    width: int  # of the check, which padding may fill up to the size of its field
    lead: int = 0  # the padding above the check
    skip: int = 0  # the bits before the message
    covers_rest: bool = False  # whether the message goes on after the field
    little_endian: bool = False
    reflect_in: bool = False  # whether each byte of the message is read from its lowest bit
    reflect_out: bool = False  # whether the check's lowest bit is the highest power of x

    def fits(self, length: int) -> bool:
        """Tell whether a frame of this length has room for the field and for a message."""
        start = self.start + length * (self.start < 0)
        rest = length - start - self.size
        n_message = start - self.skip + rest * self.covers_rest
        is_whole_bytes = not (start % 8 or (self.covers_rest and (self.size % 8 or length % 8)))
        return start >= self.skip and rest >= 0 < n_message and is_whole_bytes >= self.reflect_in

    def field(self, length: int) -> NDArray[np.intp]:
        return self.start % length + np.arange(self.size)

    def payload(self, length: int) -> NDArray[np.intp]:
        """Return the positions outside the field."""
        start = self.start % length
        return np.concatenate([np.arange(start), np.arange(start + self.size, length)])

    def check(self, length: int) -> NDArray[np.intp]:
        """Return the positions of the check's value, its highest bit first."""
        field = self.field(length)
        field = field.reshape(-1, 8)[::-1].ravel() if self.little_endian else field
        return field[self.lead : self.lead + self.width]

    def message(self, length: int) -> NDArray[np.intp]:
        """Return the positions that are covered, in the order in which they are processed."""
        stop = None if self.covers_rest else self.start % length
        covered = self.payload(length)[self.skip : stop]
        return covered ^ 7 if self.reflect_in else covered

    def as_check(self, value: int) -> int:
        """Turn a polynomial into the value of a check, or back."""
        return reflect(value, self.width) if self.reflect_out else value

    def codeword(self, length: int) -> NDArray[np.intp]:
        """Return the positions of the message and the check, the highest power of x first."""
        check = self.check(length)
        return np.concatenate([self.message(length), check[::-1] if self.reflect_out else check])
