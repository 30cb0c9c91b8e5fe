"""How values are stored as bits."""

from sklearn_noisy.encoding.formats._cells import (
    check_bits,
    dense_column,
    is_missing,
    name_column,
    read_cells,
)
from sklearn_noisy.encoding.formats._choice import quantile_levels, with_tables
from sklearn_noisy.encoding.formats._code_bits import MAX_FILLED_CELLS
from sklearn_noisy.encoding.formats._codecs import FLOAT_KINDS, MAX_WIDTH, NATIVE_WIDTHS
from sklearn_noisy.encoding.formats._encoder import (
    StorageEncoder,
    fitted_version,
    with_levels,
)
from sklearn_noisy.encoding.formats._fixed_point import N_BITS_CONSTRAINT, FixedPointEncoder
from sklearn_noisy.encoding.formats._levels import Levels
from sklearn_noisy.encoding.formats._native import NativeEncoder
from sklearn_noisy.encoding.formats._summaries import measure_extent
