"""The search for the numbers of copies that minimise a loss.

Copies come in pairs, which keeps their number odd. The loss is linear in each bit's flip rate, so
one gradient gives the exact gain of a pair on every bit, where the paper evaluates each in turn.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_noisy.robustness._rates import residual_rate

MAX_PAIRS_A_BIT = 2**15 - 1
# The number of steps of a search that cannot afford one for each pair.
_N_BATCHES = 16
# Exchanges of single pairs need this many evaluations for each bit. With the second number, the
# search is thorough: it moves several pairs of a bit at once, and also starts from even copies.
_SINGLE_EVALUATIONS, _THOROUGH_EVALUATIONS = 3, 100
# The most pairs that a thorough exchange takes from one bit, and that any gives to one.
_MOST_TAKEN, _MOST_GIVEN = 4, 8
# Exchanges of many pairs end when they promise less than this fraction of the loss.
_LEAST_PROFIT = 1e-4

# Takes the flip rates after decoding, and returns the loss and its gradient in them.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Point(NamedTuple):
    """Extra pairs for each bit, with the loss there and its gradient."""

    pairs: np.ndarray
    loss: float
    gradient: np.ndarray


def spread_evenly(n_pairs: int, depths: np.ndarray) -> np.ndarray:
    """Give every bit equally many pairs, and any remainder to the columns' highest bits."""
    pairs = np.full(len(depths), n_pairs // len(depths))
    pairs[np.argsort(depths, kind="stable")[: n_pairs % len(depths)]] += 1
    return pairs


class CopySearch:
    """Adds the best pairs greedily, and then exchanges pairs between bits.

    It evaluates the objective about ``n_affordable`` times, and takes larger steps if it must.
    """

    def __init__(
        self, objective: Objective, rates: np.ndarray, depths: np.ndarray, n_affordable: int
    ) -> None:
        self._objective, self._depths, self._n_affordable = objective, depths, n_affordable
        # The rate after decoding, by distinct flip rate and by pairs. The table grows as needed.
        self._eps, numbers = np.unique(rates, return_inverse=True)
        self._rate_numbers, self._residuals = numbers.reshape(rates.shape), self._eps[:, None]
        self.n_bits = rates.shape[1]
        self._is_thorough = n_affordable > _THOROUGH_EVALUATIONS * self.n_bits

    def spend(self, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """The best plan found within a budget, and the loss after each pair of the greedy steps."""
        point, curve = self._greedy(self._visit(np.zeros(self.n_bits, int)), n_pairs)
        return self._improve(point, n_pairs).pairs, curve

    def _greedy(self, start: Point, n_pairs: int) -> tuple[Point, np.ndarray]:
        """Add the best pairs. Return the best point on the way, and the loss after each pair."""
        point = best = start
        curves, spent = [np.array([start.loss])], 0
        size = 1 if n_pairs <= self._n_affordable else -(-n_pairs // _N_BATCHES)
        while spent < n_pairs:
            bits, gains = self._best_additions(point, min(size, n_pairs - spent))
            if not len(bits):
                break
            after = self._visit(point.pairs + np.bincount(bits, minlength=self.n_bits))
            curves.append(_interpolate(point.loss, after.loss, gains))
            point, spent = after, spent + len(bits)
            best = point if point.loss <= best.loss else best
        return best, np.concatenate(curves)

    def _improve(self, point: Point, n_pairs: int) -> Point:
        """Exchange pairs between bits while that lowers the loss, using at most ``n_pairs``."""
        point = self._exchange_many(point, n_pairs)
        if self._n_affordable < _SINGLE_EVALUATIONS * self.n_bits:
            return point
        point = self._exchange_singly(point, n_pairs)
        if self._is_thorough:  # Greedy steps can end in the wrong valley.
            other = self._exchange_many(self._visit(spread_evenly(n_pairs, self._depths)), n_pairs)
            point = min(point, self._exchange_singly(other, n_pairs), key=lambda each: each.loss)
        return point

    def _rates(self, pairs: np.ndarray, bits: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The flip rates of the bits after decoding. ``pairs`` may have leading axes."""
        pairs = np.minimum(pairs, MAX_PAIRS_A_BIT)
        if (needed := pairs.max(initial=0)) >= self._residuals.shape[1]:
            self._residuals = residual_rate(self._eps[:, None], 2 * np.arange(2 * needed + 8) + 1)
        return self._residuals[self._rate_numbers[:, bits], pairs[..., None, :]]

    def _visit(self, pairs: np.ndarray) -> Point:
        return Point(pairs, *self._objective(self._rates(pairs)))

    def _gains(
        self, point: Point, steps: np.ndarray, bits: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """How far the loss falls if one of the bits, alone, gets each of these further pairs."""
        pairs = point.pairs[bits]
        after = self._rates(np.maximum(pairs + steps[:, None], 0), bits)
        return ((self._rates(pairs, bits) - after) * point.gradient[:, bits]).sum(axis=1)

    def _best_additions(self, point: Point, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to ``count`` bits, best first and with repeats, and the gain of a pair on each."""
        first = self._gains(point, np.ones(1, int))[0]
        bits = np.argsort(-first, kind="stable")[:count]
        if count == 1 or first[bits[0]] <= 0:
            # A step that does harm is taken, as in the paper. One that does nothing ends the walk.
            bits = bits[: 1 if first[bits[0]] else 0]
            return bits, first[bits]
        # Look this many pairs ahead on each bit, and further if one bit takes them all.
        ahead = 2 * count // len(bits) + 2
        while True:
            gains = np.diff(self._gains(point, np.arange(ahead + 1), bits), axis=0)
            gains = np.minimum.accumulate(gains).ravel()
            best = np.argsort(-gains, kind="stable")[:count]
            best = best[gains[best] > 0]
            if ahead >= count or best.max() < (ahead - 1) * len(bits):
                return bits[best % len(bits)], gains[best]
            ahead *= 4

    def _cheapest_removals(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The bits that have a pair to spare, cheapest first, and what its removal costs."""
        bits = np.flatnonzero(point.pairs)
        costs = -self._gains(point, -np.ones(1, int), bits)[0]
        order = np.argsort(costs, kind="stable")
        return bits[order], costs[order]

    def _exchange_many(self, point: Point, n_pairs: int) -> Point:
        """Move all pairs that the gradient says are better elsewhere; on failure, half as many."""
        limit = self.n_bits
        for _ in range(max(_N_BATCHES // 2, self._n_affordable // 2)):
            sources, costs = self._cheapest_removals(point)
            sinks, gains = self._best_additions(point, limit)
            # The last bin stands for the unspent budget, which gives and takes at no cost.
            spare, at = min(n_pairs - point.pairs.sum(), limit), np.searchsorted(costs, 0)
            sources = np.insert(sources, at, np.full(spare, self.n_bits))[:limit]
            costs = np.insert(costs, at, np.zeros(spare))[:limit]
            sinks = np.append(sinks[gains > 0], np.full(limit, self.n_bits))
            profits = np.append(gains[gains > 0], np.zeros(limit))[: len(costs)] - costs
            count = np.count_nonzero(profits > 0)
            if profits[:count].sum() <= _LEAST_PROFIT * point.loss:
                break
            moves = (
                np.bincount(each[:count], minlength=self.n_bits + 1) for each in (sinks, sources)
            )
            trial = self._visit(point.pairs + np.subtract(*moves)[:-1])
            if trial.loss < point.loss:
                point = trial
            elif not (limit := count // 2):
                break
        return point

    def _exchange_singly(self, point: Point, n_pairs: int) -> Point:
        """Take pairs from one bit, and see exactly where they would do most; repeat."""
        most = _MOST_TAKEN if self._is_thorough else 1
        moves = [(bit, count) for count in range(1, most + 1) for bit in range(self.n_bits)]
        last_success = 0
        for step in range(self._n_affordable):
            if step - last_success > len(moves):
                break
            bit, count = moves[step % len(moves)]
            if point.pairs[bit] < count and not (count == 1 and point.pairs.sum() < n_pairs):
                continue
            pairs = point.pairs.copy()
            pairs[bit] -= min(count, pairs[bit])
            poorer = self._visit(pairs)
            gains = self._gains(poorer, np.arange(min(n_pairs - pairs.sum(), _MOST_GIVEN) + 1))
            added, sink = np.unravel_index(gains.argmax(), gains.shape)
            if poorer.loss - gains.max() < point.loss * (1 - 1e-10):  # More than rounding.
                trial = self._visit(pairs + added * (np.arange(self.n_bits) == sink))
                if trial.loss < point.loss:
                    point, last_success = trial, step
        return point


def _interpolate(before: float, after: float, gains: np.ndarray) -> np.ndarray:
    """The loss after each pair of a batch: it falls as the gains say, to where it was found."""
    return after + (before - after) * np.append(gains[:0:-1].cumsum()[::-1] / gains.sum(), 0)
