"""How values are stored as bits."""

from sklearn_noisy.encoding.formats._cells import (
    check_bits,
    dense_column,
    is_missing,
    name_column,
    read_cells,
)
from sklearn_noisy.encoding.formats._choice import quantiles, with_tables
from sklearn_noisy.encoding.formats._codecs import FLOAT_KINDS, NATIVE_WIDTHS
from sklearn_noisy.encoding.formats._encoder import (
    StorageEncoder,
    fitted_version,
    saturate,
    with_levels,
)
from sklearn_noisy.encoding.formats._fixed_point import N_BITS_CONSTRAINT, FixedPointEncoder
from sklearn_noisy.encoding.formats._layout import MAX_FILLED_CELLS
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._native import NativeEncoder
from sklearn_noisy.encoding.formats._records import MAX_WIDTH
