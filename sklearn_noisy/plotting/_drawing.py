"""What the displays share: axes, and users' names as plain text."""

import math
import textwrap
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

MAX_NAMED_ROWS = 40
_INCHES_PER_LETTER, _INCHES_PER_LINE = 0.075, 0.15  # in matplotlib's default font
_LUMA = 0.3, 0.59, 0.11  # How bright red, green and blue look.


def axes_for(ax: Any, width: float = 6.4, height: float = 4.2) -> Any:
    """Return `ax` or, if it is None, the axes of a new figure of this size in inches."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install matplotlib.") from error
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def axes_for_rows(ax: Any, labels: Sequence[str]) -> Any:
    """Return axes with a row for each label, the first on top. Of many, only some are named."""
    rows = range(0, len(labels), math.ceil(len(labels) / MAX_NAMED_ROWS) or 1)
    shown = [labels[row] for row in rows]
    width, height = label_size(shown)
    ax = axes_for(ax, 5.8 + width, 1.2 + max(len(shown), 4) * (height + 0.08))
    ax.set_yticks(rows, [literal(label) for label in shown])
    margin = 0.6 + len(labels) / 200
    ax.set_ylim(max(len(labels) - 1, 0) + margin, -margin)
    return ax


def label_size(labels: Sequence[str]) -> tuple[float, float]:
    """Estimate the width and the height, in inches, that any one of the labels needs."""
    lines = [label.split("\n") for label in labels] or [[""]]
    n_letters = max(len(line) for label in lines for line in label)
    return _INCHES_PER_LETTER * n_letters, _INCHES_PER_LINE * max(map(len, lines))


def wrap(name: Any, width: int, n_lines: int = 2) -> str:
    """Break a name into about so many lines, and cut out its middle if they do not hold it."""
    return textwrap.fill(shorten(name, width * n_lines), width, break_on_hyphens=False)


def shorten(name: Any, width: int = 36) -> str:
    """Put a name on one line, and cut out its middle if it is long: names differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def literal(text: str) -> str:
    """Keep matplotlib from reading text as mathematics, or as a line to leave out of a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def text_color(background: Sequence[float]) -> str:
    """Choose black or white, whichever is easier to read on a colour."""
    return "white" if np.dot(background[:3], _LUMA) < 0.5 else "black"


def largest(sizes: np.ndarray, top: int | None) -> np.ndarray:
    """Return the positions of the `top` largest sizes, largest first."""
    if top is not None:
        check_scalar(top, "top", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:top]


def count_shown(n_shown: int, n_all: int, things: str = "features") -> str:
    """Word an axis so that it tells when some things are left out."""
    return things.capitalize() if n_shown == n_all else f"Top {n_shown} of {n_all} {things}"


def use_log_scale(ax: Any, axis: Literal["x", "y"]) -> None:
    """Make an axis logarithmic. If it has to show a zero, it is linear near that."""
    low, high = getattr(ax.dataLim, f"interval{axis}")
    least_positive = getattr(ax.dataLim, f"minpos{axis}")
    set_scale = getattr(ax, f"set_{axis}scale")
    if low > 0:
        set_scale("log")
    elif least_positive < high / 100:
        set_scale("symlog", linthresh=10 ** math.floor(math.log10(least_positive)), linscale=0.5)
    else:
        set_scale("linear")


def compress_strong_evidence(ax: Any, axis: Literal["x", "y"], evidence: ArrayLike) -> None:
    """Make an axis of -log10 p logarithmic from 10 on, if a value over 30 would dwarf the rest."""
    if np.max(evidence, initial=0) > 30:
        getattr(ax, f"set_{axis}scale")("symlog", linthresh=10)
        ticks = getattr(ax, f"{axis}axis")
        ticks.get_major_locator().set_params(subs=[1, 3])
        ticks.set_major_formatter("{x:g}")
