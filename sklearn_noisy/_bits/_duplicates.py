"""Finding equal rows of a bit matrix."""

import numpy as np

from sklearn_noisy._bits._lanes import Words
from sklearn_noisy._bits._random import GOLDEN


def digest_rows(words: Words) -> Words:
    """Hash each row. The digests of two rows that share no bit add up to that of their OR."""
    return np.einsum("ij,j", words, np.cumprod(np.full(words.shape[1], GOLDEN)))


def first_equal_rows(words: Words) -> Words:
    """Return for each row the index of the first row that equals it, or -1 if it is all zero."""
    digests = digest_rows(words)
    order = np.argsort(digests)  # Several times quicker than the stable sort of np.unique.
    starts = np.flatnonzero(np.diff(digests[order], prepend=~digests[order[:1]]))
    firsts = np.empty_like(order)
    firsts[order] = np.repeat(
        np.minimum.reduceat(order, starts), np.diff(starts, append=len(order))
    )
    later = np.flatnonzero(firsts != np.arange(len(words)))
    seen: dict[bytes, int] = {}
    for i in later[(words[later] != words[firsts[later]]).any(axis=1)]:  # The hash collided.
        firsts[i] = seen.setdefault(words[i].tobytes(), i)
    suspects = np.flatnonzero(digests == 0)
    firsts[suspects[~words[suspects].any(axis=1)]] = -1
    return firsts
