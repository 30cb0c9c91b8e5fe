"""Ranked parities beside the threshold of significance."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from sklearn_noisy.learners.parity import RankedParity
from sklearn_noisy.plotting._drawing import (
    axes_for_rows,
    compress_strong_evidence,
    count_shown,
    largest,
    shorten,
)


class InteractionDisplay:
    """The evidence for each of the best parities, beside the line past which it is significant.

    Make one with :meth:`from_ranking`. It shows association with the label. For the results of
    :func:`~sklearn_noisy.find_interactions`, see :class:`PairTableDisplay` and :class:`QQDisplay`.

    Parameters
    ----------
    formulas : list of str
        The parities in column names.
    log10_p_values : ndarray of shape (n_parities,)
        The decimal logarithms of their p-values, corrected for all the parities tried. At 0 or
        above, chance alone is expected to give a parity as good.
    alpha : float, default=0.01
        The significance level.

    Attributes
    ----------
    points_ : matplotlib PathCollection
        A point for each parity, grey unless it is significant.
    line_ : matplotlib Line2D
        The significance line.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_noisy import find_parities
    >>> from sklearn_noisy.plotting import InteractionDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> InteractionDisplay.from_ranking(find_parities(X, y, r=2)).formulas[0]
    'x0 XOR x1'
    """

    def __init__(
        self, formulas: Sequence[str], log10_p_values: np.ndarray, alpha: float = 0.01
    ) -> None:
        self.formulas = formulas
        self.log10_p_values = log10_p_values
        self.alpha = alpha

    @classmethod
    def from_ranking(
        cls,
        ranking: Sequence[RankedParity],
        *,
        alpha: float = 0.01,
        top: int | None = 20,
        ax: Any = None,
    ) -> Self:
        """Plot the result of a search.

        Parameters
        ----------
        ranking : list of RankedParity
            As from :func:`~sklearn_noisy.find_parities`.
        alpha : float, default=0.01
            The significance level.
        top : int or None, default=20
            How many parities to show. None shows all.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : InteractionDisplay
            The plot and its values.
        """
        logs = np.array([parity.log10_p_value for parity in ranking])
        return cls([parity.formula for parity in ranking], logs, alpha).plot(ax, top=top)

    def plot(self, ax: Any = None, *, top: int | None = 20, **scatter_kw: Any) -> Self:
        """Draw the points, best first. If the evidence passes 30, the axis is logarithmic from 10.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        top : int or None, default=20
            How many parities to show. None shows all. At most 40 are named.
        **scatter_kw : dict
            Passed to matplotlib's ``scatter``.

        Returns
        -------
        display : InteractionDisplay
            This display.
        """
        check_scalar(self.alpha, "alpha", Real, min_val=0, max_val=1, include_boundaries="right")
        evidence, needed = -np.asarray(self.log10_p_values), -math.log10(self.alpha)
        shown = largest(evidence, top)
        ax = axes_for_rows(ax, [_fit_formula(self.formulas[parity]) for parity in shown])
        compress_strong_evidence(ax, "x", evidence)
        ax.update_datalim([(0, 0)], updatey=False)
        style = {"color": np.where(evidence[shown] >= needed, "C0", "gray"), **scatter_kw}
        self.points_ = ax.scatter(evidence[shown], range(len(shown)), zorder=3, **style)
        self.line_ = ax.axvline(needed, color="C3", linestyle="--", label=f"alpha = {self.alpha:g}")
        ax.set_xlabel("Evidence: -log10 of the corrected p-value")
        ax.set_ylabel(count_shown(len(shown), len(evidence), "parities"))
        ax.grid(axis="y", color="0.9")
        ax.legend(loc="lower right" if np.any(evidence >= needed) else "lower center")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _fit_formula(formula: str, width: int = 50, max_lines: int = 3) -> str:
    """Shorten each name, and break lines between names."""
    first, *others = (shorten(name, 32) for name in formula.split(" XOR "))
    lines = [first]
    for place, name in enumerate(others):
        if len(lines[-1]) + len(name) <= width:
            lines[-1] += f" XOR {name}"
        elif len(lines) < max_lines:
            lines.append(f"XOR {name}")
        else:
            lines[-1] += f" XOR {len(others) - place} more"
            break
    return "\n".join(lines)
