"""The p-values of a scan against those that chance gives."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions import InteractionList
from sklearn_noisy.plotting._drawing import axes_for, compress_strong_evidence

_MIN_SAMPLE_RANK = 3  # The sample's smallest p-values vary too much to be worth showing.


class QQDisplay:
    """A quantile-quantile plot of a scan's raw p-values.

    Points that leave the diagonal only at the far end are findings. Points that run above it all
    along mean that the null model misses something. Make one with :meth:`from_interactions`.

    Parameters
    ----------
    expected : ndarray of shape (n_points,)
        Minus the decimal logarithm of each quantile under chance, in ascending order.
    observed : ndarray of shape (n_points,)
        The same for the scan.
    band : ndarray of shape (2, n_points)
        The range in which 95% of independent tests without any effect would put each point.
    n_sampled : int, default=0
        How many of the first points come from a random sample of the pairs or triples.

    Attributes
    ----------
    points_ : matplotlib PathCollection
        The points that are not from the sample.
    line_ : matplotlib Line2D
        The diagonal.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_noisy import find_interactions
    >>> from sklearn_noisy.plotting import QQDisplay
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.binomial(2, 0.3, (500, 20)), rng.normal(size=500)
    >>> len(QQDisplay.from_interactions(find_interactions(X, y)).observed)
    190
    """

    def __init__(
        self, expected: NDArray, observed: NDArray, band: NDArray, n_sampled: int = 0
    ) -> None:
        self.expected = expected
        self.observed = observed
        self.band = band
        self.n_sampled = n_sampled

    @classmethod
    def from_interactions(cls, interactions: InteractionList, *, ax: Any = None) -> Self:
        """Plot a scan. Of a large one, the best sets of columns and a random sample are shown.

        Parameters
        ----------
        interactions : InteractionList
            As from :func:`~sklearn_noisy.find_interactions`. It may be empty.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : QQDisplay
            The plot and its values.
        """
        report = interactions.search
        top, sample = report.top_log10_p_values, report.sampled_log10_p_values
        top_ranks, sample_ranks = np.arange(len(top)) + 1, np.arange(len(sample)) + 1
        # The sample takes over where the best sets end.
        is_shown = sample_ranks * float(report.n_covered) > len(top) * len(sample)
        is_shown &= sample_ranks >= _MIN_SAMPLE_RANK
        ranks = np.append(top_ranks, sample_ranks[is_shown])[::-1]
        sizes = np.repeat([float(len(sample)), report.n_covered], [is_shown.sum(), len(top)])
        # The k-th smallest of n uniform numbers has a beta distribution.
        quantiles = special.betaincinv(ranks, sizes + 1 - ranks, [[0.5], [0.975], [0.025]])
        expected, *band = -np.log10(quantiles)
        observed = -np.append(top, sample[is_shown])[::-1]
        return cls(expected, observed, np.array(band), int(is_shown.sum())).plot(ax)

    def plot(self, ax: Any = None, **scatter_kw: Any) -> Self:
        """Draw the points. If the evidence passes 30, the axis is logarithmic from 10.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **scatter_kw : dict
            Passed to matplotlib's ``scatter``.

        Returns
        -------
        display : QQDisplay
            This display.
        """
        ax, k = axes_for(ax, 4.8, 4.4), self.n_sampled
        chance = {"color": "0.88", "linewidth": 3}
        ax.fill_between(self.expected[k:], *self.band[:, k:], label="95% range of chance", **chance)
        ends = [0, np.max(self.expected, initial=1)]
        (self.line_,) = ax.plot(ends, ends, color="0.4", linewidth=1)
        style = {"s": 12, "zorder": 3, "label": "Best sets" if k else "All sets", **scatter_kw}
        self.points_ = ax.scatter(self.expected[k:], self.observed[k:], **style)
        if k:
            ax.fill_between(self.expected[:k], *self.band[:, :k], **chance)
            style |= {"marker": ".", "label": "Random sample of all sets"}
            ax.scatter(self.expected[:k], self.observed[:k], **style)
        compress_strong_evidence(ax, "y", self.observed)
        ax.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p", xlim=0, ylim=0)
        ax.legend(loc="upper left")
        self.ax_, self.figure_ = ax, ax.figure
        return self
