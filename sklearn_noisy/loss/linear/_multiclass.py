"""The chance that a class is not the one with the highest of several linear scores.

The chance that one rival beats the class is a two-class problem. Their sum counts an outcome once
for every rival that wins in it, so each rival's chance is scaled by the mean of 1 / (winners) over
the outcomes that it wins (Karp and Luby's estimator). Only that mean, which is between
1 / (n_classes - 1) and 1, is sampled, and under a tilt: rare changes lose no precision.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query, chunks
from sklearn_noisy.loss._flips import FlipSource, draw_flips
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._shift import Shift
from sklearn_noisy.loss.linear._sign import SignChange

_STANDARD_ERRORS = 4.0
# With no overlap in n effective draws, its share is taken to be below this / n.
_UNSEEN = 7.0
# Rows with more flips than this get fewer draws in proportion.
_FLIPS_AT_FULL_DRAWS = 32


class _Duel(NamedTuple):
    """One rival against one class, on the rows that refer to that class."""

    members: np.ndarray
    own: int
    rival: int
    change: SignChange


class _Proposal(NamedTuple):
    """Flips, reweighted by ``exp(theta * shift + log_boost * flips - log_scale)``."""

    source: FlipSource
    theta: float
    log_boost: float
    log_scales: np.ndarray


@dataclass
class ArgmaxChange:
    """P(the highest score is not that of the row's reference class).

    ``weights`` has shape (n_bits, n_classes). ``leads[row, c]`` is the score of class c minus that
    of the reference class. It is never 0 for a rival: the caller breaks ties.
    """

    weights: np.ndarray
    rows: BitRows
    leads: np.ndarray
    references: np.ndarray
    n_draws: int
    seed: int

    @property
    def cost(self) -> float:
        return 2 * sum(duel.change.cost for duel in self._duels) + 5e4 * self.rows.n_rows

    @cached_property
    def _duels(self) -> list[_Duel]:
        duels = []
        for own in np.unique(self.references).tolist():
            members = np.flatnonzero(self.references == own)
            for rival in np.delete(np.arange(self.weights.shape[1]), own).tolist():
                weights = self.weights[:, rival] - self.weights[:, own]
                change = SignChange(weights, self.rows.take(members), self.leads[members, rival])
                duels.append(_Duel(members, own, rival, change))
        return duels

    def __call__(self, query: Query) -> Estimate:
        wins, win_errors = np.zeros((2, *self.leads.shape))
        for members, _, rival, change in self._duels:
            estimate = change(
                query._replace(row_weights=query.row_weights[members], gradient=False)
            )
            is_ahead = self.leads[members, rival] > 0
            wins[members, rival] = np.where(is_ahead, 1 - estimate.samples, estimate.samples)
            win_errors[members, rival] = estimate.error
        lower, total = wins.max(axis=1), wins.sum(axis=1)
        upper = np.minimum(total, 1)

        rng = np.random.default_rng(self.seed)
        n_draws = self.n_draws / (16 if query.rough else 1) * (upper > 1.001 * lower)
        draws = wins * (n_draws / np.maximum(total, 1e-300))[:, None]
        scales, noise, unseen = np.zeros((3, *wins.shape))
        for duel in self._duels:
            cells = duel.members, duel.rival
            scales[cells], noise[cells], unseen[cells] = self._scales(
                duel, query, wins[cells], draws[cells], rng
            )

        samples = np.clip((wins * scales).sum(axis=1), lower, upper)
        error = _STANDARD_ERRORS * np.linalg.norm(wins * noise, axis=1) + np.linalg.norm(
            wins * unseen, axis=1
        )
        error = np.minimum(error, np.maximum(samples - lower, upper - samples))
        gradient = np.zeros_like(query.rates)
        for members, _, rival, change in self._duels if query.gradient else ():
            # The scales are held fixed: they move much less with the rates than the chances do.
            row_weights = query.row_weights[members] * scales[members, rival]
            gradient += change(query._replace(row_weights=row_weights, rough=True)).gradient
        return Estimate(samples, error + win_errors.sum(axis=1), gradient, "pairwise")

    def _scales(
        self,
        duel: _Duel,
        query: Query,
        wins: np.ndarray,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of 1 / winners where the rival wins, its standard error, and what may hide."""
        mass, scaled, squared_mass, first, second = self._sample(duel, query, wins, draws, rng).T
        has_hits = squared_mass > 1e-200
        missed = np.maximum(1 - mass, 0)  # The draws should account for the rival's whole chance.
        mass = np.where(has_hits, mass, 1)
        scales = np.where(has_hits, scaled / mass, 1)
        variances = np.maximum(second - 2 * scales * first + scales**2 * squared_mass, 0) / mass**2
        unseen = np.minimum(np.maximum(_UNSEEN * squared_mass / mass**2, missed), 1)
        return scales, np.sqrt(variances), unseen * (1 - 1 / (self.weights.shape[1] - 1))

    def _sample(
        self,
        duel: _Duel,
        query: Query,
        wins: np.ndarray,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The sums of ``_count_winners`` for each row of the duel."""
        sums, wanted = np.zeros((len(draws), 5)), np.flatnonzero(draws >= 1)
        if not len(wanted):
            return sums
        weights, members = self.weights - self.weights[:, [duel.own]], duel.members[wanted]
        shift, thetas = Shift(weights[:, duel.rival], query.rates), np.zeros(len(wanted))
        if shift.weights.any():
            bounds = shift.log_bounds(self.rows.take(members), -self.leads[members, duel.rival])
            thetas = shift.thetas[bounds.argmin(axis=1)] * (bounds.min(axis=1) < 0)
        for theta in np.unique(thetas):
            alike = wanted[thetas == theta]
            for part in chunks(len(alike), 256):  # Short calls keep Ctrl-C working.
                places = alike[part]
                rows, leads = self.rows.take(duel.members[places]), self.leads[duel.members[places]]
                proposals = _proposals(shift, theta, rows)
                load = max(1, proposals[0].source.hazards[-1] / _FLIPS_AT_FULL_DRAWS)
                counts = np.ceil(draws[places] / load / len(proposals)).astype(int)
                contest = weights, leads, duel.rival, np.log(wins[places])
                sums[places] = _count_winners(proposals, rows, contest, counts, rng)
        return sums


def _proposals(shift: Shift, theta: float, rows: BitRows) -> tuple[_Proposal, _Proposal]:
    """The tilt, which favours the heaviest bits, and a flatter law with as many flips."""
    tilts = [shift.tilt(theta)]
    n_flips = [tilt.flip.sum() for tilt in (tilts[0], shift.tilt(theta / 4))]
    log_boost = np.log(max(n_flips[0], 1) / max(n_flips[1], 1e-300)).clip(0)
    tilts.append(shift.tilt(theta / 4, log_boost))
    first, second = (
        _Proposal(
            FlipSource.from_rates(tilt.flip), tilt.theta, boost, rows.sum_by_state(tilt.log_scale)
        )
        for tilt, boost in zip(tilts, (0.0, log_boost), strict=True)
    )
    return first, second


@kernel
def _count_winners(
    proposals: tuple, rows: BitRows, contest: tuple, n_draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Per row, the sums of w, w f, w^2, w^2 f and w^2 f^2 over the draws that the rival wins.

    f is 1 / (rivals that win). w undoes the mixture of the proposals, and adds up to about 1.
    """
    weights, leads, rival, log_wins = contest
    sums, noisy = np.zeros((len(leads), 5)), np.empty(leads.shape[1])
    states, flips = np.zeros(rows.n_bits, np.uint8), np.empty(rows.n_bits, np.int32)
    for row in range(len(leads)):
        ones = rows.ones[rows.start[row] : rows.stop[row]]
        states[ones] = 1
        needs_flip = leads[row, rival] < 0
        for proposal in proposals:
            for _ in range(n_draws[row]):
                for c in range(len(noisy)):
                    noisy[c] = leads[row, c]
                n_flips = draw_flips(proposal.source, states, needs_flip, rng, flips)
                for at in range(n_flips):
                    for c in range(len(noisy)):
                        noisy[c] += (1.0 - 2 * states[flips[at]]) * weights[flips[at], c]
                if noisy[rival] <= 0:
                    continue
                winners, density, shift = 0, 0.0, noisy[rival] - leads[row, rival]
                for c in range(len(noisy)):
                    winners += noisy[c] > 0
                for each in proposals:
                    log_ratio = each.theta * shift + each.log_boost * n_flips - each.log_scales[row]
                    activity = -np.expm1(-each.source.hazards[-1]) if needs_flip else 1.0
                    density += np.exp(log_ratio + log_wins[row]) / activity
                w, f = 1 / (density * n_draws[row]), 1 / winners
                for k, term in enumerate((w, w * f, w * w, w * w * f, w * w * f * f)):
                    sums[row, k] += term
        states[ones] = 0
    return sums
