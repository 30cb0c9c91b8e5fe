"""The widths of the columns, when they share a fixed number of bits with their protection."""

from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_noisy.encoding.formats import Levels
from sklearn_noisy.robustness.protection.planning._effects import Effects
from sklearn_noisy.robustness.protection.planning._workload import Workload

# Rounding to this many bits stands for no rounding.
_FINE_WIDTH = 16
# The search for the number of stored bits starts with this many, then halves its step this often.
_N_FIRST_SIZES, _N_HALVINGS = 4, 3


def widest_storage(storage: Any, cells: Any, n_bits: int | str) -> Any:
    """Widen each column that the storage rounds to the most bits that ``n_bits`` allows."""
    levels, width = storage.levels_, _FINE_WIDTH if isinstance(n_bits, str) else n_bits
    stored = levels.from_bits(levels.to_bits(cells)[0])
    differs = stored != cells if sparse.issparse(cells) else (stored != cells) & (cells == cells)
    is_rounded = (np.ravel(differs.sum(axis=0)) > 0) & levels.is_resizable
    is_rounded &= levels.threshold is None
    return storage.with_widths(np.maximum(levels.widths, width * is_rounded))


def choose_widths(workload: Workload, total_bits: int, code: str) -> Any:
    """Narrow the workload's storage to what loses least when the rest of the bits protect it."""
    levels = workload.storage.levels_
    columns = levels.bit_columns
    is_needed = (levels.bit_depths <= levels.missing[columns]) | ~levels.is_resizable[columns]
    fewest, most = int(is_needed.sum()), min(total_bits, levels.n_bits)
    if total_bits < fewest:
        raise ValueError(f"total_bits={total_bits} is too few: the columns need {fewest} bits.")
    effects = workload.planner(workload.storage).simulation.effects
    gains = np.where(is_needed, np.inf, _gains_of_storing(effects.sizes, levels))
    ranking = np.argsort(-gains, kind="stable")

    def narrowed(n_bits: int) -> Any:
        return workload.storage.with_widths(np.bincount(columns[ranking[:n_bits]]))

    @cache
    def loss(n_bits: int) -> float:
        # A column's highest bits do much the same in any width, so they are not measured again.
        kept = np.sort(ranking[:n_bits])
        known = Effects(effects.sizes[kept], effects.by_state[:, kept])
        return workload.planner(narrowed(n_bits), known).preview(total_bits - n_bits, code)

    step = (most - fewest) / _N_FIRST_SIZES
    sizes = most - step * np.arange(_N_FIRST_SIZES)
    for _ in range(1 + _N_HALVINGS):
        allowed = np.clip(np.rint(sizes), fewest, most).astype(int).tolist()
        best = min(allowed, key=loss)
        step /= 2
        sizes = best + step * np.array([0, -1, 1])
    return narrowed(best)


def _gains_of_storing(sizes: np.ndarray, levels: Levels) -> np.ndarray:
    """Estimate the loss from rounding that each bit saves, from the sizes of the bits' effects.

    Each further bit halves a column's rounding error. How much a column's errors matter is judged
    by the upper half of its bits, as the lower ones change too few rows to tell.
    """
    columns, depths = levels.bit_columns, levels.bit_depths
    is_upper = 2 * depths < levels.widths[columns]
    slopes = np.bincount(columns, sizes * 2.0**depths * is_upper) / np.bincount(columns, is_upper)
    return slopes[columns] / 2.0**depths
