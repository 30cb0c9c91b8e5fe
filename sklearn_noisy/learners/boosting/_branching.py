"""Kalai and Servedio's noise-tolerant booster, which builds a branching program.

Each round splits every leaf by a parity, as a decision tree would, and then merges leaves with
similar class rates, so that the rows are not spread ever thinner. No row is ever given more weight
for being misclassified, which is why wrong labels cannot take over.
"""

from collections.abc import Mapping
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

_MERGE_ALPHA = 0.01  # Leaves whose class rates differ with a smaller p-value stay apart.
_MERGE_FRACTION = 0.25  # Merges may give back this part of what a round has gained.


class Layer(NamedTuple):
    """One round: a row at node i goes to ``targets[i, value of parities[i]]``."""

    parities: list[BitSet]  # empty where a node is not split
    targets: NDArray[np.intp]
    gains: Reals  # of each split, in log likelihood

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
        """Return each row's class probabilities, from the packed values of sorted `bits`."""
        values = xor_columns(packed, [np.searchsorted(bits, list(p)) for p in self.parities])
        nodes = np.zeros(n_rows, np.intp)
        for layer in self.layers:
            own, values = np.split(values, [len(layer.parities)])
            nodes = layer.follow(nodes, own)
        return self.leaves.take(nodes, axis=0)

    def write(self, formulas: Mapping[BitSet, str], classes: NDArray) -> str:
        """Write a numbered line for each test, which points to later tests or to a label."""
        lines: list[str] = []
        number = sum(map(bool, self.parities))
        # Going backwards, `actions` says what happens to a row at each node of the next layer.
        actions = [f"predict {label}" for label in classes[self.leaves.argmax(axis=1)]]
        for layer in reversed(self.layers):
            earlier = []
            for bits, (no, yes) in zip(layer.parities[::-1], layer.targets[::-1], strict=True):
                earlier.append(f"go to {number}" if bits else actions[no])
                if bits:
                    test = f"if {formulas[bits]}, {actions[yes]}; else {actions[no]}"
                    lines.append(f"{number}: {test}")
                    number -= 1
            actions = earlier[::-1]
        return "\n".join(lines[::-1]) or actions[0]


class _Leaf(NamedTuple):
    """The rows of one leaf, which are those with weight."""

    training: TrainingSet
    weights: Reals

    def log_likelihood(self, parity: BitSet) -> float:
        """Return the log likelihood of the labels once the leaf is split by a parity."""
        return log_likelihoods(self._split_by(parity)[1]).sum()

    def best_completion(self, parity: BitSet, splits: Splits) -> tuple[float, int]:
        """Return the highest `log_likelihood` of a parity XOR one of `splits`, and which one."""
        training, (values, totals) = self.training, self._split_by(parity)
        groups = values.astype(np.intp) * training.n_classes + training.labels
        holds = splits.sums(self.weights, groups, totals.size).reshape(-1, *totals.shape)
        odd = holds[:, 0] + totals[1] - holds[:, 1]
        by_split = log_likelihoods(np.maximum([odd, totals.sum(axis=0) - odd], 0)).sum(axis=0)
        return by_split.max(), int(by_split.argmax())

    def _split_by(self, parity: BitSet) -> tuple[NDArray[np.uint8], Reals]:
        X = self.training.X
        values = parity_values(X.packed[list(parity)], X.n_rows)
        return values, self.training.class_counts(values, 2, self.weights)


