"""Fitting any linear map to all bits of a check at once, when some frames may be damaged."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import walsh_hadamard
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.checksums._layout import FrameLayout
from sklearn_noisy.checksums._rules import LinearMap, read_checks
from sklearn_noisy.checksums._span import Span

_MAX_STALLS = 3  # Retries from a set of trusted frames, before starting afresh.
_FAR_MORE = 3  # times the frames that would agree by chance, before they vouch for others
_MAX_SPECTRUM_BITS = 14  # The transform of so many check bits costs about as much as one solve.
_LOG_FALSE_ALARM = math.log(1e-3)  # that one solve marks frames as damaged by chance
_MAX_TESTS = 8  # XORs of check bits. Each shows half of the damaged frames.


class Elimination(NamedTuple):
    """The outcome of one elimination. Frames are given by their places."""

    span: Span
    basis: list[int]  # the frames that the rule was solved from
    agreeing: list[int]  # the others that it predicts
    confirmed: list[int]  # the members of the basis that those predictions rest on
    residuals: dict[int, int]  # for each frame outside the basis, its check XOR the prediction


class LinearSystem:
    """The equations of frames of one length: a 1 and the payload, then the check."""

    def __init__(self, bits: NDArray[np.uint8], layout: FrameLayout) -> None:
        self.layout, self.length = layout, bits.shape[1]
        payloads = bits[:, layout.payload(self.length)]
        # The 1 in front takes the constant term, and the bits that never vary then get no key.
        self._equations = to_integers(np.insert(payloads, 0, 1, axis=1))
        self._checks = read_checks(layout, bits).tolist()
        self._n_unknowns = payloads.shape[1] + 1

    def solve(self, order: Iterable[int]) -> Elimination:
        """Solve from the first independent frames in `order`, and test the others."""
        width, n_marks = self.layout.width, min(self._n_unknowns, len(self._checks))
        span, used = Span(n_tags=width + n_marks), 0
        basis: list[int] = []
        residuals: dict[int, int] = {}
        for frame in order:
            # The lowest bits mark which frames of the basis have gone into a row.
            rest = span.reduce((self._equations[frame] << width | self._checks[frame]) << n_marks)
            if rest >> span.n_tags:
                span.add(rest | 1 << len(basis))
                basis.append(frame)
            else:
                residuals[frame] = rest >> n_marks
                used |= 0 if residuals[frame] else rest
        agreeing = [frame for frame, residual in residuals.items() if not residual]
        confirmed = [frame for k, frame in enumerate(basis) if used >> k & 1]
        return Elimination(span, basis, agreeing, confirmed, residuals)

    def search(self, n_tries: int, trusted: list[int], rng: random.Random) -> Elimination:
        """Return the elimination with which most frames agree.

        A frame that agrees vouches for the part of the basis that predicted it, since a damaged
        frame there would have spoilt the prediction. The next try starts from those frames, as the
        first does from `trusted`. Frames that seem damaged come last.
        """
        frames = range(len(self._checks))
        n_sampled = min(len(frames), 3 * self._n_unknowns + 64)  # Plenty to outvote the damaged.
        trusted = trusted[: 2 * self._n_unknowns]  # Leave room for frames that can refute them.
        sample = [*dict.fromkeys(trusted + rng.sample(frames, n_sampled))][:n_sampled]
        best = current = trial = self.solve(sample)
        n_stalls, width = 0, self.layout.width
        damaged: set[int] = set()
        while len(best.agreeing) + len(best.basis) < n_sampled:
            shown = _seem_damaged(trial.residuals, width) - damaged
            damaged |= shown
            by_chance = len(current.residuals) / 2**width
            goes_on = n_stalls < _MAX_STALLS and len(current.agreeing) > _FAR_MORE * by_chance
            if not shown or 2 * len(damaged) > n_sampled:  # Progress earns another try.
                n_tries -= 1
            if n_tries <= 0:
                break
            trusted = current.agreeing + current.confirmed if goes_on else []
            rng.shuffle(trusted)
            order = dict.fromkeys(
                _rival(current) * goes_on + trusted + rng.sample(sample, n_sampled)
            )
            trial = self.solve(sorted(order, key=damaged.__contains__))
            if not trusted or len(trial.agreeing) > len(current.agreeing):
                current, n_stalls = trial, 0
            else:
                n_stalls += 1
            best = max(best, current, key=lambda elimination: len(elimination.agreeing))
        if n_sampled == len(frames) or 4 * len(best.agreeing) < n_sampled:
            return best
        return self.solve(dict.fromkeys([*best.agreeing, *best.confirmed, *frames]))

    def rule(self, elimination: Elimination) -> LinearMap:
        """Read off the keys. Bits that the frames leave open get the key 0."""
        n_tags, width = elimination.span.n_tags, self.layout.width
        unknowns = [0] * self._n_unknowns
        for pivot, row in elimination.span.reduced_rows().items():
            unknowns[n_tags - 1 - pivot] = row % (1 << n_tags) >> n_tags - width
        keys = np.zeros(self.length, np.uint64)
        keys[self.layout.payload(self.length)] = unknowns[1:]
        return LinearMap(self.layout, unknowns[0], tuple(keys.tolist()))


def _rival(elimination: Elimination) -> list[int]:
    """Return one of the frames that fail alike, if they are about as many as those that agree.

    A damaged frame in the basis causes that, and stays confirmed if others have the same damage.
    """
    for residual, count in Counter(filter(None, elimination.residuals.values())).most_common(1):
        if 2 * count > max(2, len(elimination.agreeing)):
            return [next(frame for frame, r in elimination.residuals.items() if r == residual)]
    return []


def _seem_damaged(residuals: dict[int, int], width: int) -> set[int]:
    """Return the frames that fail an XOR of check bits which most frames pass.

    A few damaged frames in the basis spoil the whole check, but not an XOR of its bits in which
    their errors cancel. The Walsh-Hadamard transform of the residuals tests all XORs at once.
    """
    n_frames, n_bits = len(residuals), min(width, _MAX_SPECTRUM_BITS)
    least_excess = math.sqrt(2 * n_frames * (n_bits * math.log(2) - _LOG_FALSE_ALARM))  # Hoeffding
    if least_excess >= n_frames:
        return set()
    values = np.array([residual % 2**n_bits for residual in residuals.values()])
    excess = np.bincount(values, minlength=2**n_bits)
    walsh_hadamard(excess)  # For each XOR, the frames that pass it less those that fail it.
    tests = np.flatnonzero((excess > least_excess) & (excess < n_frames))
    tests = tests[np.argsort(-excess[tests], kind="stable")[:_MAX_TESTS]]
    fails = (np.bitwise_count(values[:, None] & tests) % 2).any(axis=1)
    return set(itertools.compress(residuals, fails))
