"""Captured frames as a table of named bits."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sklearn_noisy._bits import pack_columns

_MAX_DAMAGED = 1 / 3  # of the frames


class Frames:
    """A table of bits with one frame a row, as `read_frames` returns it.

    It can be the ``X`` of any learner, and ``numpy.asarray`` gives its bits. It is indexed like an
    array: ``frames[:10]`` takes frames and ``frames[:, :-8]`` takes bits.

    Parameters
    ----------
    bits : ndarray of shape (n_frames, n_bits)
        Zeros and ones in the order of reading. A shorter frame is followed by zeros.
    lengths : ndarray of shape (n_frames,)
        The number of bits in each frame.
    feature_names : list of str or None
        The name of each bit. None names them by their bytes.

    Examples
    --------
    >>> from sklearn_noisy import read_frames
    >>> frames = read_frames(["a1 80", "a1 41"])
    >>> frames[:, 8:10].feature_names
    ['byte1.bit7', 'byte1.bit6']
    >>> frames[:, 8:10].bits.tolist()
    [[1, 0], [0, 1]]
    """

    def __init__(
        self, bits: NDArray[np.uint8], lengths: NDArray[np.intp], feature_names: list[str] | None
    ) -> None:
        self.bits, self.lengths, self._names = bits, lengths, feature_names

    @property
    def feature_names(self) -> list[str]:
        """The name of each bit."""
        # Made only on request, as a stream is one frame of millions of bits.
        return self._names or [f"byte{k // 8}.bit{7 - k % 8}" for k in range(self.shape[1])]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of frames, and of bits in the longest."""
        return self.bits.shape

    def value_planes(self, columns: NDArray[np.intp]) -> tuple[NDArray, NDArray[np.uint64]]:
        """Pack some columns, as the learners read them.

        Parameters
        ----------
        columns : ndarray of int
            Their places.

        Returns
        -------
        values : ndarray of shape (2,)
            0 and 1.
        planes : ndarray of shape (2, len(columns), ceil(n_frames / 64))
            For each value, the frames that hold it, 64 to a word.
        """
        bits = np.asarray(self)[:, columns]
        return np.array([0.0, 1.0]), np.stack([pack_columns(bits ^ 1), pack_columns(bits)])

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, ...)
        if isinstance(rows, Integral):
            return self.bits[rows, : self.lengths[rows]][columns]
        if columns is ...:
            longest = self.lengths[rows].max(initial=0)
            return Frames(
                self.bits[rows, :longest], self.lengths[rows], self._names and self._names[:longest]
            )
        bits = np.asarray(self[rows])[:, columns]
        if bits.ndim == 1:
            return bits
        names = np.array(self[rows].feature_names, object)[columns].tolist()
        return Frames(bits, np.full(len(bits), len(names)), names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if (self.lengths != self.shape[1]).any():
            raise ValueError(
                f"The frames have {self.lengths.min()} to {self.shape[1]} bits, so they form no "
                "table. Take those of one length, as in frames[frames.lengths == n]."
            )
        return np.array(self.bits, dtype, copy=copy)

    def __repr__(self) -> str:
        sizes = sorted({int(self.lengths.min(initial=self.shape[1])), self.shape[1]})
        return f"<{len(self)} frames of {' to '.join(map(str, sizes))} bits>"


def by_length(frames: Frames) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    """Yield the places and the bits of the frames of each length, the commonest length first."""
    lengths, counts = np.unique(frames.lengths, return_counts=True)
    for length in lengths[np.argsort(-counts, kind="stable")]:
        rows = np.flatnonzero(frames.lengths == length)
        yield rows, frames.bits[rows, :length]


def distinct(frames: Frames) -> Frames:
    """Return the first of each set of equal frames."""
    keys = zip(frames.lengths.tolist(), map(bytes, np.packbits(frames.bits, axis=1)), strict=True)
    firsts: dict[tuple[int, bytes], int] = {}
    for row, key in enumerate(keys):
        firsts.setdefault(key, row)
    return frames[list(firsts.values())]


def stand_alone(bits: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Mark the frames that differ from all others in some bit, if damage can explain so many."""
    n_ones = bits.sum(axis=0)
    is_alone = bits[:, n_ones == 1].any(axis=1) | ~bits[:, n_ones == len(bits) - 1].all(axis=1)
    return is_alone & (is_alone.mean() <= _MAX_DAMAGED)
