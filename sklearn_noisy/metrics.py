"""How often, and by how much, flips of the stored bits change a fitted model's output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest
from tqdm.auto import tqdm

from sklearn_noisy._sklearn_private import Interval, StrOptions, validate_params
from sklearn_noisy._tables import column_names
from sklearn_noisy.loss import LOSSES
from sklearn_noisy.robustness import (
    N_DRAWS,
    STORAGE_CONSTRAINT,
    FlipRates,
    Problem,
    as_estimator,
    check_model,
    check_rate_values,
    find_storage,
    noisy_score,
    storage_rates,
)

__all__ = [
    "FlipRates",
    "NoiseLossReport",
    "expected_noise_loss",
    "make_noise_scorer",
    "noise_loss_report",
]

_CONSTRAINTS = {
    "loss": [StrOptions({"auto", *LOSSES})],
    "method": [StrOptions({"auto", "buckets", "sampled"})],
    "n_draws": [Interval(Integral, 2, 10**9, closed="both")],
    "random_state": ["random_state"],
    "storage": STORAGE_CONSTRAINT,
    "verbose": ["verbose", StrOptions({"auto"})],
}
# With verbose="auto", a progress bar appears after this many seconds.
_PATIENCE = 2


@dataclass(frozen=True, eq=False)
class NoiseLossReport:
    """What :func:`noise_loss_report` found.

    Attributes
    ----------
    mean : float
        The expected loss, averaged over the rows.
    mean_error : float
        The absolute error of `mean`. If sampled, the half-width of a 99.9% confidence interval,
        which is far narrower than those of the rows. It does not cover the choice of rows.
    method : {"exact", "fourier", "pairwise", "sampled", "buckets"}
        How it was computed.
    loss : {"change", "absolute", "squared"}
        What was measured.
    rounding_loss : float
        The mean loss from storing the values alone, without flips. It is not part of `mean`.
    samples : ndarray of shape (n_samples,)
        The expected loss of each row.
    error : ndarray of shape (n_samples,)
        The absolute error of each row. If sampled, the half-width of a 99.9% confidence interval.
    sensitivity : ndarray of shape (n_features,)
        The derivative of `mean` in each feature's flip rate.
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


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)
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
    """The expected loss between a model's output on clean rows and on rows with flipped bits.

    Parameters
    ----------
    model : estimator or callable
        A fitted classifier or regressor, any other object with ``predict``, or a function of the
        rows. It is given rows in the container and the types of `X`.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The clean rows: bits (0/1, -1/+1 or bool), or any cells together with `storage`.
    eps : float, array-like or FlipRates
        The chance, in [0, 0.5], that each stored bit flips: one rate, one for each feature or for
        each stored bit, or a :class:`FlipRates` with one of those for each direction.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        By default, the chance that a classifier's class changes, or the absolute change in a
        regressor's output. Several outputs are averaged. A model that is neither counts as a
        regressor if it returns floats.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored: an encoder, best fitted on the training rows; ``"native"``
        for the bits of each column's own type; or a type's name, such as ``"bfloat16"``. It is
        not needed for bits, for counts that the model makes bits of, or for a
        :class:`NoiseAwareLinearModel`.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the mean.
    method : {"auto", "buckets", "sampled"}, default="auto"
        ``"auto"`` takes the most accurate method that is not much slower than sampling.
        ``"buckets"`` is the noise-loss paper's Algorithm 1, which rounds a linear model's weights
        to 50 levels.
    n_draws : int, default=1000
        The noisy copies of each row, where sampling is needed. More of them also give the other
        methods more time.
    random_state : int, RandomState instance or None, default=0
        The seed of those copies.
    verbose : bool or "auto", default="auto"
        Show a progress bar. ``"auto"`` shows one on a terminal, after two seconds.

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


@validate_params(_CONSTRAINTS, prefer_skip_nested_validation=True)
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
    """The expected noise loss of each row, its error, and the features that cause it.

    Parameters
    ----------
    model : estimator or callable
        A fitted classifier or regressor, any other object with ``predict``, or a function of the
        rows. It is given rows in the container and the types of `X`.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        The clean rows: bits (0/1, -1/+1 or bool), or any cells together with `storage`.
    eps : float, array-like or FlipRates
        The chance, in [0, 0.5], that each stored bit flips: one rate, one for each feature or for
        each stored bit, or a :class:`FlipRates` with one of those for each direction.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        By default, the chance that a classifier's class changes, or the absolute change in a
        regressor's output. Several outputs are averaged. A model that is neither counts as a
        regressor if it returns floats.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored: an encoder, best fitted on the training rows; ``"native"``
        for the bits of each column's own type; or a type's name, such as ``"bfloat16"``. It is
        not needed for bits, for counts that the model makes bits of, or for a
        :class:`NoiseAwareLinearModel`.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in the mean.
    method : {"auto", "buckets", "sampled"}, default="auto"
        ``"auto"`` takes the most accurate method that is not much slower than sampling.
        ``"buckets"`` is the noise-loss paper's Algorithm 1, which rounds a linear model's weights
        to 50 levels.
    n_draws : int, default=1000
        The noisy copies of each row, where sampling is needed. More of them also give the other
        methods more time.
    random_state : int, RandomState instance or None, default=0
        The seed of those copies.
    verbose : bool or "auto", default="auto"
        Show a progress bar. ``"auto"`` shows one on a terminal, after two seconds.

    Returns
    -------
    report : NoiseLossReport
        The mean, the rows' losses and errors, the sensitivities and the method.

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
        rounding_loss=problem.rounding_loss(),
        samples=estimate.samples,
        error=estimate.error,
        sensitivity=np.bincount(problem.levels.bit_columns, estimate.gradient.sum(axis=0)),
        gradient=estimate.gradient,
        feature_names=np.array([str(name) for name in names], dtype=object),
    )


