"""Cutting work into batches, which bounds its memory and its time between interrupts."""

from collections.abc import Iterator


def batches(n_items: int, limit: int, item_size: int = 1) -> Iterator[slice]:
    """Cut ``range(n_items)`` into slices of a total size within `limit`, or else of one item.

    scikit-learn's ``gen_batches`` checks its arguments, which takes as long as a small table does.
    """
    step = max(1, limit // max(1, item_size))
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))
