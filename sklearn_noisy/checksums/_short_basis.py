"""Choosing, among the sums of some parities, a basis of short and clean ones."""

import math
from collections.abc import Callable, Iterator

from sklearn_noisy.checksums._integers import reflect
from sklearn_noisy.checksums._span import Span

# Errors count as equal within this factor and three standard deviations. A long multiple of a
# short check can fit the noise slightly better than the check does.
_SAME_ERROR = 1.5


def short_basis(
    masks: list[int], columns: list[int], error_of: Callable[[int], float], n_rows: int
) -> list[int]:
    """Return independent sums of `masks` and single `columns`: the cleanest, then the shortest."""
    longest = max((mask.bit_count() for mask in masks), default=0)
    pool = {*masks, *(mask for mask in _narrowest(masks) if mask.bit_count() <= longest)}
    pool |= {*_shortenings(sorted(pool, key=_size), columns), *columns}
    errors = {mask: error_of(mask) for mask in pool}
    span, basis = Span(), []
    while pool := {mask for mask in pool if mask not in span}:
        least = min(errors[mask] for mask in pool)
        limit = _SAME_ERROR * least + 3 * math.sqrt((least + 1 / n_rows) / n_rows)
        alike = sorted((mask for mask in pool if errors[mask] <= limit), key=_size)
        basis += [mask for mask in alike if span.add(mask)]
    return basis


def _size(mask: int) -> tuple[int, int, int]:
    """Order parities by their number of bits, then by how far apart those lie."""
    return mask.bit_count(), mask.bit_length() - (mask & -mask).bit_length(), -mask


def _narrowest(masks: list[int]) -> list[int]:
    """Return the basis in which no two start or end at one bit. For a stream, those are shifts."""
    width = max(masks, default=0).bit_length()
    rows = sorted(Span(masks).rows.values())
    # Each row takes in only rows that start later, so its own start stays.
    return [reflect(row, width) for row in Span(reflect(row, width) for row in rows).rows.values()]


def _shortenings(masks: list[int], columns: list[int]) -> Iterator[int]:
    """Yield the ever shorter parities that come of adding one to another."""
    is_shrinking = True
    while is_shrinking:
        is_shrinking = False
        for place, mask in enumerate(masks):
            for other in masks + columns:
                may_shrink = 0 < (mask ^ other).bit_count() <= mask.bit_count()
                if may_shrink and _size(mask ^ other) < _size(mask):
                    mask = masks[place] = mask ^ other
                    is_shrinking = True
                    yield mask
