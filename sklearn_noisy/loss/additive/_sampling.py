"""The loss of scores that are a sum over columns, by sampling only what flips do together.

The effect of each flip on its own is computed exactly. From those effects comes a *guess* at the
loss of any draw, whose mean is known exactly too. For a regressor the guess is the sum of the
effects, and for a classifier it is that the class changes if one of the flips changes it alone.
Only the difference between the loss and the guess is sampled, which is 0 in most draws. (The guess
is what statisticians call a control variate.) A draw costs only its flips.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_noisy._chunks import chunks
from sklearn_noisy._jit import kernel
from sklearn_noisy.loss._base import (
    CHANGE,
    LARGEST_LOSS,
    LOSSES,
    ROUNDING,
    Estimate,
    Query,
    loss_without_output,
)
from sklearn_noisy.loss._effort import Effort
from sklearn_noisy.loss._flips import FlipSource, RaisedRates, draw_flips
from sklearn_noisy.loss._rows import BitRows
from sklearn_noisy.loss._sampling import normal_errors, standard_deviations
from sklearn_noisy.loss.additive._terms import ScoreTerms, find_piece, find_term

# A trial on this many rows, with this part of the draws, tells how many draws match plain sampling.
_TRIAL_ROWS, _TRIAL_DRAWS = 128, 1 / 4
# The trial is itself noisy, so this many times as many are taken.
_SAFETY = 1.5
# Whatever it says, a mean gets between these parts of the draws that were asked for.
_FEWEST_DRAWS, _MOST_DRAWS = 1 / 10, 4
# The gradient toggles every bit of some draws: this many bits in all, and at least one draw a row.
_TOGGLED_BITS = 2**22
# Short calls of the kernel keep Ctrl-C working.
_DRAWS_AND_BITS_A_CALL = 2**19

# A column that flips have touched: its new code, and the line of weights and the factor of that.
_CHANGE = np.dtype(
    [("column", np.uint64), ("code", np.int64), ("line", np.uint64), ("factor", np.float64)]
)


class _LossRule(NamedTuple):
    """How scores become a loss."""

    power: int
    """0 for a change of class, 1 for the absolute loss and 2 for the squared one."""
    largest: float
    refused: float
    """The loss of a row for which the model has no output."""


class _Draws(NamedTuple):
    """How each row is sampled."""

    source: FlipSource
    discount: float
    rates: np.ndarray
    n_draws: int
    n_toggled: int
    """How many of the draws also serve the gradient."""


class _Batch(NamedTuple):
    """One entry for each row."""

    codes: np.ndarray
    scores: np.ndarray
    references: np.ndarray
    no_flip: np.ndarray
    scales: np.ndarray
    row_weights: np.ndarray


class _Row(NamedTuple):
    """The row that is being sampled, as it is stored."""

    codes: np.ndarray
    states: np.ndarray
    """Of its bits."""
    terms: np.ndarray
    """Shape (n_columns, n_scores)."""
    scores: np.ndarray
    reference: float


class _Guess(NamedTuple):
    """Each flip of a draw adds ``alone[bit] * (1 - overlap * guess)`` to the guess, from 0 on."""

    quiet: float
    """The loss without flips, from which the guess counts."""
    alone: np.ndarray
    overlap: float


class _Sums(NamedTuple):
    """What sampling found for each row. Losses count from the row's loss without flips."""

    quiet: np.ndarray
    """That loss without flips."""
    guess: np.ndarray
    """The exact mean of the guess."""
    rest: np.ndarray
    """The mean of the weighted differences between the loss and the guess."""
    rest_size: np.ndarray
    """Their root mean square."""
    loss_size: np.ndarray
    """The root mean square of the loss."""
    worst: np.ndarray
    """The largest effect of a refusal, or of a single flip, scaled down if that is rarely drawn."""


