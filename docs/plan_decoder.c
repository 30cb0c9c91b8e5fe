/* A decoder for rows that were written with a plan of format version 1 or 2.
 * It is C99, allocates nothing, and is written to be read: see plan-format.md.
 * It trusts the structures that it is given, so fill them from a plan that Python has opened. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { EVEN, GRAY, TABLE, SIGNED, UNSIGNED, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 } kind;

typedef struct {
    kind kind;
    int width, missing;
    double low, high;
    size_t n_values;
    const double *values; /* For a table of text, give each entry a number of your own. */
} column;

typedef struct {
    uint32_t strength, field, n_checks, n_data;
    const uint32_t *bits;
} block;

typedef struct {
    size_t row_bits, stride, n_bits, n_blocks, n_columns;
    const uint32_t *copies; /* Those of all columns, one after another. */
    const block *blocks;
    const column *columns;
} plan;

/* The product in the field of polynomials over GF(2) modulo `field`. The element x is 2. */
static uint32_t times(uint32_t a, uint32_t b, uint32_t field) {
    uint32_t product = 0;
    for (; b; b >>= 1) {
        if (b & 1) product ^= a;
        a <<= 1;
        if ((a ^ field) < a) a ^= field;
    }
    return product;
}

/* Correct a word of one bit a byte. Return 0, and change nothing, if no codeword is near enough. */
static int correct(uint8_t *word, const block *code) {
    const uint32_t t = code->strength, field = code->field, length = code->n_data + code->n_checks;
    uint32_t syndromes[2 * t], locator[2 * t + 1], previous[2 * t + 1], errors[t];
    for (uint32_t j = 0, root = 2; j < 2 * t; j++, root = times(root, 2, field)) {
        syndromes[j] = 0;
        for (uint32_t i = 0; i < length; i++)
            syndromes[j] = times(syndromes[j], root, field) ^ word[i];
    }

    /* Berlekamp and Massey's algorithm, in the form that needs no division. */
    uint32_t n_errors = 0, scale = 1, found = 0;
    for (uint32_t k = 0; k <= 2 * t; k++) locator[k] = previous[k] = k == 0;
    for (uint32_t j = 0; j < 2 * t; j++) {
        uint32_t discrepancy = 0;
        for (uint32_t k = 0; k <= n_errors && k <= j; k++)
            discrepancy ^= times(locator[k], syndromes[j - k], field);
        const int grows = discrepancy && 2 * n_errors <= j;
        for (uint32_t k = 2 * t + 1; k--;) {
            const uint32_t old = locator[k], shifted = k ? previous[k - 1] : 0;
            locator[k] = times(old, scale, field) ^ times(shifted, discrepancy, field);
            previous[k] = grows ? old : shifted;
        }
        if (grows) n_errors = j + 1 - n_errors, scale = discrepancy;
    }
    if (n_errors > t) return 0;

    /* The bit that is e places from the end is wrong if the reversed locator is 0 at x^e. */
    for (uint32_t e = 0, power = 1; e < length && found < n_errors; e++) {
        uint32_t sum = 0;
        for (uint32_t k = 0; k <= n_errors; k++) sum = times(sum, power, field) ^ locator[k];
        if (!sum) errors[found++] = length - 1 - e;
        power = times(power, 2, field);
    }
    if (found < n_errors) return 0;
    while (found--) word[errors[found]] ^= 1;
    return 1;
}

static int next_bit(const uint8_t *row, const plan *p, size_t *at) {
    const int bit = row[*at / 8] >> (7 - *at % 8) & 1;
    *at = (*at + p->stride) % p->row_bits;
    return bit;
}

static double small_float(uint64_t code, int exponent_bits) {
    const int fraction_bits = 15 - exponent_bits, highest = (1 << exponent_bits) - 1;
    const int exponent = code >> fraction_bits & highest, one = 1 << fraction_bits;
    const int fraction = code & (one - 1), scale = (exponent ? exponent : 1) - highest / 2;
    double size = ldexp(exponent ? one + fraction : fraction, scale - fraction_bits);
    if (exponent == highest) size = fraction ? NAN : INFINITY;
    return code >> 15 ? -size : size;
}

static double value_of(uint64_t code, const column *col) {
    const uint64_t top = UINT64_MAX >> (64 - col->width), sign = top / 2 + 1;
    union { uint32_t code; float value; } single = {(uint32_t)code};
    union { uint64_t code; double value; } wide = {code};
    switch (col->kind) {
    case TABLE: return code < col->n_values ? col->values[code] : NAN;
    case UNSIGNED: return col->missing && code == top ? NAN : (double)code;
    case SIGNED:
        if (code < sign) return (double)code;
        return col->missing && code == sign ? NAN : -(double)(top - code + 1);
    case FLOAT16: return small_float(code, 5);
    case BFLOAT16: return small_float(code, 8);
    case FLOAT32: return single.value;
    case FLOAT64: return wide.value;
    case GRAY:
        for (uint64_t rest = code >> 1; rest; rest >>= 1) code ^= rest;
        break;
    case EVEN: break;
    }
    const uint64_t last = top - col->missing;
    if (code >= last) return code == last ? col->high : NAN;
    /* Volatile, so that no compiler fuses the product with the sum and rounds only once. */
    volatile double offset = (col->high - col->low) / last * code;
    return col->low + offset;
}

/* Decode one row into `values`, and return the number of blocks that could not be corrected.
 * `scratch` must have room for n_bits + row_bits bytes. */
int decode_row(const uint8_t *row, const plan *p, uint8_t *scratch, double *values) {
    uint8_t *bits = scratch, *word = scratch + p->n_bits;
    size_t at = 0;
    int n_failed = 0;
    for (size_t bit = 0; bit < p->n_bits; bit++) {
        uint32_t ones = 0;
        for (uint32_t copy = 0; copy < p->copies[bit]; copy++) ones += next_bit(row, p, &at);
        bits[bit] = ones > p->copies[bit] / 2;
    }
    for (size_t b = 0; b < p->n_blocks; b++) {
        const block *code = &p->blocks[b];
        for (uint32_t i = 0; i < code->n_data; i++) word[i] = bits[code->bits[i]];
        for (uint32_t i = 0; i < code->n_checks; i++) word[code->n_data + i] = next_bit(row, p, &at);
        n_failed += !correct(word, code);
        for (uint32_t i = 0; i < code->n_data; i++) bits[code->bits[i]] = word[i];
    }
    for (size_t c = 0; c < p->n_columns; c++) {
        uint64_t code = 0;
        for (int i = 0; i < p->columns[c].width; i++) code = 2 * code + *bits++;
        values[c] = value_of(code, &p->columns[c]);
    }
    return n_failed;
}
