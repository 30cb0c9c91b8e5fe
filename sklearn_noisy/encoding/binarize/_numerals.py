"""Telling a column of amounts that is held as text from a column of categories."""

import re
from collections.abc import Sequence

_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
# Signs, brackets, currencies, percentages, exponents, and any country's grouping of digits.
_AMOUNT = re.compile(
    r"""\s* [-+(\N{MINUS SIGN}]? \s* (?P<before>[$€£¥₹])? \s* -?
    (?: (?:\d{1,3} (?:[,.'\s]\d{2,3})* [,.'\s]\d{3} | \d+) (?:[.,]\d*)? | [.,]\d+ )
    (?:[eE][-+]?\d+)? \s* (?P<after>[%$€£¥₹])? [-)]? \s*""",
    re.VERBOSE,
)
# What spreadsheets and statistics programs write in an empty cell.
_GAP = re.compile(
    r"[\s?.*_\N{EN DASH}\N{EM DASH}-]*|\s*(n[./]?a\.?|<na>|nan|null|none|missing|#\S+)\s*",
    re.IGNORECASE,
)
_MAX_CODES = 32  # More numerals than this beside a few words are amounts; chromosomes stay under.
_MAX_GRADES = 8  # Doses and versions have this few decimals, and lose nothing as categories.
_MAX_WORDS = 3  # Remarks such as "<5" or "refused", in a column of amounts.
_SAMPLE = 1000  # Distinct texts that are enough to see that a column is words.


def refuse_numbers_as_text(texts: Sequence[str], name: str) -> None:
    """Refuse a column whose distinct `texts` look like amounts: categories would lose their order.

    Whole numbers with nothing else beside them pass, as they may be postcodes.
    """
    sample = texts[:: 1 + len(texts) // _SAMPLE]
    if 2 * sum(bool(_AMOUNT.fullmatch(t) or _GAP.fullmatch(t)) for t in sample) <= len(sample):
        return
    if (cell := _telling_cell(texts)) is not None:
        raise TypeError(
            f"Column {name!r} holds numbers as text, and has the cell {cell!r}. Convert it to "
            "numbers, with NaN for missing cells. If its values are categories, give it a "
            f"categorical dtype, or pass encoder=BitEncoder(categorical=[{name!r}])."
        )


def _telling_cell(texts: Sequence[str]) -> str | None:
    """Return a cell that kept a column of amounts from being read as numbers, if it is one."""
    matches = [_AMOUNT.fullmatch(text) for text in texts]
    amounts = [match for match in matches if match]
    words = [text for text, match in zip(texts, matches, strict=True) if not match]
    formatted = [match for match in amounts if not _WHOLE.fullmatch(match[0])]
    if words:
        only_gaps = amounts and all(map(_GAP.fullmatch, words))
        is_mostly_amounts = len(amounts) > _MAX_CODES and (formatted or len(words) <= _MAX_WORDS)
        return words[0] if only_gaps or is_mostly_amounts else None
    formatted.sort(key=lambda match: "," not in match[0])  # Beside "1,234.5", "0.9" says little.
    with_unit = [match for match in formatted if match["before"] or match["after"]]
    if with_unit and len(amounts) > 2:  # Two values make the same bit either way.
        return with_unit[0][0]
    return formatted[0][0] if formatted and len(amounts) > _MAX_GRADES else None
