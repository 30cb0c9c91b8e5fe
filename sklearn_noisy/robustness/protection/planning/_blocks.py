"""The search for the BCH blocks that minimise the surrogate loss.

The bits are ranked by the harm that they do, and the ranking is cut into segments. Each segment is
left bare, repeated, or put into equal blocks of some strength. Each such *choice* costs extra bits
and leaves a hazard (see `_surrogate`). Near a given total hazard the loss is linear in it, and then
the best choices for every budget are a knapsack problem, which a dynamic program solves.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from sklearn_noisy._jit import kernel
from sklearn_noisy.robustness._rates import residual_rate
from sklearn_noisy.robustness.protection.codes import (
    MAX_LENGTH,
    PRIMITIVE_POLYNOMIALS,
    Block,
    Layout,
    count_checks,
)
from sklearn_noisy.robustness.protection.planning._surrogate import Surrogate

# The first cuts, and the steps in which a larger budget is counted. Time grows with both.
_N_CUTS, _N_STEPS = 16, 512
# Strengths are tried in steps of this factor, which skips none below about 17.
_STRENGTH_GROWTH = 1.06
# The numbers of copies that a segment may get.
_COPIES = (3, 5, 7, 9)
# A segment may be shared evenly among this many blocks, or among as many as its length needs.
_MAX_BLOCKS = 16
# A block that fails more often than this is not worth its check bits.
_MAX_FAILURE = 0.7


class _Codes(NamedTuple):
    """The BCH codes that are tried."""

    strength: np.ndarray
    n_checks: np.ndarray
    capacity: np.ndarray
    """The most data bits."""
    degree: np.ndarray


class _Choices(NamedTuple):
    """Ways to protect the ranks from ``cuts[start]`` up to ``cuts[stop]``, sorted by ``start``."""

    start: np.ndarray
    stop: np.ndarray
    copies: np.ndarray
    n_blocks: np.ndarray
    strength: np.ndarray
    extra_bits: np.ndarray
    hazard: np.ndarray


class Solution(NamedTuple):
    """The best choices among some cuts, for each of ``budgets``."""

    cuts: np.ndarray
    choices: _Choices
    picks: np.ndarray
    """Shape (n_segments, n_budgets): numbers of choices, padded with -1."""
    budgets: np.ndarray
    hazards: np.ndarray
    losses: np.ndarray


class BlockSearch:
    """Searches for blocks, and with ``may_repeat`` for copies beside them.

    ``rates`` and ``frequencies`` tell how often each bit's 0 and 1 flip, and how often they occur.
    """

    def __init__(
        self, surrogate: Surrogate, rates: np.ndarray, frequencies: np.ndarray, may_repeat: bool
    ) -> None:
        self._surrogate, self._rates = surrogate, rates
        self._copies = (1, *_COPIES) if may_repeat else (1,)
        harms = surrogate.sizes * surrogate.effective(rates)
        self._ranking = np.argsort(-harms, kind="stable")[: max(np.count_nonzero(harms), 1)]
        self._harms = harms[self._ranking]
        self._mean_rates = (frequencies * rates).sum(axis=0)[self._ranking]

    def solve(self, budget: int) -> tuple[Layout, Solution]:
        """The best layout found, and a slightly coarser solution for all smaller budgets."""
        cuts = self._first_cuts(budget)
        choices = self._choices(cuts, budget)
        coarse = self._optimise(cuts, choices, budget, np.zeros_like(self._surrogate.weights))
        again = self._optimise(cuts, choices, budget, coarse.hazards[-1])
        coarse = best = min(coarse, again, key=lambda each: each.losses[-1])
        distance = len(self._ranking) / _N_CUTS
        while distance > 1:  # Move the cuts that are in use by ever smaller distances.
            distance = np.ceil(distance / 3)
            picks = best.picks[:, -1]
            used = best.cuts[best.choices.start[picks[picks >= 0]]]
            nearby = np.clip(np.add.outer(used, [-distance, 0, distance]), 0, cuts[-1])
            finer = np.union1d(nearby.astype(int), cuts[-1])
            trial = self._optimise(finer, self._choices(finer, budget), budget, best.hazards[-1])
            best = min(best, trial, key=lambda each: each.losses[-1])
        return self._strengthen(self.layout(best, -1), budget), coarse

    def layout(self, solution: Solution, step: int) -> Layout:
        """The layout for ``solution.budgets[step]``."""
        copies, blocks, choices = np.ones(self._rates.shape[1], int), [], solution.choices
        picks = solution.picks[::-1, step]
        for pick in picks[picks >= 0]:
            start, stop = solution.cuts[[choices.start[pick], choices.stop[pick]]]
            bits = np.sort(self._ranking[start:stop])
            copies[bits] = choices.copies[pick]
            if n_blocks := choices.n_blocks[pick]:
                strength = int(choices.strength[pick])
                blocks += [Block(part, strength) for part in np.array_split(bits, n_blocks)]
        return Layout(copies, tuple(blocks))

    def _strengthen(self, layout: Layout, budget: int) -> Layout:
        """Spend what the coarse steps of strength have left, on the blocks that lose most."""
        rates, sizes = self._rates.mean(axis=0), self._surrogate.sizes

        def loss(block: Block) -> float:
            failure = special.bdtrc(block.strength, block.code.length, rates[block.bits].mean())
            return failure * np.linalg.norm(sizes[block.bits])

        blocks, spare = list(layout.blocks), budget - layout.extra_bits
        losses = np.array([*map(loss, blocks)])
        while losses.any():
            bits, strength = block = blocks[worst := losses.argmax()]
            strongest = _highest_strength(len(bits), block.code.n_checks + spare)
            if strongest > strength:
                blocks[worst] = Block(bits, strength + 1)
                spare -= blocks[worst].code.n_checks - block.code.n_checks
            losses[worst] = loss(blocks[worst]) if strongest > strength else 0
        return Layout(layout.copies, tuple(blocks))

    def _first_cuts(self, budget: int) -> np.ndarray:
        """Cut at even steps of rank and harm, and where a code for the whole budget is full."""
        n_ranks = len(self._ranking)
        harms = np.append(0, self._harms.cumsum()) / (self._harms.sum() or 1)
        progress = 2 * np.linspace(0, 1, n_ranks + 1) + harms
        cuts = np.searchsorted(progress, np.linspace(0, 3, _N_CUTS + 1))
        codes = _list_codes()
        full = [
            codes.capacity[(codes.degree == m) & (codes.n_checks <= budget)].min(initial=n_ranks)
            for m in PRIMITIVE_POLYNOMIALS
        ]
        return np.unique(np.minimum([*cuts, *full, n_ranks], n_ranks))

    @cached_property
    def _tail_hazards(self) -> dict[int, np.ndarray]:
        """For each number of copies, the hazard of all ranks from each one on."""
        tails = {}
        for copies in self._copies:
            rates = self._surrogate.effective(residual_rate(self._rates, copies))
            hazards = (rates[:, None] * self._surrogate.hazards)[self._ranking[::-1]]
            tails[copies] = np.pad(hazards.cumsum(axis=0)[::-1], ((0, 1), (0, 0)))
        return tails

    def _choices(self, cuts: np.ndarray, budget: int) -> _Choices:
        """List all that the budget allows for the segment between each two cuts."""
        start, stop = np.triu_indices(len(cuts), 1)
        first, last = cuts[start], cuts[stop]
        parts, none = [self._block_choices(cuts, start, stop, budget)], np.zeros_like(start)
        for copies, tails in self._tail_hazards.items():
            extra_bits, hazard = (copies - 1) * (last - first), tails[first] - tails[last]
            parts.append(_Choices(start, stop, none + copies, none, none, extra_bits, hazard))
        choices = _Choices(*map(np.concatenate, zip(*parts[::-1], strict=True)))
        order = np.argsort(choices.start, kind="stable")
        return _Choices(*(each[order[choices.extra_bits[order] <= budget]] for each in choices))

    def _block_choices(
        self, cuts: np.ndarray, start: np.ndarray, stop: np.ndarray, budget: int
    ) -> _Choices:
        first, last = cuts[start], cuts[stop]
        strengths, checks, capacities, degrees = _list_codes()
        # By segment and code: how many blocks the segment needs, and the data bits of each.
        counts = -(-(last - first)[:, None] // capacities)
        sizes = -(-(last - first)[:, None] // counts)
        # A block that would fit a smaller field is listed there, and one of one bit is only copies.
        is_useful = (sizes + checks >= 2 ** (degrees - 1)) & (sizes > (len(self._copies) > 1))
        is_useful &= (counts <= _MAX_BLOCKS) | (degrees == degrees[-1]) & (checks < capacities)
        segment, code = np.nonzero(is_useful & (counts * checks <= budget))
        n_blocks, n_checks, strength = counts[segment, code], checks[code], strengths[code]

        # The flips in a block are taken as binomial, at the mean rate of its data and check bits.
        data_flips, check_rates = self._segment_rates(cuts, start, stop)
        n_flips = data_flips[segment] / n_blocks + n_checks * check_rates[segment]
        length = sizes[segment, code] + n_checks
        failure = special.bdtrc(strength, length, n_flips / length)
        # A failed block has just too many flips, and the weakest codes often add one more. So it
        # has this many times the hazard that the whole segment would have without protection.
        n_errors = np.maximum(strength + 1, n_flips) + 1 / strength
        boosts = n_errors / np.maximum(n_flips, 1e-300) / n_blocks

        kept, tails = failure < _MAX_FAILURE, self._tail_hazards[1]
        segment, n_blocks, strength = segment[kept], n_blocks[kept], strength[kept]
        harm = -np.expm1((tails[last] - tails[first])[segment] * boosts[kept, None])
        hazard = -np.log1p(-failure[kept, None] * harm) * n_blocks[:, None]
        copies, extra_bits = np.ones_like(strength), n_checks[kept] * n_blocks
        return _Choices(
            start[segment], stop[segment], copies, n_blocks, strength, extra_bits, hazard
        )

    def _segment_rates(
        self, cuts: np.ndarray, start: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each segment's mean number of flips, and its highest rate, which checks get."""
        sums = np.append(0, self._mean_rates.cumsum())[cuts]
        highest = np.maximum.reduceat(self._rates.mean(axis=0)[self._ranking], cuts[:-1])
        # Entry [i, j] becomes the highest rate from cut i up to cut j + 1.
        highest = np.maximum.accumulate(np.triu(np.tile(highest, (len(highest), 1))), axis=1)
        return sums[stop] - sums[start], highest[start, stop - 1]

    def _optimise(
        self, cuts: np.ndarray, choices: _Choices, budget: int, hazard: np.ndarray
    ) -> Solution:
        """Find the best choices for every budget, with the loss taken as linear at this hazard."""
        unit = max(-(-budget // _N_STEPS), 1)
        costs, n_steps = -(-choices.extra_bits // unit), budget // unit + 1
        values = choices.hazard @ self._surrogate.slopes(hazard)
        best, last_picks = (np.full((len(cuts), n_steps), fill) for fill in (np.inf, -1))
        best[0] = 0
        _knapsack(choices.start, choices.stop, costs, values, best, last_picks)
        # Walk back from the last cut, for all budgets at once.
        picks, hazards = [], np.zeros((n_steps, len(hazard)))
        cut, step = np.full(n_steps, len(cuts) - 1), np.arange(n_steps)
        while (is_open := cut > 0).any():
            picks.append(pick := last_picks[cut, step])
            hazards += choices.hazard[pick] * is_open[:, None]
            cut, step = choices.start[pick] * is_open, step - costs[pick] * is_open
        budgets = unit * np.arange(n_steps)
        return Solution(
            cuts, choices, np.array(picks), budgets, hazards, self._surrogate.loss(hazards)
        )


@cache
def _list_codes() -> _Codes:
    n_strengths = np.log(MAX_LENGTH) / np.log(_STRENGTH_GROWTH)
    tried, codes = (_STRENGTH_GROWTH ** np.arange(n_strengths)).astype(int), []
    for degree in PRIMITIVE_POLYNOMIALS:
        checks = count_checks(degree)
        n_checks = np.unique(checks.take(tried, mode="clip"))
        strengths = np.searchsorted(checks, n_checks, "right") - 1  # The most for these checks.
        codes.append(np.broadcast_arrays(strengths, n_checks, 2**degree - 1 - n_checks, degree))
    return _Codes(*np.hstack(codes))


def one_block(n_bits: int, budget: int) -> Layout:
    """Return the strongest BCH code on the row, or on equal parts of one that is too long."""
    n_parts = min(-(-(n_bits + budget) // MAX_LENGTH), n_bits)
    strength = _highest_strength(-(-n_bits // n_parts), budget // n_parts)
    parts = np.array_split(np.arange(n_bits), n_parts) if strength else []
    return Layout(np.ones(n_bits, int), tuple(Block(part, strength) for part in parts))


def _highest_strength(n_data: int, n_checks: int) -> int:
    """Return the most flips that so many check bits can correct in a block, or else 0."""
    strength = 0
    for degree in PRIMITIVE_POLYNOMIALS:
        room = min(n_checks, 2**degree - 1 - n_data)
        strength = max(strength, int(np.searchsorted(count_checks(degree), room, "right")) - 1)
    return strength


@kernel
def _knapsack(
    start: np.ndarray,
    stop: np.ndarray,
    costs: np.ndarray,
    values: np.ndarray,
    best: np.ndarray,
    picks: np.ndarray,
) -> None:
    """For each cut and budget, find the lowest value of a way there, and its last choice."""
    for choice in range(len(start)):
        source, target, cost = start[choice], stop[choice], costs[choice]
        for step in range(cost, best.shape[1]):
            value = best[source, step - cost] + values[choice]
            if value < best[target, step]:
                best[target, step], picks[target, step] = value, choice
