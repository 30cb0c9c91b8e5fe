"""Scores as sums of terms, and the fit of their coefficients under an elastic net."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from sklearn.utils import gen_batches

from sklearn_noisy.learners._core import BitSet, Packed, Reals
from sklearn_noisy.learners.boosting._losses import Loss
from sklearn_noisy.learners.boosting._terms import Design, Ramp, Term, bits_of

_L1 = 0.5  # The lasso shrinks each coefficient by this many of its standard errors.
_BLOCK_CELLS = 1 << 14  # The scores of a block of rows stay in the cache.
_MAX_REFITS = 8
_SETTLED = 0.9  # A fit is repeated if the noise, and so the penalty, falls below this part.


class Sum(NamedTuple):
    """One score for each class, or one for a real target, and the noise of its `Loss`."""

    terms: list[Term]
    outputs: NDArray[np.intp]  # the score to which each term adds
    coefs: Reals
    precisions: Reals  # of the normal prior of each pooled term, and 0 for the others
    intercepts: Reals
    noise: float

    @classmethod
    def empty(cls, loss: Loss) -> "Sum":
        """Return the best sum without terms."""
        return cls([], np.empty(0, np.intp), np.empty(0), np.empty(0), loss.intercepts, loss.noise)

    @property
    def pooled(self) -> NDArray[np.bool_]:
        """Which terms are significant only as a group."""
        return self.precisions > 0

    @property
    def leading(self) -> NDArray[np.bool_]:
        """Which terms others may build on: all but the pooled effects of single columns."""
        joint = [not isinstance(term, Ramp) and len(term) > 1 for term in self.terms]
        return ~self.pooled | np.array(joint, bool)

    @property
    def bits(self) -> BitSet:
        """The bits that the terms read."""
        return frozenset().union(*map(bits_of, self.terms))

    def scored_terms(self) -> list[tuple[int, Term]]:
        """Return the terms, each with its score."""
        return list(zip(self.outputs.tolist(), self.terms, strict=True))

    def scores(self, bits: NDArray[np.intp], packed: Packed, n_rows: int) -> Reals:
        """Compute the scores from some sorted bits, with no array of floats for each ramp."""
        places = {bit: place for place, bit in enumerate(bits.tolist())}
        parities, outputs, coefs = list[BitSet](), list[int](), list[float]()
        intercepts = self.intercepts.copy()
        for term, output, coef in zip(self.terms, self.outputs, self.coefs, strict=True):
            steps = {term: coef}
            if isinstance(term, Ramp):
                steps = {frozenset([b]): coef * r / 2 for b, r in zip(*term[:2], strict=True)}
                intercepts[output] += sum(steps.values()) - coef
            parities += [frozenset(places[bit] for bit in parity) for parity in steps]
            outputs += [output] * len(steps)
            coefs += steps.values()
        design = Design.of(parities, packed, n_rows, np.array(outputs, np.intp))
        return design.scores(np.array(coefs), intercepts)

    def design(self, packed: Packed, n_rows: int) -> Design:
        """Compute the terms on packed bits."""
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
        for i, (term, output) in enumerate(zip(self.terms, self.outputs.tolist(), strict=True)):
            terms[i] = bits_of(term) ^ change if chosen[i] else term
            if not terms[i]:  # The empty parity never holds.
                intercepts[output] -= coefs[i]
            elif (first := firsts.setdefault((output, terms[i]), i)) != i:
                coefs[first] += coefs[i]
        changed = self._replace(terms=terms, coefs=coefs, intercepts=intercepts)
        return changed.only(np.isin(np.arange(len(terms)), list(firsts.values())))

    def ridges(self) -> Reals:
        """Return the precision of every term's prior.

        Outside the pool it is as wide as the coefficients: strong only if they are many and small.
        """
        coefs = self.coefs[~self.pooled]
        return np.where(
            self.pooled, self.precisions, (np.count_nonzero(coefs) + 1) / (coefs @ coefs + 4)
        )


def refit(
    model: Sum, signs: Reals, design: Design, loss: Loss, out_of_time: Callable[[], bool]
) -> Sum:
    """Fit coefficients and noise. Outside the pool, a coefficient keeps its sign or becomes 0."""
    for _ in range(_MAX_REFITS):
        model, n_parameters = _minimize(model, signs, design, loss, out_of_time)
        scores, before = design.scores(model.coefs, model.intercepts), model.noise
        model = model._replace(noise=loss.settle_noise(scores, before, n_parameters))
        if model.noise >= _SETTLED * before or out_of_time():
            break
    return model


def _minimize(
    model: Sum, signs: Reals, design: Design, loss: Loss, out_of_time: Callable[[], bool]
) -> tuple[Sum, float]:
    """Minimise the loss plus the penalty, and count the effective parameters."""
    n_terms, n_scores = len(signs), len(model.intercepts)
    pooled, ridges = model.pooled, model.ridges()
    variances = loss.residuals(design.scores(model.coefs, model.intercepts), model.noise).variances
    # Centred terms, in units of their standard errors, need far fewer iterations.
    means, scatters = design.moments(variances)
    information = [scatters + model.precisions, variances.sum(axis=1), [4 * loss.weights.sum()]]
    units = np.append(np.where(~pooled & (signs < 0), -1, 1), np.ones(n_scores + 1))
    units /= np.sqrt(np.concatenate(information) + 1)
    lasso = np.append(_L1 * ~pooled, np.zeros(n_scores + 1))
    batches = gen_batches(design.parities.shape[1], max(1, _BLOCK_CELLS // 64 // n_scores))
    blocks = [(design.take_words(w), slice(64 * w.start, 64 * w.stop)) for w in batches]

    def offsets(coefs: Reals) -> NDArray:
        return np.bincount(model.outputs, coefs * means, n_scores)

    def unpack(point: Reals) -> Sum:
        scaled = point * units
        coefs = scaled[:n_terms]
        intercepts = scaled[n_terms:-1] - offsets(coefs)
        return model._replace(coefs=coefs, intercepts=intercepts, noise=float(scaled[-1]))

    def objective(point: Reals) -> tuple[float, Reals]:
        trial = unpack(point)
        value = lasso @ point + ridges @ trial.coefs**2 / 2
        slopes = np.append(-ridges * trial.coefs, np.zeros(n_scores + 1))
        for block, rows in blocks:
            scores = block.scores(trial.coefs, trial.intercepts)
            fits, residuals, noise_slope = loss.evaluate(scores, trial.noise, rows)
            totals = residuals.sum(axis=1)
            centred = block.dot(residuals) - means * totals[model.outputs]
            slopes += np.concatenate([centred, totals, [noise_slope]])
            value -= fits.sum()
        return float(value), lasso - units * slopes

    def watch_clock(_: Reals) -> None:
        if out_of_time():
            raise StopIteration

    start = np.concatenate([model.coefs, model.intercepts + offsets(model.coefs), [model.noise]])
    low, high = np.where(lasso, 0, -np.inf), np.full(len(start), np.inf)
    low[-1], high[-1] = loss.noise_bounds(model.noise) / units[-1]
    result = optimize.minimize(
        objective,
        start / units,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        callback=watch_clock,
        # Standard errors shrink as rows grow, but the precision that predictions need does not.
        options={"gtol": 0.05 * np.clip(len(loss.weights) / 1e4, 1, 400) ** 0.5, "maxiter": 100},
    )
    fitted = unpack(result.x)
    return fitted, n_scores + float((scatters / (scatters + ridges))[fitted.coefs != 0].sum())
