"""Recognising text: another spelling of a known category, and frames written in hex."""

import re
from collections.abc import Sequence

_HEX = re.compile(r"\s*(\{\d+\})?((0x)?[0-9a-f][\s:,]*){2,}", re.IGNORECASE)
_MIN_FRAMES = 5  # Fewer distinct texts may well be categories, such as the blood group "AB".
_SAMPLE = 100  # distinct texts, which are enough to see that a column is not hex

HEX_ADVICE = "If it holds frames in hex, turn them into a table of bits with read_frames."


def plain_spelling(text: str) -> str:
    """Drop the differences of case and spacing."""
    return " ".join(text.split()).casefold()


def match_spellings(texts: Sequence[str], known: Sequence[str]) -> list[str | None]:
    """Return the known category that each text stands for, or None.

    Case and spacing are overlooked unless they alone tell known categories apart, as in AA and Aa.
    """
    exact = set(known)
    if exact.issuperset(texts):
        return list(texts)
    for simplify in plain_spelling, str.strip, str:
        spellings = {simplify(category): category for category in known}
        if len(spellings) == len(known):
            break
    return [text if text in exact else spellings.get(simplify(text)) for text in texts]


def looks_like_hex(texts: Sequence[str]) -> bool:
    """Tell whether distinct texts are mostly hexadecimal, and not just decimal digits."""
    sample = texts[:: 1 + len(texts) // _SAMPLE]
    frames = list(filter(_HEX.fullmatch, sample))
    has_letters = re.search("[a-f]", "".join(frames), re.IGNORECASE) is not None
    return has_letters and len(frames) >= max(_MIN_FRAMES, 0.9 * len(sample))
