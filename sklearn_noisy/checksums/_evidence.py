"""How well distinct frames support a rule.

Real frames are far from random: counters, identifiers and copied fields all obey linear relations.
So the count of confirming frames, and the chance of each, are taken from what really varies.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._polynomials import degree, gcd
from sklearn_noisy.checksums._catalogue import named_crcs
from sklearn_noisy.checksums._cyclic import count_mere_shifts
from sklearn_noisy.checksums._frames import Frames, by_length, stand_alone
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.checksums._layout import FrameLayout
from sklearn_noisy.checksums._linear import Elimination, LinearSystem
from sklearn_noisy.checksums._rules import CRC, Cyclic, Digest, Keys, Rule, read_checks
from sklearn_noisy.checksums._span import affine_span
from sklearn_noisy.search import log_choose

_LOG_2 = math.log(2)
_AMPLE_RANK = 128  # More independent frames than this would change no decision.
_COUNTER_BITS, _SPARSE = 12, 16  # A counter takes more than one in 16 of its few patterns.
_FEW_FAILING = 0.1  # of the frames. The carries of a counter or a sum would spoil more.
# Some rule fits about half of the values of a counter with a stride, or of a sum with carries. A
# linear map must pass this fraction of the frames, and a cyclic rule that does not must be certain.
MOST = 0.6
# Among payloads that lie within a few bits of each other, a linear map fits most values of a
# Fletcher or Adler sum. It did so for up to 5 frames a key, in captures of slow readings.
_CLOSE_BITS, _FRAMES_A_KEY = 3, 8
_N_COMPARED = 200  # payloads, each with all the others
_RANK_SLACK = 2  # The rank of random checks seldom falls short of its limit by more.
# Frames of constant parity also fit their CRC times x + 1, one bit wider, and a CRC can be shifted
# into a constant trailer. So many more bits of evidence are asked of a field in such a place.
_ODD_PLACE_BITS = 16


class Fit(NamedTuple):
    """A rule with its evidence."""

    rule: Rule
    good: Frames  # the distinct frames that bear it out
    n_passing: int
    log_p_value: float
    score: float  # by which rules are compared, lowest first: about the log of their likelihood


def judge_cyclic(rule: Cyclic, frames: Frames, log_prior: float) -> Fit | None:
    """Weigh a CRC or a digest. One frame goes to fix each of its parameters."""
    layout, width, good = rule.layout, rule.layout.width, frames[rule.verify(frames)]
    if 3 * len(good) < len(frames):
        return None
    checks = np.concatenate([read_checks(layout, bits) for _, bits in by_length(good)])
    is_named = isinstance(rule, CRC) and bool(named_crcs(rule))
    n_varying = int(np.bitwise_or.reduce(checks ^ checks[0])).bit_count()
    rank = _message_rank(good, layout)
    if (2 * n_varying <= width and not is_named) or _fits_copies(rule, rank):
        return None  # A field that is merely copied fits such a rule.
    if width < 8 and _is_dense(rank, len(good)) and len(good) < (1 - _FEW_FAILING) * len(frames):
        return None  # A counter's stride is a multiple of some short polynomial, between carries.

    check_rank = len(affine_span(checks.tolist(), width))
    n_random_bits = width if check_rank >= min(width, rank - 1) - _RANK_SLACK else check_rank
    n_parameters = 2 + (isinstance(rule, Digest) or np.ptp(good.lengths) > 0)
    n_confirming = sum(map(len, _distinct_messages(good, layout))) - n_parameters
    log_chance = n_confirming * _log_guess(checks, n_random_bits)
    log_chance += log_choose(len(frames), len(good)) - log_prior
    # Any linear map passes the XOR of frames that it passes, so only independent ones show a form.
    n_telling = rank - (count_mere_shifts(rule, good) if isinstance(rule, Digest) else 0)
    log_form = (n_parameters - n_telling) * n_random_bits * _LOG_2 - log_prior
    log_form += log_choose(_message_rank(frames, layout), rank)

    # One relation fits several fields. Checks that are equal by luck must not choose among them.
    # Nor must a rule win by leaving out constant bits, and so passing the frames damaged there.
    n_doubtful = _count_alone_outside(good, layout) if len(good) < len(frames) else 0
    # Nor must a part of a check win because only that part is within the slack.
    n_shown_bits = min(width, check_rank + _RANK_SLACK) if rank > width else n_random_bits
    score = (n_confirming - n_doubtful) * _log_guess(checks, n_shown_bits, n_sigmas=3)
    score += log_choose(len(frames), len(good) - n_doubtful) - log_prior
    score += (_ODD_PLACE_BITS * is_oddly_placed(layout, good) - width * is_named) * _LOG_2
    return Fit(rule, good, len(good), max(log_chance, log_form), score)


def _count_alone_outside(frames: Frames, layout: FrameLayout) -> int:
    """Count the frames that stand alone in a bit that is neither message nor check."""
    parts = [np.delete(bits, layout.codeword(bits.shape[1]), 1) for _, bits in by_length(frames)]
    n_shared = min(part.shape[1] for part in parts)
    return int(stand_alone(np.concatenate([part[:, :n_shared] for part in parts])).sum())


def is_oddly_placed(layout: FrameLayout, frames: Frames) -> bool:
    """Tell whether a field starts within a byte, or ends in a byte that never changes."""
    last_bytes = np.concatenate(
        [bits[:, layout.field(bits.shape[1])[-8:]] for _, bits in by_length(frames)]
    )
    return bool(layout.start % frames.lengths[0] % 8) or not np.ptp(last_bytes, axis=0).any()


def _fits_copies(rule: Cyclic, rank: int) -> bool:
    """Tell whether most of the polynomial divides x**k + 1, and at most k bits have varied."""
    width = rule.layout.width
    periods = [k for k in (width, width // 8 * 8, -(-width // 8) * 8) if rank <= k + 1]
    return any(4 * degree(gcd(1 << k | 1, rule.modulus)) >= 3 * width for k in periods)


def judge_linear(
    system: LinearSystem, elimination: Elimination, frames: Frames, log_prior: float, is_guess: bool
) -> Fit | None:
    """Weigh a linear map. If its field `is_guess`, it must also behave as a checksum does."""
    confirmed, passing = (
        elimination.confirmed + elimination.agreeing,
        elimination.basis + elimination.agreeing,
    )
    if not confirmed or len(passing) < MOST * len(frames):
        return None
    layout, bits, rule = system.layout, frames.bits[confirmed], system.rule(elimination)
    keys, _ = system.rule(system.solve(confirmed)).keys(system.length)
    if _looks_like_carries(rule, frames, keys) or (
        is_guess and not _is_check(bits, keys, elimination, layout)
    ):
        return None
    checks = read_checks(layout, bits)
    log_guess = _log_guess(checks, len(affine_span(checks.tolist(), layout.width)))
    log_chance = _count_confirming(bits, keys) * log_guess - log_prior
    log_chance += log_choose(len(frames), len(passing))
    # Where frames get damaged, one that no other frame confirms may be among them.
    good = frames[sorted(passing if len(passing) == len(frames) else confirmed)]
    return Fit(rule, good, len(passing), log_chance, log_chance)


def _looks_like_carries(rule: Rule, frames: Frames, keys: Keys) -> bool:
    """Tell whether many frames fail, in a way that a sum or a counter would explain.

    That is so if they fail alike, or if the payloads differ so little that a sum is nearly linear.
    """
    errors = rule.compute(frames.bits) ^ read_checks(rule.layout, frames.bits)
    counts = np.unique(errors[errors != 0], return_counts=True)[1]
    failing, n_keys = counts.sum() / len(frames), int(np.count_nonzero(keys))
    if failing > _FEW_FAILING:
        are_alike = rule.layout.width >= 4 and counts.max() > 1 and 3 * counts.max() > counts.sum()
        if are_alike or _is_dense(n_keys, len(frames)):
            return True
    is_short = len(frames) < _FRAMES_A_KEY * n_keys
    return failing > _FEW_FAILING / 2 and is_short and _are_close(frames.bits[:, keys != 0])


def _are_close(payloads: NDArray[np.uint8]) -> bool:
    """Tell whether most payloads differ from some other one in only a few bits."""
    packed = np.packbits(payloads[:_N_COMPARED], axis=1)
    distances = np.bitwise_count(packed[:, None] ^ packed).sum(axis=2)
    return bool(np.median(np.sort(distances)[:, 1]) <= _CLOSE_BITS)


def _is_check(
    bits: NDArray[np.uint8], keys: Keys, elimination: Elimination, layout: FrameLayout
) -> bool:
    """Tell whether a field depends on most of what varies, and each of its bytes is confirmed."""
    n_keys = np.count_nonzero(keys)
    if 2 * n_keys < len(elimination.confirmed) - 1 or (layout.width < 8 and n_keys <= 8):
        return False  # It is a copy of one field, or the low end of a second counter.
    if _is_dense(len(elimination.basis) - 1, len(bits)):
        return False  # Nothing varies but counters, which can stay in step for a while.
    byte_keys = (keys >> np.uint64(shift) & np.uint64(0xFF) for shift in range(0, layout.width, 8))
    return all(_count_confirming(bits, some) > 0 for some in byte_keys)


def _is_dense(rank: int, n_frames: int) -> bool:
    """Tell whether payloads fill so much of a small space that they may be one counter."""
    return rank <= _COUNTER_BITS and 2**rank < _SPARSE * n_frames


def _count_confirming(bits: NDArray[np.uint8], keys: Keys) -> int:
    """Count the frames that test some keys: those that differ in the bits with such a key."""
    return len(set(to_integers(bits[:, keys != 0]))) - int(np.count_nonzero(keys)) - 1


def _distinct_messages(frames: Frames, layout: FrameLayout) -> Iterator[list[int]]:
    for _, bits in by_length(frames):
        if layout.fits(bits.shape[1]):
            yield list(set(to_integers(bits[:, layout.message(bits.shape[1])])))


def _message_rank(frames: Frames, layout: FrameLayout) -> int:
    """Count the frames whose messages are independent."""
    return sum(len(affine_span(m, _AMPLE_RANK)) + 1 for m in _distinct_messages(frames, layout))


def _log_guess(checks: Keys, n_random_bits: int, n_sigmas: float = 0) -> float:
    """Return the log chance of guessing a check, which is higher if they mostly take few values.

    The number of equal pairs is first lowered by `n_sigmas` standard deviations.
    """
    counts = np.unique(checks, return_counts=True)[1]
    n_pairs = (counts * (counts - 1.0)).sum() / 2
    n_pairs -= n_sigmas * math.sqrt(n_pairs)
    return math.log(max(2.0**-n_random_bits, 2 * n_pairs / len(checks) ** 2))
