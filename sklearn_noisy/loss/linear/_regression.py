"""The expected squared and absolute shift of a linear score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sklearn_noisy.loss._base import ROUNDING, Estimate, Query, bounded, chunks, common_unit, exact
from sklearn_noisy.loss._enumeration import MAX_LINEAR_BITS, EnumeratedLinear
from sklearn_noisy.loss._rows import BitRows

# The growth of the nodes' spacing from one to the next, and the relative error of |u| with it.
_FINE, _ROUGH = (0.015, 4.5e-4), (0.12, 8e-3)
_FINE_COST = 4  # times that of the rough nodes
_MAX_LATTICE_NODES = 2**12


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
        return exact(bias**2 + np.maximum(variance, 0), gradient, query)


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
        if np.count_nonzero(self.weights) <= MAX_LINEAR_BITS:
            return self._enumerated.cost
        return 5e5 + 5e3 * (self.rows.n_bits + self.rows.n_rows) + 50.0 * self.rows.n_ones

    @cached_property
    def _enumerated(self) -> EnumeratedLinear:
        return EnumeratedLinear(self.weights, self.rows, np.flatnonzero(self.weights))

    def __call__(self, query: Query) -> Estimate:
        if np.count_nonzero(self.weights) <= MAX_LINEAR_BITS:
            return self._enumerated(query)
        noisy = np.flatnonzero((self.weights != 0) & query.rates.any(axis=0))
        if len(noisy) > MAX_LINEAR_BITS:
            return self._integrate(query)
        estimate = EnumeratedLinear(self.weights, self.rows, noisy)(query)
        if query.gradient:  # The bits that never flip have slopes too.
            return estimate._replace(gradient=self._integrate(query).gradient)
        return estimate

    def _integrate(self, query: Query) -> Estimate:
        sizes, rates = np.abs(self.weights), query.rates.max(axis=0)
        # By Bernstein's inequality, a shift beyond this has a chance below exp(-36).
        drift = np.abs(self.rows.sum_by_state(query.rates * [self.weights, -self.weights])).max()
        reach = min(sizes.sum(), drift + np.sqrt(72 * rates @ sizes**2) + 25 * sizes.max())
        unit = common_unit(self.weights, max_total=1e6)
        is_rough = query.rough or _FINE_COST * self.cost > self.budget
        if unit and not is_rough and reach / unit / 2 < _MAX_LATTICE_NODES:
            count = int(reach / unit / 2) + 1
            nodes = np.pi / unit * (np.arange(count) + 0.5) / count
            coefficients = unit / count / 2 / np.sin(nodes * unit / 2) ** 2
            return exact(*self._sum(nodes, coefficients, query), query)

        growth, tolerance = _ROUGH if is_rough else _FINE
        log_stay = np.log1p(-query.rates) * (sizes > 0)
        moved = np.abs(np.expm1(self.rows.sum_by_state(log_stay)))
        scale = np.pi / reach / growth
        samples, gradient = np.zeros(self.rows.n_rows), np.zeros_like(query.rates)
        # Without noise every value is 0 at once, but the gradient still needs high frequencies.
        coarsest = tolerance * sizes.mean() * 4 if query.gradient and not moved.any() else np.inf
        for block in chunks(int(80 / growth), 32):
            steps = growth * (np.arange(block.start, block.stop) + 0.5)
            nodes, spacings = scale * np.sinh(steps), scale * growth * np.cosh(steps)
            values, slopes = self._sum(nodes, 2 / np.pi * spacings / nodes**2, query)
            samples += values
            gradient += slopes
            # The number of blocks is not known beforehand, but it is about ten.
            query.progress(query.row_weights.sum() * 0.15 * 0.85 ** (block.start / 32))
            # Beyond the last node, 1 - cos(w u) averages 1 for every u but 0, give or take 1.
            remainder = 2 / np.pi / (scale * np.sinh(growth * block.stop))
            room = tolerance * samples + 1e-300 - remainder * moved
            if query.mean_only:
                room = query.row_weights @ room
            if np.all(room >= 0) and remainder <= coarsest:
                break
        no_flip_slopes = self.rows.gather_by_state(query.row_weights * (1 - moved)) / (
            1 - query.rates
        )
        gradient += remainder * no_flip_slopes * (sizes > 0)
        samples += remainder * moved
        error = (tolerance + ROUNDING) * samples + remainder * moved
        return bounded(samples, error, gradient, query, "fourier")

    def _sum(
        self, nodes: np.ndarray, coefficients: np.ndarray, query: Query
    ) -> tuple[np.ndarray, np.ndarray]:
        """``E[(1 - cos(nodes * shift)) @ coefficients]`` and its gradient, without cancellation."""
        samples, gradient = np.zeros(self.rows.n_rows), np.zeros_like(query.rates)
        rates, signs = query.rates[..., None], np.array([1, -1])[:, None, None]
        for block in chunks(len(nodes), min(32, 2**19 // self.rows.n_bits)):
            versines, sines = _versines_and_sines(np.outer(self.weights, nodes[block] / 2))
            sines = signs * sines
            # The log of each bit's factor of the characteristic function, by [state, bit, part].
            shrinkage = np.maximum(-2 * rates * (1 - rates) * versines, 1e-16 - 1)
            angles = np.arctan2(rates * sines, 1 - rates * versines)
            logs = np.stack([np.log1p(shrinkage) / 2, angles], axis=2)
            for part in chunks(self.rows.n_rows, max(2**10, 2 * self.rows.n_bits)):
                rows = self.rows.take(part)
                log_modulus, phase = rows.sum_by_state(logs).transpose(1, 0, 2)
                modulus = np.exp(log_modulus := np.minimum(log_modulus, 0))
                row_versines, row_sines = _versines_and_sines(phase / 2)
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
