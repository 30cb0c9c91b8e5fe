"""A budget as the user gives it, and as a number of extra bits."""

from numbers import Integral

from sklearn_noisy.robustness.protection._plan import MAX_ROW_BITS
from sklearn_noisy.robustness.protection.planning import MAX_PAIRS_A_BIT

# A larger float is far more likely to be meant as bits than as a ratio.
_MAX_RATIO = 20


def largest_budget(n_bits: int) -> int:
    """Return the most extra bits that a plan for so many stored bits can hold."""
    return max(min(MAX_ROW_BITS - n_bits, 2 * MAX_PAIRS_A_BIT * n_bits), 0)


def check_budget(budget: int | float, n_bits: int) -> int:
    """Return the number of extra bits. A float is their ratio to the ``n_bits`` stored ones."""
    if not isinstance(budget, Integral) and budget > _MAX_RATIO:
        raise ValueError(
            f"budget={budget} is a float, which means that many times the stored bits, up to "
            f"{_MAX_RATIO}. For a number of bits, pass an int."
        )
    # Rounded, so that 0.29 of 100 bits is not 28.999...
    count = budget if isinstance(budget, Integral) else round(budget * n_bits, 6)
    if count > largest_budget(n_bits):
        raise ValueError(
            f"budget={budget} is too large: a plan holds at most {MAX_ROW_BITS} bits a row and "
            f"{2 * MAX_PAIRS_A_BIT + 1} copies of each of its {n_bits} bits."
        )
    return int(count)