class BranchingBooster:
    """Builds a `Program` layer by layer. A leaf whose error is within `eta` is not split."""

    def __init__(
        self, training: TrainingSet, searcher: Searcher, eta: float | None, alpha: float
    ) -> None:
        self.training, self.X, self.searcher = training, training.X, searcher
        self.eta, self.alpha = eta or 0.0, alpha
        self.settled = np.zeros(1, bool)  # by leaf: searched in vain, and unchanged since
        self._set_model([], np.zeros(self.X.n_rows, np.intp))

    def _set_model(self, layers: list[Layer], nodes: NDArray[np.intp]) -> None:
        self.nodes, self.counts = nodes, self.training.class_counts(nodes, nodes.max() + 1)
        weights = self.training.class_counts(nodes, len(self.counts), self.X.weights)
        self.model = Program(layers, smoothed(weights, weights.sum(axis=0)))

    def fitted(self) -> Program:
        """Return the model so far."""
        return self.model

    def advance(self) -> bool:
        """Run one round, and tell whether it added a layer."""
        bits_in_use = self.X.bits_beside(self.model.parities)
        impure = self.counts.max(axis=1) < (1 - self.eta) * self.counts.sum(axis=1)
        parities: list[BitSet] = [frozenset()] * len(self.counts)
        for node in np.flatnonzero(impure & ~self.settled):
            if not (self.model.layers and self.searcher.out_of_time()):
                leaf = _Leaf(self.training, self.X.counts * (self.nodes == node))
                parities[node] = self._best_split(leaf, bits_in_use)
        if not any(parities):
            self.searcher.out_of_time()  # This notes whether the clock cut the last search short.
            return False

        tree = Layer(parities, np.arange(2 * len(parities)).reshape(-1, 2), np.empty(0))
        children = tree.follow(self.nodes, xor_columns(self.X.packed, parities))
        counts = self.training.class_counts(children, tree.targets.size)
        gains = log_likelihoods(counts)[tree.targets].sum(axis=1) - log_likelihoods(self.counts)
        merged = merge_leaves(counts, _MERGE_FRACTION * gains.sum())
        layer = Layer(parities, merged[tree.targets], gains)
        self._set_model([*self.model.layers, layer], merged[children])

        unsplit = layer.targets[[not bits for bits in parities], 0]
        self.settled = np.zeros(len(self.counts), bool)
        self.settled[unsplit] = np.bincount(merged[counts.any(axis=1)])[unsplit] == 1
        return True

    def _best_split(self, leaf: _Leaf, bits_in_use: NDArray[np.intp]) -> BitSet:
        """Return the parity that splits a leaf best, or the empty one if none is significant."""
        X, parity = self.X, self._search(leaf.weights, bits_in_use)
        # Move each cut, if that gains half the surcharge for its choice.
        for bit in sorted(parity):
            if X.column_of[bit] in X.coarse_columns and not self.searcher.out_of_time():
                splits = X.splits(X.column_of[bit])
                value, index = leaf.best_completion(parity - {bit}, splits)
                if value > leaf.log_likelihood(parity) + splits.surcharge / 2:
                    parity = parity - {bit} ^ {X.add_split(splits, index)}

        # A cut or level that has no first bit may do better alone.
        to_beat, unsplit = leaf.log_likelihood(parity), leaf.log_likelihood(frozenset())
        columns_in_use = np.intersect1d(X.column_of[bits_in_use], X.coarse_columns)
        for column in np.union1d(columns_in_use, X.level_columns).tolist():
            if not self.searcher.out_of_time() and len(splits := X.splits(column)):
                value, index = leaf.best_completion(frozenset(), splits)
                alpha = self.alpha / (2 * len(X.usable) * len(splits))
                is_significant = (
                    value - unsplit > special.chdtri(self.training.n_classes, alpha) / 2
                )
                if is_significant and value > to_beat + bool(parity) * splits.surcharge / 2:
                    parity, to_beat = frozenset([X.add_split(splits, index)]), value
        return parity

    def _search(self, weights: Reals, bits_in_use: NDArray[np.intp]) -> BitSet:
        """Return the most significant parity on the rows with weight, or the empty one.

        The columns in use are also searched alone, where there is less to correct for.
        """
        training, bit_sets, fraction = self.training, [self.X.usable], LAST_RESORT
        if len(bits_in_use):
            bit_sets.append(bits_in_use)
            fraction = THOROUGH * weights.sum() / self.X.counts.sum()
        n_contrasts, found = len(training.scored_classes), []
        for bits in bit_sets:
            found += self.searcher.search(
                self.X.packed,
                (Contrast(members, weights) for members, _ in training.contrasts()),
                self.searcher.allowance(fraction / len(bit_sets)),
                n_contrasts=n_contrasts,
                among=bits,
                alpha=self.alpha / n_contrasts / len(bit_sets),
            )
        return frozenset(min(found, key=lambda parity: parity.log_p_value).bits if found else ())


def merge_leaves(counts: Reals, allowance: float) -> NDArray[np.intp]:
    """Merge the closest leaves while they look alike and the loss in all is within `allowance`.

    Return each leaf's new number. An empty leaf follows the one before it, its sibling.
    """
    limit = special.chdtri(counts.shape[1] - 1, _MERGE_ALPHA) / 2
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
