"""The noise loss against the storage spent on protection."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from sklearn_noisy.plotting._drawing import axes_for, use_log_scale
from sklearn_noisy.robustness import RedundancyAllocator

# The axis ends at this fraction of the plan's loss. At low flip rates a BCH block goes so far below
# a plan of copies that it would flatten the plan's curve.
_LOWEST_SHOWN = 1e-3


class BudgetDisplay:
    """The expected noise loss against the budget, as planned and for the two baselines.

    Make one with :meth:`from_estimator`.

    Parameters
    ----------
    budgets : ndarray of shape (n_budgets,)
        Extra bits a row.
    losses : ndarray of shape (n_budgets,)
        The planned loss at each.
    uniform_budgets : ndarray of shape (n_points,)
        The budgets at which the baselines were measured.
    uniform_losses : ndarray of shape (n_points,)
        The loss at each of those with the budget spread evenly as copies.
    bch_losses : ndarray of shape (n_points,), default=None
        The loss at each of those with one BCH block over the whole row.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The planned loss.
    uniform_line_ : matplotlib Line2D
        The loss under even protection.
    bch_line_ : matplotlib Line2D or None
        The loss with one BCH block.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn_noisy import RedundancyAllocator
    >>> from sklearn_noisy.plotting import BudgetDisplay
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> display = BudgetDisplay.from_estimator(RedundancyAllocator(eps=0.1).fit(X, y), X)
    >>> display.losses.round(2), display.uniform_losses.round(2)
    (array([0.1 , 0.03, 0.01]), array([0.1 , 0.03, 0.03]))
    """

    def __init__(
        self,
        budgets: np.ndarray,
        losses: np.ndarray,
        uniform_budgets: np.ndarray,
        uniform_losses: np.ndarray,
        bch_losses: np.ndarray | None = None,
    ) -> None:
        self.budgets = budgets
        self.losses = losses
        self.uniform_budgets = uniform_budgets
        self.uniform_losses = uniform_losses
        self.bch_losses = bch_losses

    @classmethod
    def from_estimator(
        cls, estimator: RedundancyAllocator, X: Any, *, n_points: int = 13, ax: Any = None
    ) -> Self:
        """Plot an allocator's loss curve, and compute those of the baselines beside it.

        Parameters
        ----------
        estimator : RedundancyAllocator
            A fitted allocator.
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows that it was fitted on, to which its own curve belongs.
        n_points : int, default=13
            The most budgets at which to compute the baselines.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : BudgetDisplay
            The plot and its values.
        """
        if not isinstance(estimator, RedundancyAllocator):
            raise TypeError(f"Expected a RedundancyAllocator; got {type(estimator).__name__}.")
        check_is_fitted(estimator)
        check_scalar(n_points, "n_points", Integral, min_val=2)
        budgets = estimator.budgets_
        some = budgets[np.unique(np.linspace(0, len(budgets) - 1, n_points, dtype=int))]
        uniform, bch = (
            estimator.uniform_loss_curve(X, some, code=code, smoothed=True)
            for code in ("repetition", "bch")
        )
        return cls(budgets, estimator.loss_curve_, some, uniform, bch).plot(ax)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw the curves, on a logarithmic axis of losses.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **line_kw : dict
            Passed to matplotlib's ``plot``, for the planned loss.

        Returns
        -------
        display : BudgetDisplay
            This display.
        """
        ax = axes_for(ax)
        (self.uniform_line_,) = ax.plot(
            self.uniform_budgets, self.uniform_losses, ".--", color="gray", label="Uniform"
        )
        style = {"label": "Optimised", "marker": "o", "markevery": [-1], **line_kw}
        (self.line_,) = ax.plot(self.budgets, self.losses, **style)
        ax.set(xlabel="Budget (extra bits a row)", ylabel="Expected noise loss")
        use_log_scale(ax, "y")
        self.bch_line_ = None
        if self.bch_losses is not None:
            (self.bch_line_,) = ax.plot(
                self.uniform_budgets,
                self.bch_losses,
                "x:",
                color="tab:orange",
                label="One BCH block",
            )
            if self.bch_losses.min() < (lowest := _LOWEST_SHOWN * self.losses.min()):
                ax.set_ylim(lowest, 2 * max(self.losses.max(), self.bch_losses.max()))
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.legend()
        self.ax_, self.figure_ = ax, ax.figure
        return self
