"""The additive booster: search the residuals, add the terms that stand out, refit all."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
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
from sklearn_noisy.learners.boosting._coefficients import fit_coefficients
from sklearn_noisy.learners.boosting._columns import ColumnTerms
from sklearn_noisy.learners.boosting._deadline import Deadline
from sklearn_noisy.learners.boosting._likelihoods import (
    Likelihood,
    NoisySoftmax,
    label_probabilities,
)
from sklearn_noisy.learners.boosting._pools import (
    Pool,
    pool_main_effects,
    pool_products,
    pool_scaled_terms,
)
from sklearn_noisy.learners.boosting._prices import (
    WORTHWHILE_GAIN,
    Prices,
    admit_parities,
    are_needed,
)
from sklearn_noisy.learners.boosting._score_test import ScoreTest
from sklearn_noisy.learners.boosting._sum import Sum
from sklearn_noisy.learners.boosting._terms import Design, Ramp, Term, is_interaction

_N_CANDIDATES = 32  # from one search. Similar terms enter together, and the elastic net picks.
_FINDS_PER_PARITY = 8  # more for each parity so far, as the search finds its extensions many times
_MAX_ENTRIES = 2  # A dropped term may come back once, as it may be needed with the other sign.
# The parts of alpha at which weak main effects are pooled before and after interactions.
_EARLY_POOL_SHARE, _LATE_POOL_SHARE = 0.002, 0.5


class AdditiveBooster:
    """Builds a `Sum` round by round.

    `make_likelihood` takes the weights of the rows. Terms are chosen on the rows' counts as
    evidence, and only `fitted` follows the user's weights. `with_products` adds a last step for a
    target that may be a curved function of the sum.
    """

    def __init__(
        self,
        X: EncodedTable,
        make_likelihood: Callable[[Reals], Likelihood],
        searcher: Searcher,
        alpha: float,
        with_products: bool = False,
    ) -> None:
        self.X, self.columns = X, ColumnTerms(X)
        self.searcher, self.deadline = searcher, Deadline(searcher)
        self.likelihood = make_likelihood(X.counts)
        self.weighted = None if np.array_equal(X.weights, X.counts) else make_likelihood(X.weights)
        self.alpha, self.with_products = alpha / len(self.likelihood.outputs), with_products
        self.n_entries: Counter[tuple[int, Term]] = Counter()
        self.pooled_outputs: set[int] = set()  # those with a pool of main effects
        self.is_finished = False
        self._set_model(Sum.empty(self.likelihood))

    def fitted(self) -> Sum:
        """Return the model so far."""
        model, weighted = self.model, self.weighted
        if weighted is not None:
            if not model.terms:
                return Sum.empty(weighted)
            intercepts = model.intercepts + weighted.intercepts - self.likelihood.intercepts
            model = model._replace(intercepts=intercepts)
            model = fit_coefficients(
                model, model.coefs, self.design, weighted, self.deadline.is_due
            )
        return model.only(model.coefs != 0)

    def advance(self) -> bool:
        """Take the first kind of step that changes the terms, and tell whether there was one."""
        if self.is_finished:
            return False
        before = self._state()
        for step in (
            lambda: self._add_terms(self._find_column_terms),
            lambda: self._add_pools(self._find_clear_main_effects),
            lambda: self._add_terms(self._find_cheap_parities),
            lambda: self._add_pools(lambda test: pool_scaled_terms(test, self.prices)),
            lambda: self._add_terms(self._find_any_parities),
            self._add_terms_for_dismissed_labels,
            lambda: self._add_pools(self._find_useful_main_effects),
        ):
            if step():
                self._prune()
            if self._state() != before:
                return True
        self.is_finished = True
        if self.with_products and len(self.prices.parities) > 1:
            self._add_pools(self._find_products)
        return self._state() != before

    # Each of the following finds terms, with their signed evidence, or a pool for one output.

    def _find_column_terms(self, test: ScoreTest) -> dict[Term, float]:
        """Look through single bits, and the splits and ramps of promising columns."""
        return self.columns.admit(test, self.prices, self.deadline.is_near)

    def _find_cheap_parities(self, test: ScoreTest) -> dict[Term, float]:
        """Search the pairs of all bits, and longer parities of the columns in use."""
        candidates = self._search(self.X.usable, test, QUICK, r=2)
        if self.prices.columns:
            candidates += self._search(self.prices.bits, test, QUICK)
        return admit_parities(candidates, test, self.prices)

    def _find_any_parities(self, test: ScoreTest) -> dict[Term, float]:
        """Search all parities of up to `r` bits, and longest if there is no term yet."""
        fraction = THOROUGH if self.prices.columns else LAST_RESORT
        candidates = self._search(self.X.usable, test, fraction, alpha=1.0)
        return admit_parities(candidates, test, self.prices)

    def _find_clear_main_effects(self, test: ScoreTest) -> Pool | None:
        """Pool weak main effects early, or XORs of rare bits would stand in for their sums."""
        return self._find_main_effects(test, _EARLY_POOL_SHARE * self.alpha, min_gain=0)

    def _find_useful_main_effects(self, test: ScoreTest) -> Pool | None:
        """Pool weak main effects that promise a gain which is worth a longer formula.

        Where one column has an effect of its own, others are likely to, although few rows cannot
        prove it. The pool then needs no significance.
        """
        has_main_effect = not all(map(is_interaction, self.model.terms))
        alpha = 1.0 if has_main_effect else _LATE_POOL_SHARE * self.alpha
        return self._find_main_effects(test, alpha, WORTHWHILE_GAIN)

    def _find_main_effects(self, test: ScoreTest, alpha: float, min_gain: float) -> Pool | None:
        if test.output in self.pooled_outputs:
            return None
        if pool := pool_main_effects(test, self.model, self.columns, self.prices, alpha, min_gain):
            self.pooled_outputs.add(test.output)
        return pool

    def _find_products(self, test: ScoreTest) -> Pool | None:
        """Test the products of the terms without the small terms, which are their luckiest."""
        model, sizes = self.model, self._sizes()
        is_significant = map(self.prices.is_significant, model.terms, sizes)
        kept = ~model.active | np.fromiter(is_significant, bool)
        scores = self.design.scores(model.coefs * kept, model.intercepts)
        residuals = self.likelihood.residuals(scores, model.noise)
        without_small = ScoreTest(model.only(kept), test.output, residuals, self.X)
        return pool_products(without_small, test, self.alpha)

    def _search(
        self,
        bits: NDArray[np.intp],
        test: ScoreTest,
        fraction: float,
        r: float = math.inf,
        alpha: float = math.inf,
    ) -> list[BitSet]:
        """Return new parities that correlate with the residuals, for a fraction of the budget.

        Each parity so far is searched as one more bit, which is how a term grows beyond `r` bits.
        """
        X, searcher, so_far = self.X, self.searcher, self.prices.parities
        start = searcher.clock.elapsed
        found = searcher.search(
            np.concatenate([X.packed[bits], xor_columns(X.packed, so_far)]),
            [self._as_labels(test)],
            searcher.allowance(fraction / len(self.likelihood.outputs)),
            top=_N_CANDIDATES + _FINDS_PER_PARITY * min(len(so_far), _N_CANDIDATES),
            alpha=alpha,
            r=min(r, searcher.settings.r or r),
            coarse=True,
        )
        self.deadline.leave_out(searcher.clock.elapsed - start)
        parities = []
        for parity in found:
            members: BitSet = frozenset()
            for i in parity.bits:
                members ^= {int(bits[i])} if i < len(bits) else so_far[i - len(bits)]
            parities.append(members)
        return [p for p in dict.fromkeys(parities) if p not in test.terms][:_N_CANDIDATES]

    def _as_labels(self, test: ScoreTest) -> Contrast:
        """Turn residuals into weighted labels. Those of rows with equal cells are added up."""
        starts, sums = self.X.starts, np.zeros(self.X.n_rows)
        sums[starts] = np.add.reduceat(test.residuals.gradients[0], starts)
        # The search takes whole weights as row counts, and others as at most one row each. Where
        # rows repeat, pass the counts that carry as much evidence as the residuals.
        counts = sums * np.abs(sums).sum() / (test.residuals.variances.sum() + 1)
        signed = np.rint(counts) if np.abs(counts).sum() > 2 * len(starts) else sums
        return Contrast(signed > 0, abs(signed))

    # The following change the model.

    def _add_terms(
        self, find: Callable[[ScoreTest], dict[Term, float]], start: Likelihood | None = None
    ) -> bool:
        """Add and fit terms that are significant one by one, and tell whether there were any.

        With `start`, which has no noise, the fit begins afresh at that likelihood's maximum.
        """
        active = set(compress(self.model.term_keys(), self.model.active))
        new = {
            key: evidence
            for test in self._each_test()
            for term, evidence in find(test).items()
            if (key := (test.output, term)) not in active and self.n_entries[key] < _MAX_ENTRIES
        }
        if new:
            self.n_entries.update(new.keys())
            outputs, terms = zip(*new, strict=True)
            # A new term that was in a pool leaves it, and is no longer shrunk by its prior.
            model = self.model.only(
                np.array([key not in new for key in self.model.term_keys()], bool)
            )
            signs = np.append(model.coefs, list(new.values()))
            model = model.plus(terms, outputs, np.zeros(len(new)))
            if start is not None:
                model = model._replace(coefs=0 * signs, intercepts=start.intercepts, noise=0.0)
                design = model.design(self.X.packed, self.X.n_rows)
                model = fit_coefficients(model, signs, design, start, self.deadline.is_due)
                model = model._replace(noise=self.likelihood.noise)
            self._refit(model, signs)
        return bool(new)

    def _add_terms_for_dismissed_labels(self) -> bool:
        """Look for a pattern in the labels that the model puts down to noise.

        Their gradients have faded, so no other step could learn a rare class or an exception that
        was once dismissed. The test and the start of the fit therefore take all labels as right.
        """
        model, likelihood = self.model, self.likelihood
        if not (isinstance(likelihood, NoisySoftmax) and model.noise and model.terms):
            return False
        exact, before = likelihood.without_noise(), self._log_likelihood()
        residuals = exact.residuals(np.log(label_probabilities(self.scores, model.noise).T), 0)
        prices = Prices([], self.X, self.alpha)  # To start afresh takes as much as a first term.

        def find(test: ScoreTest) -> dict[Term, float]:
            test = ScoreTest(model, test.output, residuals, self.X)
            found = self._find_column_terms(test) | self._find_cheap_parities(test)
            return {t: found[t] for t in found if abs(found[t]) > prices.full(t)}

        if self._add_terms(find, start=exact) and self._log_likelihood() <= before:
            self._set_model(model)
        return self.model is not model

    def _add_pools(self, find: Callable[[ScoreTest], Pool | None]) -> bool:
        """Add and fit the new terms of pools, and tell whether there were any."""
        model, present = self.model, set(self.model.term_keys())
        for test in self._each_test():
            if pool := find(test):
                keys = [(test.output, term) for term in pool.terms]
                new = [key not in present and self.n_entries[key] < _MAX_ENTRIES for key in keys]
                self.n_entries.update(compress(keys, new))
                terms = list(compress(pool.terms, new))
                model = model.plus(terms, [test.output] * len(terms), 1 / pool.variances[new])
        if has_grown := len(model.terms) > len(present):
            self._refit(model)
        return has_grown

    def _prune(self) -> None:
        """Move the cuts, and drop the terms that are no longer needed."""
        if not self.deadline.is_near():
            if self._move_cuts():
                self._refit(self.model.only(self.model.coefs != 0))
            self._drop_small_terms()
        if not self.model.coefs.all():
            self._set_model(self.model.only(self.model.coefs != 0))

    def _drop_small_terms(self) -> None:
        """Drop the terms that look unneeded, if the likelihood loses no more than their prices.

        A term that separates classes leaves no doubt about its rows, so its standard error is huge
        and it looks small. If too much is lost, only the smaller half is tried, and so on.
        """
        model, sizes = self.model, self._sizes()
        small = np.flatnonzero(~are_needed(model, sizes, self.X, self.alpha) & (model.coefs != 0))
        small = small[np.argsort(sizes[small], kind="stable")]
        while len(small) and not self.deadline.is_near():
            before, kept = self._log_likelihood(), model.coefs != 0
            kept[small] = False
            self._refit(model.only(kept))
            saved = sum(self.prices.full(model.terms[i]) for i in small)  # given the kept terms
            if before - self._log_likelihood() <= saved:
                return
            self._set_model(model)
            small = small[: len(small) // 2]

    def _move_cuts(self) -> bool:
        """Move each cut to where the likelihood is highest, in all its parities at once."""
        before = self.model
        for bit in self.columns.movable_cuts(before):
            if self.deadline.is_near():
                break
            model = self.model
            reads = [not isinstance(term, Ramp) and bit in term for term in model.terms]
            flipped = self.design.scores(model.coefs * np.where(reads, -1, 1), model.intercepts)
            gains = self.likelihood.by_row(flipped, model.noise)
            gains -= self.likelihood.by_row(self.scores, model.noise)
            if (better := self.columns.better_cut(bit, gains)) != bit:
                self._set_model(model.with_changed(reads, frozenset([bit, better])))
        return self.model is not before

    def _refit(self, model: Sum, signs: Reals | None = None) -> None:
        """Fit a model and make it the current one. By default, coefficients keep their signs."""
        signs = model.coefs if signs is None else signs
        design = model.design(self.X.packed, self.X.n_rows)
        model = fit_coefficients(model, signs, design, self.likelihood, self.deadline.is_due)
        self._set_model(model, design)

    def _set_model(self, model: Sum, design: Design | None = None) -> None:
        """Make a model the current one, and work out what follows from it."""
        X = self.X
        self.model, self.design = model, design or model.design(X.packed, X.n_rows)
        self.scores = self.design.scores(model.coefs, model.intercepts)
        self.residuals = self.likelihood.residuals(self.scores, model.noise)
        self.prices = Prices(compress(model.terms, model.active), X, self.alpha)
        self._tests: dict[int, ScoreTest] = {}

    # The following describe the current model.

    def _state(self) -> dict[tuple[int, Term], bool]:
        """Return the terms, and whether each is pooled."""
        return dict(zip(self.model.term_keys(), self.model.pooled.tolist(), strict=True))

    def _log_likelihood(self) -> float:
        return self.likelihood.by_row(self.scores, self.model.noise).sum()

    def _sizes(self) -> Reals:
        """Return each coefficient in units of the standard error that it would have alone."""
        return np.abs(self.model.coefs) * np.sqrt(self.design.moments(self.residuals.variances)[1])

    def _each_test(self) -> Iterator[ScoreTest]:
        """Yield the test for each output, while there is time."""
        for output in self.likelihood.outputs:
            if self.deadline.is_near():
                return
            if output not in self._tests:
                self._tests[output] = ScoreTest(self.model, output, self.residuals, self.X)
            yield self._tests[output]
