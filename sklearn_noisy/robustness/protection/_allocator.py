"""The transformer that plans, writes and reads protected bits."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from sklearn_noisy._sklearn_private import Interval, StrOptions, check_feature_names_in, fit_context
from sklearn_noisy._tables import as_frame_like, check_column_order, is_frame, sparse_like
from sklearn_noisy.encoding.formats import check_bits, read_cells
from sklearn_noisy.robustness._arguments import draw_seed
from sklearn_noisy.robustness._base import StoredInputEstimator
from sklearn_noisy.robustness._problem import Problem
from sklearn_noisy.robustness.protection._budget import check_budget, largest_budget
from sklearn_noisy.robustness.protection._columns import from_columns, name_columns, to_columns
from sklearn_noisy.robustness.protection._comparison import Comparison
from sklearn_noisy.robustness.protection._plan import MAX_ROW_BITS, RepetitionPlan
from sklearn_noisy.robustness.protection.planning import (
    AUTO,
    BCH,
    REPETITION,
    LayoutPlanner,
    Workload,
    choose_widths,
    loss_curve,
    smallest_budget,
    widest_storage,
)

# About how often a plan for exactly the given rows evaluates their loss.
_N_EXACT_QUERIES = 100
# With verbose="auto", a fit shows its progress after this long.
_QUIET_SECONDS = 2


class RedundancyAllocator(TransformerMixin, StoredInputEstimator):
    """Decide how to protect each stored bit, so that a model's output on new rows changes least.

    The model's input is kept in storage that flips bits at the rate `eps`, and each row may take
    some extra bits. The allocator spends them where they help most: on several copies of a bit,
    which are read by majority, or on the check bits of a BCH code over a block of bits. The result
    is `plan_`, which writes and reads the bytes. It never exceeds the budget, and unless
    ``code="bch"`` its expected loss is never above that of spreading copies evenly.

    Parameters
    ----------
    estimator : estimator, default=None
        Any classifier or regressor, by default :class:`~sklearn.linear_model.LogisticRegression`.
        Pass a fitted one inside :class:`~sklearn.frozen.FrozenEstimator`.
    eps : float, array-like or FlipRates, default=0.05
        The chance, in [0, 0.5], that a bit flips in storage. Give one rate, one for each feature
        or stored bit, or a :class:`FlipRates` if zeros and ones flip at different rates.
    budget : int or float, default=None
        The extra bits for each row. A float is a ratio to the stored bits, such as 0.125. The
        default is 2.0, which is what three copies of everything take. Copies are added in pairs,
        so with them alone an odd bit is left over.
    target_loss : float, default=None
        If given, find the smallest budget that brings the loss down to this. A `budget` is then an
        upper limit.
    total_bits : int, default=None
        If given, fit the whole row into this many bits, and also choose the widths of the columns.
        All losses then count rounding and flips together. `budget` and `target_loss` must be None.
    code : {"repetition", "bch", "auto"}, default="repetition"
        Protect bits by copies, by BCH blocks of different strengths, or by the best mixture.
        Blocks are far stronger at flip rates of 0.01 and below, but need a larger decoder.
    smoothing : "auto" or float, default="auto"
        The plan is made for new rows, which are pieced together from neighbours among the given
        ones. "auto" chooses how many neighbours take part, and a number multiplies that choice.
        With 0, the plan is for exactly the given rows, and can be far worse on any others.
    interleave : bool, default=True
        Spread the copies of each bit across the packed row, so that a burst of flips hits only
        one. With False they lie side by side, as in version 1 of the plan format.
    loss : {"auto", "change", "absolute", "squared"}, default="auto"
        By default, the chance that the class changes, or the absolute change of a regressor.
    n_bits : int or "auto", default="auto"
        The most bits that one numeric column is stored in. By default 8, and more for a column
        whose rounding the model would notice.
    storage : FixedPointEncoder, NativeEncoder or str, default=None
        How the columns are stored, such as ``"native"`` for the bits of their own types. A fitted
        encoder is used as it is, also by clones. A frozen model that has learned one brings it.
    random_state : int, RandomState instance or None, default=0
        The seed for the new rows, and for losses that are simulated.
    verbose : bool or "auto", default="auto"
        Show progress. ``"auto"`` shows it on a terminal, after two seconds.

    Attributes
    ----------
    copies_ : ndarray of shape (n_stored_bits,)
        The odd number of copies of each stored bit.
    plan_ : RepetitionPlan
        All that encoding and decoding need, without the model.
    budget_ : int
        The extra bits a row: as given, as found for `target_loss`, or as left of `total_bits`.
    loss_ : float
        The loss that is expected on new rows under the plan.
    loss_interval_ : tuple of (float, float)
        A range that holds the true loss on new rows about nine times in ten. It is wide if the
        loss comes from a few unusual rows, and NaN with ``smoothing=0``.
    uniform_loss_, unprotected_loss_ : float
        The expected loss with the budget spread evenly as copies, and without any protection.
    auto_loss_ : float
        About the loss that ``code="auto"`` reaches with the same budget and storage.
    rounding_loss_ : float
        The loss between the model's outputs on the training rows as given and as stored.
    budgets_ : ndarray of shape (n_budgets,)
        The budgets from 0 to `budget_`, in steps of 2 for copies alone and otherwise of 1.
    loss_curve_ : ndarray of shape (n_budgets,)
        An estimate of the loss that a plan reaches within each of those. The last is `loss_`.
    matching_budget_ : int
        The smallest of `budgets_` that does as well as `uniform_loss_`, or else `budget_`.
    estimator_ : estimator
        The fitted model.
    storage_ : FixedPointEncoder or NativeEncoder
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
    >>> print(f"{allocator.uniform_loss_:.2f} {allocator.loss_:.2f}")
    0.03 0.01
    >>> allocator.transform([[1, 0]])
    array([[1, 1, 1, 1, 1, 0]], dtype=uint8)
    >>> allocator.inverse_transform([[0, 1, 1, 0, 1, 0]])
    array([[1, 0]], dtype=uint8)
    """

    _parameter_constraints: ClassVar[dict] = {
        **StoredInputEstimator._parameter_constraints,
        "budget": [Interval(Real, 0, None, closed="left"), None],
        "target_loss": [Interval(Real, 0, None, closed="left"), None],
        "total_bits": [Interval(Integral, 1, MAX_ROW_BITS, closed="both"), None],
        "code": [StrOptions({REPETITION, BCH, AUTO})],
        "smoothing": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "interleave": ["boolean"],
        "verbose": ["verbose", StrOptions({"auto"})],
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        eps: Any = 0.05,
        budget: int | float | None = None,
        target_loss: float | None = None,
        total_bits: int | None = None,
        code: str = "repetition",
        smoothing: float | str = "auto",
        interleave: bool = True,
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
        self.total_bits = total_bits
        self.code = code
        self.smoothing = smoothing
        self.interleave = interleave
        self.loss = loss
        self.n_bits = n_bits
        self.storage = storage
        self.random_state = random_state
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model and the storage, and plan the protection for rows like these.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Rows as the model takes them.
        y : array-like of shape (n_samples,), default=None
            The targets. A frozen model needs none.

        Returns
        -------
        self : RedundancyAllocator
            The fitted allocator.
        """
        if self.total_bits is not None and (self.budget, self.target_loss) != (None, None):
            raise ValueError("total_bits sets the budget, so budget and target_loss must be None.")
        X = self._check_rows(X, reset=True)
        self._fit_model_and_storage(X, y)
        self._seed = draw_seed(self.random_state)
        is_auto = self.verbose == "auto"
        with tqdm(
            desc="Planning",
            unit=" losses",
            delay=_QUIET_SECONDS if is_auto else 0,
            disable=None if is_auto else not self.verbose,
        ) as bar:
            choose = self._choose_budget if self.total_bits is None else self._choose_widths
            self._set_plan(choose(X, bar.update))
        return self

    def transform(self, X: Any) -> Any:
        """Write one column for each copy of each stored bit, and then for each check bit.

        Values outside the stored range take the nearest end of it, with a warning. For packed
        bytes, use ``plan_.encode``.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.

        Returns
        -------
        coded : {ndarray, CSR matrix} of shape (n_samples, plan_.row_bits)
            Zeros and ones as uint8, sparse if `X` is.
        """
        cells = read_cells(self._check_rows(X, reset=False))
        coded = to_columns(self._layout, self.storage_.levels_, cells, self.plan_.feature_names)
        return sparse_like(X, coded)

    def inverse_transform(self, X: Any) -> Any:
        """Correct what flips can be corrected, and read the bits as the original columns.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, plan_.row_bits)
            Zeros and ones, as from :meth:`transform`, perhaps with flips.

        Returns
        -------
        values : {ndarray, CSR matrix, data frame} of shape (n_samples, n_features)
            A data frame with the original column names, if `X` is a data frame.
        """
        check_is_fitted(self)
        coded = check_bits(X, self.plan_.row_bits)
        if is_frame(X):
            check_column_order(X, self.get_feature_names_out())
        values = self.storage_.levels_.from_bits(from_columns(self._layout, coded))
        if is_frame(X):
            return as_frame_like(X, values, check_feature_names_in(self))
        return sparse_like(X, values)

    def compare(self, X: Any) -> Comparison:
        """Measure the plan and its baselines on exactly these rows, such as held-out ones.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.

        Returns
        -------
        losses : named tuple
            The losses ``unprotected``, ``uniform`` (the budget spread evenly as copies) and
            ``optimised`` (the plan). A further attribute, ``bch``, is the loss with one BCH block
            over the row.
        """
        planner, budget = self._planner_for(X), self.budget_
        layouts = planner.even(0), planner.even(budget), self._layout, planner.one_block(budget)
        return Comparison(*map(planner.measure, layouts))

    def uniform_loss_curve(
        self, X: Any, budgets: ArrayLike, *, code: str = "repetition", smoothed: bool = False
    ) -> np.ndarray:
        """Measure the loss with each budget spread evenly, to set beside `loss_curve_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
            Clean rows.
        budgets : array-like of int
            Extra bits a row.
        code : {"repetition", "bch"}, default="repetition"
            Spend them on copies, any remainder going to the highest bits, or on one BCH block.
        smoothed : bool, default=False
            If True, measure on new rows like these, as `loss_curve_` does.

        Returns
        -------
        losses : ndarray of shape (len(budgets),)
            One loss a budget.
        """
        if code not in (REPETITION, BCH):
            raise ValueError(f'code must be "repetition" or "bch"; got {code!r}.')
        budgets = np.ravel(budgets)
        if not np.all((budgets >= 0) & (budgets == np.floor(budgets)) & np.isfinite(budgets)):
            raise ValueError(f"budgets must be whole numbers of bits, 0 or more; got {budgets}.")
        planner = self._planner_for(X, smoothed)
        spread = planner.even if code == REPETITION else planner.one_block
        counts = [check_budget(int(each), planner.n_bits) for each in budgets]
        return np.array([planner.measure(spread(count)) for count in counts])

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the coded bits, as in ``flag_copy0``, ``age_bit7_copy2`` and ``blockA_check0``.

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
        return name_columns(self._layout, bits)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _choose_budget(self, X: Any, on_step: Callable[[], object]) -> LayoutPlanner:
        self._reference_storage = self.storage_
        n_bits = self.storage_.levels_.n_bits
        default = 2 * n_bits if self.target_loss is None else largest_budget(n_bits)
        self.budget_ = check_budget(default if self.budget is None else self.budget, n_bits)
        planner = self._workload(X, smoothed=True, on_step=on_step).planner(self.storage_)
        if self.target_loss is not None:
            self.budget_ = smallest_budget(planner, self.target_loss, self.budget_, self.code)
        return planner

    def _choose_widths(self, X: Any, on_step: Callable[[], object]) -> LayoutPlanner:
        assert self.total_bits is not None
        self._reference_storage = widest_storage(self.storage_, read_cells(X), self.n_bits)
        workload = self._workload(X, smoothed=True, on_step=on_step)
        self.storage_ = choose_widths(workload, self.total_bits, self.code)
        n_bits = self.storage_.levels_.n_bits
        self.budget_ = check_budget(self.total_bits - n_bits, n_bits)
        self._set_rounding_loss(X)
        return workload.planner(self.storage_)

    def _set_plan(self, planner: LayoutPlanner) -> None:
        self._layout, self.loss_ = planner.best(self.budget_, self.code)
        self.loss_interval_ = planner.interval(self._layout) if self.smoothing else (np.nan, np.nan)
        if self.code == REPETITION:
            self.auto_loss_ = min(self.loss_, planner.preview(self.budget_, AUTO))
        else:
            self.auto_loss_ = planner.best(self.budget_, AUTO).loss
        self.unprotected_loss_ = planner.measure(planner.even(0))
        self.uniform_loss_ = planner.measure(planner.even(self.budget_))
        self.budgets_ = np.arange(0, self.budget_ + 1, 2 if self.code == REPETITION else 1)
        self.loss_curve_ = loss_curve(planner, self.budgets_, self.budget_, self.code)
        matching = self.budgets_[self.loss_curve_ <= self.uniform_loss_ * (1 + 1e-9)]
        self.matching_budget_ = int(matching.min(initial=self.budget_))
        self.copies_ = self._layout.copies
        self.plan_ = RepetitionPlan(
            self.storage_.levels_,
            self.copies_,
            getattr(self, "feature_names_in_", None),
            blocks=self._layout.blocks,
            stride=self._layout.spreading_stride() if self.interleave else 1,
        )

    def _workload(
        self, X: Any, smoothed: bool, on_step: Callable[[], object] = lambda: None
    ) -> Workload:
        """Losses count from the reference storage, which only `total_bits` makes wider."""
        smoothing = 1.0 if isinstance(self.smoothing, str) else self.smoothing
        make_problem = partial(
            Problem,
            self.estimator_,
            loss=self.loss,
            n_queries=_N_EXACT_QUERIES if self.smoothing == 0 else 1,
            random_state=self._seed,
        )
        storage, smoothing = self._reference_storage, smoothing if smoothed else 0.0
        return Workload(make_problem, X, storage, self.eps, smoothing, self._seed, on_step)

    def _planner_for(self, X: Any, smoothed: bool = False) -> LayoutPlanner:
        return self._workload(self._check_rows(X, reset=False), smoothed).planner(self.storage_)
