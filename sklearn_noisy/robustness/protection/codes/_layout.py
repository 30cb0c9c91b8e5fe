"""How a row's stored bits are protected, and the coder for that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sklearn_noisy._tables import to_dense
from sklearn_noisy.robustness.protection.codes._bch import BCHCode
from sklearn_noisy.robustness.protection.codes._planes import to_planes, to_rows, vote

# Steps by this fraction of a circle, the golden angle, stay further apart than any others.
_GOLDEN = (3 - math.sqrt(5)) / 2


class Block(NamedTuple):
    """Stored bits that share one BCH code, which corrects up to ``strength`` flips."""

    bits: np.ndarray
    strength: int

    @property
    def code(self) -> BCHCode:
        return BCHCode(len(self.bits), self.strength)

    def encode(self, bits: Any) -> np.ndarray:
        """Return the block's codewords for dense or sparse rows of all stored bits."""
        return self.code.encode(to_dense(bits[:, self.bits]))

    def check_rates(self, rates: np.ndarray) -> np.ndarray:
        """The flip rates of the check bits, which are the highest among the block's own bits."""
        return rates[:, self.bits].max(axis=1, keepdims=True).repeat(self.code.n_checks, axis=1)


@dataclass(frozen=True, eq=False)
class Layout:
    """The number of copies of each stored bit, and the blocks that some of those bits are in.

    A row's *coded bits* are the copies of each stored bit in turn, then the check bits of each
    block. Coded bit i is written at the position ``i * stride % row_bits``.
    """

    copies: np.ndarray
    blocks: tuple[Block, ...] = ()
    stride: int = 1

    @cached_property
    def n_checks(self) -> int:
        return sum(block.code.n_checks for block in self.blocks)

    @cached_property
    def row_bits(self) -> int:
        return int(self.copies.sum()) + self.n_checks

    @property
    def row_bytes(self) -> int:
        return -(-self.row_bits // 8)

    @property
    def extra_bits(self) -> int:
        return self.row_bits - len(self.copies)

    def spreading_stride(self) -> int:
        """The stride that spreads the copies of each bit evenly across the row."""
        stride = max(round(_GOLDEN * self.row_bits), 1)
        while math.gcd(stride, self.row_bits) > 1:
            stride += 1
        return stride

    def coded_rates(self, rates: np.ndarray) -> np.ndarray:
        """Return the flip rates by position, given those by stored bit."""
        checks = [block.check_rates(rates) for block in self.blocks]
        return np.hstack([rates, *checks])[:, self._sources]

    def encode(self, planes: np.ndarray, n_rows: int) -> np.ndarray:
        """Turn the planes of the stored bits into packed coded rows."""
        if self.blocks:
            checks = [block.code.check_planes(planes, block.bits) for block in self.blocks]
            planes = np.concatenate([planes, *checks])
        return to_rows(planes, self._sources, np.arange(self.row_bits), (n_rows, self.row_bytes))

    def decode(self, octets: np.ndarray) -> np.ndarray:
        """Turn packed coded rows into the planes of the stored bits."""
        planes = to_planes(octets, self._positions)
        if self.copies.max() > 1:
            planes = vote(planes, self._counts)
        first_check = len(self.copies)
        for block in self.blocks:
            code = block.code
            code.correct_planes(
                planes, np.append(block.bits, first_check + np.arange(code.n_checks))
            )
            first_check += code.n_checks
        return planes[: len(self.copies)]

    @cached_property
    def _counts(self) -> np.ndarray:
        """The copies of each stored bit, and the one copy of each check bit."""
        return np.append(self.copies, np.ones(self.n_checks, np.int64))

    @cached_property
    def _positions(self) -> np.ndarray:
        return np.arange(self.row_bits) * self.stride % self.row_bits

    @cached_property
    def _sources(self) -> np.ndarray:
        """The stored bit or check bit that each position holds."""
        sources = np.empty(self.row_bits, np.int64)
        sources[self._positions] = np.arange(len(self._counts)).repeat(self._counts)
        return sources
