"""A ranked list of parities."""

import math
from collections import Counter
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    Contrast,
    EncodedTable,
    TrainingSet,
    encode_training_set,
    known_eta,
    new_generator,
    warn_out_of_time,
)
from sklearn_noisy.learners.parity._missing import count_where_defined
from sklearn_noisy.learners.parity._ranking import PARITY_CONSTRAINTS, rank_parities, signed_formula
from sklearn_noisy.search import Clock, Parity, SearchReport, Settings, training_error

MAX_TOP = 10_000
# The search leaves this much time to describe each parity, and this much more for each row.
_SECONDS_EACH, _SECONDS_A_ROW = 1e-4, 3e-10


class RankedParity(NamedTuple):
    """One result of `find_parities`.

    Attributes
    ----------
    support : tuple of int
        The sorted indices of its input columns.
    formula : str
        The parity in column names, negated where needed so that true points to the larger label.
    error : float
        The fraction of labels that disagree with `formula`, where none of its cells is missing.
    p_value : float
        The p-value on the same rows, corrected for all parities tried, and at most 1.
    log10_p_value : float
        Its logarithm, which neither underflows nor stops at 0, and so always ranks parities.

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

    The ranking and the search are those of `SparseParityClassifier`. A parity is left out if it
    ranks below a part of itself, so that one strong column does not fill the list, or if it only
    restates a better parity of the same columns. Ranking weak parities takes long on wide tables.
    Giving `eta`, `alpha` or a small `top` saves much of that time.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The table. See `BitEncoder`.
    y : array-like of shape (n_samples,)
        Two different labels.
    r : int or None
        The most bits in a parity. None allows any number.
    top : int, default=10
        The most parities to return, at most 10000.
    alpha : float, default=None
        If given, only parities with a corrected p-value up to this are returned.
    eta : float or "auto", default="auto"
        The highest rate of wrong labels to search for.
    delta : float, default=0.01
        The chance of missing any one parity that belongs in the list, within what was searched.
    algorithm : str, default="auto"
        As in `SparseParityClassifier`.
    sample_weight : array-like of shape (n_samples,), default=None
        Whole numbers are row counts. Other weights act only by their ratios.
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
        `SearchReport`, which says whether a parity that belongs in the list may be missing.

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
        minimal=True,
    )
    clock = Clock(max_time)
    training = encode_training_set(X, y, sample_weight, encoder)
    clock.reserved = min(top * (_SECONDS_EACH + _SECONDS_A_ROW * training.X.n_rows), max_time / 2)
    found, report = rank_parities(training, settings, clock, new_generator(random_state))
    if report.timed_out:
        warn_out_of_time(max_time, str(report))
    ranking = ParityRanking(_describe(training, _without_equivalents(training.X, found)))
    ranking.search = report
    return ranking


def _without_equivalents(X: EncodedTable, found: list[Parity]) -> list[Parity]:
    """Drop the parities that are a better one in other bits of the same columns.

    For example, ``(snp>=2) XOR (snp=1)`` is ``snp>=1``.
    """
    supports = [_support(X, parity) for parity in found]
    n_sharing, distinct = Counter(supports), dict[tuple, Parity]()
    for parity, support in zip(found, supports, strict=True):
        values = hash(X.signature(parity.bits)) if n_sharing[support] > 1 else None
        distinct.setdefault((support, values), parity)
    return list(distinct.values())


def _support(X: EncodedTable, parity: Parity) -> tuple[int, ...]:
    return tuple(sorted(set(X.column_of[list(parity.bits)].tolist())))


def _describe(training: TrainingSet, found: list[Parity]) -> Iterator[RankedParity]:
    """Name parities and count their errors, on the rows where they have a value."""
    X, parities = training.X, [parity.bits for parity in found]
    used = sorted(set().union(*parities))
    names = dict(zip(used, X.encoder.bit_names(used), strict=True))
    tables = count_where_defined(X, Contrast(training.labels == 1, X.weights), parities)
    for parity, table in zip(found, tables, strict=True):
        error, negated = training_error(table) if table.any() else (0.5, False)
        yield RankedParity(
            support=_support(X, parity),
            formula=signed_formula([names[bit] for bit in parity.bits], negated),
            error=error,
            p_value=math.exp(min(0.0, parity.log_p_value)),
            log10_p_value=float(parity.log_p_value / math.log(10)),
        )
