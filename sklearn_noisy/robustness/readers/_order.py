"""The readers, from the most exact and quick to the most general."""

from collections.abc import Callable

from sklearn_noisy.robustness.readers._additive import read_additive
from sklearn_noisy.robustness.readers._base import Reading, Request
from sklearn_noisy.robustness.readers._black_box import SampledReading, read_table
from sklearn_noisy.robustness.readers._declared import read_declared
from sklearn_noisy.robustness.readers._linear import read_linear
from sklearn_noisy.robustness.readers._trees import read_tree

# A reader returns None for a model that is not of its kind, or for which it would be slow.
READERS: tuple[Callable[[Request], Reading | None], ...] = (
    read_linear,
    read_tree,
    read_declared,
    read_table,
    read_additive,
)


def read_model(request: Request) -> Reading:
    """The first reading that agrees with the model's own ``predict``, or else sampling."""
    for read in () if request.method == "sampled" else READERS:
        if (reading := read(request)) is not None and reading.agrees_with_predict():
            return reading
    return SampledReading(request)
