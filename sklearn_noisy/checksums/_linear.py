"""Fitting any linear map to all bits of a check at once, when some frames may be damaged."""

import random
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._gf2 import Span, to_integers
from sklearn_noisy.checksums._layout import Layout
from sklearn_noisy.checksums._rules import LinearMap, read_checks

_MAX_STALLS = 3  # Retries from a set of trusted frames, before starting afresh.


class Solution(NamedTuple):
    """The outcome of one elimination. Frames are given by their places."""

    span: Span
    basis: list[int]  # the frames that the rule was solved from
    agreeing: list[int]  # the others that it predicts
    confirmed: list[int]  # the members of the basis that those predictions rest on


class LinearSystem:
    """The equations of frames of one length: a 1 and the payload, then the check."""

    def __init__(self, bits: NDArray[np.uint8], layout: Layout) -> None:
        self.layout, self.length = layout, bits.shape[1]
        payloads = bits[:, layout.payload(self.length)]
        # The 1 in front takes the constant term, and the bits that never vary then get no key.
        self._equations = to_integers(np.insert(payloads, 0, 1, axis=1))
        self._checks = read_checks(layout, bits).tolist()
        self._n_unknowns = payloads.shape[1] + 1

    def solve(self, order: Iterable[int]) -> Solution:
        """Solve from the first independent frames in `order`, and test the others."""
        width, n_marks = self.layout.width, min(self._n_unknowns, len(self._checks))
        span, used = Span(n_tags=width + n_marks), 0
        basis: list[int] = []
        agreeing: list[int] = []
        for frame in order:
            # The lowest bits mark which frames of the basis have gone into a row.
            rest = span.reduce((self._equations[frame] << width | self._checks[frame]) << n_marks)
            if rest >> span.n_tags:
                span.add(rest | 1 << len(basis))
                basis.append(frame)
            elif not rest >> n_marks:
                agreeing.append(frame)
                used |= rest
        return Solution(span, basis, agreeing, [f for k, f in enumerate(basis) if used >> k & 1])

    def search(self, n_tries: int, trusted: list[int], rng: random.Random) -> Solution:
        """Return the solution with which most frames agree.

        A frame that agrees vouches for the part of the basis that predicted it, since a damaged
        frame there would have spoilt the prediction. The next try starts from those frames, as the
        first does from `trusted`.
        """
        frames = range(len(self._checks))
        n_sampled = min(len(frames), 3 * self._n_unknowns + 64)  # Plenty to outvote the damaged.
        sample = [*dict.fromkeys(trusted + rng.sample(frames, n_sampled))][:n_sampled]
        best = current = self.solve(sample)
        n_stalls = 0
        for _ in range(n_tries - 1):
            if len(best.agreeing) + len(best.basis) == n_sampled:
                break
            trusted = current.agreeing + current.confirmed if n_stalls < _MAX_STALLS else []
            rng.shuffle(trusted)
            trial = self.solve(dict.fromkeys(trusted + rng.sample(sample, n_sampled)))
            if not trusted or len(trial.agreeing) > len(current.agreeing):
                current, n_stalls = trial, 0
            else:
                n_stalls += 1
            best = max(best, current, key=lambda solution: len(solution.agreeing))
        if n_sampled == len(frames) or 4 * len(best.agreeing) < n_sampled:
            return best
        return self.solve(dict.fromkeys([*best.agreeing, *best.confirmed, *frames]))

    def rule(self, solution: Solution) -> LinearMap:
        """Read off the keys. Bits that the frames leave open get the key 0."""
        n_tags, width = solution.span.n_tags, self.layout.width
        unknowns = [0] * self._n_unknowns
        for pivot, row in solution.span.reduced_rows().items():
            unknowns[n_tags - 1 - pivot] = row % (1 << n_tags) >> n_tags - width
        keys = np.zeros(self.length, np.uint64)
        keys[self.layout.payload(self.length)] = unknowns[1:]
        return LinearMap(self.layout, unknowns[0], tuple(keys.tolist()))
