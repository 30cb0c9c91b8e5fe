"""The terms of a sum, which take values from -1 to +1, and arithmetic on their values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core import BitSet, Packed, Reals, as_mask, xor_columns

_BATCH = 16  # terms whose values are held as floats at a time
MIN_SCATTER = 0.01  # keeps a term that is constant on the weighted rows from dividing by zero


class Ramp(NamedTuple):
    """A numeric column as a staircase from -1 to +1, which rises where each of `bits` holds."""

    bits: tuple[int, ...]
    rises: tuple[float, ...]
    low: float  # the first threshold
    high: float  # the last


# A set of bits stands for their parity: +1 where it holds, and -1 elsewhere.
Term = BitSet | Ramp


def bits_of(term: Term) -> BitSet:
    """Return the bits that a term reads."""
    return frozenset(term.bits) if isinstance(term, Ramp) else term


class Design(NamedTuple):
    """The values of terms on some rows, and the score to which each term adds."""

    parities: Packed
    ramps: Reals
    is_ramp: NDArray[np.bool_]  # by term; the terms of each kind keep their order
    outputs: NDArray[np.intp]

    @classmethod
    def of(
        cls, terms: Sequence[Term], packed: Packed, n_rows: int, outputs: NDArray | None = None
    ) -> "Design":
        """Compute the terms on packed bits. By default, all add to one score."""
        ramps = [term for term in terms if isinstance(term, Ramp)]
        heights = np.full((len(ramps), 64 * packed.shape[1]), -1.0)
        for (bits, rises, *_), height in zip(ramps, heights[:, None], strict=True):
            _add_where_set(
                packed[list(bits)], np.zeros(len(bits), np.intp), np.array(rises), height
            )
        return cls(
            xor_columns(packed, [term for term in terms if not isinstance(term, Ramp)]),
            heights[:, :n_rows],
            np.array([isinstance(term, Ramp) for term in terms], bool),
            np.zeros(len(terms), np.intp) if outputs is None else outputs,
        )

    @classmethod
    def of_bits(cls, packed: Packed, n_rows: int) -> "Design":
        """Take each packed column as a term of one score."""
        zeros = np.zeros(len(packed), np.intp)
        return cls(packed, np.empty((0, n_rows)), zeros.astype(bool), zeros)

    def scores(self, coefs: Reals, intercepts: Reals) -> Reals:
        """Return the sums, with shape (n_scores, n_rows)."""
        outputs, steps = self.outputs[~self.is_ramp], coefs[~self.is_ramp]
        padded = np.empty((len(intercepts), 64 * self.parities.shape[1]))
        padded[:] = (intercepts - np.bincount(outputs, steps, len(intercepts)))[:, None]
        _add_where_set(self.parities, outputs, 2 * steps, padded)
        scores = padded[:, : self.ramps.shape[1]]
        if len(self.ramps):
            owned = self.outputs[self.is_ramp] == np.arange(len(intercepts))[:, None]
            scores += owned * coefs[self.is_ramp] @ self.ramps
        return scores

    def dot(self, cells: Reals) -> Reals:
        """Add up each term's values times the row of `cells` that belongs to its score."""
        padded = np.zeros((len(cells), 64 * self.parities.shape[1]))
        padded[:, : cells.shape[1]] = cells
        sums, outputs = np.empty(len(self.outputs)), self.outputs[~self.is_ramp]
        where_set = _sum_where_set(self.parities, outputs, padded)
        sums[~self.is_ramp] = 2 * where_set - cells.sum(axis=1)[outputs]
        if len(self.ramps):
            sums[self.is_ramp] = self._of_own_score(self.ramps @ cells.T)
        return sums

    def covariances(self, other: "Design", weights: Reals) -> Reals:
        """Return the weighted sums of products of the centred terms with those of `other`."""
        products = np.empty((len(self.outputs), len(other.outputs)))
        for start in range(0, len(products), _BATCH):
            batch = slice(start, start + _BATCH)
            centred = np.array(list(self.values(batch)))
            centred -= (centred @ weights / (weights.sum() + 1e-12))[:, None]
            centred *= weights
            products[batch, other.is_ramp] = centred @ other.ramps.T
            parities = Design.of_bits(other.parities, len(weights))
            products[batch, ~other.is_ramp] = [parities.dot(row[None]) for row in centred]
        return products

    def moments(self, weights: Reals) -> tuple[Reals, Reals]:
        """Return each term's mean and sum of squared deviations, under its score's weights."""
        totals = weights.sum(axis=1)[self.outputs] + 1e-12
        means, squares = self.dot(weights) / totals, totals.copy()
        own = zip(self.ramps, self.outputs[self.is_ramp], strict=True)
        squares[self.is_ramp] = [ramp**2 @ weights[output] for ramp, output in own]
        return means, np.maximum(squares - totals * means**2, 0) + MIN_SCATTER

    def values(self, chosen: NDArray[np.bool_] | slice = slice(None)) -> Iterator[Reals]:
        """Yield the values of one term after another."""
        places = np.where(self.is_ramp, np.cumsum(self.is_ramp), np.cumsum(~self.is_ramp)) - 1
        for place, is_ramp in zip(places[chosen], self.is_ramp[chosen], strict=True):
            if is_ramp:
                yield self.ramps[place]
            else:
                yield 2.0 * as_mask(self.parities[place], self.ramps.shape[1]) - 1

    def take_words(self, words: slice) -> "Design":
        """Keep the rows of these 64-bit words."""
        rows = slice(64 * words.start, 64 * words.stop)
        return self._replace(parities=self.parities[:, words].copy(), ramps=self.ramps[:, rows])

    def _of_own_score(self, by_score: Reals) -> Reals:
        return by_score[np.arange(len(by_score)), self.outputs[self.is_ramp]]


@kernel
def _add_where_set(values: Packed, outputs: NDArray[np.intp], steps: Reals, scores: Reals) -> None:
    for first in range(0, values.shape[1], 32):  # These scores stay in the cache for all terms.
        for term in range(len(values)):
            row, step = scores[outputs[term]], steps[term]
            for word in range(first, min(first + 32, values.shape[1])):
                bits, start = values[term, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    row[start + i] += step if bits >> i & np.uint64(1) else 0.0


@kernel(fastmath={"reassoc", "nsz"})
def _sum_where_set(values: Packed, outputs: NDArray[np.intp], cells: Reals) -> Reals:
    sums = np.zeros(len(values))
    for first in range(0, values.shape[1], 32):
        for term in range(len(values)):
            row, total = cells[outputs[term]], 0.0
            for word in range(first, min(first + 32, values.shape[1])):
                bits, start = values[term, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    cell = row[start + i]
                    total += cell if bits >> i & np.uint64(1) else 0.0
            sums[term] += total
    return sums
