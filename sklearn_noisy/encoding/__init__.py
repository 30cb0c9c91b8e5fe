"""Tables to bits."""

from sklearn_noisy.encoding._bit_encoder import BitEncoder
from sklearn_noisy.encoding._fixed_point import FixedPointEncoder

__all__ = ["BitEncoder", "FixedPointEncoder"]
