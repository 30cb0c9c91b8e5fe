"""The scan for interactions, from a user's table to a list of results."""

import math
import warnings
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from sklearn_noisy._sklearn_private import Interval, Options, StrOptions, validate_params
from sklearn_noisy.interactions._cells import cell_of_rows
from sklearn_noisy.interactions._columns import Columns, read_levels
from sklearn_noisy.interactions._duplicates import find_duplicates
from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._linkage import clump
from sklearn_noisy.interactions._null_model import NullModels, fit_null_models
from sklearn_noisy.interactions._results import CellTable, Interaction, InteractionList, ScanReport
from sklearn_noisy.interactions._scan import TestedSets, pass_rate, scan_sets
from sklearn_noisy.interactions._scope import Scope, read_among
from sklearn_noisy.interactions._trait import Trait, read_trait
from sklearn_noisy.interactions._variables import count_rows
from sklearn_noisy.learners import CONSTRAINTS, new_generator
from sklearn_noisy.search import Clock

_MAX_TOP = 10_000  # Ten times as many sets are tested, and each result is compared with them.
_DEFAULT_ALPHA = 0.05
_MAX_LEVELS = {2: 8, 3: 4}  # by r, so that no table has more than 64 cells
_N_SAMPLED = 200  # sets, for the body of a QQ plot
_SURELY_PASSED = 0.1  # A set whose p-value is below this times the pass rate has passed the screen.


@validate_params(
    {
        "r": [Options(Integral, set(_MAX_LEVELS))],
        "alpha": [*CONSTRAINTS["alpha"], None],
        "top": [Interval(Integral, 1, _MAX_TOP, closed="both"), None],
        "max_time": [*CONSTRAINTS["max_time"], None],
        "n_jobs": CONSTRAINTS["n_jobs"],
        "random_state": ["random_state"],
        "verbose": ["verbose", StrOptions({"auto"})],
    },
    prefer_skip_nested_validation=True,
)
def find_interactions(
    X: Any,
    y: Any,
    r: int = 2,
    *,
    covariates: Any = None,
    among: Any = None,
    alpha: float | None = _DEFAULT_ALPHA,
    top: int | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int | str = "auto",
) -> InteractionList:
    """Find the pairs of columns that explain more of a trait together than each does alone.

    A pair is tested for what it adds to the effects of its own two columns, of the covariates and
    of all other columns. Those others also stand for ancestry and relatedness. Pairs that carry one
    signal because their columns are correlated are reported once. See :doc:`/interactions`.

    Parameters
    ----------
    X : {Genotypes, array-like, sparse matrix, data frame} of shape (n_samples, n_features)
        Genotypes from :func:`read_plink`, or a table of numbers and text. A pair is tested on the
        rows in which neither of its columns is missing.
    y : {array-like, data frame} of shape (n_samples,)
        The trait: a measurement, or two labels. The larger label marks the cases, unless it is a
        word such as "control" or "unaffected". Rows in which `y` is missing are dropped.

        If `X` is from :func:`read_plink`, a data frame or Series with a column or an index called
        ``IID`` is matched to the people by that, and -9 is missing. Otherwise rows are matched by
        position.
    r : {2, 3}, default=2
        2 scans pairs. 3 scans triples, each for what it adds to its three pairs.
    covariates : {array-like, data frame} of shape (n_samples, n_covariates), default=None
        What to adjust for. Numbers enter linearly, and each category of text gets its own effect.
        Rows are matched and dropped as for `y`.
    among : list of columns, or tuple of `r` such lists, default=None
        One list restricts the scan to those columns. ``(A, B)`` scans A against B, and
        ``(A, None)`` scans A against all. A list holds names or indices, or is a mask or a slice.
        The effects of all other columns are still adjusted for.
    alpha : float or None, default=0.05
        The accepted chance of reporting any false pair in the whole scan. None returns the `top`
        results, significant or not.
    top : int, default=None
        The most results to return, up to 10000. By default, all that are significant.
    max_time : float, default=None
        Seconds after which the scan stops, with a warning. The preparation before the scan is never
        cut short. By default the scan is complete.
    n_jobs : int, default=None
        The number of joblib workers. The result does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the approximate principal components of a wide table, and the sample for the QQ plot.
        None is the same as 0, so that an analysis can be repeated.
    verbose : int or "auto", default="auto"
        Whether to show the time left. "auto" does so once the scan has run for three seconds.

    Returns
    -------
    interactions : InteractionList
        A list of :class:`~sklearn_noisy.interactions.Interaction`, best first. Its `search` tells
        what was covered, and ``to_frame()`` makes a data frame of it.

    Examples
    --------
    Column 0 has a strong effect of its own, and columns 3 and 7 interact.

    >>> import numpy as np
    >>> from sklearn_noisy import find_interactions
    >>> rng = np.random.default_rng(0)
    >>> X = rng.binomial(2, 0.3, (2000, 20))
    >>> y = X[:, 0] + 0.5 * X[:, 3] * X[:, 7] + rng.normal(size=2000)
    >>> [(pair.support, round(pair.effect, 1)) for pair in find_interactions(X, y)]
    [((3, 7), 0.5)]
    """
    if alpha is None and top is None:
        raise ValueError("With alpha=None, give top: the number of results to return.")
    clock, rng = Clock(max_time or math.inf), new_generator(random_state or 0)
    columns, trait, n_dropped, n_duplicates = _read_study(X, y, covariates, _MAX_LEVELS[r])
    factors = columns.coarse
    scope = Scope(read_among(among, r, columns.names) & (factors.n_filled > 1))
    if not scope.n_sets:
        raise ValueError(f"There is nothing to scan: it takes r={r} columns that are not constant.")

    models = fit_null_models(columns.fine, trait, rng)
    rate = pass_rate(scope.n_sets, alpha or _DEFAULT_ALPHA, top or 0)
    tested = scan_sets(factors, models, scope, rate, clock, n_jobs, verbose)
    top_log_p, sampled_log_p = np.sort(tested.results["log_p"]), np.empty(0)
    if rate < 1:  # A QQ plot then needs a sample, since only the smallest p-values are all known.
        top_log_p = top_log_p[top_log_p < math.log(rate * _SURELY_PASSED)]
        sampled_log_p = np.sort(models.test(factors, scope.sample(_N_SAMPLED, rng))["log_p"])

    found = InteractionList(_list_interactions(tested, columns, models, scope.n_sets, alpha, top))
    found._tables = _cell_tables(columns, [item.support for item in found], trait.values)
    found._snps = X.snps if isinstance(X, Genotypes) else None
    found.search = ScanReport(
        r=r,
        n_sets=scope.n_sets,
        n_covered=tested.n_covered,
        n_tested=len(tested.sets),
        n_rows=len(trait.rows),
        n_dropped=n_dropped,
        n_duplicates=n_duplicates,
        n_cases=int(trait.values.sum()) if trait.is_binary else None,
        case_label=trait.case_label,
        covariates=trait.covariate_names,
        leads=tuple(models.leads),
        seconds=clock.elapsed,
        top_log10_p_values=top_log_p / math.log(10),
        sampled_log10_p_values=sampled_log_p / math.log(10),
    )
    if not found.search.complete:
        message = f"The scan reached max_time={max_time:g} s. {found.search}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return found


