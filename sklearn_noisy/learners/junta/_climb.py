"""Improving a set of bits by single adds, drops and swaps."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sklearn_noisy.learners._core import BitSet, log_likelihoods
from sklearn_noisy.learners.junta._candidates import Candidates
from sklearn_noisy.learners.junta._evidence import Evidence

MAX_TABLE_SIZE = 2**22  # cells times classes
_LOOKAHEAD = 4  # columns added in a row before a gain must show
_N_PRUNED_SWAPS = 2  # Pruning costs a test a bit, and seldom saves a poor swap.
_MAX_MOVED_BITS = 32  # A column with more has many levels that matter, and no cuts to fine-tune.
# Without these two, the cuts of smooth effects would go on shifting each other to no visible end.
_CLEAR_GAIN = 2.0  # nats that moving a cut must gain
_NEGLIGIBLE_LOSS = 0.0005  # the fraction of a table's log loss that other cuts must save


class Climber:
    """Moves from sets of at most `r` columns to neighbours with a lower p-value."""

    def __init__(
        self, evidence: Evidence, r: int, log_alpha: float, out_of_time: Callable[[], bool]
    ) -> None:
        self.evidence, self.r, self.log_alpha = evidence, r, log_alpha
        self.out_of_time = out_of_time
        self.X, self.candidates = evidence.training.X, Candidates(evidence)

    def best_of(self, sets: Iterable[BitSet]) -> BitSet:
        """Prune each set, and return the best."""
        return min(map(self._prune, sets), key=self.evidence.log_p, default=frozenset())

    def climb(self, bits: BitSet) -> BitSet:
        """Move to a better neighbour for as long as there is one."""
        while not self.out_of_time() and (better := self._better_neighbour(bits)):
            bits = better
        return bits

    def _better_neighbour(self, bits: BitSet) -> BitSet | None:
        """Return the first neighbour with a lower p-value. Other cuts must be clearly better."""
        log_p, columns = self.evidence.log_p, self.evidence.columns
        coarse = [column for column in columns(bits) if column in self.X.coarse_columns]
        log_loss = -log_likelihoods(self.evidence.cells_of(bits)[1]).sum() if coarse else 0.0
        tolerance = _NEGLIGIBLE_LOSS * log_loss
        for group in self._moves(bits, coarse, tolerance):
            for move in map(
                self._prune, sorted((move for move in group if move != bits), key=log_p)
            ):
                is_recut = columns(move).keys() == columns(bits).keys() and not move < bits
                if log_p(move) < log_p(bits) - tolerance * is_recut:
                    return move
        return None

    def whole_columns(self, bits: BitSet) -> BitSet:
        """Return all usable first bits of a set's columns."""
        return frozenset(np.intersect1d(self.X.bits_beside([bits]), self.X.usable).tolist())

    def without_a_column(self, bits: BitSet) -> list[BitSet]:
        """Return the sets that lack one column."""
        column_of = dict(zip(bits, self.X.column_of[list(bits)].tolist(), strict=True))
        return [
            frozenset(bit for bit in bits if column_of[bit] != column)
            for column in sorted(set(column_of.values()))
        ]

    def fits(self, bits: BitSet) -> bool:
        """Tell whether a set has at most `r` columns, and a table that is not too large."""
        columns = self.evidence.columns(bits)
        missing = self.X.missing_bits
        # k bits part a column into k + 1 levels, and missing cells always get one.
        n_cells = math.prod(
            used + 1 + (missing[column] >= 0 and missing[column] not in bits)
            for column, used in columns.items()
        )
        n_entries = n_cells * self.evidence.training.n_classes
        return len(columns) <= self.r and n_entries <= MAX_TABLE_SIZE

    def _moves(self, bits: BitSet, coarse: list[int], tolerance: float) -> Iterator[list[BitSet]]:
        """Yield groups of neighbouring sets, the likeliest to be better first."""
        yield (longer := self._extensions([bits]))
        swaps = sorted(self._extensions(self.without_a_column(bits)), key=self.evidence.log_p)
        yield [self.whole_columns(bits), *swaps[:_N_PRUNED_SWAPS]]
        if coarse:
            yield [self._move_cuts(bits, coarse, tolerance)]
            yield [self.add_cuts(bits, coarse, tolerance)]
        # The columns of a rare AND are worth their place only together.
        for _ in range(min(_LOOKAHEAD, self.r - len(self.evidence.columns(bits))) - 1):
            yield (longer := self._extensions(longer[:1]))

    def _extensions(self, sets: list[BitSet]) -> list[BitSet]:
        """Return each set with each of the few first bits that add most to it."""
        return [bits | {bit} for bits in sets for bit in self.candidates.additions(bits)]

    def _move_cuts(self, bits: BitSet, columns: list[int], tolerance: float) -> BitSet:
        """Replace each bit of these columns in turn by the best split, where that clearly helps."""
        log_p, n_used = self.evidence.log_p, self.evidence.columns(bits)
        columns = [column for column in columns if n_used[column] <= _MAX_MOVED_BITS]
        for old in sorted(bits):
            if (column := int(self.X.column_of[old])) in columns and not self.out_of_time():
                for new in self.candidates.splits(bits - {old}, [column], tolerance):
                    if log_p(moved := bits - {old} | new) < log_p(bits) - _CLEAR_GAIN:
                        bits = moved
        return bits

    def add_cuts(self, bits: BitSet, columns: list[int], tolerance: float) -> BitSet:
        """Add the best split of these columns for as long as that clearly helps."""
        log_p = self.evidence.log_p
        while not self.out_of_time():
            options = (bits | new for new in self.candidates.splits(bits, columns, tolerance))
            finer = min(filter(self.fits, options), key=log_p, default=bits)
            if log_p(finer) >= log_p(bits) - tolerance:
                break
            bits = finer
        return bits

    def _prune(self, bits: BitSet) -> BitSet:
        """Drop bits until the set is small enough and all of it is needed.

        A column is needed if it lowers the p-value of the others by a factor of `alpha`, or if they
        are not significant without it.
        """
        evidence = self.evidence
        while len(bits) > 1:
            subsets = [bits - {bit} for bit in sorted(bits)]
            scores = dict(zip(subsets, evidence.judge_subsets(bits, subsets), strict=True))
            for rest in self.without_a_column(bits):
                log_p = evidence.log_p(rest)
                scores[rest] = log_p + self.log_alpha * (log_p <= self.log_alpha)
            smaller = min(scores, key=scores.__getitem__)
            if scores[smaller] > evidence.log_p(bits) and self.fits(bits):
                break
            bits = smaller
        return bits
