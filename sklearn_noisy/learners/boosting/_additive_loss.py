"""The noise-aware loss of a sum of parities, and its minimiser.

Each class has a score: an intercept plus, for each of its terms, a coefficient times +1 where the
parity holds and -1 where it does not. The true class is drawn from the softmax of the scores, and
is then replaced with probability eta by one of the others.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special
from sklearn.utils import gen_batches

from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core import (
    BitSet,
    Packed,
    Reals,
)

_L1 = 0.5  # standard errors
_MAX_NOISE = 0.8  # of the rate at which labels would say nothing
_BLOCK_CELLS = 1 << 14
_MIN_FLOOR = 1e-12
_MIN_SCATTER = 0.01


class Labels(NamedTuple):
    """The weighted labels of some rows."""

    labels: NDArray[np.intp]
    counts: Reals
    n_classes: int


class Sum(NamedTuple):
    """Class scores as sums of parities, and the rate of wrong labels."""

    parities: list[BitSet]
    classes: NDArray[np.intp]  # the score that each term belongs to
    coefs: Reals
    intercepts: Reals
    eta: float

    def clean_probabilities(self, values: Packed, n_rows: int) -> Reals:
        """Return, with shape (n_classes, n_rows), the probabilities of the true class."""
        n_classes = len(self.intercepts)
        scores = np.empty((n_classes, 64 * values.shape[1]))
        scores[:] = (self.intercepts - np.bincount(self.classes, self.coefs, n_classes))[:, None]
        _add_where_set(values, self.classes, 2 * self.coefs, scores)
        return special.softmax(scores[:, :n_rows], axis=0)

    def probabilities(self, values: Packed, n_rows: int) -> Reals:
        """Return the probabilities of the label, with shape (n_rows, n_classes)."""
        return self.add_noise(self.clean_probabilities(values, n_rows)).T

    def add_noise(self, clean: Reals) -> Reals:
        """Turn probabilities of the true class into those of the label."""
        return self.floor + self.reach * clean

    @property
    def floor(self) -> float:
        """The probability of each wrong label."""
        return max(self.eta / (len(self.intercepts) - 1), _MIN_FLOOR)

    @property
    def reach(self) -> float:
        """How far above the floor a label's probability can get."""
        return 1 - len(self.intercepts) * self.floor


def log_likelihood(model: Sum, clean: Reals, rows: Labels) -> tuple[float, Reals, float]:
    """Return the log likelihood, and its slopes in each row's scores and in eta.

    The former are the residuals. They fade on rows that contradict a confident score, because
    those labels are probably wrong.
    """
    own = rows.labels * len(rows.labels) + np.arange(len(rows.labels))
    right = clean.take(own)
    observed = model.add_noise(right)
    scale = rows.counts / observed
    trust = model.reach * right * scale
    residuals = clean * -trust
    residuals.put(own, (1 - right) * trust)
    eta_slope = (scale * (1 - rows.n_classes * right)).sum() / (rows.n_classes - 1)
    return float((rows.counts * np.log(observed)).sum()), residuals, float(eta_slope)


def residual_variances(model: Sum, clean: Reals, rows: Labels) -> Reals:
    """Return the variance of each residual if the model is right: the Fisher information."""
    observed = model.add_noise(clean)
    spread = (1 - 2 * clean) / observed + (clean**2 / observed).sum(axis=0)
    return rows.counts * (model.reach * clean) ** 2 * np.maximum(spread, 0)


def signed_sums(values: Packed, classes: NDArray[np.intp], cells: Reals) -> Reals:
    """Add up, for each term, its class's row of `cells` times the term's +1 or -1."""
    padded = np.zeros((len(cells), 64 * values.shape[1]))
    padded[:, : cells.shape[1]] = cells
    return 2 * _sum_where_set(values, classes, padded) - cells.sum(axis=1)[classes]


def moments(values: Packed, classes: NDArray[np.intp], weights: Reals) -> tuple[Reals, Reals]:
    """Return each term's mean and its sum of squared deviations, under its class's weights."""
    totals = weights.sum(axis=1)[classes] + _MIN_FLOOR
    means = signed_sums(values, classes, weights) / totals
    return means, totals * np.maximum(1 - means**2, 0) + _MIN_SCATTER


