"""How long the kernels' elementary steps take."""

from typing import NamedTuple


class Timings(NamedTuple):
    """Nominal nanoseconds, on one core of a recent server. Every cost is linear in them.

    They steer the search and meter its budget, so that its result never depends on the clock. The
    guarantee does not depend on them. ``examples/benchmarks/fit_timings.py`` fits them anew.
    """

    task: float = 50000.0  # setting one up and taking in its finds
    # Checking one candidate on all rows
    check: float = 22.0
    check_block: float = 0.7  # 16 words of rows
    check_load: float = 0.6  # one column's part of those, from the cache
    # Scans
    scan_block: float = 2.6  # testing 16 parities
    scan_word: float = 0.28  # counting them on one word of rows
    scan_prefix: float = 12.0  # turning to the next prefix
    prefix_word: float = 0.03  # one word of one of its columns
    # The transform, which BKW ends with
    spectrum_entry: float = 0.3  # clearing and reading one
    butterfly: float = 0.2  # one entry through one pass
    spectrum_row: float = 2.2  # adding one row to its entry
    bkw_row: float = 6.5  # one row through one stage
    # Drawing the rows of a round
    round: float = 1200.0
    drawn_row: float = 10.0
    column: float = 0.5
    pivot: float = 4.0
    exchange: float = 1.0  # one word of 16 rows, for one pivot
    elimination_step: float = 1.2  # 16 words of one row, for one pivot of a rank check
    # Joining halves, for each of the items that `kernels._join` and `_middles` describe
    tail: float = 2.8
    slice: float = 170.0
    head: float = 2.8
    bucket: float = 8.5
    sorted_half: float = 1.05
    middle: float = 2.7  # adding one to a bucket of right halves
    comparison: float = 0.52  # of one signature with 16
    hit: float = 8.5  # a comparison that finds a close pair
