"""Kalai and Servedio's noise-tolerant booster, which builds a branching program.

Each round splits every leaf by a parity, as a decision tree would, and then merges leaves with
similar class rates, so that the rows are not spread ever thinner. No row is ever given more weight
for being misclassified, which is why wrong labels cannot take over.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._bits import unpack_columns
from sklearn_noisy.encoding import Splits
from sklearn_noisy.learners._core import (
    LAST_RESORT,
    THOROUGH,
    BitSet,
    Contrast,
    Packed,
    Reals,
    Searcher,
    TrainingSet,
    log_likelihoods,
    parity_values,
    smoothed,
    xor_columns,
)

_MERGE_LEVEL = 0.01  # Leaves that differ at this level of significance stay apart.
_MERGE_FRACTION = 0.25  # of a round's gain, which merges may give back


class Layer(NamedTuple):
    """One round: a row at node i goes to ``targets[i, value of parities[i]]``."""

    parities: list[BitSet]  # empty where a node is not split
    targets: NDArray[np.intp]
    gains: Reals  # in log likelihood

    def follow(self, nodes: NDArray[np.intp], values: Packed) -> NDArray[np.intp]:
        """Move each row on, given the packed values of `parities`."""
        outcomes = unpack_columns(values, len(nodes))[np.arange(len(nodes)), nodes]
        return self.targets.take(2 * nodes + outcomes)


class Program(NamedTuple):
    """Layers of parity tests, and the class probabilities at the nodes where they end."""

    layers: list[Layer]
    leaves: Reals

    @property
    def parities(self) -> list[BitSet]:
        return [bits for layer in self.layers for bits in layer.parities]

    @property
    def bits(self) -> BitSet:
        """The bits that the tests read."""
        return frozenset().union(*self.parities)

    def probabilities(self, bits: NDArray[np.intp], packed: Packed, n_rows: int) -> Reals:
        """Return the probabilities of the label from some sorted bits, one row for each row."""
        values = xor_columns(packed, [np.searchsorted(bits, list(p)) for p in self.parities])
        nodes = np.zeros(n_rows, np.intp)
        for layer in self.layers:
            own, values = np.split(values, [len(layer.parities)])
            nodes = layer.follow(nodes, own)
        return self.leaves.take(nodes, axis=0)


class BranchingBooster:
    """The state of one fit."""

    def __init__(
        self, training: TrainingSet, searcher: Searcher, eta: float | None, alpha: float
    ) -> None:
        self.training, self.X, self.searcher = training, training.X, searcher
        self.eta, self.alpha = eta or 0.0, alpha
        self.settled = np.zeros(1, bool)  # by leaf: searched in vain, and unchanged since
        self._adopt([], np.zeros(self.X.n_rows, np.intp))

    def _adopt(self, layers: list[Layer], nodes: NDArray[np.intp]) -> None:
        self.nodes, self.counts = nodes, self.training.class_counts(nodes, nodes.max() + 1)
        weights = self.training.class_counts(nodes, len(self.counts), self.X.weights)
        self.model = Program(layers, smoothed(weights, weights.sum(axis=0)))

    def fitted(self) -> Program:
        """Return the model so far."""
        return self.model

    def advance(self) -> bool:
        """Run one round, and tell whether it added a layer."""
        familiar = self.X.bits_beside(self.model.parities)
        impure = self.counts.max(axis=1) < (1 - self.eta) * self.counts.sum(axis=1)
        parities: list[BitSet] = [frozenset()] * len(self.counts)
        for node in np.flatnonzero(impure & ~self.settled):
            if not (self.model.layers and self.searcher.out_of_time()):
                parities[node] = self._best_split(self.X.counts * (self.nodes == node), familiar)
        if not any(parities):
            self.searcher.out_of_time()
            return False

        tree = Layer(parities, np.arange(2 * len(parities)).reshape(-1, 2), np.empty(0))
        children = tree.follow(self.nodes, xor_columns(self.X.packed, parities))
        counts = self.training.class_counts(children, tree.targets.size)
        gains = log_likelihoods(counts)[tree.targets].sum(axis=1) - log_likelihoods(self.counts)
        merged = merge_leaves(counts, _MERGE_FRACTION * gains.sum())
        layer = Layer(parities, merged[tree.targets], gains)
        self._adopt([*self.model.layers, layer], merged[children])

        unsplit = layer.targets[[not bits for bits in parities], 0]
        self.settled = np.zeros(len(self.counts), bool)
        self.settled[unsplit] = np.bincount(merged[counts.any(axis=1)])[unsplit] == 1
        return True

    def _best_split(self, weights: Reals, familiar: NDArray[np.intp]) -> BitSet:
        """Return the most significant parity on the rows with weight, or the empty one.

        The columns in use are also searched alone, where there is less to correct for.
        """
        training, pools, fraction = self.training, [self.X.usable], LAST_RESORT
        if len(familiar):
            pools.append(familiar)
            fraction = THOROUGH * weights.sum() / self.X.counts.sum()
        n_contrasts, found = len(training.scored_classes), []
        for pool in pools:
            found += self.searcher.search(
                self.X.packed,
                (Contrast(members, weights) for members, _ in training.contrasts()),
                self.searcher.allowance(fraction / len(pools)),
                n_contrasts=n_contrasts,
                among=pool,
                alpha=self.alpha / n_contrasts / len(pools),
            )
        best = min(found, key=lambda parity: parity.log_p_value).bits if found else ()
        return self._with_best_cuts(frozenset(best), weights, familiar)

    def _with_best_cuts(self, parity: BitSet, weights: Reals, familiar: NDArray[np.intp]) -> BitSet:
        """Move a parity's cuts to where they fit best, or take a better cut or level alone."""
        X, training = self.X, self.training

        def fit(bits: BitSet) -> float:
            values = parity_values(X.packed[list(bits)], X.n_rows)
            return log_likelihoods(training.class_counts(values, 2, weights)).sum()

        def best_split(column: int, rest: BitSet) -> tuple[float, Splits, int]:
            values, splits = parity_values(X.packed[list(rest)], X.n_rows), X.splits(column)
            totals = training.class_counts(values, 2, weights)
            groups = values.astype(np.intp) * training.n_classes + training.labels
            holds = splits.sums(weights, groups, totals.size).reshape(-1, *totals.shape)
            odd = holds[:, 0] + totals[1] - holds[:, 1]
            fits = log_likelihoods(np.maximum([odd, totals.sum(axis=0) - odd], 0)).sum(axis=0)
            return fits.max(), splits, int(fits.argmax())

        for bit in sorted(parity):
            if X.column_of[bit] in X.coarse_columns:
                value, splits, index = best_split(X.column_of[bit], parity - {bit})
                if value > fit(parity) + splits.surcharge / 2:
                    parity = parity - {bit} ^ {X.add_split(splits, index)}
        in_use = np.intersect1d(X.column_of[familiar], X.coarse_columns)
        to_beat, null_fit = fit(parity), fit(frozenset())
        for column in np.union1d(in_use, X.level_columns).tolist():
            if len(X.splits(column)):
                value, splits, index = best_split(column, frozenset())
                level = self.alpha / (2 * len(X.usable) * len(splits))
                is_significant = 2 * (value - null_fit) > special.chdtri(training.n_classes, level)
                if is_significant and value > to_beat + bool(parity) * splits.surcharge / 2:
                    parity, to_beat = frozenset([X.add_split(splits, index)]), value
        return parity


def merge_leaves(counts: Reals, allowance: float) -> NDArray[np.intp]:
    """Merge the closest leaves while they look alike and the loss in all is within `allowance`.

    Return each leaf's new number. An empty leaf follows the one before it, its sibling.
    """
    limit = special.chdtri(counts.shape[1] - 1, _MERGE_LEVEL) / 2
    filled = counts.any(axis=1)
    counts, groups = counts[filled], np.cumsum(filled) - 1
    while len(counts) > 1:
        alone = log_likelihoods(counts)
        first, second = np.triu_indices(len(counts), 1)
        losses = alone[first] + alone[second] - log_likelihoods(counts[first] + counts[second])
        best = losses.argmin()
        if losses[best] > min(limit, allowance):
            break
        allowance -= losses[best]
        kept, gone = first[best], second[best]
        counts[kept] += counts[gone]
        counts = np.delete(counts, gone, axis=0)
        groups = np.where(groups == gone, kept, groups - (groups > gone))
    return groups
