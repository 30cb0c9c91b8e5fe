"""The characteristic function of each row's shift, and its derivative in the flip rates.

At frequency w, bit i contributes the factor ``stay + flip * exp(1j * w * push)``, where ``push`` is
its weight if it holds 0 and minus its weight if it holds 1. Frequency k is
``(k + 1/2) * spacing``.

Inside the kernels, an array of shape (..., 2, n_frequencies) holds real and imaginary parts apart,
which lets the loops over frequencies vectorise.
"""

from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._rows import BitRows

# Long products are kept between this and its inverse.
_HUGE = 1e100
# Pairs of a bit and a frequency that fit in the cache, and the bits from which few frequencies do.
_BLOCK_ENTRIES, _VERY_WIDE = 2**15, 2**13
# So many rows take so many of their ones in turn, while those lines of the table are in the cache.
_TILE_ROWS, _TILE_ONES = 32, 32


class Factors(NamedTuple):
    """The bits of a model under one tilt. All but ``angles`` have shape (2, n_bits)."""

    angles: np.ndarray
    """Weight times the spacing of the frequencies."""
    stay: np.ndarray
    flip: np.ndarray


def _blocks(n_bits: int, n_frequencies: int) -> list[slice]:
    """Split the frequencies so that the table of all bits stays in the cache."""
    # Blocks are multiples of 32, for the vector loops. Very wide tables never fit in any case.
    size = max(_BLOCK_ENTRIES // n_bits // 32 * 32, 128 if n_bits < _VERY_WIDE else 32)
    return list(chunks(n_frequencies, size))


def _to_complex(parts: np.ndarray) -> np.ndarray:
    values = np.empty(parts[:, 0].shape, complex)
    values.real, values.imag = parts[:, 0], parts[:, 1]
    return values


def _gather(rows: BitRows, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum complex values over all rows, and over the rows that have each bit set."""
    parts = np.concatenate([values.real, values.imag], axis=1)
    at_one = rows.transposed_dot(parts).reshape(rows.n_bits, 2, -1)
    return parts.sum(axis=0).reshape(2, -1), at_one


def phases(angles: np.ndarray, n_frequencies: int) -> np.ndarray:
    """``exp(1j * angle * (k + 1/2))`` for each angle and frequency."""
    return _to_complex(_phase_parts(angles, 0, n_frequencies))


def spectra(
    factors: Factors, rows: BitRows, n_frequencies: int, single: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's product of factors, and its sum of ``single[state, bit] * phase`` if given."""
    products = np.empty((rows.n_rows, n_frequencies), complex)
    sums = np.zeros_like(products)
    for block in _blocks(rows.n_bits, n_frequencies):
        table = _phase_parts(factors.angles, block.start, block.stop)
        if single is not None:
            base, corrections = _single_terms(table, single)
            parts = rows.dot(corrections.reshape(rows.n_bits, -1))
            sums[:, block] = _to_complex(parts.reshape(rows.n_rows, 2, -1) + base)
        base, exponents = _to_ratios(table, factors)
        _multiply_over_ones(rows, table, base, exponents, products[:, block])
    return products, sums


def spectrum_slopes(
    factors: Factors, rows: BitRows, on_products: np.ndarray, on_sums: np.ndarray | None
) -> np.ndarray:
    """Derivatives of a real linear function of the spectra in ``stay``, ``flip`` and ``single``.

    ``on_products`` holds the function's coefficients times the products themselves, and
    ``on_sums`` its coefficients of the sums.
    """
    result = np.zeros((3, 2, rows.n_bits))
    for block in _blocks(rows.n_bits, on_products.shape[1]):
        table = _phase_parts(factors.angles, block.start, block.stop)
        _add_product_slopes(table, factors, *_gather(rows, on_products[:, block]), result)
        if on_sums is not None:
            _add_sum_slopes(table, *_gather(rows, on_sums[:, block]), result[2])
    return result


@kernel(fastmath=True)
def _phase_parts(angles: np.ndarray, first: int, last: int) -> np.ndarray:
    """`phases` for the frequencies from ``first`` up to ``last``, with two sines an angle."""
    count = np.uint64(last - first)
    table = np.empty((len(angles), 2, count))
    for i, angle in enumerate(angles):
        table[i, 0, 0], table[i, 1, 0] = (
            np.cos(angle * (first + 0.5)),
            np.sin(angle * (first + 0.5)),
        )
        cos, sin, done = np.cos(angle), np.sin(angle), np.uint64(1)
        while done < count:  # Turn what is there by its own length, which doubles it.
            for k in range(min(done, count - done)):
                real, imag = table[i, 0, k], table[i, 1, k]
                table[i, 0, done + k] = real * cos - imag * sin
                table[i, 1, done + k] = real * sin + imag * cos
            cos, sin, done = cos * cos - sin * sin, 2 * cos * sin, done + done
    return table


@kernel(fastmath=True)
def _single_terms(table: np.ndarray, single: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The single flips' sum in the row of zeros, and what each one changes in it."""
    base, corrections = np.zeros(table.shape[1:]), np.empty_like(table)
    for i in range(len(table)):
        zero, one = single[0, i], single[1, i]
        for k in range(table.shape[2]):
            base[0, k] += zero * table[i, 0, k]
            base[1, k] += zero * table[i, 1, k]
            corrections[i, 0, k] = (one - zero) * table[i, 0, k]
            corrections[i, 1, k] = -(one + zero) * table[i, 1, k]
    return base, corrections


@kernel(inline="always")
def _factor(stay: float, flip: float, cos: float, sin: float) -> tuple[float, float]:
    real = stay + flip * cos
    return (real if abs(real) > 1e-17 else 1e-17), flip * sin  # Never zero: it is divided by.


@kernel(fastmath=True, inline="always")
def _read(table: np.ndarray, bit: int, k: int) -> complex:
    return complex(table[bit, 0, k], table[bit, 1, k])


@kernel(fastmath=True, inline="always")
def _rescale(product: np.ndarray, exponents: np.ndarray) -> None:
    """Move powers of ``_HUGE`` into ``exponents``, so that a long product stays in range."""
    for k in range(len(exponents)):
        size = abs(product[0, k]) + abs(product[1, k])
        scale = 1 / _HUGE if size > _HUGE else _HUGE if size < 1 / _HUGE else 1.0
        exponents[k] += np.float64(size > _HUGE) - np.float64(size < 1 / _HUGE)
        product[0, k] *= scale
        product[1, k] *= scale


@kernel(fastmath=True)
def _to_ratios(table: np.ndarray, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    """Replace phases by (factor of a one) / (factor of a zero); return the zero row's product."""
    base, exponents = np.zeros(table.shape[1:]), np.zeros(table.shape[2])
    base[0] = 1.0
    for i in range(len(table)):
        stay_0, stay_1 = factors.stay[0, i], factors.stay[1, i]
        flip_0, flip_1 = factors.flip[0, i], factors.flip[1, i]
        for k in range(table.shape[2]):
            a, b = _factor(stay_0, flip_0, table[i, 0, k], table[i, 1, k])
            c, d = _factor(stay_1, flip_1, table[i, 0, k], -table[i, 1, k])
            scale = 1 / (a * a + b * b)
            table[i, 0, k], table[i, 1, k] = (c * a + d * b) * scale, (d * a - c * b) * scale
            base[0, k], base[1, k] = (
                base[0, k] * a - base[1, k] * b,
                base[0, k] * b + base[1, k] * a,
            )
        if i % 8 == 7:
            _rescale(base, exponents)
    return base, exponents


@kernel(fastmath=True)
def _multiply_over_ones(
    rows: BitRows, ratios: np.ndarray, base: np.ndarray, base_exponents: np.ndarray, out: np.ndarray
) -> None:
    """Write each row's product: that of the zero row, times the ratio of each of its ones."""
    size = len(base_exponents)
    products, exponents = np.empty((_TILE_ROWS, 2, size)), np.empty((_TILE_ROWS, size))
    for first in range(0, len(out), _TILE_ROWS):
        n_rows, longest = min(_TILE_ROWS, len(out) - first), 0
        for row in range(n_rows):
            longest = max(longest, rows.stop[first + row] - rows.start[first + row])
            for k in range(size):
                products[row, 0, k], products[row, 1, k] = base[0, k], base[1, k]
                exponents[row, k] = base_exponents[k]
        for done in range(0, longest, _TILE_ONES):
            for row in range(n_rows):
                start = rows.start[first + row] + done
                ones = rows.ones[start : min(start + _TILE_ONES, rows.stop[first + row])]
                _multiply(products[row], ratios, ones)
                if len(ones) == _TILE_ONES:
                    _rescale(products[row], exponents[row])
        for row in range(n_rows):
            for k in range(size):
                scale = 1.0 if exponents[row, k] == 0 else _HUGE ** exponents[row, k]
                out[first + row, k] = complex(products[row, 0, k], products[row, 1, k]) * scale


@kernel(fastmath=True, inline="always")
def _multiply(product: np.ndarray, ratios: np.ndarray, ones: np.ndarray) -> None:
    whole = len(ones) // 4 * 4
    for at in range(0, whole, 4):  # Four at a time, to store the running product less often.
        a, b, c, d = ones[at], ones[at + 1], ones[at + 2], ones[at + 3]
        for k in range(product.shape[1]):
            value = _read(ratios, a, k) * _read(ratios, b, k)
            value *= _read(ratios, c, k) * _read(ratios, d, k)
            value *= complex(product[0, k], product[1, k])
            product[0, k], product[1, k] = value.real, value.imag
    for bit in ones[whole:]:
        for k in range(product.shape[1]):
            value = _read(ratios, bit, k) * complex(product[0, k], product[1, k])
            product[0, k], product[1, k] = value.real, value.imag


@kernel(fastmath=True)
def _add_product_slopes(
    table: np.ndarray, factors: Factors, total: np.ndarray, at_one: np.ndarray, result: np.ndarray
) -> None:
    for i in range(len(table)):
        for state in range(2):
            stay, flip, sign = factors.stay[state, i], factors.flip[state, i], 1.0 - 2 * state
            by_stay, by_flip = 0.0, 0.0
            for k in range(table.shape[2]):
                cos, sin = table[i, 0, k], sign * table[i, 1, k]
                a, b = _factor(stay, flip, cos, sin)
                c = (1 - state) * total[0, k] - sign * at_one[i, 0, k]
                d = (1 - state) * total[1, k] - sign * at_one[i, 1, k]
                # Dividing by the bit's own factor leaves the product of all the others.
                scale = 1 / (a * a + b * b)
                real, imag = (c * a + d * b) * scale, (d * a - c * b) * scale
                by_stay += real
                by_flip += real * cos - imag * sin
            result[0, state, i] += by_stay
            result[1, state, i] += by_flip


@kernel(fastmath=True)
def _add_sum_slopes(
    table: np.ndarray, total: np.ndarray, at_one: np.ndarray, result: np.ndarray
) -> None:
    for i in range(len(table)):
        zero, one = 0.0, 0.0
        for k in range(table.shape[2]):
            cos, sin = table[i, 0, k], table[i, 1, k]
            zero += (total[0, k] - at_one[i, 0, k]) * cos - (total[1, k] - at_one[i, 1, k]) * sin
            one += at_one[i, 0, k] * cos + at_one[i, 1, k] * sin
        result[0, i] += zero
        result[1, i] += one
