"""A progress bar with the time left."""

from typing import Self

from tqdm import tqdm


class Progress:
    """A context manager that shows how much of some work is done, if `verbose`.

    The bar appears only after `delay` seconds. With `bound`, the total is only an upper bound: the
    bar says "at most" of the time left, and fills up when the work ends early.
    """

    def __init__(self, title: str, verbose: int, delay: float = 0.0, bound: bool = False) -> None:
        left = "at most {remaining} left" if bound else "{remaining} left"
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, " + left
        self._bar, self._is_bound = None, bound
        if verbose:
            self._bar = tqdm(desc=title, total=1, bar_format=layout, smoothing=0.05, delay=delay)

    def show(self, done: float, total: float) -> None:
        """Move the bar. Any unit will do, and `total` may change on the way."""
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(min(done, total) - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            if error is None and self._is_bound:
                self._bar.total = self._bar.n = 1
            self._bar.close()
