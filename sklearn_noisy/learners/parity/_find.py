"""A ranked list of parities."""

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sklearn_noisy._sklearn_private import Interval, validate_params
from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import (
    Reals,
    TrainingSet,
    encode_training_set,
    fisher_log_p,
    known_eta,
    new_generator,
    warn_out_of_time,
    xor_columns,
)
from sklearn_noisy.learners._counting import ClassCounter
from sklearn_noisy.learners.parity._classifier import (
    PARITY_CONSTRAINTS,
    binary_sample,
    signed_formula,
    undefining_bits,
)
from sklearn_noisy.learners.parity._cuts import penalty, with_better_cuts
from sklearn_noisy.search import (
    Clock,
    Parity,
    SearchReport,
    Settings,
    effort_budget,
    search_parities,
    training_error,
)

MAX_TOP = 10_000
_BATCH = 256  # parities whose values are held at a time
_SECONDS_EACH, _SECONDS_A_ROW = 1e-4, 3e-10  # to describe a parity, on a slow machine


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

    The ranking and the search are those of `SparseParityClassifier`. A parity is left out if one of
    its own parts outranks it, so that a strong column does not fill the list with its companions.
    Ranking weak parities means searching at high noise, so `eta`, `alpha` or a small `top` can save
    much time on wide tables.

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
        minimal=True,
    )
    clock = Clock(max_time)
    training = encode_training_set(X, y, sample_weight, encoder)
    sample, rng = binary_sample(training), new_generator(random_state)
    clock.reserved = min(top * (_SECONDS_EACH + _SECONDS_A_ROW * training.X.n_rows), max_time / 2)
    found, report = search_parities(sample, settings, effort_budget(max_time), clock, rng)
    found, report = with_better_cuts(training, found, report, settings, clock)
    if report.timed_out:
        warn_out_of_time(max_time, str(report))
    described = _describe(training, found, r)
    ranking = ParityRanking(p for p in described if p.p_value <= (alpha or 1))
    ranking.sort(key=lambda parity: parity.log10_p_value)
    ranking.search = report
    return ranking


def _describe(training: TrainingSet, found: list[Parity], r: int | None) -> Iterator[RankedParity]:
    """Name parities and count their errors, on the rows where they have a value."""
    X, parities = training.X, [parity.bits for parity in found]
    gaps = [undefining_bits(X, bits) for bits in parities]
    used = sorted(set().union(*parities))
    names = dict(zip(used, X.encoder.bit_names(used), strict=True))
    tables = _tabulate(training, X.weights, parities, gaps)
    evidence = _tabulate(training, X.counts, parities, gaps) if any(gaps) else tables
    for (bits, log_p), gap, table, counts in zip(found, gaps, tables, evidence, strict=True):
        if gap:  # To the search a missing cell is a 0, which must not be why the parity fits.
            totals = counts.sum(axis=0)
            without_gaps = fisher_log_p(totals, counts[1], 1) if totals.all() else 0.0
            log_p = max(log_p, without_gaps + penalty(X, r, bits))
        error, negated = training_error(table) if table.any() else (0.5, False)
        yield RankedParity(
            support=tuple(sorted(set(X.column_of[list(bits)].tolist()))),
            formula=signed_formula([names[bit] for bit in bits], negated),
            error=error,
            p_value=math.exp(min(0.0, log_p)),
            log10_p_value=float(log_p / math.log(10)),
        )


def _tabulate(
    training: TrainingSet, weights: Reals, parities: list[tuple[int, ...]], gaps: list[list[int]]
) -> Reals:
    """Add up weights by parity, by its value and by class, where none of its `gaps` holds."""
    used = np.array(sorted(set().union(*parities, *gaps)), np.intp)
    counter, tables = ClassCounter(training.labels == 1, weights), np.empty((len(parities), 2, 2))
    columns = counter.lay_out(training.X.packed[used])
    for start in range(0, len(parities), _BATCH):
        batch = slice(start, start + _BATCH)
        values = xor_columns(columns, [used.searchsorted(bits) for bits in parities[batch]])
        missing = [np.bitwise_or.reduce(columns[used.searchsorted(gap)]) for gap in gaps[batch]]
        defined = counter.every_row & ~np.array(missing)
        tables[batch] = np.stack([counter.count(defined & v) for v in (~values, values)], axis=1)
    return tables
