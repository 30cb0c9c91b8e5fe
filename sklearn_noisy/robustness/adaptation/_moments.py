"""The mean and variance of the features that a model will meet, given its training rows.

Undoing the training flips and applying the test flips is one flip at a net rate. If the training
rows are the noisier ones, that rate p is negative, and so is the "variance" p (1 - p): it is the
amount by which squares of the means overstate the true ones.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from sklearn_noisy._tables import to_dense

# The most columns for which a covariance matrix is formed.
MAX_DENSE_COLUMNS = 4096


class AffineColumns(NamedTuple):
    """The table ``origin + bits @ matrix``, in which each bit belongs to one column."""

    origin: np.ndarray
    matrix: sparse.csr_array

    def mean(self, bit_means: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """The mean row after flips, given how often each bit is 1 before them."""
        return self.origin + (rates[0] + bit_means * (1 - rates.sum(axis=0))) @ self.matrix


class Shifted(NamedTuple):
    """The table ``matrix + offset``, kept apart so that a sparse matrix stays sparse."""

    matrix: Any
    offset: np.ndarray

    def times(self, coefs: np.ndarray) -> np.ndarray:
        return self.matrix @ coefs + self.offset @ coefs

    def gather(self, values: np.ndarray) -> np.ndarray:
        """``table.T @ values``."""
        return self.matrix.T @ values + np.multiply.outer(self.offset, values.sum(axis=0))

    def squares(self, values: np.ndarray) -> np.ndarray:
        """``(table**2).T @ values``."""
        matrix = sparse.diags_array(self.offset)
        return Shifted(self.matrix**2 + 2 * self.matrix @ matrix, self.offset**2).gather(values)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        inner = self.matrix.T @ (sparse.diags_array(weights) @ self.matrix)
        cross = np.outer(self.matrix.T @ weights + self.offset / 2, self.offset)
        return to_dense(inner) + cross + cross.T

    def centred(self, centre: np.ndarray) -> "Shifted":
        if sparse.issparse(self.matrix):
            return Shifted(self.matrix, self.offset - centre)
        return Shifted(self.matrix + (self.offset - centre), np.zeros_like(centre))


class Moments(NamedTuple):
    """For each training row and column, the mean and the variance of the value at test time."""

    means: Shifted
    variances: Shifted

    @classmethod
    def from_bits(cls, bits: Any, columns: AffineColumns, rates: np.ndarray) -> Self:
        def by_column(terms: np.ndarray, matrix: sparse.csr_array, base: Any) -> Shifted:
            gains = sparse.diags_array(terms[1] - terms[0]) @ matrix
            return Shifted(bits @ gains, base + terms[0] @ matrix)

        read_as_one = np.stack([rates[0], 1 - rates[1]])
        return cls(
            by_column(read_as_one, columns.matrix, columns.origin),
            by_column(rates * (1 - rates), columns.matrix**2, 0),
        )


def net_rates(test_rates: np.ndarray, train_rates: np.ndarray) -> np.ndarray:
    """The rates of the flips which, after the training flips, add up to the test flips."""
    signal = 1 - train_rates.sum(axis=0)
    if not signal.all():
        raise ValueError("At train_eps=0.5 a training bit says nothing about the true one.")
    return test_rates - train_rates * ((1 - test_rates.sum(axis=0)) / signal)


def reliabilities(
    covariance: np.ndarray, noise: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Directions of unit, uncorrelated variance, and the part of each that is not ``noise``.

    By chance a direction can seem to be all noise, and correcting it would divide by nothing. Its
    part is held above the sampling error, which vanishes as rows are added.
    """
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, axes = linalg.eigh(covariance / np.outer(scales, scales))
    is_real = variances > 1e-12 * variances.max()
    basis = axes[:, is_real] / np.sqrt(variances[is_real]) / scales[:, None]
    if not noise.any():
        return basis, np.ones(basis.shape[1])
    noise_parts, rotation = linalg.eigh(basis.T * noise @ basis)
    floor = min(np.sqrt(len(noise) * weights @ weights), 0.5)
    return basis @ rotation, np.clip(1 - noise_parts, floor, 1)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_DENSE_COLUMNS:
        raise ValueError(
            f"Correcting this model for train_eps needs the covariance of all {n_columns} columns, "
            f"and the limit is {MAX_DENSE_COLUMNS}. Naive Bayes models have no such limit."
        )
