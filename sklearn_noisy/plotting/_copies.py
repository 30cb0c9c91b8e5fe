"""Where a plan puts its copies and its blocks."""

from itertools import compress
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy.plotting._drawing import (
    MAX_NAMED_ROWS,
    axes_for_rows,
    count_shown,
    largest,
    shorten,
)
from sklearn_noisy.robustness import RedundancyAllocator, RepetitionPlan

# About as many characters of the segments' labels fit across the axes.
_CHARACTERS_ACROSS = 60


class CopiesDisplay:
    """The copies of each stored bit: a bar for each feature, with a segment for each of its bits.

    Make one with :meth:`from_estimator` or :meth:`from_plan`.

    Parameters
    ----------
    copies : ndarray of shape (n_features, most_bits)
        The copies of each feature's bits, high bit first, padded with zeros.
    feature_names : ndarray of shape (n_features,)
        The names of the features.
    blocks : ndarray of shape (n_features, most_bits), default=None
        The letter of each bit's BCH block, or "". A bit in a block is hatched and shows it.

    Attributes
    ----------
    bars_ : list of matplotlib BarContainer
        The segments of the features' highest bits, of their second highest, and so on.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_noisy import RedundancyAllocator
    >>> from sklearn_noisy.plotting import CopiesDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> CopiesDisplay.from_estimator(RedundancyAllocator(eps=0.1).fit(X, y)).copies
    array([[5],
           [1]])
    """

    def __init__(
        self, copies: np.ndarray, feature_names: np.ndarray, blocks: np.ndarray | None = None
    ) -> None:
        self.copies = copies
        self.feature_names = feature_names
        self.blocks = blocks

    @classmethod
    def from_estimator(
        cls, estimator: RedundancyAllocator, *, top: int | None = 20, ax: Any = None
    ) -> Self:
        """Plot the plan of an allocator.

        Parameters
        ----------
        estimator : RedundancyAllocator
            A fitted allocator.
        top : int or None, default=20
            How many features to show. None shows all.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CopiesDisplay
            The plot and its values.
        """
        if not isinstance(estimator, RedundancyAllocator):
            raise TypeError(f"Expected a RedundancyAllocator; got {type(estimator).__name__}.")
        check_is_fitted(estimator)
        return cls.from_plan(estimator.plan_, top=top, ax=ax)

    @classmethod
    def from_plan(cls, plan: RepetitionPlan, *, top: int | None = 20, ax: Any = None) -> Self:
        """Plot a plan, such as one read from JSON.

        Parameters
        ----------
        plan : RepetitionPlan
            The plan.
        top : int or None, default=20
            How many features to show. None shows all.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CopiesDisplay
            The plot and its values.
        """
        widths = plan.levels.widths
        is_stored = np.arange(widths.max()) < widths[:, None]
        copies, blocks = np.zeros(is_stored.shape, int), np.full(is_stored.shape, "", object)
        copies[is_stored], blocks[is_stored] = plan.copies, plan.bit_blocks
        names = plan.feature_names or [f"x{column}" for column in range(len(widths))]
        return cls(copies, np.array(names, dtype=object), blocks).plot(ax, top=top)

    def plot(self, ax: Any = None, *, top: int | None = 20, **bar_kw: Any) -> Self:
        """Draw the bars, starting with the feature that gets the most protection.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        top : int or None, default=20
            How many features to show. None shows all. At most 40 are named.
        **bar_kw : dict
            Passed to matplotlib's ``barh``.

        Returns
        -------
        display : CopiesDisplay
            This display.
        """
        blocks = np.full(self.copies.shape, "") if self.blocks is None else self.blocks
        shown = largest((np.maximum(self.copies - 1, 0) + (blocks != "")).sum(axis=1), top)
        ax = axes_for_rows(ax, [shorten(self.feature_names[feature]) for feature in shown])
        from matplotlib import colormaps

        copies, is_roomy = self.copies[shown], len(shown) <= MAX_NAMED_ROWS
        ends = copies.cumsum(axis=1)
        colors = colormaps["Blues"](np.linspace(0.6, 0.15, copies.shape[1]))
        shape = {"edgecolor": "white"} if is_roomy else {"height": 1, "antialiased": False}
        self.bars_ = []
        for bit, color in enumerate(colors):
            rows = np.flatnonzero(copies[:, bit])
            counts, style = copies[rows, bit], {"facecolor": color, **shape, **bar_kw}
            self.bars_.append(ax.barh(rows, counts, left=ends[rows, bit] - counts, **style))
            letters = blocks[shown[rows], bit]
            for bar in compress(self.bars_[-1], letters):
                bar.set_hatch("//")
            if is_roomy:
                _label_segments(ax, self.bars_[-1], counts, letters, ends.max())
        label = "Copies" if len(colors) == 1 else "Copies of each bit, high bit first"
        ax.set_xlabel(label + (". A letter names a BCH block." if (blocks != "").any() else ""))
        ax.set_ylabel(count_shown(len(shown), len(self.copies)))
        ax.locator_params(axis="x", integer=True)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _label_segments(ax: Any, bars: Any, counts: np.ndarray, letters: np.ndarray, span: int) -> None:
    """Write its block's letter, or else its number of copies, on each segment that has room."""
    marks = [letter or str(count) for letter, count in zip(letters, counts, strict=True)]
    fits = counts > np.array([*map(len, marks)]) * span / _CHARACTERS_ACROSS
    texts = np.where(fits, marks, "").tolist()
    labels = ax.bar_label(bars, texts, label_type="center", fontsize="x-small")
    for label, bar in compress(zip(labels, bars, strict=True), letters):
        label.set_bbox(
            {"facecolor": bar.get_facecolor(), "linewidth": 0, "pad": 1}
        )  # Hides the hatch.
