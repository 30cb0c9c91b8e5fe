"""Tables to bits."""

from sklearn_noisy.encoding.binarize import BitEncoder
from sklearn_noisy.encoding.formats import FixedPointEncoder, NativeEncoder
