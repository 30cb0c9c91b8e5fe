"""A junta's predictions as a short Boolean formula."""

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.encoding import BitEncoder
from sklearn_noisy.learners._core import Reals, join_conditions, log_likelihoods
from sklearn_noisy.learners.junta._table import Axis

_MAX_WORDED_CELLS = 1 << 14  # Covering a larger table with terms would slow the fit.
_MAX_TERMS = 32  # A longer formula is harder to read than the table.
_NOTABLE = 0.25  # A class is mentioned if its step gains this fraction of the clearest class's.


def write_formula(
    encoder: BitEncoder, axes: list[Axis], table: Reals, counts: Reals, classes: NDArray
) -> str:
    """Say where the table predicts the second of two classes, or else each class.

    If it predicts one class everywhere, say where the others are likelier than elsewhere.
    """
    likeliest = table.argmax(axis=-1)
    if axes and (likeliest == likeliest.flat[0]).all():
        others = np.delete(np.arange(len(classes)), likeliest.flat[0])
        steps = {label: _clearest_step(table[..., label], counts) for label in others}
        clearest = max(gain for gain, _ in steps.values())
        return "\n".join(
            f"P({classes[k]}) > {step:g} IF {_condition(encoder, axes, table[..., k] > step)}"
            for k, (gain, step) in steps.items()
            if gain >= _NOTABLE * clearest
        )
    if len(classes) == 2:
        return _condition(encoder, axes, likeliest == 1)
    return "\n".join(
        f"{classes[label]} IF {_condition(encoder, axes, likeliest == label)}"
        for label in np.unique(likeliest)
    )


def _clearest_step(chances: Reals, counts: Reals) -> tuple[float, float]:
    """Find the probability that best parts the cells into likelier and less likely ones.

    Return the log likelihood that this gains, and the probability, in as few digits as will do.
    """
    values, rank = np.unique(chances, return_inverse=True)
    if len(values) == 1:
        return 0.0, 0.0
    sizes = np.bincount(rank.ravel(), counts.sum(axis=-1).ravel())
    below = np.cumsum(sizes[:, None] * np.column_stack([values, 1 - values]), axis=0)
    fits = log_likelihoods(below) + log_likelihoods(below[-1] - below)
    gap = fits[:-1].argmax()
    low, high = values[gap : gap + 2]
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    step = next((step for step in rounded if low <= step < high), low)
    return float(fits[gap] - fits[-1]), step


def _condition(encoder: BitEncoder, axes: list[Axis], truth: NDArray[np.bool_]) -> str:
    """Write a truth table as an XOR of conditions on single columns and one OR of ANDs."""
    factors: list[tuple[Axis, NDArray[np.bool_]]] = []
    others: list[Axis] = []
    for axis in axes:
        slices = np.moveaxis(truth, len(others), 0)
        differs = (slices != slices[0]).reshape(len(slices), -1)
        if (differs == differs[:, :1]).all():  # Each level keeps or negates the rest.
            truth = slices[0]
            if differs.any():
                factors.append((axis, differs[:, 0]))
        else:
            others.append(axis)
    if not factors and not others:
        return str(bool(truth)).upper()
    if not others and truth:  # The constant goes into the last factor.
        factors[-1] = factors[-1][0], ~factors[-1][1]
    parts = [_word_levels(encoder, *factor) for factor in factors]
    return join_conditions(
        "XOR", [*parts, _or_of_ands(encoder, others, truth)] if others else parts
    )


def _or_of_ands(encoder: BitEncoder, axes: list[Axis], truth: NDArray[np.bool_]) -> str:
    boxes = _cover(truth) if truth.size <= _MAX_WORDED_CELLS else None
    if boxes is None:
        names = encoder.bit_names(np.concatenate([axis.bits for axis in axes]))
        return f"TABLE({', '.join(names)})"
    terms = [
        [_word_levels(encoder, *side) for side in zip(axes, box, strict=True) if not side[1].all()]
        for box in boxes
    ]
    return join_conditions("OR", [join_conditions("AND", term) for term in sorted(terms, key=len)])


def _cover(truth: NDArray[np.bool_]) -> list[list[NDArray[np.bool_]]] | None:
    """Cover the true cells with boxes, each a set of levels on every axis, unless it takes many."""
    boxes: list[list[NDArray[np.bool_]]] = []
    covers = np.zeros(truth.shape, np.intp)
    while len(left := np.argwhere(truth & (covers == 0))):
        if len(boxes) == _MAX_TERMS:
            return None
        box = [np.arange(size) == level for size, level in zip(truth.shape, left[0], strict=True)]
        for axis, size in enumerate(truth.shape):
            box[axis] = np.ones(size, bool)
            box[axis] = np.moveaxis(truth[np.ix_(*box)], axis, 0).reshape(size, -1).all(axis=1)
        covers[np.ix_(*box)] += 1
        boxes.append(box)
    needed = []  # Later boxes may have covered all of an earlier one.
    for box in boxes:
        if (covers[np.ix_(*box)] == 1).any():
            needed.append(box)
        else:
            covers[np.ix_(*box)] -= 1
    return needed


def _word_levels(encoder: BitEncoder, axis: Axis, chosen: NDArray[np.bool_]) -> str:
    """Word some levels of one column, as one condition where their bits allow it."""
    for bit, values in zip(axis.bits, axis.patterns.T, strict=True):
        name = encoder.bit_names([bit])[0]
        if (values == chosen).all():
            return name
        if (values != chosen).all() and name.isidentifier() and not axis.has_missing:
            return f"NOT {name}"
    patterns = axis.patterns[chosen].astype(np.intp)
    common = np.where((patterns == patterns[0]).all(axis=0), patterns[0], -1)
    if (((axis.patterns == common) | (common < 0)).all(axis=1) == chosen).all():
        return axis.describe(encoder, common)
    return " or ".join(axis.describe(encoder, pattern) for pattern in patterns)
