"""Bits, and the levels that they identify, in words."""

import re
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.encoding.binarize._rules import Kind, Rules

_OPERATORS = {Kind.AT_LEAST: ">=", Kind.ABOVE: ">", Kind.EQUAL: "="}
# What a reader would take for part of the formula, in a column's name or in a category.
_KEYWORDS = r"\b(AND|OR|XOR|NOT|or)\b|\bis (not )?missing|^\s|\s$|\n"
_RESERVED = {"AND", "OR", "XOR", "NOT", "or", "TRUE", "FALSE"}
_MISLEADING_NAME = re.compile(rf"{_KEYWORDS}|[<>=`]|^(TRUE|FALSE|)$")
_BARE_COMMA = r",(?![^(\[]*[)\]])"  # That of an interval, as in (18, 99], parts no list.
_MISLEADING_CATEGORY = re.compile(rf"{_KEYWORDS}|{_BARE_COMMA}|[{{}}]|^[<>=']")


def name_bit(name: str, kind: Kind, value: float, categories: list[str] | None) -> str:
    """Name one bit of the column called `name`."""
    name = _quote_name(name)
    if kind == Kind.FLAG:
        return name
    if kind == Kind.MISSING:
        return f"{name} is missing"
    level = _quote_category(categories[int(value)]) if categories else write_number(value)
    return f"{name}{_OPERATORS[kind]}{level}"


def describe_cells(
    name: str, rules: Rules, categories: list[str] | None, is_ordered: bool, pattern: NDArray
) -> str:
    """Say which cells of one column give the bits in `pattern`, where -1 stands for either."""
    name, is_cut = _quote_name(name), (rules.kind == Kind.ABOVE).any()
    if categories:
        levels = np.arange(len(categories), dtype=np.float64)
        if len(categories) == (rules.kind == Kind.EQUAL).sum() and not is_ordered:
            levels = np.append(levels, -1)  # Any text without a bit of its own.
    else:
        levels = np.unique([rules.low, rules.high] if is_cut else [rules.value, rules.below])
        levels = levels[np.isfinite(levels)]
        if is_cut or not len(levels):
            levels = np.append(levels, np.inf)  # Each interval is stood for by its upper end.

    bits = rules.hold(np.append(levels, np.nan)[None])
    fits = ((bits == pattern[:, None]) | (pattern[:, None] < 0)).all(axis=0)
    # Without a bit for them, missing cells share the zeros of a level, and go unmentioned.
    present, missing = fits[:-1], fits[-1] and (rules.kind == Kind.MISSING).any()
    if not fits.any():
        raise ValueError(f"No value of {name} gives the bits {pattern.tolist()}.")
    if not present.any():
        return f"{name} is missing"
    if present.all() and (len(levels) > 1 or rules.kind[0] == Kind.MISSING):
        return f"{name} is anything" if fits[-1] else f"{name} is not missing"
    if categories:
        words = _category_words(name, categories, is_ordered, present)
    elif is_cut and (value := _singled_out(rules, bits[:, :-1], ~present)) is not None:
        words = f"{name}!={value}"
    else:
        words = " or ".join(_range_words(name, rules, bits[:, :-1], levels, present))
    return f"{words} or missing" if missing else words


def _quote_name(name: str) -> str:
    if name.isidentifier() and name not in _RESERVED:  # The usual case, and much quicker to tell
        return name
    return f"`{name.replace('`', '``')}`" if _MISLEADING_NAME.search(name) else name


def _quote_category(text: str) -> str:
    return repr(text) if _MISLEADING_CATEGORY.search(text) else text


def _category_words(
    name: str, categories: list[str], is_ordered: bool, present: NDArray[np.bool_]
) -> str:
    """List the categories that are `present`, or those that are not if other texts are too."""
    first, last = np.flatnonzero(present)[[0, -1]]
    if is_ordered and first < last and present[first:last].all():
        low, high = _quote_category(categories[first]), _quote_category(categories[last])
        if last == len(categories) - 1:
            return f"{name}>={low}"
        return f"{low}<={name}<={high}" if first else f"{name}<={high}"
    negated = bool(present[len(categories) :].any())
    listed = [text for text, fits in zip(categories, present, strict=False) if fits != negated]
    listed = list(map(_quote_category, listed))
    if len(listed) == 1:
        return f"{name}{'!=' if negated else '='}{listed[0]}"
    return f"{name} {'not in' if negated else 'in'} {{{', '.join(listed)}}}"


def _singled_out(rules: Rules, bits: NDArray[np.bool_], chosen: NDArray[np.bool_]) -> str | None:
    """Return the value whose own bit holds on just the chosen levels, if there is one."""
    values = rules.value[(rules.kind == Kind.EQUAL) & (bits == chosen).all(axis=1)]
    return write_number(values[0]) if len(values) else None


def _range_words(
    name: str, rules: Rules, bits: NDArray[np.bool_], levels: NDArray, present: NDArray[np.bool_]
) -> list[str]:
    """Word each run of neighbouring levels."""
    words, is_cut = [], (rules.kind == Kind.ABOVE).any()
    for fits, group in groupby(range(len(levels)), present.__getitem__):
        if not fits:
            continue
        run = list(group)
        first, last = run[0], run[-1]
        low, high = write_number(levels[first - is_cut]), write_number(levels[last])
        if first == last and not is_cut:
            words.append(f"{name}={high}")
        elif value := _singled_out(rules, bits, np.isin(np.arange(len(levels)), run)):
            words.append(f"{name}={value}")
        elif first == 0:
            words.append(f"{name}<={high}")
        elif last == len(levels) - 1:
            words.append(f"{name}{'>' if is_cut else '>='}{low}")
        else:
            words.append(f"{low}{'<' if is_cut else '<='}{name}<={high}")
    return words


def write_number(value: float) -> str:
    """Write the shortest text that reads back as `value`, in single precision if it is one."""
    if not float(value).is_integer() and value == float(np.float32(value)):
        return str(np.float32(value))
    return repr(float(value) + 0.0).removesuffix(".0")  # Adding 0 drops the sign of -0.
