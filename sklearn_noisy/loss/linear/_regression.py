"""The expected squared and absolute shift of a linear score."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy.loss._base import ROUNDING, Estimate, Query, exact_estimate
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._few_bits import MAX_ENUMERATED_BITS, EnumeratedLinear
from sklearn_noisy.loss.linear._weights import common_unit


class _Nodes(NamedTuple):
    """A rule of integration, whose nodes are the sinh of evenly spaced numbers."""

    growth: float
    """The distance between those numbers."""
    error: float
    """The relative error of ``|u|`` by this rule, for any u."""

    def place(self, scale: float, block: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some of the nodes, and their coefficients."""
        steps = self.growth * (np.arange(block.start, block.stop) + 0.5)
        nodes, spacings = scale * np.sinh(steps), scale * self.growth * np.cosh(steps)
        return nodes, 2 / np.pi * spacings / nodes**2

    def rest(self, scale: float, count: int) -> float:
        """The sum of the coefficients beyond so many nodes."""
        return 2 / np.pi / (scale * np.sinh(self.growth * count))


_FINE, _ROUGH = _Nodes(0.015, 4.5e-4), _Nodes(0.12, 8e-3)
# The fine rule takes this many times as long as the rough one.
_FINE_COST = 4
# The nodes end after exp(this) times the lowest frequency, should they never meet their error.
_LOG_RANGE = 80
# From this chance of a flip on, a bound on the characteristic function saves more than it costs.
_MANY_FLIPS = 0.8
# That bound goes on until the rest is about one part in this many of the error.
_BOUNDED_RANGE = 4
# Whole weights get the exact rule if that has at most this many nodes.
_MAX_EXACT_NODES = 2**12
# Nodes that are summed at once: at most this many, and this many pairs of a bit and a node.
_BLOCK_NODES, _BLOCK_ENTRIES = 32, 2**19


@dataclass
class SquaredShift:
    """E[(residual + shift)^2], in closed form."""

    weights: np.ndarray
    rows: BitRows
    residuals: np.ndarray

    @property
    def cost(self) -> float:
        return 1e5 + 5.0 * self.rows.n_ones

    def __call__(self, query: Query) -> Estimate:
        rates, pushes = query.rates, np.stack([self.weights, -self.weights])
        moments = np.stack([rates * pushes, rates * (1 - rates) * pushes**2], axis=-1)
        drift, variance = self.rows.sum_by_state(moments).T
        bias = self.residuals + drift
        held = self.rows.gather_by_state(
            np.column_stack([query.row_weights * bias, query.row_weights])
        )
        gradient = 2 * pushes * held[..., 0] + (1 - 2 * rates) * pushes**2 * held[..., 1]
        return exact_estimate(bias**2 + np.maximum(variance, 0), gradient, query)


