"""The trait in each cell of an interacting pair."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions import InteractionList
from sklearn_noisy.plotting._drawing import axes_for, literal, shorten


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
    image_ : matplotlib AxesImage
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
        cases = "cases" if report.case_label is None else f"“{shorten(report.case_label)}”"
        label = f"Fraction of {cases}" if report.is_binary else "Mean trait"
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
        *side, across = ([shorten(name, 24) for name in names] for names in self.levels)
        down = [", ".join(names) for names in itertools.product(*side)]
        counts, means = (np.reshape(cells, (len(down), -1)) for cells in (self.counts, self.means))
        ax = axes_for(ax, 2 + 1.3 * (len(side) + len(across)), 1.2 + 0.7 * len(down))
        centre = np.nansum(counts * means) / counts.sum()
        reach = np.nanmax(np.abs(means - centre))
        reach = reach if reach > 1e-9 * abs(centre) else 1  # Less is rounding error.
        limits = {} if "norm" in imshow_kw else {"vmin": centre - reach, "vmax": centre + reach}
        self.image_ = ax.imshow(
            means, **{"cmap": "RdBu_r", "aspect": "auto", **limits, **imshow_kw}
        )
        # Enough digits to tell the cells apart, however far from zero they lie
        n_digits = 3 + int(np.log10(max(abs(centre) / reach, 1)))
        for row, column in zip(*np.nonzero(counts), strict=True):
            is_dark = np.mean(self.image_.to_rgba(means[row, column])[:3]) < 0.45
            text = f"{means[row, column]:.{n_digits}g}\nn = {counts[row, column]}"
            ax.text(column, row, text, ha="center", va="center", color="w" if is_dark else "k")
        ax.set_facecolor("0.85")
        is_long = max(map(len, across)) > 14
        slant = {"rotation": 30, "ha": "right"} if is_long else {}
        ax.set_xticks(range(len(across)), map(literal, across), **slant)
        ax.set_yticks(range(len(down)), map(literal, down))
        ax.figure.colorbar(self.image_, ax=ax, label=literal(self.label))
        self.ax_, self.figure_ = ax, ax.figure
        return self
