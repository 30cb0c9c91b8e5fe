"""How large a table may be. A sparse one can have any shape and yet take no memory."""

MAX_ROWS = 2**28
MAX_COLUMNS = 2**24  # The rule of each bit takes about 40 bytes.
MAX_PACKED_BITS = 2**33  # 1 GB, of which a learner holds up to eight versions
MAX_BITS_PER_COLUMN = 256


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a sparse table that is too long or too wide, whatever it holds."""
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has shape {(n_rows, n_columns)}, but a sparse matrix may have at most 2**28 rows "
            "and 2**24 columns. Use fewer rows, or drop rare columns."
        )


def check_packed_size(n_rows: int, n_bits: int) -> None:
    """Refuse more bits than may be packed."""
    if int(n_rows) * int(n_bits) > MAX_PACKED_BITS:
        raise ValueError(
            f"X has {n_rows} rows of at least {n_bits} bits, but at most 2**33 bits can be "
            "packed, zeros included. Use fewer rows at a time, or drop rare columns."
        )
