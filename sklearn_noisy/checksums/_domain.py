"""How far beyond the frames that it was found on a rule can be trusted."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._cyclic import first_varying_byte, settles_length, usual_form
from sklearn_noisy.checksums._frames import Frames, by_length, stand_alone
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.checksums._rules import CRC, Cyclic, Rule
from sklearn_noisy.checksums._span import affine_span


class Domain:
    """A rule in its customary form, and the frames whose check it determines.

    Any linear rule determines the XOR of an odd number of `good` frames. A cyclic one also
    determines the keys of the bytes over which its shifts have been seen to run.
    """

    def __init__(self, rule: Rule, good: Frames) -> None:
        self.rule, self._good = rule, good
        self._start = first_varying_byte(good, rule.layout.skip)
        if isinstance(rule, CRC) and (usual := usual_form(rule, good)):
            self.rule, skip = usual, usual.layout.skip
            # A customary init shows where the message starts, unless it is 0 and so is that byte.
            if usual.layout.width >= 8 and (usual.init or good.bits[0, skip : skip + 8].any()):
                self._start = skip

    def determines(self, frames: Frames) -> NDArray[np.bool_]:
        known = np.zeros(len(frames), bool)
        for rows, bits in by_length(frames):
            if self.covers_length(length := bits.shape[1]):
                positions = self._open_positions(length)
                if not len(positions):
                    known[rows] = True
                    continue
                examples = self._examples(length, positions)
                span, words = affine_span(examples), to_integers(bits[:, positions])
                known[rows] = [word ^ examples[0] in span for word in words]
        return known

    def covers_length(self, length: int) -> bool:
        if not self.rule.applies_to(length):
            return False
        lengths = np.unique(self._good.lengths).tolist()
        return not isinstance(self.rule, CRC) or settles_length(self.rule, lengths, length)

    def count_unknown(self, length: int) -> int:
        """Return the number of keys that remain to be learnt."""
        positions = self._open_positions(length)
        return len(positions) - len(affine_span(self._examples(length, positions)))

    def _open_positions(self, length: int) -> NDArray[np.intp]:
        """Return the payload's bits whose keys do not follow from the form of the rule."""
        layout = self.rule.layout
        is_open, message = np.zeros(length, bool), layout.message(length)
        is_open[layout.payload(length)] = True
        if isinstance(self.rule, CRC) and self.rule.poly != 1:
            is_open[message[message >= self._start]] = False
            if not layout.covers_rest:
                is_open[layout.start % length :] = False
        elif isinstance(self.rule, Cyclic):  # These often start afresh at some byte.
            varying = np.flatnonzero(np.ptp(self._good.bits[:, :length], axis=0))
            is_open[message[np.isin(message // 8, varying // 8)]] = False
        return np.flatnonzero(is_open)

    def _examples(self, length: int, positions: NDArray[np.intp]) -> list[int]:
        """Return some bits of the good frames, cut or filled up to a length.

        A frame with a damaged header passes a cyclic rule that leaves the header out. So a few
        frames that each differ from all others in some bit do not show that this bit is left out.
        """
        bits = self._good.bits[:, :length]
        bits = np.pad(bits, ((0, 0), (0, length - bits.shape[1])))[:, positions]
        return to_integers(bits[~stand_alone(bits)] if isinstance(self.rule, Cyclic) else bits)
