"""The additive booster: search the residuals, add the terms that stand out, refit all."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy.learners._core import (
    LAST_RESORT,
    QUICK,
    THOROUGH,
    BitSet,
    Contrast,
    EncodedTable,
    Reals,
    Searcher,
    xor_columns,
)
from sklearn_noisy.learners.boosting._admission import (
    WORTHWHILE_GAIN,
    Prices,
    ScoreTest,
    admit,
    are_needed,
)
from sklearn_noisy.learners.boosting._columns import ColumnTerms
from sklearn_noisy.learners.boosting._losses import Loss, SquaredLoss
from sklearn_noisy.learners.boosting._pools import (
    Pool,
    modified_terms,
    products_of_terms,
    weak_effects,
)
from sklearn_noisy.learners.boosting._sum import Sum, refit
from sklearn_noisy.learners.boosting._terms import Design, Ramp, Term

_TOP = 32  # Near-copies of a term enter together, and the elastic net averages or drops them.
_SPELLINGS = 8  # more finds for each term, as a parity can be spelled from several of them
_MAX_ENTRIES = 2  # A dropped term may come back once, as it may be needed with the other sign.
_FINAL_PASSES = 10  # over the rows: about what it takes to end a step and describe the model
_FIT_PER_SCAN = 0.5  # the time to take in the terms of columns, over that to find them
# Before interactions are searched, weak columns are pooled only at this multiple of alpha.
# Afterwards half of alpha will do, if they promise a gain that is worth a longer formula.
_EARLY_LEVEL, _LATE_LEVEL = 0.002, 0.5

Recruiter = Callable[[ScoreTest], Iterator[tuple[Term, float]]]


class AdditiveBooster:
    """The state of one fit. `make_loss` takes the weights of the rows."""

    def __init__(
        self, X: EncodedTable, make_loss: Callable[[Reals], Loss], searcher: Searcher, alpha: float
    ) -> None:
        self.X, self.searcher, self.columns = X, searcher, ColumnTerms(X)
        self.loss = make_loss(X.counts)
        self.weighted_loss = None if np.array_equal(X.weights, X.counts) else make_loss(X.weights)
        self.alpha = alpha / len(self.loss.outputs)
        self.entries: Counter[tuple[int, Term]] = Counter()
        self.with_main_effects: set[int] = set()
        self.is_finished = False
        self._adopt(Sum.empty(self.loss))

    def fitted(self) -> Sum:
        """Return the model so far. Its terms follow the evidence, its coefficients the weights."""
        model, loss = self.model, self.weighted_loss
        if loss is None:
            return model.only(model.coefs != 0)
        if not model.terms:
            return Sum.empty(loss)
        model = model._replace(intercepts=model.intercepts + loss.intercepts - self.loss.intercepts)
        model = refit(model, model.coefs, self.design, loss, self.searcher.out_of_time)
        return model.only(model.coefs != 0)

    def advance(self) -> bool:
        """Take the first kind of step that changes the terms, and tell whether there was one."""
        if self.is_finished:
            return False
        before = self._state()
        has_main_effect = any(isinstance(t, Ramp) or len(t) == 1 for t in self.model.terms)
        late_level = 1 / self.alpha if has_main_effect else _LATE_LEVEL
        steps = (
            partial(self._recruit, self._column_terms),
            partial(self._pool_main_effects, _EARLY_LEVEL, 0),
            partial(self._recruit, self._near_parities),
            self._pool_modified_terms,
            partial(self._recruit, self._far_parities),
            partial(self._pool_main_effects, late_level, WORTHWHILE_GAIN),
        )
        for step in steps:
            step()
            if self._state() != before:
                return True
        is_linear = isinstance(self.loss, SquaredLoss)
        if is_linear and len(self.prices.parities) > 1 and not self.searcher.out_of_time():
            self._pool_products()
        self.is_finished = True
        return self._state() != before

    def _state(self) -> dict[tuple[int, Term], bool]:
        return dict(zip(self.model.scored_terms(), self.model.pooled.tolist(), strict=True))

    def _adopt(self, model: Sum, design: Design | None = None) -> None:
        X, clock = self.X, self.searcher.clock
        start = clock.elapsed
        self.model, self.design = model, design or model.design(X.packed, X.n_rows)
        self.scores = self.design.scores(model.coefs, model.intercepts)
        self.residuals = self.loss.residuals(self.scores, model.noise)
        clock.reserved = min(_FINAL_PASSES * (clock.elapsed - start), clock.max_time / 2)
        self.prices = Prices(compress(model.terms, model.leading), X, self.alpha)
        self._tests: dict[int, ScoreTest] = {}

    def _sizes(self) -> Reals:
        return np.abs(self.model.coefs) * np.sqrt(self.design.moments(self.residuals.variances)[1])

    def _each_score(self) -> Iterator[ScoreTest]:
        """Yield a test for each score, while there is time."""
        for output in self.loss.outputs:
            if self.searcher.out_of_time():
                return
            if output not in self._tests:
                self._tests[output] = ScoreTest(self.model, output, self.residuals, self.X)
            yield self._tests[output]

    def _recruit(self, recruiter: Recruiter) -> None:
        """Add the terms that are significant one by one."""
        leading = set(compress(self.model.scored_terms(), self.model.leading))
        new = {
            key: evidence
            for test in self._each_score()
            for term, evidence in recruiter(test)
            if (key := (test.output, term)) not in leading and self.entries[key] < _MAX_ENTRIES
        }
        if new:
            self.entries.update(new.keys())
            outputs, terms = zip(*new, strict=True)
            # A term that a pool held back stands alone from now on.
            model = self.model.only(
                np.array([key not in new for key in self.model.scored_terms()], bool)
            )
            signs = np.append(model.coefs, list(new.values()))
            self._refit(model.plus(terms, outputs, np.zeros(len(new))), signs)
            self._tidy()

    def _column_terms(self, test: ScoreTest) -> Iterator[tuple[Term, float]]:
        """Look through the columns, and keep back more time the more there is to fit afterwards."""
        clock = self.searcher.clock
        start, reserved = clock.elapsed, clock.reserved

        def out_of_time() -> bool:
            clock.reserved = reserved + _FIT_PER_SCAN * (clock.elapsed - start)
            return self.searcher.out_of_time()

        return self.columns.admit(test, self.prices, out_of_time)

    def _near_parities(self, test: ScoreTest) -> Iterator[tuple[Term, float]]:
        """Search the pairs of all bits, and longer parities of the columns in use."""
        nominees = self._nominate(self.X.usable, test, QUICK, r=2)
        if self.prices.columns:
            nominees += self._nominate(self.prices.familiar, test, QUICK)
        return admit(nominees, test, self.prices)

    def _far_parities(self, test: ScoreTest) -> Iterator[tuple[Term, float]]:
        fraction = THOROUGH if self.prices.columns else LAST_RESORT
        return admit(self._nominate(self.X.usable, test, fraction, alpha=1.0), test, self.prices)

    def _nominate(
        self,
        bits: NDArray[np.intp],
        test: ScoreTest,
        fraction: float,
        r: float = math.inf,
        alpha: float = math.inf,
    ) -> list[BitSet]:
        """Search these bits and the parities so far, which is how a term grows beyond `r` bits."""
        X, searcher, terms = self.X, self.searcher, self.prices.parities
        found = searcher.search(
            np.concatenate([X.packed[bits], xor_columns(X.packed, terms)]),
            [self._contrast(test)],
            searcher.allowance(fraction / len(self.loss.outputs)),
            top=_TOP + _SPELLINGS * min(len(terms), _TOP),
            alpha=alpha,
            r=min(r, searcher.settings.r or r),
            coarse=True,
        )
        parities = []
        for parity in found:
            members: BitSet = frozenset()
            for i in parity.bits:
                members ^= {int(bits[i])} if i < len(bits) else terms[i - len(bits)]
            parities.append(members)
        return [p for p in dict.fromkeys(parities) if p not in test.terms][:_TOP]

    def _contrast(self, test: ScoreTest) -> Contrast:
        """Turn residuals into weighted labels. Rows with equal cells pull against each other."""
        starts, pulls = self.X.starts, np.zeros(self.X.n_rows)
        pulls[starts] = np.add.reduceat(test.residuals.slopes[0], starts)
        # The search takes whole weights as row counts, and others as at most one row each. Where
        # rows repeat, pass the counts that carry as much evidence as the residuals.
        counts = pulls * np.abs(pulls).sum() / (test.residuals.variances.sum() + 1)
        pulls = np.rint(counts) if np.abs(counts).sum() > 2 * len(starts) else pulls
        return Contrast(pulls > 0, abs(pulls))

    def _pool_modified_terms(self) -> None:
        pools = {test.output: modified_terms(test, self.prices) for test in self._each_score()}
        if self._add_pools(pools).any():
            self._tidy()

    def _pool_products(self) -> None:
        """Add products of terms. Judge them without the small terms, which are their luckiest."""
        model, sizes = self.model, self._sizes()
        is_small = np.zeros(len(sizes), bool)
        for i in np.flatnonzero(model.leading):
            is_small[i] = not self.prices.is_paid(model.terms[i], sizes[i])
        scores = self.design.scores(model.coefs * ~is_small, model.intercepts)
        residuals, large = self.loss.residuals(scores, model.noise), model.only(~is_small)
        pools = {}
        for test in self._each_score():
            given_large = ScoreTest(large, test.output, residuals, self.X)
            pools[test.output] = products_of_terms(given_large, test, self.alpha)
        self._add_pools(pools)

    def _pool_main_effects(self, level: float, min_gain: float) -> None:
        """Give every column a small effect, if those not in use are significant together."""
        pools = {}
        for test in self._each_score():
            if test.output in self.with_main_effects:
                continue
            alpha = level * self.alpha
            if pool := weak_effects(test, self.columns, self.model, self.prices, alpha, min_gain):
                pools[test.output] = pool
        self.with_main_effects |= pools.keys()
        if self._add_pools(pools).any():
            self._tidy()

    def _add_pools(self, pools: Mapping[int, Pool | None]) -> NDArray[np.bool_]:
        """Add and fit the pools' new terms, and tell which those are."""
        model, present = self.model, set(self.model.scored_terms())
        for output, pool in pools.items():
            terms, variances = pool or ([], np.empty(0))
            keys = [(output, term) for term in terms]
            new = [key not in present and self.entries[key] < _MAX_ENTRIES for key in keys]
            self.entries.update(compress(keys, new))
            model = model.plus(list(compress(terms, new)), [output] * sum(new), 1 / variances[new])
        is_new = np.arange(len(model.terms)) >= len(present)
        if is_new.any():
            self._refit(model)
        return is_new

    def _refit(self, model: Sum, signs: Reals | None = None) -> None:
        signs = model.coefs if signs is None else signs
        design = model.design(self.X.packed, self.X.n_rows)
        self._adopt(refit(model, signs, design, self.loss, self.searcher.out_of_time), design)

    def _tidy(self) -> None:
        """Move the cuts, and drop the terms that are no longer needed."""
        if not self.searcher.out_of_time():
            moved = self._move_cuts()
            kept = are_needed(self.model, self._sizes(), self.X, self.alpha)
            if moved or self.model.coefs[~kept].any():
                self._refit(self.model.only(kept & (self.model.coefs != 0)))
        if not self.model.coefs.all():
            self._adopt(self.model.only(self.model.coefs != 0))

    def _move_cuts(self) -> bool:
        """Move each cut to where the likelihood is highest, in all its parities at once."""
        before = self.model
        for bit in self.columns.movable_cuts(before):
            if self.searcher.out_of_time():
                break
            model = self.model
            reads = [not isinstance(term, Ramp) and bit in term for term in model.terms]
            flipped = self.design.scores(model.coefs * np.where(reads, -1, 1), model.intercepts)
            gains = self.loss.row_fits(flipped, model.noise)
            gains -= self.loss.row_fits(self.scores, model.noise)
            if (better := self.columns.better_cut(bit, gains)) != bit:
                self._adopt(model.with_changed(reads, frozenset([bit, better])))
        return self.model is not before
