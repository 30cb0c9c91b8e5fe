"""The chance that a class is not the one with the highest of several linear scores.

The chance that one rival beats the class is a two-class problem. Their sum counts an outcome once
for every rival that wins in it, so each rival's chance is scaled by the mean of 1 / (winners) over
the outcomes that it wins (Karp and Luby's estimator). Only that mean, which is between
1 / (n_classes - 1) and 1, is sampled, and under a tilt: rare changes lose no precision.

Sampling the scores is quicker, and more precise for all but rare changes. So it is used where there
would be too many two-class problems, and for a mean whenever it is precise enough.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import Estimate, Query
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._flips import FlipSource, draw_flips
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss.linear._score_sampling import (
    DRAWS_FACTOR,
    sample_scores,
    score_sampling_cost,
)
from sklearn_noisy.loss.linear._shift import Shift
from sklearn_noisy.loss.linear._two_classes import SignChange, sign_change_cost

# A mean from sampled scores is kept if its error is at most this part of it. Pairs do no better.
_SAMPLED_TOLERANCE = 0.01
# The error of the sampled overlap is this many standard errors.
_STANDARD_ERRORS = 4.0
# If no overlap is seen in n effective draws, its fraction is taken to be below this / n.
_UNSEEN = 7.0
# A row whose rivals' chances add up to less than this times the largest has no overlap to sample.
_NO_OVERLAP = 1.001
# Short calls of the kernel keep Ctrl-C working.
_ROWS_A_CALL = 256
# Rows with more flips than this get fewer draws in proportion.
_FLIPS_AT_FULL_DRAWS = 32
# A rough query takes this part of the draws, and goes by pairs only up to these nanoseconds.
_ROUGH_DRAWS, _ROUGH_BUDGET = 1 / 16, 1e8


class _Pair(NamedTuple):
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
    effort: Effort

    @property
    def cost(self) -> float:
        if self._pairwise_cost <= min(self.effort.budget, _ROUGH_BUDGET):
            return self._pairwise_cost
        return score_sampling_cost(self.rows, self.weights.shape[1], self.effort)

    @cached_property
    def _pairwise_cost(self) -> float:
        (n_bits, n_classes), ones = self.weights.shape, self.rows.stop - self.rows.start
        groups = zip(np.bincount(self.references), np.bincount(self.references, ones), strict=True)
        one_rival = sum(sign_change_cost(n_bits, *group) for group in groups if group[0])
        return 2 * (n_classes - 1) * one_rival + 5e4 * self.rows.n_rows

    @cached_property
    def _pairs(self) -> list[_Pair]:
        pairs = []
        for own in np.unique(self.references).tolist():
            members = np.flatnonzero(self.references == own)
            for rival in np.delete(np.arange(self.weights.shape[1]), own).tolist():
                weights = self.weights[:, rival] - self.weights[:, own]
                effort = self.effort.part(len(members) / self.leads.size / 2)
                rows, scores = self.rows.take(members), self.leads[members, rival]
                change = SignChange(weights, rows, scores, effort)
                pairs.append(_Pair(members, own, rival, change))
        return pairs

    def __call__(self, query: Query) -> Estimate:
        cases = self.weights, self.rows, self.leads, self.references
        if self._pairwise_cost > min(self.effort.budget, _ROUGH_BUDGET if query.rough else np.inf):
            return sample_scores(*cases, query, self.effort)
        if query.mean_only:  # This attempt may be in vain, so it gets no extra draws.
            effort = self.effort._replace(n_draws=math.ceil(self.effort.n_draws / DRAWS_FACTOR))
            drawn = sample_scores(*cases, query.quietly(), effort)
            if drawn.mean_error <= _SAMPLED_TOLERANCE * (query.row_weights @ drawn.samples):
                return drawn
        return self._by_pairs(query)

    def _by_pairs(self, query: Query) -> Estimate:
        wins, win_errors = self._wins(query)
        lower, total = wins.max(axis=1), wins.sum(axis=1)
        upper = np.minimum(total, 1)

        # A row's draws are divided among its rivals by their chances.
        rng, has_overlap = np.random.default_rng(self.effort.seed), upper > _NO_OVERLAP * lower
        n_draws = self.effort.n_draws * (_ROUGH_DRAWS if query.rough else 1) * has_overlap
        draws = wins * (n_draws / np.maximum(total, 1e-300))[:, None]
        scales, noise, unseen = np.zeros((3, *wins.shape))
        for pair in self._pairs:
            at = pair.members, pair.rival
            scales[at], noise[at], unseen[at] = self._scales(pair, query, wins[at], draws[at], rng)

        samples = np.clip((wins * scales).sum(axis=1), lower, upper)
        error = _STANDARD_ERRORS * np.linalg.norm(wins * noise, axis=1)
        error += np.linalg.norm(wins * unseen, axis=1)
        error = np.minimum(error, np.maximum(samples - lower, upper - samples))
        gradient = np.zeros_like(query.rates)
        for members, _, rival, change in self._pairs if query.gradient else ():
            # The scales are held fixed: they move much less with the rates than the chances do.
            row_weights = query.row_weights[members] * scales[members, rival]
            gradient += change(query.quietly(row_weights=row_weights, rough=True)).gradient
        # The sampling errors of the rows are independent.
        bias = win_errors.sum(axis=1)
        mean_error = float(np.linalg.norm(query.row_weights * error) + query.row_weights @ bias)
        return Estimate(samples, error + bias, mean_error, gradient, "pairwise")

    def _wins(self, query: Query) -> tuple[np.ndarray, np.ndarray]:
        """The chance that each rival beats each row's class, and its error."""
        wins, errors = np.zeros((2, *self.leads.shape))
        for members, _, rival, change in self._pairs:
            estimate = change(query.quietly(row_weights=query.row_weights[members], gradient=False))
            is_ahead = self.leads[members, rival] > 0
            wins[members, rival] = np.where(is_ahead, 1 - estimate.samples, estimate.samples)
            errors[members, rival] = estimate.error
            query.progress(query.row_weights[members].sum() / (self.leads.shape[1] - 1))
        return wins, errors

    def _scales(
        self,
        pair: _Pair,
        query: Query,
        wins: np.ndarray,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of 1 / winners where the rival wins, its standard error, and its unseen part."""
        mass, scaled, squared_mass, first, second = self._sample(pair, query, wins, draws, rng).T
        has_hits = squared_mass > 1e-200
        missed = np.maximum(1 - mass, 0)  # The draws should account for the rival's whole chance.
        mass = np.where(has_hits, mass, 1)
        scales = np.where(has_hits, scaled / mass, 1)
        variances = np.maximum(second - 2 * scales * first + scales**2 * squared_mass, 0) / mass**2
        unseen = np.minimum(np.maximum(_UNSEEN * squared_mass / mass**2, missed), 1)
        return scales, np.sqrt(variances), unseen * (1 - 1 / (self.weights.shape[1] - 1))

    def _sample(
        self,
        pair: _Pair,
        query: Query,
        wins: np.ndarray,
        draws: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The sums of ``_count_winners`` for each row of the pair."""
        sums, wanted = np.zeros((len(draws), 5)), np.flatnonzero(draws >= 1)
        if not len(wanted):
            return sums
        weights, members = self.weights - self.weights[:, [pair.own]], pair.members[wanted]
        shift, thetas = Shift(weights[:, pair.rival], query.rates), np.zeros(len(wanted))
        if shift.weights.any():
            bounds = shift.log_bounds(self.rows.take(members), -self.leads[members, pair.rival])
            thetas = shift.thetas[bounds.argmin(axis=1)] * (bounds.min(axis=1) < 0)
        for theta in np.unique(thetas):
            alike = wanted[thetas == theta]
            for part in chunks(len(alike), _ROWS_A_CALL):
                places = alike[part]
                rows, leads = self.rows.take(pair.members[places]), self.leads[pair.members[places]]
                proposals = _proposals(shift, theta, rows)
                load = max(1, proposals[0].source.hazards[-1] / _FLIPS_AT_FULL_DRAWS)
                counts = np.ceil(draws[places] / load / len(proposals)).astype(int)
                model = weights, leads, pair.rival, np.log(wins[places])
                sums[places] = _count_winners(proposals, rows, model, counts, rng)
        return sums


def _proposals(shift: Shift, theta: float, rows: BitRows) -> tuple[_Proposal, _Proposal]:
    """The tilt, which favours the heaviest bits, and a weaker one that has as many flips."""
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
    proposals: tuple, rows: BitRows, model: tuple, n_draws: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Per row, the sums of w, w f, w^2, w^2 f and w^2 f^2 over the draws that the rival wins.

    f is 1 / (rivals that win). w undoes the mixture of the proposals, and adds up to about 1.
    ``model`` holds the weights of the leads, each row's leads, the rival, and its log chances.
    """
    weights, leads, rival, log_wins = model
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
