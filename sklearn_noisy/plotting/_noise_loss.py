"""The noise loss against the flip rate."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_noisy.metrics import expected_noise_loss
from sklearn_noisy.plotting._drawing import axes_for, literal, shorten, use_log_scale


class NoiseLossDisplay:
    """The expected noise loss against the flip rate, one line for each model.

    The noise loss of a classifier is the fraction of its predictions that flipped bits change.
    Make one with :meth:`from_estimator` or :meth:`from_estimators`.

    Parameters
    ----------
    eps : ndarray of shape (n_rates,)
        The flip rates.
    losses : dict of str to ndarray of shape (n_rates,)
        The losses of each model, by its name.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One line for each model.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.naive_bayes import BernoulliNB
    >>> from sklearn_noisy.plotting import NoiseLossDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> NoiseLossDisplay.from_estimator(BernoulliNB().fit(X, y), X, [0.01, 0.1]).losses
    {'BernoulliNB': array([0.01, 0.1 ])}
    """

    def __init__(self, eps: np.ndarray, losses: Mapping[str, np.ndarray]) -> None:
        self.eps = eps
        self.losses = losses

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        eps: ArrayLike | None = None,
        *,
        name: str | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot the loss of one model.

        Parameters
        ----------
        estimator : estimator or callable
            Any fitted model, or a function of the rows.
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The clean rows.
        eps : array-like of shape (n_rates,), default=None
            The flip rates, each for all bits. By default, twelve from 0.001 to 0.3.
        name : str, default=None
            The line's name in the legend. By default, that of the model's class or of the function.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            Passed to :func:`~sklearn_noisy.metrics.expected_noise_loss`, such as `storage`.

        Returns
        -------
        display : NoiseLossDisplay
            The plot and its values.
        """
        if name is None:
            name = getattr(estimator, "__name__", type(estimator).__name__)
        return cls.from_estimators({name: estimator}, X, eps, ax=ax, **options)

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[str, Any],
        X: Any,
        eps: ArrayLike | None = None,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Plot the losses of several models on the same rows.

        Parameters
        ----------
        estimators : dict of str to estimator
            Fitted models, by name.
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The clean rows.
        eps : array-like of shape (n_rates,), default=None
            The flip rates, each for all bits. By default, twelve from 0.001 to 0.3.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            Passed to :func:`~sklearn_noisy.metrics.expected_noise_loss`, such as `storage`.

        Returns
        -------
        display : NoiseLossDisplay
            The plot and its values.
        """
        if not isinstance(estimators, Mapping) or not estimators:
            raise ValueError("estimators must be a dict from names to fitted models, not empty.")
        rates = np.geomspace(0.001, 0.3, 12) if eps is None else np.asarray(eps, dtype=float)
        if rates.ndim != 1 or not len(rates):
            raise ValueError(f"eps must list the flip rates along the axis; got {eps!r}.")
        rates = np.sort(rates)
        losses = {
            name: np.array([expected_noise_loss(model, X, rate, **options) for rate in rates])
            for name, model in estimators.items()
        }
        return cls(rates, losses).plot(ax)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the lines on logarithmic axes. One that has to show a zero is linear near it.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **line_kw : dict
            Passed to matplotlib's ``plot``.

        Returns
        -------
        display : NoiseLossDisplay
            This display.
        """
        ax = axes_for(ax)
        self.lines_ = []
        for name, losses in self.losses.items():
            style = {"marker": ".", "label": literal(shorten(name)), **line_kw}
            self.lines_ += ax.plot(self.eps, losses, **style)
        ax.set(xlabel="Flip rate of each stored bit (eps)", ylabel="Expected noise loss")
        use_log_scale(ax, "x")
        use_log_scale(ax, "y")
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self
