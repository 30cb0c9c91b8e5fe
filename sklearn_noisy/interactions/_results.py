"""What `find_interactions` returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray


class Interaction(NamedTuple):
    """One result of :func:`~sklearn_noisy.find_interactions`.

    Attributes
    ----------
    support : tuple of int
        The sorted indices of its columns.
    names : tuple of str
        Their names.
    p_value : float
        Family-wise: `raw_p_value` times the number of sets in the scan, and at most 1.
    raw_p_value : float
        For this set alone. It allows for taking the better of the two tests.
    log10_p_value : float
        The logarithm of `p_value`, which does not underflow and is not capped.
    effect : float
        The coefficient of the product of the columns' levels, given the terms of lower order: in
        log odds, or in the units of a measured trait. For genotypes it is per allele and allele.
    test : {"product", "table"}
        Which test gave more evidence. If it is the whole table's, `effect` tells only a part.
    n_rows : int
        The rows tested, which are those where none of these columns is missing.
    linked : tuple of tuple of int
        The supports of the weaker results that this one stands for, best first.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> best = find_interactions(X, y)[0]
    >>> best.names, best.p_value < 1e-6
    (('x0', 'x1'), True)
    """

    support: tuple[int, ...]
    names: tuple[str, ...]
    p_value: float
    raw_p_value: float
    log10_p_value: float
    effect: float
    test: str
    n_rows: int
    linked: tuple[tuple[int, ...], ...]


class CellTable(NamedTuple):
    """The trait in each cell of an interaction, with one axis a column.

    Attributes
    ----------
    levels : list of list of str
        For each column, the names of its levels.
    counts : ndarray of int
        The number of rows in each cell.
    means : ndarray of float
        Their mean trait or fraction of cases, not adjusted for anything. NaN in an empty cell.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> find_interactions(X, y).tables[0].means
    array([[0., 1.],
           [1., 0.]])
    """

    levels: list[list[str]]
    counts: NDArray[np.intp]
    means: NDArray[np.float64]


@dataclass(frozen=True)
class ScanReport:
    """What a scan for interactions covered.

    Attributes
    ----------
    r : int
        The number of columns in a set.
    n_sets : int
        The sets to scan, for which p-values are corrected. Constant columns are in none.
    n_covered : int
        How many of them were scanned.
    n_tested : int
        How many passed the screen and were tested.
    n_rows : int
        The rows used.
    n_dropped : int
        The rows left out because the trait or a covariate is missing.
    n_duplicates : int
        The rows left out because they repeat another.
    is_binary : bool
        Whether the trait has two values, and so a logistic model.
    case_label : str or None
        The label of the cases, if the trait is text or categorical.
    leads : tuple of int
        The columns whose own effects are in the null model in full.
    seconds : float
        The time taken, without compiling.
    top_log10_p_values : ndarray
        The logarithms of the smallest raw p-values, in order and before clumping.
    sampled_log10_p_values : ndarray
        Those of a random sample of the sets, in order. It is empty if all sets were tested.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 9 + [0, 1, 1, None]
    >>> print(find_interactions(X, y).search)
    Scanned 1 of 1 pairs on 39 rows (1 dropped for missing values), given 0 lead columns.
    """

    r: int
    n_sets: int
    n_covered: int
    n_tested: int
    n_rows: int
    n_dropped: int
    n_duplicates: int
    is_binary: bool
    case_label: str | None
    leads: tuple[int, ...]
    seconds: float = field(compare=False)
    top_log10_p_values: NDArray[np.float64] = field(repr=False, compare=False)
    sampled_log10_p_values: NDArray[np.float64] = field(repr=False, compare=False)

    @property
    def complete(self) -> bool:
        """Whether every set was scanned."""
        return self.n_covered == self.n_sets

    def __str__(self) -> str:
        sets = "pairs" if self.r == 2 else "triples"
        causes = {"for missing values": self.n_dropped, "as duplicates": self.n_duplicates}
        dropped = "".join(f" ({n} dropped {cause})" for cause, n in causes.items() if n)
        return (
            f"Scanned {self.n_covered:,} of {self.n_sets:,} {sets} on {self.n_rows} rows{dropped}, "
            f"given {len(self.leads)} lead column{'s' * (len(self.leads) != 1)}."
        )


class InteractionList(list[Interaction]):
    """The list that :func:`~sklearn_noisy.find_interactions` returns, best first.

    Attributes
    ----------
    search : ScanReport
        What the scan covered.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 10
    >>> find_interactions(X, y).to_frame()[["name_1", "name_2", "n_rows"]]
      name_1 name_2  n_rows
    0     x0     x1      40
    """

    search: ScanReport
    _tables: dict[tuple[int, ...], CellTable]
    _snps: NDArray | None = None

    @property
    def tables(self) -> list[CellTable]:
        """The table of each item, in the list's present order."""
        return [self._tables[item.support] for item in self]

    def to_frame(self, backend: str = "pandas") -> Any:
        """Return a flat table with a row for each item, which can be written to a file.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, default="pandas"
            The library of the data frame.

        Returns
        -------
        frame : data frame
            Each member's name and, for :class:`Genotypes`, its chromosome and position. Then the
            numbers of :class:`Interaction`, and how many linked sets the item stands for.
        """
        columns: dict[str, Any] = {}
        for k in range(self.search.r):
            columns[f"name_{k + 1}"] = [item.names[k] for item in self]
            if self._snps is not None:
                snps = self._snps[[item.support[k] for item in self]]
                for key in "chromosome", "position":
                    columns[f"{key}_{k + 1}"] = snps[key].tolist()
        for key in "p_value", "raw_p_value", "log10_p_value", "effect", "test", "n_rows":
            columns[key] = [getattr(item, key) for item in self]
        columns["n_linked"] = [len(item.linked) for item in self]
        return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]
