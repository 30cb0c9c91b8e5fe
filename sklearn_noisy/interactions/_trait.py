"""The trait and the covariates, for the rows that have them all."""

import re
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.interactions._genotypes import Genotypes
from sklearn_noisy.interactions._variables import Variable, read_variables

_MIN_ROWS = 10
# Such a label never marks the cases, although "control" sorts after "case".
_CONTROL_LABEL = re.compile(
    r"(no|not|non|none|without)\b.*|.*\bcontrols?|ctrl|unaffected|healthy|normal|well",
    re.IGNORECASE,
)
_SEX_CHROMOSOME = re.compile(r"(chr)?(X|Y|23|24)", re.IGNORECASE)


class Trait(NamedTuple):
    """The trait and the covariates in those `rows` of X in which none of them is missing."""

    rows: NDArray[np.intp]
    values: NDArray[np.float64]  # For a binary trait, 1 marks the cases and 0 the controls.
    is_binary: bool
    case_label: str | None
    covariates: NDArray[np.float64]  # standardised, with flags in place of categories
    covariate_names: tuple[str, ...]

    def take(self, kept: NDArray[np.bool_]) -> Self:
        """Select some of the rows."""
        return self._replace(
            rows=self.rows[kept], values=self.values[kept], covariates=self.covariates[kept]
        )


def read_trait(X: Any, y: Any, covariates: Any) -> tuple[Trait, list[str]]:
    """Check `y` and `covariates`. Also return what the user should be warned of."""
    if y is None:
        raise ValueError("y is None. For a PLINK file set's own phenotype, pass X.trait.")
    traits, doubts = read_variables(y, "y", X)
    if len(traits) != 1:
        raise ValueError(f"y must be one trait, but has {len(traits)} columns.")
    others: list[Variable] = []
    if covariates is not None:
        others, more_doubts = read_variables(covariates, "covariates", X)
        doubts += more_doubts

    rows = _complete_rows([*traits, *others])
    trait, others = traits[0].take(rows), [covariate.take(rows) for covariate in others]
    values, is_binary, case_label = _code_trait(trait)
    if np.array_equal(np.unique(values), [0, 1, 2]):
        doubts.append(
            "y holds 0, 1 and 2, and is read as a measurement. If 0 is PLINK's code for a missing "
            "trait, make it NaN. If these are classes, set one against the rest."
        )
    design, names = _covariate_design(others, values), tuple(other.name for other in others)
    if isinstance(X, Genotypes) and any(map(_SEX_CHROMOSOME.fullmatch, set(X.snps["chromosome"]))):
        sex = X.people["sex"][rows]
        if (flags := _sex_flags(sex, values, design)).size:
            design, names = np.hstack([design, flags]), (*names, "sex in the .fam file")
        if not others and not np.isin(sex, ["1", "2"]).any():
            doubts.append(
                "Some SNPs lie on chromosome X or Y (23 or 24), but the .fam file gives nobody's "
                "sex. Pass it as a covariate, or they may seem to interact."
            )
    return Trait(rows, values, is_binary, case_label, design, names), doubts


def _complete_rows(variables: list[Variable]) -> NDArray[np.intp]:
    is_known = ~np.isnan([variable.values for variable in variables])
    rows = np.flatnonzero(is_known.all(axis=0))
    if len(rows) < _MIN_ROWS:
        worst = is_known.sum(axis=1).argmin()
        raise ValueError(
            f"Only {len(rows)} of {is_known.shape[1]} rows have y and all covariates; {_MIN_ROWS} "
            f"are needed. {variables[worst].name!r} is missing in {np.sum(~is_known[worst])} rows."
        )
    return rows


def _code_trait(trait: Variable) -> tuple[NDArray[np.float64], bool, str | None]:
    """Return the values, whether the trait is binary, and the label of the cases if it has one."""
    distinct = np.unique(trait.values)
    labels = [trait.categories[int(code)] for code in distinct] if trait.categories else []
    if len(distinct) == 1:
        raise ValueError(
            "y has only one value, so there is nothing to explain. If it is the trait of a .fam "
            'file with 0 for controls, pass X.people["phenotype"] == "1": PLINK reads 0 as missing.'
        )
    if len(labels) > 2:
        raise ValueError(
            f"y has {len(labels)} classes, such as {labels[0]!r}. It must have two, or hold "
            "numbers. Set one class against the rest, or convert a measurement to floats."
        )
    if len(distinct) > 2:
        return trait.values, False, None
    is_control = [bool(_CONTROL_LABEL.fullmatch(label.replace("_", " "))) for label in labels]
    case = 0 if is_control == [False, True] else 1
    return 1.0 * (trait.values == distinct[case]), True, labels[case] if labels else None


def _covariate_design(covariates: list[Variable], y: NDArray[np.float64]) -> NDArray[np.float64]:
    """Standardise numbers, and give text a flag for each category but the first."""
    flagged = [np.unique(c.values)[1:] if c.categories else None for c in covariates]
    n_terms = sum(1 if codes is None else len(codes) for codes in flagged)
    if 2 * n_terms > len(y):
        raise ValueError(
            f"The covariates take {n_terms} coefficients, which is too many for {len(y)} rows. "
            "Text takes one a category: does a column hold identifiers, or numbers as text?"
        )
    parts = [np.empty((len(y), 0))]
    for (name, values, _), codes in zip(covariates, flagged, strict=True):
        parts.append(_standardise(values[:, None] if codes is None else values[:, None] == codes))
        if _repeats_any(y[:, None], parts[-1]).any():
            raise ValueError(f"The covariate {name!r} is the trait itself. Leave it out.")
    return np.hstack(parts)


def _sex_flags(sex: NDArray[np.object_], y: NDArray, design: NDArray) -> NDArray[np.float64]:
    """Return the flags for a .fam file's sexes that are not yet the trait or among the covariates.

    Only women are heterozygous on the X chromosome. If the trait differs between the sexes, any
    two SNPs there would seem to interact, as together they tell more of a person's sex.
    """
    flags = _standardise(sex[:, None] == np.unique(sex)[1:])
    return flags[:, ~_repeats_any(flags, np.column_stack([design, y]))]


def _standardise(columns: NDArray) -> NDArray[np.float64]:
    """Give columns the mean 0 and the variance 1, and drop those that are constant."""
    columns = columns[:, (columns != columns[0]).any(axis=0)]
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def _repeats_any(columns: NDArray, others: NDArray) -> NDArray[np.bool_]:
    """Tell for each column, none being constant, whether one of the others is a rescaling of it."""
    correlations = _standardise(columns).T @ _standardise(others) / len(columns)
    return np.abs(correlations).max(axis=1, initial=0) > 1 - 1e-9