@dataclass
class AbsoluteShift:
    """E|shift|.

    ``|u| = (2 / pi) * integral over w > 0 of (1 - cos(w u)) / w^2``. Nodes whose spacing grows with
    w give the same small relative error for every u, so the error of the expectation is bounded
    whatever the weights and rates are.
    """

    weights: np.ndarray
    rows: BitRows
    budget: float = np.inf
    """In nanoseconds. If the fine nodes would take longer, the rough ones are used."""

    @property
    def cost(self) -> float:
        if np.count_nonzero(self.weights) <= MAX_ENUMERATED_BITS:
            return self._enumerated.cost
        return 5e5 + 5e3 * (self.rows.n_bits + self.rows.n_rows) + 50.0 * self.rows.n_ones

    @cached_property
    def _enumerated(self) -> EnumeratedLinear:
        return EnumeratedLinear(self.weights, self.rows, np.flatnonzero(self.weights))

    def __call__(self, query: Query) -> Estimate:
        if np.count_nonzero(self.weights) <= MAX_ENUMERATED_BITS:
            return self._enumerated(query)
        noisy = np.flatnonzero((self.weights != 0) & query.rates.any(axis=0))
        if len(noisy) > MAX_ENUMERATED_BITS:
            return self._integrate(query)
        estimate = EnumeratedLinear(self.weights, self.rows, noisy)(query)
        if query.gradient:  # The bits that never flip have slopes too.
            return estimate._replace(gradient=self._integrate(query).gradient)
        return estimate

    def _integrate(self, query: Query) -> Estimate:
        sizes, rates = np.abs(self.weights), query.rates.max(axis=0)
        # By Bernstein's inequality, a shift beyond `reach` has a chance below exp(-36).
        drift = np.abs(self.rows.sum_by_state(query.rates * [self.weights, -self.weights])).max()
        reach = min(sizes.sum(), drift + np.sqrt(72 * rates @ sizes**2) + 25 * sizes.max())
        if query.rough or _FINE_COST * self.cost > self.budget:
            return self._integrate_outwards(_ROUGH, reach, query)
        unit = common_unit(self.weights)
        if not unit or reach / unit / 2 >= _MAX_EXACT_NODES:
            return self._integrate_outwards(_FINE, reach, query)
        # The shift is a multiple of the unit, so the integrand is periodic and a finite sum exact.
        count = int(reach / unit / 2) + 1
        nodes = np.pi / unit * (np.arange(count) + 0.5) / count
        coefficients = unit / count / 2 / np.sin(nodes * unit / 2) ** 2
        return exact_estimate(*self._sum(nodes, coefficients, query), query)

    def _integrate_outwards(self, rule: _Nodes, reach: float, query: Query) -> Estimate:
        """Add ever higher frequencies, until the rest of the integral is known well enough."""
        sizes, scale = np.abs(self.weights), np.pi / reach / rule.growth
        any_flip = np.abs(np.expm1(self.rows.sum_by_state(np.log1p(-query.rates) * (sizes > 0))))
        samples, gradient = np.zeros(self.rows.n_rows), np.zeros_like(query.rates)
        # Without noise every value is 0 at once, but the gradient still needs high frequencies.
        is_still = query.gradient and not any_flip.any()
        largest_rest = 4 * rule.error * sizes.mean() if is_still else np.inf
        has_many_flips = any_flip.min() > _MANY_FLIPS
        moduli = self._bound_moduli(rule, scale, query) if has_many_flips else np.empty(0)
        for count, block in enumerate(chunks(int(_LOG_RANGE / rule.growth), _BLOCK_NODES)):
            values, slopes = self._sum(*rule.place(scale, block), query)
            samples += values
            gradient += slopes
            # The number of blocks is not known beforehand, but it is about ten.
            query.progress(query.row_weights.sum() * 0.15 * 0.85**count)
            # Beyond the last node, 1 - cos(w u) averages 1 for every u but 0, give or take 1.
            rest = rule.rest(scale, block.stop)
            doubt = rest * any_flip
            if block.stop < len(moduli):
                doubt = np.minimum(doubt, moduli[block.stop] + rest * (1 - any_flip))
            room = rule.error * samples + 1e-300 - doubt
            room = query.row_weights @ room if query.mean_only else room
            if np.all(room >= 0) and rest <= largest_rest:
                break
        no_flip = self.rows.gather_by_state(query.row_weights * (1 - any_flip))
        gradient += rest * no_flip / (1 - query.rates) * (sizes > 0)
        samples += rest * any_flip
        error = (rule.error + ROUNDING) * samples + doubt
        return Estimate(samples, error, float(query.row_weights @ error), gradient, "fourier")

    def _bound_moduli(self, rule: _Nodes, scale: float, query: Query) -> np.ndarray:
        """From each node on, the integral of a bound on every row's characteristic function.

        With many flips a row that function is small, so the sum over the rows can end early.
        """
        variances = (query.rates * (1 - query.rates)).min(axis=0)
        spread = np.sqrt(query.rates.max(axis=0) @ self.weights**2)
        count = int(np.arcsinh(_BOUNDED_RANGE / rule.error / spread / scale) / rule.growth) + 1
        nodes, coefficients = rule.place(scale, slice(0, count))
        for block in chunks(count, _BLOCK_ENTRIES // self.rows.n_bits):
            versines, _ = _versines_and_sines(np.outer(self.weights, nodes[block] / 2))
            coefficients[block] *= np.exp(-variances @ versines)
        return coefficients[::-1].cumsum()[::-1] + rule.rest(scale, count)

    def _sum(
        self, nodes: np.ndarray, coefficients: np.ndarray, query: Query
    ) -> tuple[np.ndarray, np.ndarray]:
        """``E[(1 - cos(nodes * shift)) @ coefficients]`` and its gradient, without cancellation."""
        samples, gradient = np.zeros(self.rows.n_rows), np.zeros_like(query.rates)
        rates, signs = query.rates[..., None], np.array([1, -1])[:, None, None]
        is_symmetric = np.array_equal(*query.rates)  # Then all rows have the same modulus.
        for block in chunks(len(nodes), min(_BLOCK_NODES, _BLOCK_ENTRIES // self.rows.n_bits)):
            versines, sines = _versines_and_sines(np.outer(self.weights, nodes[block] / 2))
            sines = signs * sines
            # The log of each bit's factor of the characteristic function, by [state, bit, part].
            shrinkage = np.maximum(-2 * rates * (1 - rates) * versines, 1e-16 - 1)
            angles = np.arctan2(rates * sines, 1 - rates * versines)
            logs = np.log1p(shrinkage) / 2
            shared = logs[0].sum(axis=0)
            for part in chunks(self.rows.n_rows, max(2**10, 2 * self.rows.n_bits)):
                rows = self.rows.take(part)
                log_modulus = shared if is_symmetric else rows.sum_by_state(logs)
                modulus = np.exp(log_modulus := np.minimum(log_modulus, 0))
                row_versines, row_sines = _versines_and_sines(rows.sum_by_state(angles) / 2)
                deficits = modulus * row_versines - np.expm1(log_modulus)
                samples[part] += deficits @ coefficients[block]
                if query.gradient:
                    spectrum = np.stack([1 - deficits, modulus * row_sines], axis=1)
                    held = rows.gather_by_state(spectrum * query.row_weights[part, None, None])
                    # The derivative of a bit's log factor is (wave - 1) / factor.
                    slopes = held[:, :, 1] * sines - held[:, :, 0] * versines * (2 * rates - 1)
                    gradient += slopes / (1 + shrinkage) @ coefficients[block]
        return samples, gradient


def _versines_and_sines(half_angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``1 - cos`` and ``sin`` of twice the angles. One tangent is faster than either."""
    tangents = np.tan(half_angles)
    sines = 2 * tangents / (1 + tangents**2)
    return sines * tangents, sines
