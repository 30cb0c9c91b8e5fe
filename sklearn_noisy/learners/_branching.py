"""Kalai and Servedio's noise-tolerant booster, which builds a branching program.

Each round splits every leaf by a parity, as a decision tree would, and then merges leaves with
similar class rates, so that the rows are not spread ever thinner. No row is ever given more weight
for being misclassified, which is why wrong labels cannot take over.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from sklearn_noisy._packing import unpack_columns
from sklearn_noisy.learners._boost_base import (
    LAST_RESORT,
    THOROUGH,
    Bits,
    Packed,
    Reals,
    Rows,
    WeakLearner,
    bits_of_same_columns,
    log_likelihoods,
    smoothed,
    xor_columns,
)

_MERGE_LEVEL = 0.01  # Leaves that differ at this level of significance stay apart.
_MERGE_SHARE = 0.25  # of a round's gain, which merges may give back


class Layer(NamedTuple):
    """One round: a row at node i goes to ``targets[i, value of parities[i]]``."""

    parities: list[Bits]  # empty where a node is not split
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
    eta: float

    @property
    def parities(self) -> list[Bits]:
        return [bits for layer in self.layers for bits in layer.parities]

    def probabilities(self, values: Packed, n_rows: int) -> Reals:
        """Return the probabilities of the label, with shape (n_rows, n_classes)."""
        nodes = np.zeros(n_rows, np.intp)
        for layer in self.layers:
            own, values = np.split(values, [len(layer.parities)])
            nodes = layer.follow(nodes, own)
        return self.leaves.take(nodes, axis=0)


def boost_branching(
    rows: Rows,
    bit_columns: NDArray[np.intp],
    learner: WeakLearner,
    eta: float | None,
    alpha: float,
    n_rounds: int,
) -> list[Program]:
    """Return the prior, and then the program after each round."""
    nodes = np.zeros(len(rows.labels), np.intp)
    counts = rows.class_counts(nodes, 1)
    settled = np.zeros(1, bool)  # searched in vain, and unchanged since
    stages = [_program([], counts, eta)]
    for _ in learner.rounds(n_rounds, "Boosting"):
        familiar = bits_of_same_columns(stages[-1].parities, bit_columns)
        parities: list[Bits] = [frozenset()] * len(counts)
        for node in np.flatnonzero(~settled & (_errors(counts) > (eta or 0) * counts.sum(axis=1))):
            if len(stages) == 1 or not learner.out_of_time():
                parities[node] = _best_split(rows, nodes == node, familiar, learner, alpha)
        if not any(parities):
            break
        values = xor_columns(rows.packed, parities)
        layer = Layer(parities, np.arange(2 * len(counts)).reshape(-1, 2), np.empty(0))
        children = layer.follow(nodes, values)
        child_counts = rows.class_counts(children, layer.targets.size)
        gains = log_likelihoods(child_counts)[layer.targets].sum(axis=1) - log_likelihoods(counts)
        merged = merge_leaves(child_counts, _MERGE_SHARE * gains.sum())
        nodes = merged[children]
        counts = rows.class_counts(nodes, merged.max() + 1)
        layer = Layer(parities, merged[layer.targets], gains)
        settled = np.zeros(len(counts), bool)
        unsplit = layer.targets[[not bits for bits in parities], 0]
        settled[unsplit] = np.bincount(merged[child_counts.any(axis=1)])[unsplit] == 1
        stages.append(_program([*stages[-1].layers, layer], counts, eta))
    return stages


def _errors(counts: Reals) -> Reals:
    return counts.sum(axis=1) - counts.max(axis=1)


def _program(layers: list[Layer], counts: Reals, eta: float | None) -> Program:
    error = float(_errors(counts).sum() / counts.sum())
    return Program(layers, smoothed(counts, counts.sum(axis=0)), error if eta is None else eta)


def _best_split(
    rows: Rows,
    members: NDArray[np.bool_],
    familiar: NDArray[np.intp],
    learner: WeakLearner,
    alpha: float,
) -> Bits:
    """Return the most significant parity in a leaf, or the empty one.

    The columns in use are also searched alone, where there is less to correct for.
    """
    weights = rows.counts * members
    classes = rows.scored_classes
    pools = [np.arange(len(rows.packed))]
    share = LAST_RESORT
    if len(familiar):
        pools.append(familiar)
        share = THOROUGH * weights.sum() / rows.counts.sum() / len(pools)
    finds = [
        (parity.log_p_value, pool[list(parity.bits)].tolist())
        for pool in pools
        for k in classes
        for parity in learner.search(
            rows.packed[pool],
            rows.labels == k,
            weights,
            share / len(classes),
            alpha=alpha / len(classes) / len(pools),
        )
    ]
    return frozenset(min(finds)[1] if finds else ())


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
