"""Fitting and applying the rules of a whole table, block by block."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import count_words, pack_columns
from sklearn_noisy.encoding.binarize._blocks import Block, Dense, Flags, refuse_infinity
from sklearn_noisy.encoding.binarize._rules import (
    Histogram,
    Kind,
    Rules,
    Scale,
    choose_rules,
    concatenate_ranges,
    flag_rules,
)
from sklearn_noisy.encoding.binarize._texts import looks_like_hex, match_spellings

# Among more texts than this, a new one is as ordinary as the rare ones seen at fit.
_MAX_VOCABULARY = 1024


class TextColumn(NamedTuple):
    """What is kept of a column of categories."""

    categories: list[str]  # those that the rules refer to, or all if they have an order
    vocabulary: list[str] | None  # all that were seen, unless they are too many
    is_ordered: bool
    is_hex: bool

    def by_level(self, rules: Rules, levels: NDArray[np.intp]) -> list[str | None]:
        """Return the only category of each level, or None, given the column's rules."""
        passed = rules.hold(np.arange(len(self.categories))[None])
        of_category = (passed * levels[:, None]).max(axis=0).clip(0)
        sizes = np.bincount(of_category, minlength=levels.max() + 1)
        only = dict(zip(of_category.tolist(), self.categories, strict=True))
        return [only[level] if size == 1 else None for level, size in enumerate(sizes)]


class Codebook(NamedTuple):
    """The rule of each bit, and what else is known of the columns."""

    rules: Rules
    texts: dict[int, TextColumn]
    n_values: NDArray[np.intp]  # by column, missing cells aside; 2 for any column of 0 and 1

    def categories(self, column: int) -> list[str] | None:
        """Return the texts that a column's rules refer to, or None if it holds numbers."""
        return self.texts[column].categories if column in self.texts else None


class Encoded(NamedTuple):
    """Some bits of a table and, for each of them, the rows on which its cell has no known value."""

    packed: NDArray[np.uint64]
    missing: NDArray[np.uint64]
    unseen: NDArray[np.uint64]  # a text that was not there at fit
    n_rows: int


def fit_codebook(
    blocks: Iterable[Block], n_columns: int, weights: NDArray | None, max_bits: int, n_cuts: int
) -> tuple[Codebook, NDArray[np.uint64]]:
    """Choose the rules, sorted by column, and encode each block while it is at hand."""
    parts, words, texts, n_values = [], [], {}, np.full(n_columns, 2)
    for block in blocks:
        if isinstance(block, Flags):
            rules, packed = flag_rules(len(block.columns)), block.packed
        else:
            histogram = block.histogram(weights)
            scale = block.scale if isinstance(block, Dense) else Scale.NUMERIC
            rules = choose_rules(histogram, scale, max_bits, n_cuts)
            packed = block.encode(rules)
            n_values[block.columns] = histogram.n_values()
            if isinstance(block, Dense) and block.categories:
                rules, texts[int(block.columns[0])] = _keep_categories(rules, histogram, block)
        parts.append(rules._replace(column=block.columns[rules.column]))
        words.append(packed)
    if len(parts) == 1:
        return Codebook(parts[0], texts, n_values), words[0]
    rules = Rules.concatenate(parts)
    order = np.argsort(rules.column, kind="stable")
    return Codebook(rules.take(order), texts, n_values), np.concatenate(words)[order]


def apply_codebook(
    codebook: Codebook, blocks: Iterable[Block], n_rows: int, name_of: Callable[[int], str]
) -> Encoded:
    """Encode the blocks of those columns that have rules."""
    rules, texts, n_values = codebook
    shape = len(rules.column), count_words(n_rows)
    packed, missing, unseen = (np.zeros(shape, np.uint64) for _ in range(3))
    order, counts = np.argsort(rules.column, kind="stable"), np.bincount(rules.column)
    first = np.cumsum(counts) - counts
    was_text = np.zeros(len(n_values), bool)
    was_text[list(texts)] = True
    for block in blocks:
        refuse_infinity(block, name_of)
        places, lengths = np.arange(len(block.columns)), counts[block.columns]
        bits = order[concatenate_ranges(first[block.columns], lengths)]
        local = rules.take(bits)._replace(column=np.repeat(places, lengths))
        if not isinstance(block, Flags):
            missing[bits] = block.encode(Rules.of(places, Kind.MISSING))[local.column]
        if isinstance(block, Dense) and block.categories:
            if (local.kind != Kind.MISSING).any():
                column = int(block.columns[0])
                block, unseen[bits] = _recode(block, texts.get(column), name_of(column))
        elif was_text[block.columns].any():
            _refuse_numbers(block, np.flatnonzero(was_text[block.columns]), name_of)
        packed[bits] = block.encode(local)
    return Encoded(packed, missing, unseen, n_rows)


def _keep_categories(rules: Rules, histogram: Histogram, block: Dense) -> tuple[Rules, TextColumn]:
    """Choose which texts of a column the codebook keeps, and restate its rules for them."""
    texts, is_ordered = block.categories or [], block.scale is Scale.ORDINAL
    seen = histogram.value[~np.isnan(histogram.value)]
    vocabulary = [texts[int(code)] for code in seen] if len(seen) <= _MAX_VOCABULARY else None
    categories = texts
    if not is_ordered:
        # Keep those with a bit. If only one has none, keep it too, as all zeros then stand for it.
        named = rules.value[rules.kind == Kind.EQUAL]
        kept = seen if len(seen) == len(named) + 1 else named
        categories = [texts[int(code)] for code in kept]
        rules = rules.recode(np.searchsorted(kept, np.arange(len(texts))))
    return rules, TextColumn(categories, vocabulary, is_ordered, looks_like_hex(texts))


def _recode(block: Dense, fitted: TextColumn | None, name: str) -> tuple[Dense, NDArray[np.uint64]]:
    """Number a new table's texts as at fit, with -1 for others, and mark the unseen ones."""
    texts = block.categories or []
    if fitted is None:
        raise TypeError(f"Column {name!r} held numbers at fit, but now text such as {texts[0]!r}.")
    matches = match_spellings(texts, fitted.vocabulary or fitted.categories)
    index: dict[str | None, int] = {text: code for code, text in enumerate(fitted.categories)}
    codes = np.array([*(index.get(match, -1) for match in matches), np.nan])
    is_unseen = np.array([*(match is None for match in matches), False]) & bool(fitted.vocabulary)
    cells = np.nan_to_num(block.cells, nan=len(texts)).astype(np.intp)
    return block._replace(cells=codes[cells]), pack_columns(is_unseen[cells].T)


def _refuse_numbers(block: Block, places: NDArray[np.intp], name_of: Callable[[int], str]) -> None:
    """Let text columns come as numbers only if all are NaN, which is how empty ones arrive."""
    present = block.encode(Rules.of(places, Kind.ABOVE, low=-np.inf)).any(axis=1)
    if present.any():
        name = name_of(block.columns[places[present.argmax()]])
        raise TypeError(f"Column {name!r} held text at fit, but now numbers.")
