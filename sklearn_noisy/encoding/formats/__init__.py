"""How values are stored as bits."""

from sklearn_noisy.encoding.formats._fixed_point import (
    FixedPointEncoder,
    check_bits,
    check_column_order,
    like,
    saturate,
)
from sklearn_noisy.encoding.formats._levels import MAX_FILLED_CELLS, MAX_WIDTH, Levels
