"""Polynomials and vectors over GF(2), held as Python integers: bit k is the coefficient of x**k.

The problems here are small, and integers solve them with no wait for a compiler.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray


class Hex(int):
    """An integer that prints in hexadecimal."""

    def __repr__(self) -> str:
        return hex(self)


def to_integers(bits: NDArray) -> list[int]:
    """Read each row of bits as a number, with the first bit highest."""
    padding, rows = -bits.shape[1] % 8, np.packbits(bits, axis=1)
    octets, size = rows.tobytes(), rows.shape[1]
    return [int.from_bytes(octets[k * size : (k + 1) * size]) >> padding for k in range(len(rows))]


def to_bits(numbers: Iterable[int], width: int) -> NDArray[np.uint8]:
    """Undo `to_integers`."""
    n_bytes = width // 8 + 1
    octets = np.frombuffer(b"".join(number.to_bytes(n_bytes) for number in numbers), np.uint8)
    return np.unpackbits(octets.reshape(-1, n_bytes), axis=1)[:, 8 * n_bytes - width :]


def reflect(value: int, width: int) -> int:
    """Reverse the order of `width` bits."""
    return int(f"{value:0{width}b}"[::-1], 2)


def degree(a: int) -> int:
    return a.bit_length() - 1


def multiply(a: int, b: int) -> int:
    """Multiply two polynomials, in time that follows the number of terms of `b`."""
    product = 0
    while b:
        top = b.bit_length() - 1
        product, b = product ^ a << top, b ^ 1 << top
    return product


def divide(a: int, b: int) -> int:
    """Return the quotient of two polynomials."""
    quotient = 0
    while (shift := a.bit_length() - b.bit_length()) >= 0:
        a, quotient = a ^ b << shift, quotient | 1 << shift
    return quotient


def remainder(a: int, b: int) -> int:
    length = b.bit_length()
    while (shift := a.bit_length() - length) >= 0:
        a ^= b << shift
    return a


def gcd(a: int, b: int) -> int:
    """Return the greatest common divisor of two polynomials, less any factors x."""
    while b:
        length = b.bit_length()  # `remainder` written out: the calls would double the time.
        while (shift := a.bit_length() - length) >= 0:
            a ^= b << shift
        a, b = b, a
    return a >> degree(a & -a) if a else 0


def shifts(start: int, modulus: int, count: int) -> Iterator[int]:
    """Yield ``start * x**k`` modulo a polynomial, for each k below `count`."""
    top = 1 << degree(modulus)
    for _ in range(count):
        yield start
        start <<= 1
        if start & top:
            start ^= modulus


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
    span = Span()
    for point in dict.fromkeys(points):
        if len(span) >= max_rank:
            break
        span.add(point ^ points[0])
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
