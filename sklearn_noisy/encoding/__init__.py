"""Tables to bits."""

from sklearn_noisy.encoding.binarize._bit_encoder import BitEncoder
from sklearn_noisy.encoding.formats._fixed_point import FixedPointEncoder

__all__ = ["BitEncoder", "FixedPointEncoder"]