@dataclass
class ColumnSampledLoss:
    """The loss of a model whose ``scores`` on the rows move as the sum of its ``terms`` does.

    A regressor's only score is its output. A classifier predicts the class with the highest score,
    or with only one score, the second class if that is above 0. Scores beyond ``largest`` overflow.
    """

    terms: ScoreTerms
    rows: BitRows
    scores: np.ndarray
    largest: float
    references: np.ndarray
    loss: str
    effort: Effort

    @property
    def cost(self) -> float:
        n_draws = _FEWEST_DRAWS * self.effort.n_draws
        return 1e6 + self.rows.n_rows * (100.0 * n_draws + 5.0 * self.rows.n_bits)

    def __call__(self, query: Query) -> Estimate:
        rng, n_draws = np.random.default_rng(self.effort.seed), self._count_draws(query)
        raised = RaisedRates.from_rates(query.rates, self.rows)
        sums, gradient = self._sample(np.arange(self.rows.n_rows), raised, n_draws, query, rng)
        samples = (sums.quiet + sums.guess + sums.rest).clip(0, 1 if self.loss == CHANGE else None)
        deviations = standard_deviations(sums.rest, sums.rest_size)
        error, mean_error = normal_errors(
            deviations, sums.worst * raised.heaviest, n_draws, query.row_weights
        )
        mean_error += ROUNDING * query.row_weights @ samples
        return Estimate(samples, error + ROUNDING * samples, mean_error, gradient, "sampled")

    def _count_draws(self, query: Query) -> int:
        """As many draws a row as make the result as precise as sampling the model itself."""
        n_rows, n_draws = self.rows.n_rows, self.effort.n_draws
        if query.rough:
            return math.ceil(_FEWEST_DRAWS * n_draws)
        which = np.unique(np.arange(_TRIAL_ROWS) * n_rows // _TRIAL_ROWS)
        raised = RaisedRates.from_rates(query.rates, self.rows.take(which))
        rng, count = np.random.default_rng([self.effort.seed, 1]), math.ceil(_TRIAL_DRAWS * n_draws)
        sums, _ = self._sample(which, raised, count, query.quietly(gradient=False), rng)
        # Plain sampling draws on the condition that a bit flips, which scales its mean square.
        plain_size = sums.loss_size * np.sqrt(FlipSource.from_rates(query.rates).activity)
        plain = np.hypot.reduce(standard_deviations(sums.guess + sums.rest, plain_size))
        ours = np.hypot.reduce(standard_deviations(sums.rest, sums.rest_size))
        # A trial that met no loss tells nothing about the other rows.
        needed = _SAFETY * min(ours / plain, _MOST_DRAWS) ** 2 if plain else 1
        # A row's own interval also allows for outcomes that no draw met, so it needs all draws.
        fewest = _FEWEST_DRAWS if query.mean_only and n_rows > _TRIAL_ROWS else 1
        return math.ceil(np.clip(needed, fewest, _MOST_DRAWS) * n_draws)

    def _sample(
        self,
        which: np.ndarray,
        raised: RaisedRates,
        n_draws: int,
        query: Query,
        rng: np.random.Generator,
    ) -> tuple[_Sums, np.ndarray]:
        """The sums of the rows ``which``, for which the rates were raised, and the gradient."""
        n_toggled = min(1 + _TOGGLED_BITS // (len(which) * self.rows.n_bits), n_draws)
        draws = _Draws(
            raised.source, raised.discount, query.rates, n_draws, n_toggled * query.gradient
        )
        refused = 1.0 if self.loss == CHANGE else loss_without_output(self.loss, self.scores)
        rule = _LossRule(LOSSES.index(self.loss), self.largest, refused)
        sums, gradient = np.empty((len(which), len(_Sums._fields))), np.zeros_like(query.rates)
        for part in chunks(len(which), _DRAWS_AND_BITS_A_CALL // (n_draws + self.rows.n_bits)):
            some = which[part]
            batch = _Batch(
                self.terms.codes(self.rows.take(some)),
                self.scores[some],
                self.references[some],
                raised.no_flip[part],
                raised.scales[part],
                query.row_weights[some],
            )
            _sample_rows(self.terms, rule, batch, draws, rng, sums[part], gradient)
            query.progress(batch.row_weights.sum())
        return _Sums(*sums.T), gradient


@kernel
def _sample_rows(
    terms: ScoreTerms,
    rule: _LossRule,
    batch: _Batch,
    draws: _Draws,
    rng: np.random.Generator,
    sums: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Write each row's ``_Sums``, and add to the gradient."""
    n_bits = len(terms.bit_masks)
    states, alone = np.empty(n_bits, np.uint8), np.empty(n_bits)
    stored = np.empty((len(terms.columns), terms.weights.shape[1]))
    for at in range(len(sums)):
        row = _Row(batch.codes[at], states, stored, batch.scores[at], batch.references[at])
        _unpack_row(terms, row)
        quiet, row_weight = _loss(row.scores, row.reference, rule), batch.row_weights[at]
        _toggle_each(terms, rule, row, np.empty(0, np.uint32), quiet, alone)
        if draws.n_toggled:
            _add_slopes(gradient, states, alone, row_weight * batch.no_flip[at])
        # Effects add up for a regressor. For a classifier they are all 0 or 1, or all 0 or -1,
        # and a further one adds nothing.
        guess = _Guess(quiet, alone, 1 - 2 * quiet if rule.power == 0 else 0.0)
        mean, worst, largest = _expect(guess, states, draws)
        weights = batch.scales[at], row_weight, max(largest, 1.0)
        rest, rest_size, loss_size = _draw(terms, rule, row, guess, draws, weights, rng, gradient)
        worst = max(worst, rule.refused)
        for k, value in enumerate((quiet, mean, rest, rest_size, loss_size, worst)):
            sums[at, k] = value


@kernel
def _expect(guess: _Guess, states: np.ndarray, draws: _Draws) -> tuple[float, float, float]:
    """The mean of the guess, the ``worst`` effect of a single flip, and the largest."""
    mean, worst, largest = 0.0, 0.0, 0.0
    for bit, effect in enumerate(guess.alone):
        rate = draws.rates[states[bit], bit] if effect else 0.0
        if rate:
            mean += rate * effect * (1 - guess.overlap * mean)
            n_drawn = rate / draws.discount * draws.n_draws
            worst, largest = max(worst, abs(effect) * min(n_drawn, 1.0)), max(largest, abs(effect))
    return mean, worst, largest


@kernel
def _draw(
    terms: ScoreTerms,
    rule: _LossRule,
    row: _Row,
    guess: _Guess,
    draws: _Draws,
    weights: tuple[float, float, float],
    rng: np.random.Generator,
    gradient: np.ndarray,
) -> tuple[float, float, float]:
    """One row's ``rest``, ``rest_size`` and ``loss_size``. Adds its draws to the gradient."""
    # Sums are kept in multiples of `unit`, so that the squares of huge losses do not overflow.
    (scale, row_weight, unit), (quiet, alone, overlap) = weights, guess
    flips, noisy = np.empty(len(alone), np.uint32), np.empty(len(row.scores))
    changes = np.empty(len(row.codes), _CHANGE)
    rest, rest_squares, loss_squares = 0.0, 0.0, 0.0
    for draw in range(draws.n_draws):
        n_flips = draw_flips(draws.source, row.states, True, rng, flips)
        weight, guessed = scale, 0.0
        for at in range(n_flips):
            weight *= draws.discount
            guessed = guessed * (1 - overlap * alone[flips[at]]) + alone[flips[at]]
        count = _find_changes(terms, row, flips, n_flips, changes)
        _move_scores(terms.weights, row, changes, count, -1, noisy)
        loss = _loss(noisy, row.reference, rule)
        difference = weight * (loss - quiet - guessed) / unit
        rest += difference
        rest_squares += difference**2
        loss_squares += weight * ((loss - quiet) / unit) ** 2
        if draw < draws.n_toggled and n_flips:
            gains = np.empty(len(alone))
            _toggle_each(terms, rule, row, flips[:n_flips], loss, gains)
            for bit in flips[:n_flips]:  # Toggling these takes a flip away.
                gains[bit] = -gains[bit]
            _add_slopes(gradient, row.states, gains, weight * row_weight / draws.n_toggled)
    rest_size = min(np.sqrt(rest_squares / draws.n_draws) * unit, LARGEST_LOSS)
    loss_size = min(np.sqrt(loss_squares / draws.n_draws) * unit, LARGEST_LOSS)
    return rest / draws.n_draws * unit, rest_size, loss_size


@kernel
def _unpack_row(terms: ScoreTerms, row: _Row) -> None:
    """Fill in a row's ``states`` and ``terms`` from its codes."""
    for c, column in enumerate(terms.columns):
        code, last_bit = row.codes[c], column["first_bit"] + column["width"] - 1
        for place in range(column["width"]):
            row.states[np.uint64(last_bit - place)] = code >> place & 1
        line, factor = find_term(column, terms.pieces, code)
        for k in range(len(row.scores)):
            row.terms[c, k] = factor * terms.weights[line, k]


@kernel(inline="always")
def _find_changes(
    terms: ScoreTerms, row: _Row, flips: np.ndarray, n_flips: int, changes: np.ndarray
) -> int:
    """Write a ``_CHANGE`` for each column that the flips touch, and count them."""
    count, last, code = 0, -1, 0
    for at in range(n_flips):  # The flips come in rising order, so those of a column are together.
        c = terms.bit_columns[flips[at]]
        stored = row.codes[c]
        code = (code if c == last else stored) ^ terms.bit_masks[flips[at]]
        count, last = count + (c != last), c
        change = changes[np.uint64(count - 1)]
        change["column"], change["code"] = c, code
    for at in range(count):
        change = changes[at]
        line, factor = find_term(terms.columns[change["column"]], terms.pieces, change["code"])
        change["line"], change["factor"] = line, factor
    return count


@kernel(inline="always")
def _move_scores(
    weights: np.ndarray, row: _Row, changes: np.ndarray, count: int, spared: int, noisy: np.ndarray
) -> None:
    """Write the scores after ``count`` changes, without the one at the place ``spared``."""
    for k in range(len(noisy)):
        score = row.scores[k]
        for at in range(count):
            change = changes[at]
            if at != spared:
                term = change["factor"] * weights[change["line"], k]
                score += term - row.terms[change["column"], k]
        noisy[k] = score


@kernel
def _toggle_each(
    terms: ScoreTerms, rule: _LossRule, row: _Row, flips: np.ndarray, loss: float, gains: np.ndarray
) -> None:
    """Write what toggling each bit adds to the ``loss`` of a row in which ``flips`` happened."""
    columns, pieces, weights = terms[:3]
    n_scores = len(row.scores)
    moved, others, noisy = np.empty(n_scores), np.empty(n_scores), np.empty(n_scores)
    changes = np.empty(len(flips), _CHANGE)
    count, at = _find_changes(terms, row, flips, len(flips), changes), 0
    _move_scores(weights, row, changes, count, -1, moved)
    margin = _margin(moved) if rule.power == 0 else 0.0
    gains[:] = 0.0
    for c, column in enumerate(columns):
        code = row.codes[c]
        if at < count and changes[at]["column"] == c:
            _move_scores(weights, row, changes, count, at, others)
            code, at = changes[at]["code"], at + 1
        else:
            for k in range(len(moved)):
                others[k] = moved[k]
        n_idle = _count_idle_bits(column, pieces, weights, code, margin)
        for place in range(n_idle, column["width"]):
            line, factor = find_term(column, pieces, code ^ (1 << place))
            for k in range(len(noisy)):
                noisy[k] = others[k] + (factor * weights[line, k] - row.terms[c, k])
            bit = column["first_bit"] + column["width"] - 1 - place
            gains[bit] = _loss(noisy, row.reference, rule) - loss


@kernel(inline="always")
def _count_idle_bits(
    column: np.void, pieces: np.ndarray, weights: np.ndarray, code: int, margin: float
) -> int:
    """How many of a code's lowest bits are too small to use up the margin, or to reach a limit."""
    if column["piece"] < 0 or not margin > 0:
        return 0
    line, value = find_term(column, pieces, code)
    step, weight = abs(pieces[find_piece(column, code), 1]), 0.0
    for k in range(weights.shape[1]):
        weight = max(weight, abs(weights[line, k]))
    room = np.fmin(
        np.fmin(column["highest"] - value, value - column["lowest"]), margin / weight / 2
    )
    # A float's exponent is the whole part of its logarithm. NaN steps leave no bit idle.
    n_steps = room / step
    return min(math.frexp(min(n_steps, 1e300))[1] - 1, column["n_low"]) if n_steps >= 1 else 0


@kernel
def _margin(scores: np.ndarray) -> float:
    """How far the highest score is above the next, or the only one from 0."""
    if len(scores) == 1:
        return abs(scores[0])
    first, second = -np.inf, -np.inf
    for score in scores:
        first, second = max(first, score), max(second, min(first, score))
    return 0.0 if np.isnan(scores[0]) else first - second


@kernel(inline="always")
def _loss(scores: np.ndarray, reference: float, rule: _LossRule) -> float:
    if rule.power:
        gap = abs(scores[0] - reference)
        loss = min(gap if rule.power == 1 else gap * gap, LARGEST_LOSS)
        return loss if abs(scores[0]) <= rule.largest else rule.refused
    best = np.int64(scores[0] > 0) if len(scores) == 1 else 0
    for k in range(1, len(scores)):  # Scores that overflow are equal, and then the first one wins.
        if scores[k] > scores[best] and scores[best] <= rule.largest:
            best = k
    return 1.0 if best != reference or np.isnan(scores[0]) else 0.0


@kernel
def _add_slopes(gradient: np.ndarray, states: np.ndarray, gains: np.ndarray, weight: float) -> None:
    for bit in range(len(gains)):
        gradient[states[bit], bit] += weight * gains[bit]
