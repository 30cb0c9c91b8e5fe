"""Lines of hexadecimal text, as people paste them."""

import re
from typing import NamedTuple

_BARE = re.compile(r"[0-9a-fA-F\s]*")
_WHOLE_BYTES = re.compile(r"(?:[0-9a-fA-F]{2}| )*+")
_NOT_BINARY = re.compile(r"[2-9]")
_COMMENT = re.compile(r"#|//")
_CAN_FRAME = re.compile(r"[0-9a-f]{3}#([0-9a-f]{2})+\s*$", re.IGNORECASE)  # as candump logs it
# rtl_433 writes 25 bits as {25}fb2dd58. It may put a row number or a label before them, and the
# same bits in binary after them.
_COUNTED = re.compile(r"\s*(?:\[\d+\]|codes\s*:)?\s*\{\s*(\d+)\}(\s*\w.*?)(?:\s:\s[01\s]*)?")
_BIT_COUNT = re.compile(r"\{\s*\d+\}\s*\w")
_SEPARATORS = re.compile(r"""^\s*b(?=["'])|[\s:,;*|\[\](){}"'\ufeff-]+|(?=[0\\]x)""", re.IGNORECASE)
_DIGITS = re.compile(r"(?:0x|\\x|\$)?([0-9a-f]+)", re.IGNORECASE)
_BINARY_DIGITS = 64  # So many hex digits are not all 0 or 1 by chance.


class _Line(NamedTuple):
    number: int
    text: str
    groups: list[str]  # of digits, between separators
    has_prefix: bool  # such as 0x
    n_bits: int | None  # if the line says so


def parse_lines(texts: list[str], base: int | None) -> list[tuple[int, int]]:
    """Return the value and the number of bits of each line that is not blank or a comment."""
    # Long captures are like this, and their lines need not be compared with each other.
    if base != 2 and all(map(_WHOLE_BYTES.fullmatch, texts)) and _NOT_BINARY.search("".join(texts)):
        frames = filter(None, map(bytes.fromhex, texts))
        return [(int.from_bytes(frame), 8 * len(frame)) for frame in frames]
    lines = [line for number, text in enumerate(texts, 1) if (line := _split(number, text)).groups]
    if base is None and _looks_binary(lines):
        raise ValueError("Every digit is 0 or 1. Pass base=2 if they are bits, or else base=16.")
    # "a1 b2 c" ends in half a byte, unless other lines show that bytes lose their leading zeros.
    drops_zeros = any(len(group) == 1 for line in lines for group in line.groups[:-1])
    return [_parse(line, base or 16, drops_zeros) for line in lines]


def _looks_binary(lines: list[_Line]) -> bool:
    groups = [group for line in lines for group in line.groups]
    digits = "".join(group.removeprefix("0b") for group in groups)
    if set(digits) != {"0", "1"} or any(line.has_prefix for line in lines):
        return False
    is_plain = len(groups) == len(lines) or min(map(len, groups)) >= 8  # "01 00" is two bytes.
    is_marked = all(group.startswith("0b") and len(group) > 4 for group in groups)
    return is_marked or (is_plain and len(digits) >= _BINARY_DIGITS)


def _split(number: int, text: str) -> _Line:
    if _BARE.fullmatch(text):  # It needs none of the other patterns.
        return _Line(number, text, text.split(), False, None)
    if _CAN_FRAME.search(text):
        raise _unreadable(number, text, "it looks like a CAN log. Keep only the data after the #")
    content = _COMMENT.split(text, maxsplit=1)[0].lstrip("\ufeff")
    if count := _COUNTED.fullmatch(content.rstrip()):
        content = count[2]
    if _BIT_COUNT.search(content):
        raise _unreadable(number, text, "it holds more than one frame")
    words = list(filter(None, _SEPARATORS.split(content)))
    groups = []
    for word in words:
        if not (match := _DIGITS.fullmatch(word)):
            raise _unreadable(number, text, f"{word[:20]!r} is not hexadecimal")
        groups.append(match[1])
    return _Line(number, text, groups, groups != words, int(count[1]) if count else None)


def _parse(line: _Line, base: int, drops_zeros: bool) -> tuple[int, int]:
    groups = line.groups
    if base == 2:
        groups = [group.removeprefix("0b") for group in groups]
        if set("".join(groups)) - {"0", "1"}:
            raise _unreadable(line.number, line.text, "it is not binary")
    elif len(groups) > 1 and max(map(len, groups)) <= 2 and (drops_zeros or line.has_prefix):
        groups = [group.zfill(2) for group in groups]
    elif any(len(group) % 2 for group in groups[:-1]):
        raise _unreadable(line.number, line.text, "a group of digits within it is not whole bytes")
    digits = "".join(groups)
    n_given = len(digits) * (base.bit_length() - 1)
    n_bits = n_given if line.n_bits is None else line.n_bits
    if not 0 < n_bits <= n_given:
        raise _unreadable(line.number, line.text, f"it announces {n_bits} bits and has {n_given}")
    return int(digits, base) >> (n_given - n_bits), n_bits


def _unreadable(number: int, text: str, cause: str) -> ValueError:
    return ValueError(f"Cannot read line {number}, {text.strip()[:60]!r}: {cause}.")
