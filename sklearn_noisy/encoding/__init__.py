"""Tables to bits."""

from sklearn_noisy.encoding._bit_encoder import BitEncoder

__all__ = ["BitEncoder"]
