"""The places at which to look for a check, and how likely each is."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.checksums._frames import Frames, by_length
from sklearn_noisy.checksums._layout import MAX_WIDTH, FrameLayout

USUAL_WIDTHS = (8, 16, 32, 24)
_CRC_WIDTHS = (*USUAL_WIDTHS, *(w for w in range(MAX_WIDTH, 2, -1) if w not in USUAL_WIDTHS))
_MAX_MARGIN = 4  # The bytes that may vary between the field and an end of the frame.
_MAX_HEADER = 8  # The bytes at the start that may vary and yet be left out of the message.
_SHORT = 128  # Up to this many bits, as on a CAN bus, a check may lie in any byte.
_STEADY = 0.7  # Padding has its usual value in this fraction of frames, even if many are damaged.

Priors = dict[FrameLayout, float]  # the log of each layout's probability, the likeliest first


def candidate_layouts(frames: Frames, field: tuple[int, int] | None) -> tuple[Priors, Priors]:
    """Return the usual layouts and the unusual ones, for a given field or for any.

    The usual layouts get half of the prior, so that a few frames are enough to confirm one.
    """
    is_steady = _steady_bits(frames, from_start=field is not None and field[0] >= 0)
    if field is not None:
        start, size = field
        usual = [FrameLayout(start, size, size, covers_rest=rest) for rest in (False, True)]
        unusual = [*_skipping(usual, _MAX_HEADER), *_padded(usual)]
    else:
        usual = [_trailing(width) for width in USUAL_WIDTHS]
        usual += [FrameLayout(0, width, width, covers_rest=True) for width in USUAL_WIDTHS]
        unusual = list(_unusual_places(is_steady))
    first, second = _priors(usual, is_steady), _priors(unusual, is_steady)
    return first, {layout: prior for layout, prior in second.items() if layout not in first}


def linear_layouts(length: int, field: tuple[int, int] | None) -> list[FrameLayout]:
    """Return the fields to try for any linear map, likeliest first: the ends, then each byte."""
    ends = [(-size, size) for size in (8, 16, 4, 12, 24, 32, 64)] + [(0, 8), (0, 16), (0, 32)]
    inner = [(start, 8) for start in range(8, length - 8, 8)[::-1]] if length <= _SHORT else []
    fields = [field] if field else ends + inner
    layouts = (FrameLayout(start, size, size, covers_rest=True) for start, size in fields)
    return [layout for layout in layouts if layout.fits(length)]


def _steady_bits(frames: Frames, from_start: bool) -> NDArray[np.bool_]:
    """Tell which bits of a typical frame seldom change, with the frames aligned at one end."""
    groups = [bits for _, bits in by_length(frames)]
    length = groups[0].shape[1]
    if len(groups[0]) * 2 < len(frames):  # No length is usual, so take one that most frames reach.
        length = int(np.quantile(frames.lengths, 0.25, method="lower"))
    aligned = np.s_[:, :length] if from_start else np.s_[:, -length:]
    ends = np.concatenate([bits[aligned] for bits in groups if bits.shape[1] >= length])
    return np.abs(ends.mean(axis=0) - 0.5) >= _STEADY - 0.5


def _trailing(width: int, n_after: int = 0) -> FrameLayout:
    """Return the layout of a check that `n_after` bits follow."""
    return FrameLayout(-n_after - width, width, width)


def _trailer_sizes(is_steady: NDArray[np.bool_]) -> list[int]:
    """Return how many of the steady bits at the end may be a trailer, and not part of the check."""
    n_steady = int(np.argmin(np.append(is_steady[::-1], False)))
    n_bytes = n_steady // 8  # The last byte of the check may look steady too.
    sizes = sorted({*range(min(n_steady, 3) + 1), 8 * n_bytes, max(0, 8 * n_bytes - 8)})
    return sizes + [n_steady] * (n_steady < 8)


def _unusual_places(is_steady: NDArray[np.bool_]) -> Iterator[FrameLayout]:
    trailers, margins = _trailer_sizes(is_steady), range(8, 8 * _MAX_MARGIN + 1, 8)
    # Any width before a trailer, padded to whole bytes or not.
    sizes = range(8, MAX_WIDTH + 1, 8)
    yield from _padded(_trailing(size, n) for n in trailers if n % 8 == 0 for size in sizes)
    yield from (_trailing(width, n) for n in trailers for width in _CRC_WIDTHS)
    # A usual width, before bytes that vary or after a header that it does not cover.
    yield from (_trailing(width, n) for n in margins for width in USUAL_WIDTHS)
    yield from _skipping([_trailing(width) for width in USUAL_WIDTHS], _MAX_HEADER)
    yield from _skipping([_trailing(width, n) for n in (8, 16) for width in (8, 16)], 2)
    # Near the start, covering the bytes before it or not.
    for start, width in itertools.product(margins, (8, 16, 32)):
        for skip in start, 0:
            yield FrameLayout(start, width, width, skip=skip, covers_rest=True)


def _priors(places: list[FrameLayout], is_steady: NDArray[np.bool_]) -> Priors:
    """Divide half of the probability among the orientations of some places."""
    layouts = [
        layout
        for layout in _orientations(places)
        if layout.fits(len(is_steady)) and _is_plausible(layout, is_steady)
    ]
    return {layout: -math.log(2 * len(layouts)) for layout in layouts}


def _skipping(layouts: list[FrameLayout], max_bytes: int) -> Iterator[FrameLayout]:
    for n_bytes, layout in itertools.product(range(1, max_bytes + 1), layouts):
        yield layout._replace(skip=8 * n_bytes)


def _padded(layouts: Iterable[FrameLayout]) -> Iterator[FrameLayout]:
    """Yield the narrower checks that would be kept in these fields, at either end of them."""
    for layout, n_spare in itertools.product(layouts, range(1, 8)):
        if layout.size % 8 == 0 and layout.size - n_spare >= min(_CRC_WIDTHS):
            for lead in n_spare, 0:
                yield layout._replace(width=layout.size - n_spare, lead=lead)


def _orientations(layouts: list[FrameLayout]) -> Iterator[FrameLayout]:
    for layout in layouts:
        has_bytes = layout.size % 8 == 0 and layout.size > 8
        reflections = [(False, False), (True, True), (False, True), (True, False)]
        for reflect_in, reflect_out in reflections[: 2 if layout.width % 4 else 4]:
            for little_endian in (False, True)[: 1 + has_bytes]:
                yield layout._replace(
                    little_endian=little_endian, reflect_in=reflect_in, reflect_out=reflect_out
                )


def _is_plausible(layout: FrameLayout, is_steady: NDArray[np.bool_]) -> bool:
    """Tell whether the padding is steady, and the field is not all that there is after it."""
    length = len(is_steady)
    if layout.covers_rest and layout.start % length + layout.size == length:
        return False
    if layout.width == layout.size:
        return True
    n_steady = is_steady[layout.field(length)].sum() - is_steady[layout.check(length)].sum()
    return bool(n_steady == layout.size - layout.width)
