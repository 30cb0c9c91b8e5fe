"""Rao's score test, which weighs the evidence for a new term without fitting it."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import EncodedTable, Reals
from sklearn_noisy.learners.boosting._likelihoods import Residuals
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import Design, Term

# This part of a term's variance always counts as unexplained, so that a term which nearly equals
# a given one is not judged on the few rows where they differ.
_MIN_UNEXPLAINED = 0.02


class TermStatistics(NamedTuple):
    """The ingredients of a score test, with an entry for each term."""

    gradients: Reals  # of the log likelihood with respect to the centred term's coefficient
    variances: Reals  # of the gradients, if the terms explain nothing
    means: Reals  # of the terms' values


class ScoreTest:
    """Tests terms for one output of a model, given the active terms which that output has."""

    def __init__(self, model: Sum, output: int, residuals: Residuals, X: EncodedTable) -> None:
        given = (model.outputs == output) & model.active
        self.X, self.output, self.residuals = X, output, residuals.of(output)
        self.terms, self.coefs = list(compress(model.terms, given)), model.coefs[given]
        self.given, self._ridges = self.design(self.terms), model.ridges()[given]

    def design(self, terms: Sequence[Term]) -> Design:
        """Compute some terms on the training rows."""
        return Design.of(terms, self.X.packed, self.X.n_rows)

    def marginal(self, design: Design) -> TermStatistics:
        """Suppose that the given coefficients cannot move. This is quick, but has less power."""
        gradients, variances, _ = self.residuals
        means, sums_of_squares = design.moments(variances)
        centred = design.dot(gradients) - means * gradients.sum()
        return TermStatistics(centred, sums_of_squares, means)

    def adjusted(self, design: Design) -> tuple[TermStatistics, Reals]:
        """Test only the part of each term that the given terms cannot express.

        Also return the regression of the terms on the given ones, with shape (n_given, n_terms).
        """
        gradients, variances, means = self.marginal(design)
        covariances = self.given.covariances(design, self.residuals.variances[0])
        regression: NDArray = np.linalg.solve(self._given_information, covariances)
        gradients -= self._given_gradients @ regression
        unexplained = np.maximum(variances - (regression * covariances).sum(axis=0), 0)
        unexplained += _MIN_UNEXPLAINED * variances
        return TermStatistics(gradients, unexplained, means), regression

    def evidence(self, statistics: TermStatistics) -> Reals:
        """Return the evidence in nats, with the sign that each coefficient would have.

        It is the exponent of Bennett's tail bound: half the score test's chi-square on plenty of
        rows, and less where a rare bit or a rare class makes the normal tail too thin.
        """
        gradients, variances, means = statistics
        max_steps = (1 + np.abs(means)) * self.residuals.max_step
        u = max_steps * np.abs(gradients) / variances
        return np.sign(gradients) * variances / max_steps**2 * ((1 + u) * np.log1p(u) - u)

    def weigh(self, terms: Sequence[Term]) -> dict[Term, float]:
        """Return the signed evidence for each of some terms, adjusted for the given ones."""
        terms = list(dict.fromkeys(terms))
        statistics, _ = self.adjusted(self.design(terms))
        return dict(zip(terms, self.evidence(statistics).tolist(), strict=True))

    @cached_property
    def _given_gradients(self) -> Reals:
        return self.marginal(self.given).gradients - self._ridges * self.coefs

    @cached_property
    def _given_information(self) -> Reals:
        covariances = self.given.covariances(self.given, self.residuals.variances[0])
        return covariances + np.diag(self._ridges)
