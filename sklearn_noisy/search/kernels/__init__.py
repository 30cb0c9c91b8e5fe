"""The compiled loops that test parities, and the data that they work on."""

from sklearn_noisy.search.kernels._batch import BATCH_SIZE
from sklearn_noisy.search.kernels._bit_matrix import BitMatrix
from sklearn_noisy.search.kernels._bkw import BkwPlan, run_bkw
from sklearn_noisy.search.kernels._column_space import (
    ColumnSpace,
    count_elimination_steps,
    count_rows_to_eliminate,
    find_column_space,
    shortest_equivalents,
)
from sklearn_noisy.search.kernels._direct import is_small, rank_directly
from sklearn_noisy.search.kernels._draw import RoundPlan
from sklearn_noisy.search.kernels._join import BLOCK_OVERHEAD
from sklearn_noisy.search.kernels._rounds import (
    LACKED_RANK,
    ROUND,
    MeteredCosts,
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
    error_frontier,
    log_choose,
    log_p_value,
    size_penalties,
    training_error,
)
from sklearn_noisy.search.kernels._top_k import (
    Find,
    Goal,
    TopK,
    best_of,
    metered_cost,
    new_top_k,
    offer_each,
    offer_extensions,
    read_top_k,
)
from sklearn_noisy.search.kernels._transform import MAX_TRANSFORM_COLUMNS, scan_spectrum, transform
