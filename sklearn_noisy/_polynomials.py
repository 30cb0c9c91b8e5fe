"""Polynomials over GF(2), held as Python integers: bit k is the coefficient of x**k."""

from collections.abc import Iterator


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
