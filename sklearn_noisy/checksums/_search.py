"""The search over layouts and kinds of rule."""

import math
import random
from collections.abc import Iterator

import numpy as np

from sklearn_noisy.checksums._candidates import (
    USUAL_WIDTHS,
    Priors,
    candidate_layouts,
    linear_layouts,
)
from sklearn_noisy.checksums._cyclic import propose_crcs, propose_digests
from sklearn_noisy.checksums._evidence import MOST, Fit, is_oddly_placed, judge_cyclic, judge_linear
from sklearn_noisy.checksums._frames import Frames, by_length
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.checksums._layout import FrameLayout
from sklearn_noisy.checksums._linear import LinearSystem
from sklearn_noisy.checksums._rules import Rule
from sklearn_noisy.checksums._span import affine_span
from sklearn_noisy.checksums._sums import is_outdone_by_sum

MAX_LINEAR_BITS = 2**11
_LONG_FRAME_BITS = 2**10  # Beyond this, every draw in every layout would take seconds.
_N_SAMPLED = 48  # The frames from which polynomials are drawn. All frames then judge them.
# One draw is enough for undamaged frames. With a third damaged, 22 all fail once in a thousand.
_DRAWS = (1, 5, 16)
_DRAWS_IF_LINEAR = 3  # A damaged frame may have gone into a linear map, and so pass it.
# Eliminations for each draw and field. Without a given field, ten or more fields divide the time.
_TRIES_IF_GUESSED, _TRIES_IF_GIVEN = 4, 40
_LINEAR_WORK = 1e6  # Row operations for one field in one pass: a tenth of a second at most.
_CERTAIN = math.log(1e-12)  # A fit this good ends the search, even if some frames fail it.
_MAX_EXCESS = 6  # The degree of a chance factor that few frames may share beside the polynomial.
# One relation can be solved for several fields. A less likely one counts for this fraction.
_OTHER_FIELD = 3 / 4
_N_KINDS = 3  # CRCs, digests and linear maps have equal parts of the prior.


