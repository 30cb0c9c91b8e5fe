"""Cuts and levels for an AND, chosen by the labels where the encoder's first bits lose values."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners.dnf._terms import Term, TermSearch, Uncovered

_MAX_ROUNDS = 4  # One cut is moved given the others, so several cuts take several rounds.


def best_with_cuts(
    search: TermSearch, seeds: list[Term], others: list[Term], uncovered: Uncovered
) -> Term | None:
    """Return the best term beside `others`, once its cuts have been moved to where they fit."""
    X, best = search.X, search.best(seeds, uncovered)
    if not len(X.coarse_columns):
        return best
    weights = X.counts * ~search.covered(others)
    for _ in range(_MAX_ROUNDS):
        # Too rough a cut can leave a term mostly negative, so seeds have theirs moved as well.
        terms = [best] if best else [frozenset[int](), *search.most_promising(seeds, uncovered)]
        moved = [new for term in terms for new in _variants(search, term, weights, uncovered)]
        better = search.best([*terms, *moved], uncovered) if moved else best
        if better == best:
            break
        best = better
    return best


def _variants(
    search: TermSearch, term: Term, weights: NDArray, uncovered: Uncovered
) -> Iterator[Term]:
    """Yield the term with one cut replaced by the best, or with one more, where that gains."""
    X = search.X
    column_of = {literal: int(X.column_of[literal // 2]) for literal in term}
    trials = [(term - {literal}, [column]) for literal, column in column_of.items()]
    if len(term) < search.r:
        trials.append((term, sorted({*column_of.values(), *X.level_columns.tolist()})))
    own = search.count(search.masks([term]) & uncovered.rows)
    gain = max(search.gains(own, uncovered)[0], 0)
    positive_gain = gain if search.are_positive(own)[0] else 0
    for rest, columns in trials:
        inside = weights * search.covered([rest])
        whole = np.bincount(search.positive, inside, 2)
        for column in np.intersect1d(columns, X.coarse_columns).tolist():
            splits = X.splits(column)
            ones = splits.sums(inside, search.positive, 2)
            counts = np.stack([whole - ones, ones], axis=1).reshape(-1, 2)  # by split and value
            gains = search.gains(counts, uncovered)
            # A new literal must pay for its choice. A moved one may have paid already.
            margin = splits.surcharge if rest == term else 1
            # The likeliest cut can leave a term mostly negative, which only more literals can mend.
            for scores in (
                gains - gain,
                np.where(search.are_positive(counts), gains - positive_gain, 0),
            ):
                if scores.max(initial=0) > margin:
                    index, value = divmod(int(scores.argmax()), 2)
                    yield rest | {2 * search.add_bit(splits, index) + value}
