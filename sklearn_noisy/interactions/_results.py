"""What `find_interactions` returns."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

_MAX_LISTED_LETTERS = 60  # Covariates whose names take more are only counted in a summary.
_SNP_COLUMNS = {"chromosome": "chromosome", "position": "position", "counted_allele": "allele_1"}


class Interaction(NamedTuple):
    """One result of :func:`~sklearn_noisy.find_interactions`.

    Attributes
    ----------
    support : tuple of int
        The sorted indices of its columns.
    names : tuple of str
        Their names.
    p_value : float
        Corrected for the whole scan: `raw_p_value` times the number of pairs or triples, up to 1.
    raw_p_value : float
        For this pair or triple alone. It allows for taking the better of the two tests.
    log10_p_value : float
        The decimal logarithm of `p_value`. It does not underflow, and may exceed 0.
    effect : float
        The regression coefficient of the product of the columns, in log odds or in the units of a
        measured trait. A column enters as the rank of its level, which for a SNP is the allele
        count. NaN if a column holds more than two categories without an order.
    test : {"product", "table"}
        Which test gave more evidence: that of the product, or that of any interaction in the table.
        After "table", `effect` describes only a part of the interaction.
    n_rows : int
        The rows tested, which are those where none of these columns is missing.
    linked : tuple of tuple of int
        The supports of weaker results that carry the same signal, because their columns are
        correlated with these. The best comes first.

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
        How many of those scored well enough in the quick screen to get the full test.
    n_rows : int
        The rows used.
    n_dropped : int
        The rows left out because the trait or a covariate is missing.
    n_duplicates : int
        The rows left out because they repeat another, as in a file that was merged twice.
    n_cases : int or None
        The cases among the rows used, or None if the trait is a measurement.
    case_label : str or None
        The label of the cases, if the trait is text or categorical.
    covariates : tuple of str
        The names of the covariates.
    leads : tuple of int
        The lead columns: those that are significant on their own. Every test is adjusted for them.
    seconds : float
        The time taken, without compiling.
    top_log10_p_values : ndarray
        For the QQ plot: the logarithms of the smallest raw p-values, in order. Linked sets count.
    sampled_log10_p_values : ndarray
        Those of a random sample of the sets, in order. It is empty if all sets were tested.

    Examples
    --------
    >>> from sklearn_noisy import find_interactions
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 10, [0, 1, 1, 0] * 9 + [0, 1, 1, None]
    >>> print(find_interactions(X, y).search)
    Scanned 1 of 1 pairs on 39 rows (1 dropped for missing values), of which 20 are cases.
    Adjusted for 0 lead columns.
    """

    r: int
    n_sets: int
    n_covered: int
    n_tested: int
    n_rows: int
    n_dropped: int
    n_duplicates: int
    n_cases: int | None
    case_label: str | None
    covariates: tuple[str, ...]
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
        rows = f"{self.n_rows} rows{dropped}"
        if self.n_cases is not None:
            label = "" if self.case_label is None else f" ({self.case_label!r})"
            rows += f", of which {self.n_cases} are cases{label}"
        leads = f"{len(self.leads)} lead column{'s' * (len(self.leads) != 1)}"
        names = ", ".join(self.covariates)
        names = names if len(names) <= _MAX_LISTED_LETTERS else f"{len(self.covariates)} covariates"
        adjusted = f"{names} and {leads}" if names else leads
        return (
            f"Scanned {self.n_covered:,} of {self.n_sets:,} {sets} on {rows}.\n"
            f"Adjusted for {adjusted}."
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
            Each member's name and, for :class:`Genotypes`, its chromosome, its position and the
            allele that is counted. Then come the numbers of :class:`Interaction`, and how many
            linked sets the item stands for.
        """
        columns: dict[str, Any] = {}
        for k in range(self.search.r):
            columns[f"name_{k + 1}"] = [item.names[k] for item in self]
            if self._snps is not None:
                snps = self._snps[[item.support[k] for item in self]]
                for key, source in _SNP_COLUMNS.items():
                    columns[f"{key}_{k + 1}"] = snps[source].tolist()
        for key in "p_value", "raw_p_value", "log10_p_value", "effect", "test", "n_rows":
            columns[key] = [getattr(item, key) for item in self]
        columns["n_linked"] = [len(item.linked) for item in self]
        return nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]
