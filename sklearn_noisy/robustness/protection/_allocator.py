"""The transformer that plans, writes and reads repeated bits."""

from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from sklearn_noisy._sklearn_private import Interval, StrOptions, check_feature_names_in, fit_context
from sklearn_noisy._tables import as_frame_like, check_column_order, is_frame, sparse_like
from sklearn_noisy.encoding.formats import (
    check_bits,
    read_cells,
    saturate,
)
from sklearn_noisy.robustness._base import StoredInputEstimator
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness._rates import residual_rate, storage_rates
from sklearn_noisy.robustness.protection._allocation import MAX_PAIRS_A_BIT, Search, spread_evenly
from sklearn_noisy.robustness.protection._plan import MAX_ROW_BITS, RepetitionPlan

# The most cells that `transform` writes out, at a byte each.
MAX_TRANSFORM_CELLS = 2**32


class Comparison(NamedTuple):
    """The expected noise loss with one copy of each bit, with even protection, and as planned."""

    unprotected: float
    uniform: float
    optimised: float


class RedundancyAllocator(TransformerMixin, StoredInputEstimator):
    """Decide how many copies of each stored bit to keep, so that a model's output changes least.

    A bit is read back as the majority of its copies. Pairs of copies go where they lower the
    expected noise loss most, and are then exchanged between bits while that helps. The plan never
    exceeds the budget, and is never worse than spreading it evenly.

    Parameters
    ----------
    estimator : estimator, default=None
        Any classifier or regressor, by default :class:`~sklearn.linear_model.LogisticRegression`.
        Pass a fitted one inside :class:`~sklearn.frozen.FrozenEstimator`.
    eps : float, array-like or FlipRates, default=0.05
        The chance, in [0, 0.5], that each copy flips: one rate, one for each feature or stored
        bit, or one of those for each direction.
    budget : int, default=None
        The extra bits a row. They are spent in pairs, so an odd one is left over. By default,
        twice the stored bits: as much as three copies of everything would take.
    target_loss : float, default=None
        Instead, find the smallest budget that brings the loss down to this. A `budget` is then
        an upper limit.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        By default, the chance that the class changes, or the absolute change of a regressor.
    n_bits : int or "auto", default="auto"
        The most bits that one numeric column is stored in.
    storage : FixedPointEncoder, default=None
        How the columns are stored, if not as ``FixedPointEncoder(n_bits)`` would. A fitted
        encoder is used as it is, also by clones. A frozen model that has learned one brings it.
    random_state : int, RandomState instance or None, default=0
        The seed for losses that have to be sampled.
    verbose : bool or "auto", default="auto"
        Show a progress bar. ``"auto"`` shows one on a terminal, after two seconds.

    Attributes
    ----------
    copies_ : ndarray of shape (n_stored_bits,)
        The odd number of copies of each stored bit.
    plan_ : RepetitionPlan
        All that encoding and decoding need, without the model.
    budget_ : int
        The budget, as given or as found for `target_loss`.
    loss_, uniform_loss_, unprotected_loss_ : float
        The loss on the training rows as planned, with the budget spread evenly, and without it.
    budgets_, loss_curve_ : ndarray of shape (budget_ // 2 + 1,)
        The budgets 0, 2, 4 and so on, and the loss that the greedy steps reach within each. The
        last is `loss_`. On a large problem the others are interpolated, to about 1%.
    matching_budget_ : int
        The smallest budget on that curve that does as well as `uniform_loss_`.
    rounding_loss_ : float
        The loss between the outputs on the training rows as given and as stored, with no flips.
    estimator_ : estimator
        The fitted model.
    storage_ : FixedPointEncoder
        How the columns are stored.
    n_features_in_ : int
        The number of columns seen at fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they were all strings.

    Examples
    --------
    >>> from sklearn_noisy import RedundancyAllocator
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> allocator = RedundancyAllocator(eps=0.1).fit(X, y)
    >>> allocator.copies_
    array([5, 1])
    >>> print(f"{allocator.uniform_loss_:.5f} {allocator.loss_:.5f}")
    0.02800 0.00856
    >>> allocator.transform([[1, 0]])
    array([[1, 1, 1, 1, 1, 0]], dtype=uint8)
    >>> allocator.inverse_transform([[0, 1, 1, 0, 1, 0]])
    array([[1, 0]], dtype=uint8)
    """

    _parameter_constraints: ClassVar[dict] = {
        **StoredInputEstimator._parameter_constraints,
        "budget": [Interval(Integral, 0, None, closed="left"), None],
        "target_loss": [Interval(Real, 0, None, closed="left"), None],
        "verbose": ["verbose", StrOptions({"auto"})],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        eps: Any = 0.05,
        budget: int | None = None,
        target_loss: float | None = None,
        loss: str = "auto",
        n_bits: int | str = "auto",
        storage: Any = None,
        random_state: Any = 0,
        verbose: bool | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.eps = eps
        self.budget = budget
        self.target_loss = target_loss
        self.loss = loss
        self.n_bits = n_bits
        self.storage = storage
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model and the storage, and plan the copies for rows like these.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Bits or numbers, none missing.
        y : array-like of shape (n_samples,), default=None
            The targets. A frozen model needs none.

        Returns
        -------
        self : RedundancyAllocator
            The fitted allocator.
        """
        X = self._check_rows(X, reset=True)
        rates = self._fit_model_and_storage(X, y)
        budget = self._check_budget(self.budget, rates.shape[1])
        problem = self._problem(X)
        pairs, curve = self._search(problem, rates, budget // 2)
        self.budget_ = budget if self.target_loss is None else 2 * int(pairs.sum())

        # The search steers by rough losses. Accurate ones decide, and a tie goes to fewer copies.
        even = spread_evenly(self.budget_ // 2, len(pairs))
        losses = _compare(problem, rates, even, pairs)
        self.unprotected_loss_, self.uniform_loss_, self.loss_ = *losses[:2], min(losses)
        plans = zip(losses, (0 * pairs, even, pairs), strict=True)
        self.copies_ = 1 + 2 * min(plans, key=lambda plan: (plan[0], plan[1].sum()))[1]
        self._set_curve(curve)
        names = getattr(self, "feature_names_in_", None)
        self.plan_ = RepetitionPlan(self.storage_.levels_, self.copies_, names)
        return self

    def transform(self, X: Any) -> Any:
        """Write each stored bit as often as planned, one column a copy.

        Values outside the stored range take the nearest end of it, with a warning. For packed
        bytes, use ``plan_.encode``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.

        Returns
        -------
        coded : {ndarray, CSR matrix} of shape (n_samples, copies_.sum())
            Zeros and ones as uint8, sparse if `X` is.
        """
        bits = saturate(self.storage_.levels_, read_cells(self._check_rows(X, reset=False)))
        is_sparse = sparse.issparse(bits)
        n_cells = self.copies_[bits.indices].sum() if is_sparse else len(bits) * self.copies_.sum()
        if n_cells > MAX_TRANSFORM_CELLS:
            raise ValueError(
                f"The copies would fill {n_cells} cells, and the limit is {MAX_TRANSFORM_CELLS}. "
                "Pass fewer rows, or use plan_.encode, which packs them into bytes."
            )
        if is_sparse:
            return sparse_like(X, sparse.csr_array(bits @ self._copy_matrix(np.uint8)))
        return bits.repeat(self.copies_, axis=1)

    def inverse_transform(self, X: Any) -> Any:
        """Read each bit as the majority of its copies, and the bits as the original columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, copies_.sum())
            Zeros and ones, as from :meth:`transform`, perhaps with flips.

        Returns
        -------
        values : {ndarray, CSR matrix, data frame} of shape (n_samples, n_features)
            A data frame with the original column names, if `X` is a data frame.
        """
        check_is_fitted(self)
        coded = check_bits(X, int(self.copies_.sum()))
        if is_frame(X):
            check_column_order(X, self.get_feature_names_out())
        if sparse.issparse(coded):
            votes = sparse.csr_array(coded @ self._copy_matrix(np.int32).T)
            votes.data = (votes.data > self.copies_[votes.indices] // 2).astype(np.uint8)
            votes.eliminate_zeros()
            return sparse_like(X, self.storage_.levels_.from_bits(votes))
        values = self.plan_.decode(np.packbits(coded, axis=1))
        return as_frame_like(X, values, check_feature_names_in(self)) if is_frame(X) else values

    def compare(self, X: Any) -> Comparison:
        """The loss on other rows, such as held-out ones: unprotected, even and as planned.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.

        Returns
        -------
        losses : named tuple
            The floats ``unprotected``, ``uniform`` and ``optimised``.
        """
        problem = self._problem(self._check_rows(X, reset=False))
        even = spread_evenly(self.budget_ // 2, len(self.copies_))
        rates = storage_rates(self.eps, self.storage_)
        return _compare(problem, rates, even, self.copies_ // 2)

    def uniform_loss_curve(self, X: Any, budgets: ArrayLike) -> np.ndarray:
        """The loss when each of some budgets is spread evenly, to set beside `loss_curve_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.
        budgets : array-like of int
            Extra bits a row.

        Returns
        -------
        losses : ndarray of shape (len(budgets),)
            One loss a budget.
        """
        problem = self._problem(self._check_rows(X, reset=False))
        rates = storage_rates(self.eps, self.storage_)
        budgets = np.ravel(budgets)
        if not np.all((budgets >= 0) & (budgets == np.floor(budgets)) & np.isfinite(budgets)):
            raise ValueError(f"budgets must be whole numbers of bits, 0 or more; got {budgets}.")
        n_bits = len(self.copies_)
        plans = [spread_evenly(self._check_budget(each, n_bits) // 2, n_bits) for each in budgets]
        return np.array([problem.mean(residual_rate(rates, 1 + 2 * pairs)) for pairs in plans])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the copies, as in ``flag_copy0`` and ``age_bit7_copy2``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Column names. By default, those seen at fit, or else ``x0``, ``x1`` and so on.

        Returns
        -------
        names : ndarray of str objects
            One name a column of :meth:`transform`.
        """
        check_is_fitted(self)
        bits = self.storage_.levels_.bit_names(check_feature_names_in(self, input_features))
        counts = zip(bits, self.copies_, strict=True)
        return np.array([f"{bit}_copy{i}" for bit, n in counts for i in range(n)], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _check_budget(self, given: int | None, n_bits: int) -> int:
        limit = min(MAX_ROW_BITS - n_bits, 2 * MAX_PAIRS_A_BIT * n_bits)
        default = 2 * n_bits if self.target_loss is None else max(limit, 0)
        budget = default if given is None else int(given)
        if budget > limit:
            raise ValueError(
                f"budget={budget} is too large: a plan holds at most {MAX_ROW_BITS} bits a row and "
                f"{2 * MAX_PAIRS_A_BIT + 1} copies of each of its {n_bits} bits."
            )
        return budget

    def _search(
        self, problem: Problem, rates: np.ndarray, n_pairs: int
    ) -> tuple[np.ndarray, np.ndarray]:
        is_auto, target = self.verbose == "auto", self.target_loss
        with tqdm(
            total=n_pairs if target is None else None,
            desc="Allocating",
            unit=" pairs",
            delay=2 * is_auto,
            disable=None if is_auto else not self.verbose,
            miniters=0,
        ) as bar:
            search = Search(problem.loss, problem.shares, rates, bar.update)
            return search.spend(n_pairs) if target is None else search.reach(target, n_pairs)

    def _set_curve(self, greedy_losses: np.ndarray) -> None:
        self.budgets_ = np.arange(0, self.budget_ + 1, 2)
        steps = np.minimum(self.budgets_ // 2, len(greedy_losses) - 1)
        curve = np.maximum(greedy_losses[steps], self.loss_)
        curve[0], curve[-1] = self.unprotected_loss_, self.loss_
        self.loss_curve_ = np.minimum.accumulate(curve)
        is_matching = self.loss_curve_ <= self.uniform_loss_ * (1 + 1e-9)
        self.matching_budget_ = int(self.budgets_[is_matching.argmax()])

    def _copy_matrix(self, dtype: type) -> sparse.csr_array:
        """Row i has ones at the copies of bit i."""
        bounds = np.append(0, self.copies_.cumsum()).astype(np.int32)
        return sparse.csr_array(
            (np.ones(bounds[-1], dtype), np.arange(bounds[-1], dtype=np.int32), bounds)
        )


def _compare(
    problem: Problem, rates: np.ndarray, even: np.ndarray, pairs: np.ndarray
) -> Comparison:
    plans = 0 * pairs, even, pairs
    return Comparison(*(problem.mean(residual_rate(rates, 1 + 2 * each)) for each in plans))
