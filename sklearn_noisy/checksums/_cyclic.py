"""Finding CRCs and LFSR digests, from the common divisors of a few frames at a time.

A random draw of frames gives polynomials that are all multiples of the unknown one, if the first
few frames are undamaged. Many draws make it likely that one starts so.
"""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._polynomials import degree, divide, gcd, multiply, remainder
from sklearn_noisy.checksums._catalogue import named_crcs
from sklearn_noisy.checksums._frames import Frames, by_length
from sklearn_noisy.checksums._integers import to_integers
from sklearn_noisy.checksums._layout import FrameLayout
from sklearn_noisy.checksums._rules import CRC, Digest
from sklearn_noisy.checksums._span import Span, solve_congruences

_MAX_PREAMBLE = 128  # bits; radio preambles and link headers are shorter
_MAX_DIFFERENCES = 24  # enough to settle a digest, and to see whether it is worth judging
_MAX_MULTIPLES = 12  # Each good one halves the chance that a stray factor remains.
_N_LEADING = 5  # The frames of a draw that decide whether it succeeds.
Groups = list[NDArray[np.uint8]]  # the bits of the frames of each length
Codeword = tuple[int, int]  # the number of message bits, and the message and check as a polynomial


def read_codewords(groups: Groups, layout: FrameLayout) -> list[Codeword]:
    codewords = []
    for bits in groups:
        if layout.fits(bits.shape[1]):
            positions = layout.codeword(bits.shape[1])
            n_bits = len(positions) - layout.width
            codewords += [(n_bits, word) for word in to_integers(bits[:, positions])]
    return codewords


def propose_crcs(
    groups: Groups, layout: FrameLayout, n_draws: int, max_excess: int, rng: random.Random
) -> Iterator[CRC]:
    """Yield a CRC for each polynomial that some draw points to.

    Few frames can share a chance factor beside the polynomial. It may have the degree `max_excess`.
    """
    codewords = read_codewords(groups, layout)
    best: dict[int, tuple[int, CRC]] = {}
    for draw in _draws(codewords, n_draws, rng):
        divisor = _common_divisor(_crc_multiples(draw), layout.width)
        for modulus in _factors(divisor, layout.width, max_excess) if divisor else ():
            residues = [(n_bits, remainder(word, modulus)) for n_bits, word in draw]
            n_agreeing, crc = _fit_ends(layout, modulus, residues)
            best[modulus] = max(best.get(modulus, (0, crc)), (n_agreeing, crc), key=lambda p: p[0])
    yield from (crc for n_agreeing, crc in best.values() if 3 * n_agreeing >= len(codewords))


def propose_digests(
    groups: Groups, layout: FrameLayout, n_draws: int, max_excess: int, rng: random.Random
) -> Iterator[Digest]:
    """Yield the digests that draws point to, for frames of one length."""
    width, codewords = layout.width, read_codewords(groups, layout)
    for (_, first), *others in _draws(codewords, n_draws, rng):
        differences = [divmod(word ^ first, 1 << width) for _, word in others[:_MAX_DIFFERENCES]]
        divisor = _common_divisor(_digest_multiples(differences), width)
        for modulus in _factors(divisor, width, max_excess) if divisor else ():
            key = solve_congruences(differences, modulus)
            message, check = divmod(first, 1 << width)
            xorout = layout.as_check(check ^ remainder(multiply(message, key), modulus))
            n_agreeing = sum(remainder(multiply(m, key), modulus) == c for m, c in differences)
            if 3 * n_agreeing >= len(differences):
                yield Digest(layout, xorout, modulus, groups[0].shape[1], key)


def usual_form(crc: CRC, frames: Frames) -> CRC | None:
    """Return a CRC with a customary `init` and `xorout` that these frames all pass, if any.

    It may leave out bytes at the start that never change, such as a preamble.
    """
    layout, ones = crc.layout, 2**crc.layout.width - 1
    ends = [(entry.init, entry.xorout) for entry in named_crcs(crc)]
    ends += itertools.product((0, ones), (0, ones))
    one_of_each_length = [bits[:1] for _, bits in by_length(frames)]
    # A narrow check would fit by chance at one of many starts.
    last_start = first_varying_byte(frames, layout.skip) if layout.width >= 16 else layout.skip
    for skip in range(layout.skip, min(last_start, layout.skip + _MAX_PREAMBLE) + 1, 8):
        shifted = layout._replace(skip=skip)
        codewords = read_codewords(one_of_each_length, shifted)
        residues = [(n_bits, remainder(word, crc.modulus)) for n_bits, word in codewords]
        for init, xorout in ends:
            candidate = CRC(shifted, xorout, crc.modulus, init)
            if _count_agreeing(candidate, residues) == len(one_of_each_length):
                return candidate
    return None


def first_varying_byte(frames: Frames, start: int) -> int:
    """Return the position of the first byte from `start` on in which the frames differ."""
    varies = (frames.bits[:, start:] != frames.bits[0, start:]).any(axis=0)
    return start + int(varies.argmax()) // 8 * 8


