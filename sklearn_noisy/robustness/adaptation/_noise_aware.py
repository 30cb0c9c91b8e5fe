"""The estimator that fits a model for the noise in its stored features."""

from collections.abc import Callable
from copy import copy
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sklearn_noisy._sklearn_private import Interval, fit_context
from sklearn_noisy._structure import Delegation, Structured
from sklearn_noisy._tables import as_frame_like, declared_categories, take_rows
from sklearn_noisy.encoding.formats import FixedPointEncoder, read_cells
from sklearn_noisy.robustness._arguments import check_weights, draw_seed
from sklearn_noisy.robustness._base import StoredInputEstimator
from sklearn_noisy.robustness._rates import storage_rates
from sklearn_noisy.robustness._scores import noisy_score
from sklearn_noisy.robustness.adaptation._refit import refit_for_noise
from sklearn_noisy.robustness.adaptation._training import Training, net_rates
from sklearn_noisy.robustness.readers import StoredModel, has_frozen_final

# Noisy rows in all for an `enl_` that is sampled: a loss of 0.05 then has a standard error of 1%.
_TRAINING_DRAWS = 2**18
# The bits of a column at which its rounding is far below any sampling error.
_FINE_WIDTH = 20


def _wrapped_has(name: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self._template()), name)


class NoiseAwareLinearModel(StoredInputEstimator, Structured):
    """Fit a classifier or a regressor whose input will be read from noisy storage.

    By default the wrapped model is fitted as usual and predicts exactly as it would alone, and
    `enl_` reports how much flips change its output. With `adapt` it is fitted for the noise that
    it will meet. With `train_eps` and `train_eta` it is corrected for noise in the training data.

    Parameters
    ----------
    estimator : estimator, default=None
        The model, by default :class:`~sklearn.linear_model.LogisticRegression`. It need not be
        linear, and may be a pipeline or a search. Pass a model that is already fitted inside
        :class:`~sklearn.frozen.FrozenEstimator`.
    eps : float, array-like or FlipRates, default=0.05
        The chance, in [0, 0.5], that each stored bit has flipped when the model reads it. Give one
        rate, one for each feature, one for each stored bit, or a :class:`FlipRates`.
    adapt : bool, default=False
        Fit the model to minimise its expected training loss under `eps`. This is exact for least
        squares, logistic regression and naive Bayes. Any other model is fitted on up to 16 noisy
        versions of each row. If the adapted model has a lower accuracy or R^2 under `eps` than
        the unadapted one, the unadapted one is kept.
    train_eps : float, array-like or FlipRates, default=0.0
        The flip rate, below 0.5, that the training rows have already suffered. The model must be
        least squares, logistic regression or naive Bayes, alone or behind scalers.
    train_eta : float, default=0.0
        The fraction of training labels, below 0.5, that were changed to another class at random.
        It needs the same models as `train_eps`.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        What the expected noise loss measures. By default it is the chance that the class changes,
        or the absolute change in a regressor's output.
    n_bits : int or "auto", default="auto"
        The most bits in which one column of numbers is stored. ``"auto"`` is 8, or as many as it
        takes for rounding to change under 1% of the model's predictions. A number at which
        rounding changes over 5% of them is refused.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored. If it is given, `n_bits` is not used. ``"native"`` means the
        bits of each column's own type. An unfitted encoder is fitted on the training rows, and a
        fitted one is used as it is, also in a search. By default a frozen `NoiseAwareLinearModel`
        keeps its own storage.
    random_state : int, RandomState instance or None, default=0
        The seed of the noisy rows that are drawn to adapt the model or to estimate a loss.

    Attributes
    ----------
    estimator_ : estimator
        The fitted model, with the adapted or corrected parameters.
    adapted_ : bool
        Whether `estimator_` is adapted to `eps`. With ``adapt=True`` it is False if the unadapted
        model scored higher on noisy versions of the training rows.
    storage_ : FixedPointEncoder or NativeEncoder
        How the columns are stored.
    rounding_loss_ : float
        The loss between the outputs on the training rows as given and as stored, with no flips.
    enl_ : float
        The expected noise loss on the training rows. If it has to be sampled, it rests on at most
        about 260,000 noisy rows, but at least two for each training row.
    classes_ : ndarray of shape (n_classes,)
        The labels, for a classifier.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    See Also
    --------
    RedundancyAllocator : Leaves the model as it is, and protects the bits that matter to it.

    Examples
    --------
    The label is the first feature, and the other two nearly always agree with it. The adapted
    model spreads its weight over all three.

    >>> import numpy as np
    >>> from sklearn_noisy import NoiseAwareLinearModel
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=1000)
    >>> X = y[:, None] ^ (rng.random((1000, 3)) < [0, 0.05, 0.05])
    >>> for adapt in (False, True):
    ...     model = NoiseAwareLinearModel(eps=0.2, adapt=adapt).fit(X, y)
    ...     print(f"{model.noisy_score(X, y):.2f}")
    0.80
    0.87
    """

    _parameter_constraints: ClassVar[dict] = {
        **StoredInputEstimator._parameter_constraints,
        "adapt": ["boolean"],
        "train_eps": "no_validation",
        "train_eta": [Interval(Real, 0, 0.5, closed="left")],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        eps: Any = 0.05,
        adapt: bool = False,
        train_eps: Any = 0.0,
        train_eta: float = 0.0,
        loss: str = "auto",
        n_bits: int | str = "auto",
        storage: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.eps = eps
        self.adapt = adapt
        self.train_eps = train_eps
        self.train_eta = train_eta
        self.loss = loss
        self.n_bits = n_bits
        self.storage = storage
        self.random_state = random_state

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model and the storage, and compute `enl_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            The rows, as the wrapped model takes them.
        y : array-like of shape (n_samples,), default=None
            The targets. A frozen model needs none.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights. They go to the final estimator of a pipeline or a search. With metadata
            routing they go to the steps that have requested them, if any has.

        Returns
        -------
        self : NoiseAwareLinearModel
            The fitted model.
        """
        X = self._check_rows(X, reset=True)
        weights = check_weights(sample_weight, X)
        self._fit_estimator(X, y, sample_weight)
        if not weights.all():  # Rows without weight must not stretch the stored range.
            used = np.flatnonzero(weights)
            X, weights = take_rows(X, used), weights[used]
            y = None if y is None else np.asarray(y)[used]
        self._fit_storage(X)
        rates = storage_rates(self.eps, self.storage_)
        train_rates = storage_rates(self.train_eps, self.storage_, "train_eps")
        extra_rates = net_rates(rates * self.adapt, train_rates)
        self.adapted_ = bool(self.adapt)
        if self.train_eta or extra_rates.any():
            self._refit(X, y, weights, extra_rates)
        self._set_rounding_loss(X, weights)
        self.enl_ = self._training_loss(X, weights, rates)
        return self

    def expected_noise_loss(self, X: Any, sample_weight: Any = None) -> float:
        """The expected loss between the outputs on these rows, clean and with flipped bits.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        loss : float
            The mean over the rows.
        """
        problem = self._problem(self._check_rows(X, reset=False), sample_weight=sample_weight)
        return problem.mean(storage_rates(self.eps, self.storage_))

    def noisy_score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The expected accuracy, or R^2, once the bits of these rows have flipped.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            The expected score.
        """
        X = self._check_rows(X, reset=False)
        options = {"sample_weight": sample_weight, "random_state": self.random_state}
        return noisy_score(self.estimator_, X, y, self.eps, self.storage_, **options)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, or R^2, on the rows as they are.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights.

        Returns
        -------
        score : float
            The score.
        """
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The predictions of `estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows, as they were read.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels or values.
        """
        return self._delegate("predict", X)

    @available_if(_wrapped_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class probabilities of `estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows, as they were read.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._delegate("predict_proba", X)

    @available_if(_wrapped_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The log probabilities of `estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows, as they were read.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._delegate("predict_log_proba", X)

    @available_if(_wrapped_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The decision scores of `estimator_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows, as they were read.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            One score for two classes, else one a class.
        """
        return self._delegate("decision_function", X)

    @property
    def classes_(self) -> np.ndarray:
        """The labels, for a classifier."""
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template())
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = copy(inner.classifier_tags)
        tags.regressor_tags = inner.regressor_tags
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = tags.target_tags.multi_output = False
        return tags

    def _structure(self) -> Delegation:
        return Delegation(self.estimator_, self.storage_)

    def _refit(self, X: Any, y: Any, weights: np.ndarray, rates: np.ndarray) -> None:
        """Replace ``estimator_`` by the model for these net rates."""
        if has_frozen_final(self._template()):
            raise ValueError(
                "adapt, train_eps and train_eta change the model, so it cannot be frozen. Pass it "
                "without FrozenEstimator."
            )
        if self.train_eta and not is_classifier(self):
            raise ValueError("train_eta is a rate of flipped labels, which needs a classifier.")
        levels, cells = self.storage_.levels_, read_cells(X)
        if not rates.any() and not levels.is_affine.all():
            # Only labels are corrected, so any bits that add up to the values will do.
            levels = FixedPointEncoder(_FINE_WIDTH, categorical=()).fit(cells).levels_
            rates = np.zeros((2, levels.n_bits))
        plain, bits = StoredModel(self.estimator_, levels, X), levels.encode(cells)
        training = Training(plain, bits, np.asarray(y), weights, rates, self.train_eta)
        rng = np.random.default_rng(draw_seed(self.random_state))
        self.estimator_, is_adapted = refit_for_noise(training, rng)
        self.adapted_ &= is_adapted

    def _training_loss(self, X: Any, weights: np.ndarray, rates: np.ndarray) -> float:
        problem = self._problem(X, sample_weight=weights, max_total_draws=_TRAINING_DRAWS)
        return problem.mean(rates)

    def _delegate(self, name: str, X: Any) -> np.ndarray:
        table = self._check_rows(X, reset=False)
        if isinstance(self.estimator_, LogisticRegression) and declared_categories(X):
            table = as_frame_like(X, read_cells(X))  # Its scores would come as objects.
        return getattr(self.estimator_, name)(table)
