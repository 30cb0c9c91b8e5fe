"""Tables to bits."""

from sklearn_noisy.encoding.binarize import (
    HEX_ADVICE,
    MIN_LEVEL_ROWS,
    BitEncoder,
    Encoded,
    Refiner,
    Splits,
    parse_column,
    plain_spelling,
)
from sklearn_noisy.encoding.formats import FixedPointEncoder, NativeEncoder
