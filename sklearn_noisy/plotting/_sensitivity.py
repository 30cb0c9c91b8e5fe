"""The features whose flips cost most."""

from typing import Any, Self

import numpy as np

from sklearn_noisy.metrics import NoiseLossReport, noise_loss_report
from sklearn_noisy.plotting._drawing import axes_for_rows, count_shown, largest, shorten


class SensitivityDisplay:
    """How fast the expected noise loss grows with each feature's flip rate, as bars.

    Make one with :meth:`from_estimator` or :meth:`from_report`.

    Parameters
    ----------
    sensitivity : ndarray of shape (n_features,)
        The derivative of the loss in each feature's flip rate.
    feature_names : ndarray of shape (n_features,)
        The names of the features.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, longest first.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_noisy.plotting import SensitivityDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> SensitivityDisplay.from_estimator(tree, X, eps=[0.1, 0.2]).sensitivity
    array([0.4 , 0.45])
    """

    def __init__(self, sensitivity: np.ndarray, feature_names: np.ndarray) -> None:
        self.sensitivity = sensitivity
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        eps: Any,
        *,
        top: int | None = 20,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Compute the sensitivities of a model, and plot them.

        Parameters
        ----------
        estimator : estimator or callable
            Any fitted model, or a function of the rows.
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The clean rows.
        eps : float, array-like or FlipRates
            The flip rates at which to take the derivatives.
        top : int or None, default=20
            How many features to show. None shows all.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            Passed to :func:`~sklearn_noisy.metrics.noise_loss_report`, such as `storage`.

        Returns
        -------
        display : SensitivityDisplay
            The plot and its values.
        """
        return cls.from_report(noise_loss_report(estimator, X, eps, **options), top=top, ax=ax)

    @classmethod
    def from_report(cls, report: NoiseLossReport, *, top: int | None = 20, ax: Any = None) -> Self:
        """Plot the sensitivities in a report.

        Parameters
        ----------
        report : NoiseLossReport
            As from :func:`~sklearn_noisy.metrics.noise_loss_report`.
        top : int or None, default=20
            How many features to show. None shows all.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : SensitivityDisplay
            The plot and its values.
        """
        return cls(report.sensitivity, report.feature_names).plot(ax, top=top)

    def plot(self, ax: Any = None, *, top: int | None = 20, **bar_kw: Any) -> Self:
        """Draw the bars, ranked by absolute value: more flips can also lower the loss.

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
        display : SensitivityDisplay
            This display.
        """
        shown = largest(np.abs(self.sensitivity), top)
        ax = axes_for_rows(ax, [shorten(self.feature_names[feature]) for feature in shown])
        style = {"snap": False, **bar_kw}  # Snapping makes bars thinner than a pixel vanish.
        self.bars_ = ax.barh(range(len(shown)), np.take(self.sensitivity, shown), **style)
        ax.axvline(0, color="black", linewidth=0.8)
        ax.set_xlabel("Derivative of the noise loss in the flip rate")
        ax.set_ylabel(count_shown(len(shown), len(self.sensitivity)))
        self.ax_, self.figure_ = ax, ax.figure
        return self
