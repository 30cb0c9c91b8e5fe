"""Questions to ask before a fit: how many rows it needs, and how long it will take."""

from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_noisy._sklearn_private import Interval, StrOptions, validate_params
from sklearn_noisy.learners._core import CONSTRAINTS, encode_training_set
from sklearn_noisy.learners.parity._ranking import PARITY_CONSTRAINTS, binary_sample
from sklearn_noisy.search import (
    ColumnSpace,
    CostModel,
    cost_model_for,
    count_rows_needed,
    find_column_space,
    forecast,
    max_time_for,
    uniform_cost_model,
)

_SHARED = {
    **{name: CONSTRAINTS[name] for name in ("r", "delta", "alpha")},
    "eta": [Interval(Real, 0, 0.5, closed="left")],
}
# Nominal nanoseconds to check, pack and lay out a table of bits
_COST_PER_FIT, _COST_PER_ROW, _COST_PER_BIT = 2e6, 60, 0.4
# Its memory: indices and weights for each row, and the packed bits in so many layouts
_BYTES_PER_ROW, _N_LAYOUTS = 64, 5
# A safe `max_time` allows so many times the mean effort. The time to a first find is random.
_SAFE_MULTIPLE = {"best": 2, "first": 5}
_MIN_MAX_TIME = 1.0  # seconds: a shorter limit could expire on a busy machine, whatever the search


class SearchEstimate(NamedTuple):
    """What :func:`estimate_search` expects a fit to take.

    Attributes
    ----------
    method : str
        The method that will do most of the work, named as for the `algorithm` parameter.
    seconds : float
        The mean time of a fit on one core of a recent machine. Infinite if no method applies.
    memory : float
        The peak memory in bytes, besides `X` itself, with one worker.
    rows_needed : int
        The rows that it takes to tell the parity from chance, as from :func:`rows_needed`. With
        fewer, the fit may well find nothing.
    max_time : float
        A value for `max_time` with which the fit should not be cut short.

    Examples
    --------
    >>> from sklearn_noisy import estimate_search
    >>> estimate_search((4096, 256), r=10, eta=0.02).method
    'decoding'
    """

    method: str
    seconds: float
    memory: float
    rows_needed: int
    max_time: float


@validate_params(
    {**_SHARED, "n_features": [Interval(Integral, 1, None, closed="left")]},
    prefer_skip_nested_validation=True,
)
def rows_needed(
    n_features: int, r: int, eta: float, delta: float = 0.01, *, alpha: float = 0.01
) -> int:
    """Say how many rows it takes to tell a noisy parity from chance.

    With this many rows, the true parity is significant and ranks first with probability at least
    ``1 - delta``. That holds for bits that are independent, and as often 1 as 0. Rare or correlated
    bits need more rows.

    Parameters
    ----------
    n_features : int
        The number of bits in a row.
    r : int
        The number of bits in the parity.
    eta : float
        The rate of wrong labels, below 0.5.
    delta : float, default=0.01
        The chance of failure.
    alpha : float, default=0.01
        The significance level of the fit.

    Returns
    -------
    n_rows : int
        The number of rows.

    Examples
    --------
    >>> from sklearn_noisy import rows_needed
    >>> rows_needed(1000, r=4, eta=0.1)
    146
    """
    if r > n_features:
        raise ValueError(f"A parity of r={r} bits needs as many distinct bits; got {n_features}.")
    return count_rows_needed(n_features, r, eta, delta, alpha)


@validate_params(
    {
        **_SHARED,
        "r": PARITY_CONSTRAINTS["r"],
        "stop": [StrOptions({"best", "first"})],
        "algorithm": PARITY_CONSTRAINTS["algorithm"],
    },
    prefer_skip_nested_validation=True,
)
def estimate_search(
    X: Any,
    y: ArrayLike | None = None,
    *,
    r: int | None,
    eta: float,
    delta: float = 0.01,
    alpha: float = 0.01,
    stop: str = "best",
    algorithm: str = "auto",
) -> SearchEstimate:
    """Estimate the time and memory of fitting a `SparseParityClassifier`, without searching.

    The estimate is for labels that are a parity of `r` bits, of which a fraction `eta` is wrong.

    Parameters
    ----------
    X : tuple of (n_samples, n_features), or a table of that shape
        A shape stands for bits that are independent, and as often 1 as 0. Pass the table itself if
        its bits may be rare or dependent, which can make the search far slower.
    y : array-like of shape (n_samples,), default=None
        The labels, which a table needs.
    r : int or None
        The number of bits in the parity. None stands for the likeliest number: half of all bits.
    eta : float
        The rate of wrong labels, below 0.5.
    delta : float, default=0.01
        The chance that the fit may miss a better parity.
    alpha : float, default=0.01
        The significance level of the fit.
    stop : {"best", "first"}, default="best"
        Whether the fit goes on to rule out better parities, or stops at its first find.
    algorithm : str, default="auto"
        The method that the fit is forced to use, as in `SparseParityClassifier`.

    Returns
    -------
    estimate : SearchEstimate
        The method, time, memory and rows needed.

    Examples
    --------
    >>> from sklearn_noisy import estimate_search
    >>> estimate = estimate_search((1024, 2000), r=4, eta=0.1)
    >>> estimate.method, estimate.seconds < 1, estimate.rows_needed < 1024
    ('collisions', True, True)
    >>> estimate_search((200_000, 48), r=None, eta=0.3, stop="first").method
    'bkw'
    """
    n_rows, costs, space = _describe_table(X, y)
    n_bits = costs.table.n_columns
    r = r or (n_bits + 1) // 2
    needed = rows_needed(n_bits, r, eta, delta, alpha=alpha)
    method, cost, memory = forecast(
        costs, space, r, float(eta), alpha=alpha, delta=delta, stop=stop, algorithm=algorithm
    )
    preparation = _COST_PER_FIT + n_rows * (_COST_PER_ROW + _COST_PER_BIT * n_bits)
    return SearchEstimate(
        method=method,
        seconds=(preparation + cost) / 1e9,
        memory=float(memory) + n_rows * (_BYTES_PER_ROW + _N_LAYOUTS * n_bits / 8),
        rows_needed=needed,
        max_time=max(_MIN_MAX_TIME, max_time_for(_SAFE_MULTIPLE[stop] * (preparation + cost))),
    )


def _describe_table(X: Any, y: ArrayLike | None) -> tuple[int, CostModel, ColumnSpace | None]:
    """Return the number of rows, the cost model, and the columns' rank if there is a table."""
    if isinstance(X, tuple) and len(X) == 2 and all(isinstance(n, Integral) for n in X):
        n_rows, n_columns = map(int, X)
        if n_rows < 2 or n_columns < 1:
            raise ValueError(f"A table needs at least 2 rows and 1 column; the shape is {X}.")
        return n_rows, uniform_cost_model(n_rows, n_columns), None
    if y is None:
        raise ValueError("Pass a table with its labels y, or a shape as a tuple (rows, columns).")
    training = encode_training_set(X, y, None)
    sample, rng = binary_sample(training), np.random.default_rng(0)
    if not sample.n_columns:
        raise ValueError("No column of X varies, so there is nothing to search.")
    return len(training.labels), cost_model_for(sample, rng), find_column_space(sample, rng)
