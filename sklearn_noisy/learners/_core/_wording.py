"""Formulas in the names of bits."""

from collections.abc import Sequence

from numpy.typing import NDArray

from sklearn_noisy.encoding import BitEncoder


def join_conditions(operator: str, parts: list[str]) -> str:
    """Join conditions, with brackets round all but plain names."""
    enclosed = (part if part.removeprefix("NOT ").isidentifier() else f"({part})" for part in parts)
    return parts[0] if len(parts) == 1 else f" {operator} ".join(enclosed)


def xor_formula(encoder: BitEncoder, bits: Sequence[int] | NDArray) -> str:
    """Write a parity with the names of its bits."""
    return join_conditions("XOR", encoder.bit_names(bits))
