"""Fitting and applying the rules of a whole table, block by block."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import count_words
from sklearn_noisy.encoding.binarize._blocks import Bits, Block, categories_of
from sklearn_noisy.encoding.binarize._reading import read_blocks
from sklearn_noisy.encoding.binarize._rules import (
    Histogram,
    Kind,
    Rules,
    choose_rules,
    concatenate_ranges,
    flag_rules,
)


class Codebook(NamedTuple):
    """Rules, sorted by column, and for each text column the categories that they refer to."""

    rules: Rules
    categories: dict[int, list[str]]


def fit_codebook(
    table: Any, weights: NDArray | None, max_bits: int, n_cuts: int
) -> tuple[Codebook, NDArray[np.uint64]]:
    """Choose the rules for a checked table, and encode each block while it is at hand."""
    parts, words, categories = [], [], {}
    for block in read_blocks(table, np.arange(table.shape[1]), max_bits + 1):
        if isinstance(block, Bits):
            rules, packed = flag_rules(len(block.columns)), block.packed
        else:
            histogram, texts = block.histogram(weights), categories_of(block)
            rules = choose_rules(histogram, bool(texts), max_bits, n_cuts)
            packed = block.encode(rules)
            if texts:
                rules, categories[int(block.columns[0])] = _keep_named(rules, histogram, texts)
        parts.append(rules._replace(column=block.columns[rules.column]))
        words.append(packed)
    if len(parts) == 1:
        return Codebook(parts[0], categories), words[0]
    rules = Rules.concatenate(parts)
    order = np.argsort(rules.column, kind="stable")
    return Codebook(rules.take(order), categories), np.concatenate(words)[order]


def apply_codebook(
    codebook: Codebook, table: Any, max_bits: int, name_of: Callable[[int], str]
) -> NDArray[np.uint64]:
    """Encode a checked table, reading only the columns that have rules."""
    rules, categories = codebook
    packed = np.empty((len(rules.column), count_words(table.shape[0])), np.uint64)
    if not len(packed):
        return packed
    counts = np.bincount(rules.column)
    first = np.cumsum(counts) - counts
    was_text = np.zeros(table.shape[1], bool)
    was_text[list(categories)] = True
    for block in read_blocks(table, np.flatnonzero(counts), max_bits + 1):
        lengths = counts[block.columns]
        bits = concatenate_ranges(first[block.columns], lengths)
        local = rules.take(bits)._replace(column=np.repeat(np.arange(len(lengths)), lengths))
        if texts := categories_of(block):
            column = block.columns[0]
            local = _match_categories(local, categories.get(column), texts, name_of(column))
        elif was_text[block.columns].any():
            _refuse_numbers(block, np.flatnonzero(was_text[block.columns]), name_of)
        packed[bits] = block.encode(local)
    return packed


def _keep_named(rules: Rules, histogram: Histogram, texts: list[str]) -> tuple[Rules, list[str]]:
    """Forget the categories without a bit, unless there is just one, which all zeros then name."""
    named = rules.value[rules.kind == Kind.EQUAL]
    seen = histogram.value[~np.isnan(histogram.value)]
    kept = seen if len(seen) == len(named) + 1 else named
    codes = np.searchsorted(kept, np.arange(len(texts)))
    return rules.recode(codes), [texts[int(code)] for code in kept]


def _match_categories(rules: Rules, fitted: list[str] | None, texts: list[str], name: str) -> Rules:
    """Restate one column's rules in terms of the categories `texts` of a new table."""
    if (rules.kind == Kind.MISSING).all():
        return rules
    if fitted is None:
        raise TypeError(f"Column {name!r} held numbers at fit, but now text such as {texts[0]!r}.")
    index = {text: i for i, text in enumerate(texts)}
    return rules.recode(np.array([index.get(text, -1) for text in fitted]))


def _refuse_numbers(block: Block, places: NDArray[np.intp], name_of: Callable[[int], str]) -> None:
    """Let text columns come as numbers only if all are NaN, which is how empty ones arrive."""
    present = block.encode(Rules.of(places, Kind.ABOVE, low=-np.inf)).any(axis=1)
    if present.any():
        name = name_of(block.columns[places[present.argmax()]])
        raise TypeError(f"Column {name!r} held text at fit, but now numbers.")
