"""The trait in each cell of an interacting pair."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions import InteractionList
from sklearn_noisy.plotting._drawing import axes_for, label_size, literal, shorten, text_color, wrap


class PairTableDisplay:
    """The mean of the trait, and the number of rows, for each combination of a pair's levels.

    Make one with :meth:`from_interactions`. A triple has its first two columns down the side.

    Parameters
    ----------
    levels : list of list of str
        For each column, the names of its levels.
    counts : ndarray
        The number of rows in each cell, with one axis a column.
    means : ndarray
        Their mean trait, in the same shape.
    label : str, default="Mean trait"
        What the means are.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The cells. White is the mean of all rows, and an empty cell is grey.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> from sklearn_noisy.plotting import PairTableDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> PairTableDisplay.from_interactions(find_interactions(X, y)).counts
    array([[10, 10],
           [10, 10]])
    """

    def __init__(
        self,
        levels: Sequence[Sequence[str]],
        counts: NDArray,
        means: NDArray,
        label: str = "Mean trait",
    ) -> None:
        self.levels = levels
        self.counts = counts
        self.means = means
        self.label = label

    @classmethod
    def from_interactions(
        cls, interactions: InteractionList, index: int = 0, *, ax: Any = None
    ) -> Self:
        """Plot one result of a scan.

        Parameters
        ----------
        interactions : InteractionList
            As from :func:`~sklearn_noisy.find_interactions`.
        index : int, default=0
            Which of them to show. By default, the best.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : PairTableDisplay
            The plot and its values.
        """
        if not -len(interactions) <= index < len(interactions):
            raise IndexError(
                f"The scan has {len(interactions)} results, so none at index {index}. To see pairs "
                "that are not significant, scan with alpha=None and top."
            )
        report = interactions.search
        cases = "cases" if report.case_label is None else f"“{shorten(report.case_label, 20)}”"
        label = "Mean trait" if report.n_cases is None else f"Fraction of {cases}"
        return cls(*interactions.tables[index], label).plot(ax)

    def plot(self, ax: Any = None, **imshow_kw: Any) -> Self:
        """Draw the cells.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **imshow_kw : dict
            Passed to matplotlib's ``imshow``.

        Returns
        -------
        display : PairTableDisplay
            This display.
        """
        *side, last = self.levels
        down = ["\n".join(wrap(name, 28) for name in names) for names in itertools.product(*side)]
        across = [wrap(name, 16, n_lines=3) for name in last]
        counts, means = (np.reshape(cells, (len(down), -1)) for cells in (self.counts, self.means))
        (down_width, down_height), (across_width, across_height) = map(label_size, (down, across))
        width = 1.6 + down_width + max(len(across) * max(across_width + 0.2, 0.9), 2.7)
        height = 0.5 + across_height + max(len(down) * max(down_height + 0.15, 0.6), 2.2)
        ax = axes_for(ax, width, height)

        centre = np.nansum(counts * means) / counts.sum()
        reach = np.nanmax(np.abs(means - centre))
        is_flat = reach <= 1e-9 * abs(centre)  # The means differ only by rounding.
        reach = 1 if is_flat else reach
        limits = {} if "norm" in imshow_kw else {"vmin": centre - reach, "vmax": centre + reach}
        style = {"cmap": "RdBu_r", "aspect": "auto", **limits, **imshow_kw}
        self.im_ = ax.imshow(means, **style)
        ax.set_facecolor("0.85")
        key = ax.figure.colorbar(self.im_, ax=ax, label=literal(self.label))
        if not is_flat:  # The far side of the scale may hold impossible values, such as -20%.
            key.ax.set_ylim(np.nanmin(means), np.nanmax(means))

        n_decimals = max(1 - math.floor(math.log10(reach)), 0)  # They tell the cells apart.
        for row, column in np.argwhere(counts):
            text = f"{means[row, column]:.{n_decimals}f}\nn={counts[row, column]}"
            color = text_color(self.im_.to_rgba(means[row, column]))
            ax.text(column, row, text, ha="center", va="center", color=color)
        ax.set_xticks(range(len(across)), map(literal, across))
        ax.set_yticks(range(len(down)), map(literal, down))
        self.ax_, self.figure_ = ax, ax.figure
        return self