def settles_length(crc: CRC, known_lengths: Iterable[int], length: int) -> bool:
    """Tell whether every `init` that fits the known lengths gives one result at this length."""
    first, *others = known_lengths
    divisor = crc.modulus
    for other in others:
        divisor = gcd(1 << abs(other - first) ^ 1, divisor)
    return not remainder(1 << abs(length - first) ^ 1, divisor)


def count_mere_shifts(digest: Digest, frames: Frames) -> int:
    """Count independent differences that only repeat another one, shifted.

    A counter that is copied into the check makes such differences. They fit every polynomial.
    """
    words = [word for _, word in read_codewords([frames.bits[:_MAX_DIFFERENCES]], digest.layout)]
    by_ratio: dict[tuple[int, int], Span] = defaultdict(Span)
    for a, b in itertools.combinations(words, 2):
        message, check = divmod(a ^ b, 1 << digest.layout.width)
        if common := gcd(message, check):
            lowest = degree((message | check) & -(message | check))
            by_ratio[divide(message, common) >> lowest, divide(check, common) >> lowest].add(a ^ b)
    return max(map(len, by_ratio.values()), default=1) - 1


def _draws(codewords: list[Codeword], n_draws: int, rng: random.Random) -> Iterator[list[Codeword]]:
    """Yield the codewords again and again, with a new random few in front."""
    n_words = len(codewords)
    for _ in range(n_draws if n_words else 0):
        for place in range(min(_N_LEADING, n_words)):
            other = place + int(rng.random() * (n_words - place))
            codewords[place], codewords[other] = codewords[other], codewords[place]
        yield codewords


def _common_divisor(multiples: Iterable[int], width: int) -> int:
    """Return what the first two multiples share, if its degree reaches `width`, or else 0.

    Later multiples narrow it down towards that degree. One that would go below it is damaged.
    """
    divisor = 0
    for count, multiple in enumerate(itertools.islice(filter(None, multiples), _MAX_MULTIPLES)):
        common = gcd(multiple, divisor)
        if degree(common) >= width:
            divisor = common
        elif count < 2:
            return 0
        if count and degree(divisor) == width:
            break
    return divisor


@lru_cache(256)
def _factors(polynomial: int, width: int, max_excess: int) -> list[int]:
    """Return the factors of degree `width`, if what is left over is small."""
    if (excess := degree(polynomial) - width) > max_excess:
        return []
    cofactors = range(1 << excess | 1, 2 << excess, 2)
    return [divide(polynomial, q) for q in cofactors if not remainder(polynomial, q)]


def _crc_multiples(codewords: list[Codeword]) -> Iterator[int]:
    """Yield combinations in which `init` and `xorout` cancel.

    A codeword with n message bits is ``init * x**n + xorout`` modulo the polynomial. So two of one
    length cancel both, and so do three of different lengths, with the right factors.
    """
    firsts: dict[int, int] = {}
    for n_bits, word in codewords:
        if n_bits in firsts:
            yield word ^ firsts[n_bits]
            continue
        if len(firsts) >= 2:
            (n_a, a), (n_b, b) = itertools.islice(firsts.items(), 2)
            lowest = min(n_a, n_b, n_bits)
            to_b, to_word = ((1 << n_a ^ 1 << n) >> lowest for n in (n_b, n_bits))
            multiple = multiply(a ^ b, to_word) ^ multiply(a ^ word, to_b)
            yield divide(multiple, gcd(to_b, to_word))
        firsts[n_bits] = word


def _digest_multiples(differences: list[tuple[int, int]]) -> Iterator[int]:
    """Yield combinations in which the key cancels: ``c1 * m2 + c2 * m1``."""
    for place, (message, check) in enumerate(differences):
        for other_message, other_check in differences[max(0, place - 2) : place]:
            yield multiply(message, other_check) ^ multiply(other_message, check)


def _fit_ends(layout: FrameLayout, modulus: int, residues: list[Codeword]) -> tuple[int, CRC]:
    """Solve for `init` and `xorout`, trusting the commonest residues most, then the earliest."""
    (n_first, first), *others = (residue for residue, _ in Counter(residues).most_common())
    congruences = ((1 << n ^ 1 << n_first, r ^ first) for n, r in others if n != n_first)
    init = solve_congruences(congruences, modulus)
    xorout = layout.as_check(first ^ remainder(init << n_first, modulus))
    crc = CRC(layout, xorout, modulus, init)
    return _count_agreeing(crc, residues), crc


def _count_agreeing(crc: CRC, residues: list[Codeword]) -> int:
    xorout = crc.layout.as_check(crc.xorout)
    expected = cache(lambda n_bits: remainder(crc.init << n_bits, crc.modulus) ^ xorout)
    return sum(residue == expected(n_bits) for n_bits, residue in residues)