def refit(
    model: Sum,
    signs: Reals,
    values: Packed,
    rows: Labels,
    fit_eta: bool,
    out_of_time: Callable[[], bool],
) -> Sum:
    """Minimise the loss plus an elastic net. A coefficient keeps its sign, or becomes 0."""
    n_terms, n_rows, n_classes = len(signs), len(rows.labels), rows.n_classes
    variances = residual_variances(model, model.clean_probabilities(values, n_rows), rows)
    # Centred terms, in units of their standard errors, need far fewer iterations.
    means, scatters = moments(values, model.classes, variances)
    information = np.concatenate([scatters, variances.sum(axis=1), [4 * rows.counts.sum()]])
    units = np.append(signs, np.ones(n_classes + 1)) / np.sqrt(information + 1)
    # A normal prior as wide as the coefficients so far: strong only if they are many and small.
    ridge = (np.count_nonzero(model.coefs) + 1) / (model.coefs @ model.coefs + 4)

    blocks = list(_blocks(values, rows))

    def offsets(coefs: Reals) -> NDArray:
        return np.bincount(model.classes, coefs * means, n_classes)

    def unpack(point: Reals) -> Sum:
        scaled = point * units
        coefs = scaled[:n_terms]
        intercepts = scaled[n_terms:-1] - offsets(coefs)
        return model._replace(coefs=coefs, intercepts=intercepts, eta=float(scaled[-1]))

    def objective(point: Reals) -> tuple[float, Reals]:
        trial = unpack(point)
        parts = zip(*(_fit_and_slopes(trial, *block) for block in blocks), strict=True)
        fit, slopes, totals, eta_slope = (np.sum(part, axis=0) for part in parts)
        slopes -= means * totals[model.classes] + ridge * trial.coefs
        gradient = -units * np.concatenate([slopes, totals, [eta_slope]])
        gradient[:n_terms] += _L1
        return _L1 * point[:n_terms].sum() + ridge / 2 * trial.coefs @ trial.coefs - fit, gradient

    def watch_clock(_: Reals) -> None:
        if out_of_time():
            raise StopIteration

    start = np.concatenate([model.coefs, model.intercepts + offsets(model.coefs), [model.eta]])
    etas = (0, _MAX_NOISE * (1 - 1 / n_classes)) if fit_eta else (model.eta, model.eta)
    low = np.repeat([0, -np.inf, etas[0] / units[-1]], [n_terms, n_classes, 1])
    high = np.append(np.full(n_terms + n_classes, np.inf), etas[1] / units[-1])
    result = optimize.minimize(
        objective,
        start / units,
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(low, high),
        callback=watch_clock,
        # Standard errors shrink as rows grow, but the precision that predictions need does not.
        options={"gtol": 0.05 * np.clip(n_rows / 1e4, 1, 400) ** 0.5, "maxiter": 100},
    )
    return unpack(result.x)


def _blocks(values: Packed, rows: Labels) -> Iterator[tuple[Packed, Labels]]:
    """Cut the terms' values, the labels and the counts into pieces that fit in the cache."""
    for words in gen_batches(values.shape[1], max(1, _BLOCK_CELLS // 64 // rows.n_classes)):
        part = slice(64 * words.start, 64 * words.stop)
        piece = rows._replace(labels=rows.labels[part], counts=rows.counts[part])
        yield values[:, words].copy(), piece


def _fit_and_slopes(model: Sum, values: Packed, rows: Labels) -> tuple[float, Reals, Reals, float]:
    """Return the log likelihood, and its slopes in the coefficients, the intercepts and eta."""
    clean = model.clean_probabilities(values, len(rows.labels))
    fit, residuals, eta_slope = log_likelihood(model, clean, rows)
    return fit, signed_sums(values, model.classes, residuals), residuals.sum(axis=1), eta_slope


@kernel
def _add_where_set(values: Packed, classes: NDArray[np.intp], steps: Reals, scores: Reals) -> None:
    for first in range(0, values.shape[1], 32):  # These scores stay in the cache for all terms.
        for term in range(len(values)):
            row, step = scores[classes[term]], steps[term]
            for word in range(first, min(first + 32, values.shape[1])):
                bits, start = values[term, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    row[start + i] += step if bits >> i & np.uint64(1) else 0.0


@kernel(fastmath={"reassoc", "nsz"})
def _sum_where_set(values: Packed, classes: NDArray[np.intp], cells: Reals) -> Reals:
    sums = np.zeros(len(values))
    for first in range(0, values.shape[1], 32):
        for term in range(len(values)):
            row, total = cells[classes[term]], 0.0
            for word in range(first, min(first + 32, values.shape[1])):
                bits, start = values[term, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    cell = row[start + i]
                    total += cell if bits >> i & np.uint64(1) else 0.0
            sums[term] += total
    return sums
