"""`find_checksum` and the checks of its arguments."""

import random
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.checksums._checksum import Checksum
from sklearn_noisy.checksums._frames import by_length, distinct
from sklearn_noisy.checksums._layout import MAX_WIDTH
from sklearn_noisy.checksums._reading import read_frames
from sklearn_noisy.checksums._search import RuleSearch

MAX_FRAME_BITS = 2**15


@validate_params(
    {"alpha": [Interval(Real, 0, 1, closed="right")], "random_state": ["random_state"]},
    prefer_skip_nested_validation=True,
)
def find_checksum(
    frames: Any, *, check: Any = None, alpha: float = 0.01, random_state: Any = 0
) -> Checksum:
    """Find the check field of captured frames, and the linear rule that fills it.

    The rule is a CRC, an LFSR digest, or any other map that is linear over GF(2). Up to about a
    third of the frames may be damaged. Repeated frames count once.

    Parameters
    ----------
    frames : Frames, or anything that `read_frames` takes
        Frames of up to 32768 bits. A CRC is found over frames of several lengths, and any other
        rule over those of the commonest length.
    check : int, slice or (start, stop), default=None
        The check field, of up to 64 bits: how many bits it takes at the end of the frame, or the
        range of its bits, as in ``slice(8, 16)`` for the second byte. By default it is sought.
    alpha : float, default=0.01
        The greatest chance of reporting a rule for frames that have none.
    random_state : int, RandomState instance or None, default=0
        Seeds the choice of frames to solve from.

    Returns
    -------
    checksum : Checksum
        Its `kind` is None if no rule fits. Print it for a description and a function in C.

    Examples
    --------
    >>> import zlib
    >>> from sklearn_noisy import find_checksum
    >>> payloads = [b"north", b"south", b"east", b"west", b"up", b"down"]
    >>> checksum = find_checksum([p + zlib.crc32(p).to_bytes(4, "little") for p in payloads])
    >>> checksum.name, checksum.poly
    ('CRC-32/ISO-HDLC', 0x4c11db7)
    >>> int(checksum.compute([b"sideways"])[0]) == zlib.crc32(b"sideways")
    True
    """
    frames = read_frames(frames)
    if frames.shape[1] > MAX_FRAME_BITS:
        raise ValueError(
            f"A frame has {frames.shape[1]} bits, but the limit is {MAX_FRAME_BITS}. If this is a "
            "stream, cut it into frames with the window of read_frames."
        )
    unique = distinct(frames)
    field = None if check is None else _check_field(check, next(by_length(unique))[1].shape[1])
    rng = random.Random(int(check_random_state(random_state).randint(2**31)))
    return Checksum(RuleSearch(unique, field, alpha, rng).run(), frames)


def _check_field(check: Any, length: int) -> tuple[int, int]:
    """Return the start and size of a given field. Near the end, it counts from there."""
    if isinstance(check, Integral):
        check = slice(length - abs(int(check)), length)
    elif isinstance(check, tuple) and len(check) == 2:
        check = slice(*check)
    if isinstance(check, slice):
        is_inside = all(abs(end or 0) <= length for end in (check.start, check.stop))
        bits = list(range(length)[check]) if is_inside else []
    else:
        bits = np.arange(length)[check].tolist()
    if not 0 < len(bits) <= min(MAX_WIDTH, length - 1) or np.any(np.diff(bits) != 1):
        raise ValueError(
            f"check must pick 1 to {MAX_WIDTH} adjacent bits of a frame of {length}, and leave a "
            f"payload, but it is {check!r}."
        )
    is_near_end = bits[0] > length - 1 - bits[-1]
    return bits[0] - length * is_near_end, len(bits)
