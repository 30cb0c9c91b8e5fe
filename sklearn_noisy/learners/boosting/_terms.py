"""The terms of a sum, which take values from -1 to +1, and arithmetic on their values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._jit import kernel
from sklearn_noisy.learners._core import BitSet, Packed, Reals, as_mask, xor_columns

MIN_VARIANCE = 0.01  # is added to sums of squares, which are 0 for a term that is constant
TINY = 1e-12  # is added to sums of weights, which are 0 for a class that is certain on all rows
_BATCH = 16  # `Design.covariances` holds the values of this many terms at a time.
_CACHED_WORDS = 32  # The kernels take this many words of rows at a time, to stay in the cache.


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


def is_interaction(term: Term) -> bool:
    """Tell whether a term is a parity of several bits. Any other term is a main effect."""
    return not isinstance(term, Ramp) and len(term) > 1


class Design(NamedTuple):
    """A design matrix: the values of terms on some rows, and the output to which each term adds.

    Parities stay packed, and only ramps are held as floats.
    """

    parities: Packed
    ramps: Reals  # (n_ramps, n_rows)
    is_ramp: NDArray[np.bool_]  # by term; the terms of each kind keep their order
    outputs: NDArray[np.intp]

    @classmethod
    def of(
        cls, terms: Sequence[Term], packed: Packed, n_rows: int, outputs: NDArray | None = None
    ) -> "Design":
        """Compute the terms on packed bits. By default, all add to one output."""
        ramps = [term for term in terms if isinstance(term, Ramp)]
        heights = np.full((len(ramps), 64 * packed.shape[1]), -1.0)
        for row, ramp in enumerate(ramps):
            rows = np.full(len(ramp.bits), row, np.intp)
            _add_where_set(packed[list(ramp.bits)], rows, np.array(ramp.rises), heights)
        return cls(
            xor_columns(packed, [term for term in terms if not isinstance(term, Ramp)]),
            heights[:, :n_rows],
            np.array([isinstance(term, Ramp) for term in terms], bool),
            np.zeros(len(terms), np.intp) if outputs is None else outputs,
        )

    @classmethod
    def of_bits(cls, packed: Packed, n_rows: int) -> "Design":
        """Take each packed column as a term, all of one output."""
        zeros = np.zeros(len(packed), np.intp)
        return cls(packed, np.empty((0, n_rows)), zeros.astype(bool), zeros)

    @property
    def n_rows(self) -> int:
        return self.ramps.shape[1]

    def scores(self, coefs: Reals, intercepts: Reals | None = None) -> Reals:
        """Return the sums, with shape (n_outputs, n_rows). By default, one without intercept."""
        intercepts = np.zeros(1) if intercepts is None else intercepts
        outputs, steps = self.outputs[~self.is_ramp], coefs[~self.is_ramp]
        padded = np.empty((len(intercepts), 64 * self.parities.shape[1]))
        padded[:] = (intercepts - np.bincount(outputs, steps, len(intercepts)))[:, None]
        _add_where_set(self.parities, outputs, 2 * steps, padded)
        scores = padded[:, : self.n_rows]
        if len(self.ramps):
            adds_to = self.outputs[self.is_ramp] == np.arange(len(intercepts))[:, None]
            scores += adds_to * coefs[self.is_ramp] @ self.ramps
        return scores

    def dot(self, vectors: Reals) -> Reals:
        """Return the inner product of each term with the one of `vectors` for its output."""
        padded = np.zeros((len(vectors), 64 * self.parities.shape[1]))
        padded[:, : self.n_rows] = vectors
        products, outputs = np.empty(len(self.outputs)), self.outputs[~self.is_ramp]
        where_set = _sum_where_set(self.parities, outputs, padded)
        products[~self.is_ramp] = 2 * where_set - vectors.sum(axis=1)[outputs]
        if len(self.ramps):
            with_all = self.ramps @ vectors.T
            products[self.is_ramp] = with_all[np.arange(len(with_all)), self.outputs[self.is_ramp]]
        return products

    def covariances(self, other: "Design", weights: Reals) -> Reals:
        """Return the weighted inner products of the centred terms with all those of `other`."""
        products = np.empty((len(self.outputs), len(other.outputs)))
        parities = Design.of_bits(other.parities, self.n_rows)
        for start in range(0, len(products), _BATCH):
            batch = slice(start, start + _BATCH)
            values = centred(np.array(list(self.values(batch))), weights)
            values *= weights
            products[batch, other.is_ramp] = values @ other.ramps.T
            products[batch, ~other.is_ramp] = [parities.dot(row[None]) for row in values]
        return products

    def moments(self, weights: Reals) -> tuple[Reals, Reals]:
        """Return each term's mean and sum of squared deviations, under its output's weights."""
        totals = weights.sum(axis=1)[self.outputs] + TINY
        means, squares = self.dot(weights) / totals, totals.copy()
        ramps = zip(self.ramps, self.outputs[self.is_ramp], strict=True)
        squares[self.is_ramp] = [ramp**2 @ weights[output] for ramp, output in ramps]
        return means, np.maximum(squares - totals * means**2, 0) + MIN_VARIANCE

    def values(self, chosen: slice = slice(None)) -> Iterator[Reals]:
        """Yield the values of one term after another."""
        places = np.where(self.is_ramp, np.cumsum(self.is_ramp), np.cumsum(~self.is_ramp)) - 1
        for place, is_ramp in zip(places[chosen], self.is_ramp[chosen], strict=True):
            if is_ramp:
                yield self.ramps[place]
            else:
                yield 2.0 * as_mask(self.parities[place], self.n_rows) - 1

    def take_words(self, words: slice) -> "Design":
        """Keep the rows of these 64-bit words."""
        rows = slice(64 * words.start, 64 * words.stop)
        return self._replace(parities=self.parities[:, words].copy(), ramps=self.ramps[:, rows])


def centred(values: Reals, weights: Reals) -> Reals:
    """Subtract from each row of `values` its weighted mean, in place."""
    values -= (values @ weights / (weights.sum() + TINY))[:, None]
    return values


@kernel
def _add_where_set(packed: Packed, rows: NDArray[np.intp], steps: Reals, sums: Reals) -> None:
    """Add ``steps[j]`` to ``sums[rows[j]]`` wherever packed column j is 1."""
    for first in range(0, packed.shape[1], _CACHED_WORDS):
        for j in range(len(packed)):
            row, step = sums[rows[j]], steps[j]
            for word in range(first, min(first + _CACHED_WORDS, packed.shape[1])):
                bits, start = packed[j, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    row[start + i] += step if bits >> i & np.uint64(1) else 0.0


@kernel(fastmath={"reassoc", "nsz"})
def _sum_where_set(packed: Packed, rows: NDArray[np.intp], vectors: Reals) -> Reals:
    """Return for each packed column j the sum of ``vectors[rows[j]]`` where the column is 1."""
    sums = np.zeros(len(packed))
    for first in range(0, packed.shape[1], _CACHED_WORDS):
        for j in range(len(packed)):
            row, total = vectors[rows[j]], 0.0
            for word in range(first, min(first + _CACHED_WORDS, packed.shape[1])):
                bits, start = packed[j, word], np.uint64(64 * word)
                for i in range(np.uint64(64)):
                    entry = row[start + i]  # Loading it whatever the bit lets the loop vectorise.
                    total += entry if bits >> i & np.uint64(1) else 0.0
            sums[j] += total
    return sums
