"""Cuts and levels for an AND, chosen by the labels where the encoder's first bits lose values."""

from collections.abc import Iterator

import numpy as np

from sklearn_noisy.learners._core import Reals
from sklearn_noisy.learners.dnf._beam import best_seeds, best_term
from sklearn_noisy.learners.dnf._scoring import Literals, TermScorer, Uncovered

_MAX_ROUNDS = 4  # One cut is moved given the others, so several cuts take several rounds.
_MOVE_PRICE = 1.0  # nats. A new literal pays for its choice, but a moved one may have paid already.


def best_term_with_cuts(
    scorer: TermScorer, seeds: list[Literals], others: list[Literals], uncovered: Uncovered
) -> Literals | None:
    """Return the best term beside `others`, once its cuts have been moved to where they fit."""
    best = best_term(scorer, seeds, uncovered)
    if not len(scorer.X.coarse_columns):
        return best
    weights = scorer.X.counts * ~scorer.covered(others)
    for _ in range(_MAX_ROUNDS):
        # Too rough a cut can leave a term mostly negative, so seeds have theirs moved as well.
        terms = [best] if best else [Literals(), *best_seeds(scorer, seeds, uncovered)]
        moved = [new for term in terms for new in _variants(scorer, term, weights, uncovered)]
        better = best_term(scorer, [*terms, *moved], uncovered) if moved else best
        if better == best:
            break
        best = better
    return best


def _variants(
    scorer: TermScorer, term: Literals, weights: Reals, uncovered: Uncovered
) -> Iterator[Literals]:
    """Yield the term with one cut replaced by the best, or with one more, where that gains."""
    X = scorer.X
    column_of = {literal: int(X.column_of[literal // 2]) for literal in term}
    # A trial keeps some literals, and adds a split of one of some columns.
    trials = [(term - {literal}, [column]) for literal, column in column_of.items()]
    if len(term) < scorer.r:
        trials.append((term, sorted({*column_of.values(), *X.level_columns.tolist()})))
    own_counts = scorer.count([term], uncovered)[0]
    own_gain = max(float(scorer.gains(own_counts, uncovered)), 0)
    gain_as_positive = own_gain if scorer.are_positive(own_counts) else 0
    for kept, columns in trials:
        inside = weights * scorer.covered([kept])
        whole = np.bincount(scorer.positive, inside, 2)
        for column in np.intersect1d(columns, X.coarse_columns).tolist():
            splits = X.splits(column)
            ones = splits.sums(inside, scorer.positive, 2)
            counts = np.stack([whole - ones, ones], axis=1).reshape(-1, 2)  # by split and value
            gains = scorer.gains(counts, uncovered)
            # The likeliest cut can leave a term mostly negative, which only more literals can mend.
            # The best cut that leaves it mostly positive is therefore offered as well.
            if_positive = np.where(scorer.are_positive(counts), gains - gain_as_positive, 0)
            for improvements in (gains - own_gain, if_positive):
                if improvements.max(initial=0) > (
                    splits.surcharge if kept == term else _MOVE_PRICE
                ):
                    index, value = divmod(int(improvements.argmax()), 2)
                    yield kept | {2 * scorer.add_bit(splits, index) + value}
