"""How this library's estimators tell the noise metrics what their predictions depend on.

The metrics use a declaration to compute a loss exactly, after checking it against ``predict``.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class ColumnFunction(NamedTuple):
    """``predict`` sees a few features, each of which is a function of one input column."""

    columns: NDArray[np.intp]
    """The input column behind each feature. A column may stand behind several."""
    features: Callable[[Any], NDArray]
    """From a table to shape (n_rows, len(columns)). Equal features mean equal predictions."""
    is_parity: bool = False
    """Whether the prediction is decided by the XOR of one condition on each column."""


class Delegation(NamedTuple):
    """``predict`` is that of another fitted estimator, on the same rows."""

    estimator: Any
    storage: Any = None
    """The fitted encoder that says how those rows are stored, if the wrapper has learned one."""


class Structured(metaclass=ABCMeta):
    """An estimator that declares its structure."""

    @abstractmethod
    def _structure(self) -> ColumnFunction | Delegation:
        """Describe the fitted model's ``predict``."""
