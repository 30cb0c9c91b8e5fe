"""The p-values of a scan against those that chance gives."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy.interactions import InteractionList
from sklearn_noisy.plotting._drawing import axes_for

_FEWEST_SAMPLED = 3  # A quantile of the sample is shown if it has this many p-values up to it.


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

    Attributes
    ----------
    points_ : matplotlib PathCollection
        The quantiles.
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

    def __init__(self, expected: NDArray, observed: NDArray, band: NDArray) -> None:
        self.expected = expected
        self.observed = observed
        self.band = band

    @classmethod
    def from_interactions(cls, interactions: InteractionList, *, ax: Any = None) -> Self:
        """Plot a scan. Of a large one, the best sets and a random sample of all are shown.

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
        sample_ranks = np.arange(1, len(sample) + 1)
        shown = (sample_ranks >= _FEWEST_SAMPLED) & (
            sample_ranks * float(report.n_covered) > len(top) * len(sample)
        )
        ranks = np.append(np.arange(1, len(top) + 1), sample_ranks[shown])[::-1]
        sizes = np.repeat([float(len(sample)), report.n_covered], [shown.sum(), len(top)])
        # The k-th smallest of n uniform numbers has a beta distribution.
        quantiles = special.betaincinv(ranks, sizes + 1 - ranks, [[0.5], [0.975], [0.025]])
        expected, *band = -np.log10(quantiles)
        return cls(expected, -np.append(top, sample[shown])[::-1], np.array(band)).plot(ax)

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
        ax = axes_for(ax, 4.8, 4.4)
        ax.fill_between(self.expected, *self.band, color="0.88", label="95% range of chance")
        ends = [0, np.max(self.expected, initial=1)]
        (self.line_,) = ax.plot(ends, ends, color="0.4", linewidth=1)
        self.points_ = ax.scatter(self.expected, self.observed, **{"s": 12, **scatter_kw})
        if np.any(self.observed > 30):
            ax.set_yscale("symlog", linthresh=10)
            ax.yaxis.set_major_formatter("{x:g}")
        ax.set(xlabel="Expected -log10 p", ylabel="Observed -log10 p", xlim=0, ylim=0)
        ax.legend(loc="lower right")
        self.ax_, self.figure_ = ax, ax.figure
        return self
