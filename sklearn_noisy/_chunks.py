"""Cutting work into chunks, which bounds its memory and the wait for an interrupt."""

from collections.abc import Iterator


def chunks(length: int, size: int) -> Iterator[slice]:
    """Cut ``range(length)`` into slices of ``size``, which is taken as at least 1.

    scikit-learn's ``gen_batches`` checks its arguments, which takes as long as a small table does.
    """
    size = max(1, size)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
