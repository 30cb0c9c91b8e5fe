"""The fit of a sum's coefficients, by maximum likelihood under an elastic net."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from sklearn_noisy._chunks import chunks
from sklearn_noisy.learners._core import Reals
from sklearn_noisy.learners.boosting._likelihoods import Likelihood
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import Design

_L1 = 0.5  # The lasso shrinks each coefficient by this many of its standard errors.
_BLOCK_WORDS = 256  # The scores of this many words of rows, in all outputs, stay in the cache.
# The penalty follows the noise, so a fit is repeated while the noise falls below this part.
_NOISE_DROP, _MAX_REFITS = 0.9, 8
_MAX_ITERATIONS = 100
# The tolerance is in standard errors. Those shrink as rows grow, but the precision that predictions
# need does not, so the tolerance grows over this range of rows.
_TOLERANCE, _FEW_ROWS, _MANY_ROWS = 0.05, 1e4, 4e6


def fit_coefficients(
    model: Sum,
    signs: Reals,
    design: Design,
    likelihood: Likelihood,
    out_of_time: Callable[[], bool],
) -> Sum:
    """Fit coefficients, intercepts and noise, starting from those of `model`.

    Outside the pools, a coefficient is 0 or has its sign from `signs`, so the lasso is smooth.
    """
    for _ in range(_MAX_REFITS):
        objective = _Objective(model, signs, design, likelihood)
        model = objective.minimize(out_of_time)
        scores, before = design.scores(model.coefs, model.intercepts), model.noise
        noise = likelihood.estimate_noise(scores, before, objective.count_parameters(model))
        model = model._replace(noise=noise)
        if noise >= _NOISE_DROP * before or out_of_time():
            break
    return model


class _Objective:
    """The penalty less the log likelihood, as a function of coefficients, intercepts and noise.

    A point holds these in units of their standard errors and for centred terms, which saves most
    iterations. The unit of a negative coefficient is negative, so that every lasso bound is 0.
    """

    def __init__(self, model: Sum, signs: Reals, design: Design, likelihood: Likelihood) -> None:
        self.model, self.likelihood, self.ridges = model, likelihood, model.ridges()
        n_outputs, scores = len(model.intercepts), design.scores(model.coefs, model.intercepts)
        variances = likelihood.residuals(scores, model.noise).variances
        self.means, self.information = design.moments(variances)
        of_noise = 4 * likelihood.weights.sum()  # the least information about a rate
        information = [self.information + model.precisions, variances.sum(axis=1), [of_noise]]
        directions = np.append(np.where(~model.pooled & (signs < 0), -1, 1), np.ones(n_outputs + 1))
        self.units = directions / np.sqrt(np.concatenate(information) + 1)
        self.lasso = np.append(_L1 * ~model.pooled, np.zeros(n_outputs + 1))
        batches = chunks(design.parities.shape[1], _BLOCK_WORDS // n_outputs)
        self.blocks = [(design.take_words(w), slice(64 * w.start, 64 * w.stop)) for w in batches]

    def __call__(self, point: Reals) -> tuple[float, Reals]:
        """Return the value and its gradient."""
        model = self._model_at(point)
        value = self.lasso @ point + self.ridges @ model.coefs**2 / 2
        ascent = np.append(-self.ridges * model.coefs, np.zeros(len(model.intercepts) + 1))
        for block, rows in self.blocks:
            scores = block.scores(model.coefs, model.intercepts)
            by_row, in_scores, in_noise = self.likelihood.evaluate(scores, model.noise, rows)
            in_intercepts = in_scores.sum(axis=1)
            in_coefs = block.dot(in_scores) - self.means * in_intercepts[model.outputs]
            ascent += np.concatenate([in_coefs, in_intercepts, [in_noise]])
            value -= by_row.sum()
        return float(value), self.lasso - self.units * ascent

    def minimize(self, out_of_time: Callable[[], bool]) -> Sum:
        """Return the best model, or the latest if the time runs out."""

        def watch_clock(_: Reals) -> None:
            if out_of_time():
                raise StopIteration

        model = self.model
        intercepts = model.intercepts + self._mean_scores(model.coefs)
        start = np.concatenate([model.coefs, intercepts, [model.noise]]) / self.units
        low, high = np.where(self.lasso, 0, -np.inf), np.full(len(start), np.inf)
        low[-1], high[-1] = self.likelihood.noise_bounds(model.noise) / self.units[-1]
        n_rows = np.clip(len(self.likelihood.weights), _FEW_ROWS, _MANY_ROWS)
        result = optimize.minimize(
            self,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(low, high),
            callback=watch_clock,
            options={"gtol": _TOLERANCE * (n_rows / _FEW_ROWS) ** 0.5, "maxiter": _MAX_ITERATIONS},
        )
        return self._model_at(result.x)

    def count_parameters(self, fitted: Sum) -> float:
        """Return the degrees of freedom of a fit, in which a shrunken coefficient counts less."""
        shares = self.information / (self.information + self.ridges)
        return len(fitted.intercepts) + float(shares[fitted.coefs != 0].sum())

    def _mean_scores(self, coefs: Reals) -> Reals:
        means = np.bincount(self.model.outputs, coefs * self.means, len(self.model.intercepts))
        return means.astype(float)

    def _model_at(self, point: Reals) -> Sum:
        values, n_terms = point * self.units, len(self.means)
        coefs = values[:n_terms]
        intercepts = values[n_terms:-1] - self._mean_scores(coefs)
        return self.model._replace(coefs=coefs, intercepts=intercepts, noise=float(values[-1]))
