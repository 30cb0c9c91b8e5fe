"""A scorer for searches and cross-validation that allows for flips of the stored bits."""

from dataclasses import dataclass
from typing import Any, Self

from sklearn.utils.metadata_routing import MetadataRequest

from sklearn_noisy._sklearn_private import validate_params
from sklearn_noisy.metrics._noise_loss import CONSTRAINTS, expected_noise_loss
from sklearn_noisy.robustness import (
    N_DRAWS,
    as_estimator,
    check_rate_values,
    find_storage,
    noisy_score,
)


@validate_params(
    {**CONSTRAINTS, "loss": [*CONSTRAINTS["loss"], None]}, prefer_skip_nested_validation=True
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
        If given, the score is minus this expected noise loss instead. That ignores the labels, so
        a search that goes by it alone picks a constant model.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored, as in :func:`expected_noise_loss`.
    n_draws : int, default=1000
        How often each row is drawn with random flips, if the score is sampled.
    random_state : int, RandomState instance or None, default=0
        The seed of those draws.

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
    """What :func:`make_noise_scorer` returns."""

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
