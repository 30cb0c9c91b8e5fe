"""The result of `find_checksum`."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._catalogue import named_crcs
from sklearn_noisy.checksums._domain import Domain
from sklearn_noisy.checksums._evidence import Fit
from sklearn_noisy.checksums._frames import Frames, by_length, distinct
from sklearn_noisy.checksums._integers import Hex, to_bits
from sklearn_noisy.checksums._reading import read_frames
from sklearn_noisy.checksums._rules import CRC, Cyclic, Digest
from sklearn_noisy.checksums._wording import describe_rule, digest_steps, write_c

_MAX_LISTED = 10


class Checksum:
    """A check field and its rule, as `find_checksum` returns them.

    Printing it describes the rule, says how sure it is, and gives it as a function in C. Attributes
    that do not apply to its kind are None.

    Parameters
    ----------
    fit : object or None
        The rule and its evidence. Call `find_checksum` rather than make one.
    frames : Frames
        The frames that were searched.

    Attributes
    ----------
    kind : {"crc", "lfsr", "linear"} or None
        None if no linear rule fits.
    name : str
        The name of a catalogued CRC with these parameters.
    width : int
        The number of bits of the check.
    check : slice
        The bits of a frame that hold it, with any padding.
    byte_order : {"big", "little"}
        The order of its bytes in the frame.
    poly : int
        The polynomial in normal form, without its top bit.
    init : int
        The start value of a CRC's register. Frames of one length cannot tell it from `xorout`, so
        then it is a customary value that fits, or else 0.
    xorout : int
        What the result is XORed with.
    reflect_in, reflect_out : bool
        Whether each byte is read from its lowest bit, and whether the result is reversed.
    generator, key : int
        What a digest's key is XORed with when a 1 is shifted out, and the key of the first bit.
    matrix : ndarray of shape (width, n_payload_bits)
        For frames of the commonest length, the bits of the check, highest first, are
        ``(matrix @ payload + offset) % 2``. The payload is the frame without `check`.
    offset : ndarray of shape (width,)
        See `matrix`.
    exact : bool
        Whether the rule determines the check of every frame of that length.
    p_value : float
        The chance of so good a fit to frames without a rule, allowing for all that was tried.
    rejected : ndarray of int
        The places of the given frames that fail the check.

    Examples
    --------
    >>> from binascii import crc_hqx
    >>> from sklearn_noisy import find_checksum
    >>> payloads = [bytes([n, 7 * n, 255 - n * n]) for n in range(12)]
    >>> frames = [payload + crc_hqx(payload, 0).to_bytes(2) for payload in payloads]
    >>> frames[3] = b"noise"
    >>> checksum = find_checksum(frames)
    >>> checksum, checksum.rejected.tolist()
    (<Checksum: CRC-16/XMODEM>, [3])
    """

    def __init__(self, fit: Fit | None, frames: Frames) -> None:
        self.kind: str | None = None
        self.name: str | None = None
        self.width: int | None = None
        self.check: slice | None = None
        self.byte_order: str | None = None
        self.poly: int | None = None
        self.init: int | None = None
        self.xorout: int | None = None
        self.reflect_in: bool | None = None
        self.reflect_out: bool | None = None
        self.generator: int | None = None
        self.key: int | None = None
        self.matrix: NDArray[np.uint8] | None = None
        self.offset: NDArray[np.uint8] | None = None
        self.exact, self.p_value, self.rejected = False, 1.0, np.zeros(0, np.intp)
        self._domain = Domain(fit.rule, fit.good) if fit else None
        self._n_frames, self._n_distinct = len(frames), len(distinct(frames))
        if fit:
            self.p_value = math.exp(fit.log_p_value)
            self.rejected = np.flatnonzero(~self.verify(frames))
            self._length = next(by_length(fit.good))[1].shape[1]
            self._read_rule()

    def compute(self, payloads: Any) -> NDArray[np.uint64]:
        """Return the check of each payload, with a warning if some are only guesses.

        Parameters
        ----------
        payloads : Frames, or anything that `read_frames` takes
            Frames without their check field.

        Returns
        -------
        checks : ndarray of shape (n_payloads,)
            As numbers. `byte_order` says how they are written into a frame.
        """
        domain, payloads = self._require_rule(), read_frames(payloads)
        rule, size = domain.rule, domain.rule.layout.size
        checks, n_guesses = np.zeros(len(payloads), np.uint64), 0
        for rows, bits in by_length(payloads):
            if not rule.applies_to(length := bits.shape[1] + size):
                raise ValueError(
                    f"The rule does not apply to payload {rows[0]}, of {bits.shape[1]} bits. It "
                    f"was found on payloads of {self._length - size} bits, without their check."
                )
            bits = np.insert(bits, [rule.layout.start % length] * size, 0, axis=1)
            checks[rows] = rule.compute(bits)
            n_guesses += int(np.sum(~domain.determines(read_frames(bits))))
        if n_guesses:
            warnings.warn(
                f"The checks of {n_guesses} of {len(payloads)} payloads are guesses, as the frames "
                "that the rule was found on do not determine them.",
                stacklevel=2,
            )
        return checks

    def verify(self, frames: Any) -> NDArray[np.bool_]:
        """Tell which frames carry the check that the rule gives.

        Parameters
        ----------
        frames : Frames, or anything that `read_frames` takes
            Whole frames.

        Returns
        -------
        passes : ndarray of shape (n_frames,)
            False shows damage only where `determined` is true. Without a rule, no frame passes.
        """
        frames = read_frames(frames)
        return self._domain.rule.verify(frames) if self._domain else np.zeros(len(frames), bool)

    def determined(self, frames: Any) -> NDArray[np.bool_]:
        """Tell which frames the rule can judge.

        Parameters
        ----------
        frames : Frames, or anything that `read_frames` takes
            Whole frames.

        Returns
        -------
        is_known : ndarray of shape (n_frames,)
            False for a frame whose length or payload differs from the searched frames in a way
            that they do not settle.
        """
        frames = read_frames(frames)
        return self._domain.determines(frames) if self._domain else np.zeros(len(frames), bool)

    def to_c(self) -> str:
        """Write the rule as a function in C99.

        Returns
        -------
        source : str
            It defines ``checksum(frame, n_bits)``, which takes a whole frame and returns the check
            that the frame should have.
        """
        return write_c(self._require_rule().rule, self._length)

    def __repr__(self) -> str:
        kind = f"{self.kind}, {self.width} bits" if self.kind else "no linear rule"
        return f"<Checksum: {self.name or kind}>"

    def __str__(self) -> str:
        if self._domain is None:
            return (
                f"No linear rule is shown by these {self._n_distinct} distinct frames. The check "
                "may be a sum with carries, or lie elsewhere, or need more varied frames."
            )
        lines = describe_rule(self._domain, self._length, self.name)
        n_passing = self._n_frames - len(self.rejected)
        p_value = f"p = {self.p_value:.0e}" if self.p_value else "p < 1e-300"
        lines.append(f"{n_passing} of {self._n_frames} frames pass ({p_value}).")
        if len(self.rejected):
            places = ", ".join(map(str, self.rejected[:_MAX_LISTED]))
            places += " and more" * (len(self.rejected) > _MAX_LISTED)
            lines.append(f"Rejected, counting from 0: {places}.")
        return "\n".join([*lines, "", self.to_c()])

    def _require_rule(self) -> Domain:
        if self._domain is None:
            raise ValueError("No rule was found, so there is no check to compute.")
        return self._domain

    def _read_rule(self) -> None:
        domain = self._require_rule()
        rule, layout = domain.rule, domain.rule.layout
        keys, offset = rule.keys(self._length)
        self.kind, self.width, self.xorout = rule.kind, layout.width, Hex(rule.xorout)
        self.check = slice(layout.start, layout.start + layout.size or None)
        self.byte_order = "little" if layout.little_endian else "big"
        self.matrix = to_bits(keys[layout.payload(self._length)].tolist(), layout.width).T
        self.offset = to_bits([offset], layout.width)[0]
        self.exact = not domain.count_unknown(self._length)
        if isinstance(rule, Cyclic):
            self.poly = Hex(rule.poly)
            self.reflect_in, self.reflect_out = layout.reflect_in, layout.reflect_out
        if isinstance(rule, Digest):
            self.generator, self.key = map(Hex, digest_steps(rule))
        if isinstance(rule, CRC):
            self.init = Hex(rule.init)
            names = {(entry.init, entry.xorout): entry.name for entry in named_crcs(rule)}
            self.name = names.get((rule.init, rule.xorout))
