"""How long the kernels' elementary steps take."""

from typing import NamedTuple


class Timings(NamedTuple):
    """Nominal nanoseconds, on one core of a recent server. Every cost is linear in them.

    They steer the search and meter its budget, so that its result never depends on the clock. The
    guarantee does not depend on them. ``examples/benchmarks/fit_timings.py`` fits them anew.
    """

    task: float = 50000.0  # to set one up and to take in its finds
    # Checking one candidate on all rows
    check: float = 22.0
    check_block: float = 0.7  # 16 words of rows
    check_load: float = 0.6  # one column's part of those, from the cache
    # Scans, for 16 parities
    scan_block: float = 2.6
    scan_word: float = 0.28
    scan_prefix: float = 12.0
    prefix_word: float = 0.03
    # The transform, which BKW ends with
    spectrum_entry: float = 0.3
    butterfly: float = 0.2
    spectrum_row: float = 2.2
    bkw_row: float = 6.5  # one row through one level
    # Drawing the rows of a round
    round: float = 1200.0
    drawn_row: float = 10.0
    column: float = 0.5
    pivot: float = 4.0
    exchange: float = 1.0  # one word of 16 rows, for one pivot
    survey_step: float = 1.2
    # Joining halves
    tail: float = 2.8
    slice: float = 170.0
    head: float = 2.8
    bucket: float = 8.5
    sorted_half: float = 1.05
    comparison: float = 0.52  # of one signature with 16
    hit: float = 8.5
