"""The expected noise loss of a fitted model, as a number or as a report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from sklearn_noisy._sklearn_private import Interval, StrOptions, validate_params
from sklearn_noisy._tables import column_names
from sklearn_noisy.loss import LOSSES
from sklearn_noisy.robustness import (
    N_DRAWS,
    STORAGE_CONSTRAINT,
    Problem,
    as_estimator,
    find_storage,
    resolve_loss,
    rounding_loss,
    storage_rates,
)

CONSTRAINTS = {
    "loss": [StrOptions({"auto", *LOSSES})],
    "method": [StrOptions({"auto", "buckets", "sampled"})],
    "n_draws": [Interval(Integral, 2, 10**9, closed="both")],
    "random_state": ["random_state"],
    "storage": STORAGE_CONSTRAINT,
    "verbose": ["verbose", StrOptions({"auto"})],
}
# With verbose="auto", a progress bar appears after this many seconds.
_BAR_DELAY = 2


@dataclass(frozen=True, eq=False)
class NoiseLossReport:
    """What :func:`noise_loss_report` found.

    Attributes
    ----------
    mean : float
        The expected loss, averaged over the rows.
    mean_error : float
        How far `mean` may be from the true mean of these rows. For a sampled loss, this is the
        half-width of a 99.9% confidence interval.
    method : {"exact", "fourier", "pairwise", "sampled", "buckets"}
        How the loss was computed. See :doc:`/noise-loss-methods`.
    loss : {"change", "absolute", "squared"}
        What was measured.
    rounding_loss : float
        The mean loss from rounding the values to those that the storage can hold, before any
        flip. It is not part of `mean`.
    samples : ndarray of shape (n_samples,)
        The expected loss of each row.
    error : ndarray of shape (n_samples,)
        How far each of `samples` may be from the truth, in the same sense as `mean_error`.
    sensitivity : ndarray of shape (n_features,)
        The derivative of `mean` in each feature's flip rate. The higher it is, the more is gained
        by protecting that feature.
    gradient : ndarray of shape (2, n_stored_bits)
        The derivative of `mean` in each stored bit's 0-to-1 rate, and in its 1-to-0 rate.
    feature_names : ndarray of shape (n_features,)
        The column names of `X`, or else ``x0``, ``x1`` and so on.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_noisy.metrics import noise_loss_report
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> report = noise_loss_report(DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), X, eps=0.1)
    >>> round(report.mean, 6), report.method, report.sensitivity.round(6).tolist()
    (0.1, 'exact', [1.0, 0.0])
    """

    mean: float
    mean_error: float
    method: str
    loss: str
    rounding_loss: float
    samples: np.ndarray = field(repr=False)
    error: np.ndarray = field(repr=False)
    sensitivity: np.ndarray = field(repr=False)
    gradient: np.ndarray = field(repr=False)
    feature_names: np.ndarray = field(repr=False)


@validate_params(CONSTRAINTS, prefer_skip_nested_validation=True)
def expected_noise_loss(
    model: Any,
    X: Any,
    eps: Any,
    *,
    loss: str = "auto",
    storage: Any = None,
    sample_weight: Any = None,
    method: str = "auto",
    n_draws: int = N_DRAWS,
    random_state: Any = 0,
    verbose: bool | str = "auto",
) -> float:
    """Compute how much random flips of the stored bits change a model's output.

    For a classifier this is the chance that a row's class changes, averaged over the rows. It
    needs no labels. See :doc:`/noise-loss-methods` for the accuracy of the result.

    Parameters
    ----------
    model : estimator or callable
        A fitted classifier or regressor, any other object with ``predict``, or a function of the
        rows. It is given rows in the container and the types of `X`.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The rows before any flip. Without `storage` they must be bits: 0/1, -1/+1 or bool. A column
        that holds only 1 is then taken to be coded as the others are.
    eps : float, array-like or FlipRates
        The chance, in [0, 0.5], that a stored bit flips. Give one rate, one for each feature or
        one for each stored bit. A :class:`FlipRates` gives the two directions different rates.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        What to measure. ``"auto"`` is the chance that the class changes for a classifier, and the
        absolute change of the output for a regressor. A model that is neither counts as a
        regressor if it returns floats. The losses of several outputs are averaged.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored as bits. ``"native"`` means the bits of each column's own type,
        and the name of a type, such as ``"bfloat16"``, those of that type. An encoder should be
        fitted on the training rows; an unfitted one is fitted on `X`, with a warning. No storage
        is needed for bits, for counts that the model itself turns into bits, or for a
        :class:`NoiseAwareLinearModel`, which knows its own.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the mean.
    method : {"auto", "buckets", "sampled"}, default="auto"
        ``"sampled"`` flips bits at random and asks the model. ``"auto"`` takes the most accurate
        method that is not much slower than that. ``"buckets"`` is Algorithm 1 of Sala et al.
        (2017), which rounds a linear model's weights to 50 values.
    n_draws : int, default=1000
        How often each row is drawn with random flips, if the loss is sampled. A higher number also
        gives the other methods more time, and so can make any inexact result more precise.
    random_state : int, RandomState instance or None, default=0
        The seed of those draws.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. ``"auto"`` shows one on a terminal, after two seconds.

    Returns
    -------
    loss : float
        The mean over the rows.

    See Also
    --------
    noise_loss_report : Also gives each row's loss and error, and each feature's sensitivity.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn_noisy.metrics import expected_noise_loss
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> round(expected_noise_loss(LogisticRegression().fit(X, y), X, eps=0.1), 6)
    0.1
    """
    options = {"method": method, "n_draws": n_draws, "random_state": random_state}
    with _progress_bar(verbose) as bar:
        problem, rates = _prepare(model, X, eps, loss, storage, sample_weight, bar, **options)
        return problem.mean(rates, progress=bar.update)


@validate_params(CONSTRAINTS, prefer_skip_nested_validation=True)
def noise_loss_report(
    model: Any,
    X: Any,
    eps: Any,
    *,
    loss: str = "auto",
    storage: Any = None,
    sample_weight: Any = None,
    method: str = "auto",
    n_draws: int = N_DRAWS,
    random_state: Any = 0,
    verbose: bool | str = "auto",
) -> NoiseLossReport:
    """Compute the expected noise loss of each row, its error, and the features that cause it.

    This takes longer than :func:`expected_noise_loss`, which finds only the mean.

    Parameters
    ----------
    model : estimator or callable
        A fitted classifier or regressor, any other object with ``predict``, or a function of the
        rows. It is given rows in the container and the types of `X`.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The rows before any flip. Without `storage` they must be bits: 0/1, -1/+1 or bool. A column
        that holds only 1 is then taken to be coded as the others are.
    eps : float, array-like or FlipRates
        The chance, in [0, 0.5], that a stored bit flips. Give one rate, one for each feature or
        one for each stored bit. A :class:`FlipRates` gives the two directions different rates.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        What to measure. ``"auto"`` is the chance that the class changes for a classifier, and the
        absolute change of the output for a regressor. A model that is neither counts as a
        regressor if it returns floats. The losses of several outputs are averaged.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored as bits. ``"native"`` means the bits of each column's own type,
        and the name of a type, such as ``"bfloat16"``, those of that type. An encoder should be
        fitted on the training rows; an unfitted one is fitted on `X`, with a warning. No storage
        is needed for bits, for counts that the model itself turns into bits, or for a
        :class:`NoiseAwareLinearModel`, which knows its own.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row in the mean.
    method : {"auto", "buckets", "sampled"}, default="auto"
        ``"sampled"`` flips bits at random and asks the model. ``"auto"`` takes the most accurate
        method that is not much slower than that. ``"buckets"`` is Algorithm 1 of Sala et al.
        (2017), which rounds a linear model's weights to 50 values.
    n_draws : int, default=1000
        How often each row is drawn with random flips, if the loss is sampled. A higher number also
        gives the other methods more time, and so can make any inexact result more precise.
    random_state : int, RandomState instance or None, default=0
        The seed of those draws.
    verbose : bool or "auto", default="auto"
        Whether to show a progress bar. ``"auto"`` shows one on a terminal, after two seconds.

    Returns
    -------
    report : NoiseLossReport
        The mean, the rows' losses and errors, the sensitivities and the method.

    See Also
    --------
    expected_noise_loss : Only the mean, in less time.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_noisy.metrics import noise_loss_report
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> report = noise_loss_report(DecisionTreeClassifier().fit(X, y), X, eps=[0.1, 0.2])
    >>> report.samples, report.method
    (array([0.02, 0.08, 0.18, 0.28]), 'exact')
    >>> report.sensitivity
    array([0.4 , 0.45])
    """
    options = {"method": method, "n_draws": n_draws, "random_state": random_state}
    with _progress_bar(verbose) as bar:
        problem, rates = _prepare(model, X, eps, loss, storage, sample_weight, bar, **options)
        estimate = problem.evaluate(rates, gradient=True, progress=bar.update)
    names = column_names(X) or (f"x{column}" for column in range(problem.cells.shape[1]))
    return NoiseLossReport(
        mean=float(problem.row_weights @ estimate.samples),
        mean_error=float(estimate.mean_error),
        method=estimate.method,
        loss=problem.loss_name,
        rounding_loss=rounding_loss(
            problem.model.model, X, problem.levels, problem.loss_name, problem.row_weights
        ),
        samples=estimate.samples,
        error=estimate.error,
        sensitivity=np.bincount(problem.levels.bit_columns, estimate.gradient.sum(axis=0)),
        gradient=estimate.gradient,
        feature_names=np.array([str(name) for name in names], dtype=object),
    )


@contextmanager
def _progress_bar(verbose: bool | str) -> Iterator[tqdm]:
    """A bar that fills as the weights of finished rows add up to 1."""
    is_auto = verbose == "auto"
    with tqdm(
        desc="Noise loss",
        total=1 + 1e-9,  # Rounding must not carry the sum past the end.
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        delay=_BAR_DELAY * is_auto,
        disable=None if is_auto else not verbose,
    ) as bar:
        yield bar
        bar.n = bar.total


def _prepare(
    model: Any,
    X: Any,
    eps: Any,
    loss: str,
    storage: Any,
    sample_weight: Any,
    bar: tqdm,
    **options: Any,
) -> tuple[Problem, np.ndarray]:
    """Read the model and the rates. The quick checks come first."""
    model = as_estimator(model, X, loss)
    resolve_loss(model, loss)
    storage = find_storage(model, X, storage)
    rates = storage_rates(eps, storage)
    problem = Problem(
        model, X, storage, loss, sample_weight=sample_weight, progress=bar.update, **options
    )
    if bar.n:  # Reading the model has filled it once.
        bar.update(-bar.n)
    return problem, rates
