"""A plan as a table of text."""

from collections.abc import Sequence

import numpy as np

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.codes import Layout


def block_label(number: int) -> str:
    """Name a block A, B, ..., Z, AA, AB and so on."""
    return (block_label(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def label_bits(layout: Layout) -> np.ndarray:
    """Return the label of each stored bit's block, or "" for a bit that is in none."""
    labels = np.full(len(layout.copies), "", dtype=object)
    for number, block in enumerate(layout.blocks):
        labels[block.bits] = block_label(number)
    return labels


def describe_size(layout: Layout) -> str:
    return (
        f"{len(layout.copies)} stored bits in {layout.row_bits} coded bits "
        f"({layout.row_bytes} bytes) a row"
    )


def format_plan(levels: Levels, layout: Layout, names: Sequence[str] | None) -> str:
    """Write a line for each column, then one for each block, and last the size of a row."""
    labels = label_bits(layout)
    counts = np.where((layout.copies == 1) & (labels != ""), "", layout.copies.astype(str))
    marks = np.split(counts.astype(object) + labels, levels.widths.cumsum()[:-1])
    protection = "copies or block" if layout.blocks else "copies"
    heads = ["low", "high"] if levels.is_plain else ["stored as"]
    table = [["column", *heads, f"{protection}, high bit first"]]
    for column, own in enumerate(marks):
        name = names[column] if names else f"x{column}"
        ends = (f"{end[column]:.6g}" for end in (levels.low, levels.high))
        storage = ends if levels.is_plain else [levels.describe(column)]
        table.append([name if name.isprintable() else repr(name), *storage, " ".join(own)])
    widths = [max(map(len, texts)) for texts in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]

    for number, code in enumerate(block.code for block in layout.blocks):
        flips = "1 flip" if code.strength == 1 else f"{code.strength} flips"
        lines.append(
            f"{block_label(number)}: a BCH block of {code.n_data} stored bits and {code.n_checks} "
            f"check bits, which corrects {flips}"
        )
    if levels.threshold is not None:
        lines.append(f"A value is stored as high if it is above {levels.threshold:g}.")
    return "\n".join([*lines, describe_size(layout)])
