"""What the displays share: axes, and users' names as plain text."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

MAX_NAMED_ROWS = 40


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
    n_lines = max((label.count("\n") + 1 for label in shown), default=1)
    n_letters = max((len(line) for label in shown for line in label.split("\n")), default=0)
    ax = axes_for(ax, 5.8 + 0.07 * n_letters, 1.2 + max(len(shown), 4) * (0.08 + 0.15 * n_lines))
    ax.set_yticks(rows, [literal(label) for label in shown])
    margin = 0.6 + len(labels) / 200
    ax.set_ylim(max(len(labels) - 1, 0) + margin, -margin)
    return ax


def shorten(name: Any, width: int = 36) -> str:
    """Put a name on one line, and cut out its middle if it is long: names differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= width else f"{text[: (width - 1) // 2]}…{text[-(width // 2) :]}"


def literal(text: str) -> str:
    """Keep matplotlib from reading text as mathematics, or as a line to leave out of a legend."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def largest(sizes: np.ndarray, top: int | None) -> np.ndarray:
    """Return the positions of the `top` largest sizes, largest first."""
    if top is not None:
        check_scalar(top, "top", Integral, min_val=1)
    return np.argsort(-sizes, kind="stable")[:top]


def count_shown(n_shown: int, n_all: int, things: str = "features") -> str:
    """Word an axis so that it tells when some things are left out."""
    return things.capitalize() if n_shown == n_all else f"Top {n_shown} of {n_all} {things}"


def scale_for(values: ArrayLike) -> str:
    """Choose a logarithmic scale unless it would hide a value."""
    return "log" if np.min(values) > 0 else "linear"
