"""The search for one AND: a beam search that starts from seeds."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import Packed, Reals, group_rows, log_likelihoods
from sklearn_noisy.learners.dnf._scoring import Literals, TermScorer, Uncovered

MIN_GAIN = 1e-9  # A smaller gain may be rounding.
_BEAM_WIDTH = 16
_N_SEEDS = 4  # are taken from each parity, or have their cuts moved
_TAIL_SLACK = 1.5  # nats by which a likelihood ratio's bound overstates its p-value


def seeds_from_parity(
    scorer: TermScorer, bits: Sequence[int], weights: Reals, uncovered: Uncovered
) -> list[Literals]:
    """Return the most promising ANDs that give each bit of a parity a value."""
    packed = scorer.X.packed[list(bits)]
    cells = group_rows(packed, scorer.X.n_rows)
    counts: NDArray = np.bincount(2 * cells.of_row + scorer.positive, weights, 2 * cells.n_cells)
    best = _largest(scorer.gains(counts.reshape(-1, 2), uncovered), _N_SEEDS)
    return list(map(frozenset, (2 * np.array(bits) + cells.patterns(packed)[best]).tolist()))


def best_seeds(scorer: TermScorer, seeds: list[Literals], uncovered: Uncovered) -> list[Literals]:
    """Return the few seeds that gain most, whether or not they cover mostly positives."""
    gains = scorer.gains(scorer.count(seeds, uncovered), uncovered)
    best = _largest(np.where(gains > scorer.prices[1], gains, -np.inf), _N_SEEDS)
    return [seeds[i] for i in best]


def best_term(
    scorer: TermScorer,
    seeds: Iterable[Literals],
    uncovered: Uncovered,
    inside: Literals | None = None,
) -> Literals | None:
    """Return the best term that is worth its price and covers mostly positives, if any.

    It is grown from a seed, and then from itself less one literal while that helps. With `inside`,
    only terms that add literals to that one are allowed.
    """
    value, best = 0.0, None
    while seeds and (found := _grow(scorer, set(seeds), uncovered, inside))[0] > value + MIN_GAIN:
        value, best = found
        seeds = [best - {literal} for literal in best - (inside or frozenset())]
    return best


def _grow(
    scorer: TermScorer, seeds: set[Literals], uncovered: Uncovered, excluded: Literals | None
) -> tuple[float, Literals]:
    """Go through the sizes, and return the highest gain less price, and the term that has it."""
    best_value, best, children = 0.0, Literals(), set[Literals]()
    longest = max(map(len, seeds))
    for size in range(min(map(len, seeds)), scorer.r + 1):
        if size > longest and not children:
            break
        terms = sorted(children | {seed for seed in seeds if len(seed) == size}, key=sorted)
        masks = scorer.masks(terms, uncovered)
        counts = scorer.counter.count(masks)
        # A longer term can at most shed all negatives, which bounds its gain.
        gains, bounds = scorer.gains(np.array([counts, counts * [0, 1]]), uncovered)
        values = gains - [scorer.price(term) for term in terms]
        is_better = scorer.are_positive(counts) & (values > best_value)
        better = _largest(np.where(is_better, values, -np.inf), len(terms))
        for i in compress(
            better, _need_each_literal(scorer, [terms[i] for i in better], uncovered)
        ):
            if terms[i] != excluded:
                best_value, best = float(values[i]), terms[i]
                break
        if size < scorer.r:
            may_win = bounds - scorer.prices[size + 1] > best_value
            beam = _largest(np.where(may_win, np.maximum(gains, 0), -np.inf), _BEAM_WIDTH)
            children = _children(scorer, [terms[i] for i in beam], masks[beam], uncovered)
    return best_value, best


def _need_each_literal(
    scorer: TermScorer, terms: list[Literals], uncovered: Uncovered
) -> list[bool]:
    """Tell for terms of one size whether each literal is significant where the others hold.

    The formula has one rate of positives inside and one outside. Where a region has a rate in
    between, its luckiest corners would fit them well, but these do not differ from the rest.
    """
    if not terms:
        return []
    literals = np.array([sorted(term) for term in terms])
    shorter = [term - {literal} for term in terms for literal in sorted(term)]
    counts = scorer.count([*terms, *shorter], uncovered)
    own, wider = counts[: len(terms), None], counts[len(terms) :].reshape(*literals.shape, 2)
    gains = log_likelihoods(own) + log_likelihoods(wider - own) - log_likelihoods(wider)
    prices = scorer.prices[1] - _TAIL_SLACK + scorer.X.surcharges[literals // 2]
    return (gains > prices).all(axis=1).tolist()


def _children(
    scorer: TermScorer, terms: list[Literals], masks: Packed, uncovered: Uncovered
) -> set[Literals]:
    """Return the best terms with one more literal."""
    if not terms:
        return set()
    whole = scorer.counter.count(masks)[:, None]
    ones = scorer.counter.overlaps(masks, scorer.columns)
    counts = np.stack([whole - ones, ones], axis=2).reshape(len(terms), -1, 2)  # by term, literal
    gains = scorer.gains(counts, uncovered) - scorer.X.surcharges.repeat(2)
    gains[counts[..., 0] >= whole[..., 0]] = -np.inf  # A literal must shed some negatives.
    # Most children arise from two parents, so twice as many are needed to fill the beam.
    chosen = (divmod(place, gains.shape[1]) for place in _largest(gains.ravel(), 2 * _BEAM_WIDTH))
    return {terms[parent] | {literal} for parent, literal in chosen}


def _largest(values: Reals, count: int) -> list[int]:
    """Return the places of the largest finite values, with ties going to the earlier."""
    least = np.partition(values, -count)[-count] if len(values) > count else -np.inf
    (places,) = ((values >= least) & (values > -np.inf)).nonzero()
    return places[(-values[places]).argsort(kind="stable")[:count]].tolist()
