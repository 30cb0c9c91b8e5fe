"""The one way in which this package compiles a kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile lazily with numba: no GIL, no zero-division checks, cached where possible.

    Use as ``@kernel`` or ``@kernel(inline="always")``. The cache does not notice a change to a
    callee in another file: delete ``__pycache__`` after editing one.
    """
    if function is None:
        return partial(kernel, **options)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compile_ = partial(numba.njit, function, **options)
    try:
        return compile_(cache=True)
    except RuntimeError:  # No writable cache folder, as in a read-only container.
        return compile_(cache=False)
