"""A rule in words, and in C."""

import textwrap

from sklearn_noisy.checksums._domain import Domain
from sklearn_noisy.checksums._integers import reflect
from sklearn_noisy.checksums._layout import FrameLayout
from sklearn_noisy.checksums._rules import CRC, Cyclic, Digest, Rule


def describe_rule(domain: Domain, length: int, name: str | None) -> list[str]:
    """Say what the rule is, where it lies, and what remains open."""
    rule, layout = domain.rule, domain.rule.layout
    number = f"#0{2 + -(-layout.width // 4)}x"
    if isinstance(rule, CRC):
        lines = [
            f"{name or f'A CRC of {layout.width} bits'}: poly={rule.poly:{number}}"
            f", init={rule.init:{number}}, xorout={rule.xorout:{number}}, "
            f"reflect_in={layout.reflect_in}, reflect_out={layout.reflect_out}."
        ]
    elif isinstance(rule, Digest):
        generator, key = digest_steps(rule)
        lines = [
            f"An LFSR digest of {layout.width} bits: generator={generator:{number}} shifted "
            f"{'left' if layout.reflect_out else 'right'}, key={key:{number}}, "
            f"xorout={rule.xorout:{number}}, reflect_in={layout.reflect_in}."
        ]
    else:
        lines = [f"A linear check of {layout.width} bits, with no CRC or LFSR digest to be seen."]
    lines.append(_describe_layout(layout, length))
    if n_unknown := domain.count_unknown(length):
        lines.append(
            f"It is not exact: the frames vary too little to show the effect of {n_unknown} bits. "
            "determined() tells which frames it can judge."
        )
    else:
        lines.append(f"It is exact for every frame of {length} bits.")
    if isinstance(rule, CRC) and not domain.covers_length(length + 8):
        lines.append("These lengths cannot tell init from xorout, so other lengths are guesses.")
    return lines


def digest_steps(digest: Digest) -> tuple[int, int]:
    """Return the generator and the first key, in the form that runs from the first bit on."""
    layout, (keys, _) = digest.layout, digest.keys(digest.length)
    generator = layout.as_check(digest.modulus >> 1)  # Each step divides the key by x.
    return generator, int(keys[layout.message(digest.length)[0]])


def write_c(rule: Rule, length: int) -> str:
    """Write a function that returns the check of a frame, one bit at a time."""
    layout, width = rule.layout, rule.layout.width
    top, mask = f"{2 ** (width - 1):#x}", f"{2**width - 1:#x}"
    if isinstance(rule, CRC):
        poly, init = rule.poly, rule.init
        if layout.reflect_out:
            poly, init = reflect(poly, width), reflect(init, width)
            steps = [f"sum = (sum >> 1) ^ ((sum & 1) != bit ? {poly:#x} : 0);"]
        else:
            steps = [f"sum = ((sum << 1) & {mask}) ^ ((sum >= {top}) != bit ? {poly:#x} : 0);"]
        setup = [f"uint64_t sum = {init:#x};"]
    elif isinstance(rule, Digest):
        generator, key = digest_steps(rule)
        setup = [f"uint64_t sum = 0, key = {key:#x};"]
        shift, carry = "(key >> 1)", "key & 1"
        if layout.reflect_out:
            shift, carry = f"((key << 1) & {mask})", f"key & {top}"
        steps = ["if (bit) sum ^= key;", f"key = {shift} ^ ({carry} ? {generator:#x} : 0);"]
    else:
        keys = ", ".join(map(hex, rule.keys(length)[0].tolist()))
        table = textwrap.wrap(keys, 80, initial_indent="    ", subsequent_indent="    ")
        setup = [f"static const uint64_t keys[{length}] = {{", *table, "};", "uint64_t sum = 0;"]
        steps = ["if (bit) sum ^= keys[i];"]

    start = f"n_bits - {-layout.start}" if layout.start < 0 else f"{layout.start}"
    reading = [
        f"unsigned bit = (frame[i / 8] >> ({'' if layout.reflect_in else '7 - '}i % 8)) & 1;"
    ]
    if layout.covers_rest and isinstance(rule, Cyclic):
        reading.insert(0, f"if (i >= {start} && i < {start} + {layout.size}) continue;")
    body = [
        *setup,
        f"for (int i = {layout.skip}; i < {'n_bits' if layout.covers_rest else start}; i++) {{",
        *(f"    {line}" for line in reading + steps),
        "}",
        f"return sum ^ {rule.xorout:#x};",
    ]
    head = ["#include <stdint.h>", "", "uint64_t checksum(const uint8_t *frame, int n_bits) {"]
    return "\n".join([*head, *(f"    {line}" for line in body), "}"])


def _describe_layout(layout: FrameLayout, length: int) -> str:
    field = layout.field(length)
    text = f"In a frame of {length} bits it is bits {field[0]} to {field[-1]}"
    text += ", low byte first" * layout.little_endian
    if layout.width < layout.size:
        text += f", as the {'lowest' if layout.lead else 'highest'} {layout.width} bits of them"
    if layout.covers_rest:
        first = layout.message(length).min()
        return f"{text}, and covers the others{f' from bit {first} on' if layout.skip else ''}."
    return f"{text}, and covers bits {layout.skip} to {field[0] - 1}."
