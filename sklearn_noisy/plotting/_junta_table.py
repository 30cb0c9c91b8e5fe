"""A junta's table, folded into a grid."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy._sklearn_private import check_feature_names_in
from sklearn_noisy.learners.junta import NoisyJuntaClassifier
from sklearn_noisy.plotting._drawing import axes_for, label_size, literal, shorten, text_color, wrap

# The most rows and columns of the grid that get a label, and numbers in their cells.
_MAX_ROWS, _MAX_COLUMNS = 16, 9


class JuntaTableDisplay:
    """A junta's table as a grid: the first features choose the row, and the others the column.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    table : ndarray of shape (*n_levels, n_classes)
        The class probabilities.
    counts : ndarray of shape (*n_levels, n_classes)
        The training rows in each cell and class.
    levels : list of lists of str
        The conditions along each axis of the table.
    feature_names : list of str
        The feature of each axis.
    classes : ndarray of shape (n_classes,)
        The labels.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The cells. The class shown is likelier than overall in red ones, and less likely in blue
        ones. Those without training rows are grey.
    text_ : list of matplotlib Text
        What is written in the other cells, row by row. Empty past 16 rows or 9 columns.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_noisy import NoisyJuntaClassifier
    >>> from sklearn_noisy.plotting import JuntaTableDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 20, [0, 1, 1, 0] * 20
    >>> JuntaTableDisplay.from_estimator(NoisyJuntaClassifier().fit(X, y)).levels
    [['x0=0', 'x0=1'], ['x1=0', 'x1=1']]
    """

    def __init__(
        self,
        table: np.ndarray,
        counts: np.ndarray,
        levels: Sequence[Sequence[str]],
        feature_names: Sequence[str],
        classes: np.ndarray,
    ) -> None:
        self.table = table
        self.counts = counts
        self.levels = levels
        self.feature_names = feature_names
        self.classes = classes

    @classmethod
    def from_estimator(
        cls, estimator: NoisyJuntaClassifier, *, pos_label: Any = None, ax: Any = None
    ) -> Self:
        """Plot the table of a junta.

        Parameters
        ----------
        estimator : NoisyJuntaClassifier
            A fitted junta.
        pos_label : int, float, bool or str, default=None
            The class whose probability is shown, as in :meth:`plot`.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : JuntaTableDisplay
            The plot and its values.
        """
        if not isinstance(estimator, NoisyJuntaClassifier):
            raise TypeError(f"Expected a NoisyJuntaClassifier; got {type(estimator).__name__}.")
        check_is_fitted(estimator)
        names = check_feature_names_in(estimator)[estimator.support_].tolist()
        parts = estimator.table_, estimator.counts_, estimator.levels_, names, estimator.classes_
        return cls(*parts).plot(ax, pos_label=pos_label)

    def plot(self, ax: Any = None, *, pos_label: Any = None, **image_kw: Any) -> Self:
        """Draw the grid. In a large one, only the outer features' levels are labelled.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        pos_label : int, float, bool or str, default=None
            The class whose probability is shown. By default, the second of two. With more
            classes, each cell shows its likeliest class.
        **image_kw : dict
            Passed to matplotlib's ``imshow``.

        Returns
        -------
        display : JuntaTableDisplay
            This display.
        """
        classes, sizes = np.asarray(self.classes).tolist(), self.table.shape[:-1]
        if pos_label is None and len(classes) == 2:
            pos_label = classes[1]
        if pos_label is not None and pos_label not in classes:
            raise ValueError(f"pos_label={pos_label!r} is not one of the classes {classes}.")
        fold = _count_row_features(sizes)
        n_rows, n_columns = math.prod(sizes[:fold]), math.prod(sizes[fold:])
        table = self.table.reshape(n_rows, n_columns, -1)
        counts = self.counts.sum(axis=-1).reshape(n_rows, n_columns)
        rows = _label_blocks(self.levels[:fold], _MAX_ROWS, 36)
        columns = _label_blocks(self.levels[fold:], _MAX_COLUMNS, 16)
        ax = axes_for(ax, *_figure_size(rows, columns))

        chances = self._paint(ax, table, counts == 0, classes, pos_label, image_kw)
        is_small = n_rows <= _MAX_ROWS and n_columns <= _MAX_COLUMNS
        self.text_ = []
        for row, column in np.argwhere(counts) if is_small else ():
            color = text_color(self.im_.to_rgba(self.im_.get_array()[row, column]))
            text = f"{chances[row, column]:.2f}\nn={counts[row, column]:.6g}"
            style = {"ha": "center", "va": "center", "color": color}
            self.text_.append(ax.text(column, row, text, fontsize="small", **style))
        _label_axis(ax.yaxis, n_rows, rows, self.feature_names[:fold])
        _label_axis(ax.xaxis, n_columns, columns, self.feature_names[fold:])
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _paint(
        self,
        ax: Any,
        table: np.ndarray,
        is_empty: np.ndarray,
        classes: list,
        pos_label: Any,
        image_kw: dict[str, Any],
    ) -> np.ndarray:
        """Colour the cells and draw the key. Return the probability of the class shown in each."""
        from matplotlib import colormaps
        from matplotlib.colors import TwoSlopeNorm

        if pos_label is None:
            values, chances = table.argmax(axis=-1), table.max(axis=-1)
            cmap = colormaps["viridis"].resampled(len(classes))
            style = {"cmap": cmap, "vmin": -0.5, "vmax": len(classes) - 0.5}
        else:
            label = classes.index(pos_label)
            values = chances = table[..., label]
            # White is the class's overall rate, so that the cells of a rare class differ too.
            rate = np.clip(self.counts[..., label].sum() / self.counts.sum(), 1e-6, 1 - 1e-6)
            reach = max(np.abs(chances - rate).max(), rate * (1 - rate))
            norm = TwoSlopeNorm(rate, max(rate - reach, 0), min(rate + reach, 1))
            has_scale = image_kw.keys() & {"vmin", "vmax"}
            style = {"cmap": "RdBu_r", "norm": None if has_scale else norm}
        style = {"aspect": "auto", "interpolation": "nearest", **style, **image_kw}
        self.im_ = ax.imshow(np.ma.array(values, mask=is_empty), **style)
        ax.set_facecolor("0.7")
        key = ax.figure.colorbar(self.im_, ax=ax)
        if pos_label is None:
            key.set_ticks(range(len(classes)), labels=[literal(shorten(c, 20)) for c in classes])
            key.set_label("Likeliest class")
        else:
            key.ax.set_yscale("linear")
            key.set_label(literal(f"Probability of {shorten(pos_label, 20)}"))
        return chances


def _count_row_features(sizes: Sequence[int]) -> int:
    """Return how many leading features choose the row, so that the grid is least crowded."""

    def crowding(k: int) -> float:
        return max(math.prod(sizes[:k]) / _MAX_ROWS, math.prod(sizes[k:]) / _MAX_COLUMNS)

    return min(reversed(range(len(sizes) + 1)), key=crowding)


def _label_blocks(levels: Sequence[Sequence[str]], most: int, width: int) -> list[str]:
    """Word each combination of levels of as many leading features as give `most` or fewer."""
    n_outer = int(np.sum(np.cumprod([len(each) for each in levels]) <= most))
    labels = []
    for conditions in itertools.product(*levels[: max(n_outer, 1)]):
        parts = [shorten(condition, 32) for condition in conditions]
        line = ", ".join(parts)
        wrapped = (wrap(part, width) for part in parts)
        labels.append(line if len(line) <= width - 6 else "\n".join(wrapped))
    return labels


def _figure_size(rows: list[str], columns: list[str]) -> tuple[float, float]:
    (row_width, row_height), (column_width, column_height) = label_size(rows), label_size(columns)
    grid_width = max(3.0, len(columns) * max(0.8, column_width + 0.2))
    grid_height = max(2.4, len(rows) * max(0.4, row_height + 0.1))
    return grid_width + row_width + 2.0, grid_height + column_height + 0.8


def _label_axis(axis: Any, n_cells: int, labels: list[str], names: Sequence[str]) -> None:
    edges = np.linspace(0, n_cells, len(labels) + 1) - 0.5
    axis.set_ticks((edges[:-1] + edges[1:]) / 2, [*map(literal, labels)], fontsize="small")
    axis.set_ticks(edges, minor=True)
    axis.set_tick_params(which="both", length=0)
    axis.grid(False)
    axis.grid(which="minor", color="white", linewidth=1.5)
    if len(labels) < n_cells:
        order = ", ".join(shorten(name, 20) for name in names)
        axis.set_label_text(literal(wrap(f"In order of {order}", 60, n_lines=4)))
