"""The choice of parities for `ParityFeatures`: the significant ones first, then weak ones."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from sklearn_noisy.learners._core import Coverage, Searcher, TrainingSet, group_rows, xor_columns
from sklearn_noisy.learners.features._values import ParityValues
from sklearn_noisy.learners.parity import N_RUNNERS_UP, CutSearch, gap_bits, retest_where_defined
from sklearn_noisy.search import Parity, size_penalties

# The fractions of the budget for one search. Only the first parity is worth a long one.
_FIRST_FRACTION, _NEXT_FRACTION, _FILLING_FRACTION = 0.5, 0.1, 0.025
_N_PARTS = 64  # So many parts of a find are compared with it, which is all for up to six bits.
_MANY_FINDS = 1000  # are asked for if the first weak parities were mostly duplicates


class Selection:
    """Chooses parities, no two of them equal or opposite on the training rows.

    All p-values here are corrected for all parities and for all classes.
    """

    def __init__(self, training: TrainingSet, searcher: Searcher, n_wanted: int) -> None:
        self.training, self.X, self.searcher = training, training.X, searcher
        self.n_wanted, self.n_contrasts = n_wanted, len(training.scored_classes)
        self.r, self.log_alpha = searcher.settings.r, math.log(searcher.settings.alpha)
        self.alpha_per_class = searcher.settings.alpha / self.n_contrasts
        self.chosen: list[Parity] = []
        self._contrasts = training.contrasts  # yields what the chosen parities leave unexplained
        self._seen = {self.X.signature(())}

    @property
    def n_open(self) -> int:
        """How many parities are still wanted."""
        return self.n_wanted - len(self.chosen)

    def add_significant(self) -> Coverage:
        """Add the best parity while it is significant, and return what the last search showed."""
        fraction = _FIRST_FRACTION
        while True:
            found = self._search(fraction, alpha=self.alpha_per_class)
            if found and not self._significant(found):  # Missing cells explain the best away.
                found = self._search(fraction, alpha=self.alpha_per_class, top=N_RUNNERS_UP)
            coverage, found = self.searcher.coverage(), self._significant(found)
            found = self._with_parts(found[0]) if found else []
            if not self._take(self._with_better_cuts(found[:1]) + found, 1) or not self.n_open:
                return coverage
            self._explain_labels()
            if self.searcher.exhausted:
                return Coverage(False, {})
            fraction = _NEXT_FRACTION

    def fill(self) -> None:
        """Fill up with weak parities.

        The best of many chance parities fits well enough to mislead a model, so beside a real find
        they come from as few candidates as possible: the columns in use, and then single bits.
        """
        if not self.chosen:
            self._fill_from([(None, self.r), (None, 1)])
            return
        in_use = np.intersect1d(self.X.bits_beside(p.bits for p in self.chosen), self.X.usable)
        sources = [(in_use, self.r), (None, 1), (None, self.r)]
        self._fill_from(sources)
        # An exact fit leaves no rows to rank by. The labels then rank the rest, with p-values of 1.
        self._contrasts, n_tested = self.training.contrasts, len(self.chosen)
        self._fill_from(sources)
        self.chosen[n_tested:] = [Parity(bits, 0.0) for bits, _ in self.chosen[n_tested:]]

    def _fill_from(self, sources: list[tuple[NDArray[np.intp] | None, int | None]]) -> None:
        """Take the best parities of each source in turn: some bits or all, and a largest size."""
        tops = 2 * self.n_wanted, max(_MANY_FINDS, 2 * self.n_wanted)
        for (among, r), top in itertools.product(sources, tops):
            if self.n_open and len(self.X.usable if among is None else among):
                changes = {"r": r, "top": top, "alpha": math.inf, "eta": None, "verbose": 0}
                self._take(self._search(_FILLING_FRACTION, among, **changes), self.n_open)

    def _with_parts(self, parity: Parity) -> list[Parity]:
        """Rank a parity with its significant parts, where each bit must earn a factor of alpha.

        Of many rare bits, one always improves a real parity a little.
        """
        changes = {"top": _N_PARTS, "alpha": 1.0, "eta": None, "verbose": 0}
        parts = self._significant(self._search(_FILLING_FRACTION, np.array(parity.bits), **changes))
        return sorted([parity, *parts], key=lambda p: p.log_p_value - self.log_alpha * len(p.bits))

    def _with_better_cuts(self, found: list[Parity]) -> list[Parity]:
        """Rank finds with their cuts moved, and the levels that are significant alone."""
        if not len(self.X.coarse_columns):
            return []
        for_classes, better = math.log(self.n_contrasts), []
        per_class = [Parity(bits, log_p - for_classes) for bits, log_p in found]
        for contrast in self._contrasts():
            search = CutSearch(self.X, contrast, self.r, self.searcher.clock)
            better += search.improve(per_class, self.alpha_per_class)
        return self._significant(self._ranked([Parity(b, p + for_classes) for b, p in better]))

    def _search(
        self, fraction: float, among: NDArray[np.intp] | None = None, **changes: Any
    ) -> list[Parity]:
        """Search some bits, or by default all. `changes` replace fields of the settings."""
        X, n_bits = self.X, len(self.X.usable)
        found = self.searcher.search(
            X.bit_matrix if among is None else X.packed,
            self._contrasts(),
            fraction * self.searcher.budget,
            n_contrasts=self.n_contrasts,
            among=among,
            **changes,
        )
        longest = max((len(parity.bits) for parity in found), default=0)
        extra = size_penalties(n_bits, longest)[1:] + math.log(self.n_contrasts)
        extra -= size_penalties(n_bits if among is None else len(among), longest)[1:]
        return self._ranked([Parity(bits, log_p + extra[len(bits) - 1]) for bits, log_p in found])

    def _significant(self, found: list[Parity]) -> list[Parity]:
        return [parity for parity in found if parity.log_p_value <= self.log_alpha]

    def _ranked(self, found: list[Parity]) -> list[Parity]:
        """Retest parities without missing cells, and sort them."""
        retested = retest_where_defined(self.X, self._contrasts(), found, self.r)
        return sorted(retested, key=lambda parity: parity.log_p_value)

    def _take(self, found: list[Parity], most: int) -> int:
        """Choose the first `most` parities that are new, and return how many there were."""
        n_before = len(self.chosen)
        for parity in found:
            if len(self.chosen) == n_before + most:
                break
            if (signature := self.X.signature(parity.bits)) not in self._seen:
                self._seen.add(signature)
                self.chosen.append(parity)
        return len(self.chosen) - n_before

    def _explain_labels(self) -> None:
        """Fit a logistic regression to the chosen parities, and search what it leaves from now."""
        X, parities = self.X, [parity.bits for parity in self.chosen]
        # Rows are merged if their inputs are equal. With a missing cell, those depend on each bit.
        loose = [bit for p in parities if (gaps := gap_bits(X, p)) for bit in (*p, *gaps)]
        keys = np.concatenate([xor_columns(X.packed, parities), X.packed[loose]])
        cells = group_rows(keys, X.n_rows)
        inputs = ParityValues(X, parities).of_training_rows(X, cells.representatives())
        counts = self.training.class_counts(*cells)
        places, labels = np.nonzero(counts)
        model = LogisticRegression(C=100, solver="newton-cg", tol=1e-6)  # nearly unpenalised
        model.fit(inputs[places], labels, counts[places, labels])
        chances = np.zeros(counts.shape)
        chances[:, model.classes_] = model.predict_proba(inputs)
        self._contrasts = lambda: self.training.unexplained(cells.of_row, chances)