class RuleSearch:
    """Tries rules on some distinct frames, and keeps the best one that is significant."""

    def __init__(
        self, frames: Frames, field: tuple[int, int] | None, alpha: float, rng: random.Random
    ) -> None:
        self._best: Fit | None = None
        self._frames, self._of_one_length = frames, _of_commonest_length(frames)
        self._field, (self._usual, unusual) = field, candidate_layouts(frames, field)
        self._layouts = self._usual | unusual
        self._alpha, self._rng = alpha, rng
        self._judged: set[Rule] = set()
        self._trusted: list[int] = []  # the frames that the best linear map has confirmed

    def run(self) -> Fit | None:
        """Try what is cheap and likely first, and stop as soon as a rule is beyond doubt."""
        few, more, most = _DRAWS
        for layouts, n_draws in (self._usual, few), (self._usual, more), (self._layouts, few):
            for fit in self._cyclic_fits(self._frames, layouts, n_draws, max_excess=0):
                self._offer(fit)
                if self._is_ordinary_crc():
                    return self._best
            if self._is_settled():
                return self._polish()
        for n_linear_draws, n_cyclic_draws in (few, more), (more, most):
            self._try_linear(n_linear_draws)
            if self._is_settled() and self._count_passing() == len(self._of_one_length):
                return self._polish()
            self._try_cyclic(self._frames, n_cyclic_draws)
            if self._is_settled():
                return self._polish()
        self._try_linear(most)
        return self._polish()

    def _polish(self) -> Fit | None:
        """Look for a better rule among the frames that pass, where no draw is spoilt by damage."""
        if self._best is None:
            return None
        is_linear = self._best.rule.kind == "linear"
        self._try_cyclic(self._best.good, _DRAWS_IF_LINEAR if is_linear else 1)
        if not is_linear and self._could_linear_map_pass_more(self._best.rule):
            self._field = self._best.rule.layout[:2]
            self._try_linear(n_draws=1)
        return self._best

    def _try_cyclic(self, pool: Frames, n_draws: int) -> None:
        for fit in self._cyclic_fits(pool, self._layouts, n_draws, _MAX_EXCESS):
            self._offer(fit)

    def _cyclic_fits(
        self, pool: Frames, layouts: Priors, n_draws: int, max_excess: int
    ) -> Iterator[Fit | None]:
        """Draw CRCs and digests from `pool` in each layout, and judge each new one."""
        for propose, drawn, judges in (
            (propose_crcs, pool, self._frames),
            (propose_digests, _of_commonest_length(pool), self._of_one_length),
        ):
            sample = drawn[self._rng.sample(range(len(drawn)), min(len(drawn), _N_SAMPLED))]
            groups = [bits for _, bits in by_length(sample)]
            for layout, log_prior in layouts.items():
                n_here = self._count_draws(layout, n_draws, is_digest=propose is propose_digests)
                if not n_here:
                    continue
                for rule in propose(groups, layout, n_here, max_excess, self._rng):
                    if rule not in self._judged and self._could_win(rule):
                        self._judged.add(rule)
                        yield judge_cyclic(rule, judges, log_prior - math.log(_N_KINDS))

    def _count_draws(self, layout: FrameLayout, n_draws: int, is_digest: bool) -> int:
        """Spare the unlikely layouts of long frames, as a draw costs the square of the length."""
        is_long = self._of_one_length.shape[1] > _LONG_FRAME_BITS and self._field is None
        is_usual = layout.width == layout.size in USUAL_WIDTHS
        if is_digest:
            return n_draws * (is_usual and not is_long)
        is_last = layout.width == layout.size == -layout.start and not layout.skip
        if not is_long or (is_last and layout.size % 8 == 0):
            return n_draws
        return int(n_draws == 1 or is_usual)

    def _try_linear(self, n_draws: int) -> None:
        """Fit any linear map, in the given field or in the usual ones."""
        n_frames, length = self._of_one_length.shape
        if length > MAX_LINEAR_BITS:
            return
        work = min(n_frames, 3 * length) * min(n_frames, length) / 2
        per_draw = _TRIES_IF_GUESSED if self._field is None else _TRIES_IF_GIVEN
        n_tries = int(min(_LINEAR_WORK / work, n_draws * per_draw))
        fields = list(enumerate(linear_layouts(length, self._field)))
        wins = [place for place, layout in fields if self._fit_linear(layout, place, n_tries)]
        # The frames that a part of the check has confirmed may solve a likelier field.
        for place, layout in fields[: max(wins, default=0)]:
            self._fit_linear(layout, place, n_tries)

    def _fit_linear(self, layout: FrameLayout, place: int, n_tries: int) -> bool:
        """Solve for the field with this place in the order, and tell whether it is the new best."""
        frames, system = self._of_one_length, LinearSystem(self._of_one_length.bits, layout)
        if not self._trusted:  # Without a sign of a linear rule, unlikely fields get fewer tries.
            n_tries //= 1 + place
        elimination = system.search(n_tries, self._trusted, self._rng)
        log_prior = -math.log(_N_KINDS * (place + 1) * (place + 2))  # These add up to 1.
        fit = judge_linear(system, elimination, frames, log_prior, is_guess=self._field is None)
        if fit and self._best and not _overlap(layout, self._best.rule.layout, system.length):
            fit = fit._replace(score=fit.score * _OTHER_FIELD)
        self._offer(fit)
        if is_best := fit is not None and fit is self._best:
            self._trusted = elimination.agreeing + elimination.confirmed
        return is_best

    def _could_win(self, rule: Rule) -> bool:
        """Tell whether a rule would beat the best if every frame passed it."""
        most = rule.layout.width * (len(self._frames) + 1) * math.log(2)
        return self._best is None or -most < self._best.score

    def _could_linear_map_pass_more(self, rule: Rule) -> bool:
        """Tell whether the frames that pass a cyclic rule leave room for another linear map."""
        frames = self._of_one_length
        passes = rule.verify(frames)
        if 2 * passes.sum() <= len(frames):
            return True
        if passes.all() or frames.shape[1] > MAX_LINEAR_BITS:
            return False
        payloads = frames.bits[:, rule.layout.payload(frames.shape[1])]
        good, failing = to_integers(payloads[passes]), to_integers(payloads[~passes])
        span = affine_span(good)
        return any(payload ^ good[0] not in span for payload in failing)

    def _count_passing(self) -> int:
        return self._best.n_passing if self._best else 0

    def _offer(self, fit: Fit | None) -> None:
        if fit is None:
            return
        n_judged = len(self._frames if fit.rule.kind == "crc" else self._of_one_length)
        needed = min(math.log(self._alpha), _CERTAIN if fit.n_passing < MOST * n_judged else 0)
        is_better = self._best is None or fit.score < self._best.score
        if (
            is_better
            and fit.log_p_value <= needed
            and not is_outdone_by_sum(fit.rule, self._of_one_length)
        ):
            self._best = fit

    def _is_settled(self) -> bool:
        """Tell whether the best rule is certain, and not just that of one length among many."""
        if self._best is None or self._best.log_p_value >= _CERTAIN:
            return False
        return len(self._frames) < 2 * self._best.n_passing or len(self._frames) == len(
            self._of_one_length
        )

    def _is_ordinary_crc(self) -> bool:
        """Tell whether the best rule is a CRC of a usual width and place that all frames pass."""
        best = self._best
        if best is None or best.rule.kind != "crc" or best.n_passing < len(self._frames):
            return False
        layout = best.rule.layout
        return layout.width in USUAL_WIDTHS and not is_oddly_placed(layout, self._frames)


def _overlap(first: FrameLayout, second: FrameLayout, length: int) -> bool:
    return bool(np.isin(first.field(length), second.field(length)).any())


def _of_commonest_length(frames: Frames) -> Frames:
    return frames[next(by_length(frames))[0]]
