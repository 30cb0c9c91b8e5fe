"""A ranked list of parities."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sklearn_noisy._bits import pack_columns
from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    TrainingSet,
    encode_training_set,
    known_eta,
    new_generator,
    warn_out_of_time,
)
from sklearn_noisy.learners.parity._classifier import (
    PARITY_CONSTRAINTS,
    binary_sample,
    fit_counts,
    signed_formula,
)
from sklearn_noisy.search import (
    Clock,
    SearchReport,
    Settings,
    effort_budget,
    search_parities,
    training_error,
)

MAX_TOP = 10_000


class RankedParity(NamedTuple):
    """One result of `find_parities`.

    Attributes
    ----------
    support : tuple of int
        The sorted indices of its input columns.
    formula : str
        The parity in column names, negated where needed so that true points to the larger label.
    error : float
        The share of labels that disagree with `formula`.
    p_value : float
        Corrected for all parities tried, and at most 1.
    log10_p_value : float
        Its logarithm, which does not underflow and is not capped.

    Examples
    --------
    >>> from sklearn_noisy import find_parities
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10
    >>> best = find_parities(X, [0, 1, 1, 0] * 10, r=2)[0]
    >>> best.formula, best.error
    ('x0 XOR x1', 0.0)
    """

    support: tuple[int, ...]
    formula: str
    error: float
    p_value: float
    log10_p_value: float


class ParityRanking(list[RankedParity]):
    """The list that `find_parities` returns. Its `search` is the `SearchReport`."""

    search: SearchReport


@validate_params(
    {
        **{name: allowed for name, allowed in PARITY_CONSTRAINTS.items() if name != "alpha"},
        "top": [Interval(Integral, 1, MAX_TOP, closed="both")],
        "alpha": [*PARITY_CONSTRAINTS["alpha"], None],
    },
    prefer_skip_nested_validation=True,
)
def find_parities(
    X: Any,
    y: ArrayLike,
    r: int | None,
    *,
    top: int = 10,
    alpha: float | None = None,
    eta: float | str = "auto",
    delta: float = 0.01,
    algorithm: str = "auto",
    sample_weight: ArrayLike | None = None,
    encoder: BitEncoder | None = None,
    max_time: float = 60.0,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> ParityRanking:
    """Rank the parities of at most `r` bits by how well they explain a binary label.

    The ranking and the search are those of `SparseParityClassifier`. Ranking weak parities means
    searching at high noise, so `eta`, `alpha` or a small `top` can save much time on wide tables.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The table. See `BitEncoder`.
    y : array-like of shape (n_samples,)
        Two different labels.
    r : int or None
        The most bits in a parity. None allows any number.
    top : int, default=10
        How many to return, at most 10000.
    alpha : float, default=None
        If given, only parities with a corrected p-value up to this are returned.
    eta : float or "auto", default="auto"
        The highest rate of wrong labels to search for.
    delta : float, default=0.01
        The chance of missing any one parity that belongs in the list, within what was searched.
    algorithm : {"auto", "scan", "transform", "collisions", "elimination"}, default="auto"
        A cost model chooses unless one method is named.
    sample_weight : array-like of shape (n_samples,), default=None
        Whole numbers are row counts. Other weights are scale-free.
    encoder : BitEncoder, default=None
        How columns become bits. By default, ``BitEncoder()``.
    max_time : float, default=60.0
        Seconds, as in `SparseParityClassifier`.
    n_jobs : int, default=None
        The number of joblib workers.
    random_state : int, RandomState instance or None, default=None
        Seeds the search.
    verbose : int, default=0
        Whether to show a progress bar.

    Returns
    -------
    ranking : list of RankedParity
        Best first. ``pandas.DataFrame(ranking)`` makes a table of it, and ``ranking.search`` is the
        `SearchReport` on what could outrank the last entry.

    Examples
    --------
    >>> from sklearn_noisy import find_parities
    >>> from sklearn_noisy.datasets import make_sparse_parity
    >>> X, y = make_sparse_parity(500, 30, r=3, random_state=0)
    >>> [parity.p_value < 0.01 for parity in find_parities(X, y, r=3, top=3)]
    [True, False, False]
    """
    settings = Settings(
        r,
        eta=known_eta(eta),
        delta=delta,
        alpha=alpha or math.inf,
        top=top,
        algorithm=algorithm,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    clock = Clock(max_time)
    training = encode_training_set(X, y, sample_weight, encoder)
    sample, rng = binary_sample(training), new_generator(random_state)
    found, report = search_parities(sample, settings, effort_budget(max_time), clock, rng)
    if report.timed_out:
        warn_out_of_time(max_time, str(report))
    ranking = ParityRanking()
    ranking.search = report
    parities = [parity.bits for parity in found]
    for parity, counts in zip(found, _count_each(training, parities), strict=True):
        bits = np.array(parity.bits)
        error, negated = training_error(counts)
        ranking.append(
            RankedParity(
                support=tuple(np.unique(training.X.column_of[bits]).tolist()),
                formula=signed_formula(training, bits, negated),
                error=error,
                p_value=math.exp(min(0.0, parity.log_p_value)),
                log10_p_value=parity.log_p_value / math.log(10),
            )
        )
    return ranking


def _count_each(training: TrainingSet, parities: list[tuple[int, ...]]) -> Iterator[NDArray]:
    """Yield the `fit_counts` of each parity, by popcount where rows have no weights."""
    if (training.X.weights != 1).any():
        yield from (fit_counts(training, np.array(bits)) for bits in parities)
        return
    members = pack_columns(training.labels[:, None] == np.arange(2))
    totals = np.bincount(training.labels)
    for bits in parities:
        values = np.bitwise_xor.reduce(training.X.packed[list(bits)])
        ones = np.bitwise_count(values & members).sum(axis=1, dtype=np.float64)
        yield np.array([totals - ones, ones])