def _read_study(
    X: Any, y: Any, covariates: Any, max_levels: int
) -> tuple[Columns, Trait, int, int]:
    """Read the rows that take part. Also count the incomplete rows and the duplicates left out."""
    n_rows = count_rows(X)
    trait, doubts = read_trait(X, y, covariates)
    columns = read_levels(X, trait.rows, max_levels)
    for message in *doubts, *columns.doubts():
        warnings.warn(message, stacklevel=4)
    n_incomplete = n_rows - len(trait.rows)
    is_duplicate = find_duplicates(columns.fine, trait)
    if is_duplicate.any():
        trait = trait.take(~is_duplicate)
        columns = read_levels(X, trait.rows, max_levels)
    return columns, trait, n_incomplete, int(is_duplicate.sum())


def _list_interactions(
    tested: TestedSets,
    columns: Columns,
    models: NullModels,
    n_sets: int,
    alpha: float | None,
    top: int | None,
) -> list[Interaction]:
    """Clump the significant sets, or all if `alpha` is None, and describe each clump's best."""
    log_alpha = math.log((alpha or _DEFAULT_ALPHA) / n_sets)
    order = np.argsort(tested.results["log_p"], kind="stable")
    if alpha is not None:
        order = order[tested.results["log_p"][order] <= log_alpha]
    sets, results = tested.sets[order], tested.results[order]
    clumps = clump(columns.coarse.table, sets, results["log_p"], log_alpha, top)
    effects = models.original.test(columns.coarse, sets[[best for best, _ in clumps]])["effect"]
    interactions = []
    for (best, linked), effect in zip(clumps, effects.tolist(), strict=True):
        log_p, _, by_product, n_rows = results[best].tolist()
        corrected = log_p + math.log(n_sets)
        interactions.append(
            Interaction(
                support=tuple(sets[best].tolist()),
                names=tuple(columns.names[sets[best]]),
                p_value=math.exp(min(corrected, 0)),
                raw_p_value=math.exp(log_p),
                log10_p_value=corrected / math.log(10),
                effect=effect,
                test="product" if by_product else "table",
                n_rows=n_rows,
                linked=tuple(map(tuple, sets[linked].tolist())),
            )
        )
    return interactions


def _cell_tables(
    columns: Columns, supports: list[tuple[int, ...]], y: NDArray[np.float64]
) -> dict[tuple[int, ...], CellTable]:
    """Count the rows and average the trait in each cell of each set."""
    tables, describe_levels = {}, cache(columns.describe_levels)
    for support in supports:
        levels = [list(describe_levels(column)) for column in support]
        shape = tuple(map(len, levels))
        cells = cell_of_rows(columns.coarse.table, np.array([support]), shape)[0]
        known, n_cells = cells >= 0, math.prod(shape)
        counts, sums = (np.bincount(cells[known], each, n_cells) for each in (None, y[known]))
        means = sums / np.where(counts > 0, counts, np.nan)
        tables[support] = CellTable(levels, counts.reshape(shape), means.reshape(shape))
    return tables
