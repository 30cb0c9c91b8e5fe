"""Every container that users pass: reading its cells, and giving rows back in the same kind.

Data frames go through narwhals. pandas alone is also asked directly: narwhals does not show its
sparse and categorical types whole, and would visit each column of a wide frame in turn.
"""

from sklearn_noisy._tables._containers import (
    check_column_order,
    column_names,
    first_row,
    index_arrays,
    is_documents,
    is_frame,
    series_labels,
    take_columns,
    take_rows,
    to_dense,
)
from sklearn_noisy._tables._reading import column_groups, read_columns
from sklearn_noisy._tables._rebuilding import as_frame_like, rows_like, sparse_like
from sklearn_noisy._tables._types import (
    NUMERIC_KINDS,
    column_types,
    declared_categories,
    ordered_categories,
)
