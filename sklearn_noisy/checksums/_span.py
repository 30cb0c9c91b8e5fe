"""Vector spaces over GF(2) that grow one vector at a time. A vector is a Python integer."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import or_

from sklearn_noisy._polynomials import degree, multiply, remainder


class Span:
    """A vector space in echelon form. The lowest `n_tags` bits ride along, and are never pivots."""

    def __init__(self, vectors: Iterable[int] = (), n_tags: int = 0) -> None:
        self.rows: dict[int, int] = {}  # by the bit length of each, so by its pivot
        self.n_tags = n_tags
        for vector in vectors:
            self.add(vector)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, vector: int) -> bool:
        return not self.reduce(vector) >> self.n_tags

    def reduce(self, vector: int) -> int:
        """Subtract rows until the highest bit is no pivot. Of a member, only tags remain."""
        while row := self.rows.get(vector.bit_length()):
            vector ^= row
        return vector

    def add(self, vector: int) -> int:
        """Extend the space by a vector, and return what `reduce` left of it."""
        if (rest := self.reduce(vector)) >> self.n_tags:
            self.rows[rest.bit_length()] = rest
        return rest

    def orthogonal(self, vector: int) -> int:
        """Change a vector's bits at the pivots, so that it has an even overlap with every row."""
        for length, row in sorted(self.rows.items()):
            vector ^= (row & vector).bit_count() % 2 << length - 1
        return vector

    def reduced_rows(self) -> dict[int, int]:
        """Return the rows by the position of their pivots, each cleared of the other pivots."""
        rows: dict[int, int] = {}
        for length, row in sorted(self.rows.items()):
            for pivot, lower in rows.items():
                if row >> pivot & 1:
                    row ^= lower
            rows[length - 1] = row
        return rows


def affine_span(points: list[int], max_rank: float = math.inf) -> Span:
    """Return the space of the differences between points, or its first `max_rank` dimensions."""
    span, differences = Span(), [point ^ points[0] for point in dict.fromkeys(points)]
    max_rank = min(max_rank, reduce(or_, differences, 0).bit_count())
    for difference in differences:
        if len(span) >= max_rank:
            break
        span.add(difference)
    return span


def solve_congruences(congruences: Iterable[tuple[int, int]], modulus: int) -> int:
    """Find u with ``a * u = b`` modulo a polynomial, for each (a, b) that earlier ones allow."""
    width = degree(modulus)
    solution, freedom = 0, [1 << k for k in range(width)]
    for a, b in congruences:
        if not freedom:
            break
        a = remainder(a, modulus)
        # Each vector is what a change of u does to the product, tagged with that change.
        effects = Span(n_tags=width)
        rests = [effects.add(remainder(multiply(a, u), modulus) << width | u) for u in freedom]
        change = effects.reduce(remainder(b ^ multiply(a, solution), modulus) << width)
        if not change >> width:
            solution, freedom = solution ^ change, [u for u in rests if not u >> width]
    return solution
