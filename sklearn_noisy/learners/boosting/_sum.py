"""The model of the additive booster: for each output, a score that is a sum of terms."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import BitSet, Packed, Reals
from sklearn_noisy.learners.boosting._likelihoods import Likelihood
from sklearn_noisy.learners.boosting._terms import Design, Ramp, Term, bits_of, is_interaction

_TYPICAL_COEF = 2.0  # The prior of a model's first coefficient has this standard deviation.


class Sum(NamedTuple):
    """Terms with their coefficients, an intercept for each output, and the likelihood's noise."""

    terms: list[Term]
    outputs: NDArray[np.intp]  # to which each term adds
    coefs: Reals
    precisions: Reals  # of the normal prior of each pooled term, and 0 for the others
    intercepts: Reals
    noise: float

    @classmethod
    def empty(cls, likelihood: Likelihood) -> "Sum":
        """Return the best sum without terms."""
        none = np.empty(0)
        return cls([], none.astype(np.intp), none, none, likelihood.intercepts, likelihood.noise)

    @property
    def pooled(self) -> NDArray[np.bool_]:
        """Which terms joined as a group, without being significant one by one."""
        return self.precisions > 0

    @property
    def active(self) -> NDArray[np.bool_]:
        """Which terms put their columns in use: all but the pooled main effects.

        A pool can hold every column, and that must not lower the price of all interactions.
        """
        return ~self.pooled | np.array([is_interaction(term) for term in self.terms], bool)

    @property
    def bits(self) -> BitSet:
        """The bits that the terms read."""
        return frozenset().union(*map(bits_of, self.terms))

    def term_keys(self) -> list[tuple[int, Term]]:
        """Return what tells the terms apart: each one's output, and the term itself."""
        return list(zip(self.outputs.tolist(), self.terms, strict=True))

    def scores(self, bits: NDArray[np.intp], packed: Packed, n_rows: int) -> Reals:
        """Compute the scores from the packed values of some `bits`, which include the model's."""
        places = {bit: place for place, bit in enumerate(bits.tolist())}
        parities, outputs, coefs = list[BitSet](), list[int](), list[float]()
        intercepts = self.intercepts.copy()
        for term, output, coef in zip(self.terms, self.outputs, self.coefs, strict=True):
            parts = {term: coef}
            if isinstance(term, Ramp):  # As a sum of its steps, it needs no array of floats.
                steps = zip(term.bits, term.rises, strict=True)
                parts = {frozenset([bit]): coef * rise / 2 for bit, rise in steps}
                intercepts[output] += sum(parts.values()) - coef
            parities += [frozenset(places[bit] for bit in parity) for parity in parts]
            outputs += [output] * len(parts)
            coefs += parts.values()
        design = Design.of(parities, packed, n_rows, np.array(outputs, np.intp))
        return design.scores(np.array(coefs), intercepts)

    def design(self, packed: Packed, n_rows: int) -> Design:
        """Compute the terms on all packed bits of a table."""
        return Design.of(self.terms, packed, n_rows, self.outputs)

    def plus(self, terms: Sequence[Term], outputs: Sequence[int], precisions: Reals) -> "Sum":
        """Append terms, with coefficients of 0."""
        return self._replace(
            terms=[*self.terms, *terms],
            outputs=np.append(self.outputs, np.array(outputs, np.intp)),
            coefs=np.append(self.coefs, np.zeros(len(terms))),
            precisions=np.append(self.precisions, precisions),
        )

    def only(self, kept: NDArray[np.bool_]) -> "Sum":
        """Keep some of the terms."""
        arrays = self.outputs[kept], self.coefs[kept], self.precisions[kept]
        return Sum(list(compress(self.terms, kept)), *arrays, self.intercepts, self.noise)

    def with_changed(self, chosen: Sequence[bool], change: BitSet) -> "Sum":
        """XOR some parities with `change`, and merge those that become equal or constant."""
        terms, coefs, intercepts = list(self.terms), self.coefs.copy(), self.intercepts.copy()
        firsts: dict[tuple[int, Term], int] = {}
        for i, (output, term) in enumerate(self.term_keys()):
            terms[i] = bits_of(term) ^ change if chosen[i] else term
            if not terms[i]:  # The empty parity never holds.
                intercepts[output] -= coefs[i]
            elif (first := firsts.setdefault((output, terms[i]), i)) != i:
                coefs[first] += coefs[i]
        changed = self._replace(terms=terms, coefs=coefs, intercepts=intercepts)
        return changed.only(np.isin(np.arange(len(terms)), list(firsts.values())))

    def ridges(self) -> Reals:
        """Return the precision of every term's prior, which is its ridge penalty.

        Outside the pools, the prior's variance is the mean square of the coefficients and of one
        typical coefficient. The penalty is therefore strong only if they are many and small.
        """
        coefs = self.coefs[~self.pooled]
        precision = (np.count_nonzero(coefs) + 1) / (coefs @ coefs + _TYPICAL_COEF**2)
        return np.where(self.pooled, self.precisions, precision)