@validate_params(
    {**_CONSTRAINTS, "loss": [*_CONSTRAINTS["loss"], None]}, prefer_skip_nested_validation=True
)
def make_noise_scorer(
    eps: Any,
    *,
    loss: str | None = None,
    storage: Any = None,
    n_draws: int = N_DRAWS,
    random_state: Any = 0,
) -> "_NoiseScorer":
    """Make a scorer that judges a model on rows whose stored bits may flip.

    By default it is the expected accuracy of a classifier, or the expected R^2 of a regressor.

    Parameters
    ----------
    eps : float, array-like or FlipRates
        The flip rates, as in :func:`expected_noise_loss`.
    loss : {"auto", "change", "absolute", "squared"}, default=None
        Score by minus this expected noise loss instead. It ignores the labels, so a search that
        goes by it alone picks a constant model.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored, as in :func:`expected_noise_loss`.
    n_draws : int, default=1000
        The noisy copies of each row, where sampling is needed.
    random_state : int, RandomState instance or None, default=0
        The seed of those copies.

    Returns
    -------
    scorer : callable
        ``scorer(model, X, y)``, for the ``scoring`` parameter of a search or cross-validation.
        It uses `sample_weight` whenever it is given. With metadata routing,
        ``scorer.set_score_request(sample_weight=...)`` declines the weights, or renames them.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn_noisy.metrics import make_noise_scorer
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 4, [0, 0, 1, 1] * 4
    >>> cross_val_score(LogisticRegression(), X, y, scoring=make_noise_scorer(0.1), cv=2)
    array([0.9, 0.9])
    """
    check_rate_values(eps)
    return _NoiseScorer(eps, loss, storage, n_draws, random_state)


@dataclass(eq=False)
class _NoiseScorer:
    eps: Any
    loss: str | None
    storage: Any
    n_draws: int
    random_state: Any
    weight_request: bool | str | None = True

    def __call__(self, model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        options = {
            "sample_weight": sample_weight,
            "n_draws": self.n_draws,
            "random_state": self.random_state,
        }
        if self.loss is not None:
            return -expected_noise_loss(
                model, X, self.eps, loss=self.loss, storage=self.storage, **options
            )
        model = as_estimator(model, X)
        return noisy_score(model, X, y, self.eps, find_storage(model, X, self.storage), **options)

    def set_score_request(self, *, sample_weight: bool | str | None = True) -> Self:
        """Say whether, or under which name, metadata routing is to pass the rows' weights."""
        self.weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Tell metadata routing what the scorer takes."""
        request = MetadataRequest(owner="make_noise_scorer")
        request.score.add_request(param="sample_weight", alias=self.weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, a search that is fitted with weights asks this first."""
        return True


@contextmanager
def _progress_bar(verbose: bool | str) -> Iterator[tqdm]:
    """A bar that fills as the weights of finished rows add up to 1."""
    is_auto = verbose == "auto"
    with tqdm(
        desc="Noise loss",
        total=1 + 1e-9,  # Rounding must not carry the sum past the end.
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        delay=_PATIENCE * is_auto,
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
    model = as_estimator(model, X, loss)
    check_model(model, loss)
    storage = find_storage(model, X, storage)
    rates = storage_rates(eps, storage)
    problem = Problem(
        model, X, storage, loss, sample_weight=sample_weight, progress=bar.update, **options
    )
    if bar.n:  # Reading the model has filled it once.
        bar.update(-bar.n)
    return problem, rates
