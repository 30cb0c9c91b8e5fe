"""The compiled loops that test parities, and the data that they work on."""

from sklearn_noisy.search.kernels._batch import BATCH
from sklearn_noisy.search.kernels._bit_matrix import BitMatrix
from sklearn_noisy.search.kernels._bkw import Bkw, run_bkw
from sklearn_noisy.search.kernels._direct import is_small, rank_directly
from sklearn_noisy.search.kernels._draw import Rounds
from sklearn_noisy.search.kernels._join import BLOCK_OVERHEAD
from sklearn_noisy.search.kernels._rounds import (
    LACKED_RANK,
    ROUND,
    Prices,
    chunk_capacity,
    cursor_at,
    right_chunk_limit,
    run_rounds,
    skips_mirrors,
)
from sklearn_noisy.search.kernels._sample import Sample
from sklearn_noisy.search.kernels._scan import draw_screen, scan
from sklearn_noisy.search.kernels._significance import (
    Margins,
    Reals,
    frontier,
    log_choose,
    log_p_value,
    size_penalties,
    training_error,
)
from sklearn_noisy.search.kernels._survey import (
    ColumnSpace,
    count_survey_steps,
    equivalents,
    rows_to_survey,
    survey_columns,
)
from sklearn_noisy.search.kernels._top_k import (
    COST,
    Find,
    Goal,
    TopK,
    best_of,
    new_top_k,
    offer_each,
    read_top_k,
)
from sklearn_noisy.search.kernels._transform import MAX_TRANSFORM_COLUMNS, scan_spectrum, transform
